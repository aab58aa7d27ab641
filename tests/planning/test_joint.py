from functools import reduce

import jax
import numpy as np
import pytest
from hypothesis import given
from planning_problems import (
    CLEAR,
    COIN,
    FLIP,
    NOISY,
    REFERENCE_GAINS,
    STICKY,
    STILL,
    arm,
    arms,
    problem,
    two_channels_gain,
)

from tseetc.errors import InputError, LimitError
from tseetc.model.settings import Model
from tseetc.planning import refinement
from tseetc.planning.bellman import JointProcess, pull_sets
from tseetc.planning.benchmark import fixed_arms_gain
from tseetc.planning.grid import Grid
from tseetc.planning.joint import Joint
from tseetc.planning.kernels import belief_process
from tseetc.planning.whittle import relax
from tseetc.problems.catalogue import channels, fatigue, paper

CYCLE = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
FORK = arm([[0.9, 0.03, 0.07], [0, 1, 0], [0, 0, 1]], [[0.5, 0.5], [1, 0], [0, 1]], [1, 0, 0])
SPENT_BY_A_PULL = arm([[0, 1], [0, 1]], CLEAR, when_pulled=[[1, 0], [1, 0]])

# Gains that a line of reasoning gives. Where the long run depends on the start, they are its mean.
AWKWARD = {
    "flipping, in phase half the time": (problem(arm(FLIP, CLEAR), arm(FLIP, CLEAR)), (0.5 + 1) / 2),
    "flipping, known to be in phase": (problem(*[arm(FLIP, CLEAR, [1, 0])] * 2), 0.5),
    "flipping through noise": (problem(arm(FLIP, NOISY), arm(FLIP, NOISY)), (0.5 + 0.8) / 2),
    "periods 3 and 2": (problem(arm(CYCLE, [[1, 0], [1, 0], [0, 1]]), arm(FLIP, CLEAR)), 1 - 2 / 3 / 2),
    "states that never change": (problem(arm(STILL, CLEAR), arm(STILL, CLEAR)), 0.75),
    "a noisy unchanging state, or a coin": (problem(arm(STILL, NOISY), COIN), (0.8 + 0.5) / 2),
    "absorbed for good or ill": (problem(FORK, COIN), 0.7 * 1 + 0.3 * 0.5),
    "slow mixing": (channels(2, 1e-4, 1 - 1e-4), two_channels_gain(1e-4, 1 - 1e-4)),
    "nearly periodic": (channels(2, 0.999, 0.002), two_channels_gain(0.999, 0.002)),
    "no memory": (problem(COIN, arm([[0.3, 0.7]] * 2, CLEAR)), 0.7),
    "one arm": (problem(arm([[0.9, 0.1], [0.3, 0.7]], CLEAR)), 0.25),
    "every arm pulled": (problem(arm(STICKY, CLEAR), arm(FLIP, NOISY), pulls=2), 1.0),
    # The arm that always pays takes one pull, and the channels share the other.
    "two pulls of three": (problem(*channels(2, 0.2, 0.8).arms, arm([[1]], [[0, 1]]), pulls=2), 1 + 0.65),
    "spent by a pull, restored by a rest": (problem(SPENT_BY_A_PULL, COIN), (1 + 0.5) / 2),
    "moving only when pulled": (problem(arm(STILL, CLEAR, when_pulled=[[0.9, 0.1], [0.2, 0.8]]), COIN), 0.5),
    "a reward that no state pays": (
        problem(*[arm(STICKY, [[1, 0, 0], [0, 0, 1]])] * 2, rewards=(0, 0.3, 1)),
        0.65,
    ),
}


@pytest.mark.parametrize("name", REFERENCE_GAINS)
def test_bounds_contain_the_reference_gain_and_meet(name):
    case, gain, precision = REFERENCE_GAINS[name]
    found = Joint().solve(case, 1e-4)
    assert found.lower - precision <= gain <= found.upper + precision
    assert found.upper - found.lower <= 1e-4 * np.ptp(case.rewards)


@pytest.mark.parametrize("name", REFERENCE_GAINS)
@pytest.mark.parametrize("resolution", [1, 2, 5])
def test_bounds_hold_on_any_grid(name, resolution):
    case, gain, precision = REFERENCE_GAINS[name]
    found = Joint(resolution).solve(case, 1e-4)
    assert found.lower - precision <= gain <= found.upper + precision


