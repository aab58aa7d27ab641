"""The time that solving takes against the gap that it reaches, and how the index scales with the arms.

The peer is pomdp-toolkit (``pip install pomdp-toolkit``), whose point-based solvers discount and prove no
bounds on the average reward. So its gap is the distance of its own estimate, (1 - discount) times its value,
from our bounds. Every policy is also simulated. Times leave out imports and that simulation.
"""

import contextlib
import importlib.util
import io
import time
import tracemalloc
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse.linalg  # noqa: F401 (imported before the clock starts)

from tseetc.model.arm import Arm
from tseetc.planning.joint import Joint
from tseetc.planning.whittle import Whittle
from tseetc.problems.catalogue import channels, paper
from tseetc.problems.problem import Problem
from tseetc.simulation.solve import SolvedProblem, solve

DISCOUNT = 0.999
THREE_STATES = Arm(
    [[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]], [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], None
)
FLIPPING = Arm([[0.1, 0.9], [0.85, 0.15]], [[0.8, 0.2], [0.15, 0.85]], None)
STICKY = Arm([[0.97, 0.03], [0.04, 0.96]], [[0.75, 0.25], [0.2, 0.8]], None)
PROBLEMS = {
    "paper": paper(),
    "flipping and sticky": Problem((0, 1), (FLIPPING, STICKY)),
    "3 states and 2": Problem((0, 1), (THREE_STATES, STICKY)),
}
# The peer's solver, its rounds of adding beliefs, and its backups in each round.
PEER_RUNS = (("PBVI_SSEA", 4, 50), ("PBVI_SSEA", 6, 2000), ("Perseus", 4, 3000))


class AlphaPolicy(NamedTuple):
    """The peer's policy: vectors over the joint state, and a mask of the arm that each pulls."""

    vectors: np.ndarray
    pulls: np.ndarray

    def scores(self, beliefs, bonus):
        worth = (self.vectors * reduce(jnp.kron, beliefs)).sum(1)
        return jnp.where(self.pulls, worth[:, None], -1e9).max(0) + bonus


class Row(NamedTuple):
    solver: str
    seconds: float
    gap: float
    policy: object


def ours(problem: Problem) -> Iterator[Row]:
    for tolerance in (1e-2, 1e-3, 1e-4):
        start = time.perf_counter()
        found = Joint().solve(problem, tolerance)
        gap = (found.upper - found.lower) / np.ptp(problem.rewards)
        yield Row(f"tseetc, tolerance {tolerance:g}", time.perf_counter() - start, gap, found.policy)


def peers(best: SolvedProblem) -> Iterator[Row]:
    with contextlib.redirect_stdout(io.StringIO()):
        import pomdp_toolkit.solvers

    problem, unit = best.problem, np.ptp(best.problem.rewards)
    model, transition = peer_model(problem)
    most = problem.model.states
    # Where each joint state lies among the states of the stacked arms, which are padded to one size.
    places = np.flatnonzero(reduce(np.kron, [np.arange(most) < len(arm.initial) for arm in problem.arms]))
    for name, expansions, passes in PEER_RUNS:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            values, _ = getattr(pomdp_toolkit.solvers, name).solve(
                model,
                expansions=expansions,
                update_passes=passes,
                gamma=DISCOUNT,
                rng=0,
                prune_level=2,
                print_progress=False,
            )
        seconds = time.perf_counter() - start
        vectors = values.alpha_vector_array
        estimate = problem.rewards[0] + unit * (1 - DISCOUNT) * vectors.mean(1).max()
        gap = max(best.gain_lower - estimate, estimate - best.gain_upper, 0) / unit
        padded = np.zeros((len(vectors), most**problem.arm_count))
        padded[:, places] = np.linalg.solve(transition, vectors.T).T
        policy = AlphaPolicy(padded, values.actions[:, None] == np.arange(problem.arm_count))
        yield Row(f"{name}, {expansions} x {passes} backups", seconds, gap, policy)


def peer_model(problem: Problem) -> tuple[object, np.ndarray]:
    """The flat POMDP. The peer observes after the move, so its state is the one that was last pulled."""
    from pomdp_toolkit import POMDP

    transition = reduce(np.kron, [arm.transition for arm in problem.arms])
    states = np.indices([len(arm.initial) for arm in problem.arms]).reshape(problem.arm_count, -1)
    shown = np.stack([arm.emission[own] for arm, own in zip(problem.arms, states, strict=True)], 1)
    count, actions, outcomes = shown.shape
    rewards = (np.array(problem.rewards) - problem.rewards[0]) / np.ptp(problem.rewards)
    # It weighs rewards by the state before the move, so it is given their means.
    moves = transition[:, None].repeat(actions, 1)
    paid = np.tile((transition @ (shown @ rewards))[..., None, None], (count, outcomes))
    return POMDP(count, actions, outcomes, shown, moves, paid), transition


def compare_solvers() -> None:
    has_peer = importlib.util.find_spec("pomdp_toolkit") is not None
    print("| Problem | Solver | Seconds | Ratio | Gap | Policy below the upper bound |\n" + "|---" * 6 + "|")
    for label, problem in PROBLEMS.items():
        best, rows = solve(problem, steps=20_000), list(ours(problem))
        finest = rows[-1].seconds
        for row in chain(rows, peers(best) if has_peer else ()):
            below = (best.gain_upper - best.simulate(row.policy).mean) / np.ptp(problem.rewards)
            figures = f"{row.seconds:.3f} | {row.seconds / finest:.1f} | {row.gap:.1e} | {below:.1e}"
            print(f"| {label} | {row.solver} | {figures} |", flush=True)
    print("\nGaps are shares of the reward range." + ("" if has_peer else " pomdp-toolkit: skipped."))


def scale_the_index() -> None:
    print("\n| Arms | Seconds for indices and bound | Milliseconds an arm | Peak MB |\n" + "|---" * 4 + "|")
    for count in (100, 1000, 10_000):
        problem = channels(count)
        tracemalloc.start()
        start = time.perf_counter()
        Whittle(resolution=64).solve(problem, 1e-4)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {count:,} | {seconds:.2f} | {1e3 * seconds / count:.2f} | {peak / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    compare_solvers()
    scale_the_index()
