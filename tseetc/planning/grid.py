"""A grid on the beliefs that one arm can reach, and linear interpolation on it.

A belief is placed by its tail sums, which descend from 1 to 0. Knots cut those coordinates into boxes, and
the order of a belief's fractions within its box picks one simplex (Freudenthal's triangulation). The belief
is exactly the weighted mean of that simplex's corners, which is what makes interpolation an upper bound.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from itertools import accumulate, combinations_with_replacement
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.model.arm import AnyArray, Arm
from tseetc.model.beliefs import weigh

TIGHTENINGS = 3


class Grid(NamedTuple):
    """Points on the beliefs that are at least ``floor`` in every state. Leading axes run over arms.

    Attributes:
        floor: ``[..., states]``.
        bend: From 0, for even knots, to 1, for knots that crowd towards certainty.
        resolution: The number of cells along each edge.
    """

    floor: AnyArray
    bend: AnyArray
    resolution: AnyArray

    @staticmethod
    def spanning(arms: Arm, resolution: int, tightenings: int = TIGHTENINGS) -> Grid:
        """A grid that holds every belief from step ``1 + tightenings`` on, whatever is pulled or seen."""
        floor = np.minimum(arms.transition, arms.after_pull).min(-2)
        for _ in range(tightenings):
            # Updates map simplices to simplices, so the corners' images bound all the others.
            floor = next_beliefs(arms, _inside(floor, np.eye(floor.shape[-1])))[0].min((-3, -2))
        # An arm that forgets slowly is nearly certain most of the time, and that is where its policy turns.
        return Grid(floor, np.asarray(_width(floor) ** 8), np.full(floor.shape[:-1], resolution))

    @staticmethod
    def whole(arms: Arm, resolution: int) -> Grid:
        """An even grid on all beliefs, certain ones too, for arms that are seen before the choice."""
        shape = arms.initial.shape
        return Grid(np.zeros(shape), np.zeros(shape[:-1]), np.full(shape[:-1], resolution))

    def corners(self) -> NDArray[np.float64]:
        """The belief that is surest of each state, ``[..., states, states]``."""
        return _inside(self.floor, np.eye(self.floor.shape[-1]))

    def points(self) -> NDArray[np.float64]:
        """The belief at each point, ``[..., points, states]``, in the order of ``locate``'s indices."""
        tails = _knot(
            np, _even_tails(self.floor.shape[-1], int(self.resolution.flat[0])), self.bend[..., None, None]
        )
        return _inside(self.floor, tails[..., :-1] - tails[..., 1:])

    def locate(self, beliefs: AnyArray) -> tuple[list[AnyArray], list[AnyArray]]:
        """The indices and weights of the points whose mean is each belief: one array for each corner.

        It takes NumPy's arrays or JAX's. A belief outside the grid moves to its edge.
        """
        xp, states = beliefs.__array_namespace__(), self.floor.shape[-1]
        above = [xp.maximum(beliefs[..., state] - self.floor[..., state], 0) for state in range(states)]
        total, *tails = reversed(list(accumulate(reversed(above))))
        first, cell = xp.zeros_like(total), self.resolution - 1
        fractions, strides = [], []
        for axis, tail in enumerate(tails):
            place = tail / xp.where(total > 0, total, 1)
            cell = xp.minimum(xp.floor(_unknot(xp, place, self.bend) * self.resolution), cell)
            low, high = (_knot(xp, edge / self.resolution, self.bend) for edge in (cell, cell + 1))
            fractions.append(xp.minimum(xp.maximum((place - low) / (high - low), 0), 1))
            first = first + _multisets(cell, len(tails) - axis)
            strides.append(_multisets(cell + 1, len(tails) - axis - 1))
        indices, weights = [first], [1 - _largest(xp, fractions)]
        for axis, fraction in enumerate(fractions):
            ahead = [
                other >= fraction if at <= axis else other > fraction for at, other in enumerate(fractions)
            ]
            behind = [xp.where(moved, 0, other) for moved, other in zip(ahead, fractions, strict=True)]
            indices.append(first + sum(moved * stride for moved, stride in zip(ahead, strides, strict=True)))
            weights.append(fraction - _largest(xp, behind))
        return [(index + 0.5).astype(np.int32) for index in indices], [
            weight + 0 * total for weight in weights
        ]


def point_count(states: int, resolution: int) -> int:
    """The number of points in one arm's grid."""
    return comb(resolution + states - 1, states - 1)


def finest(fits: Callable[[int], bool], least: int, most: int) -> int:
    """The highest resolution up to ``most`` that fits, or ``least`` if none does."""
    return least + bisect_left(range(least + 1, most + 1), True, key=lambda resolution: not fits(resolution))


def next_beliefs(arms: Arm, beliefs: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Updates (5) and (4) of ``beliefs[..., points, states]``, for every outcome at once.

    Returns:
        The next beliefs, ``[..., points, 1 + rewards, states]``: after a rest, then after each outcome of a
        pull. And the chance of each outcome, ``[..., points, rewards]``.
    """
    weighted = weighed_beliefs(arms, beliefs)
    pulled = (weighted.reshape(*beliefs.shape[:-2], -1, beliefs.shape[-1]) @ arms.after_pull).reshape(
        weighted.shape
    )
    return np.concatenate([(beliefs @ arms.transition)[..., None, :], pulled], -2), beliefs @ arms.emission


def weighed_beliefs(arms: Arm, beliefs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each belief once it has been shown each outcome, ``[..., points, rewards, states]``."""
    return weigh(beliefs[..., None, :], arms.emission.mT[..., None, :, :])


@cache
def _even_tails(states: int, resolution: int) -> NDArray[np.float64]:
    """The tail sums of each point of an even grid, from the whole 1 down to 0."""
    inner = combinations_with_replacement(range(resolution, -1, -1), states - 1)
    return np.array([(resolution, *cells, 0) for cells in inner])[::-1] / resolution


def _width(floor: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(1 - floor.sum(-1), 0)


def _inside(floor: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return floor[..., None, :] + _width(floor)[..., None, None] * shares


def _knot(xp: Any, even: AnyArray, bend: AnyArray) -> AnyArray:
    near = xp.minimum(even, 1 - even)
    bent = near * (1 - bend + 2 * bend * near)
    return xp.where(even <= 0.5, bent, 1 - bent)


def _unknot(xp: Any, place: AnyArray, bend: AnyArray) -> AnyArray:
    bent = xp.maximum(xp.minimum(place, 1 - place), 1e-30)
    near = 2 * bent / (1 - bend + xp.sqrt((1 - bend) ** 2 + 8 * bend * bent))
    return xp.where(place <= 0.5, near, 1 - near)


def _multisets(kinds: AnyArray, size: int) -> AnyArray:
    """``comb(kinds + size - 1, size)``, which numbers descending sequences of cells."""
    count = 1.0
    for taken in range(size):
        count = count * (kinds + taken) / (taken + 1)
    return count


def _largest(xp: Any, fractions: list[AnyArray]) -> AnyArray:
    largest = 0.0
    for fraction in fractions:
        largest = xp.maximum(largest, fraction)
    return largest
