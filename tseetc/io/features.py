"""What is known of each arm beforehand: a table with a row an arm, of numbers and categories."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tseetc.errors import InputError, LimitError
from tseetc.io.files import load_file
from tseetc.io.frames import load_frame
from tseetc.io.log import listing
from tseetc.io.numbers import BLANKS, WORDS, read_numbers
from tseetc.io.table import Column, Table, name_key

MAX_COLUMNS = 32
_SUMMARIES = "total", "totals", "grand total", "sum", "average", "mean"


class Term(NamedTuple):
    """One column of numbers, made from a column of the table.

    Attributes:
        source: The table's column.
        level: The category that this is 1 for, "" for a blank cell, and None for the number itself.
        usual: What it is compared with: the commonest category, or the mean, which stands in for a blank.
    """

    source: str
    level: str | None
    usual: str | float

    @property
    def name(self) -> str:
        return self.source if self.level is None else f"{self.source}={self.level or 'blank'}"

    def of(self, value: Any) -> float:
        """Its number for one cell, which is None if it is blank."""
        if self.level is None:
            return float(self.usual if value is None else value)
        return float(name_key("" if value is None else str(value)) == name_key(self.level))


@dataclass(frozen=True)
class Features:
    """Each arm's features as numbers. Make them with ``read_features``.

    Attributes:
        terms: What each number is.
        rows: The numbers, by the arm's name.
    """

    terms: tuple[Term, ...]
    rows: Mapping[str, Sequence[float]]

    @property
    def names(self) -> list[str]:
        """Those of the columns, such as ``age`` and ``clinic=north``."""
        return [term.name for term in self.terms]

    def of(self, arms: Iterable[str]) -> NDArray[np.float64]:
        """The features of these arms, ``[arms, columns]``."""
        arms = list(arms)
        if missing := [arm for arm in arms if arm not in self.rows]:
            raise InputError(
                f"The features have no row for {listing(missing)}. Give every arm one; a cell may be blank."
            )
        return np.array([self.rows[arm] for arm in arms], float).reshape(len(arms), len(self.terms))

    def with_arm(self, arm: str, values: Mapping[str, Any] | None) -> Features:
        """With a row for one more arm. Without ``values`` it keeps its own, or else takes the average."""
        if values is None:
            row = self.rows.get(arm, self.of(self.rows).mean(0).tolist())
            return replace(self, rows={**self.rows, arm: row})
        given = {name_key(str(name)): value for name, value in values.items()}
        row = []
        for term in self.terms:
            if name_key(term.source) not in given:
                raise InputError(
                    f"The features of {arm!r} lack {term.source!r}. If it is unknown, give None."
                )
            row.append(term.of(self._checked(term, given[name_key(term.source)])))
        return replace(self, rows={**self.rows, arm: row})

    def _checked(self, term: Term, value: Any) -> Any:
        if value is None or value != value:
            return None
        if isinstance(term.usual, float):
            number = float(WORDS.get(name_key(value), "nan")) if isinstance(value, str) else value
            if not (isinstance(number, Real | np.bool_) and math.isfinite(number)):
                raise InputError(f"The feature {term.source!r} is a number, not {value!r}.")
            return number
        known = [
            term.usual,
            *(other.level for other in self.terms if other.source == term.source and other.level),
        ]
        if name_key(str(value)) not in map(name_key, known):
            raise InputError(f"The feature {term.source!r} is one of {listing(known)}, not {value!r}.")
        return value


def read_features(
    source: Any, *, arm: str = "arm", decimal: str | None = None, encoding: str | None = None
) -> Features:
    """Read a table with a row for each arm, for partial pooling.

    A column of numbers, or of yes and no, is one feature. A column of words has a feature for each category
    but the commonest. Where cells are blank, a further feature marks them. A column that never varies is
    left out, and so are rows at the end that are named Total, Sum, Average or Mean.

    Args:
        source: A path or a table, of any kind that ``read_log`` takes.
        arm: The column of arm names. It may be a DataFrame's index.
        decimal: The decimal mark, ``"."`` or ``","``, where that is ambiguous.
        encoding: The file's encoding, if it is not Unicode.

    Returns:
        The features, which ``fit``, ``recommend``, ``backtest`` and ``Session`` take.

    Raises:
        InputError: For an arm with two rows, or a word among numbers. The message names the cell.
        LimitError: For more than 32 features.

    Examples:
        >>> import tseetc
        >>> table = {"arm": ["a", "b", "c"], "age": [31, 58, 44], "clinic": ["north", "south", "north"]}
        >>> tseetc.read_features(table).names
        ['age', 'clinic=south']
    """
    if isinstance(source, Features):
        return source
    if isinstance(source, str | os.PathLike):
        table = load_file(Path(source), [arm], encoding)
    elif hasattr(source, "rename_axis") and name_key(arm) not in map(name_key, map(str, source.columns)):
        table = load_frame(source.rename_axis(arm).reset_index(), [arm])
    else:
        table = load_frame(source, [arm])
    names, *columns = _columns(table, arm)
    terms, numbers = [], []
    for column in columns:
        for term, values in _terms(column, decimal):
            if np.ptp(values):
                terms.append(term)
                numbers.append(values)
    if len(terms) > MAX_COLUMNS:
        raise LimitError(f"{table.origin.name} makes {len(terms)} features; the limit is {MAX_COLUMNS}.")
    rows = np.reshape(numbers, (len(terms), len(names.cells))).T.tolist()
    return Features(tuple(terms), dict(zip(names.cells, rows, strict=True)))


def _columns(table: Table, arm: str) -> list[Column]:
    """The arms' names and then the named columns, without empty rows, repeated headers and summaries."""
    if name_key(arm) not in map(name_key, table.names):
        raise InputError(
            f"{table.origin.name} has no column {arm!r} of arm names. Its header: "
            f"{listing(map(repr, table.names))}."
        )
    first = table.find(arm, "arm")
    named = [name for name in table.names if name and not name.startswith("Unnamed: ")]
    others = [position for name in named if (position := table.find(name, "feature")) != first]
    columns = [table.column(position) for position in (first, *others)]
    filled = pl.select(pl.any_horizontal(column.cells.is_not_null() for column in columns)).to_series()
    names, *columns = (
        column.keep(filled & columns[0].cells.ne_missing(table.names[first])) for column in columns
    )
    is_summary = names.cells.str.to_lowercase().str.strip_chars(" :").is_in(_SUMMARIES).fill_null(False)
    is_last_summary = is_summary.reverse().cum_min().reverse()
    names, *columns = (column.keep(~is_last_summary) for column in (names, *columns))
    if not len(names.cells):
        raise InputError(f"{table.origin.name} has no rows. Give it one for each arm.")
    if names.cells.has_nulls():
        names.refuse(names.cells.is_null(), "names no arm. Every row needs one.")
    if not (is_new := names.cells.is_first_distinct()).all():
        names.refuse(~is_new, "has a second row. Give each arm one.")
    return [names, *columns]


