"""What a planner is."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError
from tseetc.model.arm import Arm
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.table import JointTable
from tseetc.problems.problem import Problem

TOLERANCE = 1e-4
"""Bounds within this share of the reward range of each other, for each pull, count as the optimal gain."""


class Policy(Protocol):
    """A rule from beliefs to arms: a NamedTuple of arrays, so that compiled code can take it as data."""

    def scores(
        self, beliefs: Float[Array, "arms states"], bonus: Float[Array, " arms"]
    ) -> Float[Array, " arms"]:
        """A score for each arm, as if pulling it paid ``bonus`` more. The highest are pulled. Pure JAX."""


class Solution(NamedTuple):
    """A planner's best policy for one problem, and what it can prove about the optimal reward a step.

    Attributes:
        lower: A lower bound, or None to have ``solve`` simulate the policy for one.
        upper: An upper bound, or None to have ``solve`` use the Lagrangian relaxation.
        indexable: Whether each arm passed the check of indexability, where the policy rests on it.
        value: The relative value h in the user's unit, which makes simulations far less noisy.
        planner: The name of the planner that did the work, where it was handed on.
    """

    policy: Policy
    lower: float | None = None
    upper: float | None = None
    indexable: NDArray[np.bool_] | None = None
    value: JointTable | None = None
    planner: str | None = None


class Planner(ABC):
    """The oracle of Algorithm 2: a policy for known parameters. Write ``plan``; the rest is optional.

    Examples:
        >>> import tseetc
        >>> class Greedy(tseetc.Planner):
        ...     def plan(self, arms, rewards, pulls=1):
        ...         return tseetc.Myopic().plan(arms, rewards, pulls)
        >>> tseetc.solve("paper", Greedy(), steps=1000).planner
        'greedy'
    """

    @property
    def name(self) -> str:
        """What tables and messages call it."""
        return type(self).__name__.lower()

    @abstractmethod
    def plan(self, arms: Arm, rewards: ArrayLike, pulls: int = 1) -> Policy:
        """A quick policy for stacked arms, as agents need in every episode. Only sizes decide its shapes.

        A planner that can also count the rewards of resting arms takes a further argument, ``rules``.
        """

    def plan_under(self, rules: Rules, arms: Arm, rewards: ArrayLike, pulls: int = 1) -> Policy:
        """``plan``, with the ``rules`` unless they are the usual ones."""
        if rules == USUAL:
            return self.plan(arms, rewards, pulls)
        self.check_rules(rules)
        return self.plan(arms, rewards, pulls, rules=rules)  # type: ignore[call-arg]

    def check_rules(self, rules: Rules) -> None:
        """Refuse rules that it cannot plan for."""
        if rules != USUAL and "rules" not in inspect.signature(self.plan).parameters:
            raise InputError(
                f"The planner {self.name} counts only what pulled arms pay. For the objective all, its plan "
                "method must take the argument rules."
            )

    def solve(self, problem: Problem, tolerance: float) -> Solution:
        """A careful policy, aiming at bounds within ``tolerance`` of the reward range of each other."""
        return Solution(
            self.plan_under(problem.rules, problem.stacked(), problem.reward_values, problem.pulls)
        )

    def suited_to(self, arm_count: int, states: int, pulls: int = 1) -> Planner:
        """The planner that will do the work at this size. Raises ``LimitError`` if there is none."""
        return self


class RewardScale(NamedTuple):
    """Planners work with rewards from 0 to 1, so that their tolerances hold in any unit."""

    least: float
    range: float
    unit_rewards: NDArray[np.float64]

    @staticmethod
    def of(rewards: ArrayLike) -> RewardScale:
        values = np.asarray(rewards, float)
        least, spread = float(values.min()), float(values.max() - values.min())
        return RewardScale(least, spread, (values - least) / (spread or 1.0))

    def restore(self, unit: Any, pulls: int = 1) -> Any:
        """The total of ``pulls`` rewards in the user's unit."""
        return pulls * self.least + self.range * unit
