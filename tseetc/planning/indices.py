"""Whittle indices of finite processes, and the Lagrangian bound that goes with them.

Pay a subsidy for each rest, and let one arm decide alone. Its index in a row is the subsidy at which it stops
pulling there. The arm is indexable if it never starts again as the subsidy rises. The long-run average
leaves some indices open; a vanishing discount picks the limit of the discounted ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.planning.bounds import rounding
from tseetc.planning.kernels import Process
from tseetc.planning.value_iteration import LEAK

_INDEXABLE_WITHIN = 1e-5
_IMPROVEMENTS = 20


class Indices(NamedTuple):
    """What a sweep of the subsidy finds for each arm.

    Attributes:
        subsidy: The index: the subsidy at which each row stops pulling, ``[arms, rows]``.
        release: The share of all steps that stop being pulls at that subsidy, ``[arms, rows]``.
        indexable: Whether no row would rather pull again at a higher subsidy, ``[arms]``.
    """

    subsidy: NDArray[np.float64]
    release: NDArray[np.float64]
    indexable: NDArray[np.bool_]


def sweep(process: Process, start: NDArray[np.float64]) -> Indices:
    """Raise the subsidy from where every row pulls to where none does, one row's switch at a time.

    Under a fixed rule, the advantage of pulling is ``gain - subsidy * work`` in each row. A switch changes
    one row of the rule's linear system, so the Sherman-Morrison formula updates both. ``start`` is a
    distribution over the rows.
    """
    pull, rest = process.pull.dense(), process.rest.dense()
    arms, rows = process.reward.shape
    each = np.arange(arms)
    # How a reward in one row changes the advantage in another. An extra row does so for the long-run mean.
    influence = np.concatenate([pull - rest, start[:, None]], 1) @ np.linalg.inv(_system(pull, start))
    gain = np.matvec(influence[:, :rows], process.reward) + process.reward - process.idle_reward
    work = np.ones((arms, rows + 1))
    past_columns, past_rows = np.empty((arms, rows, rows + 1)), np.empty((arms, rows, rows))
    index, release = np.empty((arms, rows)), np.empty((arms, rows))
    pulling, regret, subsidy = np.ones((arms, rows), bool), np.zeros((arms, rows)), np.full(arms, -np.inf)
    for done in range(rows):
        falling = pulling & (work[:, :rows] > 0)
        subsidies = np.divide(gain, work[:, :rows], out=np.where(pulling, 1e300, np.inf), where=falling)
        row = subsidies.argmin(1)
        subsidy = np.maximum(subsidy, np.where(falling[each, row], subsidies[each, row], subsidy))
        np.maximum(regret, ~pulling * (gain - subsidy[:, None] * work[:, :rows]), out=regret)
        # Only the switching row and column of the updated influence are needed, so only they are formed.
        column = influence[each, :, row] - np.vecmat(past_rows[each, :done, row], past_columns[:, :done])
        past_rows[:, done] = influence[each, row] - np.vecmat(
            past_columns[each, :done, row], past_rows[:, :done]
        )
        past_columns[:, done] = column = column / np.maximum(1 + column[each, row, None], LEAK / 10)
        index[each, row], release[each, row] = subsidy, work[each, row] * column[:, rows]
        gain -= gain[each, row, None] * column[:, :rows]
        work -= work[each, row, None] * column
        pulling[each, row] = False
    return Indices(index, release, regret.max(1) <= _INDEXABLE_WITHIN)


def clearing_subsidy(indices: Indices, pulls: int) -> float:
    """The subsidy at which the arms, each deciding alone, pull ``pulls`` times a step on average."""
    order = np.argsort(indices.subsidy, axis=None)
    still_pulling = len(indices.subsidy) - np.cumsum(indices.release.ravel()[order])
    return indices.subsidy.ravel()[order[np.argmax(still_pulling <= pulls + 1e-6)]]


def subsidised_gain(process: Process, subsidy: float, pulling: NDArray[np.bool_]) -> NDArray[np.float64]:
    """An upper bound on what each arm can earn alone, less the ``subsidy`` that each pull forgoes.

    Policy iteration starts from the rule ``pulling``. The bound does not need the arm to be indexable.
    """
    pull, rest, reward = process.pull.dense(), process.rest.dense(), process.reward - subsidy
    even = np.full(reward.shape, 1 / reward.shape[1])
    bound = np.full(len(reward), np.inf)
    for _ in range(_IMPROVEMENTS):
        system = _system(np.where(pulling[..., None], pull, rest), even)
        values = np.linalg.solve(system, np.where(pulling, reward, process.idle_reward)[..., None])[..., 0]
        pulled, rested = reward + np.matvec(pull, values), process.idle_reward + np.matvec(rest, values)
        bound = np.minimum(bound, (np.maximum(pulled, rested) - values).max(1) + rounding(values))
        switching = np.where(pulling, rested - pulled, pulled - rested) > 1e-7
        if not switching.any():
            break
        pulling = pulling ^ switching
    return bound


def _system(transition: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix that takes a rule's relative values to its rewards. Their weighted mean is the gain."""
    return (1 + LEAK) * np.eye(transition.shape[-1]) - transition + weights[:, None]
