"""The matrices that a table of blocks starts from: the identity, the restart, a rest and then each letter.

States are the leading axes here. Trailing axes, if any, run over parameter values.
"""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tseetc.model.arm import Arm
from tseetc.model.blocks import Alphabet
from tseetc.model.emission import log_likelihoods, safe_log

Symbols = Float[Array, "symbols states states *values"]


def first_symbols(
    arm: Arm, alphabet: Alphabet | None
) -> tuple[Symbols, Float[Array, "letters *values"] | None]:
    """The matrices, and the log of the factor that was taken out of each letter to keep it in range."""
    if alphabet is None:
        weights, log_factors = jnp.moveaxis(arm.emission, 1, 0), None
    else:
        logs = _log_weights(arm, alphabet)
        # A maximum of slices vectorises over the trailing axes, where a reduction would not.
        log_factors = jax.lax.stop_gradient(reduce(jnp.maximum, logs.swapaxes(0, 1)))
        weights = jnp.exp(logs - log_factors[:, None])
    return jnp.concatenate([_moves(arm), weights[:, :, None] * _move_after(arm, alphabet)]), log_factors


def log_first_symbols(arm: Arm, alphabet: Alphabet | None) -> Symbols:
    """The logarithms of the same matrices, with no factor taken out."""
    logs = safe_log(jnp.moveaxis(arm.emission, 1, 0)) if alphabet is None else _log_weights(arm, alphabet)
    return jnp.concatenate([safe_log(_moves(arm)), logs[:, :, None] + safe_log(_move_after(arm, alphabet))])


def _moves(arm: Arm) -> Symbols:
    shape = arm.transition.shape
    identity = np.eye(shape[0]).reshape(shape[:2] + (1,) * (len(shape) - 2))
    return jnp.stack([jnp.broadcast_to(move, shape) for move in (identity, arm.initial, arm.transition)])


def _move_after(arm: Arm, alphabet: Alphabet | None) -> Array:
    if alphabet is None or arm.transition_when_pulled is None:
        return arm.after_pull
    return jnp.where(alphabet.pulled.reshape(-1, *[1] * arm.transition.ndim), arm.after_pull, arm.transition)


def _log_weights(arm: Arm, alphabet: Alphabet) -> Float[Array, "letters states *values"]:
    def of_one(emission: Array) -> Array:
        logs = log_likelihoods(emission, jnp.asarray(alphabet.outcomes))
        if alphabet.repeats is None:
            return logs
        letters, copies = alphabet.repeats
        return jax.ops.segment_sum(copies[:, None] * logs, letters, len(alphabet.uses))

    return (of_one if arm.initial.ndim == 1 else jax.vmap(of_one, -1, -1))(arm.emission)
