"""Each agent's time a step beside SMPyBandits' sliding-window UCB, on the `paper` problem and the same core.

SMPyBandits needs an environment of its own:

    uv venv --python 3.11 peer && uv pip install --python peer SMPyBandits 'scipy<1.12' 'numpy<1.24'
    python benchmarks/agents.py --peer-python peer/bin/python      # or set SMPYBANDITS_PYTHON

Our times include the hidden chains, inference, planning and the regret sum. The peer's include only its
choices and updates, on rewards drawn beforehand, at the faster of its default window and a short one.
Start-up is a fresh process's imports and compiling, with an empty compilation cache. The last column adds
100 runs at the measured rate to each side's start-up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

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
PEER_WINDOWS = (1000, 50)

OURS = """
import sys, time
import tseetc

agent, horizon, runs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
problem = tseetc.load_problem("paper")
tseetc.run(problem, agent, horizon, runs=1, seed=0, workers=1)
start = time.perf_counter()
tseetc.run(problem, agent, horizon, runs=runs, seed=0, workers=1)
print(time.perf_counter() - start)
"""

PEER = """
import sys, time
import numpy as np
from SMPyBandits.Policies import SWUCB

window, horizon, runs = map(int, sys.argv[1:])
rewards = np.random.default_rng(0).choice([-10.0, 10.0, 20.0], (horizon, 2), p=[0.35, 0.3, 0.35]).tolist()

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


def measure(python: str, script: str, setting: object, runs: int) -> Timing:
    """Run a script that plays once to warm up, then prints the seconds that ``runs`` more took."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        printed = subprocess.check_output(
            [python, "-c", script, str(setting), str(HORIZON), str(runs)],
            env={**os.environ, "JAX_COMPILATION_CACHE_DIR": cache},
        )
        whole = time.perf_counter() - start
    run = float(printed.split()[-1]) / runs
    return Timing(run, whole - (runs + 1) * run)


def print_row(name: str, timing: Timing, peer: Timing | None) -> None:
    ratios = f"{peer.run / timing.run:.1f} | {peer.experiment / timing.experiment:.1f}" if peer else "- | -"
    print(f"| {name} | {timing.run / HORIZON * 1e6:.3g} | {timing.start_up:.1f} | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", default=os.environ.get("SMPYBANDITS_PYTHON"))
    peer_python = parser.parse_args().peer_python
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Agent | Microseconds a step | Start-up, s | Times the peer | With start-up, 100 runs |")
    print("|---|--:|--:|--:|--:|")
    peer = None
    if peer_python:
        timings = {window: measure(peer_python, PEER, window, 2) for window in PEER_WINDOWS}
        peer = Timing(*map(min, zip(*timings.values(), strict=True)))
        for window, timing in timings.items():
            print_row(f"SMPyBandits, window {window}", timing, peer)
    else:
        print("| SMPyBandits | skipped: give --peer-python | | | |")
    for agent, runs in TIMED_RUNS.items():
        print_row(f"`{agent}`", measure(sys.executable, OURS, agent, runs), peer)


if __name__ == "__main__":
    main()
