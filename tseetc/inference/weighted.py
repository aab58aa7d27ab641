"""Samples with importance weights. Each row of ``log_weights`` is one arm's sample."""

import numpy as np
from numpy.typing import NDArray

_TEMPERING_STEPS = 30
_GRID = 32


def scaled(log_weights: NDArray) -> NDArray[np.float64]:
    """Weights whose largest in each row is 1."""
    return np.exp(log_weights - log_weights.max(-1, keepdims=True))


def effective_count(weights: NDArray) -> NDArray[np.float64]:
    """Kish's effective sample size."""
    return weights.sum(-1) ** 2 / np.vecdot(weights, weights)


def flattened(log_weights: NDArray, least: float) -> NDArray[np.float64]:
    """The weights, each row raised to a power low enough to leave an effective size of ``least``."""
    weights, logs = scaled(log_weights), log_weights.copy()
    for _ in range(_TEMPERING_STEPS):
        if not (few := effective_count(weights) < least).any():
            break
        logs[few] *= 0.6
        weights[few] = scaled(logs[few])
    return weights


def resample(weights: NDArray, count: int, offsets: NDArray | float) -> NDArray[np.intp]:
    """Systematic resampling: ``count`` ascending indices for each row, given uniform ``offsets``."""
    running = weights.cumsum(-1)
    copies = np.diff(np.floor(running / running[:, -1:] * count + offsets), prepend=0).astype(np.intp)
    return np.repeat(np.arange(weights.size), copies.ravel()).reshape(-1, count) % weights.shape[1]


def pareto_k(weights: NDArray) -> NDArray[np.float64]:
    """The shape of each row's upper tail, as in PSIS (Vehtari et al., 2024). Above 0.7 it is unreliable.

    It is Zhang and Stephens's estimate, for all rows at once. Equal weights give minus infinity.
    """
    size = int(np.ceil(min(weights.shape[1] / 5, 3 * weights.shape[1] ** 0.5)))
    largest = np.sort(np.partition(weights, -size - 1)[:, -size - 1 :])
    excess = largest[:, 1:] - largest[:, :1]
    with np.errstate(all="ignore"):
        spread = (1 - np.sqrt(_GRID / (np.arange(_GRID) + 0.5))) / (3 * excess[:, (size - 2) // 4, None])
        rates = 1 / excess[:, -1:] + spread
        shapes = np.log1p(-rates[..., None] * excess[:, None]).mean(-1)
        chances = scaled(size * (np.log(-rates / shapes) - shapes - 1))
        rate = np.vecdot(chances, rates) / chances.sum(-1)
        shape = (size * np.log1p(-rate[:, None] * excess).mean(-1) + 5) / (size + 10)
    return np.where(excess[:, -1] > 1e-9 * largest[:, -1], np.nan_to_num(shape, nan=np.inf), -np.inf)


def least_tail_size(picks: NDArray[np.intp]) -> NDArray[np.float64]:
    """A floor under the tail ESS of any quantity: that of the 5% of the picks that are repeated most."""
    copies, tail = np.zeros(picks.shape), picks.shape[1] // 20 + 1
    for row, chosen in enumerate(picks):
        copies[row] = np.bincount(chosen)[chosen]
    return picks.shape[1] / np.partition(copies, -tail)[:, -tail:].mean(1)
