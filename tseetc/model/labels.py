"""One numbering of the states for all the draws of a posterior.

The likelihood is the same under any numbering, so a sampler's own means nothing unless the prior fixes it.
Sorting each draw by mean reward would average two states that pay alike and differ otherwise. So each draw is
aligned to a pivot on all its parameters, and only the pivot's states are named by what they pay.
"""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.model.arm import Arm, permuted
from tseetc.model.settings import Model

Numbering = Callable[[Arm], NDArray[np.intp]]
"""From arms with any leading axes to the order that ``Arm.relabel`` takes."""

_FITTED_DRAWS = 512
_LEAST_DRAWS = 50
_MOST_STATES_LISTED = 4
_ITERATIONS = 10
_NEARLY_ALL = 0.98
_CLEARLY_TIGHTER = (
    0.4  # Sorting on noise alone leaves a parameter of two or three states 0.5 to 0.7 of its variance.
)


class Features(NamedTuple):
    """An arm's parameters on comparable scales.

    Attributes:
        own: Those of one state, ``[draws, states, kinds]``.
        between: The moves to other states, ``[draws, states, states, moves]``.
    """

    own: NDArray[np.float64]
    between: NDArray[np.float64]

    @staticmethod
    def of(arms: Arm) -> Features:
        """Square roots of probabilities have about the same error at any size."""
        states = arms.initial.shape[-1]
        if arms.is_finite:
            emission = np.sqrt(arms.emission)
        else:
            emission = np.stack([arms.emission.mean, np.log(arms.emission.sd + 1e-300)], -1)
        moves = np.sqrt(np.stack(list(arms.moves.values()), -1)).reshape(-1, states, states, len(arms.moves))
        own = np.concatenate(
            [emission.reshape(len(moves), states, -1), moves[:, range(states), range(states)]], -1
        )
        return Features(np.nan_to_num(own, posinf=0), np.nan_to_num(moves) * (1 - np.eye(states))[..., None])

    def relabel(self, order: NDArray[np.intp]) -> Features:
        return Features(permuted(self.own, order, [0]), permuted(self.between, order, [0, 1]))

    def each_sorted(self) -> Features:
        """Each kind of parameter sorted on its own, which leaves it less variance than any labelling does."""
        between = self.between.reshape(len(self.own), -1, self.between.shape[-1])
        return Features(np.sort(self.own, 1), np.sort(between, 1).reshape(self.between.shape))

    def variances(self) -> NDArray[np.float64]:
        """Of each kind of parameter, averaged over the states. It is never 0, so that it can divide."""
        states = self.own.shape[1]
        (centre, own), (_, between) = map(moments, self)
        variances = np.append(own.mean(0), between.sum((0, 1)) / (states**2 - states))
        sizes = np.append(np.abs(centre).max(0), np.ones(self.between.shape[-1]))
        return variances + (1e-12 * sizes) ** 2 + 1e-300

    def pivot(self) -> Features:
        """The mean, with each kind of parameter weighted by its precision. It has no axis of draws."""
        weights, centre = np.split(1 / self.variances(), [self.own.shape[-1]]), self.own.mean(0)
        return Features((centre - centre.mean(0)) * weights[0], self.between.mean(0) * weights[1])

    def order_towards(self, pivot: Features) -> NDArray[np.intp]:
        """For each draw, the order that brings it nearest to the pivot: that of the largest inner product."""
        draws, states, _ = self.own.shape
        own = self.own - self.own.mean(1, keepdims=True)
        if states <= _MOST_STATES_LISTED:
            orders = np.array(list(permutations(range(states))))
            tiled = Features(*(np.broadcast_to(part, (len(orders), *part.shape)) for part in pivot))
            pairs = zip((own, self.between), tiled.relabel(orders.argsort(1)), strict=True)
            return orders[
                np.argmax(sum(x.reshape(draws, -1) @ p.reshape(len(orders), -1).T for x, p in pairs), 1)
            ]
        # Match the states on their own parameters, then again given where that puts their neighbours.
        gains = pivot.own @ own.mT
        first = _assignments(gains)
        leaving, entering = (permuted(self.between, first, [axis]) for axis in (1, 0))
        gains += np.einsum("ikm,djkm->dij", pivot.between, leaving) + np.einsum(
            "kim,dkjm->dij", pivot.between, entering
        )
        return _assignments(gains)


