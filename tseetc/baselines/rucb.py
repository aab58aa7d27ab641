"""Restless UCB (Liu, Liu and Zhao 2010): ever longer epochs, so that switching arms costs ever less."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.exploration import Phase
from tseetc.baselines.tallies import Columns, tally_histories, upper_bounds
from tseetc.errors import require_number
from tseetc.model.arm import AnyArray
from tseetc.model.history import History

GROWTH = 4


class Epoch(NamedTuple):
    """The steps of one epoch, and the indices that rank the arms throughout it unless it explores."""

    steps: Phase
    explores: AnyArray
    indices: AnyArray


@dataclass(frozen=True)
class RUCB(Agent):
    """Alternate epochs that pull every arm in turn with epochs that stay on the arms of highest index.

    The nth exploration epoch pulls each arm ``4**(n - 1)`` times. The nth exploitation epoch lasts
    ``2 * 4**(n - 1)`` steps.

    Attributes:
        exploration: D in the source. Explore unless each arm has been explored over ``D log(time)`` times.
        confidence: L in the source. The index is ``mean + sqrt(L log(time) / pulls)``, for rewards in [0, 1].
    """

    exploration: float = 20.0
    confidence: float = 0.01

    def __post_init__(self) -> None:
        require_number("exploration", self.exploration)
        require_number("confidence", self.confidence)

    def init(self, task: Task) -> Mind:
        return self.replan(task, Mind(), [History.of()] * task.arms, 0)

    @staticmethod
    def act(
        plan: Epoch, state: tuple[()], time: Int[Array, ""], noise: Float[Array, ""], bonus: AnyArray
    ) -> Float[Array, " arms"]:
        return jnp.where(plan.explores, -plan.steps.turns(time, len(plan.indices), False), plan.indices)

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        start, length, explores = self._epoch_at(task, time)
        allowance = self.confidence * math.log(time + 1)
        bounds = upper_bounds(tally_histories(task, histories), Columns.of(task), allowance)
        # Ranks, so that a tie is broken once for the whole epoch.
        ranks = np.lexsort((task.rng(time).random(task.arms), bounds)).argsort()
        steps = Phase(*np.array([0, start, length, task.pulls]))
        return mind._replace(plan=Epoch(steps, np.bool_(explores), ranks), replan_at=start + length)

    def _epoch_at(self, task: Task, time: int) -> tuple[int, int, bool]:
        """The start and the length of the epoch that holds ``time``, and whether it explores."""
        start = explored = 0
        block, stay = 1, 2
        while True:
            explores = explored <= self.exploration * math.log(start + 1)
            if explores:
                length = block * math.ceil(task.arms / task.pulls)
                explored, block = explored + block, block * GROWTH
            else:
                length, stay = stay, stay * GROWTH
            if time < start + length:
                return start, length, explores
            start += length
