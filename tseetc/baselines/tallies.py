"""What the baselines that ignore hidden states keep: how often each arm has shown each reward."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real
from numpy.typing import NDArray

from tseetc.agents.base import Task
from tseetc.errors import InputError
from tseetc.model.arm import AnyArray
from tseetc.model.history import History
from tseetc.planning.base import RewardScale

Tallies = Real[Array, "arms rewards"]


class Columns(NamedTuple):
    """What the columns of the tallies stand for.

    A reward from a distribution is shared between two columns, a low and a high one, so that it is their
    mean.

    Attributes:
        unit_rewards: Each column's reward, rescaled to run from 0 to 1, which confidence bounds assume.
        ends: The rewards at 0 and 1.
    """

    unit_rewards: AnyArray
    ends: AnyArray

    @staticmethod
    def of(task: Task) -> Columns:
        """For a distribution, the ends hold the middle 80% of what the prior expects a state to pay."""
        model = task.model
        rewards = model.rewards or np.quantile(model.prior.typical[1].emission.mean, [0.1, 0.9])
        scale = RewardScale.of(rewards)
        return Columns(scale.unit_rewards, np.array([scale.least, scale.least + (scale.range or 1)]))

    def tally(self, outcomes: AnyArray) -> Tallies:
        """The tallies of each outcome, in NumPy or in JAX. A rest adds nothing."""
        if outcomes.dtype.kind == "i":
            return (outcomes[:, None] == np.arange(len(self.unit_rewards))).astype(int)
        xp, high = outcomes.__array_namespace__(), (outcomes - self.ends[0]) / (self.ends[1] - self.ends[0])
        return xp.where(xp.isnan(outcomes)[:, None], 0, xp.stack([1 - high, high], -1))

    def paid(self, outcomes: AnyArray) -> AnyArray:
        """Each outcome's reward, kept between 0 and 1. A rest pays 0."""
        return (self.tally(outcomes) * self.unit_rewards).sum(1).clip(0, 1)


def tally_histories(task: Task, histories: Sequence[History]) -> NDArray:
    """Each arm's tallies."""
    if task.model.is_finite:
        return np.stack(
            [np.bincount(each.outcomes, minlength=len(task.model.reward_values)) for each in histories]
        )
    columns = Columns.of(task)
    return np.stack([columns.tally(each.outcomes.astype(float)).sum(0) for each in histories])


@jax.jit
def upper_bounds(
    tallies: Tallies, columns: Columns, allowance: Float[Array, ""] | float
) -> Float[Array, " arms"]:
    """Each arm's mean reward plus ``sqrt(allowance / pulls)``, and infinity for an arm with no pulls."""
    pulls = tallies.sum(1)
    bounds = (tallies * columns.unit_rewards).sum(1) / pulls + jnp.sqrt(allowance / pulls)
    return jnp.where(pulls > 0.5, bounds, jnp.inf)


def require_finite(name: str, task: Task) -> None:
    """Refuse a distribution to an agent that is defined on a list of rewards."""
    if not task.model.is_finite:
        raise InputError(
            f"{name} needs a list of rewards, and the model {task.model.name} has none. See --bins."
        )
