"""A log: which arm paid what, and when."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError, LimitError
from tseetc.io.clock import MAX_STEPS, Clock

MAX_ROWS = 20_000_000
MAX_ARMS = 100_000


@dataclass(frozen=True)
class Origin:
    """Where rows came from, so that an error can point at one."""

    name: str = "the log"
    row_word: str = "row"

    def at(self, *rows: int) -> str:
        return f"{self.name}, {self.row_word}{'s' * (len(rows) > 1)} {' and '.join(map(str, rows))}"


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The observations of some arms on one clock. Make one with ``read_log`` or ``Log.from_arrays``.

    Attributes:
        arms: The arms' names, including those that were never observed.
        starts: Arm ``i`` has the observations ``starts[i]:starts[i + 1]``, in order of time.
            Its times ascend strictly, unless there are ``repeats``.
        times: The step of each observation.
        rewards: The reward of each observation.
        rows: The line or row that each observation came from.
        end: The last step that the log mentions, with or without a reward; -1 if there is none.
        clock: The log's own times, as steps.
        origin: The file or table that was read.
        bins: The edges that turned measurements into rewards, if any did.
        bin_values: The reward of each bin.
        measurements: The raw value of each observation, if there are bins and it is known.
        repeats: Whether some arm has several observations in one step. They are in the order of their rows.
        pulled: Whether each observation was a pull, if the log says. The reward of a pull may then be NaN.
        is_open: Whether the arms have been seen at the last step, but its pulls are still to be chosen.
        start: ``log`` if every arm's initial distribution holds at step 0, and ``first`` if at its first row.

    Examples:
        >>> import tseetc
        >>> log = tseetc.Log.from_arrays(times=[0, 0, 3], rewards=[1, 0, 0], arms=["a", "b", "a"])
        >>> log.arms, log.observed("a")
        (('a', 'b'), (array([0, 3]), array([1., 0.])))
    """

    arms: tuple[str, ...]
    starts: NDArray[np.int64]
    times: NDArray[np.int64]
    rewards: NDArray[np.float64]
    rows: NDArray[np.int64]
    end: int
    clock: Clock = field(default_factory=Clock)
    origin: Origin = field(default_factory=Origin)
    bins: tuple[float, ...] | None = None
    bin_values: tuple[float, ...] | None = None
    measurements: NDArray[np.float64] | None = None
    repeats: bool = False
    pulled: NDArray[np.bool_] | None = None
    is_open: bool = False
    start: str = "log"

    @staticmethod
    def from_arrays(
        times: ArrayLike, rewards: ArrayLike, arms: str | Sequence[Any] = "arm", *, repeats: bool = False
    ) -> Log:
        """A log from one entry a row.

        Args:
            times: The steps, which are kept as given.
            rewards: The rewards. One that is NaN or masked is an unobserved step.
            arms: The arm of each row, or one name for all rows.
            repeats: Whether to keep several rows of one arm in one step, which are otherwise refused.
        """
        try:
            steps, values = np.ma.filled(np.ma.asarray(times), 0), as_floats(rewards)
        except TypeError, ValueError:
            raise InputError("A log's times and rewards must be flat lists of numbers.") from None
        labels = np.full(steps.shape, arms) if isinstance(arms, str) else np.asarray(arms).astype(str)
        if steps.ndim != 1 or not steps.shape == values.shape == labels.shape:
            raise InputError("A log needs one time, one reward and one arm for each row, as flat lists.")
        if steps.dtype.kind not in "iuf" or not np.all(
            (steps >= 0) & (steps <= MAX_STEPS) & (steps % 1 == 0)
        ):
            raise InputError(f"A log's times must be whole numbers from 0 to {MAX_STEPS:.0e}.")
        values = np.where(np.ma.getmask(times) | np.ma.getmask(arms), np.nan, values)
        if np.isinf(values).any():
            raise InputError("A log's rewards must be finite, or NaN for an unobserved step.")
        names, indices = np.unique(labels, return_inverse=True)
        known = [arms] if isinstance(arms, str) else in_natural_order(names.tolist())
        indices = np.argsort(np.asarray(known, str))[indices]
        steps = steps.astype(np.int64)
        end = int(steps.max(initial=-1))
        return Log.from_rows(known, indices, steps, values, np.arange(len(steps)), end, repeats=repeats)

    @staticmethod
    def from_rows(
        arms: Sequence[str],
        indices: NDArray[np.integer],
        times: NDArray[np.int64],
        rewards: NDArray[np.float64],
        rows: NDArray[np.int64],
        end: int,
        *,
        repeats: bool = False,
        bins: Sequence[float] | None = None,
        bin_values: Sequence[float] | None = None,
        measurements: NDArray[np.float64] | None = None,
        pulled: NDArray[np.bool_] | None = None,
        **about: Any,
    ) -> Log:
        """Sort rows whose arms are ``indices`` into ``arms``, and drop blank ones that were no pull.

        Several rows of one arm in one step are refused without ``repeats``. With ``bins``, the ``rewards``
        are among ``bin_values``, which are by default 0, 1, ...
        """
        check_size(len(times), len(arms))
        seen = np.flatnonzero(~np.isnan(rewards) | (False if pulled is None else pulled))
        order = seen[np.lexsort((times[seen], indices[seen]))]
        indices, times = indices[order], times[order]
        repeated = np.flatnonzero((np.diff(times) == 0) & (np.diff(indices) == 0))
        if bins is not None:
            values = range(len(bins) + 1) if bin_values is None else bin_values
            about |= {"bins": tuple(bins), "bin_values": tuple(map(float, values))}
        log = Log(
            tuple(arms),
            np.searchsorted(indices, np.arange(len(arms) + 1)),
            times,
            rewards[order] + 0.0,  # Adding 0 turns -0.0 into 0.0.
            rows[order],
            end,
            measurements=None if measurements is None else measurements[order],
            repeats=bool(repeated.size),
            pulled=None if pulled is None else pulled[order],
            **about,
        )
        if log.repeats and not repeats:
            first = repeated[0]
            raise InputError(
                f"{log.origin.at(*log.rows[first : first + 2])}: arm {arms[indices[first]]!r} has two "
                f"rewards at time {log.clock.moment(int(times[first]))}. Remove one, keep both with "
                f"--repeats, or give a --step shorter than {log.step} if they are different steps."
            )
        for first in (
            repeated[log.pulled[repeated] != log.pulled[repeated + 1]][:1] if log.pulled is not None else ()
        ):
            raise InputError(
                f"{log.origin.at(*log.rows[first : first + 2])}: arm {arms[indices[first]]!r} is both pulled "
                "and not pulled in one step. Give all its rows of a step the same action."
            )
        return log

    @property
    def size(self) -> int:
        """The number of observations."""
        return len(self.times)

    @property
    def step(self) -> str:
        """The length of a step, to print."""
        return str(self.clock.step)

    @cached_property
    def reward_values(self) -> NDArray[np.float64]:
        """The distinct rewards, ascending. With bins, that is every bin, filled or not."""
        return np.unique(self.shown if self.bin_values is None else self.bin_values)

    @property
    def shown(self) -> NDArray[np.float64]:
        """The rewards, without the pulls that showed nothing."""
        return self.rewards if self.pulled is None else self.rewards[~np.isnan(self.rewards)]

    def describe_bins(self) -> str:
        """A sentence with the edges and each bin's reward, or nothing if there are no bins."""
        if self.bins is None or self.bin_values is None:
            return ""
        earnings = (
            f"{value:.6g} {bounds}"
            for value, bounds in zip(self.bin_values, bin_bounds(self.bins), strict=True)
        )
        return f"A measurement earns {'; '.join(earnings)}."

    def observed(self, arm: str) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The steps at which an arm was observed, ascending, and its rewards at them."""
        part = self._part(arm)
        return self.times[part], self.rewards[part]

    def outcomes(self, arm: str | None, values: ArrayLike) -> NDArray:
        """An arm's rewards, or with None everyone's, as indices into ``values``, which ascend.

        NaN stays NaN.
        """
        part, declared = slice(None) if arm is None else self._part(arm), np.asarray(values, float)
        is_blank = np.isnan(self.rewards[part])
        rewards = np.where(is_blank, declared[0], self.rewards[part])
        if not np.isin(rewards, declared).all():
            rewards, declared = _as_typed(rewards), _as_typed(declared)
        indices = np.searchsorted(declared, rewards).clip(max=len(declared) - 1)
        for first in np.flatnonzero(declared[indices] != rewards)[:1]:
            raise InputError(
                f"{self.origin.at(self.rows[part][first])}: reward {rewards[first]:.15g} is not one of "
                f"{listing(f'{value:.15g}' for value in declared)}. List every value with --rewards."
            )
        return np.where(is_blank, np.nan, indices) if is_blank.any() else indices

    def __repr__(self) -> str:
        return f"<Log of {self.size:,} observations, arms {listing(self.arms)}; a step is {self.step}>"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.arms)}

    def _part(self, arm: str) -> slice:
        if arm not in self._positions:
            raise InputError(f"{self.origin.name} has no arm {arm!r}. Its arms: {listing(self.arms)}.")
        return slice(*self.starts[self._positions[arm] :][:2])


def check_size(rows: int, arms: int = 0) -> None:
    """Refuse a log past the stated limits."""
    if rows > MAX_ROWS:
        raise LimitError(f"The log has {rows:,} rows; the limit is {MAX_ROWS:,}. Use its most recent part.")
    if arms > MAX_ARMS:
        raise LimitError(f"The log has {arms:,} arms; the limit is {MAX_ARMS:,}. Is --arm the right column?")


def arm_names(arms: Iterable[object]) -> tuple[str, ...]:
    """A list of arms, checked and as text."""
    if isinstance(arms, str) or not isinstance(arms, Iterable):
        raise InputError(f"Give the arms as a list of names, such as ['a', 'b'], not {arms!r}.")
    names = tuple(str(arm) for arm in arms)
    check_size(0, len(names))
    if not names or not all(names):
        raise InputError("A list of arms needs at least one, and every arm needs a name.")
    if len(set(names)) < len(names):
        raise InputError(f"The arm {Counter(names).most_common(1)[0][0]!r} is listed more than once.")
    return names


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted with ch2 before ch10, so that the order of the rows does not matter."""
    return sorted(names, key=lambda name: (re.sub("[0-9]+", lambda run: run[0].zfill(20), name), name))


