"""Sliding-window UCB (Garivier and Moulines 2011): upper confidence bounds from the latest steps alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tseetc.agents.base import Agent, Mind, Task
from tseetc.baselines.tallies import Columns, tally_histories, upper_bounds
from tseetc.errors import require_count, require_number
from tseetc.model.arm import AnyArray
from tseetc.model.beliefs import RESTED
from tseetc.model.history import History

MAX_ENTRIES = 100_000_000


class Settings(NamedTuple):
    columns: Columns
    confidence: AnyArray


class Window(NamedTuple):
    """The outcomes of the latest steps, ``[time % window, arm]``, and their tallies.

    The oldest step is also kept apart: reading it just before it is overwritten makes XLA copy the window.
    """

    outcomes: AnyArray
    tallies: AnyArray
    oldest: AnyArray


@dataclass(frozen=True)
class SlidingWindowUCB(Agent):
    """Pull the arms with the highest ``mean + sqrt(confidence * log(min(time, window)) / pulls)``.

    Attributes:
        window: How many steps back the means and the pulls are counted, tau in the source.
        confidence: The weight of the bound, xi in the source, for rewards from 0 to 1.
    """

    window: int = 50_000
    confidence: float = 0.1

    def __post_init__(self) -> None:
        require_count("window", self.window)
        require_number("confidence", self.confidence)

    @property
    def name(self) -> str:
        return "sw-ucb"

    def init(self, task: Task) -> Mind:
        mind = Mind(Settings(Columns.of(task), np.float64(self.confidence)))
        return self.recall(task, mind, [History.of()] * task.arms, 0)

    @staticmethod
    def act(
        plan: Settings, state: Window, time: Int[Array, ""], noise: Float[Array, ""], bonus: AnyArray
    ) -> Float[Array, " arms"]:
        steps = jnp.clip(time, 1, len(state.outcomes))
        return upper_bounds(state.tallies, plan.columns, plan.confidence * jnp.log(steps))

    @staticmethod
    def observe(plan: Settings, state: Window, time: Int[Array, ""], outcomes: Int[Array, " arms"]) -> Window:
        size = len(state.outcomes)
        kept = jax.lax.dynamic_update_index_in_dim(
            state.outcomes, outcomes.astype(state.outcomes.dtype), time % size, 0
        )
        tallies = state.tallies + plan.columns.tally(outcomes) - plan.columns.tally(state.oldest)
        return Window(kept, tallies, kept[(time + 1) % size])

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        rest = np.int8(RESTED) if task.model.is_finite else np.nan
        outcomes, recent = np.full((self.window, task.arms), rest), []
        for arm, history in enumerate(histories):
            first = np.searchsorted(history.times, time - self.window)
            # The window holds one outcome a step, so of repeats it keeps the first.
            kept = first + np.flatnonzero(np.diff(history.times[first:], prepend=-1))
            recent.append(History(history.times[kept], history.outcomes[kept]))
            outcomes[recent[-1].times % self.window, arm] = recent[-1].outcomes
        return mind._replace(
            state=Window(outcomes, tally_histories(task, recent), outcomes[time % self.window])
        )

    def check(self, task: Task) -> None:
        require_count(f"With {task.arms:,} arms, the window", self.window, most=MAX_ENTRIES // task.arms)
