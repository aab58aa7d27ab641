"""One ask and tell of a session, beside MABWiser and river (pip install mabwiser river).

All play three sticky on/off channels. The peers' Thompson sampling keeps counts, and no hidden state. Long
sessions show the pauses and the memory. Then the sides take turns for five rounds, on new rewards each time.
"""

import argparse
import resource
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import numpy as np
from workloads import median_and_range, print_table

from tseetc import Model, Session

ARMS = ["a", "b", "c"]
MANY_ARMS, MANY_STEPS = [f"arm {arm}" for arm in range(16)], 100_000
ROUNDS, ROUND_STEPS = 5, 20_000

Player = tuple[Callable, Callable]
"""How to ask and how to tell."""


def new_session(arms: list[str], seed: int = 0) -> Session:
    """One that has given its first answer, and so has compiled its step."""
    session = Session(Model(rewards=[0, 1]), arms, seed=seed)
    session.ask()
    return session


def ours(seed: int) -> Player:
    session = new_session(ARMS, seed)
    return session.ask, session.tell


def mabwiser(seed: int) -> Player:
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(ARMS, LearningPolicy.ThompsonSampling(), seed=seed)
    bandit.fit(ARMS, [0, 1, 0])
    return bandit.predict, lambda arm, reward: bandit.partial_fit([arm], [reward])


def river(seed: int) -> Player:
    from river import bandit, proba

    policy = bandit.ThompsonSampling(proba.Beta(), seed=seed)
    return lambda: policy.pull(ARMS), policy.update


def time_steps(player: Player, steps: int, arms: list[str] = ARMS, seed: int = 0) -> np.ndarray:
    """The microseconds that each step took."""
    flips = np.random.default_rng(seed).random((steps, len(arms))) < 0.1
    (ask, tell), rewards, seconds = player, np.logical_xor.accumulate(flips).view(np.uint8), np.empty(steps)
    for step in range(steps):
        paid = dict(zip(arms, rewards[step].tolist(), strict=True))
        start = perf_counter()
        arm = ask()
        tell(arm, paid[arm])
        seconds[step] = perf_counter() - start
    return 1e6 * seconds


def beside_peers() -> None:
    peers = {"MABWiser": mabwiser, "river": river}
    sides = {"tseetc": ours} | {name: peer for name, peer in peers.items() if find_spec(name.lower())}
    for name in peers.keys() - sides.keys():
        print(f"\n{name} was skipped: it is not installed.")
    # [round, side, step]
    times = np.array(
        [
            [time_steps(side(seed), ROUND_STEPS, seed=seed) for side in sides.values()]
            for seed in range(ROUNDS)
        ]
    )
    medians, means = np.median(times, -1).T, times.mean(-1).T
    columns = medians, medians / medians[0], means, means / means[0]
    print_table(
        ["", "Median step, µs", "Times ours", "Mean step, µs", "Times ours"],
        ([name, *map(median_and_range, cells)] for name, *cells in zip(sides, *columns, strict=True)),
    )


def pauses(session: Session, arms: list[str], steps: int) -> list[object]:
    times = time_steps((session.ask, session.tell), steps, arms)
    quantiles = (f"{each:,.0f} µs" for each in np.quantile(times, [0.5, 0.99, 0.999]))
    return [len(arms), f"{steps:,}", *quantiles, f"{times.max() / 1e3:,.0f} ms"]


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def long_sessions(steps: int) -> None:
    session, memory_before = new_session(ARMS), peak_megabytes()
    few, memory_after = pauses(session, ARMS, steps), peak_megabytes()
    with tempfile.TemporaryDirectory() as folder:
        session.save(path := Path(folder, "live.session"))
        size = path.stat().st_size
    many = pauses(new_session(MANY_ARMS), MANY_ARMS, MANY_STEPS)
    print_table(["Arms", "Steps", "Median", "99%", "99.9%", "Longest pause"], [few, many])
    print(
        f"\nPeak memory was {memory_before:,.0f} MB at the first answer and {memory_after:,.0f} MB at the "
        f"end, this script's arrays included. The session then saves as {size / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="of the long session")
    long_sessions(parser.parse_args().steps)
    beside_peers()
