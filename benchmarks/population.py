"""Partial pooling beside Stan: effective draws a second of the population's parameters, on 1,000 arms of 30.

Ours is the whole process of ``tseetc fit --partial-pool``, with an empty compilation cache. Stan's is its
sampling alone: a chain on each core, of 200 + 500 iterations, centred and not. Each ESS is the smallest bulk
or tail ESS.
"""

import json
import tempfile
import time
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np
from samplers import compile_stan
from workloads import print_table, run_command, write_log

from tseetc import Arm, History
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import judge
from tseetc.model.predictive import draw_outcomes
from tseetc.parallel import core_count

ARMS, STEPS = 1000, 30


def cohort() -> np.ndarray:
    rng, times = np.random.default_rng(7), np.arange(STEPS)
    up, down, low, high = 1 / (1 + np.exp(-rng.normal([-1.5, -2, -1.5, 1.5], 0.6, (ARMS, 4)).T))
    matrices = (
        np.stack(each, -1).reshape(ARMS, 2, 2)
        for each in ([1 - up, up, down, 1 - down], [1 - low, low, 1 - high, high])
    )
    return draw_outcomes(rng, Arm(*matrices, np.full((ARMS, 2), 0.5)), History(times, 0 * times))


def row(name: str, seconds: float, ess: float, converged: bool) -> list[str]:
    return [name, f"{seconds:.0f}", f"{ess:.0f}" + " (unconverged)" * (not converged), f"{ess / seconds:.3g}"]


def ours(folder: Path, paid: np.ndarray):
    log = write_log(folder / "log.csv", [History(np.arange(STEPS), each) for each in paid])
    done = run_command("fit", log, "--partial-pool", "--json", cache=folder / "cache")
    population = json.loads(done.output)["population"]
    yield row("tseetc", done.seconds, population["min_ess"], population["converged"])


def stans(folder: Path, paid: np.ndarray):
    program = compile_stan(folder, "population.stan")[0]
    for centred in 0, 1:
        start, data = time.perf_counter(), {"N": ARMS, "T": STEPS, "paid": paid, "centred": centred}
        settings = {"iter_warmup": 200, "iter_sampling": 500, "inits": 0.5, "show_progress": False, "seed": 0}
        sampled = program.sample(data, chains=core_count(), parallel_chains=core_count(), **settings)
        seconds = time.perf_counter() - start
        values = np.hstack([sampled.stan_variable(name) for name in ("mu", "sigma")]).reshape(
            core_count(), -1, 8
        )
        judged = judge(values, Draws(None, "chains"))
        yield row(f"Stan, {'' if centred else 'non-'}centred", seconds, judged.min_ess, not judged.problems)


if __name__ == "__main__":
    if not find_spec("cmdstanpy"):
        raise SystemExit(print("Skipped: cmdstanpy is not installed."))
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Sampler", "Seconds", "ESS", "ESS a second"],
            chain(ours(Path(scratch), cohort()), stans(Path(scratch), cohort())),
        )
