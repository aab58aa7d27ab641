"""A NumPyro distribution with one batch entry for each state, which can be stacked and relabelled."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tseetc.compiling import in_chunks
from tseetc.model.arm import AnyArray, permuted

RULED_OUT = -1e30
"""The log of probability 0. It is finite, so that sums and differences of it are never NaN."""

_DRAWS_FOR_MOMENTS = 4096


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Emission:
    """The distribution of the reward in each state. Its arrays share the leading axes of their arm.

    Attributes:
        parameters: The distribution's arrays.
        entries: Which of its batch entries each state is, ``[..., states]``.
        family: What makes the distribution from its arrays.
        sign: -1 for the negative of its reward.
    """

    parameters: tuple[AnyArray, ...]
    entries: AnyArray
    family: Any = field(metadata={"static": True})
    sign: int = field(default=1, metadata={"static": True})

    @staticmethod
    def of(distribution: Any) -> Emission:
        """From a distribution whose batch shape is ``(states,)``, or ``(1, states)`` in a population."""
        parameters, family = jax.tree.flatten(distribution)
        arrays = (part if hasattr(part, "shape") else np.asarray(part) for part in parameters)
        return Emission(tuple(arrays), np.arange(distribution.batch_shape[-1]), family)

    @property
    def distribution(self) -> Any:
        """NumPyro's own object, for one arm. Its batch entries are in the order that the program gave."""
        return self.family.unflatten(map(jnp.asarray, self.parameters))

    def map(self, function: Callable[..., AnyArray], *others: Emission) -> Emission:
        """Apply a function to every array, with its counterparts in any other emissions."""
        return jax.tree.map(function, self, *others)

    def relabel(self, order: AnyArray) -> Emission:
        return replace(self, entries=permuted(self.entries, order, [0]))

    def log_prob(self, rewards: Float[Array, " rewards"]) -> Float[Array, "rewards states"]:
        """The log density of each reward in each state, for one arm in JAX."""
        distribution, values = self.distribution, self.sign * rewards[:, None]
        logs = jnp.where(distribution.support(values), distribution.log_prob(values), RULED_OUT)
        return self._by_state(jnp.maximum(logs, RULED_OUT))

    def sample(self, key: Array, count: int) -> Float[Array, "count states"]:
        """Rewards from each state, for one arm in JAX."""
        return self.sign * self._by_state(
            self.distribution.sample(key, (count,)).astype(float).reshape(count, -1)
        )

    @property
    def mean(self) -> AnyArray:
        """Each state's mean reward, ``[..., states]``."""
        return self._moments[0]

    @property
    def sd(self) -> AnyArray:
        """Each state's standard deviation."""
        return self._moments[1]

    def for_each(self, kernel: Callable[..., Any], *shared: AnyArray) -> Any:
        """Run a compiled function of one emission, and of any shared arrays, over the leading axes."""
        leading = self.entries.shape[:-1]
        count = prod(leading)
        last = self.map(
            lambda part: np.moveaxis(np.reshape(part, (count, *part.shape[len(leading) :])), 0, -1)
        )
        results = in_chunks(partial(_over_last_axis, kernel, shared), last, count, 8 if count <= 32 else 256)
        return jax.tree.map(
            lambda part: np.moveaxis(part, -1, 0).reshape(*leading, *part.shape[:-1]), results
        )

    @cached_property
    def _moments(self) -> tuple[AnyArray, AnyArray]:
        return self.for_each(moments)

    def _by_state(self, values: Array) -> Array:
        """Batch entries as states. Selecting vectorises, where a gather would not."""
        chosen = values[..., :1]
        for entry in range(1, values.shape[-1]):
            chosen = jnp.where(self.entries == entry, values[..., entry, None], chosen)
        return chosen


def moments(emission: Emission) -> tuple[Float[Array, " states"], Float[Array, " states"]]:
    """The mean and standard deviation of each state.

    Where NumPyro has no formula, they are of fixed draws.
    """
    distribution = emission.distribution
    try:
        both = distribution.mean, jnp.sqrt(distribution.variance)
    except NotImplementedError:
        draws = emission.sample(jax.random.key(0), _DRAWS_FOR_MOMENTS)
        return draws.mean(0), draws.std(0)
    mean, sd = (
        emission._by_state(jnp.broadcast_to(jnp.ravel(part), emission.entries.shape)) for part in both
    )
    return emission.sign * mean.astype(float), sd


def log_likelihoods(
    emission: AnyArray, outcomes: Float[Array, " outcomes"]
) -> Float[Array, "outcomes states"]:
    """The log likelihood of each state of one arm, under either kind of emission. NaN says nothing."""
    missing = jnp.isnan(outcomes)
    if isinstance(emission, Emission):
        stand_in = emission.sign * emission.distribution.support.feasible_like(jnp.zeros(())).ravel()[0]
        logs = emission.log_prob(jnp.where(missing, jax.lax.stop_gradient(stand_in), outcomes))
    else:
        logs = safe_log(emission).T[jnp.where(missing, 0, outcomes).astype(int)]
    return jnp.where(missing[:, None], 0, logs)


def safe_log(probabilities: Array) -> Array:
    """The logarithm, with ``RULED_OUT`` and no slope at 0."""
    possible = probabilities > 0
    return jnp.where(possible, jnp.log(jnp.where(possible, probabilities, 1)), RULED_OUT)


@partial(jax.jit, static_argnums=0)
def _over_last_axis(kernel: Callable[..., Any], shared: tuple, emissions: Emission) -> Any:
    return jax.vmap(lambda emission: kernel(emission, *shared), -1, -1)(emissions)
