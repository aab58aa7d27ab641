"""A move along the ridge of a two-state categorical arm whose states the data cannot tell apart.

A long history then fixes the long-run share of each reward and the covariance of neighbouring rewards, and
little else. That leaves a thin, curved ridge, which is straight in these coordinates: the memory (the second
eigenvalue), the log odds of the states, the contrast between their emissions, and those shares.
"""

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.moves import Proposal, to_rows, two_state_rows
from tseetc.inference.target import Points, Target
from tseetc.model.settings import Model


def has_ridge(model: Model) -> bool:
    return model.is_conjugate and model.states == 2 and not model.action_dependent


def along_ridge(rng: np.random.Generator, target: Target, points: Points) -> Proposal:
    """Keep the shares and move the odds.

    Also move the memory, or the contrast, or trade one for the other.
    """
    latent, count = target.coordinates.unpack(points.position)[0], points.labels.shape[1]
    emission, rows = np.exp(latent["emission_unshifted"]), target.model.conjugate.transition
    floor, slack = rows.floor, rows.slack
    leaves = floor + slack * np.exp(latent["transition_unshifted"][[0, 1], [1, 0]])
    with np.errstate(all="ignore"):  # What leaves the simplex is rejected.
        memory, log_odds = 1 - leaves.sum(0), np.log(leaves[1] / leaves[0])
        first, spread = _first_and_spread(log_odds)
        shares, contrast = (
            first * emission[0] + (1 - first) * emission[1],
            spread * (emission[0] - emission[1]),
        )

        kind, size = rng.integers(3, size=count), np.exp(rng.uniform(-2.5, 0, count))
        steps = rng.standard_normal((2, count))
        nudge = np.sqrt(shares) * rng.standard_normal(shares.shape)
        trade = np.exp((kind == 0) * size * steps[0])
        new_memory = memory / trade**2 + (kind == 1) * size * steps[0]
        contrast = trade * contrast + (kind == 2) * size / 2 * (nudge - shares * nudge.sum(0))
        first, new_spread = _first_and_spread(log_odds + 2 * size * steps[1])

        leaves = ((1 - new_memory) * np.array([1 - first, first]) - floor) / slack
        moved = {
            "transition_unshifted": two_state_rows(leaves),
            "emission_unshifted": shares + np.array([1 - first, -first])[:, None] * contrast / new_spread,
        }
        stretch = (1 - new_memory) / (1 - memory) * (trade * spread / new_spread) ** (len(shares) - 3)
        return to_rows(target, points, moved, np.log(stretch))


def _first_and_spread(log_odds: NDArray) -> tuple[NDArray, NDArray]:
    """The long-run share of the first state, and the standard deviation of being in it."""
    first = 1 / (1 + np.exp(-log_odds))
    return first, np.sqrt(first * (1 - first))
