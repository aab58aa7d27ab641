"""A column of numbers, dates or timestamps as steps on a clock."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.clock import HOUR, Clock, Step
from tseetc.io.numbers import read_numbers
from tseetc.io.pace import Times
from tseetc.io.table import Column

# The spellings in one group may be mixed in a column. Where two groups can read it all, they must agree.
_DATES = [
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y-%m", "%Y/%m"],
    ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"],
    ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"],
    ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d"],
]
_NAMED_MONTHS = [
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%d/%B/%Y"),
    *("%B %d, %Y", "%B %d %Y", "%A, %d %B %Y", "%A, %B %d, %Y", "%B %Y"),
]
_TIMES_OF_DAY = [""] + [
    f"{joint}{time}{zone}"
    for joint in (" ", "T", ", ")
    for time in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S")
    for zone in ("", "%#z")
]
_YEAR_1000, _YEAR_10000 = np.array(["1000", "10000"], "datetime64[us]").astype(np.int64).tolist()

_YEAR, _MONTH, _DAY = "(19|20)[0-9]{2}", "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_HOUR, _MINUTE = "([01][0-9]|2[0-3])", "[0-5][0-9]"
_COMPACT_DATE = f"^{_YEAR}{_MONTH}({_DAY}({_HOUR}({_MINUTE}){{0,2}})?)?$"
# Digits that may be a date or a time of day, or may be a count.
_DOUBTFUL_DIGITS = [
    f"[0-9]{{2}}{_MONTH}{_DAY}",
    f"(0?[1-9]|[12][0-9]|3[01]){_MONTH}({_YEAR}|[0-3][0-9])",
    f"(0?[1-9]|1[0-2]){_DAY}({_YEAR}|[0-3][0-9])",
    rf"{_YEAR}(\.?[0-5]?[0-9]|[0-3][0-9]{{2}})",
    f"([01]?[0-9]|2[0-3]){_MINUTE}{_MINUTE}",
    f"{_HOUR}{_MINUTE}",
]


def read_times(
    column: Column,
    rows: NDArray[np.int64],
    arms: NDArray[np.integer],
    step: Step | None,
    time_format: str | None,
    decimal: str | None,
) -> tuple[NDArray[np.int64], Clock]:
    """The step of each row, and the clock that has the earliest time as step 0.

    ``arms`` are the arms that are logged at ``rows``, which show the pace. Every row occurs among them.
    """
    if column.cells.is_empty():
        return np.zeros(0, np.int64), Clock(0, step or Step())
    dated, offsets = True, None
    if time_format == "%s":
        moments = _read_unix_times(column, decimal)
    elif time_format or not _holds_numbers(column):
        moments, offsets = _read_dates(column, time_format)
    elif (step is None or step.unit != "number") and _all_match(column, _COMPACT_DATE):
        moments = _read_compact_dates(column)
    else:
        dated, moments = False, _read_plain_times(column, step, decimal)
    if dated and step and step.unit == "number":
        raise InputError(f"The times are dates, so the step needs a unit, such as {step}s or {step}d.")
    times = Times(moments[rows], arms, dated, None if offsets is None else offsets[rows])
    place = f"{column.origin.name}: the times in column {column.name!r}"
    if moments.dtype.kind == "f":
        first = int(np.argmax(moments % 1 != 0))
        place = f"{column.origin.at(column.rows[first])}: {column.cells[first]!r} is not whole, and the times"
    clock = times.clock(step or times.evident_step(place))
    return clock.steps(moments, 0 if offsets is None else offsets), clock


def _holds_numbers(column: Column) -> bool:
    number = r"[+\-\u2212]?[0-9,.'\u2019\s]+([eE][+-]?[0-9]+)?"
    dotted_date = r"[0-9]+\.[0-9]{1,2}\.[0-9]+"
    return bool(re.fullmatch(number, column.cells[0])) and not re.fullmatch(dotted_date, column.cells[0])


def _all_match(column: Column, pattern: str) -> bool:
    return bool(re.search(pattern, column.cells[0])) and column.cells.str.contains(pattern).all()


def _read_plain_times(column: Column, step: Step | None, decimal: str | None) -> NDArray[Any]:
    if step is not None and step.unit != "number":
        raise InputError(
            f"The times in {column.origin.name} are plain numbers, so a step of {step} means nothing. "
            "Give --step as a number in the same unit, or add --time-format %s for Unix seconds."
        )
    numbers = _read_numbers(column, decimal)
    doubtful = step is None and any(_all_match(column, f"^{digits}$") for digits in _DOUBTFUL_DIGITS)
    # Such digits count like any number until the last two roll over, at 60 or sooner.
    if doubtful and (np.diff(np.sort(numbers)) > (40 if numbers.dtype.kind == "i" else 0.4)).any():
        column.refuse(
            column.cells.is_not_null(),
            "and the times after it may spell dates or times of day. Say how, such as --time-format %y%m%d, "
            "or give --step 1 if they count steps.",
        )
    return numbers


def _read_numbers(column: Column, decimal: str | None) -> NDArray[Any]:
    """Integers if all are whole, and otherwise floats."""
    whole = column.cells.cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        if np.ptp(whole.to_numpy().astype(float)) > 2**61:
            column.refuse(whole == whole.max(), "is too far from the earliest time to count the steps.")
        return whole.to_numpy()
    numbers = read_numbers(column, decimal)
    if numbers.has_nulls():
        column.refuse(numbers.is_null(), "is not a time. Every row needs one.")
    if (numbers.abs() > 2**53).any():
        column.refuse(numbers.abs() > 2**53, "is too large to tell one step from the next.")
    return (numbers if (numbers % 1 != 0).any() else numbers.cast(pl.Int64)).to_numpy()


def _read_unix_times(column: Column, decimal: str | None) -> NDArray[np.int64]:
    """Seconds, or the thousandths, millionths or billionths that a time past the year 2900 must be."""
    numbers = _read_numbers(column, decimal)
    powers = np.searchsorted([3e10, 3e13, 3e16], abs(numbers))
    if np.ptp(powers):
        column.refuse(pl.Series(powers != powers[0]), "is not in the unit of the first row. Correct it.")
    microseconds = numbers // 1000 if powers[0] == 3 else numbers * 1000 ** (2 - powers[0])
    return np.round(microseconds).astype(np.int64)


def _read_compact_dates(column: Column) -> NDArray[np.int64]:
    """From 202401 to 20240131093000."""
    moments = _parse(column.cells.str.replace("^(.{6})$", "${1}01").str.pad_end(14, "0"), "%Y%m%d%H%M%S")
    if moments.has_nulls():
        column.refuse(moments.is_null(), "is not a date like the others. Correct it.")
    return moments.to_numpy()


def _read_dates(
    column: Column, time_format: str | None
) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
    """Microseconds from 1970 and, if the times name their zone, each one's offset from UTC."""
    text = column.cells
    if time_format is None or "%Z" in time_format:
        text = text.str.replace_many({" UTC": "Z", " GMT": "Z"})
    if (time_format is None or "%S,%f" in time_format) and text.str.contains(",", literal=True).any():
        text = text.str.replace(r"([0-9]{2}:?[0-9]{2}:?[0-9]{2}),([0-9])", "$1.$2")
    if time_format:
        choices = [_polars_spellings(time_format)]
    else:
        choices = [
            [day + time for time in _TIMES_OF_DAY for day in group + _NAMED_MONTHS] for group in _DATES
        ]
    readings = [_read_spellings(text, spellings) for spellings in choices]
    whole = [(moments, used) for moments, used in readings if not moments.has_nulls()]
    if not whole:
        moments, used = min(readings, key=lambda reading: reading[0].null_count())
        if re.search(r":[0-9.]+ ?(?![AP]M)[A-Z]{3,5}\b", text.filter(moments.is_null())[0]):
            column.refuse(
                moments.is_null(), "abbreviates its zone, which is ambiguous. Write it like -05:00."
            )
        advice = f"is not a date like the others, which are {used[0]}. Correct it." if used else None
        example = time_format or "such as 12, 2024-01-31 or 2024-01-31 09:30:00"
        column.refuse(moments.is_null(), advice or f"is not a time ({example}). See --time-format.")
    moments, used = whole[0]
    for other, _ in whole[1:]:
        if (other != moments).any():
            formats = " or ".join(dict.fromkeys(f"'{spellings[0]}'" for _, spellings in whole))
            column.refuse(other != moments, f"is ambiguous. Say which is meant: --time-format {formats}.")
    if len(zoned := {"z" in spelling or "%+" in spelling for spelling in used}) > 1:
        has_zone = text.str.contains(r":[0-9.]+\s*([zZ]|[+-][0-9:]+)$")
        column.refuse(has_zone != has_zone[0], "and the first row must both name a time zone, or neither.")
    return moments.to_numpy(), _offsets(text) if zoned.pop() else None


