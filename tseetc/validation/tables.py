"""A check's table as text, the same in a prompt, a terminal and a page."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

_FORMATS = {
    "shift": "+.2f",
    "spread": ".2f",
    "ess_bulk": ",.0f",
    "ess_tail": ",.0f",
    "min_ess": ",.0f",
    "mcse_mean": ".4f",
}


class Check(Protocol):
    """What the outcome of every check can show."""

    @property
    def verdict(self) -> str: ...

    def table(self) -> pd.DataFrame: ...

    def to_dict(self) -> dict[str, Any]: ...


def cells(table: pd.DataFrame) -> list[list[str]]:
    """Each row's entries, rounded for reading. What is missing is blank."""
    return [list(map(_cell, table.columns, row, strict=True)) for row in table.itertuples(index=False)]


def figure(value: float) -> str:
    return format(value, ",.2f" if abs(value) >= 10 else ".3f")


def as_text(check: Check) -> str:
    """The verdict, then the table."""
    table = check.table()
    text = pd.DataFrame(cells(table), columns=table.columns).to_string(index=False)
    return f"{check.verdict}\n\n{text}" if len(table) else check.verdict


def _cell(column: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        word = "yes" if value else "no"
        return word.upper() if value == (column == "surprising") else word  # bad news stands out
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    if column.split()[0] == "p":
        return f"{value:.2g}"
    return format(value, _FORMATS[column]) if column in _FORMATS else figure(value)
