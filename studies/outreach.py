"""Each agent's benefit on the outreach cohorts: 0 for random calls, and 1 for the index that knows everyone.

    python studies/outreach.py [SEEDS]

Each seed has 200 new people, of whom 20 are called a step. The bonus was tuned on seeds from 100 up.
"""

import sys

import numpy as np

import tseetc

AGENTS = ["bayes-ucb", "bayes-ucb:pool=false", "whittle-draw", "round-robin", "no-calls"]


def shares_well(cohort: str, seen: bool, seed: int) -> tuple[list[float], int, int]:
    """Of each agent, then of random calls and the oracle. Then the default agent's failed fits, and all."""
    problem = tseetc.load_problem(f"outreach:cohort={cohort},seen={seen},seed={seed}")
    results = tseetc.run(problem, [*AGENTS, "random", "oracle"], runs=1, seed=seed, workers=1)
    rewards = results.gain[0] - results.regret[:, 0, -1] / results.horizon
    score = results.score(AGENTS[0])
    return (rewards / problem.arm_count).tolist(), score.unconverged, score.fits


if __name__ == "__main__":
    from loky import get_reusable_executor

    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    print(
        f"| Cohort | Well: random, oracle | {' | '.join(f'`{agent}`' for agent in AGENTS)} | Lowest seed | "
        "Unconverged |"
    )
    print("|---" * (len(AGENTS) + 4) + "|")
    for seen in False, True:
        for cohort in "ab":
            runs = get_reusable_executor().map(shares_well, [cohort] * len(seeds), [seen] * len(seeds), seeds)
            shares, unconverged, fits = map(np.array, zip(*runs, strict=True))
            *agents, random, oracle = shares.T
            benefits = (np.array(agents) - random) / np.mean(oracle - random)
            cells = (f"{each.mean():.2f} ± {each.std(ddof=1) / len(each) ** 0.5:.2f}" for each in benefits)
            print(
                f"| {cohort}, {'seen' if seen else 'hidden'} | {random.mean():.3f}, {oracle.mean():.3f} | "
                f"{' | '.join(cells)} | {benefits[0].min():.2f} | {unconverged.sum()} of {fits.sum()} |",
                flush=True,
            )
