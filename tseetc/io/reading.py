"""From a file or a DataFrame to a log."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError
from tseetc.io.bins import Bins
from tseetc.io.clock import Step
from tseetc.io.files import load_file
from tseetc.io.frames import load_frame
from tseetc.io.log import Log, arm_names, check_size, in_natural_order, listing
from tseetc.io.numbers import BLANKS, WORDS, read_numbers
from tseetc.io.table import Column, Table, name_key
from tseetc.io.times import read_times


class _Cells(NamedTuple):
    """Either form of log, with one entry for each cell that could hold a reward."""

    times: Column
    arms: pl.Series
    rewards: Column
    time_of_cell: NDArray[np.int64]
    known_arms: list[str]
    actions: Column | None = None


def read_log(
    source: Any,
    *,
    time: str = "time",
    arm: str = "arm",
    reward: str = "reward",
    action: str | None = None,
    wide: bool = False,
    start: str = "log",
    step: str | float | timedelta | None = None,
    bins: ArrayLike | None = None,
    values: ArrayLike | None = None,
    repeats: bool = False,
    arms: Sequence[str] | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log of pulls. Its earliest time is step 0, and a blank reward is an unobserved step.

    Args:
        source: The path of a CSV, TSV, JSON lines, Parquet or Excel file, ``"-"`` for standard input, a
            pandas or Polars DataFrame, or a dict of columns.
        time: The column of numbers, dates or timestamps.
        arm: The column that names the arm. Names stay text.
        reward: The column of rewards, or of measurements if there are ``bins``.
        action: A column that is 1 where the row's arm was pulled, and 0 where it was only seen. A pull may
            then have a blank reward. At the last time it may be blank, if the pulls are still to be chosen.
        start: When an arm's initial distribution holds: at the start of the ``log``, or at its own ``first``
            row, as suits arms that enter late.
        wide: Whether each arm has a column of its own, in place of ``arm`` and ``reward``.
        step: The length of a step, such as ``5`` or ``"100ms"``. By default, the pace that the times keep.
        bins: Ascending edges that turn a measurement into a reward. An edge falls below itself.
        values: The reward of each bin. By default 0 and 1 for one edge, and otherwise each bin's mean.
        repeats: Whether to keep several rows of one arm in one step, which are otherwise refused.
        arms: The arms to keep, in order. One that the log lacks is an arm that was never observed.
        time_format: How the dates are spelled, such as ``"%d/%m/%Y"``, where that is ambiguous or unusual.
        decimal: The decimal mark, ``"."`` or ``","``, where that is ambiguous.
        encoding: The file's encoding, if it is not Unicode.

    Returns:
        The log. Its ``step`` says how its times were counted.

    Raises:
        InputError: For anything that cannot be read, or that reads in two ways. The message names the cell.
        LimitError: For more than 20,000,000 rows or 100,000 arms.

    Examples:
        >>> import tseetc
        >>> table = {"time": ["2027-01-04", "2027-01-11"], "arm": ["a", "a"], "reward": [1, 0]}
        >>> tseetc.read_log(table, step="1w")
        <Log of 2 observations, arms a; a step is 1 week>
    """
    length = None if step is None else Step.parse(step)
    binning = Bins.checked(bins, values)
    declared = None if arms is None else arm_names(arms)
    if (start := str(start).strip().lower()) not in ("log", "first"):
        raise InputError(f"start must be log or first, not {start!r}.")
    if action and wide:
        raise InputError("--action needs a row for each arm and step, so it cannot go with --wide.")
    wanted = [time] if wide else [time, arm, reward]
    is_path = isinstance(source, str | os.PathLike)
    table = load_file(Path(source), wanted, encoding) if is_path else load_frame(source, wanted)
    table = _without_row_numbers(table, wanted)
    if not action and _is_one_arm(table, time, arm, reward):
        wide = True
        if len(table.names) == 1:
            counted = table.cells.select(time=pl.int_range(pl.len()), reward=pl.first())
            table, length = replace(table, names=[time, *table.names], cells=counted), length or Step()
    cells = (
        _wide_cells(table, time, declared)
        if wide
        else _long_cells(table, [time, arm, reward, action], declared)
    )
    if declared and cells.known_arms and not set(declared) & set(cells.known_arms):
        raise InputError(
            f"{table.origin.name} has none of the arms {listing(declared)}. "
            f"Its arms: {listing(cells.known_arms)}."
        )
    names = declared or cells.known_arms

    indices = cells.arms.cast(pl.Enum(names), strict=False).to_physical()
    kept = indices.is_not_null()
    column = cells.rewards.keep(kept)
    measured = read_numbers(column, decimal).to_numpy()
    rewards, bin_values = binning.rewards(measured, table.origin.name) if binning else (measured, None)

    logged: Any = slice(None)
    if wide and np.isnan(measured).any():
        # A blank beside another arm's reward is no row of its own arm, as it would be in the long form.
        blank = np.isnan(measured).reshape(len(cells.known_arms), -1)
        logged = (~blank | blank.all(axis=0)).ravel()
    owners = cells.arms.cast(pl.Enum(cells.known_arms)).to_physical() if declared else indices
    steps, clock = read_times(
        cells.times, cells.time_of_cell[logged], owners.to_numpy()[logged], length, time_format, decimal
    )
    times, end = steps[cells.time_of_cell][kept.to_numpy()], int(steps.max(initial=-1))
    pulled, is_open = _pulls(cells.actions.keep(kept), times == end) if cells.actions else (None, False)
    return Log.from_rows(
        names,
        indices.filter(kept).to_numpy(),
        times,
        rewards,
        column.rows,
        end=end,
        pulled=pulled,
        is_open=is_open,
        start=start,
        repeats=repeats,
        bins=binning.edges if binning else None,
        bin_values=bin_values,
        measurements=measured if binning else None,
        clock=clock,
        origin=table.origin,
    )


