"""A restless bandit whose parameters are known, or drawn from a known prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, require_count
from tseetc.model.arm import Arm, stack_arms
from tseetc.model.checks import MAX_STATES, checked_arm, checked_rewards
from tseetc.model.conjugate import EPSILON
from tseetc.model.hyperparameters import SCALED_FAMILIES
from tseetc.model.objective import Rules, checked_objective
from tseetc.model.scale import with_scale, without_data
from tseetc.model.settings import Model

MAX_ARMS = 100_000
HORIZON = 50_000


@dataclass(frozen=True, eq=False)
class Problem:
    """Arms with fixed parameters, of which ``pulls`` are pulled at each step.

    Attributes:
        rewards: The value of each column of the emission matrices. They are kept in ascending order, with the
            columns moved to match. None where the emissions are NumPyro distributions, of one family and
            size.
        arms: They may differ in their number of states. ``initial`` may be None, for a uniform start.
        pulls: How many are pulled at each step.
        name: For tables and figures.
        epsilon: The floor in the prior of the agents that learn the problem.
        objective: ``pulled`` if only the pulled arms earn, and ``all`` if every arm does, as in outreach.
        seen: Whether every arm shows its reward at each step, before the choice. It needs the objective
            ``all``.
        horizon: The steps in a run of ``run``, unless that is given another.

    Raises:
        InputError: For a row that is no distribution, or shapes that disagree. The message names the arm.

    Examples:
        >>> import tseetc
        >>> channel = tseetc.Arm(transition=[[0.9, 0.1], [0.2, 0.8]], emission=[[1, 0], [0, 1]])
        >>> tseetc.Problem(rewards=[0, 1], arms=[channel] * 3).arm_count
        3
    """

    rewards: Sequence[float] | None
    arms: Sequence[Arm]
    pulls: int = 1
    name: str = "problem"
    epsilon: float = EPSILON
    objective: str = "pulled"
    seen: bool = False
    horizon: int = HORIZON

    def __post_init__(self) -> None:
        _check_size(len(self.arms), self.pulls)
        rewards = None if self.rewards is None else checked_rewards(self.rewards)
        order = None if rewards is None else np.argsort(rewards)
        arms = tuple(_checked_arm(f"arm {index + 1}", arm, order) for index, arm in enumerate(self.arms))
        if rewards is not None:
            object.__setattr__(self, "rewards", tuple(rewards[order].tolist()))
        elif len({(arm.emission.family, *map(np.shape, arm.emission.parameters)) for arm in arms}) > 1:
            raise InputError(
                "Arms that pay from distributions must share their family and their number of states."
            )
        object.__setattr__(self, "arms", arms)
        _check_rules(self)

    @property
    def rules(self) -> Rules:
        """Whose rewards count, and whether every arm is seen."""
        return Rules(self.objective, self.seen)

    @property
    def earners(self) -> int:
        """How many arms earn in a step."""
        return self.rules.earners(self.arm_count, self.pulls)

    @property
    def arm_count(self) -> int:
        """The number of arms."""
        return len(self.arms)

    @property
    def reward_values(self) -> NDArray[np.float64]:
        """The rewards as an array, where the emissions are matrices."""
        return np.asarray(self.rewards, float)

    @cached_property
    def model(self) -> Model:
        """The default model for an agent that learns this problem: the right sizes, family and scale."""
        states = max(len(arm.transition) for arm in self.arms)
        chain: dict[str, Any] = {"epsilon": self.epsilon, "action_dependent": self.rules.all_earn}
        if self.rewards is not None:
            is_shown = self.rules.all_earn and all(
                np.array_equal(arm.emission, np.eye(states)) for arm in self.arms
            )
            return Model(states, self.rewards, emission="state" if is_shown else "categorical", **chain)
        family = type(self.arms[0].emission.distribution).__name__.lower()
        family = family if family in SCALED_FAMILIES else "normal"
        return completed_for(Model(states, emission=family, sign=self.arms[0].emission.sign, **chain), self)

    @property
    def action_dependent(self) -> bool:
        """Whether a pull changes how an arm moves."""
        return any(arm.transition_when_pulled is not None for arm in self.arms)

    def negated(self) -> Problem:
        """The same arms paying the negatives, whose best policy keeps this problem's rewards lowest."""
        if self.rewards is not None:
            return replace(self, rewards=(0.0 - self.reward_values).tolist())
        return replace(
            self,
            arms=[arm._replace(emission=replace(arm.emission, sign=-arm.emission.sign)) for arm in self.arms],
        )

    def stacked(self) -> Arm:
        """The arms along one axis. Smaller arms gain states that are never entered."""
        states, dependent = max(len(arm.transition) for arm in self.arms), self.action_dependent
        return stack_arms([_padded(arm, states, dependent) for arm in self.arms])

    def draw(self, rng: np.random.Generator) -> Arm:
        """The stacked arms that one run faces: always the same."""
        return self.stacked()


