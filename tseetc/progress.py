"""Progress and the time left for long work: a bar on a terminal, and elsewhere a line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

QUIET_SECONDS = 30.0
_SLOW_SECONDS = 3.0

_one_bar = threading.Lock()
_bars: list[Any] = []
_writes_lines = threading.Event()


@contextmanager
def report_without_terminal() -> Iterator[None]:
    """Inside it, work that takes over ``QUIET_SECONDS`` says so even where no bar can be drawn."""
    _writes_lines.set()
    try:
        yield
    finally:
        _writes_lines.clear()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the work. On a terminal, work inside other work gets a further row."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _lines(description, total) if total and _writes_lines.is_set() else lambda amount: None
        return
    from rich.markup import escape

    with _bar() as bar:
        task = bar.add_task(escape(description), total=total)
        try:
            yield lambda amount: bar.advance(task, amount)
        finally:
            bar.remove_task(task)


@contextmanager
def progress_if_slow(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """The same for work that is mostly over at once. After a few seconds it shows what is left of it."""
    start, lock, shown = time.monotonic(), threading.Lock(), list[Callable[[float], None]]()

    def advance(amount: float) -> None:
        nonlocal total
        with lock:
            total -= amount
            if shown:
                shown[0](amount)
            elif time.monotonic() - start > _SLOW_SECONDS and total > 0:
                shown.append(stack.enter_context(progress(description, total)))

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar() -> Iterator[Any]:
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
        yield bar
        return
    try:
        with bar:
            yield bar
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
