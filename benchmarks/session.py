"""One ask and tell of a session, beside MABWiser and river (pip install mabwiser river).

All play three sticky on/off channels. The peers' Thompson sampling keeps counts, and no hidden state.
"""

import argparse
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

from tseetc.model.settings import Model
from tseetc.online.session import Session

ARMS = ["a", "b", "c"]
MANY_ARMS, MANY_STEPS = [f"arm {arm}" for arm in range(16)], 100_000
PEER_STEPS = 20_000


def time_steps(ask: Callable, tell: Callable, steps: int, arms: list[str] = ARMS) -> np.ndarray:
    """The seconds that each step took."""
    rewards = (np.cumsum(np.random.default_rng(0).random((steps, len(arms))) < 0.1, axis=0) % 2).astype(
        np.uint8
    )
    seconds = np.empty(steps)
    for step in range(steps):
        paid = dict(zip(arms, rewards[step].tolist(), strict=True))
        start = perf_counter()
        arm = ask()
        tell(arm, paid[arm])
        seconds[step] = perf_counter() - start
    return seconds


def time_mabwiser() -> np.ndarray | None:
    try:
        from mabwiser.mab import MAB, LearningPolicy
    except ImportError:
        return None
    bandit = MAB(ARMS, LearningPolicy.ThompsonSampling(), seed=0)
    bandit.fit(ARMS, [0, 1, 0])
    return time_steps(bandit.predict, lambda arm, reward: bandit.partial_fit([arm], [reward]), PEER_STEPS)


def time_river() -> np.ndarray | None:
    try:
        from river import bandit, proba
    except ImportError:
        return None
    policy = bandit.ThompsonSampling(proba.Beta(), seed=0)
    return time_steps(lambda: policy.pull(ARMS), policy.update, PEER_STEPS)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def row(name: str, seconds: np.ndarray) -> str:
    figures = (np.median(seconds), seconds.mean(), *np.quantile(seconds, [0.99, 0.999]))
    microseconds = " | ".join(f"{1e6 * figure:,.0f} µs" for figure in figures)
    return f"| {name} | {len(seconds):,} | {microseconds} | {1e3 * seconds.max():,.0f} ms |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    steps = parser.parse_args().steps

    start = perf_counter()
    session = Session(Model(rewards=[0, 1]), ARMS, seed=0)
    session.ask()
    startup, memory_before = perf_counter() - start, peak_megabytes()
    ours = time_steps(session.ask, session.tell, steps)
    memory_after = peak_megabytes()
    peers = {"MABWiser": time_mabwiser(), "river": time_river()}
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "live.session"), perf_counter()
        session.save(path)
        saving, size = perf_counter() - start, path.stat().st_size

    print("| | Steps | Median | Mean | 99% | 99.9% | Longest pause |\n" + "|---" * 7 + "|")
    print(row("tseetc", ours))
    many = Session(Model(rewards=[0, 1]), MANY_ARMS)
    many.ask()
    print(row("tseetc, 16 arms", time_steps(many.ask, many.tell, MANY_STEPS, MANY_ARMS)))
    for name, peer in peers.items():
        print(f"| {name} | skipped: not installed | | | | | |" if peer is None else row(name, peer))
    for name, peer in peers.items():
        if peer is not None:
            print(f"\nThe median step takes {np.median(ours) / np.median(peer):.2f} of {name}'s time.")
    print(
        f"\nThe first answer took {startup:.1f} s. Peak memory was {memory_before:,.0f} MB then and "
        f"{memory_after:,.0f} MB at the end, this script's arrays included. Saving took {saving:.2f} s "
        f"for {size / 1e6:.1f} MB."
    )


if __name__ == "__main__":
    main()
