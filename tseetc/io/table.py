"""Columns of text, each cell of which knows its line."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.log import Origin, listing


@dataclass(frozen=True)
class Column:
    """Trimmed text, null where a cell is empty, beside the line or row of each cell.

    Where several columns are laid end to end, ``name`` has an entry for each cell.
    """

    name: str | pl.Series
    cells: pl.Series
    rows: NDArray[np.int64]
    origin: Origin
    separator: str | None = None

    def refuse(self, wrong: pl.Series, complaint: str) -> NoReturn:
        """Raise an error about the first of the ``wrong`` cells."""
        first = wrong.arg_true()[0]
        cell = self.cells[first]
        shown = "an empty cell" if cell is None else repr(cell[:60])
        name = self.name if isinstance(self.name, str) else self.name[first]
        raise InputError(f"{self.origin.at(self.rows[first])}: {shown} in column {name!r} {complaint}")

    def keep(self, wanted: pl.Series) -> Column:
        """The ``wanted`` cells alone."""
        if wanted.all():
            return self
        name = self.name if isinstance(self.name, str) else self.name.filter(wanted)
        return replace(self, name=name, cells=self.cells.filter(wanted), rows=self.rows[wanted.to_numpy()])


@dataclass(frozen=True)
class Table:
    """Columns by position, since a header may repeat a name or leave one out."""

    names: list[str]
    cells: pl.DataFrame
    rows: NDArray[np.int64]
    origin: Origin
    separator: str | None = None

    def find(self, name: str, option: str) -> int:
        """The position of a column, in any letter case unless that leaves a choice."""
        found = [position for position, other in enumerate(self.names) if other == name]
        found = found or [
            position for position, other in enumerate(self.names) if name_key(other) == name_key(name)
        ]
        if len(found) > 1:
            raise InputError(f"{self.origin.name} has {len(found)} columns named {name!r}. Rename one.")
        if not found:
            wide = (
                ""
                if option not in ("arm", "reward")
                else ", or use --wide if each arm has a column of its own"
            )
            raise InputError(
                f"{self.origin.name} has no column {name!r}. Its header: {listing(map(repr, self.names))}. "
                f"Name the {option} column with --{option}{wide}."
            )
        return found[0]

    def column(self, position: int) -> Column:
        name, cells = self.names[position], self.cells.to_series(position)
        try:
            # Through text, a float32 0.1 stays 0.1 and typed columns are checked like any other.
            text = cells.cast(pl.String).str.strip_chars().replace("", None)
        except pl.exceptions.PolarsError:
            raise InputError(
                f"{self.origin.name}: column {name!r} holds {cells.dtype}. Give numbers, dates or text."
            ) from None
        return Column(name, text, self.rows, self.origin, self.separator)


def name_key(name: str) -> str:
    """What names share that differ only in case, spacing, invisible marks, a last stop or last zeros."""
    if name.isascii() and name.isalnum():
        return name.lower()
    visible = "".join(mark for mark in name if unicodedata.category(mark) != "Cf")
    key = " ".join(unicodedata.normalize("NFKC", visible).casefold().split())
    return key.rstrip("0").rstrip(".") if re.fullmatch(r"-?[0-9]+\.[0-9]*", key) else key.rstrip(".")
