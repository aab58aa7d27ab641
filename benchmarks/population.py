"""Partial pooling beside Stan: effective draws a second of the population's parameters, on 1,000 arms of 30.

Ours is the whole process of ``tseetc fit --partial-pool``, with an empty compilation cache. Stan's is its
sampling alone: a chain on each core, of 200 + 500 iterations, centred and not. Each ESS is the smallest bulk
or tail ESS. The sides take turns, on a new cohort in each of five rounds.
"""

import json
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from samplers import compile_stan
from workloads import median_and_range, print_table, run_command, write_log

from tseetc import Arm, History
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import judge
from tseetc.model.predictive import draw_outcomes
from tseetc.parallel import core_count

ARMS, STEPS, ROUNDS = 1000, 30, 5


def cohort(seed: int) -> np.ndarray:
    rng, times = np.random.default_rng(seed), np.arange(STEPS)
    up, down, low, high = 1 / (1 + np.exp(-rng.normal([-1.5, -2, -1.5, 1.5], 0.6, (ARMS, 4)).T))
    matrices = (
        np.stack(each, -1).reshape(ARMS, 2, 2)
        for each in ([1 - up, up, down, 1 - down], [1 - low, low, 1 - high, high])
    )
    return draw_outcomes(rng, Arm(*matrices, np.full((ARMS, 2), 0.5)), History(times, 0 * times))


class Timing(NamedTuple):
    seconds: float
    ess: float
    converged: bool


def ours(paid: np.ndarray) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        log = write_log(Path(scratch, "log.csv"), [History(np.arange(STEPS), each) for each in paid])
        done = run_command("fit", log, "--partial-pool", "--json", cache=Path(scratch, "cache"))
    population = json.loads(done.output)["population"]
    return Timing(done.seconds, population["min_ess"], population["converged"])


def stan(program: Any, paid: np.ndarray, centred: bool) -> Timing:
    start, data = time.perf_counter(), {"N": ARMS, "T": STEPS, "paid": paid, "centred": int(centred)}
    settings = {"iter_warmup": 200, "iter_sampling": 500, "inits": 0.5, "show_progress": False, "seed": 0}
    sampled = program.sample(data, chains=core_count(), parallel_chains=core_count(), **settings)
    seconds = time.perf_counter() - start
    values = np.hstack([sampled.stan_variable(name) for name in ("mu", "sigma")])
    judged = judge(values.reshape(core_count(), -1, 8), Draws(None, "chains"))
    return Timing(seconds, judged.min_ess, not judged.problems)


def main(folder: Path) -> None:
    program, rounds = compile_stan(folder, "population.stan")[0], []
    for paid in map(cohort, range(ROUNDS)):
        rounds.append([ours(paid), stan(program, paid, centred=False), stan(program, paid, centred=True)])
        print(*rounds[-1], flush=True)
    seconds, ess, converged = np.array(rounds).T  # each [side, round]
    rates, names = ess / seconds, ("`tseetc fit --partial-pool`", "Stan, non-centred", "Stan, centred")
    print_table(
        ["Sampler", "Converged", "Seconds", "ESS", "ESS a second"],
        (
            [name, f"{good.sum():.0f} of {ROUNDS}", *map(median_and_range, cells)]
            for name, good, *cells in zip(names, converged, seconds, ess, rates, strict=True)
        ),
    )
    print(f"\nTimes Stan's better form in each round: {median_and_range(rates[0] / rates[1:].max(0))}")


if __name__ == "__main__":
    if not find_spec("cmdstanpy"):
        raise SystemExit(print("Skipped: cmdstanpy is not installed."))
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
