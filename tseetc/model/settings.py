"""What a user says about an arm before seeing data. Nothing here loads JAX until the prior is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError, require_count
from tseetc.model.arm import Arm
from tseetc.model.checks import MAX_STATES, checked_rewards, numbers
from tseetc.model.conjugate import EPSILON, Conjugate, ShiftedRows
from tseetc.model.hyperparameters import SCALED_FAMILIES, arguments_of, check_scale, initial_of, rows_of

if TYPE_CHECKING:
    from tseetc.model.prior import Prior

FAMILIES = ("categorical", "normal", "lognormal", "poisson", "state")
OWN_DISTRIBUTION = "distribution"
"""The ``emission`` of a user's program that returns a distribution.

One that returns a matrix is categorical.
"""

_OF_THE_CHAIN = "epsilon", "transition_epsilon", "transition_concentration", "initial"
_OF_A_MATRIX = "emission_epsilon", "emission_concentration"
_OF_THE_SCALE = "location", "scale", "min_sd"


@dataclass(frozen=True)
class Model:
    """The size of an arm and its prior: a built-in family with these settings, or ``Model.from_numpyro``.

    Attributes:
        states: The number of hidden states, S on the slides.
        rewards: Every value that a pull can pay, where the emission is a matrix. They are kept in ascending
            order. By default, those in the log.
        epsilon: The floor under every probability. 0 gives plain Dirichlet rows.
        transition_epsilon: Epsilon 1 on the slides, in place of ``epsilon``: a number, or one a row.
        emission_epsilon: Epsilon 2 on the slides, likewise.
        transition_concentration: The Dirichlet parameters: a number, one row for all states, or a matrix.
        emission_concentration: Likewise, with a column for each reward in the order given. By default
            ``min(1, 4 / K)`` for K rewards, so that a row weighs as much as four observations at most.
        initial: The known distribution of the state at time 0. Uniform by default.
        action_dependent: Whether the move after a pull has a matrix of its own, with the same prior.
        emission: ``categorical``, ``normal``, ``lognormal``, ``poisson``, or ``state`` where a pull reveals
            it.
        location: A typical reward; for ``lognormal`` and ``poisson``, its logarithm. By default from the
            data.
        scale: How far rewards spread about that, in the same unit. By default from the data.
        min_sd: The least standard deviation of a ``normal`` or ``lognormal`` state. By default a thousandth
            of the scale or, where the scale comes from rounded data, half of the rounding.
        program: A user's NumPyro function. ``from_numpyro`` sets this and what follows.
        columns: The program's column of the emission matrix for each reward.
        sign: -1 where the rewards are the negatives of what the program's distribution gives.

    Raises:
        InputError: For a setting that is out of range, or that the family does not use.

    Examples:
        >>> import tseetc
        >>> tseetc.Model(states=3, emission="poisson").is_finite
        False
        >>> tseetc.Model(rewards=[5, 0]).rewards
        (0.0, 5.0)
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
    emission: str = "categorical"
    location: float | None = None
    scale: float | None = None
    min_sd: float | None = None
    program: Callable[[], Arm] | None = field(default=None, kw_only=True)
    columns: tuple[int, ...] | None = field(default=None, kw_only=True)
    sign: int = field(default=1, kw_only=True)

    @staticmethod
    def from_numpyro(function: Callable[[], Arm], rewards: Sequence[float] | None = None) -> Model:
        """The model that a NumPyro function states.

        It takes no argument, draws parameters and returns an arm.

        Args:
            function: Its sample sites must be continuous. Those in a plate named ``states`` follow the
                states when draws are relabelled.
            rewards: Where the emission is a matrix, the value of each column. By default, those in the log.

        Raises:
            InputError: For a mistake in the function, which the message names.
        """
        from tseetc.model.program import Program

        if not callable(function):
            raise InputError(
                f"from_numpyro takes a function that returns an Arm, not {type(function).__name__}."
            )
        arm = Program({}, function).describe()[0]
        model = Model(
            len(arm.initial),
            rewards,
            action_dependent=arm.transition_when_pulled is not None,
            emission="categorical" if arm.is_finite else OWN_DISTRIBUTION,
            program=function,
            columns=tuple(range(arm.emission.shape[1])) if arm.is_finite else None,
        )
        _ = model.prior.typical if model.is_finite else model.prior.support  # checks its draws
        return model

    @staticmethod
    def from_population(function: Callable[..., Arm], rewards: Sequence[float] | None = None) -> Model:
        """The model of arms that are drawn from a population, which is learned too: partial pooling.

        Args:
            function: ``function(arms, features)`` takes the number of arms and an array ``[arms, columns]``.
                It draws the population's parameters, then each arm's own in a plate, and returns an ``Arm``
                with the arms along a leading axis. ``tseetc.populations`` has programs to copy.
            rewards: Where the emission is a matrix, the value of each column. By default, those in the log.

        Raises:
            InputError: For a mistake in the function, which the message names.

        Examples:
            >>> import tseetc
            >>> tseetc.Model.from_population(tseetc.populations.categorical, rewards=[0, 1]).states
            2
        """
        from tseetc.model.population import OneArm

        if not callable(function):
            raise InputError(f"from_population takes a function, not {type(function).__name__}.")
        return Model.from_numpyro(OneArm.that_runs(function), rewards)

    def __post_init__(self) -> None:
        require_count("states", self.states, most=MAX_STATES)
        self._set(states=int(self.states), action_dependent=bool(self.action_dependent))
        self._set(emission=str(self.emission).strip().lower())
        if self.emission not in FAMILIES + (OWN_DISTRIBUTION,) * (self.program is not None):
            raise InputError(f"Unknown emission {self.emission!r}. Choose from {', '.join(FAMILIES)}.")
        for name in (*_OF_THE_CHAIN, *_OF_A_MATRIX, *_OF_THE_SCALE):
            if getattr(self, name) is not None:
                self._set(**{name: _frozen(name, getattr(self, name))})
        self._set(columns=self.columns and tuple(self.columns))
        self._refuse_idle_settings()
        if self.rewards is not None:
            self._sort_rewards()
        rows_of(self, "transition", self.states)
        initial_of(self)
        check_scale(self)

    def __repr__(self) -> str:
        changed = {each.name: getattr(self, each.name) for each in fields(self) if self._is_given(each.name)}
        shown = {"states": self.states, **changed, **({"program": self.name} if self.program else {})}
        return f"Model({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def name(self) -> str:
        """That of its program."""
        return (
            getattr(self.program, "__name__", type(self.program).__name__) if self.program else self.emission
        )

    @property
    def population(self) -> Callable[..., Arm] | None:
        """The function that ``from_population`` was given."""
        return getattr(self.program, "population", None)

    @property
    def is_finite(self) -> bool:
        """Whether the emission is a matrix, whose columns outcomes index. If not, outcomes are rewards."""
        return self.emission in ("categorical", "state")

    @property
    def is_conjugate(self) -> bool:
        """Whether this is the default family, whose prior the exact backend knows in closed form."""
        return self.emission == "categorical" and self.program is None

    @property
    def needs_scale(self) -> bool:
        """Whether ``location`` or ``scale`` is still to be taken from data."""
        return self.emission in SCALED_FAMILIES and (self.location is None or self.scale is None)

    @cached_property
    def reward_values(self) -> NDArray[np.float64]:
        """The rewards as an array, which an outcome indexes."""
        if not self.is_finite:
            raise InputError(f"The model {self.name} pays from a distribution, so it has no list of rewards.")
        if self.rewards is None:
            raise InputError("The model needs its reward values, such as Model(rewards=[0, 1]).")
        return np.asarray(self.rewards, float)

    @property
    def reward_count(self) -> int | None:
        """The number of columns of an emission matrix; None for a distribution."""
        return len(self.reward_values) if self.is_finite else None

    @property
    def outcome_type(self) -> type:
        """That of an array of outcomes."""
        return np.int64 if self.is_finite else np.float64

    def rewards_of(self, outcomes: NDArray) -> NDArray[np.float64]:
        """The rewards that these outcomes stand for. NaN stays NaN."""
        if not self.is_finite or outcomes.dtype.kind == "i":
            return self.reward_values[outcomes] if self.is_finite else np.asarray(outcomes, float)
        return self.reward_values[np.nan_to_num(outcomes).astype(int)] + 0 * outcomes

    @cached_property
    def prior(self) -> Prior:
        """The program with these settings. ``prior.sample(rng, draws)`` gives arms from it."""
        return _prior_of(self)

    @cached_property
    def conjugate(self) -> Conjugate:
        """The prior of the default family, as arrays."""
        if not self.is_conjugate:
            raise InputError(
                "The backends exact, gibbs and slides know only the default model, whose rows are shifted "
                f"Dirichlets, and not the model {self.name}. Use smc or nuts."
            )
        transition = rows_of(self, "transition", self.states)
        emission = rows_of(self, "emission", len(self.reward_values))
        return Conjugate(
            transition, emission, initial_of(self), transition if self.action_dependent else None
        )

    @property
    def floored_rows(self) -> dict[str, ShiftedRows]:
        """The priors of the matrices whose floor is above the default, and so could decide an answer."""
        names = ["transition", "transition_when_pulled"][: 1 + self.action_dependent]
        rows = dict.fromkeys(names, rows_of(self, "transition", self.states))
        rows = self.conjugate.matrices if self.is_conjugate else rows
        return {name: each for name, each in rows.items() if each.floor.max() > EPSILON}

    @cached_property
    def exchangeable(self) -> bool:
        """Whether the prior and the initial distribution treat all states alike."""
        return (self.conjugate if self.is_conjugate else self.prior).exchangeable

    def with_default_rewards(self, values: ArrayLike | None) -> Model:
        """This model, with these rewards if it needs a list and declares none."""
        needed = self.is_finite and self.rewards is None and values is not None
        return replace(self, rewards=np.asarray(values).tolist()) if needed else self

    def negated(self) -> Model:
        """The same model of the rewards' negatives, which an agent maximises to keep a cost low."""
        if self.is_finite:
            return replace(self, rewards=(0.0 - self.reward_values).tolist())
        return replace(self, sign=-self.sign)

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _is_given(self, name: str) -> bool:
        return getattr(self, name) != self.__dataclass_fields__[name].default

    def _refuse_idle_settings(self) -> None:
        idle = {
            "rewards": not self.is_finite,
            **dict.fromkeys(_OF_THE_CHAIN, self.program is not None),
            **dict.fromkeys(_OF_A_MATRIX, not self.is_conjugate),
            **dict.fromkeys(_OF_THE_SCALE, self.emission not in SCALED_FAMILIES),
            "min_sd": self.emission not in ("normal", "lognormal"),
        }
        for name, is_idle in idle.items():
            if is_idle and getattr(self, name) is not None and (name == "rewards" or self._is_given(name)):
                raise InputError(f"The model {self.name} does not use {name}. Leave that setting out.")

    def _sort_rewards(self) -> None:
        values = checked_rewards(self.rewards)
        order = np.argsort(values)
        self._set(rewards=_frozen("rewards", values[order]))
        if self.is_conjugate:
            concentration = rows_of(self, "emission", len(order)).concentration
            if rank := np.ndim(self.emission_concentration):  # type: ignore[arg-type]
                # One row stays one row, so that it serves any number of states.
                self._set(emission_concentration=_frozen("", concentration[0 if rank == 1 else ..., order]))
            return
        if self.emission == "state":
            if self.states not in (Model.states, len(order)):
                raise InputError(
                    f"A pull reveals the state, so {len(order)} rewards cannot be {self.states} states."
                )
            require_count("The number of states, one for each reward,", len(order), most=MAX_STATES)
            self._set(states=len(order))
        columns = np.arange(len(order)) if self.columns is None else np.array(self.columns)
        if len(columns) != len(order):
            raise InputError(
                f"The emission of the model {self.name} has {len(columns)} columns, but there are "
                f"{len(order)} reward values. List one for each column, with rewards= or --rewards."
            )
        self._set(columns=tuple(columns[order].tolist()))


@lru_cache(maxsize=64)
def _prior_of(model: Model) -> Prior:
    from tseetc.model import families
    from tseetc.model.prior import Prior
    from tseetc.model.program import Program

    arrays, sizes = ({}, {}) if model.program else arguments_of(model)
    function = model.program or getattr(families, model.emission)
    return Prior(Program(arrays, function, tuple(sizes.items()), model.columns, model.sign))


def _frozen(name: str, value: Any) -> Any:
    """Numbers as nested tuples, so that a model can be hashed and compared."""
    array = numbers(name, value)
    return tuple(_frozen(name, part) for part in array) if array.ndim else float(array)
