"""One step of the filter: weigh by each state's likelihood, then move. Updates (4) and (5) of the slides.

A belief is the distribution of the state that is about to be pulled. ``weigh`` and ``move`` take NumPy's
arrays or JAX's, with any leading axes. Sums over states are written out, since XLA fuses those into one loop.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real
from numpy.typing import NDArray

from tseetc.model.arm import AnyArray, Arm
from tseetc.model.emission import log_likelihoods

RESTED = -1
"""The outcome of a step at which the arm was not pulled. Where outcomes are rewards, it is NaN instead."""

BLANK = -2
"""The outcome of a pull that showed nothing, or nothing more. Where outcomes are rewards, it is infinity."""


def weigh(belief: AnyArray, likelihood: AnyArray) -> AnyArray:
    """Condition a belief on an observation, given each state's likelihood: the first half of update (4).

    An observation that the belief rules out is taken at its word, and one that no state can show tells
    nothing, so that a policy can go on acting.
    """
    weighted = belief * likelihood
    evidence = total(weighted)
    if isinstance(evidence, np.ndarray) and evidence.all():
        return weighted / evidence
    where = weighted.__array_namespace__().where
    weighted = where(evidence > 0, weighted, where(total(likelihood) > 0, likelihood, belief))
    return weighted / total(weighted)


def move(belief: AnyArray, matrix: AnyArray) -> AnyArray:
    """Multiply a belief by a matrix: update (5), and the second half of update (4)."""
    return sum(belief[..., state, None] * matrix[..., state, :] for state in range(belief.shape[-1]))


def total(weights: AnyArray) -> AnyArray:
    """The sum over the states, which keeps their axis."""
    return sum(weights[..., state, None] for state in range(weights.shape[-1]))


def advance(arm: Arm, belief: Float[Array, " states"], outcome: Real[Array, ""]) -> Float[Array, " states"]:
    """One arm's belief one step later: update (4) after a pull, and update (5) after a rest."""
    return filter_step(arm, belief, likelihood(arm, outcome), was_pulled(outcome))


def filter_step(
    arm: Arm, belief: Array, likelihood: Array, pulled: Bool[Array, ""]
) -> Float[Array, " states"]:
    """The same, given each state's likelihood of the outcome."""
    seen = jnp.where(pulled, weigh(belief, likelihood), belief)
    if arm.transition_when_pulled is None:
        return move(seen, arm.transition)
    return move(seen, jnp.where(pulled, arm.after_pull, arm.transition))


def likelihood(arm: Arm, outcome: Real[Array, ""]) -> Float[Array, " states"]:
    """Each state's likelihood of one outcome, up to a factor. It is 1 where nothing was shown."""
    if arm.is_finite:
        return jnp.where(was_shown(outcome), arm.emission[:, outcome], 1)
    logs = log_likelihoods(arm.emission, jnp.where(was_shown(outcome), outcome, np.nan)[None])[0]
    return jnp.exp(logs - logs.max())


def was_shown(outcomes: AnyArray) -> AnyArray:
    """Which of a step's outcomes are neither a rest nor blank."""
    return outcomes >= 0 if outcomes.dtype.kind == "i" else abs(outcomes) < np.inf


def was_pulled(outcomes: Real[Array, "..."]) -> Bool[Array, "..."]:
    """Which of a step's outcomes come from a pull."""
    return outcomes != RESTED if outcomes.dtype.kind == "i" else ~jnp.isnan(outcomes)


def rested(outcomes: AnyArray) -> float:
    """What stands for a rest among outcomes of this type."""
    return RESTED if outcomes.dtype.kind == "i" else np.nan


def blank(outcomes: AnyArray) -> float:
    """What stands for a pull that showed nothing, among outcomes of this type."""
    return BLANK if outcomes.dtype.kind == "i" else np.inf


def rest(belief: Array, transition: Float[Array, "states states"], steps: Int[Array, ""]) -> Array:
    """A belief after any number of rests, by repeated squaring, in compiled code."""

    def halve(carried: tuple) -> tuple:
        steps, power, belief = carried
        square = move(power, power)
        return steps >> 1, square / total(square), jnp.where(steps & 1, move(belief, power), belief)

    return lax.while_loop(lambda carried: carried[0] > 0, halve, (steps, transition, belief))[2]


def long_run(belief: NDArray, transition: NDArray) -> NDArray[np.float64]:
    """The share of all time that a chain spends in each state. The chain may be periodic or reducible."""
    # A chain that sometimes stands still has the same long-run shares, and its powers converge.
    power = (transition + np.eye(belief.shape[-1])) / 2
    for _ in range(64):
        power = power @ power
        power /= total(power)
    return move(belief, power)
