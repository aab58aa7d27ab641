"""A DataFrame or a dict of columns as a table."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from tseetc.errors import InputError
from tseetc.io.log import Origin, check_size
from tseetc.io.table import Table, name_key


def load_frame(source: Any, wanted: Sequence[str]) -> Table:
    """Read a pandas or Polars DataFrame or Series, or a dict. An index may hold the ``wanted`` columns."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, Mapping):
        source = _from_dict(source)
    if hasattr(source, "to_frame"):
        source = source.to_frame("reward")
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        return _from_pandas(source, wanted)
    if not isinstance(source, pl.DataFrame):
        raise InputError(f"A log is a path, a DataFrame or a dict of columns, not {type(source).__name__}.")
    return as_table(source.columns, source, Origin("the table"))


def as_table(names: Sequence[Any], cells: pl.DataFrame, origin: Origin, first_row: int = 0) -> Table:
    check_size(cells.height)
    return Table([str(name).strip() for name in names], cells, first_row + np.arange(cells.height), origin)


def _from_dict(columns: Mapping[Any, Any]) -> Any:
    try:
        if any(hasattr(cells, "reset_index") for cells in columns.values()):
            import pandas as pd

            # Series line up by their index, not by position.
            return pd.DataFrame(dict(columns))
        return pl.DataFrame({str(name): _plain(cells) for name, cells in columns.items()}, strict=False)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"The columns of a log must be lists of one length: {error}") from None


def _plain(cells: Any) -> Any:
    """A column in a form that Polars takes without losing a mask, a unit of time or an offset from UTC."""
    if hasattr(cells, "to_series"):
        return _from_series(cells.to_series())
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "Mbiuf":
        values = np.asarray(cells, "datetime64[us]" if cells.dtype.kind == "M" else None)
        return pl.Series(values).scatter(np.flatnonzero(np.ma.getmask(cells)), None)
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    if isinstance(cells, list | tuple) and any(
        issubclass(kind, date | np.generic) for kind in set(map(type, cells))
    ):
        return [None if cell is None else str(cell) for cell in cells]
    return cells


def _from_pandas(frame: Any, wanted: Sequence[str]) -> Table:
    """Go through NumPy, since Polars' own conversion needs PyArrow."""
    absent = {name_key(name) for name in wanted} - {name_key(str(name)) for name in frame.columns}
    if absent and any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif name_key(wanted[0]) in absent and frame.index.nlevels == 1:
        # A lone column's index is its only record of time, unless it just counts the rows.
        lone = frame.shape[1] == 1 and not np.array_equal(frame.index, np.arange(len(frame)))
        frame = frame.reset_index(names=wanted[0]) if lone or frame.index.dtype.kind == "M" else frame
    columns = [
        _from_series(series).rename(str(position)) for position, (_, series) in enumerate(frame.items())
    ]
    return as_table(frame.columns, pl.DataFrame(columns), Origin("the table"))


def _from_series(series: Any) -> pl.Series:
    if series.dtype.kind == "M":
        moments = pl.Series(series.to_numpy("datetime64[us]"))
        if not getattr(series.dtype, "tz", None):
            return moments
        local = pl.Series(series.dt.tz_localize(None).to_numpy("datetime64[us]"))
        minutes = (local - moments).dt.total_minutes()
        zones = {
            ahead: f"{'-' if ahead < 0 else '+'}{abs(ahead) // 60:02}:{abs(ahead) % 60:02}"
            for ahead in minutes.drop_nulls().unique()
        }
        return local.cast(pl.String) + minutes.replace_strict(zones, default=None, return_dtype=pl.String)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return pl.Series(series.to_numpy(), nan_to_null=True)
    return pl.Series(series.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)
