"""An arm and its observations as one NumPyro model, to sample with NumPyro's own tools."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpyro

from tseetc.model import likelihood, log_space
from tseetc.model.arm import Arm
from tseetc.model.blocks import Blocks, encode
from tseetc.model.checks import as_arm
from tseetc.model.history import History
from tseetc.model.predictive import Schedule, simulate


def hidden_markov_arm(prior: Callable[[], Arm], pulls: History | Blocks, observed: bool = True) -> None:
    """Draw an arm from a prior, and observe it with the hidden states summed out by forward filtering.

    Args:
        prior: ``Model(...).prior``, or any NumPyro function that returns an ``Arm``.
        pulls: When the arm was pulled, and what it showed.
        observed: False ignores what it showed and draws the site ``outcomes``, for ``Predictive``.

    Examples:
        >>> import tseetc
        >>> from numpyro import handlers
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> seeded = handlers.seed(tseetc.hidden_markov_arm, 0)
        >>> "pulls" in handlers.trace(seeded).get_trace(tseetc.Model(rewards=[0, 1]).prior, history)
        True
    """
    observe_pulls(prior(), pulls, observed)


def observe_pulls(arm: Arm, pulls: History | Blocks, observed: bool = True) -> None:
    """Inside a NumPyro model: add the pulls' likelihood or, if not ``observed``, draw their outcomes.

    Args:
        arm: One arm, whose parameters may be sample sites.
        pulls: When it was pulled, and what it showed.
        observed: True adds the factor ``pulls``. False adds the deterministic site ``outcomes``.

    Examples:
        >>> import tseetc
        >>> from numpyro import handlers
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> site = handlers.trace(tseetc.observe_pulls).get_trace(arm, history)["pulls"]
        >>> round(float(site["fn"].log_factor), 3)
        -1.133
    """
    arm = traced_arm(arm)
    states = len(arm.initial)
    if observed:
        rewards = arm.emission.shape[1] if arm.is_finite else None
        blocks = encode(pulls, states, rewards) if isinstance(pulls, History) else pulls
        has_zeros = jnp.stack([*arm.moves.values()]).min() * (arm.is_finite or arm.initial.min()) == 0
        kernels = log_space.block_log_likelihood, likelihood.block_log_likelihood
        numpyro.factor("pulls", jax.lax.cond(has_zeros, *kernels, arm, blocks))
    elif isinstance(pulls, History):
        outcomes = jax.jit(simulate)(numpyro.prng_key(), arm, Schedule.of(pulls, states))
        numpyro.deterministic("outcomes", outcomes[: pulls.size])
    else:
        raise TypeError("Drawing outcomes needs a History, since blocks do not keep each pull's time.")


def traced_arm(arm: Arm) -> Arm:
    """What a program returned, as JAX's arrays of floats whose shapes agree."""
    if isinstance(arm, Arm):
        arm = Arm(
            *(part if part is None or hasattr(part, "log_prob") else jnp.asarray(part, float) for part in arm)
        )
    return as_arm(arm).map(jnp.asarray)
