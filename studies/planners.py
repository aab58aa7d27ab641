"""How tight the bounds are on random problems, and how far cheaper policies fall below the joint one.

Prints the table in docs/planning.md. Run it as ``python studies/planners.py [FAMILY ...]``.
"""

import sys

import numpy as np

from tseetc.model.settings import Model
from tseetc.planning.auto import AutoPlanner
from tseetc.planning.whittle import relax
from tseetc.problems.problem import Problem
from tseetc.simulation.solve import solve

TOLERANCE = 1e-3
REWARDS = (0, 1, 2)
STICKY = Model(2, REWARDS, transition_concentration=1 + 9 * np.eye(2), emission_concentration=0.5)
FAMILIES = {
    "3x2": ("of 3 arms with 2 states", 50, 3, Model(2, REWARDS)),
    "2x3": ("of 2 arms with 3 states", 50, 2, Model(3, REWARDS)),
    "sticky": ("of 3 sticky arms with 2 states", 15, 3, STICKY),
}
COLUMNS = ("Gap of the bounds", "Index below joint", "Myopic below joint", "Agents' plan below joint")


def measure(model: Model, arm_count: int, seed: int) -> tuple[np.ndarray, bool, bool]:
    """One problem's figures in percent of the reward range, and whether it converged and agreed."""
    arms = model.prior.sample(np.random.default_rng(seed), arm_count)
    problem = Problem(REWARDS, [arms.pick(arm) for arm in range(arm_count)])
    joint = solve(problem, "joint", tolerance=TOLERANCE, steps=5_000, seed=seed)
    earned, index = joint.simulated, relax(arms, REWARDS, 1, 64 if model.states == 2 else 16).policy
    others = joint.simulate(index), joint.myopic, joint.simulate(AutoPlanner().plan(arms, REWARDS))
    shortfalls = [(earned.mean - other.mean) / np.ptp(REWARDS) for other in others]
    margin = 5 * earned.error + 1e-9
    agrees = joint.gain_lower - margin <= earned.mean <= joint.gain_upper + margin
    return 100 * np.array([joint.gap, *shortfalls]), joint.converged, agrees


def main(families: list[str]) -> None:
    print("| Problems |", " | ".join(COLUMNS), "| Converged | Simulation within the bounds |")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for label, count, arm_count, model in map(FAMILIES.__getitem__, families):
        figures, converged, agrees = zip(
            *(measure(model, arm_count, seed) for seed in range(count)), strict=True
        )
        cells = [f"{column.mean():.3f} / {column.max():.3f}" for column in np.transpose(figures)]
        print(f"| {count} {label} |", " | ".join(cells), f"| {sum(converged)} | {sum(agrees)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(FAMILIES))
