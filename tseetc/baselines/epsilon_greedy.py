"""Epsilon-greedy: the best mean so far, and now and then any arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tseetc.agents.base import Agent, Mind, Task
from tseetc.baselines.tallies import Columns, Tallies, tally_histories, upper_bounds
from tseetc.errors import require_number
from tseetc.model.arm import AnyArray
from tseetc.model.history import History


class Settings(NamedTuple):
    columns: Columns
    epsilon: AnyArray


@dataclass(frozen=True)
class EpsilonGreedy(Agent):
    """Try each arm once, then pull those with the highest mean reward.

    Attributes:
        epsilon: The chance at each step of pulling arms at random instead.
    """

    epsilon: float = 0.01

    def __post_init__(self) -> None:
        require_number("epsilon", self.epsilon, most=1)

    @property
    def name(self) -> str:
        return "epsilon-greedy"

    def init(self, task: Task) -> Mind:
        settings = Settings(Columns.of(task), np.float64(self.epsilon))
        return Mind(settings, tally_histories(task, [History.of()] * task.arms))

    @staticmethod
    def act(
        plan: Settings, state: Tallies, time: Int[Array, ""], noise: Float[Array, ""], bonus: AnyArray
    ) -> Float[Array, " arms"]:
        return jnp.where(noise < plan.epsilon, 0.0, upper_bounds(state, plan.columns, 0.0))

    @staticmethod
    def observe(
        plan: Settings, state: Tallies, time: Int[Array, ""], outcomes: Int[Array, " arms"]
    ) -> Tallies:
        return state + plan.columns.tally(outcomes)

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        return mind._replace(state=tally_histories(task, histories))
