"""Weigh a table of paths by the prior: a cell's paths, times the marginal likelihood of its counts."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.exact.chunks import chunks
from tseetc.inference.exact.paths import PathCounts, distinct_rows
from tseetc.inference.exact.shifted import grid_log_marginals, log_marginals
from tseetc.model.conjugate import log_sum

# A factor of exp(-_BAND) leaves the smallest path count a normal floating-point number.
_BAND = 350.0


class Weights:
    """The unnormalised log posterior weights of a table's cells. Rows are numbered across its blocks.

    A state's emission counts are handled as one index into the list of all the counts that it could have.
    Such indices add as counts do, so a cell's index is a part from its row plus a part from its column.
    """

    def __init__(self, table: PathCounts) -> None:
        self.table, self.prior = table, table.layout.model.conjugate
        self.moves, middle, pulls = table.layout.fields(np.concatenate(table.keys))
        self.starts = np.cumsum([0, *map(len, table.keys)])
        # A lone state has only one set of counts that it could have.
        self.box = table.totals + 1 if len(table.keys) > 1 else np.ones_like(table.totals)
        self.strides = strides = np.cumprod(self.box[::-1])[::-1] // self.box
        pivot_stride = 0 if table.layout.pivot is None else strides[table.layout.pivot]
        self.column_index = np.zeros(1, np.intp)
        for size, stride in zip(table.layout.grid(table.totals), strides - pivot_stride, strict=True):
            self.column_index = np.add.outer(self.column_index, np.arange(size) * stride).ravel()
        # Rows that agree on the emission counts form a group, whose emission terms are computed once.
        groups, self.group = distinct_rows(np.column_stack([middle.reshape(len(pulls), -1), pulls]))
        self.middle_index = groups[:, :-1].reshape(len(groups), *middle.shape[1:]) @ strides
        self.last_index = groups[:, -1].astype(np.intp) * pivot_stride

    @cached_property
    def move_logs(self) -> NDArray:
        """The log marginal likelihood of each row's transition counts, with the table's unit."""
        priors = [self.prior.matrices[name] for name in self.table.layout.moves]
        logs = [log_marginals(prior, self.moves[:, index]).sum(1) for index, prior in enumerate(priors)]
        return np.sum(logs, 0) + self.table.log_unit

    @cached_property
    def emission_logs(self) -> NDArray:
        """The log marginal likelihood of the emission counts, ``[state, index]``."""
        return self._emission_logs(None)

    def row_logs(self, outcome: int | None = None) -> NDArray:
        """The total weight of each row; with an outcome, also of the paths' last state showing it."""
        final = self.emission_logs if outcome is None else self._emission_logs(outcome)
        plain, states = self.emission_logs, range(len(self.table.keys))
        blocks = [self._block_logs(s, [*plain[:s], final[s], *plain[s + 1 :]]) for s in states]
        return np.concatenate(blocks) + self.move_logs

    def cell_logs(self, rows: NDArray) -> NDArray:
        """The weights of these rows' cells, ``[row, column]``. The rows must ascend."""
        parts = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        paths = [
            block[part - start]
            for block, part, start in zip(self.table.paths, parts, self.starts, strict=False)
        ]
        with np.errstate(divide="ignore"):
            logs = np.log(np.concatenate(paths))
        return logs + self._emission_terms(self.group[rows], self.emission_logs) + self.move_logs[rows, None]

    def counts(self, rows: NDArray, columns: NDArray) -> dict[str, NDArray]:
        """The counts that cells stand for, by the name of the matrix."""
        indices = np.stack(self._indices(self.group[rows], self.column_index[columns]), axis=1)
        emission = indices[..., None] // self.strides % self.box + self.table.totals + 1 - self.box
        moves = self.moves[rows].swapaxes(0, 1).astype(np.intp)
        return dict(zip(self.table.layout.moves, moves, strict=True), emission=emission)

    def _emission_logs(self, outcome: int | None) -> NDArray:
        most = self.table.totals + (np.arange(len(self.box)) == outcome)
        return grid_log_marginals(
            self.prior.emission, [*map(np.arange, most + 1 - self.box, most + 1, strict=True)]
        )

    def _indices(self, groups: NDArray, column_index: NDArray) -> list[NDArray]:
        """Each state's emission index. State 0 has what the others leave."""
        others = [*np.moveaxis(self.middle_index[groups], -1, 0), self.last_index[groups] + column_index]
        return [np.asarray(self.box.prod() - 1 - sum(others)), *others][: len(self.table.keys)]

    def _emission_terms(self, groups: NDArray, logs: Iterable[NDArray]) -> NDArray:
        # An index can be out of range only in a cell that holds no paths.
        indices = self._indices(groups[:, None], self.column_index)
        return np.asarray(sum(row.take(index, mode="clip") for row, index in zip(logs, indices, strict=True)))

    def _block_logs(self, state: int, emission_logs: list[NDArray]) -> NDArray:
        paths, group = self.table.paths[state], self.group[self.starts[state] : self.starts[state + 1]]
        order, result = np.argsort(group, kind="stable"), np.empty(len(group))
        for chunk in chunks(len(group), paths.shape[1] // 4 + 1):
            rows = order[chunk]
            groups, which = np.unique(group[rows], return_inverse=True)
            result[rows] = _log_dots(paths.take(rows, 0), self._emission_terms(groups, emission_logs), which)
        return result


def _log_dots(paths: NDArray, logs: NDArray, which: NDArray) -> NDArray:
    """log sum(paths * exp(logs[which])) for each row, in bands of ``logs`` too narrow to underflow."""
    top = logs.max()
    band = ((top - logs) * (1 / _BAND)).astype(np.intp)
    factors = np.exp(logs - top + band * _BAND)
    bands = np.arange(band.max() + 1)
    dots = [np.vecdot(paths, (factors * (band == level)).take(which, 0)) for level in bands]
    with np.errstate(divide="ignore"):
        return top + log_sum(np.log(dots).T - bands * _BAND)
