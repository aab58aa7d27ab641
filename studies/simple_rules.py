"""Set bayes-ucb beside the baselines on problems that favour simple rules, for docs/experiments.md.

    python studies/simple_rules.py [PROBLEM ...] [drift]

The best baseline on each problem is chosen with hindsight, on the runs that are reported.
"""

import sys
from pathlib import Path

import numpy as np

import tseetc

PROBLEMS = Path(__file__).parent / "problems"
HORIZON, RUNS = 5000, 20
BASELINES = [
    *("beta-ts", "beta-ts:weight=4", "discounted-ts", "discounted-ts:weight=4"),
    *("stay", "stay:threshold=0.7", "epsilon-greedy", "sw-ucb", "sw-ucb:window=10,confidence=0.6"),
    *("rucb", "q-learning", "seeu", "seeu:block=180,commit=4000,optimism=0.03"),
]
FORGETFUL = "bayes-ucb:half_life=300"


def figure(results: tseetc.Results, agent: str) -> str:
    score = results.score(agent)
    return f"{score.regret:,.0f} ± {score.regret_se:,.0f}"


def compare(name: str) -> float:
    """Print a row of the table, and return the ratio of the regrets."""
    problem = tseetc.load_problem(PROBLEMS / f"{name}.toml")
    able = [each for each in BASELINES if problem.pulls == 1 or each != "q-learning"]
    results = tseetc.run(problem, ["bayes-ucb", *able], HORIZON * (2 if name == "ctr" else 1), RUNS)
    best = min(able, key=lambda agent: results.score(agent).regret)
    ratio = results.score("bayes-ucb").regret / results.score(best).regret
    print(f"| `{name}` | {figure(results, 'bayes-ucb')} | `{best}` | {figure(results, best)} | {ratio:.2f} |")
    return ratio


def drift() -> None:
    """Arm a pays 0.7. Arm b pays 0.2 for 3,000 steps and then 0.95 for 3,000."""
    chances = np.column_stack([np.full(6000, 0.7), np.repeat([0.2, 0.95], 3000)])
    steps, arms = np.indices(chances.shape)
    paid = np.random.default_rng(0).random(chances.shape) < chances
    log = tseetc.Log.from_arrays(steps.ravel(), paid.ravel().astype(int), arms.ravel())
    agents = ["bayes-ucb", FORGETFUL, "discounted-ts"]
    replay = tseetc.backtest(log, agents=agents, runs=5)
    late = tseetc.run(PROBLEMS / "latebloomer.toml", agents, HORIZON, RUNS)
    paper = tseetc.run("paper", agents, 10_000, 5)
    for agent in agents:
        earned = replay.agents[agent].mean_reward
        print(f"| `{agent}` | {earned:.3f} | {figure(late, agent)} | {figure(paper, agent)} |")


def main() -> None:
    names = sys.argv[1:] or [path.stem for path in sorted(PROBLEMS.glob("*.toml"))] + ["drift"]
    if ratios := [compare(name) for name in names if name not in ("drift", "latebloomer")]:
        print(f"\nThe geometric mean of the ratios is {np.prod(ratios) ** (1 / len(ratios)):.2f}.\n")
    if "drift" in names:
        drift()


if __name__ == "__main__":
    main()
