"""Effective draws a second beside Stan's ``hmm_marginal``, compiled already and as whole processes.

    conda install -c conda-forge cmdstan cmdstanpy

Stan has the same model, data and cores: four chains of 500 + 1,000 iterations, a dense metric, its own
optimiser's level 1 and no range checks. Every ESS is the smallest bulk or tail ESS over the entries of the
matrices, with the states ordered. The sides take turns, on a new data set in each of five rounds. Give
numbers to run only those cases: ``python benchmarks/samplers.py 0 1``.
"""

import json
import logging
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from likelihood import every_step
from workloads import histories, median_and_range, print_table, run_command, sticky_arm, versions, write_log

from tseetc import Arm, History, Model
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import diagnose
from tseetc.inference.fit import fit_histories
from tseetc.model.conjugate import default_concentration
from tseetc.parallel import core_count

# States, rewards, observations and whether there are gaps. The first is the headline.
CASES = [
    (2, 3, 10_000, False),
    (2, 2, 50, False),
    (2, 3, 1_000, True),
    (2, 20, 1_000, False),
    (4, 5, 1_000, False),
]
# Each backend, and a brief run that compiles it. Importance is asked for as many draws as Stan keeps.
BACKENDS = {
    "nuts": "nuts:retries=0,warmup=10",
    "smc": "smc:particles=128",
    "gibbs": "gibbs:retries=0,warmup=10",
    "importance:effective=4000": "importance:effective=4000",
}
ROUNDS = 5


class Timed(NamedTuple):
    seconds: float
    ess: float
    converged: bool = True

    @property
    def rate(self) -> float:
        return self.ess / self.seconds


def compile_stan(folder: Path, name: str = "arm.stan") -> tuple[Any, float]:
    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").disabled = True
    source = shutil.copy(Path(__file__).with_name(name), folder)
    options = {"stanc_options": {"O1": True}, "cpp_options": {"STAN_NO_RANGE_CHECKS": True}}
    CmdStanModel(stan_file=source, **options)  # The first build also compiles parts of CmdStan itself.
    start = time.perf_counter()
    program = CmdStanModel(stan_file=source, force_compile=True, **options)
    return program, time.perf_counter() - start


def stan(program: Any, model: Model, history: History, seed: int) -> Timed:
    rewards = len(model.reward_values)
    outcomes = every_step(history) % (rewards + 1) + 1
    data = {
        "S": model.states,
        "K": rewards,
        "T": len(outcomes),
        "outcome": outcomes,
        "epsilon": model.epsilon,
        "concentration": default_concentration(rewards),
    }
    start = time.perf_counter()
    sampled = program.sample(
        data,
        chains=4,
        parallel_chains=core_count(),
        iter_warmup=500,
        metric="dense_e",
        seed=seed,
        show_progress=False,
    )
    seconds = time.perf_counter() - start
    transition, emission = (
        sampled.stan_variable(name).reshape(4, 1000, model.states, -1) for name in ("transition", "emission")
    )
    judged = diagnose(model, Draws(Arm(transition, emission, transition[..., 0]), "chains"))
    return Timed(seconds, judged.min_ess, not judged.problems and not sampled.divergences.any())


def ours(backend: str, model: Model, history: History, seed: int) -> Timed:
    start = time.perf_counter()
    arm = fit_histories({"arm": history}, model, backend, seed).arms["arm"]
    return Timed(time.perf_counter() - start, arm.min_ess, arm.converged)


def whole_process(history: History, cache: Path) -> Timed:
    done = run_command("fit", write_log(cache.parent / "log.csv", [history]), "--json", cache=cache)
    arm = json.loads(done.output)["arms"]["0"]
    return Timed(done.seconds, arm["min_ess"], arm["converged"])


def cell(rounds: list[Timed], peers: list[Timed] | None = None) -> str:
    """The ESS a second or, beside a peer, the ratio."""
    rates, failed = np.array([each.rate for each in rounds]), sum(not each.converged for each in rounds)
    text = median_and_range(rates / [each.rate for each in peers] if peers else rates)
    return text + f", {failed} unconverged" * bool(failed)


def row(program: Any, compiling: float, case: tuple[int, int, int, bool], folder: Path) -> list[str]:
    states, rewards, size, gaps = case
    model, sides = Model(states, range(rewards)), defaultdict(list)
    logs = [
        histories(sticky_arm(states, rewards), size, gaps=gaps, seed=seed)[0] for seed in range(ROUNDS + 1)
    ]
    for brief in BACKENDS.values():
        ours(brief, model, logs[-1], 0)
    for seed, history in enumerate(logs[:-1]):
        sides["Stan"].append(stan(program, model, history, seed))
        for backend in BACKENDS:
            sides[backend].append(ours(backend, model, history, seed))
        # The first process fills an empty cache from another log, and the next one finds it.
        cache = Path(tempfile.mkdtemp(dir=folder))
        sides["first"].append(whole_process(logs[-1], cache))
        sides["again"].append(whole_process(history, cache))
    peers = sides["Stan"]
    return [
        f"{states}, {rewards}",
        f"{size:,}" + ", gaps" * gaps,
        cell(peers),
        *(cell(sides[name], peers) for name in (*BACKENDS, "again")),
        cell(sides["first"], [each._replace(seconds=each.seconds + compiling) for each in peers]),
    ]


def main(folder: Path, cases: list[int]) -> None:
    program, compiling = compile_stan(folder)
    print(f"{versions('cmdstanpy')}. Stan compiles in {compiling:.0f} s.")
    print_table(
        ["States, rewards", "Observations", "Stan", *BACKENDS, "`tseetc fit`", "The first time"],
        (row(program, compiling, CASES[case], folder) for case in cases or range(len(CASES))),
    )


if __name__ == "__main__":
    if find_spec("cmdstanpy"):
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), list(map(int, sys.argv[1:])))
    else:
        print("Skipped: cmdstanpy is not installed.")
