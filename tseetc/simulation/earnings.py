"""What a policy earns a step in the long run, by simulation."""

from typing import NamedTuple

import numpy as np

from tseetc.agents.base import Task
from tseetc.agents.oracle import Oracle
from tseetc.errors import require_count
from tseetc.planning.base import Policy
from tseetc.problems.problem import Problem
from tseetc.progress import progress
from tseetc.simulation.control_variate import Cells, controlled_rewards
from tseetc.simulation.loop import play
from tseetc.simulation.regret import MAX_PULLS_A_RUN
from tseetc.simulation.worlds import HiddenChains

RUNS = 10
WARM_UP_SHARE = 0.1
_STUDENT_QUANTILE = 3.25  # One-sided 99.5%, for the mean of ten runs.


class Earnings(NamedTuple):
    """A simulated reward a step, and its standard error."""

    mean: float
    error: float

    @property
    def at_least(self) -> float:
        """A lower limit, with 99.5% confidence."""
        return self.mean - _STUDENT_QUANTILE * self.error


def run_length(problem: Problem, steps: int | None) -> int:
    """The steps in each run. By default, fewer for more arms, so that simulating takes seconds."""
    if steps is None:
        return int(np.clip(1_000_000 // problem.arm_count, 250, 100_000))
    require_count("steps", steps, least=10, most=MAX_PULLS_A_RUN // problem.earners)
    return steps


def earnings(problem: Problem, policy: Policy, value: Cells | None, steps: int, seed: int) -> Earnings:
    """The mean over independent runs, after a warm-up. A relative value only lowers the variance."""
    arms, rewards, oracle = problem.stacked(), problem.rewards, Oracle(policy=policy)
    means = []
    with progress("Simulating", RUNS * steps) as advance:
        for run in range(RUNS):
            task = Task(
                problem.model, problem.arm_count, problem.pulls, steps, seed, run, arms, *problem.rules
            )
            trace = play(oracle, task, HiddenChains.of(arms, seed, run), advance)
            means.append(
                controlled_rewards(trace, arms, rewards, value, problem.rules)[
                    int(WARM_UP_SHARE * steps) :
                ].mean()
            )
    return Earnings(float(np.mean(means)), float(np.std(means, ddof=1) / np.sqrt(RUNS)))
