"""The Whittle index policy, for problems with too many arms to plan jointly."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import LimitError, require_count
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.objective import USUAL, Rules, pull_gains
from tseetc.parallel import map_threads
from tseetc.planning.base import Planner, RewardScale, Solution
from tseetc.planning.grid import Grid, finest, point_count
from tseetc.planning.indices import Indices, clearing_subsidy, subsidised_gain, sweep
from tseetc.planning.kernels import Process, belief_process, splits
from tseetc.planning.myopic import MyopicPolicy
from tseetc.problems.problem import Problem

_MAX_POINTS = 3000
_CHUNK_ENTRIES = 300_000  # Arms are swept a few at a time, so that memory does not grow with their number.


class IndexPolicy(NamedTuple):
    """Pull the arms whose beliefs have the highest index.

    Attributes:
        now: What a pull gains, if no other follows.
        premium: What the index adds to that, ``[arms, points]``. Beyond the grid it stays as at the edge.
    """

    now: MyopicPolicy
    grid: Grid
    premium: AnyArray

    @staticmethod
    def of(
        arms: Arm, grid: Grid, rewards: NDArray[np.float64], index: NDArray[np.float64], rules: Rules
    ) -> IndexPolicy:
        payoff = pull_gains(arms, rewards, rules.objective)
        return IndexPolicy(MyopicPolicy(payoff), grid, index - np.matvec(grid.points(), payoff))

    def scores(
        self, beliefs: Float[Array, "arms states"], bonus: Float[Array, " arms"]
    ) -> Float[Array, " arms"]:
        (arms, points), table = self.premium.shape, jnp.asarray(self.premium).ravel()
        first, scores = points * np.arange(arms, dtype=np.int32), self.now.scores(beliefs, bonus)
        for point, weight in zip(*self.grid.locate(beliefs), strict=True):
            scores += weight * table.at[first + point].get(mode="promise_in_bounds")
        return scores

    def index_of(self, arm: int, beliefs: NDArray[np.float64]) -> NDArray[np.float64]:
        """One arm's index at ``beliefs[..., states]``, in unit rewards, on the host."""
        targets, weights = splits(jax.tree.map(itemgetter((arm, ...)), self.grid), beliefs)
        return beliefs @ self.now.payoff[arm] + np.vecdot(self.premium[arm, targets], weights)


@dataclass(frozen=True)
class Whittle(Planner):
    """Give each arm's beliefs an index, and pull the highest. Its cost is linear in the arms.

    Attributes:
        resolution: The cells along each edge of an arm's grid. With two states, ``plan`` takes 16 by default,
            and ``solve`` from 512 for a few arms down to 64 for thousands.

    Examples:
        >>> import tseetc
        >>> solved = tseetc.solve("channels:arms=20", tseetc.Whittle())
        >>> solved.index(0, [0.2, 0.8]) > solved.index(0, [0.5, 0.5])
        True
    """

    resolution: int | None = None

    def __post_init__(self) -> None:
        if self.resolution is not None:
            require_count("resolution", self.resolution)

    def suited_to(self, arm_count: int, states: int, pulls: int = 1) -> Whittle:
        if self.resolution and point_count(states, self.resolution) > _MAX_POINTS:
            most = _resolution(states, _MAX_POINTS)
            raise LimitError(
                f"resolution is {self.resolution:,}; with {states} states the limit is {most:,}."
            )
        return self

    def plan(self, arms: Arm, rewards: ArrayLike, pulls: int = 1, rules: Rules = USUAL) -> IndexPolicy:
        arm_count, states = arms.initial.shape
        self.suited_to(arm_count, states)
        resolution = self.resolution or quick_resolution(states)
        grid = Grid.whole(arms, resolution) if rules.seen else Grid.spanning(arms, resolution, tightenings=1)
        unit_rewards = RewardScale.of(rewards).unit_rewards
        return IndexPolicy.of(
            arms, grid, unit_rewards, _indices(arms, grid, unit_rewards, rules).subsidy, rules
        )

    def solve(self, problem: Problem, tolerance: float) -> Solution:
        arms = problem.stacked()
        self.suited_to(*arms.initial.shape)
        relaxed = relax(arms, problem.reward_values, problem.pulls, self.resolution, rules=problem.rules)
        return Solution(relaxed.policy, None, relaxed.upper, relaxed.indexable)


class Relaxation(NamedTuple):
    """The index policy, the Lagrangian bound in the user's unit, and which arms are indexable."""

    policy: IndexPolicy
    upper: float
    indexable: NDArray[np.bool_]


def relax(
    arms: Arm,
    rewards: ArrayLike,
    pulls: int,
    resolution: int | None = None,
    effort: float = 2.0,
    rules: Rules = USUAL,
) -> Relaxation:
    """Ask stacked arms for ``pulls`` a step only on average, which lets each be solved alone.

    By default the grid is as fine as ``effort`` billion operations allow, from 66 points to 513.
    """
    (arm_count, states), scale = arms.initial.shape, RewardScale.of(rewards)
    points = np.clip(np.cbrt(effort * 1e9 / arm_count), 66, 513)
    grid = (Grid.whole if rules.seen else Grid.spanning)(arms, resolution or _resolution(states, points))
    indices, earners = _indices(arms, grid, scale.unit_rewards, rules), rules.earners(arm_count, pulls)
    subsidy = clearing_subsidy(indices, pulls)
    pulling = indices.subsidy > subsidy
    gains = _in_chunks(
        lambda process, chunk: subsidised_gain(process, subsidy, pulling[chunk]),
        arms,
        grid,
        scale.unit_rewards,
        rules,
    )
    upper = scale.restore(min(float(gains.sum() + subsidy * pulls), earners), earners)
    return Relaxation(
        IndexPolicy.of(arms, grid, scale.unit_rewards, indices.subsidy, rules), upper, indices.indexable
    )


def quick_resolution(states: int) -> int:
    """A resolution at which an arm's indices take a fraction of a millisecond."""
    return min(16, _resolution(states, 36))


def _resolution(states: int, points: float) -> int:
    return finest(lambda trial: point_count(states, trial) <= points, 1, _MAX_POINTS)


def _indices(arms: Arm, grid: Grid, rewards: NDArray[np.float64], rules: Rules) -> Indices:
    start = splits(grid, arms.initial)

    def swept(process: Process, chunk: slice) -> Indices:
        return sweep(process, jax.tree.map(itemgetter(chunk), start).dense(process.reward.shape[1]))

    return _in_chunks(swept, arms, grid, rewards, rules)


def _in_chunks[Result](
    function: Callable[[Process, slice], Result],
    arms: Arm,
    grid: Grid,
    rewards: NDArray[np.float64],
    rules: Rules,
) -> Result:
    """Call a function on the belief processes of each few arms, and join what it returns."""
    arm_count, states = arms.initial.shape
    points = point_count(states, int(grid.resolution[0]))
    size = max(1, _CHUNK_ENTRIES // (points * max(points, states * len(rewards))))

    def on(chunk: slice) -> Result:
        return function(
            belief_process(arms.pick(chunk), jax.tree.map(itemgetter(chunk), grid), rewards, rules), chunk
        )

    results = map_threads(on, [slice(start, start + size) for start in range(0, arm_count, size)])
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
