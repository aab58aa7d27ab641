"""Solve a problem whose parameters are known: a policy, and bounds on the optimal reward a step."""

import os
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.compiling import in_float64
from tseetc.errors import InputError, require_count, require_number
from tseetc.model.checks import checked_rows
from tseetc.planning.base import TOLERANCE, Planner, Policy, RewardScale, Solution
from tseetc.planning.benchmark import benchmark, fixed_arms_gain
from tseetc.planning.myopic import Myopic
from tseetc.planning.names import as_planner
from tseetc.planning.signals import as_table
from tseetc.planning.whittle import IndexPolicy, relax
from tseetc.problems.catalogue import load_fixed_problem
from tseetc.problems.problem import Problem
from tseetc.simulation.control_variate import Cells
from tseetc.simulation.earnings import WARM_UP_SHARE, Earnings, earnings, run_length

_LISTED_ARMS = 5
_RELAXED = "The upper one asks for the number of pulls only on average, so no policy need reach it."
_REVEALED = "The upper one lets a pull reveal the state, so no policy need reach it."
_EXHAUSTED = "The grid reached its limit of memory or work. The planner joint:effort=300 allows more work."


def solve(
    problem: str | os.PathLike[str] | Problem,
    planner: str | Planner = "auto",
    *,
    pulls: int | None = None,
    tolerance: float = TOLERANCE,
    steps: int | None = None,
    seed: int = 0,
    minimize: bool = False,
    objective: str | None = None,
) -> SolvedProblem:
    """Find a policy, with a lower and an upper bound on the optimal average reward.

    Args:
        problem: A built-in name, the path of a TOML file, or a ``Problem``.
        planner: ``auto``, ``joint``, ``whittle``, ``myopic``, or a ``Planner``.
        pulls: The arms to pull at each step, in place of the problem's own number.
        tolerance: The gap between the bounds to aim at, as a share of the reward range for each pull.
        steps: The length of each of the ten runs behind a simulated figure.
        seed: Of those runs.
        minimize: Whether lower is better. The bounds are then on the least cost a step.
        objective: ``pulled`` or ``all``, in place of the problem's own.

    Returns:
        The policy, with ``gain_lower``, ``gain_upper``, ``choose`` and ``index``.

    Raises:
        InputError: For a problem that draws new arms for each run.
        LimitError: If the planner cannot hold the problem.

    Examples:
        >>> import tseetc
        >>> solved = tseetc.solve("paper")
        >>> round(solved.gain_upper, 2), solved.choose([[0.2, 0.8], [0.5, 0.5]])
        (9.04, [0])
    """
    require_number("tolerance", tolerance, least=1e-9, most=1)
    require_count("seed", seed, least=0)
    fixed, chosen = load_fixed_problem(problem, pulls, objective), as_planner(planner)
    fixed = fixed.negated() if minimize else fixed
    length = run_length(fixed, steps)
    table = fixed if fixed.rewards is not None else _as_table(fixed)
    solution = chosen.solve(table, tolerance)
    if table is not fixed:
        solution = solution._replace(
            lower=None,
            upper=benchmark(fixed.stacked(), None, fixed.pulls, rules=fixed.rules).gain,
            value=None,
        )
    elif solution.upper is None:
        solution = solution._replace(
            upper=relax(fixed.stacked(), fixed.reward_values, fixed.pulls, rules=fixed.rules).upper
        )
    return SolvedProblem(
        fixed,
        table,
        solution.planner or chosen.name,
        solution,
        tolerance,
        length,
        seed,
        -1 if minimize else 1,
    )


def _as_table(problem: Problem) -> Problem:
    arms, rewards = as_table(problem.stacked(), None)
    return replace(
        problem, rewards=rewards.tolist(), arms=[arms.pick(arm) for arm in range(problem.arm_count)]
    )


