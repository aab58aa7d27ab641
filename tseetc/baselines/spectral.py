"""Estimate a hidden Markov chain from its triples of consecutive outcomes (Anandkumar, Hsu and Kakade 2012).

Given the middle state, the three outcomes are independent. So the slices ``triples[:, j, :]``, divided by
their sum, share their eigenvectors, and slice j's eigenvalues are the chances of outcome j in each state.
"""

import numpy as np
from numpy.typing import NDArray

from tseetc.model.arm import Arm

_MIXTURES = 8
_LEAST_SINGULAR_VALUE = 1e-9


def estimate(rng: np.random.Generator, triples: NDArray, states: int, floor: float) -> Arm:
    """The arm whose triples come nearest these frequencies, among the spectral estimates of every rank.

    Noise, or a chain with little memory, hides some states. They are then copies of those that are seen.
    """
    fits = [_of_rank(rng, triples, rank, floor) for rank in range(1, min(states, len(triples)) + 1)]
    misfits = np.array([((implied_triples(fit) - triples) ** 2).sum((1, 2, 3)) for fit in fits])
    rank, mixture = np.unravel_index(misfits.argmin(), misfits.shape)
    best, copied = fits[rank].pick(mixture), np.arange(states) % (rank + 1)
    shares = 1 / np.bincount(copied)[copied]
    transition = project(best.transition[np.ix_(copied, copied)] * shares, floor)
    return Arm(transition, best.emission[copied], best.initial[copied] * shares)


def implied_triples(arm: Arm) -> NDArray:
    """The chance of each three consecutive outcomes, from the arm's initial distribution."""
    before = (arm.initial[..., None] * arm.emission).mT @ arm.transition
    return np.einsum("...is,...sj,...sk->...ijk", before, arm.emission, arm.transition @ arm.emission)


def project(rows: NDArray, floor: float) -> NDArray:
    """The nearest distributions in which no entry is below ``floor``."""
    width = rows.shape[-1]
    largest_first = -np.sort(-rows, axis=-1)
    excess = (largest_first.cumsum(-1) - (1 - width * floor)) / np.arange(1, width + 1)
    return np.maximum(rows - excess.max(-1, keepdims=True), 0) + floor


def _of_rank(rng: np.random.Generator, triples: NDArray, rank: int, floor: float) -> Arm:
    """An estimate for each random mixture of the slices, since one with close eigenvalues is unstable."""
    left, singular, right = np.linalg.svd(triples.sum(1))
    slices = left[:, :rank].T @ triples.swapaxes(0, 1) @ right[:rank].T
    slices /= np.maximum(singular[:rank], _LEAST_SINGULAR_VALUE)
    basis = np.linalg.eig(np.tensordot(rng.normal(size=(_MIXTURES, len(triples))), slices, 1))[1]
    eigenvalues = np.einsum("msa,jab,mbs->msj", np.linalg.pinv(basis), slices, basis).real
    emission = project(eigenvalues if rank > 1 else np.tile(triples.sum((0, 2)), (_MIXTURES, 1, 1)), floor)
    # Pairs of outcomes are the pairs of states, seen through the emission at both ends.
    inverse = np.linalg.pinv(emission, rtol=1e-6)
    state_pairs = inverse.mT @ ((triples.sum(0) + triples.sum(2)) / 2) @ inverse
    stationary = project(state_pairs.sum(-1), floor / 2 + _LEAST_SINGULAR_VALUE)
    return Arm(project(state_pairs / stationary[..., None], floor), emission, stationary)
