"""The built-in arms, as NumPyro programs. Copy one, edit it, and give it to ``Model.from_numpyro``.

``Model(emission=NAME, ...)`` calls the program of that name with its own settings. Sites in the plate
``states`` have an entry for each hidden state.

Examples:
    >>> import tseetc
    >>> model = tseetc.Model.from_numpyro(lambda: tseetc.families.poisson(states=3, location=2.0))
    >>> model.states
    3
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpy.typing import ArrayLike
from numpyro import distributions as dist

from tseetc.model.arm import AnyArray, Arm
from tseetc.model.conjugate import EPSILON, default_concentration, shift


def shifted_rows(name: str, shape: tuple[int, int], concentration: ArrayLike, epsilon: AnyArray) -> AnyArray:
    """A matrix of Dirichlet rows, shifted so that no entry is below ``epsilon``: the slides' prior."""
    with numpyro.plate("states", shape[0]):
        unshifted = numpyro.sample(f"{name}_unshifted", dist.Dirichlet(concentration * np.ones(shape)))
    return numpyro.deterministic(name, shift(unshifted, epsilon))


def markov_chain(
    states: int = 2,
    concentration: ArrayLike = 1.0,
    epsilon: ArrayLike = EPSILON,
    initial: ArrayLike | None = None,
    action_dependent: bool = False,
) -> dict[str, AnyArray]:
    """All of an arm but its emission."""
    names = ["transition", "transition_when_pulled"][: 1 + action_dependent]
    moves = {name: shifted_rows(name, (states, states), concentration, epsilon) for name in names}
    return {**moves, "initial": initial}


def categorical(
    states: int = 2,
    rewards: int = 2,
    emission_concentration: ArrayLike | None = None,
    emission_epsilon: ArrayLike = EPSILON,
    **chain: Any,
) -> Arm:
    """Each state has its own chance of each of so many ``rewards``. This is the slides' arm."""
    moves = markov_chain(states, **chain)
    concentration = (
        default_concentration(rewards) if emission_concentration is None else emission_concentration
    )
    return Arm(emission=shifted_rows("emission", (states, rewards), concentration, emission_epsilon), **moves)


def normal(
    states: int = 2, location: float = 0.0, scale: float = 1.0, min_sd: float = 1e-3, **chain: Any
) -> Arm:
    """Each state has a mean and a standard deviation.

    All arms' rewards lie about ``scale`` from ``location``.
    """
    mean, sd = normal_states("mean", states, location, scale, min_sd, 10 * scale)
    return Arm(emission=dist.Normal(mean, sd), **markov_chain(states, **chain))


def lognormal(
    states: int = 2, location: float = 0.0, scale: float = 1.0, min_sd: float = 1e-3, **chain: Any
) -> Arm:
    """``normal`` for the logarithm of a positive reward, such as a latency.

    Its settings are of the logarithm.
    """
    max_sd = jnp.minimum(10 * scale, scale + 1.5)  # A larger one could make the mean all but infinite.
    log_median, sd = normal_states("log_median", states, location, scale, min_sd, max_sd)
    return Arm(emission=dist.LogNormal(log_median, sd), **markov_chain(states, **chain))


def poisson(states: int = 2, location: float = 0.0, scale: float = 1.0, **chain: Any) -> Arm:
    """Each state has a rate, for counts. ``location`` and ``scale`` are of the rate's logarithm."""
    level = numpyro.sample("level", dist.Normal(location, 1.5 * scale))
    with numpyro.plate("states", states):
        rate = numpyro.sample("rate", dist.LogNormal(level, 1.0))
    return Arm(emission=dist.Poisson(rate), **markov_chain(states, **chain))


def state(states: int = 2, **chain: Any) -> Arm:
    """A pull reveals the state: there is one for each reward value."""
    return Arm(emission=jnp.eye(states), **markov_chain(states, **chain))


def normal_states(
    name: str, states: int, location: float, scale: float, min_sd: float, max_sd: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """Each state's centre and standard deviation, about a level and a spread of the arm's own.

    Those keep a state that the data never shows close to the arm's others, however unlike the arms are.
    """
    bounds = {"low": jnp.log(min_sd), "high": jnp.log(max_sd)}
    level = numpyro.sample("level", dist.Normal(location, 1.5 * scale))
    log_spread = numpyro.sample(
        "log_spread",
        dist.TruncatedNormal(jnp.log(scale / 2), 1.5, low=bounds["low"], high=jnp.log(2 * scale)),
    )
    with numpyro.plate("states", states):
        centre = numpyro.sample(name, dist.Normal(level, 1.5 * jnp.exp(log_spread)))
        log_sd = numpyro.sample("log_sd", dist.TruncatedNormal(log_spread, 0.7, **bounds))
        return centre, numpyro.deterministic("sd", jnp.exp(log_sd))
