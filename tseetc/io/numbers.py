"""Cells as numbers, with either decimal mark."""

import polars as pl

from tseetc.errors import InputError
from tseetc.io.table import Column

BLANKS = ["na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"]
WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def read_numbers(column: Column, decimal: str | None = None) -> pl.Series:
    """Finite floats, null where a cell is blank. The whole column has one decimal mark."""
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    # In a file with semicolons, 1.234 may well be a thousand and more.
    points_are_safe = decimal == "." or (decimal is None and column.separator != ";")
    plain = column.cells.cast(pl.Float64, strict=False)
    all_read = plain.null_count() == column.cells.null_count() and not plain.is_infinite().any()
    if all_read and (points_are_safe or not column.cells.str.contains(".", literal=True).any()):
        return plain.fill_nan(None)

    text = column.cells.str.to_lowercase().replace(BLANKS, None).replace(WORDS).str.replace("\u2212", "-")
    readings = {mark: _with_mark(text, mark) for mark in decimal or ".,"}
    whole = [numbers for numbers in readings.values() if numbers.null_count() == text.null_count()]
    if not whole:
        mark, best = min(readings.items(), key=lambda reading: reading[1].null_count())
        wide = "" if isinstance(column.name, str) else " If the column is no arm, list the arms with --arms."
        column.refuse(
            best.is_null() & text.is_not_null(),
            f"is not a number such as 2{mark}5. Correct it, or leave it blank if nothing was observed.{wide}",
        )
    differ = whole[0] != whole[-1]
    if differ.any() and (not points_are_safe or text.str.contains(",", literal=True).any()):
        first = differ.arg_true()[0]
        column.refuse(
            differ,
            f"could be {whole[0][first]:g} or {whole[-1][first]:g}. Give --decimal '.' or --decimal ','.",
        )
    return whole[0]


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    """Read with one decimal mark. The other mark, a space or an apostrophe may set thousands apart."""
    thousands = rf"[{',' if mark == '.' else '.'}'\u2019\s]"
    grouped = rf"[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+"
    sound = text.str.contains(rf"^[+-]?([0-9]*|{grouped})([{mark}][0-9]*)?(e[+-]?[0-9]+)?$")
    bare = text.str.replace_all(thousands, "").str.replace(",", ".", literal=True)
    numbers = bare.cast(pl.Float64, strict=False)
    return pl.select(pl.when(sound & numbers.is_finite()).then(numbers)).to_series()
