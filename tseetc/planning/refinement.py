"""Finer and finer joint grids, until the bounds on the optimal gain meet."""

from collections.abc import Sequence
from math import ceil, comb, prod, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.model.arm import Arm
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.bellman import JointProcess, Values, resample
from tseetc.planning.bounds import lower_bound, upper_bound
from tseetc.planning.grid import Grid, finest, point_count
from tseetc.planning.kernels import belief_process, controller_process, splits
from tseetc.planning.table import JointTable
from tseetc.planning.value_iteration import relative_values
from tseetc.problems.problem import Problem

COARSEST = 4
_MAX_ARMS = 10
_MAX_ENTRIES = 20_000_000
_FIRST_ENTRIES = 10_000
_FINEST = 2048
_LEAST_STEPS = 200
_VALUE_POINTS = 5_000
_VALUE_SPAN = 1e4


class Size(NamedTuple):
    """What decides the cost of a joint problem."""

    states: tuple[int, ...]
    pulls: int
    outcomes: int = 3

    @staticmethod
    def of(problem: Problem) -> Size:
        return Size(
            tuple(len(arm.initial) for arm in problem.arms), problem.pulls, len(problem.reward_values)
        )

    def fits(self, resolution: int, entries: int = _MAX_ENTRIES) -> bool:
        return len(self.states) <= _MAX_ARMS and self.entries(resolution) <= entries

    def entries(self, resolution: int) -> int:
        """The numbers in the largest table, which is the controller's: joint or of one arm."""
        rows = [point_count(states, resolution) * states for states in self.states]
        return max(
            prod(rows) * comb(len(rows), self.pulls), max(rows) * max(self.states) ** 2 * self.outcomes
        )

    def operations(self, resolution: int) -> float:
        """Roughly the arithmetic in one step of the controller, in billions."""
        return self.entries(resolution) * max(self.states) ** 2 * (self.outcomes + len(self.states)) / 1e9


class Proof(NamedTuple):
    """Bounds on the optimal gain, in unit rewards, and the finest relative values behind them."""

    lower: float
    upper: float
    grids: list[Grid]
    joint: JointProcess
    values: Values

    def values_on(self, grids: Sequence[Grid]) -> Values:
        """The relative values, interpolated onto other grids."""
        kernels = [splits(old, new.points()) for old, new in zip(self.grids, grids, strict=True)]
        return resample(self.values, self.joint.shape, kernels)

    def relative_value(self, unit: float) -> JointTable:
        """h on small grids whose shape the sizes decide, so that one compilation serves many problems."""

        def shape(resolution: int) -> list[int]:
            return [point_count(len(grid.floor), resolution) for grid in self.grids]

        resolution = finest(lambda trial: prod(shape(trial)) <= _VALUE_POINTS, COARSEST, 64)
        grids = tuple(grid._replace(resolution=np.asarray(resolution)) for grid in self.grids)
        # Huge values mean that the long run depends on the start. They would swamp a regret.
        factor = unit if np.ptp(self.values) <= _VALUE_SPAN else 0
        return JointTable(grids, factor * self.values_on(grids).reshape(shape(resolution)))


def refine(
    arms: Sequence[Arm],
    rewards: NDArray[np.float64],
    pulls: int,
    gap: float,
    effort: float,
    resolution: int | None = None,
    rules: Rules = USUAL,
) -> Proof:
    """Refine until the bounds are within ``gap``, or ``effort`` billion operations are spent, or memory is.

    A ``resolution`` is used as given, with no refinement.
    """
    size = Size(tuple(len(arm.initial) for arm in arms), pulls, len(rewards))
    current = resolution or finest(lambda trial: size.fits(trial, _FIRST_ENTRIES), COARSEST, 32)
    proof = None
    while True:
        limit = max(_LEAST_STEPS, int(effort / size.operations(current)))
        proof, steps = _prove(arms, rewards, pulls, current, gap / 20, limit, proof, rules)
        effort -= steps * size.operations(current)
        if resolution or proof.upper - proof.lower <= gap:
            return proof
        # The gap shrinks with the square of the resolution, once the grid is fine enough.
        wanted = ceil(current * min(max(1.1 * sqrt((proof.upper - proof.lower) / gap), 1.5), 3))
        affordable = _affordable(size, min(wanted, _FINEST), effort / (1.5 * steps))
        if affordable < 1.2 * current:
            return proof
        current = affordable


def _affordable(size: Size, most: int, operations: float) -> int:
    return finest(lambda trial: size.fits(trial) and size.operations(trial) <= operations, 1, most)


def _prove(
    arms: Sequence[Arm],
    rewards: NDArray[np.float64],
    pulls: int,
    resolution: int,
    tolerance: float,
    limit: int,
    coarser: Proof | None,
    rules: Rules,
) -> tuple[Proof, float]:
    """Both bounds at one resolution, and their cost in steps of the controller."""
    grids = [Grid.spanning(arm, resolution) for arm in arms]
    pairs = list(zip(arms, grids, strict=True))
    joint = JointProcess([belief_process(arm, grid, rewards, rules) for arm, grid in pairs], pulls)
    values = relative_values(joint, coarser.values_on(grids) if coarser else joint.zeros(), tolerance, limit)
    upper = upper_bound(joint, values, arms, grids, tolerance)

    states = [len(arm.initial) for arm in arms]
    rule = _for_each_state(joint.best_actions(values), joint.shape, states)
    controller = JointProcess(
        [controller_process(arm, grid, rewards, rules) for arm, grid in pairs], pulls, rule
    )
    lower = lower_bound(
        controller, relative_values(controller, controller.zeros(), tolerance, limit), arms, tolerance
    )

    best_lower, best_upper = coarser[:2] if coarser else (0.0, float(rules.earners(len(arms), pulls)))
    proof = Proof(float(max(best_lower, lower)), float(min(best_upper, upper)), grids, joint, values)
    return proof, controller.steps + joint.steps / prod(states)


def _for_each_state(rule: NDArray[np.intp], shape: Sequence[int], states: Sequence[int]) -> NDArray[np.intp]:
    """A rule on points as a rule on (point, state) pairs, blind to the state."""
    rule = rule.reshape(shape)
    for axis, count in enumerate(states):
        rule = rule.repeat(count, axis)
    return rule.ravel()
