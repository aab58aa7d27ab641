"""One agent's reward and regret in one run."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Agent, Task
from tseetc.errors import InputError, require_count
from tseetc.model.arm import Arm
from tseetc.model.beliefs import RESTED
from tseetc.model.objective import checked_objective
from tseetc.model.settings import Model
from tseetc.planning.benchmark import Benchmark, benchmark
from tseetc.problems.problem import Problem, RandomProblem, completed_for
from tseetc.simulation.control_variate import Cells, controlled_rewards
from tseetc.simulation.design import MAX_PULLS_A_RUN
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains, true_arms


class Run(NamedTuple):
    """One run, summed up to each of the times asked for.

    Attributes:
        regret: The low-variance regret. The realised regret is ``gain * times - reward``.
        reward: The realised reward.
        gain: The reward a step that regret is measured against.
        gain_slack: How far the optimal gain can be from it.
        is_bound: Whether ``gain`` is only an upper bound on the optimal gain.
        fits: The number of posterior updates.
        unconverged: How many of them the backend did not trust.
    """

    regret: NDArray[np.float64]
    reward: NDArray[np.float64]
    gain: float
    gain_slack: float
    is_bound: bool
    fits: int
    unconverged: int


def simulate(
    problem: Problem | RandomProblem,
    agent: Agent,
    *,
    horizon: int,
    model: Model | None = None,
    seed: int = 0,
    run: int = 0,
    times: NDArray[np.int64] | None = None,
    advance: Callable[[int], None] | None = None,
) -> Run:
    """Play one run. ``times`` count steps, from 1; by default there is only the horizon."""
    arms, best, value = truth(problem, seed, run)
    task = _task(problem, agent, model, horizon, seed, run, arms)
    # A model with a distribution is shown rewards, even by arms whose emission is a matrix.
    values = None if task.model.is_finite or problem.rewards is None else np.array(problem.rewards)
    trace = play(agent, task, HiddenChains.of(arms, seed, run, values), advance)
    earned = task.model.rewards_of(trace.earning).sum(1)
    if values is not None:
        indices = np.where(trace.arms < 0, RESTED, values.searchsorted(trace.outcomes))
        trace = trace._replace(outcomes=indices, of_all=values.searchsorted(trace.earning))
    last = np.array([horizon - 1]) if times is None else np.asarray(times) - 1
    return Run(
        (best.gain - controlled_rewards(trace, arms, problem.rewards, value, problem.rules)).cumsum()[last],
        earned.cumsum()[last],
        best.gain,
        best.slack,
        best.is_bound,
        trace.fits,
        trace.unconverged,
    )


def check(
    problem: Problem | RandomProblem, agent: Agent, *, horizon: int, model: Model | None = None
) -> None:
    """Raise ``InputError`` or ``LimitError`` now, if ``simulate`` would later."""
    agent.check(_task(problem, agent, model, horizon, 0, 0, true_arms(problem, 0, 0)))


def truth(problem: Problem | RandomProblem, seed: int, run: int) -> tuple[Arm, Benchmark, Cells | None]:
    """A run's arms and their solution, which all agents share, as do all runs of a fixed problem."""
    return _solved(problem, seed, run) if isinstance(problem, RandomProblem) else _solved(problem, 0, 0)


@lru_cache(maxsize=128)
def _solved(problem: Problem | RandomProblem, seed: int, run: int) -> tuple[Arm, Benchmark, Cells | None]:
    arms = true_arms(problem, seed, run)
    best = benchmark(arms, problem.rewards, problem.pulls, isinstance(problem, RandomProblem), problem.rules)
    return arms, best, None if best.value is None else Cells.of(best.value, arms)


def _task(
    problem: Problem | RandomProblem,
    agent: Agent,
    model: Model | None,
    horizon: int,
    seed: int,
    run: int,
    arms: Arm,
) -> Task:
    require_count(
        "horizon", horizon, most=MAX_PULLS_A_RUN // problem.rules.earners(problem.arm_count, problem.pulls)
    )
    model = problem.model if model is None or agent.needs_truth else completed_for(model, problem)
    if not model.is_finite:
        paid = problem.rewards or problem.model.prior.support[:2]
        whole = problem.rewards is not None or problem.model.prior.support.whole
        if not (model.prior.support.holds(np.nan_to_num(paid)).all() and whole >= model.prior.support.whole):
            raise InputError(
                f"The model {model.name} cannot pay all that {problem.name} does. Choose another emission."
            )
    elif problem.rewards is None:
        raise InputError(f"{problem.name} pays from distributions, so the model must too. See --emission.")
    elif not np.array_equal(model.reward_values, problem.rewards):
        raise InputError(
            f"The model's rewards {model.reward_values.tolist()} are not the problem's, "
            f"{list(problem.rewards)}. Leave them out, and the problem's are used."
        )
    if not agent.needs_truth:
        checked_objective(problem.objective, model.action_dependent)
    truth = arms if agent.needs_truth else None
    return Task(model, problem.arm_count, problem.pulls, horizon, seed, run, truth, *problem.rules)
