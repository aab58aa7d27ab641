"""From a log to the arms to pull next."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tseetc.agents.sampling import SamplingAgent
from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit, Credible
from tseetc.inference.auto import Auto
from tseetc.inference.base import Backend
from tseetc.inference.fitting import MANY_ARMS, Fitting
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.joint_chains import AGENTS_R_HAT
from tseetc.inference.names import as_backend
from tseetc.inference.nuts import NUTS
from tseetc.io.clock import Clock, Moment
from tseetc.io.kinds import CALL_LIST
from tseetc.io.log import Log, listing
from tseetc.io.outputs import as_text_cell, write_output
from tseetc.model.history import History
from tseetc.model.observations import histories, model_for
from tseetc.model.population import PARTIAL, checked_pooling
from tseetc.model.settings import Model
from tseetc.online.live import learning_agent
from tseetc.online.session import Session

_AFTER_AUTO = "nuts:warmup=1000,draws_per_chain=2000,target_accept=0.98,retries=1"

# With so many arms, the doubt about their population is a small part of that about each.
_LARGE_COHORT = 500
_FOR_LARGE_COHORTS = "nuts:chains=2,warmup=100,draws_per_chain=200,retries=3,target_accept=0.8"
_ROUGH = (
    f"With over {_LARGE_COHORT} arms the population is sampled as an agent does it, to an R-hat of "
    f"{AGENTS_R_HAT}. For the full test of convergence, use fit or the backend nuts."
)


@dataclass(frozen=True)
class Prospect:
    """What one arm is expected to pay at the next pull.

    Attributes:
        interval: The central 90% of the posterior for the expected reward. A single reward varies more.
        last_seen: The time of its last observation, in the log's own terms; None if there is none.
        converged: Whether the fit behind these figures can be trusted.
        score: The parts of the agent's score, which is their sum, if the agent is ``bayes-ucb``.
        gain: Where all arms earn, the reward that one pull now adds to this arm's later steps, if no other
            pull follows.
        gain_interval: The central 90% of the posterior for that.
    """

    expected_reward: float
    interval: tuple[float, float]
    last_seen: int | float | date | None
    observations: int
    available: bool
    converged: bool
    notes: tuple[str, ...]
    score: dict[str, float] | None = None
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Recommendation:
    """The arms to ``pull`` at ``time``, the best first, and the prospects of all.

    Attributes:
        prior_only: Whether there was no data.
        notes: What to know before relying on it, starting with the ``doubts``: fits that did not converge.
        objective: ``pulled`` or ``all``.
        pool: False, True or ``partial``: how the arms were pooled.
    """

    pull: list[str]
    time: int | float | date
    arms: dict[str, Prospect]
    prior_only: bool
    notes: list[str]
    doubts: list[str]
    objective: str = "pulled"
    pool: bool | str = False

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the arms to pull, each with its gain and the interval of that.

        It replaces only such a list.
        """
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(
            ["rank", "arm", "time", "gain", "gain_lower", "gain_upper", "expected_reward", "converged"]
        )
        for rank, name in enumerate(self.pull, 1):
            arm = self.arms[name]
            gain = arm.expected_reward if arm.gain is None else arm.gain
            figures = (
                f"{each:.6g}" for each in (gain, *(arm.gain_interval or arm.interval), arm.expected_reward)
            )
            writer.writerow([rank, as_text_cell(name), self.time, *figures, arm.converged])
        write_output(path, CALL_LIST, text.getvalue().encode())


class _Finding(NamedTuple):
    """All that is kept of one arm's fit."""

    prospect: Prospect
    presses_on_floor: bool
    mostly_prior: bool


@dataclass(frozen=True)
class _Fitted(NUTS):
    """Hands an agent a population that has been fitted already."""

    fitted: Hierarchy | None = None

    def share(
        self,
        rng: np.random.Generator,
        posterior: Hierarchy,
        histories: Sequence[History],
        strict: bool = True,
    ) -> Hierarchy:
        assert self.fitted is not None
        return self.fitted._replace(model=posterior.model)


