"""Bound the memory and estimate the time of the exact posterior, from a history alone."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.exact.paths import MAX_BITS, Layout
from tseetc.model.history import History
from tseetc.model.settings import Model

# Seconds on one ordinary core. They are fixed, so that every machine accepts and refuses the same logs.
_PER_CELL = 1.3e-9
_PER_ROW = 6e-8
_PER_KEY_FIELD = 2e-9
_PER_TERM = 1.2e-8
_PER_BLOCK = 1e-4

_COUNTLESS = 1e30  # Past any budget, yet finite.


class Cost(NamedTuple):
    """Both figures are infinite where the paths cannot be counted, or are too many for floating point.

    Attributes:
        gigabytes: A bound on the peak memory.
        seconds: The time, roughly, for the evidence, some thousands of draws and a forecast.
    """

    gigabytes: float
    seconds: float


def estimate_cost(model: Model, history: History) -> Cost:
    """What the exact posterior of this history would take. Answers in about a millisecond."""
    if not (model.is_conjugate and history.is_plain):
        return Cost(math.inf, math.inf)
    return cheapest_layout(model, history)[1]


def cheapest_layout(model: Model, history: History) -> tuple[Layout, Cost]:
    """The layout that needs least memory, and its cost."""
    commonest = int(np.bincount(history.outcomes, minlength=1).argmax())
    layouts = [Layout(model, pivot, rotations(model, history)) for pivot in (commonest, None)]
    return min(((layout, layout_cost(layout, history)) for layout in layouts), key=lambda pair: pair[1])


def rotations(model: Model, history: History) -> int:
    """How many paths each kept path can stand for, by symmetry."""
    return model.states if model.exchangeable and history.size and not len(history.restarts) else 1


def layout_cost(layout: Layout, history: History, known: int = 0) -> Cost:
    """The cost in one layout, given the table of the first ``known`` pulls."""
    states, rewards = layout.model.conjugate.emission.concentration.shape
    totals = np.bincount(history.outcomes, minlength=rewards).astype(float)
    if states == 1 or not history.size:
        terms = (rewards + 2) * totals @ (totals.cumsum() - totals + 1) + 4000 * totals.sum()
        return Cost(2e-7 * rewards * history.size, _PER_TERM * terms)
    if _bits(layout.model, history) > MAX_BITS:
        return Cost(math.inf, math.inf)
    with np.errstate(over="ignore"):
        rows, columns = table_bounds(layout, history, totals)
        done = history.rests[:known].sum() + known
        per_row = states * (_PER_ROW + _PER_KEY_FIELD * layout.key_size + _PER_CELL * columns)
        per_step = rows * per_row + states**2 * _PER_BLOCK / 2
        # A forecast takes one step more, and weighs the result once for each reward.
        growth = rows[-1] / rows[-2] if len(rows) > 1 else states
        box = np.prod(totals + 1)
        terms = (rewards + 2) * box * (history.size + 10) + len(rows) ** 3 / 4
        seconds = per_step[done:].sum() + (2 + (1 + rewards) * growth) * per_step[-1] + _PER_TERM * terms
        # A step holds the old table and the new, and an update may also hold the one that it began with.
        cells = (rows[-1] + states) * columns[-1] * (1 + growth)
        if 0 < done < len(rows) - 1:
            cells += rows[done - 1] * columns[done - 1]
        keys = rows[-1] * growth * (12 * layout.key_size + 100)
        lists = box * (16 * states + 96)
        return Cost(float(8 * cells + keys + lists) / 1e9 + 0.02, float(seconds))


def table_bounds(layout: Layout, history: History, totals: NDArray) -> tuple[NDArray, NDArray]:
    """Bounds on the rows and on the columns after each step, whatever the order of the outcomes."""
    states = layout.model.states
    ends = np.cumsum(history.rests + 1)
    length = np.arange(1, ends[-1] + 1)
    pulls = np.searchsorted(ends, length, side="right")
    arms = 1 + np.searchsorted(ends[history.restarts - 1], length)
    # Joining each arm's end to the next start closes the paths into a loop, whose counts are balanced.
    joins = np.minimum(float(states) ** (2 * arms), states * (2.0 * arms + 1) ** (states - 1))
    rows = _balanced_counts(states)[length] * joins / layout.rotations
    rests = length - pulls
    if layout.model.action_dependent:
        if states == 2:
            # Given one matrix's counts, the other's are a fixed net flow plus balanced counts.
            rows = _balanced_counts(states)[np.maximum(pulls, rests)] * joins / layout.rotations
        rows *= _splits(np.minimum(pulls, rests), states**2) * _splits(arms - 1, states)
    elif layout.pivot is not None or states > 2:
        unknown = states - (layout.pivot is None)
        fixed_by_rests = _splits(rests + arms - 1, states)
        rows *= np.minimum(_splits(pulls, unknown), fixed_by_rests)
    for reward in np.flatnonzero(totals):
        if states > 2 and reward != totals.argmax():
            rows *= _splits(np.minimum(totals[reward], pulls), states - 1)
    rows = np.minimum(rows, float(states) ** length / layout.rotations).clip(max=_COUNTLESS)
    grid = np.array(layout.grid(totals))
    axes = int(np.sum(grid > 1)) or 1
    return rows, np.minimum(grid.prod(), np.minimum((pulls / axes + 1) ** axes, 2.0**pulls))


def _bits(model: Model, history: History) -> float:
    """The logarithm of the largest number of weighted paths that a cell could hold."""
    initial = model.conjugate.initial[model.conjugate.initial > 0]
    length = history.rests.sum(dtype=float) + history.size
    return length * math.log2(model.states) + (len(history.restarts) + 1) * math.log2(
        initial.max() / initial.min()
    )


def _splits(count: NDArray, parts: int) -> NDArray:
    """The ways to write each count as an ordered sum of this many parts."""
    return np.prod(1 + count[:, None] / np.arange(1, parts), axis=1)


@functools.cache
def _balanced_counts(states: int) -> NDArray:
    """For each total, a bound on the count matrices in which every state is entered as often as it is left.

    Such a matrix is made of stays, of round trips between two states, and of a net flow, which is fixed by
    its signed size between each pair of states other than the first. With three states, that is a triangle.
    """
    flow = 3 if states == 3 else 1
    ways = np.zeros(MAX_BITS + 2)
    ways[0] = 1
    for _ in range(math.comb(states - 1, 2)):
        ways[flow:] += ways[:-flow].copy()
    for size in [1] * states + [2] * math.comb(states, 2) + [flow] * math.comb(states - 1, 2):
        for offset in range(size):
            ways[offset::size] = ways[offset::size].cumsum()
    return ways
