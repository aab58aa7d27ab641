"""The posterior by listing every hidden path. Slow, plain, and sharing no code with the backends."""

import functools
import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np


class Enumerated(NamedTuple):
    """``means`` holds the posterior mean of each matrix by its name in an arm, with states as labelled."""

    log_evidence: float
    forecast: np.ndarray
    means: dict[str, np.ndarray]


def enumerate_posterior(model, history, time=None):
    """The evidence, the means, and the last arm's forecast at ``time`` (by default, one step on)."""
    arms = _arms(history)
    time = max(arms[-1], default=-1) + 1 if time is None else time
    paths = _paths(model, arms)
    evidence = _integrate(model, paths)
    forecast = [
        _integrate(model, _paths(model, [*arms[:-1], {**arms[-1], time: ([outcome], True)}])) / evidence
        for outcome in range(len(model.rewards))
    ]
    means = {name: np.zeros(rows.concentration.shape) for name, rows in model.conjugate.matrices.items()}
    for name, mean in means.items():
        for row, column in np.ndindex(mean.shape):
            mean[row, column] = _integrate(model, paths, (name, row, column)) / evidence
    return Enumerated(math.log(evidence), np.array(forecast), means)


def enumerate_likelihood(arm, history):
    """The probability of a history under one arm's known matrices."""
    paths = _all_paths(arm.initial, arm.transition_when_pulled is not None, _arms(history))
    return sum(
        weight * math.prod(getattr(arm, name)[row][column] for name, row, column in entries)
        for entries, weight in paths.items()
    )


def _arms(history):
    """For each pooled arm, a dictionary from time to what was shown then and whether that was a pull."""
    arms = []
    for start, end in itertools.pairwise([0, *history.restarts, history.size]):
        arms.append({})
        for row in range(start, end):
            shown, _ = arms[-1].setdefault(int(history.times[row]), ([], bool(history.was_pulled[row])))
            shown += [] if math.isnan(history.outcomes[row]) else [int(history.outcomes[row])]
    return arms


def _paths(model, arms):
    return _all_paths(model.conjugate.initial, model.action_dependent, arms)


def _all_paths(initial, action_dependent, arms):
    """The initial probability of the paths that use each list of matrix entries."""
    arms = [pulls for pulls in arms if pulls]
    choices = [itertools.product(range(len(initial)), repeat=max(pulls) + 1) for pulls in arms]
    found = Counter()
    for paths in itertools.product(*choices):
        entries = []
        for pulls, path in zip(arms, paths, strict=True):
            entries += [
                ("emission", path[time], outcome) for time, (shown, _) in pulls.items() for outcome in shown
            ]
            for time, move in enumerate(itertools.pairwise(path)):
                pulled = action_dependent and time in pulls and pulls[time][1]
                entries.append(("transition_when_pulled" if pulled else "transition", *move))
        found[tuple(sorted(entries))] += math.prod(initial[path[0]] for path in paths)
    return found


def _integrate(model, paths, *extra):
    """The prior mean of the paths' total probability, times any extra entries."""
    rows = [
        (name, row, tuple(concentration.tolist()), float(prior.floor[row, 0]))
        for name, prior in model.conjugate.matrices.items()
        for row, concentration in enumerate(prior.concentration)
    ]
    total = 0.0
    for entries, weight in paths.items():
        uses = Counter(entries + extra)
        total += weight * math.prod(
            _row_moment(concentration, floor, tuple(uses[name, row, k] for k in range(len(concentration))))
            for name, row, concentration, floor in rows
        )
    return total


@functools.cache
def _row_moment(concentration, floor, powers):
    """The mean of a product of a shifted row's entries, one factor at a time, as in Polya's urn."""
    if not any(powers):
        return 1.0
    k = next(k for k, power in enumerate(powers) if power)
    fewer = tuple(power - (i == k) for i, power in enumerate(powers))
    raised = tuple(alpha + (i == k) for i, alpha in enumerate(concentration))
    share = (1 - len(powers) * floor) * concentration[k] / sum(concentration)
    return floor * _row_moment(concentration, floor, fewer) + share * _row_moment(raised, floor, fewer)
