"""Which of many posterior draws to plan for.

Redrawing at every step gives a neglected arm thousands of chances to look good. An agent that redraws only a
hundred times must make up for that, or it abandons a good arm for ever after a few unlucky pulls.
"""

from math import log, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.model.arm import Arm
from tseetc.planning.signals import as_table

CANDIDATES = 256

_DISCOUNT = 0.999  # Short of 1, so that every chain has a long run.
_MEMORY_WEIGHT = 0.5
_TRUSTED_ODDS = 128  # Particles and chains say little about a posterior's tail beyond this.


def hopeful(candidates: Arm, values: ArrayLike | None, odds: float) -> Arm:
    """The candidate that is more promising than ``odds`` others for each one that beats it."""
    table, rewards = as_table(candidates, values)
    promises = promise(table, rewards)
    rank = int(len(promises) * odds / (odds + 1))
    chosen = np.argpartition(promises, rank)[rank]
    arm = candidates.pick(chosen)
    if odds <= _TRUSTED_ODDS or not arm.is_finite:
        return arm
    # Reach further as a normal tail would, by moving some of each state's chances to the best reward.
    shortfall = promises.std() * (sqrt(2 * log(odds)) - sqrt(2 * log(_TRUSTED_ODDS)))
    share = shortfall / max(rewards[-1] - promises[chosen], shortfall, 1e-300)
    return arm._replace(emission=(1 - share) * arm.emission + share * (rewards == rewards[-1]))


def promise(arms: Arm, rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each arm's long-run mean reward, plus credit for how far one pull moves the forecast of the next."""
    leaving = np.eye(arms.initial.shape[-1]) - _DISCOUNT * (arms.transition + arms.after_pull) / 2
    long_run = (1 - _DISCOUNT) * np.linalg.solve(leaving.mT, arms.initial[..., None])[..., 0]
    pays = arms.emission @ rewards
    pays_next = np.matvec(arms.after_pull, pays)
    surprise = np.vecmat(long_run * (pays_next - np.vecdot(long_run, pays_next)[..., None]), arms.emission)
    chances = np.vecmat(long_run, arms.emission).clip(min=1e-300)
    spread = np.sqrt((surprise**2 / chances).sum(-1))
    return np.vecdot(long_run, pays) + _MEMORY_WEIGHT * spread
