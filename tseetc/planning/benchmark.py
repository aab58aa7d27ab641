"""What regret is measured against: the optimal gain J where it can be proven, an upper bound otherwise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tseetc.model.arm import Arm
from tseetc.model.beliefs import long_run
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.auto import plans_jointly, solves_jointly
from tseetc.planning.base import TOLERANCE, RewardScale
from tseetc.planning.joint import Joint
from tseetc.planning.refinement import Size, refine
from tseetc.planning.signals import as_revealed
from tseetc.planning.table import JointTable
from tseetc.planning.whittle import quick_resolution, relax

_QUICK_SHARE = 0.05


class Benchmark(NamedTuple):
    """The optimum of one problem, in the user's reward unit.

    Attributes:
        gain: An upper bound on the optimal reward a step.
        slack: The most by which that can exceed the optimum.
        is_bound: Whether the slack is too large for ``gain`` to count as the optimum.
        value: The relative value h, in a shape that the problem's sizes decide. None stands for h = 0.
    """

    gain: float
    slack: float
    is_bound: bool
    value: JointTable | None


def benchmark(
    arms: Arm, rewards: ArrayLike | None, pulls: int = 1, quick: bool = False, rules: Rules = USUAL
) -> Benchmark:
    """Solve stacked arms. ``quick`` gives up sooner, for where each run has a problem of its own."""
    if rewards is None:
        upper = benchmark(*as_revealed(arms), pulls, quick, rules).gain
        return Benchmark(upper, max(upper - fixed_arms_gain(arms, None, pulls, rules), 0.0), True, None)
    scale, share = RewardScale.of(rewards), _QUICK_SHARE if quick else 1.0
    each = [_without_padding(arms.pick(arm)) for arm in range(len(arms.initial))]
    size = Size(tuple(len(arm.initial) for arm in each), pulls, len(scale.unit_rewards))
    if solves_jointly(size) and not rules.seen:
        # An error in the gain adds to the regret at every step, so aim well inside the tolerance.
        proof = refine(
            each, scale.unit_rewards, pulls, TOLERANCE * pulls / 4, share * Joint.effort / 3, None, rules
        )
        lower, upper = (scale.restore(bound, rules.earners(len(each), pulls)) for bound in proof[:2])
        value = proof.relative_value(scale.range)
    else:
        lower, upper = (
            fixed_arms_gain(arms, rewards, pulls, rules),
            relax(arms, rewards, pulls, effort=share / 2, rules=rules).upper,
        )
        value = None
    slack = max(upper - lower, 0.0)
    return Benchmark(upper, slack, slack > TOLERANCE * scale.range * pulls, value)


def rough_gain(arms: Arm, rewards: ArrayLike, pulls: int = 1) -> float:
    """An upper bound on the gain of stacked arms, loose by tenths of a percent or more, for ranking many."""
    (arm_count, states), scale = arms.initial.shape, RewardScale.of(rewards)
    if not plans_jointly(arm_count, states, pulls):
        return relax(arms, rewards, pulls, quick_resolution(states)).upper
    return scale.restore(Joint().look_ahead(arms, scale.unit_rewards, pulls)[1].upper, pulls)


def fixed_arms_gain(arms: Arm, rewards: ArrayLike | None, pulls: int, rules: Rules = USUAL) -> float:
    """What always pulling the same, best of the stacked arms earns a step."""
    pays = arms.mean_rewards(rewards)
    pulled, resting = (
        np.vecdot(long_run(arms.initial, each), pays) for each in (arms.after_pull, arms.transition)
    )
    resting *= rules.all_earn
    return float(resting.sum() + np.sort(pulled - resting)[-pulls:].sum())


def _without_padding(arm: Arm) -> Arm:
    """Drop the last states if they are never entered."""
    states = np.flatnonzero(arm.initial + (arm.transition + arm.after_pull).sum(0))[-1] + 1
    pulled = None if arm.transition_when_pulled is None else arm.transition_when_pulled[:states, :states]
    return Arm(arm.transition[:states, :states], arm.emission[:states], arm.initial[:states], pulled)
