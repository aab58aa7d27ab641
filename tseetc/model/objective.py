"""Which arms earn: those that are pulled, or all of them, as in outreach."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError
from tseetc.model.arm import Arm

OBJECTIVES = "pulled", "all"

_DISCOUNT = 0.999  # Short of 1, so that every chain has a long run.


class Rules(NamedTuple):
    """What a planner must know besides the arms.

    Attributes:
        objective: ``pulled`` if only the pulled arms earn, and ``all`` if every arm does.
        seen: Whether every arm shows an outcome at each step, before the choice. It needs ``all``.
    """

    objective: str = "pulled"
    seen: bool = False

    @property
    def all_earn(self) -> bool:
        return self.objective == "all"

    def earners(self, arms: int, pulls: int) -> int:
        """How many arms earn in a step."""
        return arms if self.all_earn else pulls


USUAL = Rules()


def checked_objective(objective: object, action_dependent: bool) -> str:
    """The objective's name. ``all`` is refused where pulls change nothing."""
    name = str(objective).strip().lower()
    if name not in OBJECTIVES:
        raise InputError(f"Unknown objective {objective!r}. Choose from {', '.join(OBJECTIVES)}.")
    if name == "all" and not action_dependent:
        raise InputError(
            "The objective all counts every arm's reward, and here a pull does not change how an arm moves, "
            "so every choice would earn the same. Use --action-dependent, or leave the objective out."
        )
    return name


def discounted_sum(transition: NDArray, pays: NDArray) -> NDArray[np.float64]:
    """From each state, the sum of a chain's rewards over about the next thousand steps."""
    return np.linalg.solve(np.eye(pays.shape[-1]) - _DISCOUNT * transition, pays[..., None])[..., 0]


def long_run_mean(transition: NDArray, pays: NDArray) -> NDArray[np.float64]:
    """The same as a mean."""
    return (1 - _DISCOUNT) * discounted_sum(transition, pays)


def pull_gains(arms: Arm, rewards: ArrayLike | None, objective: str) -> NDArray[np.float64]:
    """What one pull adds to the objective in each state, ``[..., states]``.

    Where only pulled arms earn, that is the state's mean reward. Where all earn, it is the reward that the
    pull adds to the arm's later steps, if the arm rests from then on.
    """
    pays = arms.mean_rewards(rewards)
    if objective == "pulled":
        return pays
    return np.matvec(arms.after_pull - arms.transition, discounted_sum(arms.transition, pays))
