"""A program's latent values as one vector, in the coordinates that suit a sampler.

Points lie along the last axis.

Particles move in roots: a simplex is a root of each entry, scaled to sum to 1 and without its last. There
posteriors are close to normal, even those that press against 0, where log odds would have long curved tails.
NUTS needs coordinates without edges, and breaks a stick instead. Any other site is centred and scaled by its
prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from tseetc.model.arm import AnyArray
from tseetc.model.conjugate import log_normalised
from tseetc.model.prior import Prior
from tseetc.model.program import Values

IMPOSSIBLE = -1e100
"""The log density of what cannot be. It is finite, so that it can be tempered and compared without a NaN."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Standardised:
    """A site that is not a simplex, in units of its prior's spread."""

    centre: AnyArray
    spread: AnyArray

    def latent(self, coordinates: AnyArray) -> tuple[AnyArray, AnyArray]:
        """The latent values, and the log of the Jacobian into them."""
        return self.centre + self.spread * coordinates, self.spread.__array_namespace__().log(
            self.spread
        ).sum()

    def coordinates(self, latent: NDArray) -> NDArray[np.float64]:
        return (latent - self.centre) / self.spread


@dataclass(frozen=True)
class Roots:
    """A simplex by its square roots, or by higher ones where the prior piles up in the corners."""

    power: float

    def latent(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        roots = np.concatenate([coordinates, 1 - coordinates.sum(-2, keepdims=True)], axis=-2)
        flat = roots.reshape(-1, roots.shape[-1])
        logs = np.log(roots := np.maximum(roots, 1e-300))
        volume = -logs.reshape(flat.shape).sum(0) - coordinates[..., 0].size * np.log(self.power)
        if self.power == 0.5:  # Squares cannot all underflow, which spares the exponentials.
            latent = 2 * logs - np.log(np.square(roots).sum(-2, keepdims=True))
        else:
            latent = log_normalised(logs / self.power, -2)
        return latent, volume + IMPOSSIBLE * (flat.min(0) <= 0)

    def coordinates(self, latent: NDArray) -> NDArray[np.float64]:
        return np.exp(log_normalised(latent * self.power, -2))[..., :-1, :]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sticks:
    """A simplex by the log odds of each entry against the mean of those after it.

    Under a concentration below 1 these have very long tails, which ``bent`` draws in with an arcsinh.
    """

    bent: bool = field(metadata={"static": True})

    def latent(self, coordinates: AnyArray) -> tuple[AnyArray, AnyArray]:
        xp, volume = coordinates.__array_namespace__(), 0.0
        if self.bent:
            volume = xp.log(xp.cosh(coordinates)).reshape(-1, coordinates.shape[-1]).sum(0)
            coordinates = xp.sinh(coordinates)
        odds = coordinates - _log_remaining(coordinates)
        nothing = xp.zeros((*odds.shape[:-2], 1, odds.shape[-1]))
        passed_over = -xp.logaddexp(0, odds)
        left = xp.concatenate([nothing, xp.cumsum(passed_over, axis=-2)], axis=-2)
        return left + xp.concatenate([odds + passed_over, nothing], axis=-2), volume

    def coordinates(self, latent: NDArray) -> NDArray[np.float64]:
        after = np.logaddexp.accumulate(latent[..., :0:-1, :], axis=-2)[..., ::-1, :]
        odds = latent[..., :-1, :] - after + _log_remaining(after)
        return np.arcsinh(odds) if self.bent else odds


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Coordinates:
    """Each sample site's coordinates, laid end to end.

    Attributes:
        charts: What maps each site's coordinates to its latent value.
        shapes: Each site's name, and the shape of its coordinates.
    """

    charts: dict[str, Any]
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})

    @property
    def dimension(self) -> int:
        return sum(prod(shape) for _, shape in self.shapes)

    def of_sites(self, names: Sequence[str]) -> Coordinates:
        """Those of some of the sites."""
        shapes = tuple((name, shape) for name, shape in self.shapes if name in names)
        return Coordinates({name: self.charts[name] for name in names}, shapes)

    def split(self, position: AnyArray) -> Values:
        """Each site's share of positions ``[dimension, points]``."""
        parts, start = {}, 0
        for name, shape in self.shapes:
            parts[name] = position[start : start + prod(shape)].reshape(*shape, position.shape[1])
            start += prod(shape)
        return parts

    def unpack(self, position: AnyArray) -> tuple[Values, AnyArray]:
        """The latent values at these positions, and the log of the Jacobian into them."""
        both = {name: self.charts[name].latent(part) for name, part in self.split(position).items()}
        return {name: each[0] for name, each in both.items()}, sum(each[1] for each in both.values())

    def pack(self, latent: Values, count: int) -> NDArray[np.float64]:
        """The positions of so many latent values."""
        parts = (self.charts[name].coordinates(latent[name]).reshape(-1, count) for name, _ in self.shapes)
        return np.concatenate([np.zeros((0, count)), *parts])


@lru_cache(maxsize=64)
def coordinates_of(prior: Prior, sticks: bool = False) -> Coordinates:
    """The coordinates for particles or, with ``sticks``, for NUTS."""
    charts: dict[str, Any] = {}
    shapes = []
    for name, site in prior.sampled.items():
        if site.is_simplex:
            least = 1.0 if site.concentration is None else min(1.0, float(site.concentration.min()))
            charts[name] = Sticks(bent=least < 1) if sticks else Roots(least / 2)
            shapes.append((name, (*site.shape[:-1], site.shape[-1] - 1)))
        else:
            # All states share their units, so that sorting them means the same in any.
            axes = (*prior.state_axes.get(name, ()), len(site.shape))
            low, centre, high = np.quantile(prior.typical[0][name], (0.16, 0.5, 0.84), axes, keepdims=True)
            spread = np.broadcast_to(np.where(high > low, (high - low) / 2, 1), (*site.shape, 1))
            charts[name] = Standardised(centre, spread)
            shapes.append((name, site.shape))
    return Coordinates(charts, tuple(shapes))


def _log_remaining(rows: AnyArray) -> NDArray[np.float64]:
    return np.log(np.arange(rows.shape[-2], 0, -1))[:, None]
