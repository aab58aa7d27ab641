"""The same figure from two backends, with Monte Carlo errors, and how far apart they may lie by chance.

Every figure is tested as the mean of some function of a draw, so that one rule gives its error. A tail
quantile, for instance, is tested as the share of draws beyond the quantile of both backends' draws together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from tseetc.inference.diagnostics import degrees_of_freedom, standard_error
from tseetc.validation.quantities import Quantities

# Figures that agree to this many decimals agree: the rest is rounding.
_DECIMALS = 9


class Estimates(NamedTuple):
    """One backend's figures.

    Attributes:
        shown: The figures as a reader expects them, such as quantiles.
        tested: The means by which they are compared.
        errors: The Monte Carlo standard errors of those means.
        freedom: The degrees of freedom of the errors.
    """

    shown: NDArray[np.float64]
    tested: NDArray[np.float64]
    errors: NDArray[np.float64]
    freedom: float


class Differences(NamedTuple):
    """One statistic of some quantities, from the reference backend and from another."""

    statistic: str
    quantities: list[str]
    reference: Estimates
    other: Estimates

    @property
    def error(self) -> NDArray[np.float64]:
        """The standard error of each difference."""
        return np.sqrt(self.reference.errors**2 + self.other.errors**2 + 100.0**-_DECIMALS)

    @property
    def scores(self) -> NDArray[np.float64]:
        """Each difference in standard errors."""
        return (self.other.tested - self.reference.tested) / self.error

    def limits(self, level: float) -> NDArray[np.float64]:
        """The scores that chance exceeds with probability at most ``level``.

        Banerjee's bound gives each side its own Student's t. Welch's approximation is too bold this far into
        the tail, when one error rests on a few populations.
        """
        first, second = (
            special.stdtrit(side.freedom, level / 2) * side.errors for side in (self.reference, self.other)
        )
        return np.maximum(np.hypot(first, second) / self.error, -special.ndtri(level / 2))


class Pair(NamedTuple):
    """Draws of the same quantities from two backends, each ``[group, draw, quantity]``, and their kinds."""

    names: list[str]
    sides: list[NDArray[np.float64]]
    kinds: Sequence[str]
    copies: Sequence[float | NDArray] = (1.0, 1.0)

    @staticmethod
    def of(both: Sequence[Quantities], kinds: Sequence[str]) -> Pair:
        sides = [np.stack(list(side.values()), axis=-1).round(_DECIMALS) for side in both]
        return Pair(list(both[0]), sides, kinds)

    @property
    def together(self) -> NDArray[np.float64]:
        """The draws of both: ``[draw, quantity]``."""
        return np.concatenate([side.reshape(-1, len(self.names)) for side in self.sides])

    def compare(self, statistic: str, shown: Sequence[ArrayLike]) -> Differences:
        """Compare the means of these draws."""
        spread = self.together.std(0)
        estimates = []
        for side, kind, copies, figures in zip(self.sides, self.kinds, self.copies, shown, strict=True):
            # A backend that happened to miss a tail understates its own spread, and so its error.
            own = side.std((0, 1))
            understated = np.divide(spread, own, out=np.ones_like(own), where=own > 0).clip(min=1)
            errors = np.fmax(
                standard_error(side, kind, copies) * understated, spread / np.sqrt(side[..., 0].size)
            )
            estimates.append(
                Estimates(np.asarray(figures), side.mean((0, 1)), errors, degrees_of_freedom(side, kind))
            )
        return Differences(statistic, self.names, *estimates)


def means(pair: Pair) -> Differences:
    return pair.compare("mean", [side.mean((0, 1)) for side in pair.sides])


def spreads(pair: Pair) -> Differences:
    centre = pair.together.mean(0)
    squares = pair._replace(sides=[(side - centre) ** 2 for side in pair.sides])
    return squares.compare("sd", [side.std((0, 1)) for side in pair.sides])


def tails(pair: Pair) -> Iterator[Differences]:
    for level, edge in zip((0.05, 0.95), np.quantile(pair.together, (0.05, 0.95), axis=0), strict=True):
        above = pair._replace(sides=[(side > edge).astype(float) for side in pair.sides])
        yield above.compare(f"q{100 * level:.0f}", [np.quantile(side, level, (0, 1)) for side in pair.sides])


def correlations(first: Pair, second: Pair) -> Differences:
    """Of each of the first quantities with each of the second."""
    centres = first.together.mean(0), second.together.mean(0)
    products, shown = [], []
    for left, right in zip(first.sides, second.sides, strict=True):
        products.append(_outer(left - centres[0], right - centres[1]))
        shown.append(_outer(_standardised(left), _standardised(right)).mean((0, 1)))
    names = [f"{left}, {right}" for left in first.names for right in second.names]
    return first._replace(names=names, sides=products).compare("correlation", shown)


def _outer(left: NDArray, right: NDArray) -> NDArray:
    return (left[..., :, None] * right[..., None, :]).reshape(*left.shape[:2], -1)


def _standardised(values: NDArray) -> NDArray:
    return (values - values.mean((0, 1))) / values.std((0, 1))
