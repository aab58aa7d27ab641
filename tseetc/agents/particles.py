"""Weighted draws from each arm's posterior, each with its own belief, which follow every step.

Arms are the first axis and particles the last. Weights have a row for each posterior: each arm, or one for
all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real
from numpy.typing import NDArray

from tseetc.model.arm import AnyArray, Arm
from tseetc.model.beliefs import filter_step, rest, was_pulled, was_shown, weigh
from tseetc.model.emission import log_likelihoods

WORN_BELOW = 0.25
"""The effective share of particles at which they are renewed. A half costs more time, for no less regret."""

_TINY = 1e-300


class Particles(NamedTuple):
    """What is fixed between renewals. Each particle's states ascend in mean reward.

    Attributes:
        pays: What a pull gains in each state.
        long_run: What a pull gains on average over the steps to come.
        drawn_at: The log likelihood of the data that they were drawn for.
        shows: Where all arms earn, what a pull shows of each state: its mean reward. Otherwise None.
    """

    arms: Arm
    pays: AnyArray
    long_run: AnyArray
    drawn_at: AnyArray
    shows: AnyArray | None

    def mean_arms(self, weights: NDArray[np.float64]) -> Arm:
        """The posterior mean of each arm.

        Distributions have no mean, so each is the particle's nearest to it.
        """

        def mean(part: NDArray) -> NDArray:
            return np.vecdot(part, weights.reshape(len(weights), *[1] * (part.ndim - 2), -1))

        if self.arms.is_finite:
            return self.arms.map(mean)
        nearest = np.square(self.pays - mean(self.pays)[..., None]).sum(1).argmin(-1)
        emission = self.arms.emission.map(lambda part: part[np.arange(len(nearest)), ..., nearest])
        return self.arms._replace(emission=None).map(mean)._replace(emission=emission)


def advance(
    arms: Arm, beliefs: Float[Array, "arms states particles"], outcomes: Real[Array, " arms"]
) -> tuple[Float[Array, "arms states particles"], Float[Array, "arms particles"]]:
    """The beliefs a step later, and how likely each particle found its arm's outcome, up to a factor."""

    def of_arm(arm: Arm, belief: Array, outcome: Array) -> tuple[Array, Array]:
        likelihoods, chances = _likelihoods(arm, belief, outcome)
        moved = jax.vmap(filter_step, (-1, -1, -1, None), -1)(arm, belief, likelihoods, was_pulled(outcome))
        return moved, chances

    return jax.vmap(of_arm)(arms, beliefs, outcomes)


def look(arms: Arm, beliefs: Array, outcomes: Real[Array, " arms"]) -> tuple[Array, Array]:
    """The same where arms are only seen, and no time passes."""
    likelihoods, chances = jax.vmap(_likelihoods)(arms, beliefs, outcomes)
    return weigh(beliefs.mT, likelihoods.mT).mT, chances


def _likelihoods(arm: Arm, belief: Array, outcome: Array) -> tuple[Array, Array]:
    """Of each state under each particle, and of each particle. One factor keeps them all in range."""
    is_shown = was_shown(outcome)
    if arm.is_finite:
        likelihoods = jnp.where(is_shown, arm.emission[:, outcome], 1)
    else:
        shown = jnp.where(is_shown, outcome, np.nan)[None]
        logs = jax.vmap(lambda each: log_likelihoods(each, shown)[0], -1, -1)(arm.emission)
        likelihoods = jnp.exp(logs - logs.max())
    return likelihoods, jnp.where(is_shown, sum(belief * likelihoods) + _TINY, 1)


@jax.jit
def after_rests(transition: Array, beliefs: Array, steps: AnyArray) -> Float[Array, "arms states particles"]:
    """The beliefs after steps at which nothing was pulled."""
    return jax.vmap(jax.vmap(lambda matrix, belief: rest(belief, matrix, steps), -1, -1))(transition, beliefs)


def normalised(log_weights: AnyArray) -> AnyArray:
    """Weights that sum to 1 in each row, in NumPy or in JAX."""
    weights = log_weights.__array_namespace__().exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def are_worn(weights: AnyArray) -> AnyArray:
    """For each row, whether the effective share of particles is under ``WORN_BELOW``."""
    return ~((weights * weights).sum(-1) * weights.shape[-1] <= 1 / WORN_BELOW)
