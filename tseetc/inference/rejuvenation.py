"""Rounds of Metropolis moves that spread resampled particles out again, with proposals fitted to them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tseetc.inference import moves
from tseetc.inference.ridge import along_ridge, has_ridge
from tseetc.inference.student import Student, StudentMixture
from tseetc.inference.target import Points, Target
from tseetc.model.history import History

_POOR_FIT, _BAD_FIT = 0.3, 0.2  # shares of proposals that are accepted
_FEW_PARTS, _MOST_PARTS = 6, 32


def guides_of(points: Points) -> NDArray[np.float64]:
    """Each half guides the other: a proposal fitted to the particles it moves would shrink them."""
    return moves.by_group(points.position, 2)[::-1]


def rounds_of_moves(
    rng: np.random.Generator, target: Target, points: Points, history: History
) -> Iterator[Points]:
    """The points after each round, without end.

    A round proposes a fresh position for each. While few are accepted, the proposal gains parts, and then
    steps from the old positions are added.
    """
    (dimension, count), jumps = points.position.shape, moves.jumps_for(target.model, history)
    # A distribution's spare state may lie anywhere, which gives the posterior more branches to fit.
    most = min(count // ((16 if target.model.is_finite else 12) * dimension + 1), _MOST_PARTS)
    parts, age, acceptance = 1, 0, 1.0

    def moved(proposal: moves.Proposal) -> Points:
        return moves.metropolis(rng, target, points, proposal)

    proposer: Student | StudentMixture
    while True:
        before, guides = points.position, guides_of(points)
        if parts < most and acceptance < (_POOR_FIT if parts == 1 else _BAD_FIT):
            parts, age = min(parts * _FEW_PARTS, most), 0
        if parts == 1:
            proposer = Student.fit(guides)
        elif age % (3 if parts <= _FEW_PARTS else 8) == 0:
            proposer = StudentMixture.fit(rng, guides[..., :: max(most // parts - 1, 1)], parts, steps=6)
        points, age = moved(proposer.propose(rng, points)), age + 1
        acceptance = np.mean(points.position[0] != before[0])
        # Beside a mixture of many parts, short steps gain too little for their cost.
        is_last, has_few = parts >= most, parts <= _FEW_PARTS
        if is_last and has_few and acceptance < _BAD_FIT:
            for _ in range(2):
                points = moved(moves.difference_step(rng, points, guides))
        # With more states any proposal fits worse, and a walk costs more.
        if is_last and has_ridge(target.model) and acceptance < _POOR_FIT ** (target.model.states - 1):
            for _ in range(2 if has_few else 1):
                points = moved(along_ridge(rng, target, points, history.size + 1))
        for jump in jumps:
            points = moved(jump(rng, target, points))
        yield points
