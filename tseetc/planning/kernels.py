"""An arm on its grid as a finite Markov decision process. Leading axes, if any, run over arms."""

from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.model.arm import Arm
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.grid import Grid, next_beliefs, weighed_beliefs

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Kernel(NamedTuple):
    """A sparse transition matrix: where each row can lead, ``[..., rows, ways]``, and how likely that is."""

    targets: NDArray[np.int32]
    chances: NDArray[np.float64]

    def dense(self, columns: int | None = None) -> NDArray[np.float64]:
        """``[..., rows, columns]``, square by default."""
        rows = self.targets.shape[:-1]
        columns = columns or rows[-1]
        entries = np.arange(0, prod(rows) * columns, columns).reshape(*rows, 1) + self.targets
        return np.bincount(entries.ravel(), self.chances.ravel(), prod(rows) * columns).reshape(
            *rows, columns
        )

    def sparse(self, columns: int | None = None) -> "csr_array":
        """One arm's matrix, square by default."""
        from scipy.sparse import csr_array

        rows, ways = self.targets.shape
        starts = ways * np.arange(rows + 1, dtype=np.int32)
        matrix = csr_array((self.chances.flatten(), self.targets.flatten(), starts), (rows, columns or rows))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


class Process(NamedTuple):
    """What a rest and a pull do to an arm, and what a pull and a rest pay, ``[..., rows]``."""

    rest: Kernel
    pull: Kernel
    reward: NDArray[np.float64]
    idle_reward: NDArray[np.float64] | float = 0.0


def belief_process(arm: Arm, grid: Grid, rewards: NDArray[np.float64], rules: Rules = USUAL) -> Process:
    """The arm as an optimist sees it: each new belief splits into the grid points around it.

    A split is a hint about the hidden state, so no policy on the true arm earns more than the best one here.
    """
    points = grid.points()
    reward = points @ arm.emission @ rewards
    if rules.seen:  # A row is then the belief once the arm has been seen, and either move leads to a look.
        moved = (points @ matrix for matrix in (arm.transition, arm.after_pull))
        rest, pull = (
            _branches(splits(grid, weighed_beliefs(arm, each)), each @ arm.emission) for each in moved
        )
    else:
        beliefs, chances = next_beliefs(arm, points)
        targets, weights = splits(grid, beliefs)
        rest = Kernel(targets[..., 0, :], weights[..., 0, :])
        pull = _branches(Kernel(targets[..., 1:, :], weights[..., 1:, :]), chances)
    return Process(rest, pull, reward, reward if rules.all_earn else 0.0)


def _branches(after_each: Kernel, chances: NDArray[np.float64]) -> Kernel:
    """One kernel from that of each outcome."""
    flat = (*chances.shape[:-1], -1)
    return Kernel(after_each.targets.reshape(flat), (after_each.chances * chances[..., None]).reshape(flat))


def controller_process(arm: Arm, grid: Grid, rewards: NDArray[np.float64], rules: Rules = USUAL) -> Process:
    """One true arm, followed by a memory that holds a grid point. A row is a (point, state) pair.

    The memory moves at random to the points around the new belief, with no hint. A real agent can do that.
    """
    targets, weights = splits(grid, next_beliefs(arm, grid.points())[0])
    points, states = len(targets), len(arm.initial)

    def kernel(events: slice, likelihoods: NDArray[np.float64], transition: NDArray[np.float64]) -> Kernel:
        chances = np.einsum("pew,se,st->psewt", weights[:, events], likelihoods, transition)
        pairs = targets[:, None, events, :, None] * states + np.arange(states, dtype=np.int32)
        flat = (points * states, -1)
        return Kernel(np.broadcast_to(pairs, chances.shape).reshape(flat), chances.reshape(flat))

    rest = kernel(slice(1), np.ones((states, 1)), arm.transition)
    pull, reward = (
        kernel(slice(1, None), arm.emission, arm.after_pull),
        np.tile(arm.emission @ rewards, points),
    )
    return Process(rest, pull, reward, reward if rules.all_earn else 0.0)


def splits(grid: Grid, beliefs: NDArray[np.float64]) -> Kernel:
    """The points around each belief. Beliefs have the grid's leading axes, then any of their own."""
    own = (None,) * (beliefs.ndim - grid.floor.ndim)
    spread = Grid(grid.floor[..., *own, :], grid.bend[..., *own], grid.resolution[..., *own])
    indices, weights = spread.locate(beliefs)
    return Kernel(np.stack(indices, -1), np.stack(weights, -1))
