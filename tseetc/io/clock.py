"""How a log's own times map to steps, counted from 0."""

import calendar
import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, LimitError

MAX_STEPS = 10**15
DAY = 86_400_000_000
"""In microseconds, which is how dates and timestamps are held, counted from 1970."""
HOUR = DAY // 24
MONTH = 2_629_746_000_000
"""The mean length of a month."""

Unit = Literal["number", "microsecond", "month"]
Moment = int | float | str | date | np.datetime64

_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MINUTE = 60_000_000
_UNITS: dict[tuple[str, ...], tuple[Unit, int]] = {
    ("year", "y", "yr"): ("month", 12),
    ("month", "mo"): ("month", 1),
    ("week", "w", "wk"): ("microsecond", 7 * DAY),
    ("day", "d"): ("microsecond", DAY),
    ("hour", "h", "hr"): ("microsecond", HOUR),
    ("minute", "min", "m"): ("microsecond", 60_000_000),
    ("second", "s", "sec"): ("microsecond", 1_000_000),
    ("millisecond", "ms"): ("microsecond", 1_000),
    ("microsecond", "us", "µs"): ("microsecond", 1),
}


@dataclass(frozen=True)
class Step:
    """The length of a step: a plain number, or a count of microseconds or of calendar months."""

    length: int | float = 1
    unit: Unit = "number"

    @staticmethod
    def parse(given: str | float | timedelta) -> Step:
        """Read ``5``, ``100ms``, ``1 day`` or a ``timedelta``."""
        text = f"{given // _MICROSECOND}us" if isinstance(given, timedelta) else str(given).strip()
        match = re.fullmatch(r"(\d*\.?\d+(?:e-?\d{1,2})?)?\s*([^\W\d]*)", text)
        if match and text and (count := Decimal(match[1] or 1)) > 0:
            if not match[2]:
                return Step(int(count) if count == int(count) else float(count))
            # A capital M is a month to some and a minute to others.
            word = "" if match[2] == "M" else match[2].lower()
            for names, (unit, size) in _UNITS.items():
                named = word in names or (len(word) > 2 and word.removesuffix("s") in names)
                if named and count * size == int(count * size):
                    return Step(int(count * size), unit)
        raise InputError(
            f"Cannot read the step {text!r}. Give a number above 0 or a length of time, such as 5, 100ms, "
            "15min or 1d. The units are us, ms, s, min, h, d, w, mo and y."
        )

    @property
    def on_calendar(self) -> bool:
        """Whether the step is a whole number of days or months."""
        return self.unit == "month" or (self.unit == "microsecond" and self.length % DAY == 0)

    @property
    def span(self) -> int | float:
        """The length, or the mean length, in the unit that times are held in."""
        return self.length * MONTH if self.unit == "month" else self.length

    def __str__(self) -> str:
        for names, (unit, size) in _UNITS.items():
            if unit == self.unit and self.length % size == 0:
                return f"{self.length // size} {names[0]}{'' if self.length == size else 's'}"
        return str(self.length)