def _polars_spellings(time_format: str) -> list[str]:
    """A format in Python's terms. Polars would take %f for nanoseconds, and would skip over %Z."""
    spelling = re.sub(" ?%Z", "%#z", time_format.replace("%S,%f", "%S.%f").replace(".%f", "%.f"))
    return list(dict.fromkeys(spelling.replace("%f", f"%{digits}f") for digits in (3, 6, 9)))


def _offsets(text: pl.Series) -> NDArray[np.int64]:
    """The offset from UTC that each time is written with, in microseconds."""
    ends = text.str.tail(6)
    distinct = ends.unique()
    written = distinct.str.extract("([+-][0-9:]+)$").fill_null("+00").str.replace(":", "").str.pad_end(5, "0")
    digits = ends.replace_strict(distinct, written.cast(pl.Int64, strict=False).fill_null(0)).to_numpy()
    return np.sign(digits) * (abs(digits) // 100 * HOUR + abs(digits) % 100 * HOUR // 60)


def _read_spellings(text: pl.Series, spellings: list[str]) -> tuple[pl.Series, list[str]]:
    """Read with the spelling of the first unread cell, again and again, until a cell has none."""
    moments, used = pl.repeat(None, len(text), dtype=pl.Int64, eager=True), []
    while moments.has_nulls():
        unread = moments.is_null().arg_true()
        sample = text.gather(unread[:1])
        plausible = (
            spelling for spelling in spellings if len(spellings) <= 3 or _may_fit(spelling, sample[0])
        )
        spelling = next((tried for tried in plausible if not _parse(sample, tried).has_nulls()), None)
        if spelling is None:
            break
        moments = moments.scatter(unread, _parse(text.gather(unread), spelling))
        used.append(spelling)
    return moments, used


def _may_fit(spelling: str, cell: str) -> bool:
    """A quick way to rule out most spellings: their punctuation or words are not the cell's."""
    punctuated = all(spelling.count(mark) == cell.count(mark) for mark in "/,")
    worded = "%B" not in spelling or re.search("[A-Za-z]{3}", cell) is not None
    return punctuated and worded and all(spelling.count(mark) <= cell.count(mark) for mark in ":-T")


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    try:
        moments = text.str.to_datetime(spelling, time_unit="us", strict=False).cast(pl.Int64)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot use the time format {spelling!r}: {str(error).splitlines()[0]}") from None
    # %Y would take 24 for the year 24.
    return moments.set(~moments.is_between(_YEAR_1000, _YEAR_10000, closed="left"), None)