@pytest.mark.parametrize("name", REFERENCE_GAINS)
def test_bounds_hold_for_values_that_have_not_converged(name, monkeypatch):
    noise = np.random.default_rng(0).normal
    relative_values = refinement.relative_values
    monkeypatch.setattr(refinement, "relative_values", lambda *given: noise(relative_values(*given), 1e-3))
    case, gain, precision = REFERENCE_GAINS[name]
    found = Joint(8).solve(case, 1e-4)
    assert found.lower - precision <= gain <= found.upper + precision


def test_a_controller_that_is_given_the_hints_would_overshoot():
    """The grid's own gain is not a lower bound, which is why the controller is evaluated."""
    case, gain, precision = REFERENCE_GAINS["sticky and fleeting"]
    proof = refinement.refine(case.arms, np.array([0.0, 1.0]), 1, 1e-6, 1, resolution=4)
    assert proof.lower < gain < proof.joint.added(proof.values).min() - precision


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_chains(name):
    case, gain = AWKWARD[name]
    found = Joint().solve(case, 1e-4)
    assert found.lower - 1e-12 <= gain <= found.upper + 1e-12
    assert found.upper - found.lower <= 1e-4 * case.pulls


def test_splitting_a_state_in_two_keeps_the_gain():
    split = arm([[0.8, 0.15, 0.05], [0.2, 0.3, 0.5], [0.2, 0.7, 0.1]], [[1, 0], [0, 1], [0, 1]])
    found = Joint().solve(problem(split, arm(STICKY, CLEAR)), 1e-4)
    assert found.lower <= 0.65 <= found.upper <= found.lower + 1e-4


@given(arms(), arms())
def test_every_lower_bound_is_below_every_upper_bound(first, second):
    case = problem(first, second)
    coarse, fine = (Joint(resolution, effort=0.01).solve(case, 1e-4) for resolution in (2, 5))
    lower = max(coarse.lower, fine.lower, fixed_arms_gain(case.stacked(), case.rewards, 1))
    assert lower <= min(coarse.upper, fine.upper, relax(case.stacked(), case.rewards, 1, 4).upper) + 1e-9


@pytest.mark.parametrize(("arm_count", "states"), [(3, 2), (2, 3)])
def test_bounds_on_fifty_random_problems_are_within_half_a_percent(arm_count, states):
    for seed in range(50):
        drawn = Model(states, [0, 1, 2]).prior.sample(np.random.default_rng(seed), arm_count)
        found = Joint().solve(problem(*map(drawn.pick, range(arm_count)), rewards=(0, 1, 2)), 0.005)
        assert 0 <= found.upper - found.lower <= 0.005 * 2


def test_bounds_follow_the_unit_of_reward():
    found = Joint().solve(problem(*channels(2, 0.2, 0.8).arms, rewards=(-3e-9, 7e-9)), 1e-4)
    assert found.lower <= -3e-9 + 0.65e-8 <= found.upper <= found.lower + 1e-12


@pytest.mark.parametrize("pulls", [1, 2])
def test_the_factored_step_is_the_step_of_the_product_chain(pulls):
    case = problem(*fatigue().arms, FORK)
    processes = [belief_process(each, Grid.spanning(each, 3), np.array([0.0, 1.0])) for each in case.arms]
    joint = JointProcess(processes, pulls)
    values = np.random.default_rng(0).random(joint.zeros().shape)
    for action, expected in zip(pull_sets(3, pulls), joint.expected(values), strict=True):
        kernels = [each.pull if pulled else each.rest for each, pulled in zip(processes, action, strict=True)]
        np.testing.assert_allclose(expected, reduce(np.kron, [kernel.dense() for kernel in kernels]) @ values)


def test_a_space_that_is_too_large_is_refused_before_any_work():
    with pytest.raises(LimitError, match=r"1,000 arms.*whittle"):
        Joint().solve(channels(1000), 1e-4)
    with pytest.raises(LimitError, match="resolution 100000"):
        Joint(100_000).plan(paper().stacked(), [0, 1, 2])


@pytest.mark.parametrize(
    "settings", [{"resolution": 0}, {"resolution": 2.5}, {"effort": -1}, {"effort": "much"}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Joint(**settings)


def test_solving_twice_gives_the_same_answer():
    first, second = (Joint().solve(fatigue(), 1e-6) for _ in range(2))
    jax.tree.map(np.testing.assert_array_equal, first, second)