@dataclass(frozen=True)
class Clock:
    """The moment of step 0 and the length of a step.

    Attributes:
        origin: The log's earliest time: a number, or microseconds from 1970.
        step: The length of a step.
        zoned: Whether the times name their time zone. They are then held in UTC.
        boundary: The local time at which step 0 begins, for steps of days or months. Without one, a time
            belongs to the step nearest to it, or to its month in UTC.
        offset: How far local time was ahead of UTC at the origin, in microseconds.
    """

    origin: int | float = 0
    step: Step = Step()
    zoned: bool = False
    boundary: int | None = None
    offset: int = 0

    @staticmethod
    def starting_at(moment: Moment, step: Step) -> Clock:
        """The clock whose step 0 is at a date or time."""
        try:
            zoned = datetime.fromisoformat(str(moment).strip()).tzinfo is not None
        except ValueError:
            raise InputError(
                f"The start {moment!r} is not a date or a time, such as 2027-01-31 09:00."
            ) from None
        origin, offset = Clock(0, step, zoned)._microseconds(moment)
        return Clock(origin, step, zoned, origin + offset if step.on_calendar else None, offset)

    @property
    def dated(self) -> bool:
        return self.step.unit != "number"

    def local(self, moments: Any, offsets: Any) -> Any:
        """Times on the log's wall clock. An offset within an hour of the origin's is its summer time."""
        if self.boundary is None:
            return moments
        return moments + np.where(abs(offsets - self.offset) <= HOUR, offsets, self.offset)

    def steps(self, moments: NDArray[Any], offsets: Any = 0) -> NDArray[np.int64]:
        """The step of each number, or of each count of microseconds beside its offset from UTC."""
        length, origin, local = self.step.length, self.origin, self.local(moments, offsets)
        if self.step.unit == "month":
            first = months(np.asarray(origin if self.boundary is None else self.boundary))
            lag = 0 if self.boundary is None else self.boundary - month_starts(first)
            return (months(local - lag) - first) // int(length)
        if self.boundary is not None:
            return (local - self.boundary) // int(length)
        span = max(abs(float(moment) - origin) for moment in (moments.min(), moments.max()))
        if span > min(MAX_STEPS * length, 2**61) or length > 2**61:
            raise LimitError(f"The times span more than {MAX_STEPS:.0e} steps of {self.step}; see --step.")
        return ((2 * (moments - origin) + length) // (2 * length)).astype(np.int64)

    def step_at(self, moment: Moment) -> int:
        """The step of one time, given in the log's own terms. Dates in text are read as ISO 8601."""
        number, offset = self._microseconds(moment) if self.dated else (_number(moment), 0)
        if self.step == Step() and isinstance(number - self.origin, int) and abs(number) <= MAX_STEPS:
            step = int(number - self.origin)
        else:
            step = int(self.steps(np.asarray([number]), offset)[0])
        if step < 0:
            raise InputError(f"The time {moment} is before the start, {self.moment(0)}.")
        return step

    def steps_around(self, moment: Moment) -> list[int]:
        """The steps of a little before and after a time. They differ if it lies on the edge between two."""
        number, offset = self._microseconds(moment) if self.dated else (_number(moment), 0)
        if isinstance(number, int) and not self.dated and self.step == Step():
            return [0, 0]
        jitter = self.step.span / 10 if not self.dated else min(self.step.span // 10, _MINUTE)
        return self.steps(np.asarray([number - jitter, number + jitter]), offset).tolist()

    def moment(self, step: int) -> int | float | date:
        """The time of a step, in the log's own terms."""
        if not self.dated:
            return round(self.origin + step * self.step.length, 12)
        start = _EPOCH + (self.origin + self.offset) * _MICROSECOND
        try:
            if self.step.unit == "month":
                year, month = divmod(start.year * 12 + start.month - 1 + step * int(self.step.length), 12)
                day = min(start.day, calendar.monthrange(year, month + 1)[1])
                reached = start.replace(year, month + 1, day)
            else:
                reached = start + step * self.step.length * _MICROSECOND
        except OverflowError, ValueError:
            raise LimitError(f"Step {step:,} of {self.step} each is past the year 9999.") from None
        if self.zoned:
            return reached.replace(tzinfo=timezone(self.offset * _MICROSECOND))
        return reached.date() if self.origin % DAY == 0 and self.step.on_calendar else reached

    def _microseconds(self, moment: Moment) -> tuple[int, int]:
        """A time as a count from 1970, and its offset from UTC."""
        try:
            read = datetime.fromisoformat(str(moment).strip())
        except ValueError:
            raise InputError(
                f"The time {moment!r} is not a date, as the log's times are. Write it like {self.moment(0)}."
            ) from None
        if self.zoned != (read.tzinfo is not None):
            raise InputError(
                f"The time {moment} must {'' if self.zoned else 'not '}name a time zone, to match the "
                f"log's times. Write it like {self.moment(0)}."
            )
        if not self.zoned:
            return (read - _EPOCH) // _MICROSECOND, 0
        return (read - _EPOCH_IN_UTC) // _MICROSECOND, (read.utcoffset() or timedelta()) // _MICROSECOND


def months(microseconds: NDArray[Any]) -> NDArray[np.int64]:
    """The calendar month of each moment, counted from 1970."""
    return microseconds.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def month_starts(counts: NDArray[Any]) -> NDArray[np.int64]:
    """The first moment of each month, counted from 1970."""
    return counts.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)


def _number(moment: Any) -> int | float:
    try:
        whole = isinstance(moment, Integral) or (isinstance(moment, str) and moment.lstrip("+-").isdigit())
        if isinstance(moment, Real | str) and math.isfinite(float(moment)):
            return int(moment) if whole else float(moment)  # type: ignore[arg-type]
    except ValueError, OverflowError:
        pass
    raise InputError(f"The time {moment!r} is not a number, and the times here are numbers.")
