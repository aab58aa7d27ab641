"""The exact posterior as a plain recursion: the version to read, and to test the tuned one against.

It serves one arm with one transition, for a few dozen steps. ``docs/exact.md`` derives it.
"""

from collections import Counter
from math import comb, log, prod

import numpy as np

from tseetc.model.history import History
from tseetc.model.settings import Model

Use = tuple[str, int, int]
"""One use of a matrix entry by a hidden path: the matrix, the row and the column."""


def log_evidence(model: Model, history: History) -> float:
    """Sum over the components: the weight of the paths with each set of counts, times its prior mean."""
    return log(
        sum(
            weight
            * prod(
                _row_mean(model, name, row, uses)
                for name in ("transition", "emission")
                for row in range(model.states)
            )
            for (_, uses), weight in components(model, history).items()
        )
    )


def components(model: Model, history: History) -> dict[tuple[int, tuple[Use, ...]], float]:
    """The initial probability of all paths that end in each state, having made the same uses in any order."""
    shown = dict(zip(history.times.tolist(), history.outcomes.tolist(), strict=True))
    paths = {(state, ()): chance for state, chance in enumerate(model.conjugate.initial)}
    for time in range(max(shown, default=-1) + 1):
        longer: Counter = Counter()
        for (state, uses), weight in paths.items():
            emitted = [("emission", state, shown[time])] if time in shown else []
            for following in range(model.states):
                longer[following, tuple(sorted([*uses, *emitted, ("transition", state, following)]))] += (
                    weight
                )
        paths = longer
    return paths  # type: ignore[return-value]


def _row_mean(model: Model, name: str, row: int, uses: tuple[Use, ...]) -> float:
    """The prior mean of a shifted row's product. Each use falls on the floor or on the Dirichlet."""
    rows = model.conjugate.matrices[name]
    alphas, floor, slack = rows.concentration[row], rows.floor[row, 0], rows.slack[row, 0]
    by_total = np.ones(1)  # Entry j sums over the ways in which j uses so far fell on the Dirichlet.
    for column, alpha in enumerate(alphas):
        n = uses.count((name, row, column))
        by_total = np.convolve(
            by_total, [comb(n, j) * floor ** (n - j) * slack**j * _rising(alpha, j) for j in range(n + 1)]
        )
    return sum(term / _rising(alphas.sum(), total) for total, term in enumerate(by_total))


def _rising(base: float, count: int) -> float:
    return prod(base + step for step in range(count))