def recommend(
    log: Log,
    model: Model | None = None,
    *,
    pulls: int = 1,
    available: Iterable[object] | None = None,
    at: Moment | None = None,
    agent: Any = "bayes-ucb",
    backend: str | Backend[Any] = "auto",
    pool: bool | str = False,
    features: Any = None,
    objective: str = "pulled",
    minimize: bool = False,
    seed: int = 0,
) -> Recommendation:
    """Choose the arms to pull next, as a session that starts from this log would.

    Args:
        log: The observations, from ``read_log``.
        model: The hidden states and the prior, as in ``fit``.
        pulls: How many arms to choose.
        available: The arms to choose from. By default, all.
        at: The time of the pull, in the log's own terms. By default the step after its last, or the last
            itself if its actions are blank. That may be given too if no arm was pulled at it.
        agent: What chooses. The default explores, so it may pass over the highest expected reward.
        backend: The posterior behind the expected rewards. The agent has its own, unless pooling is partial.
        pool: True if the arms share their parameters, and ``"partial"`` if they come from one population.
        features: A table with a row for each arm, as in ``fit``.
        objective: ``pulled`` if only the pulled arms earn, and ``all`` if every arm does, as in outreach.
        minimize: Whether lower is better.
        seed: The source of every random number.

    Returns:
        The arms to pull, and each arm's prospect. Read its ``doubts`` before you act on it.

    Raises:
        InputError: If the time is past, or the settings do not go together.

    Examples:
        >>> import tseetc
        >>> log = tseetc.Log.from_arrays(range(12), [1, 0] * 6, arms=["good", "bad"] * 6)
        >>> tseetc.recommend(log).pull
        ['good']
    """
    if not isinstance(log, Log):
        raise InputError(f"recommend takes a log, not {type(log).__name__}. Make one with read_log.")
    log, model = _up_to(log, at), model_for(log, model)
    pool = checked_pooling(pool, model, features is not None)
    settings = {
        "pulls": pulls,
        "seed": seed,
        "minimize": minimize,
        "objective": objective,
        "features": features,
    }
    session = Session(model, log=log, agent=learning_agent(agent, pool), **settings)
    live, setup = session._live, session._setup
    if available is not None:
        session.available = available
    keep = partial(_finding, log.clock, set(session.available), setup.objective)
    fitting = Fitting(histories(log, model), model, backend, seed, live.time, keep)
    pool = (
        live.agent.pooling(live.task)
        if isinstance(live.agent, SamplingAgent) and as_backend(backend).can_share
        else pool
    )

    findings, is_rough = None, False
    if pool == PARTIAL:
        is_rough = backend == "auto" and len(log.arms) > _LARGE_COHORT
        sampling = replace(fitting, backend=_FOR_LARGE_COHORTS) if is_rough else fitting
        population = sampling.population(setup.features, strict=not is_rough)
        findings = fitting.partly_pooled(population)
        if isinstance(live.agent, SamplingAgent) and live.agent.backend is None:
            live.agent = session._timeline.agent = replace(
                live.agent, pool=PARTIAL, backend=_Fitted(fitted=population.posterior)
            )
    live.goes_on = False
    pull, scores = session.ask() if pulls > 1 else [session.ask()], session.explain() or {}
    time, agent_doubts = session.time, bool(session.unconverged and not findings)
    del session, live  # The particles of many arms are large.

    findings = findings or _careful(fitting, bool(pool))
    prospects = {
        name: replace(each.prospect, score=scores[name]._asdict()) if scores else each.prospect
        for name, each in findings.items()
    }
    doubts = []
    if doubtful := [name for name, arm in prospects.items() if not arm.converged]:
        doubts.append(
            f"Do not trust the figures for {listing(doubtful)}: the fit did not converge, even at a second "
            "try."
        )
    doubts += ["A fit of the agent's own did not converge, so its choice may be a poor one."] * agent_doubts
    notes = (
        _notes(pull, findings, minimize) if log.size else ["With no rewards, this rests on the prior alone."]
    )
    notes += [_ROUGH] * is_rough
    return Recommendation(pull, time, prospects, not log.size, doubts + notes, doubts, setup.objective, pool)


def _up_to(log: Log, at: Moment | None) -> Log:
    """The log as it stands when the choice is made."""
    if at is None:
        return log
    step = log.clock.step_at(at)
    if step == log.end and log.pulled is not None and not log.pulled[log.times == step].any():
        return replace(log, is_open=True)
    if step <= log.end:
        raise InputError(
            f"The log runs to {log.clock.moment(log.end)}, so the time of the next pull cannot be {at}. "
            f"Give {log.clock.moment(log.end + 1)} or later."
        )
    return replace(log, end=step - 1, is_open=False)


def _careful(fitting: Fitting[_Finding], pool: bool) -> dict[str, _Finding]:
    """Each arm's figures. Those that do not converge are fitted again, with more effort."""
    findings = fitting.pooled() if pool else fitting.apart()
    if failed := {
        name: fitting.histories[name] for name, each in findings.items() if not each.prospect.converged
    }:
        careful = _AFTER_AUTO if fitting.backend == "auto" and len(findings) <= MANY_ARMS else Auto()
        again = replace(fitting, histories=failed, backend=careful, seed=fitting.seed + 1)
        refitted = again.pooled() if pool else again.apart()
        findings |= {name: each for name, each in refitted.items() if each.prospect.converged}
    return findings


def _finding(clock: Clock, available: set[str], objective: str, arm: ArmFit) -> _Finding:
    _, lower, upper = map(float, Credible.of(arm.expected_rewards))
    prospect = Prospect(
        expected_reward=arm.expected_reward,
        interval=(lower, upper),
        last_seen=clock.moment(int(arm.history.times[-1])) if arm.history.size else None,
        observations=arm.history.size,
        available=arm.name in available,
        converged=arm.converged,
        notes=tuple(arm.notes),
    )
    if objective == "all" and arm.parameters.is_sound:
        gain, lower, upper = map(float, Credible.of(arm.gains(objective)))
        prospect = replace(prospect, gain=gain, gain_interval=(lower, upper))
    return _Finding(prospect, arm.parameters.presses_on_floor, arm.mostly_prior)


def _notes(pull: list[str], findings: dict[str, _Finding], minimize: bool) -> list[str]:
    notes = []
    if floored := [name for name, arm in findings.items() if arm.presses_on_floor]:
        notes.append(
            f"The posterior of {listing(floored)} presses on the floor, so epsilon decides its figures."
        )
    if vague := [name for name, arm in findings.items() if arm.mostly_prior]:
        notes.append(f"The log says little about {listing(vague)}: the figures are mostly the prior's.")
    gains = {
        name: (arm.expected_reward if arm.gain is None else arm.gain) * (-1 if minimize else 1)
        for name, (arm, *_) in findings.items()
        if arm.available
    }
    least, pulled = min(gains[name] for name in pull), set(pull)
    if passed_over := [name for name, gain in gains.items() if gain > least and name not in pulled]:
        what = "reward" if findings[pull[0]].prospect.gain is None else "gain"
        notes.append(
            f"A {'lower' if minimize else 'higher'} {what} is expected of {listing(passed_over)}. The agent "
            "also weighs how unsure that is, and what a pull would show."
        )
    return notes