def as_floats(numbers: ArrayLike) -> NDArray[np.float64]:
    """Floats, with NaN for a masked entry. A float32 0.1 becomes 0.1."""
    given = np.ma.asarray(numbers)
    floats = given.astype(float).filled(np.nan)
    return _as_typed(floats, given.dtype) if given.dtype in (np.float16, np.float32) else floats


def _as_typed(values: NDArray[np.float64], precision: Any = np.float32) -> NDArray[np.float64]:
    """Each value that a lower precision holds exactly, as the shortest decimal that it stands for there."""
    distinct, inverse = np.unique(values, return_inverse=True)
    with np.errstate(over="ignore"):
        narrow = distinct.astype(precision)
    rounded = (narrow == distinct) & (narrow != np.trunc(narrow))
    return np.where(rounded, narrow.astype(str).astype(float), distinct)[inverse]


def bin_bounds(edges: Sequence[float]) -> list[str]:
    """The range of each bin, in words."""
    between = [f"above {low:.15g} up to {high:.15g}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]:.15g}", *between, f"above {edges[-1]:.15g}"]


def in_bins(measurements: ArrayLike, edges: Sequence[float]) -> NDArray[np.float64]:
    """The number of edges below each measurement. NaN stays NaN."""
    values = np.asarray(measurements, float)
    return np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))


def listing(items: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    names = [str(item) for item in items]
    return ", ".join(names[:most] or ["none"]) + (f" and {len(names) - most:,} more" * (len(names) > most))
