"""Count the hidden paths that share each set of transition and emission counts, one step at a time.

The counts are split between the rows and the columns of a table. Rows are listed and merged by sorting, since
few of the conceivable transition counts occur. Columns form a grid, on which a step only adds and shifts.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.exact.chunks import chunks
from tseetc.model.history import History
from tseetc.model.settings import Model

# Counting in units this small lets path counts span 2**1500 and leaves room to weigh them.
UNIT = 2.0**-500
MAX_BITS = 1500


class Layout(NamedTuple):
    """Where a table keeps each count.

    A row's key holds the transition counts and the emission counts of the middle states. The columns hold
    the last state's emission counts. Those of state 0 are what remains of the totals.

    Attributes:
        pivot: A reward with no column axis. The key then holds the last state's number of pulls, from which
            that reward's count follows. It saves an axis where the transition counts all but fix that number.
        rotations: The number of states if only paths from state 0 are kept, to stand for all; otherwise 1.
    """

    model: Model
    pivot: int | None
    rotations: int

    @property
    def moves(self) -> list[str]:
        """The transition matrices that the key counts for, in order."""
        return [name for name in self.model.conjugate.matrices if name != "emission"]

    @property
    def key_size(self) -> int:
        states, rewards = self.model.conjugate.emission.concentration.shape
        return len(self.moves) * states**2 + max(states - 2, 0) * rewards + 1

    def fields(self, keys: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Views of keys: ``[row, matrix, from, to]``, ``[row, middle state, reward]`` and the pulls."""
        states, rewards = self.model.conjugate.emission.concentration.shape
        split = len(self.moves) * states**2
        return (
            keys[:, :split].reshape(len(keys), len(self.moves), states, states),
            keys[:, split:-1].reshape(len(keys), max(states - 2, 0), rewards),
            keys[:, -1],
        )

    def grid(self, totals: NDArray) -> tuple[int, ...]:
        """The shape of the columns, given how often each reward has been seen."""
        axes = [self.model.states > 1 and reward != self.pivot for reward in range(len(totals))]
        return tuple(np.where(axes, totals + 1, 1).tolist())


class PathCounts(NamedTuple):
    """The paths so far, in one block for each state that a path can end in.

    Attributes:
        totals: How often each reward has been seen.
        keys: For each block, ``[row, field]``, in ascending order.
        paths: For each block, ``[row + 1, column]``: the number of paths, times their weight under the
            initial distribution, in multiples of ``exp(log_unit)``. The extra row holds zeros.
    """

    layout: Layout
    totals: NDArray
    keys: tuple[NDArray, ...]
    paths: tuple[NDArray, ...]
    log_unit: float

    @staticmethod
    def empty(layout: Layout) -> PathCounts:
        """The table of the one path of no steps."""
        states, rewards = layout.model.conjugate.emission.concentration.shape
        rows = [1] + [0] * (states - 1)
        keys = tuple(np.zeros((count, layout.key_size), np.uint16) for count in rows)
        paths = tuple(np.array([[UNIT]] * count + [[0.0]]) for count in rows)
        return PathCounts(layout, np.zeros(rewards, np.intp), keys, paths, -math.log(UNIT))


class Step(NamedTuple):
    """How paths arrive at one time, and what is seen there.

    Attributes:
        move: The index of the transition matrix, or None where an arm starts.
        outcome: None where the arm rests.
    """

    move: int | None
    outcome: int | None


def steps(history: History, start: int) -> Iterator[Step]:
    """The steps that lead to each pull from position ``start`` on."""
    rests, firsts = history.rests, {0, *history.restarts.tolist()}
    for pull in range(start, history.size):
        move = None if pull in firsts else -1
        for _ in range(rests[pull]):
            yield Step(move, None)
            move = 0
        yield Step(move, int(history.outcomes[pull]))


def advance(table: PathCounts, step: Step) -> PathCounts:
    """Lengthen every path by one step, in every way."""
    layout, states = table.layout, range(table.layout.model.states)
    totals = table.totals + (np.arange(len(table.totals)) == step.outcome)
    weights, log_unit = np.ones(len(states)), table.log_unit
    if step.move is None:
        initial = layout.model.conjugate.initial if layout.rotations == 1 else np.eye(len(states))[0]
        least = initial[initial > 0].min()
        weights, log_unit = initial / least, log_unit + math.log(least)
    blocks = [_arrive(table, step, state, weights[state], layout.grid(totals)) for state in states]
    keys, paths = zip(*blocks, strict=True)
    return PathCounts(layout, totals, keys, paths, log_unit)


def _arrive(
    table: PathCounts, step: Step, state: int, weight: float, grid: tuple[int, ...]
) -> tuple[NDArray, NDArray]:
    """The block of the paths that now end in ``state``."""
    if weight == 0:
        return table.keys[0][:0], np.zeros((1, math.prod(grid)))
    keys, sources = _merge([*map(np.add, table.keys, _increments(table.layout, step, state), strict=True)])
    old_grid = table.layout.grid(table.totals)
    counted = state == len(table.keys) - 1
    place = [slice(-size, None) if counted else slice(size) for size in old_grid]
    # Axes of one cell are dropped, since there can be more rewards than an array can have axes.
    axes = [axis for axis, size in enumerate(grid) if size > 1]
    paths = np.zeros((len(keys) + 1, math.prod(grid)))
    target = paths.reshape(-1, *(grid[axis] for axis in axes))[(slice(-1), *(place[axis] for axis in axes))]
    for chunk in chunks(len(keys), paths.shape[1]):
        first, *others = (old.take(rows[chunk], 0) for old, rows in zip(table.paths, sources, strict=True))
        for other in others:
            first += other
        target[chunk] = first.reshape(-1, *target.shape[1:])
    if weight != 1:
        paths *= weight
    return keys, paths


def _increments(layout: Layout, step: Step, state: int) -> NDArray:
    """What a step to ``state`` adds to the key of a path, from each state."""
    states = layout.model.states
    increments = np.zeros((states, layout.key_size), np.uint16)
    moves, middle, pulls = layout.fields(increments)
    if step.move is not None:
        moves[:, step.move, :, state] = np.eye(states)
    if step.outcome is not None and state == states - 1:
        pulls[:] = layout.pivot is not None
    elif step.outcome is not None and state > 0:
        middle[:, state - 1, step.outcome] = 1
    return increments


def distinct_rows(keys: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct rows in ascending order, and the place of each row among them."""
    # As big-endian strings, rows sort in order, and a stable sort merges ascending runs in linear time.
    strings = np.ascontiguousarray(keys, ">u2").view(f"S{2 * keys.shape[1]}")[:, 0]
    _, first, place = np.unique(strings, return_index=True, return_inverse=True)
    return keys.take(first, 0), place


def _merge(blocks: list[NDArray]) -> tuple[NDArray, NDArray]:
    """The union of sets of keys, and where each set has each key: -1, the row of zeros, where it does not."""
    keys, place = distinct_rows(np.concatenate(blocks))
    sources = np.full((len(blocks), len(keys)), -1)
    start = 0
    for source, block in zip(sources, blocks, strict=True):
        source[place[start : start + len(block)]] = np.arange(len(block))
        start += len(block)
    return keys, sources
