"""What a log says of how well the library would have done on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Agent, Task
from tseetc.errors import InputError, require_count
from tseetc.inference.base import Backend
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.names import as_backend
from tseetc.io.features import read_features
from tseetc.io.log import Log
from tseetc.model.history import History
from tseetc.model.observations import histories, model_for, negated
from tseetc.model.population import PARTIAL, checked_pooling
from tseetc.model.scale import describe_scale, show_a_scale, with_scale
from tseetc.model.settings import Model
from tseetc.online.live import learning_agent
from tseetc.online.scoring import one_step_forecasts
from tseetc.progress import progress
from tseetc.simulation.estimates import mean_over_runs
from tseetc.simulation.experiment import labelled_agents
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import Recording

DEFAULT_AGENTS = ("bayes-ucb", "sw-ucb", "random")
DEFAULT_BACKEND = "smc:particles=512,populations=1"
_FOR_POPULATIONS = "nuts:chains=2,warmup=150,draws_per_chain=256,target_accept=0.8"
MAX_RUNS = 10_000
_STRETCHES = 20


class Advantage(NamedTuple):
    """A mean difference, with a 95% interval from how much it varies between stretches of the log."""

    mean: float
    lower: float
    upper: float


class AgentScore(NamedTuple):
    """One agent's reward a step, summed over its pulls.

    Attributes:
        mean_reward: The mean over steps and runs.
        mean_reward_se: Its standard error over runs, which differ only in the agent's random numbers.
        advantage: Over the best fixed arms. It is positive where the agent does better, also for a cost.
    """

    mean_reward: float
    mean_reward_se: float
    advantage: Advantage


class ForecastScore(NamedTuple):
    """One-step forecasts beside those of a model without memory.

    Attributes:
        log_score: The mean log probability given to what then happened. Higher is better.
        rmse: The root mean square error of the expected reward.
        advantage: In log score.
    """

    observations: int
    log_score: float
    memoryless_log_score: float
    rmse: float
    memoryless_rmse: float
    advantage: Advantage


@dataclass(frozen=True)
class Replay:
    """Agents replayed on a complete log, beside the arms that were best to keep to, with hindsight."""

    agents: dict[str, AgentScore]
    best_fixed_arms: list[str]
    best_fixed_reward: float
    steps: int
    runs: int
    notes: list[str]


@dataclass(frozen=True)
class ForecastScores:
    """The scores of the forecasts of each arm that was observed, and of all together."""

    arms: dict[str, ForecastScore]
    overall: ForecastScore
    notes: list[str]


def backtest(
    log: Log,
    model: Model | None = None,
    agents: Mapping[str, Any] | Sequence[Any] | str | None = None,
    *,
    pulls: int = 1,
    runs: int = 10,
    forecasts: bool = False,
    backend: str | Backend[Any] | None = None,
    pool: bool | str = False,
    features: Any = None,
    minimize: bool = False,
    seed: int = 0,
) -> Replay | ForecastScores:
    """Replay agents on a log that has every arm at every step. On any other log, score one-step forecasts.

    Args:
        log: The observations, from ``read_log``.
        model: The hidden states and the prior, as in ``fit``.
        agents: Names or objects, in a list or under labels. Each sees only what it pulls.
        pulls: How many arms an agent pulls at each step.
        runs: How many times each agent is replayed, with other random numbers.
        forecasts: Score forecasts even if the log is complete.
        backend: The posterior behind the forecasts: by default ``smc``, or ``nuts`` under partial pooling.
            Agents have their own.
        pool: True if the arms share their parameters, and ``"partial"`` if they come from one population.
        features: A table with a row for each arm, as in ``fit``.
        minimize: Whether lower is better.
        seed: The source of every random number.

    Returns:
        A ``Replay``, with each agent's mean reward, or the ``ForecastScores`` of each arm and of all.

    Raises:
        InputError: If agents are to be replayed under an action-dependent model, which a log cannot show.

    Examples:
        >>> import tseetc
        >>> log = tseetc.read_log({"time": range(40), "good": [1] * 40, "bad": [0] * 40}, wide=True)
        >>> tseetc.backtest(log, agents="stay", runs=2).best_fixed_arms
        ['good']
    """
    if not isinstance(log, Log):
        raise InputError(f"backtest takes a log, not {type(log).__name__}. Make one with read_log.")
    if not len(log.shown):
        raise InputError(f"{log.origin.name} has no rewards, so there is nothing to test on.")
    require_count("pulls", pulls, most=len(log.arms))
    require_count("runs", runs, most=MAX_RUNS)
    require_count("seed", seed, least=0)
    model = model if model and model.needs_scale else model_for(log, model)
    pool = checked_pooling(pool, model, features is not None)
    matrix = None if features is None else read_features(features).of(log.arms)
    cells = len(log.arms) * (log.end + 1)
    is_complete = len(log.shown) == cells and not log.repeats
    if model.action_dependent and not forecasts and (is_complete or agents is not None):
        raise InputError(
            "Agents cannot be replayed under an action-dependent model: pulls change the arms, so the log "
            "does not show what other pulls would have paid. Score the forecasts instead, with --forecasts."
        )
    if is_complete and not forecasts:
        task = Task(model, len(log.arms), pulls, log.end + 1, seed, features=matrix)
        return _replay(
            log, task, labelled_agents(DEFAULT_AGENTS if agents is None else agents, pool), runs, minimize
        )
    engine = as_backend(backend or (_FOR_POPULATIONS if pool == PARTIAL else DEFAULT_BACKEND))
    scores = _score_forecasts(log, model, engine, pool, matrix, seed)
    if not forecasts:
        scores.notes.append(
            f"No agent was replayed: that needs one reward for every arm at every step, which is {cells:,}, "
            f"and the log has {log.size:,}{' with repeats' * log.repeats}."
        )
    return scores


def _replay(log: Log, task: Task, agents: Mapping[str, Agent], runs: int, minimize: bool) -> Replay:
    steps, sign, model = log.end + 1, -1 if minimize else 1, task.model
    seen = [negated(each, model) if minimize else each for each in histories(log, model).values()]
    outcomes = np.stack([history.outcomes for history in seen], axis=1)
    paid, notes = _paid(log).reshape(len(log.arms), steps).T, []

    # Agents may take a scale only from what they have seen, so all begin alike, with the arms in turn.
    in_turn = np.arange(steps * task.pulls).reshape(steps, task.pulls) % task.arms
    first = _first_steps(
        model, np.take_along_axis(paid, in_turn, 1).ravel(), np.arange(steps).repeat(task.pulls)
    )
    if first:
        model = with_scale(model, np.take_along_axis(paid[:first], in_turn[:first], 1).ravel())
        notes.append(
            f"The first {first} steps pull the arms in turn, and set the scale. {describe_scale(model)}"
        )
    task = replace(task, model=model.negated() if minimize else model, horizon=steps - first)
    for agent in agents.values():
        learning_agent(agent).check(task)

    best = np.argsort(-sign * paid.mean(0), kind="stable")[: task.pulls]
    fixed, scores = paid[:, best].sum(1), {}
    with progress("Replaying", len(agents) * runs * steps) as advance:
        for label, agent in agents.items():
            by_step, by_run, fits, unconverged = np.zeros(steps), np.zeros(runs), 0, 0
            for run in range(runs):
                trace = play(agent, replace(task, run=run), Recording(outcomes[first:]), advance)
                earned = np.take_along_axis(paid, np.vstack([in_turn[:first], trace.arms]), 1).sum(1)
                by_step, by_run[run] = by_step + earned / runs, earned.mean()
                fits, unconverged = fits + trace.fits, unconverged + trace.unconverged
            mean, error, *_ = mean_over_runs(by_run)
            scores[label] = AgentScore(float(mean), float(error), _advantage(sign * (by_step - fixed)))
            notes += _doubts(label, fits, unconverged)
    return Replay(scores, [log.arms[arm] for arm in best], float(fixed.mean()), steps, runs, notes)


def _paid(log: Log) -> NDArray[np.float64]:
    """What each observation is scored as: its measurement, if the bins' rewards stand in for measurements."""
    if log.measurements is None or log.bins is None or log.bin_values is None or len(log.bins) == 1:
        return log.rewards
    edges = np.array([-np.inf, *log.bins, np.inf])
    slack = 1e-9 * np.abs(log.bin_values)  # A mean of equal measurements may round past its edge.
    stand_in = np.all((edges[:-1] - slack <= log.bin_values) & (log.bin_values <= edges[1:] + slack))
    return log.measurements if stand_in else log.rewards


