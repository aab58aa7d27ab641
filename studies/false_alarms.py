"""How often the cross-check fails two right backends: ``python studies/false_alarms.py [LOGS] [BACKEND]``.

Each log has 40 consecutive pulls of an arm drawn from the default prior. The backend is held against exact.
"""

import sys

from scipy import stats

import tseetc
from tseetc.validation.datasets import log_from_prior

MODEL = tseetc.Model(rewards=[0, 1])


def fails(seed: int, backend: str) -> tuple[bool, bool]:
    """Whether the check failed, and whether a fit that did not converge is the reason."""
    check = tseetc.cross_check(log_from_prior(MODEL, seed, 40), MODEL, ["exact", backend], seed)
    return not check.passed, not all(fit.converged for fit in check.fits.values())


if __name__ == "__main__":
    from loky import get_reusable_executor

    logs, backend = int(sys.argv[1]) if sys.argv[1:] else 2000, sys.argv[2] if sys.argv[2:] else "smc"
    outcomes = get_reusable_executor().map(fails, range(logs), [backend] * logs, chunksize=20)
    failed, unconverged = map(sum, zip(*outcomes, strict=True))
    low, high = stats.binomtest(failed, logs).proportion_ci()
    print(
        f"{backend}: {failed} of {logs:,} failed ({low:.2%} to {high:.2%}), {unconverged} of them "
        "unconverged."
    )
