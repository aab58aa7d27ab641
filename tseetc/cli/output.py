"""What commands print. Markup is off throughout, so that names from a user's file stay text."""

import io
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

_WIDEST_NAME = 24

# Only a terminal has an edge to wrap at.
console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400)
messages = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


class _Pipe(io.FileIO):
    """Drops what is written once its reader has gone."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def unfailing(stream: TextIO) -> TextIO:
    """A process's own stream, made to take any character and to outlast a reader such as ``head``.

    A command prints before it saves, so an error in printing would lose its files and its exit status.
    """
    if stream not in (sys.__stdout__, sys.__stderr__) or not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


def print_json(value: Any) -> None:
    """Print strict JSON: arrays as lists, and null for a figure that is not finite."""
    print(json.dumps(_plain(value), indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print a table whose first column holds names and whose others hold figures."""
    table = Table(
        title=title and shortened(title, 100),
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for index, column in enumerate(columns):
        table.add_column(column, justify="right" if index else "left", overflow="fold", no_wrap=not index)
    for row in rows:
        name, *figures = map(str, row)
        table.add_row(shortened(name, _WIDEST_NAME + 16), *figures)
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def figure_or_dash(value: float, style: str) -> str:
    """A number for a table, or a dash where there is none, as for the error of a single run."""
    return "-" if math.isnan(value) else format(value, style)


def significant(value: float, digits: int = 3) -> str:
    """A number to so many digits, or to the nearest whole one where that has more."""
    return f"{value:,.0f}" if 10 ** (digits - 1) - 0.05 <= abs(value) < 1e9 else f"{value:#.{digits}g}"


def shortened(name: str, width: int = _WIDEST_NAME) -> str:
    """A long name without its middle, so that it leaves room for the figures."""
    return name if len(name) <= width else f"{name[: width - 11]}...{name[-8:]}"


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
