"""From a log to the arm to pull next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit, Credible
from tseetc.inference.auto import Auto
from tseetc.inference.base import Backend
from tseetc.inference.fit import MANY_ARMS, fit, fit_histories
from tseetc.io.clock import Clock, Moment
from tseetc.io.log import Log, listing
from tseetc.model.observations import model_for
from tseetc.model.settings import Model
from tseetc.online.live import learning_agent
from tseetc.online.session import Session

_AFTER_AUTO = "nuts:warmup=1000,draws_per_chain=2000,target_accept=0.98,retries=1"


@dataclass(frozen=True)
class Prospect:
    """What one arm is expected to pay at the next pull.

    Attributes:
        interval: The central 90% of the posterior for the expected reward. A single reward varies more.
        last_seen: The time of its last observation, in the log's own terms; None if there is none.
        converged: Whether the fit behind these figures can be trusted.
        score: The parts of the agent's score, which is their sum, if the agent is ``bayes-ucb``.
    """

    expected_reward: float
    interval: tuple[float, float]
    last_seen: int | float | date | None
    observations: int
    available: bool
    converged: bool
    notes: tuple[str, ...]
    score: dict[str, float] | None = None


@dataclass(frozen=True)
class Recommendation:
    """The arms to ``pull`` at ``time``, and the prospects of all.

    Attributes:
        prior_only: Whether there was no data.
        notes: What to know before relying on it, starting with the ``doubts``: fits that did not converge.
    """

    pull: list[str]
    time: int | float | date
    arms: dict[str, Prospect]
    prior_only: bool
    notes: list[str]
    doubts: list[str]


def recommend(
    log: Log,
    model: Model | None = None,
    *,
    pulls: int = 1,
    available: Iterable[object] | None = None,
    at: Moment | None = None,
    agent: Any = "bayes-ucb",
    backend: str | Backend[Any] = "auto",
    pool: bool = False,
    minimize: bool = False,
    seed: int = 0,
) -> Recommendation:
    """Choose as a session that starts from this log would.

    Args:
        available: The arms to choose from. By default, all.
        at: The time of the pull, in the log's own terms. By default, the step after its last.
        agent: What chooses. The default explores, so it may pass over the highest expected reward.
        backend: The posterior behind the expected rewards. The agent has its own.
        pool: Whether the arms share their parameters.
        minimize: Whether lower is better.
    """
    if not isinstance(log, Log):
        raise InputError(f"recommend takes a log, not {type(log).__name__}. Make one with read_log.")
    step = log.end + 1 if at is None else log.clock.step_at(at)
    if step <= log.end:
        raise InputError(
            f"The log runs to {log.clock.moment(log.end)}, so the time of the next pull cannot be {at}. "
            f"Give {log.clock.moment(log.end + 1)} or later."
        )
    log = replace(log, end=step - 1)
    model = model_for(log, model)
    session = Session(
        model, log=log, agent=learning_agent(agent, pool), pulls=pulls, seed=seed, minimize=minimize
    )
    if available is not None:
        session.available = available
    pull = session.ask() if pulls > 1 else [session.ask()]

    fits, allowed = _careful_fits(log, model, backend, seed, pool), set(session.available)
    prospects = {name: _prospect(arm, log.clock, name in allowed) for name, arm in fits.items()}
    for name, score in (session.explain() or {}).items():
        prospects[name] = replace(prospects[name], score=score._asdict())
    doubts = []
    if doubtful := [name for name, arm in fits.items() if not arm.converged]:
        doubts.append(
            f"Do not trust the figures for {listing(doubtful)}: the fit did not converge, even at a second "
            "try."
        )
    if session.unconverged:
        doubts.append("A fit of the agent's own did not converge, so its choice may be a poor one.")
    notes = (
        _notes(pull, fits, prospects, minimize)
        if log.size
        else ["With no rewards, this rests on the prior alone."]
    )
    return Recommendation(pull, session.time, prospects, not log.size, doubts + notes, doubts)


def _careful_fits(
    log: Log, model: Model, backend: str | Backend[Any], seed: int, pool: bool
) -> dict[str, ArmFit]:
    """Each arm's fit. Those that do not converge are fitted again, with more effort."""
    fits = dict(fit(log, model, backend, seed, pool).arms)
    if failed := {name: arm.history for name, arm in fits.items() if not arm.converged}:
        careful = _AFTER_AUTO if backend == "auto" and len(fits) <= MANY_ARMS else Auto()
        again = fit_histories(failed, model, careful, seed + 1, pool, log.end).arms
        fits |= {name: arm for name, arm in again.items() if arm.converged}
    return fits


def _prospect(arm: ArmFit, clock: Clock, available: bool) -> Prospect:
    _, lower, upper = Credible.of(arm.expected_rewards)
    return Prospect(
        expected_reward=arm.expected_reward,
        interval=(float(lower), float(upper)),
        last_seen=clock.moment(int(arm.history.times[-1])) if arm.history.size else None,
        observations=arm.history.size,
        available=available,
        converged=arm.converged,
        notes=tuple(arm.notes),
    )


def _notes(
    pull: list[str], fits: dict[str, ArmFit], prospects: dict[str, Prospect], minimize: bool
) -> list[str]:
    notes = []
    if floored := [name for name, arm in fits.items() if arm.parameters.presses_on_floor]:
        notes.append(
            f"The posterior of {listing(floored)} presses on the floor, so epsilon decides its figures."
        )
    if vague := [name for name, arm in fits.items() if arm.mostly_prior]:
        notes.append(f"The log says little about {listing(vague)}: the figures are mostly the prior's.")
    gains = {
        name: arm.expected_reward * (-1 if minimize else 1)
        for name, arm in prospects.items()
        if arm.available
    }
    least, pulled = min(gains[name] for name in pull), set(pull)
    if passed_over := [name for name, gain in gains.items() if gain > least and name not in pulled]:
        notes.append(
            f"A {'lower' if minimize else 'higher'} reward is expected of {listing(passed_over)}. The agent "
            "also weighs how unsure that is, and what a pull would show."
        )
    return notes
