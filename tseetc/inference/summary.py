"""Fits as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas

from tseetc.inference.arm_fit import ArmFit, Credible
from tseetc.inference.diagnostics import entries_of, free_parameters, standard_error
from tseetc.inference.population_fit import PopulationFit


def summary(fits: Mapping[str, ArmFit], population: PopulationFit | None = None) -> pandas.DataFrame:
    """A row for each site of a population, each free entry of each arm, and each site of a user's program."""
    rows: dict[tuple[str, str], tuple] = {}
    if population:
        entries = entries_of(population.sites)
        sampled = entries_of({name: population.sites[name] for name in population.sampled})
        judged = dict(zip(sampled, zip(*population.diagnostics[:3], strict=True), strict=False))
        rows |= _rows("population", entries, judged, "chains")
    for name, fit in fits.items():
        entries = free_parameters(fit.model, fit.draws)
        judged = dict(zip(entries, zip(*fit.parameters.entry_diagnostics[:3], strict=True), strict=True))
        sites = entries_of(fit.sites if fit.model.program else {})
        rows |= _rows(name, entries | sites | entries, judged, fit.raw.kind, fit.raw.copies)
    return pandas.DataFrame(
        list(rows.values()),
        pandas.MultiIndex.from_tuples(list(rows), names=["arm", "parameter"]),
        ["mean", "sd", "q5", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"],
    )


def _rows(
    arm: str, entries: Mapping[str, Any], judged: Mapping[str, tuple], kind: str, copies: Any = 1.0
) -> dict:
    rows = {}
    for parameter, values in entries.items():
        mean, lower, upper = Credible.of(values)
        r_hat, bulk, tail = judged.get(parameter, [np.nan] * 3)
        error = float(standard_error(values, kind, copies))
        rows[arm, parameter] = mean, values.std(), lower, upper, error, bulk, tail, r_hat
    return rows
