"""Partial pooling, as NumPyro programs. Copy one, edit it, and give it to ``Model.from_population``.

Each takes the number of ``arms`` and their ``features``, shaped ``[arms, columns]``, and returns arms along a
leading axis. Every arm's states ascend in mean reward by construction, so a state means the same in all.

Examples:
    >>> import tseetc
    >>> from functools import partial
    >>> program = partial(tseetc.populations.state, states=3, action_dependent=True)
    >>> tseetc.Model.from_population(program, rewards=[0, 1, 2]).action_dependent
    True
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpy.typing import ArrayLike
from numpyro import distributions as dist

from tseetc.model.arm import AnyArray, Arm
from tseetc.model.conjugate import EPSILON, shift


def varying(
    name: str,
    shape: tuple[int, ...],
    arms: int,
    features: AnyArray,
    centre: ArrayLike = 0.0,
    unit: float = 1.5,
) -> AnyArray:
    """A value for each arm, ``[arms, *shape]``: normal about the population's mean, moved by its features."""
    mean = numpyro.sample(f"{name}_mean", dist.Normal(centre, unit).expand(shape).to_event())
    sd = numpyro.sample(f"{name}_sd", dist.LogNormal(np.log(0.4 * unit), 0.75).expand(shape).to_event())
    if columns := features.shape[1]:
        effect = numpyro.sample(
            f"{name}_effect", dist.Normal(0, unit / 2).expand((columns, *shape)).to_event()
        )
        mean += jnp.tensordot(features, effect, 1)
    with numpyro.plate("arms", arms):
        return mean + sd * numpyro.sample(f"{name}_offset", dist.Normal().expand(shape).to_event())


def ascending(
    states: int, shape: tuple[int, ...], arms: int, features: AnyArray, centre: ArrayLike = 0.0
) -> AnyArray:
    """Values ``[arms, states, *shape]`` that rise from each state to the next: a level, and gaps about it."""
    level = varying("level", shape, arms, features, centre)[:, None]
    if states == 1:
        return level
    gaps = jnp.exp(varying("log_gap", (states - 1, *shape), arms, features, np.log(3 / states), unit=0.75))
    heights = jnp.cumsum(jnp.concatenate([0 * level, gaps], axis=1), axis=1)
    return level + heights - heights.mean(1, keepdims=True)


def markov_chains(
    arms: int,
    features: AnyArray,
    states: int = 2,
    epsilon: ArrayLike = EPSILON,
    initial: ArrayLike | None = None,
    action_dependent: bool = False,
) -> dict[str, AnyArray]:
    """All of the arms but their emissions. ``leave`` is the log odds of each move against staying."""
    others = np.stack([np.delete(np.eye(states), state, 0) for state in range(states)])
    names = {"transition": "leave", "transition_when_pulled": "leave_when_pulled"}
    moves = {}
    for field in list(names)[: 1 + action_dependent]:
        shape = (states, states - 1)
        leave = varying(names[field], shape, arms, features) if states > 1 else jnp.zeros((arms, *shape))
        moves[field] = shift(jax.nn.softmax((leave[..., None] * others).sum(-2)), epsilon)
    return {**moves, "initial": initial}


def categorical(
    arms: int,
    features: AnyArray,
    states: int = 2,
    rewards: int = 2,
    emission_epsilon: ArrayLike = EPSILON,
    **chain: Any,
) -> Arm:
    """Each reward has the log odds that a pull which pays at least that much pays more."""
    even = np.log(np.arange(rewards - 1, 0, -1))
    more = jax.nn.sigmoid(ascending(states, (rewards - 1,), arms, features, even))
    at_least = jnp.cumprod(jnp.concatenate([jnp.ones_like(more[..., :1]), more], -1), -1)
    emission = at_least * jnp.concatenate([1 - more, jnp.ones_like(more[..., :1])], -1)
    return Arm(emission=shift(emission, emission_epsilon), **markov_chains(arms, features, states, **chain))


def normal(
    arms: int,
    features: AnyArray,
    states: int = 2,
    location: float = 0.0,
    scale: float = 1.0,
    min_sd: float = 1e-3,
    **chain: Any,
) -> Arm:
    """Each state has a mean and a standard deviation, in units of ``scale``."""
    mean, sd = normal_states(arms, features, states, location, scale, min_sd, 10 * scale)
    return Arm(emission=dist.Normal(mean, sd), **markov_chains(arms, features, states, **chain))


def lognormal(
    arms: int,
    features: AnyArray,
    states: int = 2,
    location: float = 0.0,
    scale: float = 1.0,
    min_sd: float = 1e-3,
    **chain: Any,
) -> Arm:
    """``normal`` for the logarithm of a positive reward. The states ascend in their median."""
    max_sd = jnp.minimum(10 * scale, scale + 1.5)
    log_median, sd = normal_states(arms, features, states, location, scale, min_sd, max_sd)
    return Arm(emission=dist.LogNormal(log_median, sd), **markov_chains(arms, features, states, **chain))


def poisson(
    arms: int, features: AnyArray, states: int = 2, location: float = 0.0, scale: float = 1.0, **chain: Any
) -> Arm:
    """Each state has a rate. ``location`` and ``scale`` are of its logarithm."""
    rate = jnp.exp(location + scale * ascending(states, (), arms, features).clip(-12, 12) / 2)
    return Arm(emission=dist.Poisson(rate), **markov_chains(arms, features, states, **chain))


def state(arms: int, features: AnyArray, states: int = 2, **chain: Any) -> Arm:
    """A pull reveals the state."""
    return Arm(
        emission=jnp.tile(jnp.eye(states), (arms, 1, 1)), **markov_chains(arms, features, states, **chain)
    )


def normal_states(
    arms: int, features: AnyArray, states: int, location: float, scale: float, min_sd: float, max_sd: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """Each state's centre, and a standard deviation between the two bounds."""
    centre = location + scale * ascending(states, (), arms, features)
    width = scale * jnp.exp(varying("log_width", (states,), arms, features, -0.7, unit=1.0))
    return centre, min_sd + (max_sd - min_sd) * width / (max_sd + width)
