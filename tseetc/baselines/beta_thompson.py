"""Thompson sampling from a Beta for each arm's mean, and its discounted form (Raj and Kalyani 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Real

from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.randomness import uniforms
from tseetc.baselines.tallies import Columns
from tseetc.errors import require_number
from tseetc.model.arm import AnyArray
from tseetc.model.beliefs import was_pulled
from tseetc.model.history import EMPTY, History

_TRIES = 4  # Each is accepted at least 19 times in 20.


class Settings(NamedTuple):
    columns: Columns
    weight: AnyArray
    discount: AnyArray


@dataclass(frozen=True)
class BetaThompson(Agent):
    """Pull the arms with the highest draws from Beta(1 + successes, 1 + failures).

    A reward, rescaled to run from 0 to 1, is that share of a success.

    Attributes:
        weight: How many trials a pull counts for. More explores less.
        discount: What each step leaves of every arm's counts.
    """

    weight: float = 1.0
    discount: float = 1.0

    def __post_init__(self) -> None:
        require_number("weight", self.weight, most=1e6, strict=True)
        require_number("discount", self.discount, most=1)

    @property
    def name(self) -> str:
        return "beta-ts"

    def init(self, task: Task) -> Mind:
        settings = Settings(Columns.of(task), np.float64(self.weight), np.float64(self.discount))
        return self.recall(task, Mind(settings), [EMPTY] * task.arms, 0)

    @staticmethod
    def act(
        plan: Settings, state: AnyArray, time: Int[Array, ""], noise: Float[Array, ""], bonus: AnyArray
    ) -> Float[Array, " arms"]:
        successes, failures = gamma_draws((noise * 2.0**53).astype(np.uint64), time, 1 + plan.weight * state)
        return successes / (successes + failures)

    @staticmethod
    def observe(
        plan: Settings, state: AnyArray, time: Int[Array, ""], outcomes: Real[Array, " arms"]
    ) -> Array:
        paid = plan.columns.paid(outcomes)
        return plan.discount * state + jnp.stack([paid, was_pulled(outcomes) - paid])

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        counts = []
        for history in histories:
            paid = mind.plan.columns.paid(history.outcomes.astype(task.model.outcome_type))
            counts.append(np.stack([paid, 1 - paid]) @ float(self.discount) ** (time - 1 - history.times))
        return mind._replace(state=np.stack(counts, -1))


@dataclass(frozen=True)
class DiscountedThompson(BetaThompson):
    """The same, with counts that fade, so that it follows arms that change."""

    discount: float = 0.98

    @property
    def name(self) -> str:
        return "discounted-ts"


def gamma_draws(key: AnyArray, time: AnyArray, shapes: Float[Array, "..."]) -> Float[Array, "..."]:
    """Gamma draws for shapes of at least 1, by Marsaglia and Tsang's method. JAX's own cost many steps each.

    If every try is rejected, which is under 1 in 100,000, the draw is ``shape - 1/3``.
    """
    for_normal, for_test = uniforms(key, time, 2 * _TRIES * shapes.size).reshape(2, _TRIES, *shapes.shape)
    normal, centre = np.sqrt(2) * lax.erf_inv(2 * for_normal - 1), shapes - 1 / 3
    cube = (1 + normal / jnp.sqrt(9 * centre)) ** 3
    accepted = jnp.log(for_test) < normal**2 / 2 + centre * (1 - cube + jnp.log(cube))
    factor = jnp.ones_like(centre)
    for attempt in range(_TRIES):
        factor = jnp.where(accepted[attempt], cube[attempt], factor)
    return centre * factor
