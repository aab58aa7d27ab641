"""The parameters of one arm."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# NumPy's or JAX's, since the same arithmetic serves the host and compiled code.
AnyArray = Any


class Arm(NamedTuple):
    """A hidden Markov chain that pays when pulled. Leading axes, if any, run over draws or arms.

    At each step the pulled arm emits from its current state, then every arm moves.

    Attributes:
        transition: P on the slides, ``[..., states, states]``.
        emission: R on the slides, ``[..., states, rewards]``. Or a NumPyro distribution of the reward, with
            one batch entry for each state, which the library holds as an ``Emission``.
        initial: The distribution of the state at time 0, ``[..., states]``. None is uniform.
        transition_when_pulled: The move after a pull, where it differs from the move after a rest.

    Examples:
        >>> import numpy as np
        >>> import tseetc
        >>> draws = tseetc.Model(rewards=[0, 1]).prior.sample(np.random.default_rng(0), 100)
        >>> draws.transition.shape, draws.pick(0).emission.shape
        ((100, 2, 2), (2, 2))
    """

    transition: AnyArray
    emission: AnyArray
    initial: AnyArray = None
    transition_when_pulled: AnyArray | None = None

    @property
    def after_pull(self) -> AnyArray:
        """The transition that follows a pull."""
        return self.transition if self.transition_when_pulled is None else self.transition_when_pulled

    @property
    def moves(self) -> dict[str, AnyArray]:
        """The one or two transitions, by the names of their fields."""
        names = "transition", "transition_when_pulled"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def is_finite(self) -> bool:
        """Whether the emission is a matrix."""
        return not hasattr(self.emission, "log_prob")

    def mean_rewards(self, rewards: ArrayLike | None = None) -> AnyArray:
        """What each state pays on average, ``[..., states]``.

        A matrix needs the ``rewards`` of its columns.
        """
        if not self.is_finite:
            return self.emission.mean
        rows = self.emission.reshape(
            -1, self.emission.shape[-1]
        )  # One product is quicker than many small ones.
        return (rows @ np.asarray(rewards, float)).reshape(self.emission.shape[:-1])

    def map(self, function: Callable[[AnyArray], AnyArray]) -> Arm:
        """Apply a function to every array, to index or reshape the leading axes."""
        return Arm(*(_mapped(function, part) for part in self))

    def pick(self, index: Any) -> Arm:
        """Index the leading axes."""
        return self.map(lambda part: part[index])

    def relabel(self, order: AnyArray) -> Arm:
        """The same arm, in which state ``i`` is what was state ``order[..., i]``."""
        return Arm(
            emission=permuted(self.emission, order, [0]) if self.is_finite else self.emission.relabel(order),
            initial=permuted(self.initial, order, [0]),
            **{name: permuted(matrix, order, [0, 1]) for name, matrix in self.moves.items()},
        )


def permuted(values: AnyArray, order: AnyArray, axes: Sequence[int]) -> AnyArray:
    """Values ``[*leading, ...]`` with each of these further axes in the order ``[*leading, states]``."""
    xp, (*leading, states) = values.__array_namespace__(), order.shape
    places = tuple(len(leading) + axis for axis in axes)
    front = tuple(range(len(leading), len(leading) + len(axes)))
    moved = values if places == front else xp.moveaxis(values, places, front)
    # One gather of whole rows is several times quicker than `take_along_axis`.
    rows, order = np.arange(prod(leading))[:, None], order.reshape(-1, 1, states)
    for _ in axes:
        rows = (rows[..., None] * states + order).reshape(len(rows), -1)
    moved = moved.reshape(rows.size, -1).take(rows.ravel(), 0).reshape(moved.shape)
    return moved if places == front else xp.moveaxis(moved, front, places)


def stack_arms(arms: Sequence[Arm]) -> Arm:
    """Arms of one size along a new first axis."""
    return join_arms(np.stack, arms)


def join_arms(join: Callable[[Sequence[AnyArray]], AnyArray], arms: Sequence[Arm]) -> Arm:
    """Join each array with its counterparts in the other arms."""
    return Arm(*(_mapped(lambda *arrays: join(arrays), *parts) for parts in zip(*arms, strict=True)))


def _mapped(function: Callable[..., AnyArray], part: Any, *others: Any) -> Any:
    if hasattr(part, "log_prob"):
        return part.map(function, *others)
    return None if part is None else function(part, *others)
