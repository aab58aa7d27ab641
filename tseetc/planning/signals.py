"""Planners see a finite table. These are the tables of arms whose emission is a distribution.

In each, every state's mean reward is exact. They differ in how much a pull shows.
"""

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.model.arm import Arm
from tseetc.model.emission import Emission

_SIGNALS = 12
_DRAWS = 256


def as_table(arms: Arm, rewards: ArrayLike | None) -> tuple[Arm, NDArray[np.float64]]:
    """Stacked arms with an emission matrix, and the rewards of its columns. A matrix stays as it is.

    A distribution is cut at the quantiles of all arms' rewards, and each reward is shared between the two
    quantiles around it. That loses information, so a plan for the table bounds the gain only from below.
    """
    if arms.is_finite:
        return arms, np.asarray(rewards, float)
    draws = arms.emission.for_each(_draws)
    draws = draws - draws.mean(-1, keepdims=True) + arms.emission.mean[..., None]
    quantiles = np.unique(np.quantile(draws, np.linspace(0, 1, _SIGNALS)))
    place = np.interp(draws, quantiles, np.arange(len(quantiles)))
    shares = [np.maximum(1 - np.abs(place - signal), 0).mean(-1) for signal in range(len(quantiles))]
    return arms._replace(emission=np.stack(shares, -1)), quantiles


def as_revealed(arms: Arm) -> tuple[Arm, NDArray[np.float64]]:
    """The table in which a pull shows the state, which bounds the gain from above.

    Each state has two signals of its own, which pay the least and the most of all the means.
    """
    means, states = arms.emission.mean, arms.initial.shape[-1]
    high = (means - means.min()) / (np.ptp(means) or 1)
    emission = np.eye(states)[:, :, None] * np.stack([1 - high, high], -1)[..., None, :]
    return arms._replace(emission=emission.reshape(*means.shape, -1)), np.tile(
        [means.min(), means.max()], states
    )


def _draws(emission: Emission) -> jax.Array:
    return emission.sample(jax.random.key(0), _DRAWS).T
