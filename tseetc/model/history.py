"""What has been seen of one arm."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError


class History(NamedTuple):
    """The observations of one arm or, laid end to end, of several arms that share their parameters.

    Attributes:
        times: The step of each observation, counted from time 0 and ascending within an arm. Observations
            that share a step are repeats: they come from one state.
        outcomes: What each showed. Under an emission matrix that is the index of a reward, and under a
            distribution it is the reward itself. NaN is a pull that showed nothing.
        restarts: The positions at which another arm's observations begin. Empty unless arms are pooled.
        pulled: Whether the arm was pulled at each observation, or only seen at rest. None if it always was.
        starts: For each arm, the time at which its initial distribution holds. None if that is time 0.

    Examples:
        >>> import tseetc
        >>> history = tseetc.History.of(times=[0, 1, 5], outcomes=[1, 0, 1])
        >>> history.size, history.rests.tolist()
        (3, [0, 0, 3])
    """

    times: NDArray[np.int64]
    outcomes: NDArray[Any]
    restarts: NDArray[np.int64] = np.zeros(0, np.int64)
    pulled: NDArray[np.bool_] | None = None
    starts: NDArray[np.int64] | None = None

    @staticmethod
    def of(
        times: ArrayLike = (),
        outcomes: ArrayLike = (),
        pulled: ArrayLike | None = None,
        repeats: bool = False,
    ) -> History:
        """The checked history of one arm.

        Args:
            times: Ascending whole steps, counted from 0. Masked entries are left out.
            outcomes: The index of each reward or, under a distribution, the reward. NaN is a pull that showed
                nothing.
            pulled: False where the arm was seen without a pull. By default every row is a pull.
            repeats: Whether a time may recur, for several observations of one state.

        Raises:
            InputError: If the times do not ascend, or the lists differ in length.
        """
        given = [np.ma.asarray(part) for part in (times, outcomes, *([] if pulled is None else [pulled]))]
        if given[0].ndim != 1 or any(part.shape != given[0].shape for part in given):
            raise InputError("A history needs one outcome for each time, both as flat lists.")
        seen = ~np.any([np.ma.getmaskarray(part) for part in given], axis=0)
        steps, shown, *flags = (part.data[seen] for part in given)
        if not _are_indices(steps):
            raise InputError("A history's times must be whole numbers from 0 up.")
        if shown.dtype.kind not in "biuf" or np.isinf(shown).any():
            raise InputError(
                "A history's outcomes must be finite numbers, or NaN where a pull showed nothing."
            )
        steps = steps.astype(np.int64)
        if np.any(np.diff(steps) < (not repeats)):
            raise InputError("A history's times must ascend, with no time given twice unless repeats=True.")
        history = History(steps, shown.astype(np.int64 if _are_indices(shown) else float))
        return history._replace(pulled=flags[0].astype(bool)) if flags else history

    @staticmethod
    def pool(histories: Sequence[History]) -> History:
        """Several arms' histories as evidence on one set of parameters. Each keeps its own hidden path."""
        seen = [history for history in histories if history.size] or [EMPTY]
        always_pulled = all(history.pulled is None for history in seen)
        start_at_0 = all(history.starts is None for history in seen)
        return History(
            np.concatenate([history.times for history in seen]),
            np.concatenate([history.outcomes for history in seen]),
            np.cumsum([history.size for history in seen[:-1]], dtype=np.int64),
            None if always_pulled else np.concatenate([history.was_pulled for history in seen]),
            None if start_at_0 else np.concatenate([history.arm_starts for history in seen]),
        )

    @property
    def size(self) -> int:
        """The number of observations."""
        return len(self.times)

    @property
    def end(self) -> int:
        """The step after the last observation or, if there is none, the start."""
        return int(self.times[-1]) + 1 if self.size else int(self.arm_starts[0])

    @property
    def arm_starts(self) -> NDArray[np.int64]:
        """``starts``, always as an array."""
        return np.zeros(len(self.restarts) + 1, np.int64) if self.starts is None else self.starts

    @property
    def paid_pulls(self) -> History:
        """The pulls that showed something."""
        if self.tally == (self.size, self.size):
            return self
        return self.rows_where(self.was_pulled & ~np.isnan(self.outcomes))

    @property
    def tally(self) -> tuple[int, int]:
        """How many observations showed something, and how many were pulls."""
        blank = np.count_nonzero(np.isnan(self.outcomes)) if self.outcomes.dtype.kind == "f" else 0
        return self.size - int(blank), self.size if self.pulled is None else int(
            np.count_nonzero(self.pulled)
        )

    @property
    def was_pulled(self) -> NDArray[np.bool_]:
        """``pulled``, always as an array."""
        return np.ones(self.size, bool) if self.pulled is None else self.pulled

    @property
    def rests(self) -> NDArray[np.int64]:
        """The unobserved steps before each observation: since the one before, or time 0. -1 for a repeat."""
        rests = self.times.copy()
        rests[1:] -= self.times[:-1] + 1
        rests[self.restarts] = self.times[self.restarts]
        if self.starts is not None and self.size:
            rests[self.restarts] -= self.starts[1:]
            rests[0] -= self.starts[0] * (0 not in self.restarts[:1])
        return rests

    @property
    def step_numbers(self) -> NDArray[np.int64]:
        """For each observation, how many observed steps come before its own."""
        return np.cumsum(self.rests >= 0) - 1

    @property
    def is_plain(self) -> bool:
        """Whether each observed step is one pull that showed the index of a reward."""
        return (
            self.outcomes.dtype.kind == "i" and self.pulled is None and bool(self.rests.min(initial=0) >= 0)
        )

    def whole_steps(self, size: int) -> int:
        """The least number of observations, from ``size`` up, that leaves no step half taken."""
        if not 0 < size < self.size or self.times[size] != self.times[size - 1]:
            return min(size, self.size)
        end = self.restarts[self.restarts >= size].min(initial=self.size)
        return size + int(np.searchsorted(self.times[size:end], self.times[size], "right"))

    def rows_where(self, kept: NDArray[np.bool_]) -> History:
        """Some of the observations, as if the others had been rests."""
        if kept.all():
            return self
        parts = zip(self.split(), np.split(kept, self.restarts), strict=True)
        return History.pool(
            [History.of(part.times[rows], part.outcomes[rows], repeats=True) for part, rows in parts]
        )

    def head(self, size: int) -> History:
        """The first ``size`` observations."""
        return self._rows(0, size)

    def since(self, time: float) -> History:
        """One arm's observations from this time on."""
        return self._rows(int(self.times.searchsorted(time)), self.size)

    def after(self, size: int, stop: int | None = None) -> History:
        """The observations after the first ``size``, on a clock that starts at the step after those."""
        later = self._rows(size, self.size if stop is None else stop)
        if not size:
            return later
        times = later.times.copy()
        times[: later.restarts.min(initial=later.size)] -= self.times[size - 1] + 1
        return later._replace(
            times=times, starts=None if self.starts is None else np.append(0, later.arm_starts[1:])
        )

    def extends(self, earlier: History) -> bool:
        """Whether this is ``earlier`` with nothing but later steps added."""
        head = self.head(earlier.size)
        return (
            self.whole_steps(earlier.size) == earlier.size
            and np.array_equal(head.times, earlier.times)
            and np.array_equal(head.outcomes, earlier.outcomes, equal_nan=True)
            and np.array_equal(head.restarts, earlier.restarts)
            and (
                not earlier.size
                or head.starts is earlier.starts
                or np.array_equal(head.arm_starts, earlier.arm_starts)
            )
            and (head.pulled is earlier.pulled or np.array_equal(head.was_pulled, earlier.was_pulled))
        )

    def split(self) -> list["History"]:
        """The history of each pooled arm."""
        parts = [self._rows(*ends) for ends in pairwise([0, *self.restarts.tolist(), self.size])]
        return [
            part._replace(restarts=EMPTY.restarts, starts=None if part.starts is None else part.starts[-1:])
            for part in parts
        ]

    def _rows(self, start: int, stop: int) -> History:
        first, last = self.restarts.searchsorted([start, stop]) if len(self.restarts) else (0, 0)
        return History(
            self.times[start:stop],
            self.outcomes[start:stop],
            self.restarts[first:last] - start,
            None if self.pulled is None else self.pulled[start:stop],
            None if self.starts is None else self.starts[first : last + 1],
        )


EMPTY = History(np.zeros(0, np.int64), np.zeros(0, np.int64))
"""The history of an arm that has never been seen."""


def _are_indices(values: NDArray) -> bool:
    return values.dtype.kind in "biuf" and bool(
        np.all((values >= 0) & (values % 1 == 0) & (values < 2.0**63))
    )
