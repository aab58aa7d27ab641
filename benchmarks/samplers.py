"""Effective draws a second beside Stan's ``hmm_marginal``, compiled already and as whole processes.

    conda install -c conda-forge cmdstan cmdstanpy

Stan has the same model, data and cores: four chains of 500 + 1,000 iterations, a dense metric, its own
optimiser's level 1 and no range checks. Every ESS is the smallest bulk or tail ESS over the entries of the
matrices, with the states ordered.
"""

import json
import logging
import shutil
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from likelihood import every_step
from workloads import histories, print_table, run_command, sticky_arm, write_log

from tseetc import Arm, History, Model
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import diagnose, free_parameters
from tseetc.inference.fit import fit_histories
from tseetc.parallel import core_count

# States, rewards, observations and whether there are gaps. The first is the headline.
CASES = [
    (2, 3, 10_000, False),
    (2, 2, 50, False),
    (2, 3, 1_000, True),
    (2, 20, 1_000, False),
    (4, 5, 1_000, False),
]
BACKENDS = ["nuts", "smc", "gibbs"]
REPEATS = 16


class Timed(NamedTuple):
    seconds: float
    ess: float
    converged: bool = True

    @property
    def rate(self) -> float:
        return self.ess / self.seconds

    def beside(self, peer: "Timed") -> str:
        return f"{self.rate:,.0f} ({self.rate / peer.rate:.1f} x)" + " unconverged" * (not self.converged)


def compile_stan(folder: Path, name: str = "arm.stan") -> tuple[Any, float]:
    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").disabled = True
    source = shutil.copy(Path(__file__).with_name(name), folder)
    options = {"stanc_options": {"O1": True}, "cpp_options": {"STAN_NO_RANGE_CHECKS": True}}
    CmdStanModel(stan_file=source, **options)  # The first build also compiles parts of CmdStan itself.
    start = time.perf_counter()
    program = CmdStanModel(stan_file=source, force_compile=True, **options)
    return program, time.perf_counter() - start


def stan(program: Any, model: Model, history: History) -> Timed:
    rewards = len(model.reward_values)
    outcomes = every_step(history) % (rewards + 1) + 1
    data = {
        "S": model.states,
        "K": rewards,
        "T": len(outcomes),
        "outcome": outcomes,
        "epsilon": model.epsilon,
    }
    start = time.perf_counter()
    sampled = program.sample(
        data,
        chains=4,
        parallel_chains=core_count(),
        iter_warmup=500,
        metric="dense_e",
        seed=0,
        show_progress=False,
    )
    seconds = time.perf_counter() - start
    transition, emission = (
        sampled.stan_variable(name).reshape(4, 1000, model.states, -1) for name in ("transition", "emission")
    )
    judged = diagnose(model, Draws(Arm(transition, emission, transition[..., 0]), "chains"))
    return Timed(seconds, judged.min_ess, not judged.problems and not sampled.divergences.any())


def ours(backend: str, model: Model, history: History, seed: int = 0) -> tuple[Timed, np.ndarray]:
    """Also gives each parameter's mean and variance."""
    start = time.perf_counter()
    arm = fit_histories({"arm": history}, model, backend, seed).arms["arm"]
    seconds = time.perf_counter() - start
    values = np.stack(list(free_parameters(arm.model, arm.draws).values()))
    return Timed(seconds, arm.min_ess, arm.converged), np.stack([values.mean((1, 2)), values.var((1, 2))])


def compiled_rows(program: Any, peers: list[Timed]) -> Iterator[list[str]]:
    for states, rewards, size, gaps in CASES:
        model, (history,) = (
            Model(states, range(rewards)),
            histories(sticky_arm(states, rewards), size, gaps=gaps),
        )
        peers.append(stan(program, model, history))
        row = [f"{states}, {rewards}", f"{size:,}" + ", gaps" * gaps, peers[-1].beside(peers[-1])]
        for backend in BACKENDS:
            ours(backend + ":retries=0,draws_per_chain=10" * (backend != "smc"), model, history)
            row.append(ours(backend, model, history)[0].beside(peers[-1]))
        yield row


def headline_rows(folder: Path, peer: Timed, compiling: float) -> Iterator[list[str]]:
    states, rewards, size, _ = CASES[0]
    model, (history,) = Model(states, range(rewards)), histories(sticky_arm(states, rewards), size)
    timings, moments = zip(*(ours("smc", model, history, seed) for seed in range(REPEATS)), strict=True)
    means, variances = np.swapaxes(moments, 0, 1)
    seconds = float(np.mean([each.seconds for each in timings]))
    claimed = Timed(seconds, float(np.mean([each.ess for each in timings])))
    spread = Timed(seconds, float(np.min(variances.mean(0) / means.var(0, ddof=1))))
    for name, timed in [("its own ESS", claimed), (f"ESS from the spread of {REPEATS} repeats", spread)]:
        yield [f"`smc`, {name}", f"{timed.seconds:.1f}", f"{timed.ess:,.0f}", timed.beside(peer)]

    processes = [
        ("the first time ever, beside Stan's compiling and sampling", history, peer.seconds + compiling),
        (
            "again on another log, beside Stan's sampling",
            histories(sticky_arm(states, rewards), size + 400, seed=1)[0],
            peer.seconds,
        ),
    ]
    for name, pulls, peer_seconds in processes:
        log = write_log(folder / "log.csv", [pulls])
        done = run_command("fit", log, "--backend", "nuts", "--json", cache=folder / "cache")
        arm = json.loads(done.output)["arms"]["0"]
        timed = Timed(done.seconds, arm["min_ess"], arm["converged"])
        yield [
            f"`tseetc fit --backend nuts`, {name}",
            f"{timed.seconds:.1f}",
            f"{timed.ess:,.0f}",
            timed.beside(Timed(peer_seconds, peer.ess)),
        ]


def main(folder: Path) -> None:
    program, compiling = compile_stan(folder)
    peers: list[Timed] = []
    print_table(["States, rewards", "Observations", "Stan", *BACKENDS], compiled_rows(program, peers))
    print(f"\nStan compiles in {compiling:.0f} s.", end=" ")
    print(f"On the first case it takes {peers[0].seconds:.0f} s for an ESS of {peers[0].ess:,.0f}.")
    print_table(
        ["On the first case", "Seconds", "ESS", "ESS a second"], headline_rows(folder, peers[0], compiling)
    )


if __name__ == "__main__":
    if find_spec("cmdstanpy"):
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
    else:
        print("Skipped: cmdstanpy is not installed.")
