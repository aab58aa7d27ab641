"""A restless bandit whose parameters are known, or drawn from a known prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tseetc.errors import InputError, require_count
from tseetc.model.arm import Arm, stack_arms
from tseetc.model.settings import EPSILON, MAX_STATES, Model, checked_rewards, checked_rows

MAX_ARMS = 100_000


@dataclass(frozen=True, eq=False)
class Problem:
    """Arms with fixed parameters, of which ``pulls`` are pulled at each step.

    Arms may differ in their number of states, and ``initial`` may be None for a uniform start. Rewards are
    kept in ascending order, with the emission columns moved to match. ``epsilon`` is the floor in the
    prior of the agents that learn the problem.
    """

    rewards: Sequence[float]
    arms: Sequence[Arm]
    pulls: int = 1
    name: str = "problem"
    epsilon: float = EPSILON

    def __post_init__(self) -> None:
        rewards = checked_rewards(self.rewards)
        _check_size(len(self.arms), self.pulls)
        order = np.argsort(rewards)
        arms = tuple(_checked_arm(f"arm {index + 1}", arm, order) for index, arm in enumerate(self.arms))
        object.__setattr__(self, "rewards", tuple(rewards[order].tolist()))
        object.__setattr__(self, "arms", arms)

    @property
    def arm_count(self) -> int:
        return len(self.arms)

    @property
    def model(self) -> Model:
        """The default model for an agent that learns this problem: the right sizes and the default prior."""
        states = max(len(arm.transition) for arm in self.arms)
        return Model(states, self.rewards, epsilon=self.epsilon)

    @property
    def action_dependent(self) -> bool:
        return any(arm.transition_when_pulled is not None for arm in self.arms)

    def stacked(self) -> Arm:
        """The arms along one axis. Smaller arms gain states that are never entered."""
        states, dependent = max(len(arm.transition) for arm in self.arms), self.action_dependent
        return stack_arms([_padded(arm, states, dependent) for arm in self.arms])

    def draw(self, rng: np.random.Generator) -> Arm:
        """The stacked arms that one run faces: always the same."""
        return self.stacked()


@dataclass(frozen=True)
class RandomProblem:
    """Arms drawn anew for each run from a model's prior, as in the Bayesian regret of equation (1)."""

    model: Model
    arm_count: int = 2
    pulls: int = 1
    name: str = "bayes"

    def __post_init__(self) -> None:
        _check_size(self.arm_count, self.pulls)

    @property
    def rewards(self) -> Sequence[float]:
        return tuple(self.model.reward_values.tolist())

    @property
    def action_dependent(self) -> bool:
        return self.model.action_dependent

    def draw(self, rng: np.random.Generator) -> Arm:
        """The stacked arms that one run faces."""
        return self.model.prior.sample(rng, self.arm_count)


def _check_size(arms: int, pulls: int) -> None:
    require_count("The number of arms", arms, most=MAX_ARMS)
    require_count("pulls", pulls)
    if pulls > arms:
        raise InputError(f"Cannot pull {pulls} arms a step: there are only {arms}.")


def _checked_arm(place: str, arm: Arm, reward_order: np.ndarray) -> Arm:
    transition = checked_rows(f"{place}, transition", arm.transition)
    states = len(np.atleast_1d(transition))
    require_count(f"{place}: the number of states", states, most=MAX_STATES)
    shapes = Arm((states, states), (states, len(reward_order)), (states,), (states, states))
    given = arm._replace(initial=np.full(states, 1 / states)) if arm.initial is None else arm
    parts = {}
    for name, part, shape in zip(Arm._fields, given, shapes, strict=True):
        if part is not None:
            parts[name] = checked_rows(f"{place}, {name}", part)
            if parts[name].shape != shape:
                raise InputError(
                    f"{place}, {name}: the shape is {parts[name].shape}, but {states} states and "
                    f"{len(reward_order)} rewards need {shape}."
                )
    return Arm(**parts)._replace(emission=parts["emission"][:, reward_order])


def _padded(arm: Arm, states: int, action_dependent: bool) -> Arm:
    if action_dependent:
        arm = arm._replace(transition_when_pulled=arm.after_pull)
    extra = states - len(arm.transition)
    if not extra:
        return arm

    def square(matrix: np.ndarray) -> np.ndarray:
        return np.pad(np.pad(matrix, ((0, 0), (0, extra))), ((0, extra), (0, 0)), mode="edge")

    return Arm(
        square(arm.transition),
        np.pad(arm.emission, ((0, extra), (0, 0)), mode="edge"),
        np.pad(arm.initial, (0, extra)),
        square(arm.after_pull) if action_dependent else None,
    )
