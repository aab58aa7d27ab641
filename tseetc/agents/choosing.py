"""From an agent's scores to the arms that are pulled, in the simulator and in a session alike."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt

from tseetc.agents.randomness import uniforms

_ROUNDING = 1e-9  # A policy's scores that are closer than this count as tied.

MOST_PULLS_UNSORTED = 4
"""Up to this many pulls are found one by one. More need a sort, which splits the loop's kernel."""


def decide(
    act: Callable[..., Array],
    plan: Any,
    state: Any,
    key: UInt[Array, ""],
    time: Int[Array, ""],
    available: Bool[Array, " arms"],
    pulls: int,
) -> Int[Array, " pulls"]:
    """The available arms that ``act`` scores highest, best first. ``key`` is that of ``Purpose.ACTING``."""
    noise = uniforms(key, time, 1 + len(available))
    bonus = jnp.where(available, _ROUNDING * noise[1:], -jnp.inf)
    scores = jnp.asarray(act(plan, state, time, noise[0], bonus), float)
    return _highest(jnp.nan_to_num(scores), noise[1:], available, pulls)


def _highest(
    scores: Float[Array, " arms"],
    tie_break: Float[Array, " arms"],
    available: Bool[Array, " arms"],
    count: int,
) -> Int[Array, " pulls"]:
    if count > MOST_PULLS_UNSORTED:
        return jnp.lexsort((-tie_break, -scores, ~available))[:count].astype(int)
    chosen = []
    for _ in range(count):
        best = available & (scores == jnp.where(available, scores, -jnp.inf).max())
        chosen.append(jnp.argmax(jnp.where(best, tie_break, -1.0)))
        available &= jnp.arange(len(scores)) != chosen[-1]
    return jnp.stack(chosen)
