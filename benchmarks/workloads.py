"""Simulated logs, and the timing of functions and of whole processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from platform import python_version
from typing import NamedTuple

import numpy as np

from tseetc import Arm, History
from tseetc.model.predictive import draw_outcomes


def sticky_arm(states: int, rewards: int) -> Arm:
    """States that last about seven steps, each with its own bump of likely rewards."""
    distance = np.linspace(0, 1, states)[:, None] - np.linspace(0, 1, rewards)
    emission = 0.15 + np.exp(-np.square(distance * states))
    transition = 0.7 * np.eye(states) + 0.3 / states
    return Arm(transition, emission / emission.sum(1, keepdims=True), np.full(states, 1 / states))


def histories(arm: Arm, size: int, arms: int = 1, gaps: bool = False, seed: int = 0) -> list[History]:
    """With gaps, each step is observed with chance one half."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.geometric(0.5 if gaps else 1.0, size)) - 1
    copies = arm.map(lambda part: np.broadcast_to(part, (arms, *part.shape)))
    return [History(times, row) for row in draw_outcomes(rng, copies, History(times, 0 * times))]


def write_log(path: Path, arms: Sequence[History]) -> Path:
    rows = np.vstack(
        [np.column_stack([times, 0 * times + arm, seen]) for arm, (times, seen, *_) in enumerate(arms)]
    )
    np.savetxt(path, rows, fmt="%d", delimiter=",", header="time,arm,reward", comments="")
    return path


def best_seconds(function: Callable[[], object], budget: float = 0.3, least: int = 3) -> float:
    """The quickest of as many calls as fit the budget, or of ``least``, after one to compile."""
    function()
    seconds: list[float] = []
    while len(seconds) < least or sum(seconds) < budget:
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


# A process starts with its parent's peak memory, so a small one stands between.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
assert subprocess.run(sys.argv[1:]).returncode < 2  # 1 is a fit that did not converge, which is reported
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Process(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def run_command(*arguments: object, cache: Path, platform: str = "") -> Process:
    """Run ``tseetc`` as a user would, with its compiled code kept in ``cache``."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_PLATFORMS": platform}
    command = [sys.executable, "-c", _MEASURED, sys.executable, "-m", "tseetc", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, cwd=cache.parent, check=True
    )
    seconds, peak = map(float, done.stderr.split()[-2:])
    return Process(seconds, peak / (1e9 if sys.platform == "darwin" else 1e6), done.stdout)


def median_and_range(values: Iterable[float]) -> str:
    figures = np.quantile(list(values), [0.5, 0, 1])
    return "{} ({} to {})".format(*(f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in figures))


def versions(*peers: str) -> str:
    """Those of Python, of JAX and of the peers that are installed."""
    found = (f"{name} {version(name)}" for name in ("jax", "numpyro", *peers) if find_spec(name))
    return f"Python {python_version()}, {', '.join(found)}"


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
