"""Each arm's history as it grows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tseetc.model.history import History


class Record:
    """The pulls so far. Adding costs no more as it grows, and a history once handed out never changes."""

    def __init__(self, arms: int, dtype: type = np.int64) -> None:
        """``dtype`` is that of the outcomes. They lie beside the times, as the bits of an int64."""
        self._dtype = dtype
        self._rooms = [np.empty((2, 0), np.int64) for _ in range(arms)]
        self._sizes = [0] * arms

    @property
    def histories(self) -> Sequence[History]:
        return [
            History(room[0, :size], room[1, :size].view(self._dtype))
            for room, size in zip(self._rooms, self._sizes, strict=True)
        ]

    def add(self, arm: int, times: NDArray[np.int64], outcomes: NDArray) -> None:
        """Add pulls of one arm, at ascending times after all its others."""
        room, size = self._rooms[arm], self._sizes[arm]
        end = size + len(times)
        if end > room.shape[1]:
            self._rooms[arm] = room = np.concatenate([room[:, :size], np.empty((2, end), np.int64)], axis=1)
        room[0, size:end], room[1].view(self._dtype)[size:end] = times, outcomes
        self._sizes[arm] = end

    def add_steps(self, start: int, arms: NDArray[np.int64], outcomes: NDArray) -> None:
        """Add consecutive steps from ``start``: the arms pulled and what they showed, ``[steps, pulls]``."""
        pulled = arms.ravel()
        # NumPy sorts 16-bit integers in linear time.
        order = np.argsort(pulled.astype(np.min_scalar_type(len(self._sizes))), kind="stable")
        times, shown = start + order // arms.shape[1], outcomes.ravel()[order]
        first = 0
        for arm, count in enumerate(np.bincount(pulled).tolist()):
            if count:
                self.add(arm, times[first : first + count], shown[first : first + count])
                first += count
