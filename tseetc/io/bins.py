"""The bins that a user asks for, and what each one earns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError
from tseetc.io.log import as_floats, bin_bounds, in_bins


@dataclass(frozen=True)
class Bins:
    """Ascending edges and, if they were given, the reward of each bin."""

    edges: tuple[float, ...]
    values: tuple[float, ...] | None

    @staticmethod
    def checked(bins: ArrayLike | None, values: ArrayLike | None) -> Bins | None:
        if bins is None:
            if values is not None:
                raise InputError("--values gives each bin its reward. Give the bins' edges with --bins.")
            return None
        edges = _finite(bins)
        if not edges or np.any(np.diff(edges) <= 0):
            raise InputError(f"The edges of bins must be ascending numbers, such as 0,5, not {bins!r}.")
        if values is not None and len(_finite(values)) != len(edges) + 1:
            raise InputError(
                f"--values needs {len(edges) + 1} finite numbers, one for each bin, not {values!r}."
            )
        return Bins(edges, None if values is None else _finite(values))

    def rewards(
        self, measurements: NDArray[np.float64], place: str
    ) -> tuple[NDArray[np.float64], tuple[float, ...]]:
        """The reward of each measurement, NaN for NaN, and of each bin. ``place`` names the log."""
        seen = ~np.isnan(measurements)
        numbers = in_bins(measurements[seen], self.edges).astype(int)
        values = self.values or (
            (0.0, 1.0) if len(self.edges) == 1 else self._means(measurements[seen], numbers, place)
        )
        rewards = np.full(len(measurements), np.nan)
        rewards[seen] = np.asarray(values)[numbers]
        return rewards, values

    def _means(
        self, measurements: NDArray[np.float64], numbers: NDArray[np.int64], place: str
    ) -> tuple[float, ...]:
        means = []
        for number, bounds in enumerate(bin_bounds(self.edges)):
            if not (inside := measurements[numbers == number]).size:
                raise InputError(
                    f"{place} has no measurement {bounds}, so that bin has no mean to earn. Give the "
                    f"rewards of all {len(self.edges) + 1} bins with --values, or drop an edge from --bins."
                )
            # Without the last digits, the mean of many 0.1s is 0.1, in any order of the rows.
            means.append(float(f"{inside.mean():.12g}"))
        return tuple(means)


def _finite(numbers: ArrayLike) -> tuple[float, ...]:
    """A flat list of finite numbers, or else nothing."""
    try:
        floats = np.atleast_1d(as_floats(numbers))
    except TypeError, ValueError:
        return ()
    return tuple((floats + 0.0).tolist()) if floats.ndim == 1 and np.isfinite(floats).all() else ()
