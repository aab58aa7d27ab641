"""One row ``floor + slack * Dirichlet`` of a matrix, given how often each of its entries was used.

Adding counts is not conjugate under the shift. But each use came from the floor or from the Dirichlet part,
and given how many came from the Dirichlet part, it is. Those numbers are summed out one entry at a time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tseetc.inference.exact.chunks import chunks, draw_columns
from tseetc.model.conjugate import ShiftedRows, log_dirichlet, log_sum


class _Entry(NamedTuple):
    """The sum over how many of one entry's uses fell on the Dirichlet part.

    A case is a distinct set of counts for this entry and the later ones.

    Attributes:
        case: The case of each set of counts that was asked for.
        own: The log terms of this entry, ``[count, share]``; ``own_row`` picks each case's.
        later: The log sum over the later entries, ``[later case, earlier shares, share]``;
            ``later_row`` picks each case's.
    """

    case: NDArray
    own: NDArray
    own_row: NDArray
    later: NDArray
    later_row: NDArray

    def log_terms(self, cells: NDArray) -> NDArray:
        """The terms of the sum at flat indices into ``[case, earlier shares]``."""
        case, earlier = np.divmod(cells, self.later.shape[1])
        return self.own[self.own_row[case]] + self.later[self.later_row[case], earlier]


def log_marginals(prior: ShiftedRows, counts: NDArray) -> NDArray:
    """The log prior mean of each row's entries raised to ``counts[case, state, entry]``."""
    result = np.empty(counts.shape[:2])
    for states in _alike(prior):
        result[:, states] = _sum_out(prior, states[0], [*np.moveaxis(counts[:, states], -1, 0)])[0]
    return result


def grid_log_marginals(prior: ShiftedRows, counts: Sequence[NDArray]) -> NDArray:
    """The same for every combination of one of each entry's ``counts``, as ``[state, combination]``."""
    result = np.empty((len(prior.floor), math.prod(map(len, counts))))
    axes = iter(np.ix_(*(options for options in counts if len(options) > 1)))
    grid = [next(axes) if len(options) > 1 else options for options in counts]
    for states in _alike(prior):
        result[states] = _sum_out(prior, states[0], grid)[0].ravel()
    return result


def draw_rows(rng: np.random.Generator, prior: ShiftedRows, counts: NDArray) -> NDArray:
    """Unshifted rows from their posterior, given ``counts[draw, state, entry]``."""
    shares = np.empty(counts.shape)
    for states in _alike(prior):
        flat = counts[:, states].reshape(-1, counts.shape[-1])
        earlier = np.zeros(len(flat), np.intp)
        for column, entry in enumerate(_sum_out(prior, states[0], [*flat.T])[1]):
            _, reach, width = entry.later.shape
            share = draw_columns(rng, entry.log_terms, entry.case * reach + earlier, width)
            shares[:, states, column] = share.reshape(-1, len(states))
            earlier += share
    return np.exp(log_dirichlet(rng, prior.concentration + shares))


def _alike(prior: ShiftedRows) -> list[list[int]]:
    """The states, grouped by their rows' prior, so that a group's sums are done once."""
    groups: dict[bytes, list[int]] = {}
    for state, row in enumerate(np.hstack(prior)):
        groups.setdefault(row.tobytes(), []).append(state)
    return list(groups.values())


def _sum_out(prior: ShiftedRows, state: int, counts: list[NDArray]) -> tuple[NDArray, list[_Entry]]:
    """Log marginals under one state's prior, and the sums that led to them. The entries' counts broadcast."""
    most = [int(entry.max()) for entry in counts]
    sums = -_log_rising(prior.concentration[state].sum(), sum(most))[None]
    case = np.zeros(1, np.intp)
    entries = []
    for column in reversed(range(len(most))):
        width = most[column] + 1
        cases, case = _number(case * width + counts[column])
        distinct, own_row = _number(cases % width)
        own = _own_terms(prior, state, column, distinct)
        entry = _Entry(case, own, own_row, sliding_window_view(sums, width, axis=1), cases // width)
        sums = np.empty((len(cases), entry.later.shape[1]))
        for chunk in chunks(sums.size, width):
            sums.ravel()[chunk] = log_sum(entry.log_terms(np.arange(chunk.start, chunk.stop)))
        entries.append(entry)
    return sums[case, 0], entries[::-1]


def _number(values: NDArray) -> tuple[NDArray, NDArray]:
    """``np.unique`` with its inverse, for small whole numbers, without sorting."""
    present = np.bincount(values.ravel()) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[values]


def _own_terms(prior: ShiftedRows, state: int, column: int, counts: NDArray) -> NDArray:
    """log [C(count, share) floor^(count - share) slack^share Gamma(alpha + share) / Gamma(alpha)]."""
    share = np.arange(counts.max() + 1)
    floored = counts[:, None] - share
    log_factorial = _log_rising(1.0, share[-1])
    with np.errstate(divide="ignore"):
        per_use = np.full(share[-1], np.log(prior.floor[state, 0]))
    floor_terms = np.append(0.0, per_use * share[1:]) - log_factorial
    share_terms = _log_rising(prior.concentration[state, column], share[-1]) - log_factorial
    share_terms += share * np.log(prior.slack[state, 0])
    return np.where(floored >= 0, log_factorial[counts, None] + floor_terms[floored] + share_terms, -np.inf)


def _log_rising(start: float, most: int) -> NDArray:
    """log [start (start + 1) ... (start + n - 1)] for each n up to ``most``."""
    logs = np.log(start + np.arange(most))
    return np.append(0.0, logs.cumsum(dtype=np.longdouble)).astype(float)
