"""When TSEETC explores, and which arms it then pulls."""

from bisect import bisect_right
from math import ceil, isqrt, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Task
from tseetc.model.arm import AnyArray
from tseetc.model.history import History

PULLS_AN_ARM = 7

# The steps of each six that a block lends to the next arm: A A B A B B gives both rests of 0, 1 and 2 steps.
_LENT_STEPS = 0b110100


class Phase(NamedTuple):
    """One episode's exploration, as compiled code takes it. Episodes are counted from 0."""

    episode: AnyArray
    start: AnyArray
    length: AnyArray
    pulls: AnyArray

    def turns(self, time: AnyArray, arms: int, short_rests: bool) -> AnyArray:
        """How far each arm is from its turn; the ``pulls`` nearest are pulled.

        Arms take their turns in blocks, since alternating would show only powers of the transition.
        """
        blocks, step = -(-arms // self.pulls), time - self.start
        block = step * blocks // self.length
        # Where the steps do not divide evenly, the arms take turns at being short of them.
        block += self.episode * (self.length % blocks > 0)
        if short_rests:
            block += (_LENT_STEPS >> (step + self.episode) % 6) & 1
        return (np.arange(arms) - block * self.pulls) % arms


class Schedule(NamedTuple):
    """Episode k, from 0, lasts ``max(first + k, explore)`` steps and starts by exploring."""

    first: int
    explore: int
    pulls: int

    @staticmethod
    def of(task: Task, first: int | None, explore: int | None) -> Schedule:
        first = first or ceil((sqrt(task.horizon or 0) + 1) / 2)
        return Schedule(first, explore or min(PULLS_AN_ARM * ceil(task.arms / task.pulls), first), task.pulls)

    def start(self, episode: AnyArray) -> AnyArray:
        """The first step of an episode, t_k on the slides."""
        stretched = np.minimum(episode, max(self.explore - self.first, 0))
        grown = episode - stretched
        return stretched * self.explore + grown * max(self.first, self.explore) + grown * (grown - 1) // 2

    def next_phase(self, time: int) -> Phase:
        """The first exploration that is not over at ``time``."""
        most = isqrt(2 * time) + 2
        episode = bisect_right(range(most), time - self.explore, key=self.start)
        return Phase(*np.array([episode, self.start(episode), self.explore, self.pulls]))

    def explored(self, history: History, time: int) -> History:
        """The pulls that fell in an exploration that is over at ``time``."""
        starts = self.start(np.arange(self.next_phase(time).episode))
        kept = _ranges(history.times.searchsorted(starts), history.times.searchsorted(starts + self.explore))
        return History(history.times[kept], history.outcomes[kept], starts=history.starts)

    def foreseen(self, task: Task, horizon: int) -> list[History]:
        """The times of every exploring pull that will be learnt from, for each arm, with outcomes of 0."""
        episodes = np.arange(self.next_phase(horizon - 1).episode)[:, None, None]
        phases = Phase(episodes, self.start(episodes), self.explore, self.pulls)
        times = phases.start + np.arange(self.explore)[:, None]
        pulled = phases.turns(times, task.arms, task.model.action_dependent) < self.pulls
        each = [times[..., 0][pulled[..., arm]] for arm in range(task.arms)]
        return [History(times, np.zeros_like(times)) for times in each]


def _ranges(first: NDArray[np.int64], end: NDArray[np.int64]) -> NDArray[np.int64]:
    """``arange(first[i], end[i])`` for every ``i``, laid end to end."""
    sizes = end - first
    return np.arange(sizes.sum()) + np.repeat(end - sizes.cumsum(), sizes)