def _pulls(actions: Column, is_last: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], bool]:
    """Which rows are pulls, and whether the last step's are still to be chosen."""
    words = actions.cells.str.to_lowercase().replace(BLANKS, None).replace(WORDS).str.replace(",", ".")
    values, is_blank = words.cast(pl.Float64, strict=False).to_numpy(), words.is_null().to_numpy()
    if (wrong := ~is_blank & (values != 0) & (values != 1)).any():
        actions.refuse(pl.Series(wrong), "is not an action. Write 1 for a pull and 0 for none.")
    is_open = bool(is_blank.any() and is_blank[is_last].all())
    if (wrong := is_blank & ~(is_last & is_open)).any():
        actions.refuse(
            pl.Series(wrong),
            "is not an action. Write 1 for a pull and 0 for none. Only the last time's may all be blank.",
        )
    return values == 1, is_open


def _without_row_numbers(table: Table, wanted: list[str]) -> Table:
    """Drop the unnamed first column in which R and pandas number the rows, unless it is asked for."""
    if len(table.names) < 3 or table.names[0] not in {"", "Unnamed: 0"} - set(wanted):
        return table
    cells = table.column(0).cells.drop_nulls()
    if cells.cast(pl.UInt64, strict=False).has_nulls() or cells.is_duplicated().any():
        return table
    return replace(table, names=table.names[1:], cells=table.cells[:, 1:])


def _is_one_arm(table: Table, time: str, arm: str, reward: str) -> bool:
    """Whether the table has rewards and at most their times, so that no column can have been overlooked."""
    names = sorted(map(name_key, table.names))
    lone = len(names) == 1 and names[0] not in ("time", "arm") and name_key(reward) in ("reward", names[0])
    return arm == "arm" and ((lone and time == "time") or names == sorted(map(name_key, (time, reward))))


def _long_cells(table: Table, names: Sequence[str | None], declared: tuple[str, ...] | None) -> _Cells:
    options = dict(zip(("time", "arm", "reward", "action"), names, strict=True))
    positions = {option: table.find(name, option) for option, name in options.items() if name is not None}
    if len(set(positions.values())) < len(positions):
        raise InputError(
            f"{', '.join(f'--{option}' for option in positions)} must be "
            f"{'three' if len(positions) == 3 else 'four'} columns, not {listing(filter(None, names))}."
        )
    times, arms, rewards, *actions = _data_rows([table.column(position) for position in positions.values()])
    if arms.cells.has_nulls():
        arms.refuse(arms.cells.is_null(), "names no arm. Every row needs one.")
    if (garbled := arms.cells.str.contains(r"\p{Cc}")).any():
        arms.refuse(garbled, "has a line break or control character, which a name cannot. Check the quotes.")
    check_size(len(arms.cells), arms.cells.n_unique())
    known = arms.cells.unique(maintain_order=True).to_list()
    spelled: dict[str, str] = {}
    for name in known:
        other = spelled.setdefault(name_key(name), name)
        if other != name and not (declared and (name in declared) == (other in declared)):
            arms.refuse(
                arms.cells == name,
                f"differs from {other!r} only in letter case, spacing or form. Spell them alike, or list "
                "both with --arms.",
            )
    return _Cells(times, arms.cells, rewards, np.arange(len(times.rows)), in_natural_order(known), *actions)


def _wide_cells(table: Table, time: str, declared: tuple[str, ...] | None) -> _Cells:
    time_position = table.find(time, "time")
    columns: dict[str, Column] = {}
    for position, name in enumerate(table.names):
        if position == time_position or (declared and name not in declared):
            continue
        column = table.column(position)
        if name in columns:
            raise InputError(f"{table.origin.name} has two columns named {name!r}. Rename one.")
        if name and not name.startswith("Unnamed: "):
            columns[name] = column
        elif column.cells.is_not_null().any():
            raise InputError(
                f"{table.origin.name}: column {position + 1} has no name. Name it, or choose with --arms."
            )
    if not columns:
        raise InputError(f"{table.origin.name} has no column for an arm. Its header: {listing(table.names)}.")
    check_size(len(table.rows) * len(columns), len(columns))
    times, *by_arm = _data_rows([table.column(time_position), *columns.values()])
    height = len(times.rows)
    arms = pl.Series(list(columns)).gather(np.repeat(np.arange(len(columns)), height))
    stacked = pl.concat([column.cells.rename("") for column in by_arm])
    rewards = Column(arms, stacked, np.tile(times.rows, len(columns)), table.origin, table.separator)
    return _Cells(times, arms, rewards, np.tile(np.arange(height), len(columns)), in_natural_order(columns))


def _data_rows(columns: list[Column]) -> list[Column]:
    """Drop empty rows, and the headers that files joined end to end repeat. The first column is the time."""
    filled = pl.select(pl.any_horizontal(column.cells.is_not_null() for column in columns)).to_series()
    headers = columns[0].cells.eq_missing(columns[0].name)
    for column in columns[1:] if headers.any() else ():
        again = column.keep(headers)
        moved = pl.Series([name_key(cell or "") != name_key(str(column.name)) for cell in again.cells])
        if moved.any():
            again.refuse(
                moved, "is in a header that differs from the first. Give every part the same columns."
            )
    times, *others = (column.keep(filled & ~headers) for column in columns)
    if times.cells.has_nulls():
        times.refuse(times.cells.is_null(), "is not a time. Every row needs one.")
    return [times, *others]
