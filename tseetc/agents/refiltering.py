"""An arm's belief under new parameters, as if filtered from time 0, at a cost that does not grow with time.

Filter the latest pulls from every state at once. If all the beliefs end alike, nothing earlier can matter.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray

from tseetc.compiling import in_float64
from tseetc.model.arm import Arm
from tseetc.model.batches import filter_histories
from tseetc.model.beliefs import likelihood, move, rest, weigh
from tseetc.model.filtering import needs_logs
from tseetc.model.history import History

_WINDOW = 256
_SHORT_WINDOW = 32  # for many arms with few pulls each
_ROUNDING = 1e-13


@in_float64
def refiltered_beliefs(arms: Arm, histories: Sequence[History], time: int) -> NDArray[np.float64]:
    """The belief of each of the stacked arms at ``time``, which is after every observation."""
    sizes = np.array([history.size for history in histories])
    room = _SHORT_WINDOW if len(sizes) > _WINDOW and sizes.max() <= _SHORT_WINDOW else _WINDOW
    times, outcomes = (
        np.full((len(sizes), room + 1), time),
        np.zeros((len(sizes), room), int if arms.is_finite else float),
    )
    is_simple = [
        each.pulled is each.starts is None and each.outcomes.dtype <= outcomes.dtype for each in histories
    ]
    sizes *= is_simple
    for arm in np.flatnonzero(sizes).tolist():
        history = histories[arm]
        latest = slice(max(history.size - room, 0), None)
        times[arm, : min(history.size, room)] = history.times[latest]
        outcomes[arm, : min(history.size, room)] = history.outcomes[latest]
    beliefs, spread = map(
        np.array, _filter_windows(arms, times, outcomes, np.minimum(sizes, room), sizes <= room)
    )
    is_unusual = ((np.diff(times) == 0) & (times[:, 1:] < time)).any(1) | np.logical_not(is_simple)
    if len(again := np.flatnonzero((spread > _ROUNDING) | is_unusual | needs_logs(arms))):
        some = arms.pick((again, ..., None))
        found, whole = filter_histories(some, [histories[arm] for arm in again.tolist()], time)
        # An agent goes on acting, even if its arm could not have shown the history.
        beliefs[again] = np.where(np.isfinite(found), whole[..., 0], beliefs[again])
    return beliefs


@jax.jit
def _filter_windows(
    arms: Arm, times: Array, outcomes: Array, sizes: Array, is_whole: Array
) -> tuple[Array, Array]:
    likelihoods = jax.vmap(jax.vmap(likelihood, (None, 0)))(arms, outcomes)
    each = arms._replace(emission=None), times, likelihoods, sizes, is_whole
    return jax.lax.map(lambda one: _filter_window(*one), each)


def _filter_window(
    arm: Arm,
    times: Int[Array, " times"],
    likelihoods: Float[Array, "room states"],
    size: Int[Array, ""],
    is_whole: Bool[Array, ""],
) -> tuple[Float[Array, " states"], Float[Array, ""]]:
    """The mean of the beliefs that a window leads to from each start, and how far apart they are."""

    def step(pull: Array, beliefs: Array) -> Array:
        beliefs = move(weigh(beliefs, likelihoods[pull]), arm.after_pull)
        return rest(beliefs, arm.transition, times[pull + 1] - times[pull] - 1)

    starts = jnp.where(is_whole, rest(arm.initial, arm.transition, times[0]), jnp.eye(len(arm.initial)))
    beliefs = jax.lax.fori_loop(0, size, step, starts)
    return beliefs.mean(0), jnp.abs(beliefs - beliefs[0]).max()
