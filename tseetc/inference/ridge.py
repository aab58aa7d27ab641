"""A move along the ridge of a categorical arm whose states the data cannot tell apart.

A long history then fixes the chance of each pair of neighbouring rewards, and little else. That chance is
``E' J E``, where E is the emission and J holds the long-run chance of each pair of neighbouring states. It
stays the same if E becomes ``A E`` and J becomes ``inv(A') J inv(A)``, so these changes trace a thin, curved
ridge. A proposal is a walk of many such steps, which needs no likelihood until its end.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from tseetc.inference.moves import Proposal, to_rows
from tseetc.inference.target import Points, Target
from tseetc.model.settings import Model

_MOST_STATES = 4
"""A walk has a step for each pair of states, and beyond this many it costs more than it gains."""


class _Walkers(NamedTuple):
    """J and E, with the points along their last axes."""

    pairs: NDArray[np.float64]
    emission: NDArray[np.float64]


def has_ridge(model: Model) -> bool:
    return model.is_conjugate and 1 < model.states <= _MOST_STATES and not model.action_dependent


def along_ridge(rng: np.random.Generator, target: Target, points: Points, observations: int) -> Proposal:
    """Walk along the ridge, and once across it by about as much as so many observations allow."""
    latent, rows = target.coordinates.unpack(points.position)[0], target.model.conjugate.transition
    floor, slack, (states, count) = rows.floor[..., None], rows.slack[..., None], points.labels.shape
    transition = floor + slack * np.exp(latent["transition_unshifted"])
    size = np.exp(rng.uniform(-1.5, 0, count))

    def along(walkers: _Walkers, state: int, other: int) -> _Walkers:
        log_scale = size * rng.standard_normal(count)
        log_stretch = (walkers.emission.shape[1] - 2 * states) * log_scale
        return _metropolis(
            rng, walkers, _scaled(walkers, state, other, np.exp(log_scale)), log_stretch, floor
        )

    # The second half retraces the first, which makes the whole walk reversible.
    route = rng.permutation(list(permutations(range(states), 2)) * (states - 1)).tolist()
    with np.errstate(all="ignore"):  # What leaves a simplex is rejected.
        shares = np.linalg.solve(_balance(transition).mT, np.ones(states)).T
        walkers = _Walkers(shares[:, None] * transition, np.exp(latent["emission_unshifted"]))
        for pair in route:
            walkers = along(walkers, *pair)
        walkers = _metropolis(rng, walkers, _across(rng, walkers, observations), 0.0, floor)
        for pair in reversed(route):
            walkers = along(walkers, *pair)
        moved = walkers.pairs / walkers.pairs.sum(1, keepdims=True)
        stretch = np.linalg.det(_balance(moved)) / np.linalg.det(_balance(transition))
        unshifted = {"transition_unshifted": (moved - floor) / slack, "emission_unshifted": walkers.emission}
        return to_rows(target, points, unshifted, np.log(stretch))


def _scaled(walkers: _Walkers, state: int, other: int, scale: NDArray | float) -> _Walkers:
    """The point of the ridge at which one state's emission is so many times as far from another's."""
    pairs, emission = walkers.pairs.copy(), walkers.emission.copy()
    emission[state] = emission[other] + scale * (emission[state] - emission[other])
    for side in pairs, pairs.swapaxes(0, 1):
        kept = side[state] / scale
        side[other] += side[state] - kept
        side[state] = kept
    return _Walkers(pairs, emission)


def _across(rng: np.random.Generator, walkers: _Walkers, observations: int) -> _Walkers:
    """A symmetric step in the rewards' shares, and in either the states' memory or their contrast."""
    (states, rewards, count), shares = walkers.emission.shape, np.abs(walkers.pairs.sum(1))
    size, of_memory = np.exp(rng.uniform(-2, 0.5, count)), rng.random(count) < 0.5

    # The data says little of the memory between states that look alike, so the step there is long.
    basis = helmert(states)
    contrasts = basis @ walkers.emission.transpose(2, 0, 1)
    of_data = rewards * observations**0.5 * contrasts @ contrasts.mT
    scales, axes = np.linalg.eigh(np.nan_to_num(of_data + 3 * basis / shares.T[:, None] @ basis.T))
    root = basis.T @ (axes / np.sqrt(scales[:, None]))
    memory = (root @ rng.standard_normal((count, states - 1, states - 1)) @ root.mT).transpose(1, 2, 0)

    noise = rng.standard_normal((states + 1, rewards, count)) / rewards**0.5
    noise -= noise.mean(1, keepdims=True)
    contrast = (noise[1:] - (shares[:, None] * noise[1:]).sum(0)) * np.exp(rng.uniform(-3.2, -1.2, count))
    return _Walkers(
        walkers.pairs + size * of_memory * memory,
        walkers.emission + size * (~of_memory * contrast + noise[0] / observations**0.5),
    )


def _metropolis(
    rng: np.random.Generator, old: _Walkers, new: _Walkers, log_stretch: NDArray | float, floor: NDArray
) -> _Walkers:
    """Take a step or not, under a density that is flat in the arm's matrices but for ``1 / det(balance)``."""
    before, after = old.pairs.sum(1), new.pairs.sum(1)
    log_ratio = log_stretch + (len(after) - 1) * np.log(before / after).sum(0)
    goes = (new.emission.min((0, 1)) > 0) & ((new.pairs - floor * after[:, None]).min((0, 1)) > 0)
    goes &= log_ratio > -rng.standard_exponential(len(goes))
    return _Walkers(np.where(goes, new.pairs, old.pairs), np.where(goes, new.emission, old.emission))


def _balance(transition: NDArray) -> NDArray[np.float64]:
    """``I - T + 1`` for each point, which takes the states' long-run shares to a row of ones."""
    return np.eye(len(transition)) + 1 - transition.transpose(2, 0, 1)
