"""Progress and the time left for long work: a bar on a terminal, and elsewhere a line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 30.0
_INNER_SECONDS = 3.0

_one_bar = threading.Lock()
_bars: list[Any] = []
_writes_lines = threading.Event()


def report_without_terminal() -> None:
    """From now on, work that takes over ``QUIET_SECONDS`` says so even where no bar can be drawn."""
    _writes_lines.set()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the work. Work inside other work shows only once it is slow."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _lines(description, total) if total and _writes_lines.is_set() else lambda amount: None
        return
    from rich.markup import escape

    with _bar() as (bar, is_outermost):
        task, start = bar.add_task(escape(description), total=total, visible=is_outermost), time.monotonic()
        try:
            yield lambda amount: bar.update(
                task, advance=amount, visible=is_outermost or time.monotonic() - start > _INNER_SECONDS
            )
        finally:
            bar.remove_task(task)


@contextmanager
def _bar() -> Iterator[tuple[Any, bool]]:
    from rich.console import Console
    from rich.progress import Progress

    with _one_bar:
        if is_outermost := not _bars:
            settings: dict[str, Any] = {
                "transient": True,
                "redirect_stdout": False,
                "speed_estimate_period": 600,
            }
            _bars.append(Progress(console=Console(stderr=True), **settings))
        bar = _bars[0]
    if not is_outermost:
        yield bar, False
        return
    try:
        with bar:
            yield bar, True
    finally:
        _bars.clear()


def _lines(description: str, total: float) -> Callable[[float], None]:
    start, done, quiet_until = time.monotonic(), 0.0, QUIET_SECONDS

    def advance(amount: float) -> None:
        nonlocal done, quiet_until
        done, seconds = done + amount, time.monotonic() - start
        if seconds > quiet_until and 0 < done < total:
            quiet_until, left = max(1.3 * seconds, seconds + QUIET_SECONDS), seconds * (total / done - 1)
            wait = f"{left:.0f} s" if left < 100 else f"{left / 60:.0f} min"
            print(f"{description}: {done / total:.0%} done, about {wait} left.", file=sys.stderr, flush=True)

    return advance
