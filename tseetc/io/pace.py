"""The clock that a log's times keep: the length of its step, and where a step begins."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.clock import DAY, HOUR, MAX_STEPS, MONTH, Clock, Step, month_starts, months

COUNTING_GAP = 10
"""Whole numbers whose usual gap is under this count steps."""
COINCIDENCE = {"number": 1e-6, "microsecond": 1e-3, "month": 1e-3}
"""Times keep a pace only if unrelated times would lie as close to its grid less often than this.

Numbers need more evidence than dates, since they may just count steps.
"""


@dataclass(frozen=True)
class Times:
    """The times of a log's rows.

    Attributes:
        moments: Numbers or, if ``dated``, microseconds from 1970.
        arms: The index of each row's arm.
        dated: Whether the times are dates or timestamps.
        offsets: Each time's offset from UTC in microseconds, if the times name a zone.
    """

    moments: NDArray[Any]
    arms: NDArray[np.integer]
    dated: bool = False
    offsets: NDArray[np.int64] | None = None

    def clock(self, step: Step) -> Clock:
        """The clock with this step. Days and months are the calendar's, unless a pace straddles them."""
        first = self.moments.argmin()
        origin = self.moments[first].item()
        plain = Clock(origin, step, self.offsets is not None)
        if not step.on_calendar or step.span > 2**61:
            return plain
        offset = 0 if self.offsets is None else int(self.offsets[first])
        calendar = replace(plain, offset=offset, boundary=_period_start(origin + offset, step))
        centered = replace(calendar, boundary=origin + offset - int(step.span) // 2)
        merges = self._occupied(calendar) < self._occupied(centered)
        straddles = self._spread(calendar) > (1 if merges else 2) * self._spread(centered)
        return centered if straddles and self._misfit(centered) < math.inf else calendar

    def evident_step(self, place: str) -> Step:
        """The step that the times show. ``place`` names them, should they show none."""
        gaps = np.diff(self._distinct[0])
        if not gaps.size:
            return Step(DAY, "microsecond") if self.dated else Step()
        own_gaps = self._own_gaps if self._own_gaps.size else gaps
        low, usual, high = _quantiles(own_gaps, 0.25, 0.5, 0.75)
        whole = not self.dated and self.moments.dtype.kind == "i"
        if whole and usual < COUNTING_GAP:
            return Step()
        pace = self._pace({*_quantiles(gaps, 0.1, 0.5), *_quantiles(own_gaps, 0.02, 0.1, 0.5)})
        counts = whole and pace is not None and pace.length < COUNTING_GAP
        # Between two numbers, any gap would pass for a pace.
        if pace and not counts and (self.dated or gaps.size > 1):
            return pace
        # Arms that take turns are each seen seldom. If at even gaps, those may be the step.
        dense = max(np.median(gaps), usual / self._turns(gaps.size + 1)) < COUNTING_GAP
        if whole and dense and (counts or high > low or own_gaps.size < 3):
            return Step()
        rounded = next(step for step in self._roundings(usual) if abs(step.span - usual) <= usual / 10)
        finest = self._step(int(np.gcd.reduce(gaps))) if gaps.dtype.kind == "i" else rounded
        typed = [str(step).replace(" ", "") for step in (rounded, finest)]
        other = f", or --step {typed[1]}, which divides every gap" if finest != rounded else ""
        raise InputError(
            f"{place} show no evident step: gaps run from {self._step(gaps.min())} to "
            f"{self._step(gaps.max())}. Give one, such as --step {typed[0]}, an arm's usual gap{other}."
        )

    def _pace(self, usual_gaps: set[Any]) -> Step | None:
        """The longest usual gap, rounded, whose grid the times keep."""
        misfits: dict[Step, float] = {}
        for gap in sorted(usual_gaps, reverse=True):
            steps = self._roundings(gap)
            misfits |= {step: self._misfit(self.clock(step)) for step in steps if step not in misfits}
            if (least := min(misfits[step] for step in steps)) < math.inf:
                return next(step for step in steps if misfits[step] <= 2 * least + 1e-9)
        return None

    def _roundings(self, gap: float) -> list[Step]:
        """The steps that a gap may stand for, roundest first."""
        digits = math.floor(math.log10(gap))
        units = [10**power for power in range(digits, min(digits - 6, -1), -1)]
        if self.dated:
            units = [DAY, HOUR, HOUR // 60, *(unit for unit in units if unit < HOUR // 60)]
        elif self.moments.dtype.kind == "i":
            units = sorted([86_400_000, 3_600_000, 60_000, 86_400, 3_600, 60, *units], reverse=True)
            units = [unit for unit in units if unit >= 1]
        steps = [Step(round(gap / MONTH), "month")] * self.dated
        steps += [self._step(round(gap / unit) * unit) for unit in units]
        return [step for step in dict.fromkeys(steps) if abs(step.span - gap) <= gap / 4]

    def _step(self, length: float) -> Step:
        if self.moments.dtype.kind == "f":
            return Step.parse(np.format_float_positional(length, 7, fractional=False, trim="-"))
        return Step(int(length), "microsecond" if self.dated else "number")

    def _misfit(self, clock: Clock) -> float:
        """How widely the times scatter about a clock's grid, in steps; infinite if it is not their pace."""
        moments = self._distinct[0]
        if float(moments[-1]) - float(moments[0]) > MAX_STEPS * clock.step.span:
            return math.inf
        # A long log has a few rows that are very late.
        if (spread := self._spread(clock, spared=0.01)) >= 0.5:
            return math.inf
        occupied = self._occupied(clock)
        mostly_exact = spread < 1e-6 or (occupied > 6 and self._spread(clock, spared=0.15) < 1e-6)
        if not mostly_exact and occupied * spread ** (occupied - 1) > COINCIDENCE[clock.step.unit]:
            return math.inf
        if not self._own_gaps.size:
            return spread
        # With pulls at every step, an arm is often seen again within one turn. A few gaps may not show it.
        soon, usual = (round(gap / clock.step.span) for gap in _quantiles(self._own_gaps, 0.1, 0.5))
        within_turn = soon <= self._turns(occupied) * (1 + 2 / self._own_gaps.size)
        return spread if within_turn and usual >= 1 else math.inf

    def _spread(self, clock: Clock, spared: float = 0) -> float:
        """The range of the times' distances from their steps, in steps, less a share at each end."""
        moments, offsets = self._distinct
        local, counts = clock.local(moments, offsets), clock.steps(moments, offsets) * clock.step.length
        if clock.step.unit == "month":
            # A monthly pace may be counted from the start of the month or from its end.
            grids = [month_starts(months(local[0]) + counts + end) for end in (0, 1)]
        else:
            grids = [local[0] + counts]
        ranges = (np.ptp(np.quantile(local - grid, [spared, 1 - spared], method="nearest")) for grid in grids)
        return float(min(ranges) / clock.step.span)

    def _occupied(self, clock: Clock) -> int:
        """The number of steps that have a row."""
        return 1 + int(np.count_nonzero(np.diff(clock.steps(*self._distinct))))

    def _turns(self, occupied: int) -> int:
        """How many of so many occupied steps it takes to see every arm once."""
        arms = int(np.count_nonzero(np.bincount(self.arms)))
        return math.ceil(arms * occupied / (arms + self._own_gaps.size))

    @cached_property
    def _order(self) -> NDArray[np.int64]:
        return np.argsort(self.moments, kind="stable")

    @cached_property
    def _distinct(self) -> tuple[NDArray[Any], Any]:
        """The distinct times, ascending, and their offsets."""
        first = self._order[np.r_[True, np.diff(self.moments[self._order]) != 0]]
        return self.moments[first], 0 if self.offsets is None else self.offsets[first]

    @cached_property
    def _own_gaps(self) -> NDArray[Any]:
        """The gaps between the distinct times of each arm."""
        order = self._order[np.argsort(self.arms[self._order], kind="stable")]
        gaps = np.diff(self.moments[order])
        return gaps[(np.diff(self.arms[order]) == 0) & (gaps > 0)]


def _quantiles(gaps: NDArray[Any], *shares: float) -> list[Any]:
    return np.sort(gaps)[[int(share * (len(gaps) - 1)) for share in shares]].tolist()


def _period_start(moment: int, step: Step) -> int:
    """The start of the year, quarter, month, week or day around a moment: the longest that divides a step."""
    if step.unit == "month":
        period = next(period for period in (12, 3, 1) if step.length % period == 0)
        return int(month_starts(months(np.asarray(moment)) // period * period))
    period, monday = (DAY if step.length % (7 * DAY) else 7 * DAY), 4 * DAY
    return moment - (moment - monday) % period
