"""The posterior of one arm as a mixture: its evidence, forecasts, draws and components."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import LimitError, require_count
from tseetc.inference.exact.chunks import chunks, draw_columns
from tseetc.inference.exact.paths import PathCounts, advance, steps
from tseetc.inference.exact.shifted import draw_rows
from tseetc.inference.exact.weights import Weights
from tseetc.model.arm import Arm
from tseetc.model.conjugate import log_sum
from tseetc.model.history import History

MAX_LISTED = 5_000_000


class Components(NamedTuple):
    """Components of the mixture, heaviest first. Each is the prior, updated by known counts.

    Attributes:
        weight: The posterior probability of each.
        last_state: The state at the last pull.
        transition: How often each move was made, ``[component, from, to]``.
        emission: How often each state showed each reward, ``[component, state, reward]``.
        transition_when_pulled: The moves after a pull, where the model keeps them apart.
    """

    weight: NDArray
    last_state: NDArray
    transition: NDArray
    emission: NDArray
    transition_when_pulled: NDArray | None = None


class Mixture:
    """The exact posterior given a history. It is weighed when first asked a question."""

    def __init__(self, history: History, table: PathCounts) -> None:
        self.history, self.table, self.model = history, table, table.layout.model

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the history."""
        return float(log_sum(self._row_logs)) if self.history.size else 0.0

    @cached_property
    def size(self) -> int:
        """The number of components."""
        return int(sum(map(np.count_nonzero, self.table.paths))) * self.table.layout.rotations

    def forecast(self, time: int) -> NDArray[np.float64]:
        """The probability of each reward at a later time: the evidence with it, over the evidence without."""
        table = self.table
        if self.model.states > 1:
            ahead = steps(with_pull(self.history, time), self.history.size)
            table = reduce(advance, (step._replace(outcome=None) for step in ahead), table)
        weights = Weights(table)
        logs = np.array([log_sum(weights.row_logs(outcome)) for outcome in range(len(table.totals))])
        return np.exp(logs - log_sum(logs))

    def sample(self, rng: np.random.Generator, draws: int) -> Arm:
        """Independent draws: pick a component, then each row of each matrix given its counts."""
        weights, prior = self._weights, self.model.conjugate
        chances = np.exp(self._row_logs - self._row_logs.max())
        rows = rng.choice(len(chances), draws, p=chances / chances.sum())
        columns = draw_columns(rng, weights.cell_logs, rows, len(weights.column_index))
        counts = self._rotate(weights.counts(rows, columns), rng.integers(self._rotations, size=draws))
        return prior.shift({name: draw_rows(rng, prior.matrices[name], counts[name]) for name in counts})

    def components(self, heaviest: int | None = None) -> Components:
        """Every component, or only the heaviest few."""
        if heaviest is not None:
            require_count("heaviest", heaviest)
        listed = min(self.size, heaviest or self.size)
        if listed > MAX_LISTED:
            raise LimitError(
                f"The mixture has {self.size:,} components, and at most {MAX_LISTED:,} can be listed. "
                "Ask for fewer, as in components(heaviest=100)."
            )
        cells, logs = self._heaviest_cells(-(-listed // self._rotations))
        kept, turns = np.divmod(np.arange(listed), self._rotations)
        rows, columns = np.divmod(cells[kept], len(self._weights.column_index))
        last_state = np.searchsorted(self._weights.starts, rows, side="right") - 1
        return Components(
            np.exp(logs[kept] - log_sum(self._row_logs)) / self._rotations,
            (last_state + turns) % self.model.states,
            **self._rotate(self._weights.counts(rows, columns), turns),
        )

    @cached_property
    def _weights(self) -> Weights:
        return Weights(self.table)

    @cached_property
    def _row_logs(self) -> NDArray:
        return self._weights.row_logs()

    @property
    def _rotations(self) -> int:
        return self.table.layout.rotations

    def _rotate(self, counts: dict[str, NDArray], turns: NDArray) -> dict[str, NDArray]:
        """The counts of the same paths with ``turns`` added to every state."""
        states = self.model.states
        order = (np.arange(states) - turns[:, None]) % states
        rotated = Arm(initial=order, **counts).relabel(order)
        return {name: getattr(rotated, name) for name in counts}

    def _heaviest_cells(self, count: int) -> tuple[NDArray, NDArray]:
        """Flat indices and log weights, in descending order of weight."""
        width = len(self._weights.column_index)
        cells, logs = np.zeros(0, np.intp), np.zeros(0)
        for chunk in chunks(len(self._row_logs), width // 32 + 1):
            found = self._weights.cell_logs(np.arange(chunk.start, chunk.stop)).ravel()
            heavy = np.flatnonzero(found > (logs[-1] if len(logs) == count else -np.inf))
            cells, logs = np.append(cells, heavy + chunk.start * width), np.append(logs, found[heavy])
            order = np.argsort(-logs, kind="stable")[:count]
            cells, logs = cells[order], logs[order]
        return cells, logs


def with_pull(history: History, time: int) -> History:
    """The history with one more pull of its last arm. The outcome is a placeholder."""
    return history._replace(times=np.append(history.times, time), outcomes=np.append(history.outcomes, 0))
