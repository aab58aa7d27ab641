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
    def empty(arms: int, outcome_type: type = np.int64) -> "Record":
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

    def add_steps(self, start: int, arms: NDArray[np.int64], outcomes: NDArray) -> None:
        """Add consecutive steps from ``start``: the arms pulled and what they showed, ``[steps, pulls]``."""
        times = np.arange(start, start + len(arms)).repeat(arms.shape[1])
        self.add_rows(times, arms.ravel(), outcomes.ravel(), np.ones(arms.size, bool))

    def add_rows(self, times: NDArray, arms: NDArray, outcomes: NDArray, pulled: NDArray[np.bool_]) -> None:
        """Add observations in order of time. An outcome of NaN is a pull that showed nothing."""
        # NumPy sorts 16-bit integers in linear time.
        order = np.argsort(arms.astype(np.min_scalar_type(len(self._histories))), kind="stable")
        columns, counts, first = (times[order], outcomes[order], pulled[order]), np.bincount(arms), 0
        for arm in np.flatnonzero(counts).tolist():
            self._extend(arm, *(column[first : first + counts[arm]] for column in columns))
            first += counts[arm]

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
        self._histories[arm] = history._replace(
            times=rooms[0][:end], outcomes=rooms[1][:end], pulled=None if always_pulled else rooms[2][:end]
        )
