"""Calibration of partial pooling: cohorts drawn from a population's prior, and the ranks of their truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tseetc.inference.base import Backend
from tseetc.inference.diagnostics import entries_of
from tseetc.inference.hierarchy import Hierarchy
from tseetc.model.arm import join_arms
from tseetc.model.batches import filter_histories
from tseetc.model.history import History
from tseetc.model.predictive import draw_outcomes
from tseetc.model.settings import Model
from tseetc.validation.quantities import distinct_parameters
from tseetc.validation.ranks import fractional_rank

COHORT_ARMS, COHORT_STEPS = 30, 20
_DRAWS = 99


def cohort_ranks(
    backend: Backend[Any],
    model: Model,
    steps: int,
    updates: int,
    design: str,
    rngs: Sequence[np.random.Generator],
) -> tuple[dict[str, float], bool]:
    """The ranks of the population, of the first arm and of the likelihood, and whether the fit converged."""
    data_rng, rng = rngs
    features = data_rng.standard_normal((COHORT_ARMS, getattr(model.program, "columns", 1)))
    posterior = Hierarchy.of(model, COHORT_ARMS, features)
    shared = posterior.shared_draws(data_rng, 1)
    truth = posterior.new_arms(data_rng, features, shared, 1)
    times = np.arange(steps)
    outcomes = draw_outcomes(data_rng, truth.pick((slice(None), 0)), History(times, 0 * times))
    histories = [History(times, row) for row in outcomes]
    if design == "gappy":  # Pulls that show nothing, so that every cohort has the same shapes.
        histories = [
            each._replace(outcomes=np.where(data_rng.random(steps) < 0.4, np.nan, each.outcomes))
            for each in histories
        ]
    for part in range(1, updates + 1):
        posterior = backend.share(
            rng, posterior, [each.head(steps * part // updates) for each in histories], updates == 1
        )

    true_sites = entries_of(posterior.sites_at(shared, (1, 1)))
    quantities = {
        name: np.append(true_sites[name], rng.choice(values.ravel(), _DRAWS, values.size < _DRAWS))
        for name, values in entries_of(posterior.sites()).items()
    }
    arms = join_arms(lambda parts: np.concatenate(parts, 1), [truth, posterior.sample(rng, _DRAWS)])
    quantities |= distinct_parameters(model, arms.pick(0))
    found = filter_histories(arms.map(lambda part: np.moveaxis(part, 1, -1)), histories, steps)[0]
    quantities["log likelihood"] = found.sum(0)
    ranks = {name: fractional_rank(rng, values[0], values[1:]) for name, values in quantities.items()}
    return ranks, not posterior.diagnostics.problems
