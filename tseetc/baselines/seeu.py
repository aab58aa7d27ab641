"""Spectral Exploration and Exploitation with UCB (Zhou, Xiong, Chen and Gao 2021), for independent arms.

In the source one chain drives all arms. Here each has its own, so each is explored in a block of consecutive
pulls and has its own estimate and confidence set.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Mind, Task
from tseetc.agents.beliefs import BeliefAgent, Plan, policy_for, refiltered_beliefs
from tseetc.agents.exploration import Phase
from tseetc.agents.tseetc import TSEETC
from tseetc.baselines import spectral
from tseetc.baselines.tallies import Columns, require_finite
from tseetc.errors import require_count, require_number
from tseetc.model.arm import Arm, stack_arms
from tseetc.model.conjugate import EPSILON
from tseetc.model.history import History
from tseetc.planning.base import Planner
from tseetc.planning.benchmark import rough_gain
from tseetc.planning.names import as_planner

DELTA = 0.05


@dataclass(frozen=True)
class SEEU(BeliefAgent):
    """In each episode: explore, estimate by moments, and commit to the best arms that are plausible.

    Attributes:
        block: The consecutive pulls of each arm in each exploration phase.
        commit: Episode k exploits for ``commit * sqrt(k)`` steps; tau2 in the source.
        optimism: The constant in the radius of the confidence set.
        candidates: How many members of that set are tried, in the search for the highest gain.
        planner: What finds the policy.
    """

    block: int = 540
    commit: int = 50_000
    optimism: float = 0.3
    candidates: int = 8
    planner: str | Planner = "auto"

    act = staticmethod(TSEETC.act)  # Both explore in blocks, then follow the policy.

    def __post_init__(self) -> None:
        require_count("block", self.block, least=3, most=10**9)
        require_count("commit", self.commit, most=10**9)
        require_count("candidates", self.candidates, most=1000)
        require_number("optimism", self.optimism)
        as_planner(self.planner)

    def init(self, task: Task) -> Mind:
        return self.replan(task, Mind(), [History.of()] * task.arms, 0)

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """End an exploration phase."""
        length = self.block * math.ceil(task.arms / task.pulls)
        starts = self._starts(length, time)
        counts = np.stack([_explored_triples(task, history, starts, length) for history in histories])
        arms = self.optimistic_arms(task, task.rng(time), counts, episode=max(len(starts) - 1, 1))
        phase = Phase(*np.array([0, starts[-1], length, task.pulls]))
        return mind._replace(
            plan=Plan(arms, policy_for(self.planner, task, arms), phase),
            state=refiltered_beliefs(arms, histories, time),
            replan_at=int(starts[-1] + length),
        )

    def check(self, task: Task) -> None:
        require_finite(self.name, task)
        as_planner(self.planner).suited_to(task.arms, task.model.states, task.pulls)

    def optimistic_arms(self, task: Task, rng: np.random.Generator, counts: NDArray, episode: int) -> Arm:
        """The arms of highest gain found in the confidence set, given each arm's counts of triples."""
        states, rewards = task.model.states, Columns.of(task).unit_rewards
        floor = min((rows.floor.min() for rows in task.model.floored_rows.values()), default=EPSILON)
        sizes = np.maximum(counts.sum((1, 2, 3)), 1)
        estimate = stack_arms(
            [
                spectral.estimate(rng, arm / size, states, floor)
                for arm, size in zip(counts, sizes, strict=True)
            ]
        )
        risk = DELTA / episode**3
        radius = self.optimism * np.sqrt(math.log(6 * (len(rewards) ** 2 + len(rewards)) / risk) / sizes)

        def members(matrix: NDArray, payoff: NDArray) -> NDArray:
            steps = _directions(rng, np.broadcast_to(payoff, matrix.shape), self.candidates)
            return spectral.project(matrix + radius[:, None, None] * steps, floor)

        tried = Arm(
            members(estimate.transition, (estimate.emission @ rewards)[:, None, :]),
            members(estimate.emission, rewards),
            np.broadcast_to(task.model.initial or 1 / states, (self.candidates, task.arms, states)),
        )
        gains = [rough_gain(tried.pick(member), rewards, task.pulls) for member in range(self.candidates)]
        return tried.pick(np.argmax(gains))

    def _starts(self, length: int, time: int) -> NDArray[np.int64]:
        """The start of each exploration phase, up to the first that is not over at ``time``."""
        episodes = np.arange(1, (1.5 * time / self.commit) ** (2 / 3) + 2)
        commits = np.ceil(self.commit * np.sqrt(episodes)).astype(np.int64)
        starts = np.append(0, (length + commits).cumsum())
        return starts[: np.searchsorted(starts + length, time, side="right") + 1]


def _explored_triples(task: Task, history: History, starts: NDArray, length: int) -> NDArray[np.int64]:
    """Counts of three consecutive outcomes. While exploiting, which of them are seen depends on the first."""
    rewards = len(task.model.reward_values)
    times, outcomes = history.times, history.outcomes
    into_episode = times[:-2] - starts[np.searchsorted(starts, times[:-2], side="right") - 1]
    first = np.flatnonzero((times[2:] - times[:-2] == 2) & (into_episode + 2 < length))
    cells = (outcomes[first] * rewards + outcomes[first + 1]) * rewards + outcomes[first + 2]
    return np.bincount(cells, minlength=rewards**3).reshape(rewards, rewards, rewards)


def _directions(rng: np.random.Generator, payoff: NDArray, count: int) -> NDArray:
    """Rows of length 1 that sum to 0. The first points up ``payoff``; the rest are ever more random."""
    chance = np.linspace(0, 1, count)[:, None, None, None]
    return _unit((1 - chance) * _unit(payoff) + chance * rng.normal(size=(count, *payoff.shape)))


def _unit(rows: NDArray) -> NDArray:
    centred = rows - rows.mean(-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-9)
