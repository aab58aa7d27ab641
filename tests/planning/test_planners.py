"""What every planner must do, and how one is chosen."""

import jax
import numpy as np
import pytest
from planning_problems import CLEAR, COIN, REFERENCE_GAINS, STILL, arm, problem

from tseetc.compiling import in_float64
from tseetc.errors import InputError
from tseetc.planning.auto import AutoPlanner
from tseetc.planning.benchmark import benchmark, fixed_arms_gain, rough_gain
from tseetc.planning.joint import Joint
from tseetc.planning.names import PLANNERS, as_planner
from tseetc.problems.catalogue import bayes, channels, fatigue, paper

every_planner = pytest.mark.parametrize("name", PLANNERS)


@in_float64
def scores(policy, on, bonus=0.0):
    on = np.array(on)
    return jax.jit(type(policy).scores)(policy, np.stack([1 - on, on], 1), np.zeros(len(on)) + bonus)


@every_planner
@pytest.mark.parametrize("states", [1, 2, 3])
def test_a_plans_shapes_depend_only_on_the_sizes(name, states):
    family, rng = bayes(states=states), np.random.default_rng(0)
    first, second = (as_planner(name).plan(family.draw(rng), family.rewards) for _ in range(2))
    assert jax.tree.map(np.shape, first) == jax.tree.map(np.shape, second)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(first))


@every_planner
@pytest.mark.parametrize("pulls", [1, 2])
def test_identical_sticky_channels_are_pulled_in_order_of_belief(name, pulls):
    policy = as_planner(name).plan(channels(3, 0.2, 0.8).stacked(), [0, 1], pulls)
    assert set(np.argsort(-scores(policy, [0.3, 0.75, 0.5]))[:pulls]) == set([1, 2][:pulls])
    without_the_best = scores(policy, [0.3, 0.75, 0.5], [0, -np.inf, 0])
    assert set(np.argsort(-without_the_best)[:pulls]) == set([2, 0][:pulls])
    for favoured in range(3):
        tied = scores(policy, [0.4] * 3, 1e-9 * np.eye(3)[favoured])
        assert tied[favoured] == tied.max()
        assert tied[favoured] > tied.min() or pulls == 2


@every_planner
def test_equal_transitions_give_the_plain_plan(name):
    plain = REFERENCE_GAINS["three rewards"][0]
    doubled = problem(
        *(each._replace(transition_when_pulled=each.transition) for each in plain.arms), rewards=plain.rewards
    )
    planner = as_planner("whittle:resolution=32" if name == "whittle" else name)
    for find in (
        lambda case: planner.plan(case.stacked(), case.rewards),
        lambda case: planner.solve(case, 1e-3),
    ):
        for ours, theirs in zip(*(jax.tree.leaves(find(case)) for case in (plain, doubled)), strict=True):
            assert ours == (theirs if isinstance(theirs, str) else pytest.approx(theirs, abs=1e-7))


@pytest.mark.parametrize(("name", "expected"), [("joint", 1), ("whittle", 1), ("myopic", 0)])
def test_only_planners_that_look_ahead_rest_a_tiring_arm(name, expected):
    policy = as_planner(name).plan(fatigue().stacked(), [0, 1])
    assert scores(policy, [0.6, 0.5]).argmax() == expected


@pytest.mark.parametrize(
    ("arm_count", "states", "expected"),
    [
        (2, 2, "joint"),
        (3, 2, "joint"),
        (2, 3, "joint"),
        (4, 2, "whittle"),
        (2, 32, "whittle"),
        (10_000, 1, "whittle"),
    ],
)
def test_the_default_plans_jointly_only_where_that_is_quick(arm_count, states, expected):
    assert AutoPlanner().suited_to(arm_count, states).name == expected


def test_the_default_says_which_planner_solved():
    assert [AutoPlanner().solve(channels(count), 0.05).planner for count in (4, 300)] == ["joint", "whittle"]


def test_planners_by_name_or_as_objects():
    assert as_planner("joint:resolution=8") == as_planner(Joint(8)) == Joint(8)
    with pytest.raises(InputError, match="auto, joint, whittle, myopic"):
        as_planner("jiont")
    with pytest.raises(InputError, match="not a planner"):
        as_planner(Joint)


@pytest.mark.parametrize("name", REFERENCE_GAINS)
def test_the_benchmark_is_the_optimal_gain(name):
    case, gain, precision = REFERENCE_GAINS[name]
    found = benchmark(case.stacked(), case.rewards, quick=True)
    assert not found.is_bound
    assert found.gain - found.slack - precision <= gain <= found.gain + precision
    assert found.gain - gain <= 2e-5 * np.ptp(case.rewards) + precision
    assert -precision <= rough_gain(case.stacked(), case.rewards) - gain <= 5e-3 * np.ptp(case.rewards)


def test_the_benchmark_says_when_it_is_only_a_bound():
    arms = channels(12).stacked()
    found = benchmark(arms, [0, 1], 2, quick=True)
    assert found.is_bound
    assert found.value is None
    assert found.gain - found.slack == pytest.approx(fixed_arms_gain(arms, [0, 1], 2))
    assert rough_gain(arms, [0, 1], 2) == pytest.approx(found.gain, abs=0.02)


def test_the_relative_value_solves_the_bellman_equation_in_the_users_unit():
    """With noiseless channels that stay with chance 0.8, pull the better one and see it on or off."""
    found = benchmark(channels(2, 0.2, 0.8).stacked(), [0, 10])

    def value(*on):
        return in_float64(found.value.at)(np.stack([1 - np.array(on), on], 1))

    assert value(0.8, 0.5) + found.gain == pytest.approx(
        8 + 0.8 * value(0.8, 0.5) + 0.2 * value(0.2, 0.5), abs=1e-3
    )


def test_the_relative_value_is_dropped_where_the_long_run_depends_on_the_start():
    found = benchmark(problem(arm(STILL, CLEAR), COIN).stacked(), [0, 1])
    assert found.gain == pytest.approx(0.75, abs=1e-5)
    assert found.value.entries.shape == (65, 1)
    assert not found.value.entries.any()


def test_fixed_arms_are_judged_by_how_they_move_when_pulled():
    assert fixed_arms_gain(paper().stacked(), paper().rewards, 2) == pytest.approx(2 * 6.5)
    assert fixed_arms_gain(fatigue().stacked().pick(slice(1)), [0, 1], 1) == pytest.approx(
        0.1 + 0.85 * 0.02 / 0.62
    )