@dataclass(frozen=True, eq=False, repr=False)
class SolvedProblem:
    """A policy and what is known about it. Gains are a step's total reward, in the problem's unit.

    A figure that needs a simulation is computed when it is first read.

    Attributes:
        table: The problem as the planner saw it, with any distribution cut into a matrix.
        planner: The name of the planner that did the work.
        sign: -1 where a cost is minimised. ``problem`` then pays its negative, and figures are costs again.
    """

    problem: Problem
    table: Problem
    planner: str
    solution: Solution
    tolerance: float
    steps: int
    seed: int
    sign: int = 1

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "not converged"
        return f"<{self.planner} plan: gain from {self.gain_lower:.7g} to {self.gain_upper:.7g}, {verdict}>"

    @property
    def policy(self) -> Policy:
        return self.solution.policy

    @property
    def gain_upper(self) -> float:
        """What no policy can beat; under ``minimize``, what some policy costs at most."""
        return self._bounds[1]

    @property
    def gain_lower(self) -> float:
        """What some policy earns: proven, or if ``lower_is_simulated``, with 99.5% confidence.

        Under ``minimize``, what no policy can undercut.
        """
        return self._bounds[0]

    @property
    def lower_is_simulated(self) -> bool:
        """Whether the bound that some policy reaches comes from simulation."""
        return self.solution.lower is None and self._simulated_at_least > self.sign * self.best_fixed

    @property
    def _simulated_at_least(self) -> float:
        return self.simulated._replace(mean=self.sign * self.simulated.mean).at_least

    @property
    def _bounds(self) -> list[float]:
        assert self.solution.upper is not None
        upper, lower = float(self.solution.upper), self.solution.lower
        reached = max(
            self._simulated_at_least if lower is None else float(lower), self.sign * self.best_fixed
        )
        return sorted([self.sign * min(reached, upper), self.sign * upper])

    @property
    def gap(self) -> float:
        """The distance between the bounds, as a share of the reward range for each pull."""
        return (self.gain_upper - self.gain_lower) / (self._scale.range * self.problem.pulls or np.inf)

    @property
    def converged(self) -> bool:
        """Whether the gap is within the tolerance."""
        return self.gap <= self.tolerance

    @property
    def indexable(self) -> NDArray[np.bool_] | None:
        """Whether each arm passed the check of indexability. None for a policy that uses no index."""
        return self.solution.indexable

    @cached_property
    def best_fixed(self) -> float:
        """What always pulling the same, best arms earns."""
        return self.sign * fixed_arms_gain(
            self.problem.stacked(), self.problem.rewards, self.problem.pulls, self.problem.rules
        )

    @cached_property
    def simulated(self) -> Earnings:
        """What the policy earns in simulation."""
        return self.simulate(self.policy)

    @cached_property
    def myopic(self) -> Earnings:
        """What pulling the arms with the highest expected reward earns in simulation."""
        if self.planner == Myopic().name:
            return self.simulated
        return self.simulate(
            Myopic().plan(self.table.stacked(), self.table.reward_values, rules=self.problem.rules)
        )

    def simulate(self, policy: Policy) -> Earnings:
        """What any policy earns on this problem, with the same random numbers as the others."""
        mean, error = earnings(self.problem, policy, self._value, self.steps, self.seed)
        return Earnings(self.sign * mean, error)

    def choose(self, beliefs: ArrayLike) -> list[int]:
        """The arms to pull, counted from 0, given each arm's belief. Ties go to the first."""
        rows = list(beliefs) if np.iterable(beliefs) else []
        if len(rows) != self.problem.arm_count:
            raise InputError(
                f"Give one belief for each of the {self.problem.arm_count} arms, not {len(rows)}."
            )
        stacked = np.stack([self._checked(arm, row) for arm, row in enumerate(rows)])
        scores = self.scores(stacked[None], -1e-9 * np.linspace(0, 1, len(rows)) ** 0.5)[0]
        return sorted(np.argsort(-scores, kind="stable")[: self.problem.pulls].tolist())

    @in_float64
    def scores(self, beliefs: NDArray[np.float64], bonus: ArrayLike = 0.0) -> NDArray[np.float64]:
        """The policy's score for each arm, for many ``beliefs[cases, arms, states]`` at once."""
        return _scores(self.policy, beliefs, np.zeros(self.problem.arm_count) + bonus)

    def index(self, arm: int, belief: ArrayLike) -> float:
        """The Whittle index of an arm, counted from 0: the highest price worth paying for a pull."""
        require_count("arm", arm, least=0, most=self.problem.arm_count - 1)
        return float(self.indices(arm, self._checked(arm, belief)))

    def indices(self, arm: int, beliefs: NDArray[np.float64]) -> NDArray[np.float64]:
        """The same for many beliefs ``[..., states]``, which are not checked."""
        added_earners = int(not self.problem.rules.all_earn)
        return self.sign * self._scale.restore(self.index_policy.index_of(arm, beliefs), added_earners)

    @cached_property
    def index_policy(self) -> IndexPolicy:
        """The Whittle index policy, whichever planner was used."""
        if isinstance(self.policy, IndexPolicy):
            return self.policy
        return relax(
            self.table.stacked(), self.table.reward_values, self.problem.pulls, rules=self.problem.rules
        ).policy

    @property
    def notes(self) -> list[str]:
        """What to know before relying on the figures."""
        notes = []
        if not self.converged:
            why = _RELAXED if self.solution.lower is None else _EXHAUSTED
            why = why if self.table is self.problem else _REVEALED
            notes.append(f"The bounds hold, but did not meet the tolerance of {self.tolerance:g}. {why}")
        if self.indexable is not None and not self.indexable.all():
            failed = np.flatnonzero(~self.indexable) + 1
            listed = ", ".join(map(str, failed[:_LISTED_ARMS])) + ", ..." * (len(failed) > _LISTED_ARMS)
            notes.append(
                f"{len(failed):,} of the arms failed the check of indexability: {listed}, counted from 1. "
                "Their index is only a heuristic; the bounds still hold."
            )
        if self._memory > WARM_UP_SHARE * self.steps / 3:
            notes.append(
                f"An arm remembers its state for about {self._memory:,.0f} steps, so runs of "
                f"{self.steps:,} steps may not show the long run. Simulate more steps."
            )
        if self.problem.pulls > 1:
            notes.append("Several pulls a step are outside the theorem on TSEETC's regret, which covers one.")
        return notes

    @cached_property
    def _scale(self) -> RewardScale:
        return RewardScale.of(self.table.reward_values)

    @cached_property
    def _value(self) -> Cells | None:
        value = self.solution.value
        return None if value is None else Cells.of(value, self.problem.stacked())

    @cached_property
    def _memory(self) -> float:
        """The longest time constant of any transition, leaving out what it never forgets."""
        arms = self.problem.stacked()
        moduli = np.abs(np.linalg.eigvals(np.concatenate([arms.transition, arms.after_pull])))
        return float(1 / (1 - moduli[moduli < 1 - 1e-12].max(initial=0)))

    def _checked(self, arm: int, belief: ArrayLike) -> NDArray[np.float64]:
        """A belief over an arm's own states, padded to the size of the largest arm."""
        states, checked = (
            len(self.problem.arms[arm].initial),
            checked_rows(f"The belief of arm {arm}", belief),
        )
        if checked.shape != (states,):
            raise InputError(
                f"The belief of arm {arm} needs one probability for each of its {states} states."
            )
        return np.pad(checked, (0, self._most_states - states))

    @cached_property
    def _most_states(self) -> int:
        return max(len(arm.initial) for arm in self.problem.arms)


@jax.jit
def _scores(policy: Policy, beliefs: jax.Array, bonus: jax.Array) -> jax.Array:
    return jax.vmap(policy.scores, (0, None))(beliefs, bonus)
