"""Each agent's time a step beside SMPyBandits' sliding-window UCB, on the `paper` problem and the same core.

SMPyBandits needs an environment of its own:

    uv venv --python 3.11 peer && uv pip install --python peer SMPyBandits 'scipy<1.12' 'numpy<1.24'
    python benchmarks/agents.py --peer-python peer/bin/python      # or set SMPYBANDITS_PYTHON

Our times include the hidden chains, inference, planning and the regret sum. The peer's include only its
choices and updates, on rewards drawn beforehand, at the faster of its default window and a short one.
Start-up is a fresh process's imports and compiling, with an empty compilation cache. The last column adds
100 runs at the measured rate to each side's start-up. The sides take turns for five rounds, each with its own
seed, and a cell is the median with its range.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from workloads import median_and_range, print_table

ROUNDS = 5
HORIZON = 50_000
EXPERIMENT_RUNS = 100
TIMED_RUNS = {
    "epsilon-greedy": 50,
    "sw-ucb": 50,
    "rucb": 50,
    "q-learning": 50,
    "beta-ts": 50,
    "stay": 50,
    "seeu": 5,
    "tseetc": 8,
    "thompson": 8,
    "bayes-ucb": 16,
}
PEER_NAME, PEER_WINDOWS = "SMPyBandits", (1000, 50)

OURS = """
import sys, time
import tseetc

agent, (horizon, runs, seed) = sys.argv[1], map(int, sys.argv[2:])
problem = tseetc.load_problem("paper")
tseetc.run(problem, agent, horizon, runs=1, seed=seed, workers=1)
start = time.perf_counter()
tseetc.run(problem, agent, horizon, runs=runs, seed=seed, workers=1)
print(time.perf_counter() - start)
"""

PEER = """
import sys, time
import numpy as np
from SMPyBandits.Policies import SWUCB

window, horizon, runs, seed = map(int, sys.argv[1:])
rewards = np.random.default_rng(seed).choice([-10.0, 10.0, 20.0], (horizon, 2), p=[0.35, 0.3, 0.35]).tolist()

def play():
    policy = SWUCB(2, tau=window, lower=-10.0, amplitude=30.0)
    policy.startGame()
    for row in rewards:
        arm = policy.choice()
        policy.getReward(arm, row[arm])

play()
start = time.perf_counter()
for _ in range(runs):
    play()
print(time.perf_counter() - start)
"""


class Timing(NamedTuple):
    run: float
    start_up: float

    @property
    def experiment(self) -> float:
        return self.start_up + EXPERIMENT_RUNS * self.run


def measure(python: str, script: str, setting: object, runs: int, seed: int) -> Timing:
    """Run a script that plays once to warm up, then prints the seconds that ``runs`` more took."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        printed = subprocess.check_output(
            [python, "-c", script, *map(str, (setting, HORIZON, runs, seed))],
            env={**os.environ, "JAX_COMPILATION_CACHE_DIR": cache},
        )
        whole = time.perf_counter() - start
    run = float(printed.split()[-1]) / runs
    return Timing(run, whole - (runs + 1) * run)


def play_round(peer_python: str | None, seed: int) -> dict[str, Timing]:
    timings = {}
    if peer_python:
        windows = [measure(peer_python, PEER, window, 2, seed) for window in PEER_WINDOWS]
        timings[PEER_NAME] = Timing(*map(min, zip(*windows, strict=True)))
    return timings | {
        f"`{agent}`": measure(sys.executable, OURS, agent, runs, seed) for agent, runs in TIMED_RUNS.items()
    }


def figures(timing: Timing, peer: Timing | None) -> list[float]:
    ratios = [peer.run / timing.run, peer.experiment / timing.experiment] if peer else []
    return [timing.run / HORIZON * 1e6, timing.start_up, *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", default=os.environ.get("SMPYBANDITS_PYTHON"))
    peer_python = parser.parse_args().peer_python
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rounds = [play_round(peer_python, seed) for seed in range(ROUNDS)]
    rows = {name: [figures(each[name], each.get(PEER_NAME)) for each in rounds] for name in rounds[0]}
    ratios = ["Times the peer", "With start-up, 100 runs"] if peer_python else []
    print_table(
        ["Agent", "Microseconds a step", "Start-up, s", *ratios],
        ([name, *map(median_and_range, zip(*row, strict=True))] for name, row in rows.items()),
    )
    if not peer_python:
        print("\nSMPyBandits was skipped: give --peer-python.")


if __name__ == "__main__":
    main()
