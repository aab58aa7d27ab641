"""Tolerances in Monte Carlo standard errors."""

import numpy as np
from scipy import stats

from tseetc.inference.diagnostics import degrees_of_freedom, standard_error


def is_close(values, kind, expected, expected_error=0.0):
    """Within the Monte Carlo error that is exceeded once in 20,000 times: about four standard errors."""
    allowed = stats.t.isf(2.5e-5, degrees_of_freedom(values, kind))
    error = np.hypot(standard_error(values, kind), expected_error)
    return bool(np.all(np.abs(values.mean((0, 1)) - expected) <= allowed * error))