def _first_steps(model: Model, rewards: NDArray[np.float64], times: NDArray[np.int64]) -> int:
    """The steps whose rewards, given in order of time, set the scale. There are none if the model has one."""
    if not model.needs_scale:
        return 0
    size = next((size for size in range(len(rewards)) if show_a_scale(rewards[:size])), len(rewards))
    if times[size - 1] == times[-1]:
        raise InputError(
            "The log is too short to set a scale and then be tested on. Give --location and --scale."
        )
    return int(times[size - 1]) + 1


def _score_forecasts(
    log: Log, model: Model, backend: Backend[Any], pool: bool | str, features: NDArray | None, seed: int
) -> ForecastScores:
    in_order, notes = np.argsort(log.times, kind="stable"), []
    if first := _first_steps(model, log.rewards[in_order], log.times[in_order]):
        model = with_scale(model, log.rewards[log.times < first])
        notes.append(f"The first {first:,} steps set the scale, and are not scored. {describe_scale(model)}")
    seen = {name: history for name, history in histories(log, model).items() if history.size}
    groups = [list(seen.values())] if pool else [[history] for history in seen.values()]
    has_rows = np.diff(log.starts) > 0
    for group in groups:
        backend.check_reach(model, History.pool(group))
    rng, made = np.random.default_rng(seed), []
    with progress("Forecasting", log.size) as advance:
        for group in groups:
            joint = (
                Hierarchy.of(model, len(group), None if features is None else features[has_rows])
                if pool == PARTIAL
                else None
            )
            made.append(one_step_forecasts(rng, backend, model, group, joint))
            advance(sum(history.size for history in group))
    log_probabilities, expected = np.concatenate([arm for each in made for arm in each.figures], -1)
    terms, scored = (
        np.vstack([log_probabilities, (expected - _paid(log)) ** 2]),
        (log.times >= first) & ~np.isnan(log.rewards),
    )
    by_arm = {
        name: start + np.flatnonzero(scored[start:end])
        for name, start, end in zip(log.arms, log.starts, log.starts[1:], strict=False)
    }
    return ForecastScores(
        {name: _forecast_score(terms[:, rows]) for name, rows in by_arm.items() if len(rows)},
        _forecast_score(terms[:, in_order[scored[in_order]]]),
        notes
        + _doubts(backend.name, sum(each.fits for each in made), sum(each.unconverged for each in made)),
    )


def _forecast_score(terms: NDArray[np.float64]) -> ForecastScore:
    ours, theirs, our_error, their_error = terms.mean(1).tolist()
    return ForecastScore(
        terms.shape[1], ours, theirs, our_error**0.5, their_error**0.5, _advantage(terms[0] - terms[1])
    )


def _advantage(differences: NDArray[np.float64]) -> Advantage:
    """Neighbouring steps are correlated, so the error comes from the means of long stretches."""
    stretches = np.array_split(differences, min(_STRETCHES, len(differences)))
    estimate = mean_over_runs(np.array([stretch.mean() for stretch in stretches]))
    mean, margin = float(differences.mean()), float(estimate.upper - estimate.value)
    return Advantage(mean, mean - margin, mean + margin)


def _doubts(label: str, fits: int, unconverged: int) -> list[str]:
    return [f"{label}: {unconverged:,} of {fits:,} fits did not converge."] if unconverged else []
