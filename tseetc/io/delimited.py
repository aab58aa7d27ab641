"""CSV and its kin as a table: where the header is, and whether each row is whole."""

import csv
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from tseetc.errors import InputError
from tseetc.io.log import Origin, check_size
from tseetc.io.numbers import BLANKS, WORDS
from tseetc.io.table import Table, name_key

MAX_TITLE_LINES = 100
SEPARATORS = ",;\t| "
# Polars pads a short row with blanks, so each line gets one more cell that shows where it ended.
_END = "\0"


def load_delimited(text: str, wanted: Sequence[str], origin: Origin) -> Table:
    """Read text with a header, below any titles. The ``wanted`` names tell the two apart."""
    if not text or text.isspace():
        raise InputError(f"{origin.name} is empty. A log starts with a header, such as time,arm,reward.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{origin.at(line)} has a NUL byte: the file is damaged, or it is not CSV in UTF-8.")
    text = text.rstrip("\n")
    check_size(line_breaks := text.count("\n"))
    lines = text.split("\n", MAX_TITLE_LINES)
    header, separator, names = _find_header(lines[:MAX_TITLE_LINES], wanted)
    below = lines[header + 1 :]
    if len(names) == 1 and _is_value(names[0]):
        header, names, below = header - 1, ["reward"], lines[header:]
    elif below and _has_row_name(below[0], separator, len(names)):
        names = ["", *names]

    # A stand-in for the header fixes the width, with a spare column to catch rows that are too long.
    body = "\n".join([separator.join("-" * len(names)), *below, ""])
    try:
        cells = pl.read_csv(
            body.encode().replace(b"\n", f"{separator}{_END}\n".encode()),
            has_header=False,
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.PolarsError:
        unpaired = (number for number, line in enumerate(body.split("\n")) if line.count('"') % 2)
        raise _stray_quote(
            next((origin.at(header + 1 + number) for number in unpaired), origin.name)
        ) from None
    rows = header + 2 + np.arange(cells.height)
    if cells.height < line_breaks - header:
        breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        rows[1:] += np.cumsum(breaks.to_numpy()[:-1], dtype=np.int64)
        cells = cells.with_columns(pl.all().str.replace_all(f"{separator}{_END}\n", "\n", literal=True))
        # A cell that spans lines and holds a row's worth of separators has swallowed rows.
        separators = pl.all().str.count_matches(separator, literal=True)
        swallows = pl.all().str.contains("\n", literal=True) & (separators >= len(names) - 1)
        for first in cells.select(pl.any_horizontal(swallows)).to_series().arg_true()[:1]:
            raise _stray_quote(origin.at(rows[first]))
    if not cells.to_series(len(names)).eq_missing(_END).all():
        cells = _even_rows(Table(names, cells, rows, origin, separator))
    return Table(names, cells[:, : len(names)], rows, origin, separator)


def _even_rows(table: Table) -> pl.DataFrame:
    """The cells without the marks of their ends, if no row is longer or shorter than the header."""
    width = len(table.names)
    named = max((position + 1 for position, name in enumerate(table.names) if name), default=width)
    cells = table.cells.select(pl.when(pl.all() != _END).then(pl.all()).name.keep())
    for first in (cells.to_series(width).str.strip_chars() != "").arg_true()[:1]:
        raise InputError(
            f"{table.origin.at(table.rows[first])} has more cells than the header's {width}. "
            f"Put quotes around any cell that contains {table.separator!r}."
        )
    short = table.cells[:, :named].select(pl.any_horizontal(pl.all() == _END)).to_series().arg_true()
    filled = cells[short].select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    for first in short.filter(filled)[:1]:
        raise InputError(
            f"{table.origin.at(table.rows[first])} has fewer cells than the header's {named}, so it may be "
            f"cut off. Remove it, or write {table.separator!r} before each blank cell."
        )
    return cells


def _stray_quote(place: str) -> InputError:
    return InputError(
        f'{place}: a quotation mark is out of place. Put such a cell in quotes, write " in it as "", and '
        "keep it on one line."
    )


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(r"[+\-\u2212]?[0-9.]+(e[+-]?[0-9]+)?", cell, re.I)) or cell.lower() in [
        *BLANKS,
        *WORDS,
    ]


def _has_row_name(line: str, separator: str, width: int) -> bool:
    """R starts each row with its number in quotes, and gives that column no place in the header."""
    cells = _split(line, separator)
    return bool(re.match('"[0-9]+"', line)) and len(cells) == width + 1 and cells[-1] != ""


def _find_header(lines: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line and separator that show most of the wanted names or, failing that, most cells."""
    keys = set(map(name_key, wanted))

    def likeness(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int]:
        number, separator, names = candidate
        shown = len(keys.intersection(map(name_key, names))) * (len(names) > 1)
        # A title such as "Time, by channel" has a wanted name too, but not the width of the rows below it.
        below = next((line for line in lines[number + 1 :] if line.strip(SEPARATORS)), lines[number])
        fits = separator != " " and len(names) > 1 and len(_split(below, separator)) == len(names)
        return shown * (separator != " " or shown == len(wanted)), fits, len(names) * (separator != " ")

    candidates = [
        (number, separator, _split(line, separator))
        for number, line in enumerate(lines)
        for separator in SEPARATORS
        if separator in line or separator == ","
    ]
    return max(candidates, key=likeness)


def _split(line: str, separator: str) -> list[str]:
    try:
        return [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
    except csv.Error:
        return []
