"""The cheap baseline: pull what pays most now, with no thought for what a pull shows or does."""

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from tseetc.model.arm import AnyArray, Arm
from tseetc.model.objective import USUAL, Rules, pull_gains
from tseetc.planning.base import Planner, RewardScale


class MyopicPolicy(NamedTuple):
    """``payoff`` is what a pull gains at once, for each arm in each state."""

    payoff: AnyArray

    def scores(
        self, beliefs: Float[Array, "arms states"], bonus: Float[Array, " arms"]
    ) -> Float[Array, " arms"]:
        return sum((beliefs[:, state] * self.payoff[:, state] for state in range(beliefs.shape[1])), bonus)


@dataclass(frozen=True)
class Myopic(Planner):
    """Pull the arms with the highest expected reward or, if all arms earn, the most to gain from one pull.

    Examples:
        >>> import tseetc
        >>> tseetc.solve("paper", tseetc.Myopic()).choose([[0.5, 0.5], [0.4, 0.6]])
        [1]
    """

    def plan(self, arms: Arm, rewards: ArrayLike, pulls: int = 1, rules: Rules = USUAL) -> MyopicPolicy:
        return MyopicPolicy(pull_gains(arms, RewardScale.of(rewards).unit_rewards, rules.objective))
