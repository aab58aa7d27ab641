"""What ``bayes-ucb`` holds between renewals, and how each step weighs its particles and scores the arms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tseetc.agents.particles import Particles, normalised
from tseetc.model.arm import AnyArray
from tseetc.planning.base import Policy

# In outreach: the weights of the doubt about a pull's gain now, and of what its outcome would teach.
_DOUBT, _LESSON = 0.5, 7.0
# Otherwise: the weight of the doubt about an arm's memory, and the pulls after which half of that counts.
_MEMORY, _PULLS_FOR_MEMORY = 0.6, 300
# The weight of the whole bonus where pulls move the arms.
_WHEN_MOVED = 1.1


class Outlook(NamedTuple):
    """The planner's policy for the posterior-mean arms, what their states pay, and its unit of reward."""

    policy: Policy
    pays: AnyArray
    unit: AnyArray


class Plan(NamedTuple):
    """``decay`` is what a step leaves of an observation's weight, or None if nothing fades.

    Attributes:
        tolerated: How many arms' particles may be worn before any are renewed.
    """

    particles: Particles
    outlook: Outlook
    confidence: AnyArray
    decay: AnyArray | None
    tolerated: AnyArray

    @property
    def policy(self) -> Policy:
        return self.outlook.policy


class State(NamedTuple):
    """What each step changes.

    Attributes:
        counts: Each arm's pulls, discounted like the observations.
        clock: The next step, and a tally of the pulls and outcomes, so that ``recall`` can tell what was
            missed.
        log_likelihood: Each particle's, discounted. None if nothing fades.
    """

    beliefs: AnyArray
    weights: AnyArray
    counts: AnyArray
    clock: AnyArray
    log_likelihood: AnyArray | None


class Score(NamedTuple):
    """The parts of each arm's score, in the unit of the rewards.

    Attributes:
        expected: The reward of a pull now, under the posterior predictive. If all arms earn, its gain.
        look_ahead: The planner's value of what the pull would show or do, above that of the least such arm.
        bonus: For what is unknown of the arm's long-run mean and of its memory.
    """

    expected: AnyArray
    look_ahead: AnyArray
    bonus: AnyArray


def weighed(plan: Plan, state: State, chances: Array, shown: Array, pulled: Array, decay: AnyArray) -> State:
    """The state with each particle weighed by its chance of the news."""
    is_pooled, log_likelihood = len(state.weights) < len(chances), None
    counts = state.counts + (shown if plan.particles.arms.transition_when_pulled is None else pulled)
    if state.log_likelihood is None and not is_pooled:
        weights = state.weights * chances
        weights /= weights.sum(-1, keepdims=True)
    else:
        news = jnp.log(chances).sum(0, keepdims=True) if is_pooled else jnp.log(chances)
        if state.log_likelihood is None:
            weights = normalised(jnp.log(state.weights) + news)
        else:
            counts, log_likelihood = decay * counts, decay * (state.log_likelihood + news)
            weights = normalised(log_likelihood - plan.particles.drawn_at[: len(news)])
    clock = state.clock + np.array([0, 1]) * (shown.sum() + pulled.sum())
    return State(state.beliefs, weights, counts, clock, log_likelihood)


def scores(plan: Plan, state: State, tie_break: Array) -> tuple[Array, Array, Array]:
    """The policy's scores, with the expected reward and a bonus in place of the mean arms' reward.

    The expected reward and the bonus are returned too.
    """
    (policy, pays, unit), weighted = plan.outlook, state.weights[:, None] * state.beliefs
    beliefs, expected = weighted.sum(-1), (weighted * plan.particles.pays).sum((1, 2))
    bonus = plan.confidence * _bonus(plan.particles, state)
    extra = expected + bonus - (beliefs * pays).sum(-1)
    return policy.scores(beliefs, tie_break + extra / unit), expected, bonus


@jax.jit
def explained(plan: Plan, state: State) -> tuple[Array, Array, Array]:
    return scores(plan, state, jnp.zeros(len(state.counts)))


def _bonus(particles: Particles, state: State) -> Float[Array, " arms"]:
    """For what is unknown of each arm."""
    now = (state.beliefs * particles.pays).sum(1)
    if particles.shows is not None:
        return _DOUBT * jnp.sqrt(_variance(state, now)) + _LESSON * _lesson(particles, state)
    # Lai's boundary: an arm's bonus grows as it falls behind an even share of the pulls.
    counts = state.counts if len(state.weights) == len(now) else state.counts.mean(keepdims=True)
    level = 2 * jnp.log(jnp.maximum(counts.mean() / (counts + 1), 1))
    bonus = jnp.sqrt(_variance(state, particles.long_run) * jnp.maximum(level - jnp.log1p(level), 0))
    if particles.arms.transition_when_pulled is None:
        # A wrong idea of an arm's memory lasts if the arm is never pulled where that idea says it is poor.
        # Early on, Lai's bonus mixes the pulls enough.
        weight = _MEMORY * counts / (counts + _PULLS_FOR_MEMORY)
        return bonus + weight * jnp.sqrt(_variance(state, now - particles.long_run))
    # What a pull pays then depends on the pulls before it, so a well-known arm can be in a new situation.
    return _WHEN_MOVED * (bonus + jnp.sqrt(_variance(state, now) * jnp.log1p(counts.mean())))


def _lesson(particles: Particles, state: State) -> Float[Array, " arms"]:
    """The knowledge gradient's standard deviation: how far a pull's outcome would move the long-run gain.

    It is needed because a call's effect shows only in another look soon after.
    """
    assert particles.shows is not None
    shown = (state.beliefs * particles.shows).sum(1)
    offsets = particles.shows - (state.weights * shown).sum(-1)[:, None, None]
    spread = jnp.sqrt((state.weights[:, None] * state.beliefs * jnp.square(offsets)).sum((1, 2)))
    covariance = _covariance(state, shown, particles.long_run)
    return jnp.abs(covariance) / (spread + 1e-6 * jnp.abs(offsets).max() + 1e-300)


def _covariance(state: State, first: AnyArray, second: AnyArray) -> Float[Array, " arms"]:
    """Over each arm's weighted particles."""
    first, second = (each - (state.weights * each).sum(-1, keepdims=True) for each in (first, second))
    return (state.weights * first * second).sum(-1)


def _variance(state: State, values: AnyArray) -> Float[Array, " arms"]:
    return _covariance(state, values, values)
