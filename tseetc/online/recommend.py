"""From a log to the arm to pull next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit, Estimate
from tseetc.inference.base import Backend
from tseetc.inference.fit import Fit, fit
from tseetc.io.clock import Clock, Moment
from tseetc.io.log import Log, listing
from tseetc.model.settings import Model
from tseetc.online.live import learning_agent
from tseetc.online.session import Session


@dataclass(frozen=True)
class Prospect:
    """What one arm is expected to pay at the next pull.

    Attributes:
        interval: The central 90% of the posterior for the expected reward. A single reward varies more.
        last_seen: The time of its last observation, in the log's own terms; None if there is none.
        converged: Whether the fit behind these figures can be trusted.
    """

    expected_reward: float
    interval: tuple[float, float]
    last_seen: int | float | date | None
    observations: int
    available: bool
    converged: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Recommendation:
    """The arms to ``pull`` at ``time``, and the prospects of all. ``prior_only``: there was no data."""

    pull: list[str]
    time: int | float | date
    arms: dict[str, Prospect]
    prior_only: bool
    notes: list[str]


def recommend(
    log: Log,
    model: Model | None = None,
    *,
    pulls: int = 1,
    available: Iterable[object] | None = None,
    at: Moment | None = None,
    agent: Any = "thompson",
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
    session = Session(
        model, log=log, agent=learning_agent(agent, pool), pulls=pulls, seed=seed, minimize=minimize
    )
    if available is not None:
        session.available = available
    pull = session.ask() if pulls > 1 else [session.ask()]

    fitted, allowed = fit(log, session.model, backend, seed, pool), set(session.available)
    prospects = {name: _prospect(arm, log.clock, name in allowed) for name, arm in fitted.arms.items()}
    notes = (
        _notes(pull, fitted, prospects) if log.size else ["With no rewards, this rests on the prior alone."]
    )
    if session.unconverged:
        notes.append("A fit of the agent's own did not converge, so its choice may be a poor one.")
    return Recommendation(pull, session.time, prospects, not log.size, notes)


def _prospect(arm: ArmFit, clock: Clock, available: bool) -> Prospect:
    values = arm.model.reward_values
    _, lower, upper = Estimate.of(arm.forecasts @ values)
    return Prospect(
        expected_reward=float(arm.forecast @ values),
        interval=(float(lower), float(upper)),
        last_seen=clock.moment(int(arm.history.times[-1])) if arm.history.size else None,
        observations=arm.history.size,
        available=available,
        converged=arm.converged,
        notes=tuple(arm.notes),
    )


def _notes(pull: list[str], fitted: Fit, prospects: dict[str, Prospect]) -> list[str]:
    notes = []
    if doubtful := [name for name, arm in prospects.items() if not arm.converged]:
        notes.append(f"Do not trust the figures for {listing(doubtful)}: the fit did not converge.")
    if vague := [name for name, arm in fitted.arms.items() if arm.mostly_prior]:
        notes.append(f"The log says little about {listing(vague)}: the figures are mostly the prior's.")
    least, pulled = min(prospects[name].expected_reward for name in pull), set(pull)
    others = (name for name, arm in prospects.items() if arm.available and name not in pulled)
    if passed_over := [name for name in others if prospects[name].expected_reward > least]:
        notes.append(
            f"A higher reward is expected of {listing(passed_over)}. The agent also weighs how unsure that "
            "is, and what a pull would show."
        )
    return notes
