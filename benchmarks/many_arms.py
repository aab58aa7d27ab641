"""Many arms, as whole processes: ``fit`` beside hmmlearn's point estimates, and ``next``.

hmmlearn has scaling, a tolerance of 1e-4, up to 500 iterations and one start, on one core, as it comes. The
two sides take turns, on a new data set each time. Ours keeps its compiled code, as it does for a user.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from workloads import histories, median_and_range, print_table, run_command, sticky_arm, write_log

from tseetc import History, Model
from tseetc.model.predictive import draw_outcomes

ARMS, STEPS, REPEATS = 1000, 200, 5

HMMLEARN = """
import logging, sys
import numpy as np
from hmmlearn.hmm import CategoricalHMM
logging.disable()
for seed, arm in enumerate(np.loadtxt(sys.argv[1], int, delimiter=",", skiprows=1)[:, 2].reshape(-1, 200, 1)):
    CategoricalHMM(2, n_features=3, implementation="scaling", tol=1e-4, n_iter=500,
                   random_state=seed).fit(arm)
"""


def from_prior(seed: int) -> list[History]:
    rng, times = np.random.default_rng(seed), np.arange(STEPS)
    arms = Model(rewards=range(3)).prior.sample(rng, ARMS)
    return [History(times, row) for row in draw_outcomes(rng, arms, History(times, 0 * times))]


def fit_rows(folder: Path) -> Iterator[list[str]]:
    cohorts = {
        "sticky": lambda seed: histories(sticky_arm(2, 3), STEPS, ARMS, seed=seed),
        "from the prior": from_prior,
    }
    log = write_log(folder / "log.csv", from_prior(0))
    yield [
        "the first time ever",
        f"{run_command('fit', log, cache=folder / 'cache').seconds:.1f}",
        "",
        "",
        "",
    ]
    for name, cohort in cohorts.items():
        ours, theirs, failed = [], [], 0
        for seed in range(10, 10 + REPEATS):
            write_log(log, cohort(seed))
            done = run_command("fit", log, cache=folder / "cache")
            ours.append(done.seconds)
            failed += ARMS - int(done.output.split(" converged and")[0].split()[-1].replace(",", ""))
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", HMMLEARN, log], check=True)
            theirs.append(time.perf_counter() - start)
        yield [
            name,
            *map(median_and_range, (ours, theirs, np.divide(theirs, ours))),
            f"{failed} of {ARMS * REPEATS:,}",
        ]


def next_rows(folder: Path) -> Iterator[list[str]]:
    """Each arm has 10 rows, at random among 40 steps."""
    for arms in 1_000, 10_000, 100_000:
        rng = np.random.default_rng(arms)
        times, paid = (
            np.sort(rng.random((arms, 40)).argsort(1)[:, :10], 1),
            rng.random((arms, 10)) < rng.random((arms, 1)),
        )
        log = write_log(folder / "log.csv", list(map(History, times, paid.astype(int), strict=True)))
        done = run_command("next", log, cache=folder / "cache")
        yield [f"{arms:,}", f"{done.seconds:.1f}", f"{done.gigabytes:.2f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if find_spec("hmmlearn"):
            print_table(
                ["Arms", "`fit`, s", "hmmlearn, s", "Times as fast", "Unconverged"], fit_rows(Path(scratch))
            )
        print_table(["Arms", "`next`, s", "GB"], next_rows(Path(scratch)))
