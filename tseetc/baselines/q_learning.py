"""Tabular Q-learning, with the latest pulls and what they showed standing in for the hidden state."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tseetc.agents.base import Agent, Mind, Task
from tseetc.baselines.tallies import Columns, require_finite
from tseetc.errors import InputError, LimitError, require_count, require_number
from tseetc.model.arm import AnyArray
from tseetc.model.beliefs import RESTED

MAX_ENTRIES = 10_000_000


class Settings(NamedTuple):
    rewards: AnyArray
    epsilon: AnyArray
    discount: AnyArray
    decay: AnyArray


class Learnt(NamedTuple):
    """The values and the visits, ``[situation, arm]``, and the situation now.

    A situation is a number whose digits, in base ``arms * rewards``, are the latest pulls and outcomes.
    """

    values: AnyArray
    visits: AnyArray
    situation: AnyArray


@dataclass(frozen=True)
class QLearning(Agent):
    """Learn the discounted value of pulling each arm after each short run of observations.

    Attributes:
        memory: How many of the latest steps make up the situation.
        epsilon: The chance at each step of pulling an arm at random.
        discount: The weight of the next situation's value.
        decay: The nth visit to a situation and arm has the learning rate ``n ** -decay``.
    """

    memory: int = 1
    epsilon: float = 0.005
    discount: float = 0.8
    decay: float = 0.8

    def __post_init__(self) -> None:
        require_count("memory", self.memory, most=24)
        require_number("epsilon", self.epsilon, most=1)
        require_number("discount", self.discount, most=0.9999)
        require_number("decay", self.decay, most=1)

    @property
    def name(self) -> str:
        return "q-learning"

    def init(self, task: Task) -> Mind:
        """Start every value at the most that it could be, so that each is tried."""
        self.check(task)
        shape = self._situations(task), task.arms
        return Mind(
            Settings(
                Columns.of(task).unit_rewards, *np.array([self.epsilon, self.discount, self.decay], float)
            ),
            Learnt(np.full(shape, 1 / (1 - self.discount)), np.zeros(shape), np.int64(0)),
        )

    @staticmethod
    def act(
        plan: Settings, state: Learnt, time: Int[Array, ""], noise: Float[Array, ""], bonus: AnyArray
    ) -> Float[Array, " arms"]:
        return jnp.where(noise < plan.epsilon, 0.0, state.values[state.situation])

    @staticmethod
    def observe(plan: Settings, state: Learnt, time: Int[Array, ""], outcomes: Int[Array, " arms"]) -> Learnt:
        pulled, rewards = outcomes != RESTED, len(plan.rewards)
        arm = jnp.argmax(pulled)
        following = (state.situation * len(outcomes) * rewards + arm * rewards + outcomes[arm]) % len(
            state.values
        )
        targets = plan.rewards[outcomes] + plan.discount * state.values[following].max()
        values, visits = state.values[state.situation], state.visits[state.situation] + pulled
        values = jnp.where(pulled, values + visits**-plan.decay * (targets - values), values)
        return Learnt(
            jax.lax.dynamic_update_index_in_dim(state.values, values, state.situation, 0),
            jax.lax.dynamic_update_index_in_dim(state.visits, visits, state.situation, 0),
            jnp.where(pulled.any(), following, state.situation),
        )

    def check(self, task: Task) -> None:
        require_finite(self.name, task)
        if task.pulls > 1:
            raise InputError(
                f"q-learning pulls one arm a step, not {task.pulls}: its table would need a column for every "
                "set of arms. Leave it out, or use one pull."
            )
        if (entries := self._situations(task) * task.arms) > MAX_ENTRIES:
            raise LimitError(
                f"q-learning with memory={self.memory} and {task.arms:,} arms needs a table of {entries:,} "
                f"values; the limit is {MAX_ENTRIES:,}. Use a shorter memory or fewer arms."
            )

    def _situations(self, task: Task) -> int:
        return (task.arms * len(task.model.reward_values)) ** self.memory