def _terms(column: Column, decimal: str | None) -> list[tuple[Term, NDArray[np.float64]]]:
    source, text = str(column.name), column.cells.str.to_lowercase()
    # Among words, "none" is a category like any other.
    is_blank = text.is_null() | text.is_in([blank for blank in BLANKS if blank != "none"])
    looks_numeric = (
        text.replace(WORDS).str.contains(r"^[+\-\u2212]?[0-9.,'\u2019\s]+(e[+-]?[0-9]+)?$") & ~is_blank
    )
    if looks_numeric.sum() > (~is_blank).sum() / 2:
        values = read_numbers(column, decimal).to_numpy()
        mean = float(np.nanmean(values))
        return [
            (Term(source, None, mean), np.nan_to_num(values, nan=mean)),
            (Term(source, "", mean), np.isnan(values) * 1.0),
        ]
    cells = ["" if blank else cell for cell, blank in zip(column.cells, is_blank, strict=True)]
    spellings = {name_key(cell): cell for cell in sorted(set(cells), reverse=True)}
    keys = np.array(list(map(name_key, cells)))
    if len(spellings) > MAX_COLUMNS or len(spellings) == len(cells) > 4:
        raise LimitError(
            f"{column.origin.name}: column {source!r} has {len(spellings):,} different words, so it is no "
            "category. Remove it, or turn it into numbers."
        )
    counts = Counter(keys.tolist())
    usual, *levels = sorted(counts, key=lambda key: (not key, -counts[key], key))
    return [(Term(source, spellings[key], spellings[usual]), (keys == key) * 1.0) for key in sorted(levels)]
