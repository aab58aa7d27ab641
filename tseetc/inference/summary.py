"""Fits as a table."""

from collections.abc import Mapping

import numpy as np
import pandas

from tseetc.inference.arm_fit import ArmFit, Credible
from tseetc.inference.diagnostics import free_parameters, standard_error


def summary(fits: Mapping[str, ArmFit]) -> pandas.DataFrame:
    """A row for each free entry of each arm, and then for each site of a user's program."""
    rows = {}
    for name, fit in fits.items():
        entries = free_parameters(fit.model, fit.draws)
        judged = dict(zip(entries, zip(*fit.diagnostics[:3], strict=True), strict=True))
        for site, values in fit.sites.items() if fit.model.program else ():
            for index in np.ndindex(values.shape[2:]):
                entries.setdefault(f"{site}{list(index) or ''}", values[:, :, *index])
        for parameter, values in entries.items():
            mean, lower, upper = Credible.of(values)
            error = float(standard_error(values, fit.raw.kind, fit.raw.copies))
            r_hat, bulk, tail = judged.get(parameter, [np.nan] * 3)
            rows[name, parameter] = mean, values.std(), lower, upper, error, bulk, tail, r_hat
    return pandas.DataFrame(
        list(rows.values()),
        pandas.MultiIndex.from_tuples(list(rows), names=["arm", "parameter"]),
        ["mean", "sd", "q5", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"],
    )
