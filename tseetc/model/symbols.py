"""What a table of blocks starts from: the first matrices, and each state's likelihood of each letter.

States are the leading axes here. Trailing axes, if any, run over parameter values.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from tseetc.model.arm import Arm
from tseetc.model.blocks import Alphabet
from tseetc.model.emission import log_likelihoods


def first_symbols(arm: Arm, alphabet: Alphabet | None) -> Float[Array, "symbols states states *values"]:
    """The identity, the restart, a rest, and a pull: one for each outcome, if there is no alphabet."""
    shape = arm.transition.shape
    identity = np.eye(shape[0]).reshape(shape[:2] + (1,) * (len(shape) - 2))
    moves = jnp.stack([jnp.broadcast_to(move, shape) for move in (identity, arm.initial, arm.transition)])
    weights = jnp.moveaxis(arm.emission, 1, 0)[:, :, None] if alphabet is None else jnp.ones((1, *shape))
    return jnp.concatenate([moves, weights * arm.after_pull])


def log_weights(arm: Arm, alphabet: Alphabet | None) -> Float[Array, "letters states *values"] | None:
    """The log likelihood of each letter in each state."""
    if alphabet is None:
        return None
    outcomes = jnp.asarray(alphabet.outcomes)
    if arm.initial.ndim == 1:
        # Otherwise XLA works the densities out again for each use of them.
        logs = lax.optimization_barrier(log_likelihoods(arm.emission, outcomes))
    else:
        # A loop keeps the parameter values on the last axis, where they vectorise.
        of_all = jax.vmap(
            lambda emission, outcome: log_likelihoods(emission, outcome[None])[0], (-1, None), -1
        )
        logs = lax.map(lambda outcome: of_all(arm.emission, outcome), outcomes)
    if alphabet.repeats is None:
        return logs
    letters, copies = alphabet.repeats
    return jax.ops.segment_sum(copies.reshape(-1, *[1] * (logs.ndim - 1)) * logs, letters, len(alphabet.uses))