@dataclass(frozen=True)
class RandomProblem:
    """Arms drawn anew for each run from a model's prior, as in the Bayesian regret of equation (1).

    Attributes:
        model: Whose prior the arms come from. The agents assume it too, unless they are given another.
        arm_count: The number of arms.
        pulls: How many are pulled at each step. This and the other settings are as in ``Problem``.

    Examples:
        >>> import tseetc
        >>> tseetc.RandomProblem(tseetc.Model(states=3, rewards=[0, 1]), arm_count=4).rewards
        (0.0, 1.0)
    """

    model: Model
    arm_count: int = 2
    pulls: int = 1
    name: str = "bayes"
    objective: str = "pulled"
    seen: bool = False
    horizon: int = HORIZON

    def __post_init__(self) -> None:
        _check_size(self.arm_count, self.pulls)
        object.__setattr__(self, "model", without_data(self.model))
        _check_rules(self)

    @property
    def rules(self) -> Rules:
        """Whose rewards count, and whether every arm is seen."""
        return Rules(self.objective, self.seen)

    @property
    def rewards(self) -> Sequence[float] | None:
        """The reward values, or None under a distribution."""
        return tuple(self.model.reward_values.tolist()) if self.model.is_finite else None

    @property
    def action_dependent(self) -> bool:
        """Whether a pull changes how an arm moves."""
        return self.model.action_dependent

    def negated(self) -> RandomProblem:
        """The same prior of arms that pay the negatives."""
        return replace(self, model=self.model.negated())

    def draw(self, rng: np.random.Generator) -> Arm:
        """The stacked arms that one run faces."""
        if self.model.population:
            raise InputError(
                f"{self.name} draws its arms independently, so it takes no population's program."
            )
        return self.model.prior.sample(rng, self.arm_count)


def _check_size(arms: int, pulls: int) -> None:
    require_count("The number of arms", arms, most=MAX_ARMS)
    require_count("pulls", pulls)
    if pulls > arms:
        raise InputError(f"Cannot pull {pulls} arms a step: there are only {arms}.")


def _check_rules(problem: Problem | RandomProblem) -> None:
    object.__setattr__(problem, "objective", checked_objective(problem.objective, problem.action_dependent))
    require_count("horizon", problem.horizon)
    if not isinstance(problem.seen, bool):
        raise InputError(f"seen must be true or false, not {problem.seen!r}.")
    if problem.seen and not problem.rules.all_earn:
        raise InputError("Arms that are seen at every step need the objective all.")


def completed_for(model: Model, problem: Problem | RandomProblem) -> Model:
    """A model with the problem's rewards or their scale, if it leaves them open. Agents know that much."""
    if not model.needs_scale:
        return model.with_default_rewards(problem.rewards)
    from tseetc.model.history import History
    from tseetc.model.predictive import draw_outcomes

    rng, steps = np.random.default_rng(0), np.arange(200)
    outcomes = draw_outcomes(rng, problem.draw(rng).pick(slice(50)), History(steps, 0 * steps)).ravel()
    return with_scale(model, outcomes if problem.rewards is None else np.take(problem.rewards, outcomes))


def _checked_arm(place: str, arm: Arm, reward_order: np.ndarray | None) -> Arm:
    try:
        arm = checked_arm(arm)
        if arm.initial.ndim > 1:
            raise InputError(f"transition has shape {arm.transition.shape}; list each arm on its own.")
    except InputError as error:
        raise InputError(f"{place}, {error}") from None
    require_count(f"{place}: the number of states", len(arm.initial), most=MAX_STATES)
    if reward_order is None:
        if arm.is_finite:
            raise InputError(f"{place}: its emission is a matrix, so list the rewards of its columns.")
        return arm
    if not arm.is_finite:
        raise InputError(f"{place}: its emission is a distribution, so the problem takes no list of rewards.")
    if arm.emission.shape[1] != len(reward_order):
        raise InputError(
            f"{place}, emission: the shape is {arm.emission.shape}, but {len(arm.initial)} states and "
            f"{len(reward_order)} rewards need {(len(arm.initial), len(reward_order))}."
        )
    return arm._replace(emission=arm.emission[:, reward_order])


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
