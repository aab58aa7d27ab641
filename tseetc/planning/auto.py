"""The default planner: the joint one where it fits, the index otherwise."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from tseetc.model.arm import Arm
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.base import Planner, Policy, Solution
from tseetc.planning.grid import point_count
from tseetc.planning.joint import QUICK_POINTS, Joint
from tseetc.planning.refinement import Size
from tseetc.planning.whittle import Whittle
from tseetc.problems.problem import Problem

_USEFUL_RESOLUTION = 6  # On a coarser joint grid, the index does as well.
_SOLVE_ENTRIES = 4_000_000


@dataclass(frozen=True)
class AutoPlanner(Planner):
    """Choose by size. Agents plan in every episode, so ``plan`` turns to the index sooner than ``solve``."""

    @property
    def name(self) -> str:
        return "auto"

    def suited_to(self, arm_count: int, states: int, pulls: int = 1) -> Planner:
        return Joint() if plans_jointly(arm_count, states, pulls) else Whittle()

    def plan(self, arms: Arm, rewards: ArrayLike, pulls: int = 1, rules: Rules = USUAL) -> Policy:
        arm_count, states = arms.initial.shape
        planner = Whittle() if rules.seen else self.suited_to(arm_count, states, pulls)
        return planner.plan_under(rules, arms, rewards, pulls)

    def solve(self, problem: Problem, tolerance: float) -> Solution:
        planner = Joint() if solves_jointly(Size.of(problem)) and not problem.seen else Whittle()
        return planner.solve(problem, tolerance)._replace(planner=planner.name)


def plans_jointly(arm_count: int, states: int, pulls: int) -> bool:
    """Whether a useful joint grid is small enough to solve in every episode."""
    size = Size((states,) * arm_count, pulls)
    return solves_jointly(size) and point_count(states, _USEFUL_RESOLUTION) ** arm_count <= QUICK_POINTS


def solves_jointly(size: Size) -> bool:
    """Whether a useful joint grid is small enough to be the default."""
    return size.fits(_USEFUL_RESOLUTION, _SOLVE_ENTRIES)
