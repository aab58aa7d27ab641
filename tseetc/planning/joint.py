"""The oracle of the theorem: the average-reward POMDP over all arms' beliefs together."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError, LimitError, require_count, require_number
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.base import Planner, RewardScale, Solution
from tseetc.planning.bellman import Lookahead, pull_sets, quick_lookahead
from tseetc.planning.grid import Grid, finest, point_count
from tseetc.planning.kernels import belief_process
from tseetc.planning.myopic import MyopicPolicy
from tseetc.planning.refinement import COARSEST, Size, refine
from tseetc.planning.table import JointTable
from tseetc.problems.problem import Problem

QUICK_POINTS = 1000


class JointPolicy(NamedTuple):
    """Take the action whose reward now, plus the relative value of what follows, is highest.

    Attributes:
        now: The reward of each arm.
        later: The relative value after each action.
        actions: The arms that each action pulls, ``[actions, arms]``.
    """

    now: MyopicPolicy
    later: JointTable
    actions: AnyArray

    def scores(
        self, beliefs: Float[Array, "arms states"], bonus: Float[Array, " arms"]
    ) -> Float[Array, " arms"]:
        """The Q-value of the best action that pulls each arm."""
        now, later = self.now.scores(beliefs, bonus), self.later.at(beliefs)
        q_values = later + jnp.where(self.actions, now, 0).sum(1)
        return jnp.where(self.actions, q_values[:, None], -jnp.inf).max(0)


@dataclass(frozen=True)
class Joint(Planner):
    """Relative value iteration on the product of the arms' grids. Its cost is exponential in the arms.

    Attributes:
        resolution: The cells along each edge of an arm's grid. By default ``plan`` takes up to 16, and
            ``solve`` refines until its bounds meet.
        effort: The billions of operations after which ``solve`` stops refining: about one a second. It counts
            operations rather than time so that results repeat.

    Examples:
        >>> import tseetc
        >>> tseetc.solve("fatigue", tseetc.Joint()).converged
        True
    """

    resolution: int | None = None
    effort: float = 30.0

    def __post_init__(self) -> None:
        if self.resolution is not None:
            require_count("resolution", self.resolution)
        require_number("effort", self.effort, most=1e9)

    def suited_to(self, arm_count: int, states: int, pulls: int = 1) -> Joint:
        self._check(Size((states,) * arm_count, pulls))
        return self

    def plan(self, arms: Arm, rewards: ArrayLike, pulls: int = 1, rules: Rules = USUAL) -> JointPolicy:
        arm_count, states = arms.initial.shape
        unit_rewards = RewardScale.of(rewards).unit_rewards
        grid, (later, _) = self.look_ahead(arms, unit_rewards, pulls, rules)
        grids = tuple(Grid(*(part[arm, ...] for part in grid)) for arm in range(arm_count))
        shape = (point_count(states, int(grid.resolution[0])),) * arm_count
        table = JointTable(grids, later.reshape(*shape, -1))
        return JointPolicy(_now(arms, unit_rewards, rules), table, pull_sets(arm_count, pulls))

    def look_ahead(
        self, arms: Arm, unit_rewards: NDArray[np.float64], pulls: int, rules: Rules = USUAL
    ) -> tuple[Grid, Lookahead]:
        """A coarse grid for stacked arms, and a short value iteration on it."""
        arm_count, states = arms.initial.shape
        self.suited_to(arm_count, states, pulls)
        grid = Grid.spanning(arms, self.resolution or _quick_resolution(arm_count, states), tightenings=0)
        return grid, quick_lookahead(
            belief_process(arms, grid, unit_rewards, rules), pull_sets(arm_count, pulls)
        )

    def solve(self, problem: Problem, tolerance: float) -> Solution:
        self._check(Size.of(problem))
        self.check_rules(problem.rules)
        scale, pulls = RewardScale.of(problem.reward_values), problem.pulls
        proof = refine(
            problem.arms,
            scale.unit_rewards,
            pulls,
            tolerance * pulls,
            self.effort,
            self.resolution,
            problem.rules,
        )
        later = np.stack(list(proof.joint.expected(proof.values)), -1).reshape(*proof.joint.shape, -1)
        now = _now(problem.stacked(), scale.unit_rewards, problem.rules)
        policy = JointPolicy(now, JointTable(tuple(proof.grids), later), pull_sets(problem.arm_count, pulls))
        return Solution(
            policy,
            scale.restore(proof.lower, problem.earners),
            scale.restore(proof.upper, problem.earners),
            value=proof.relative_value(scale.range),
        )

    def check_rules(self, rules: Rules) -> None:
        if rules.seen:
            raise InputError("The joint planner takes arms that only a pull shows. Use the planner whittle.")

    def _check(self, size: Size) -> None:
        resolution = self.resolution or COARSEST
        if not size.fits(resolution):
            raise LimitError(
                f"The joint planner cannot hold {len(size.states):,} arms of up to {max(size.states)} "
                f"states at resolution {resolution}. Use the planner whittle, whose cost is linear in arms."
            )


def _now(arms: Arm, rewards: NDArray[np.float64], rules: Rules) -> MyopicPolicy:
    """If all arms earn, this step's reward is the same whichever are pulled."""
    return MyopicPolicy(arms.mean_rewards(rewards) * (not rules.all_earn))


@cache
def _quick_resolution(arm_count: int, states: int) -> int:
    return finest(lambda trial: point_count(states, trial) ** arm_count <= QUICK_POINTS, COARSEST, 16)
