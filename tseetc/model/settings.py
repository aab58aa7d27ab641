"""What a user says about an arm before seeing data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError, LimitError, require_count
from tseetc.model.arm import Arm
from tseetc.model.prior import Prior, ShiftedRows

MAX_STATES = 32
MAX_REWARDS = 100
EPSILON = 1e-9
"""The default floor, too small to decide an answer."""
SLIDES_EPSILON = 0.01
"""The floor of the built-in problems and the demo, since the slides' theorem assumes one."""


@dataclass(frozen=True)
class Model:
    """The size of an arm and the prior on its matrices.

    Attributes:
        states: The number of hidden states, S on the slides.
        rewards: Every value that a pull can pay, kept in ascending order. By default, those in the log.
        epsilon: The floor under every probability. 0 gives plain Dirichlet rows.
        transition_epsilon: Epsilon 1 on the slides, in place of ``epsilon``: a number, or one a row.
        emission_epsilon: Epsilon 2 on the slides, likewise.
        transition_concentration: The Dirichlet parameters: a number, one row for all states, or a matrix.
        emission_concentration: Likewise, with a column for each reward in the order given. By default
            ``min(1, 4 / K)`` for K rewards, so that a row weighs as much as four observations at most.
        initial: The known distribution of the state at time 0. Uniform by default.
        action_dependent: Whether the move after a pull has a matrix of its own, with the same prior.
    """

    states: int = 2
    rewards: Sequence[float] | None = None
    epsilon: float = EPSILON
    transition_epsilon: ArrayLike | None = None
    emission_epsilon: ArrayLike | None = None
    transition_concentration: ArrayLike = 1.0
    emission_concentration: ArrayLike | None = None
    initial: ArrayLike | None = None
    action_dependent: bool = False

    def __post_init__(self) -> None:
        require_count("states", self.states, most=MAX_STATES)
        object.__setattr__(self, "states", int(self.states))
        object.__setattr__(self, "action_dependent", bool(self.action_dependent))
        for name in self.__dataclass_fields__.keys() - {"states", "action_dependent"}:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _frozen(name, getattr(self, name)))
        self._rows("transition", self.states)
        self._initial()
        if self.rewards is not None:
            order = np.argsort(checked_rewards(self.rewards))
            concentration = self._rows("emission", len(order)).concentration
            object.__setattr__(self, "rewards", _frozen("rewards", np.asarray(self.rewards)[order]))
            if np.ndim(self.emission_concentration):
                object.__setattr__(self, "emission_concentration", _frozen("", concentration[:, order]))

    def with_default_rewards(self, values: ArrayLike) -> "Model":
        """This model, with these rewards unless it declares its own."""
        return self if self.rewards is not None else replace(self, rewards=np.asarray(values).tolist())

    def negated(self) -> "Model":
        """The same model of the rewards' negatives, which an agent maximises to keep a cost low."""
        return replace(self, rewards=(0.0 - self.reward_values).tolist())

    @cached_property
    def reward_values(self) -> NDArray[np.float64]:
        """The rewards as an array, which an outcome indexes."""
        if self.rewards is None:
            raise InputError("The model needs its reward values, such as Model(rewards=[0, 1]).")
        return np.asarray(self.rewards, float)

    @cached_property
    def prior(self) -> Prior:
        """The prior as arrays."""
        transition = self._rows("transition", self.states)
        emission = self._rows("emission", len(self.reward_values))
        return Prior(transition, emission, self._initial(), transition if self.action_dependent else None)

    @cached_property
    def exchangeable(self) -> bool:
        """Whether the prior and the initial distribution treat all states alike."""
        transition, emission, initial, _ = self.prior
        stays = np.eye(self.states, dtype=bool)
        alike = (transition.concentration[stays], transition.concentration[~stays], transition.floor)
        return all(np.all(part == part[:1]) for part in (*alike, *emission, initial))

    def ordered(self, arms: Arm) -> Arm:
        """Number each draw's states by ascending mean reward, unless the prior tells them apart."""
        if not self.exchangeable:
            return arms
        return arms.relabel(np.argsort(arms.emission @ self.reward_values, axis=-1, kind="stable"))

    def _rows(self, matrix: str, width: int) -> ShiftedRows:
        name = f"{matrix}_concentration"
        given = min(1.0, 4 / width) if getattr(self, name) is None else getattr(self, name)
        concentration = _broadcast(name, given, (self.states, width))
        for row, column in np.argwhere(concentration <= 0)[:1]:
            raise InputError(
                f"{name}[{row}, {column}] is {concentration[row, column]:g}; it must be above 0."
            )
        name = "epsilon" if getattr(self, f"{matrix}_epsilon") is None else f"{matrix}_epsilon"
        floor = _broadcast(name, getattr(self, name), (self.states,))
        for value in floor[(floor < 0) | (floor * width >= 1)][:1]:
            raise InputError(
                f"{name} is {value:g}; it must be at least 0 and below 1/{width} = {1 / width:g}, "
                f"since a row of the {matrix} matrix has {width} entries."
            )
        return ShiftedRows(concentration, floor[:, None])

    def _initial(self) -> NDArray[np.float64]:
        if self.initial is None:
            return np.full(self.states, 1 / self.states)
        if np.shape(self.initial) != (self.states,):
            raise InputError(f"initial needs one probability for each of the {self.states} states.")
        return checked_rows("initial", self.initial)


def checked_rewards(rewards: ArrayLike) -> NDArray[np.float64]:
    """Reward values: a short list of distinct numbers."""
    values = _numbers("rewards", rewards)
    if values.ndim != 1 or not values.size:
        raise InputError("rewards must list at least one value, such as [0, 1].")
    if values.size > MAX_REWARDS:
        raise LimitError(
            f"There are {values.size:,} reward values; the limit is {MAX_REWARDS}. Group them with --bins."
        )
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"rewards lists {distinct[counts.argmax()]:g} more than once.")
    return values


def checked_rows(name: str, rows: ArrayLike) -> NDArray[np.float64]:
    """A distribution, or a matrix of them. Rounding such as 0.333, 0.333, 0.333 is forgiven and removed."""
    values = _numbers(name, rows)
    for index, row in enumerate(np.atleast_2d(values)):
        place = f"{name}, row {index + 1}" if values.ndim > 1 else name
        if np.any(row < 0):
            raise InputError(f"{place}: {row.min():g} is negative, so it is not a probability.")
        if abs(row.sum() - 1) > 2e-3:
            raise InputError(f"{place}: the probabilities sum to {row.sum():g}, not 1.")
    return values / values.sum(-1, keepdims=True)


def _numbers(name: str, value: Any) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, in rows of equal length, not {value!r}.") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} must be finite, not {value!r}.")
    return numbers


def _frozen(name: str, value: Any) -> Any:
    """Numbers as nested tuples, so that a model can be hashed and compared."""
    numbers = _numbers(name, value)
    return tuple(_frozen(name, part) for part in numbers) if numbers.ndim else float(numbers)


def _broadcast(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    try:
        return np.broadcast_to(np.asarray(value, float), shape).copy()
    except ValueError:
        raise InputError(f"{name} has shape {np.shape(value)}; give one number or shape {shape}.") from None
