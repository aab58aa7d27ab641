"""Each arm's history as it grows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tseetc.model.history import History


class Record:
    """What has been seen so far. Adding costs no more as it grows, and a history handed out never changes."""

    def __init__(self, histories: Sequence[History]) -> None:
        self._histories = list(histories)
        self._rooms: dict[int, list[NDArray]] = {}  # Arrays with room to spare, which the histories view.
        self._waiting: list[tuple[int, int, float, bool]] = []

    @staticmethod
    def empty(arms: int, outcome_type: type = np.int64) -> Record:
        return Record([History(np.zeros(0, np.int64), np.zeros(0, outcome_type))] * arms)

    @property
    def histories(self) -> Sequence[History]:
        if self._waiting:
            rows, self._waiting = self._waiting, []
            self.add_rows(*map(np.array, zip(*rows, strict=True)))
        return self._histories.copy()

    def add_row(self, time: int, arm: int, outcome: float, pulled: bool = True) -> None:
        """Add one observation, after all the others of its arm. It waits until the histories are read."""
        self._waiting.append((time, arm, outcome, pulled))

    def add_steps(self, start: int, arms: NDArray[np.int64], outcomes: NDArray, of_all: bool = False) -> None:
        """Add consecutive steps from ``start``: the arms pulled, ``[steps, pulls]``, and what they showed.

        With ``of_all``, the outcomes are of every arm.
        """
        times, pulled = (
            np.arange(start, start + len(arms)).repeat(outcomes.shape[1]),
            np.full(outcomes.shape, not of_all),
        )
        if of_all:
            np.put_along_axis(pulled, arms, True, 1)
            arms = np.tile(np.arange(outcomes.shape[1]), (len(arms), 1))
        self.add_rows(times, arms.ravel(), outcomes.ravel(), pulled.ravel())

    def add_rows(self, times: NDArray, arms: NDArray, outcomes: NDArray, pulled: NDArray[np.bool_]) -> None:
        """Add observations in order of time. An outcome of NaN is a pull that showed nothing."""
        # NumPy sorts 16-bit integers in linear time.
        order = np.argsort(arms.astype(np.min_scalar_type(len(self._histories))), kind="stable")
        columns, counts, first = (times[order], outcomes[order], pulled[order]), np.bincount(arms), 0
        for arm, count in zip(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist(), strict=True):
            self._extend(arm, *(column[first : first + count] for column in columns))
            first += count

    def replace_step(self, arm: int, time: int, rows: Sequence[tuple[float, bool]]) -> None:
        """Put these outcomes, each with whether it was a pull, in place of what one arm has at any step."""
        history = self.histories[arm]
        first, last = history.times.searchsorted([time, time + 1]).tolist()
        columns = [np.full(len(rows), time), *map(np.array, zip(*rows, strict=True))]
        if first < history.size:
            later = history.times, history.outcomes, history.was_pulled
            columns = [np.append(new, old[last:]) for new, old in zip(columns, later, strict=True)]
            self._histories[arm] = history.head(first)
            self._rooms.pop(arm, None)
        self._extend(arm, *columns)

    def _extend(self, arm: int, times: NDArray, outcomes: NDArray, pulled: NDArray[np.bool_]) -> None:
        history, rooms = self._histories[arm], self._rooms.get(arm)
        size, end, kind = history.size, history.size + len(times), history.outcomes.dtype
        if kind != outcomes.dtype and np.any(outcomes % 1 != 0):
            kind = outcomes.dtype
        if rooms is None or end > len(rooms[0]) or kind != rooms[1].dtype:
            columns = history.times, history.outcomes.astype(kind), history.was_pulled
            rooms = self._rooms[arm] = [np.append(each, np.empty(end, each.dtype)) for each in columns]
        rooms[0][size:end], rooms[1][size:end], rooms[2][size:end] = times, outcomes, pulled
        always_pulled = history.pulled is None and pulled.all()
        starts = history.starts if history.starts is None or size else times[:1]
        self._histories[arm] = History(
            rooms[0][:end],
            rooms[1][:end],
            history.restarts,
            None if always_pulled else rooms[2][:end],
            starts,
        )
