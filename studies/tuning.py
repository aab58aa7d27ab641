"""Tune the baselines by one rule, and print the table of docs/baselines.md.

    python studies/tuning.py [--all] [AGENT ...]

Every setting on an agent's grid plays the same runs, on a seed that no reported result uses. The setting with
the least geometric mean of its regrets on the two problems wins, so that neither problem's scale decides.
"""

import argparse
import itertools

import numpy as np

from tseetc.simulation.experiment import run

SEED, HORIZON, RUNS = 1, 50_000, 30
PROBLEMS = ("paper", "bayes")
GRIDS = {
    "beta-ts": {"weight": (0.5, 1, 2, 4, 8)},
    "discounted-ts": {"weight": (1, 4, 16), "discount": (0.9, 0.98, 0.999, 0.9999, 0.99999)},
    "stay": {"threshold": (0, 0.7)},
    "epsilon-greedy": {"epsilon": (0.001, 0.003, 0.01, 0.03, 0.1)},
    "sw-ucb": {"window": (4, 10, 100, 1000, 10_000, 50_000), "confidence": (0.01, 0.03, 0.1, 0.6, 2, 8)},
    "rucb": {"exploration": (1, 5, 20, 80, 320), "confidence": (0.01, 0.1, 0.5, 2)},
    "q-learning": {
        "memory": (1, 2),
        "epsilon": (0.001, 0.005, 0.02, 0.06),
        "discount": (0.5, 0.8, 0.95),
        "decay": (0.6, 0.8),
    },
    "seeu": {"block": (60, 180, 540, 1620), "commit": (4000, 16_000, 50_000), "optimism": (0.03, 0.3, 3)},
}


def settings_of(agent: str) -> list[str]:
    grid = GRIDS[agent]
    return [
        f"{agent}:" + ",".join(f"{name}={value}" for name, value in zip(grid, values, strict=True))
        for values in itertools.product(*grid.values())
    ]


def tune(agent: str, show_all: bool) -> None:
    """Print the winner, and any setting that does better on one problem alone."""
    settings = settings_of(agent)
    results = [run(problem, settings, HORIZON, RUNS, SEED) for problem in PROBLEMS]
    regrets = np.array([[result.score(setting).regret for result in results] for setting in settings])
    order = regrets.prod(1).argsort(kind="stable")
    for index in order:
        wins = [problem for problem, best in zip(PROBLEMS, regrets.argmin(0), strict=True) if best == index]
        if show_all or wins or index == order[0]:
            scores = [result.score(settings[index]) for result in results]
            figures = " | ".join(f"{score.regret:,.0f} ± {score.regret_se:,.0f}" for score in scores)
            best_on = "both together" if index == order[0] else ", ".join(wins)
            print(f"| `{settings[index]}` | {best_on} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=list(GRIDS), help=", ".join(GRIDS))
    parser.add_argument("--all", action="store_true", help="print every setting")
    arguments = parser.parse_args()
    print(f"| Setting | Best on | {' | '.join(PROBLEMS)} |\n|---|---|---:|---:|")
    for agent in arguments.agents:
        tune(agent, arguments.all)


if __name__ == "__main__":
    main()
