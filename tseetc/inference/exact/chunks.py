"""Work on a large table a few rows at a time, so that temporaries stay in the cache."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

_CHUNK_CELLS = 32_768


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Cover the rows of a table of this width."""
    size = max(1, _CHUNK_CELLS // width)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def draw_columns(
    rng: np.random.Generator, log_weights: Callable[[NDArray], NDArray], rows: NDArray, width: int
) -> NDArray:
    """Draw a column in each of ``rows``, of a table that ``log_weights`` gives some rows at a time."""
    distinct, which = np.unique(rows, return_inverse=True)
    levels = rng.random(len(rows))
    columns = np.zeros(len(rows), np.intp)
    for chunk in chunks(len(distinct), width):
        logs = log_weights(distinct[chunk])
        running = np.exp(logs - logs.max(-1, keepdims=True)).cumsum(-1)
        here = np.flatnonzero((which >= chunk.start) & (which < chunk.stop))
        row = which[here] - chunk.start
        # Complex numbers sort by real part first, so one search serves all the rows.
        ladder = (np.arange(len(logs))[:, None] + 1j * running).ravel()
        found = np.searchsorted(ladder, row + 1j * levels[here] * running[row, -1], side="right")
        columns[here] = found - row * width
    return columns