def numbering_for(model: Model, arms: Arm) -> Numbering:
    """The numbering that suits these draws. Apply one to both sides of a comparison.

    The program's own numbers are kept where one labelling holds nearly all the draws. Where no pivot tells
    the states apart clearly better than their mean rewards do, each draw is sorted by those.
    """
    if model.states == 1:
        return as_drawn
    flat = arms.map(lambda part: part.reshape(-1, *part.shape[arms.initial.ndim - 1 :]))
    some = flat.pick(slice(None, None, -(-len(flat.initial) // _FITTED_DRAWS)))
    features, means = Features.of(some), some.mean_rewards(model.rewards)
    if len(means) < _LEAST_DRAWS:
        return partial(_by_mean_reward, model)
    by_mean = means.argsort(-1)
    sorted_variances = features.relabel(by_mean).variances()
    if (
        model.exchangeable
        and np.min(features.each_sorted().variances() / sorted_variances) > _CLEARLY_TIGHTER
    ):
        return partial(_by_mean_reward, model)
    starts = [by_mean, as_drawn(some), *np.moveaxis(features.own.argsort(1), -1, 0)[_most_varied(features)]]
    order = min(starts, key=lambda start: np.log(features.relabel(start).variances()).sum())
    for _ in range(_ITERATIONS):
        order, before = features.order_towards(features.relabel(order).pivot()), order
        if np.array_equal(order, before):
            break
    if not model.exchangeable and np.unique(order, axis=0, return_counts=True)[1].max() >= _NEARLY_ALL * len(
        order
    ):
        return as_drawn
    aligned = features.relabel(order[:, permuted(means, order, [0]).mean(0).argsort()])
    if np.min(aligned.variances() / sorted_variances) > _CLEARLY_TIGHTER:
        return partial(_by_mean_reward, model)
    return partial(_towards, aligned.pivot())


def moments(values: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and variance over the first axis. As products, they are far quicker for narrow arrays."""
    flat, even = values.reshape(len(values), -1), np.full(len(values), 1 / len(values))
    mean = even @ flat
    return mean.reshape(values.shape[1:]), (even @ np.square(flat - mean)).reshape(values.shape[1:])


def ordered(model: Model, arms: Arm) -> Arm:
    """Draws under the numbering that suits them."""
    return arms.relabel(numbering_for(model, arms)(arms))


def as_drawn(arms: Arm) -> NDArray[np.intp]:
    """The numbering that changes nothing."""
    return np.broadcast_to(np.arange(arms.initial.shape[-1]), arms.initial.shape)


def _by_mean_reward(model: Model, arms: Arm) -> NDArray[np.intp]:
    return arms.mean_rewards(model.rewards).argsort(-1, kind="stable")


def _towards(pivot: Features, arms: Arm) -> NDArray[np.intp]:
    return Features.of(arms).order_towards(pivot).reshape(arms.initial.shape)


def _most_varied(features: Features, count: int = 2) -> NDArray[np.intp]:
    """The kinds of parameter whose sorting removes most variance, on which an alignment may start."""
    left = np.sort(features.own, 1).var(0).mean(0) / (features.own.var((0, 1)) + 1e-300)
    return np.argsort(np.where(np.ptp(features.own, axis=(0, 1)) > 0, left, np.inf))[:count]


def _assignments(gains: NDArray[np.float64]) -> NDArray[np.intp]:
    from scipy.optimize import linear_sum_assignment

    return np.array([linear_sum_assignment(each, maximize=True)[1] for each in gains])
