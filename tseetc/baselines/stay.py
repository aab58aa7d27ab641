"""Stay while it pays, and then go to the arm that was left longest ago."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from tseetc.agents.base import NEVER, Agent, Mind, Task
from tseetc.baselines.tallies import Columns
from tseetc.errors import require_number
from tseetc.model.arm import AnyArray
from tseetc.model.beliefs import was_pulled
from tseetc.model.history import History


class Settings(NamedTuple):
    columns: Columns
    threshold: AnyArray


@dataclass(frozen=True)
class Stay(Agent):
    """Its state is the time at which each arm was left: ``-NEVER`` while it pays, and -1 at first.

    Attributes:
        threshold: An arm is left after a reward of at most this, on a scale from 0 to 1.
    """

    threshold: float = 0.0

    def __post_init__(self) -> None:
        require_number("threshold", self.threshold, most=1)

    def init(self, task: Task) -> Mind:
        return Mind(Settings(Columns.of(task), np.float64(self.threshold)), np.full(task.arms, -1))

    @staticmethod
    def act(
        plan: Settings, state: AnyArray, time: Int[Array, ""], noise: Float[Array, ""], bonus: AnyArray
    ) -> Int[Array, " arms"]:
        return -state

    @staticmethod
    def observe(
        plan: Settings, state: AnyArray, time: Int[Array, ""], outcomes: Real[Array, " arms"]
    ) -> Array:
        pays = plan.columns.paid(outcomes) > plan.threshold
        return jnp.where(was_pulled(outcomes), jnp.where(pays, -NEVER, time), state)

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        left = np.full(task.arms, -1)
        for arm, history in enumerate(histories):
            if history.size:
                pays = mind.plan.columns.paid(history.outcomes[-1:])[0] > self.threshold
                left[arm] = -NEVER if pays else history.times[-1]
        return mind._replace(state=left)
