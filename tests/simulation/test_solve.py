from typing import NamedTuple

import numpy as np
import pytest
from planning_problems import CLEAR, COIN, FLIP, NOISY, REFERENCE_GAINS, STILL, arm, problem

from tseetc.agents.names import as_agent
from tseetc.errors import InputError
from tseetc.model.settings import Model
from tseetc.planning.base import Planner
from tseetc.problems.catalogue import channels, fatigue
from tseetc.simulation.earnings import earnings
from tseetc.simulation.regret import simulate
from tseetc.simulation.solve import solve

ERRORS = 5  # Of Student's t with nine degrees of freedom, this leaves 0.04% on each side.


def within_bounds(solved, earned):
    margin = ERRORS * earned.error + 1e-9
    return solved.gain_lower - margin <= earned.mean <= solved.gain_upper + margin


@pytest.mark.parametrize("name", REFERENCE_GAINS)
def test_the_policy_earns_what_the_bounds_say(name):
    # One resolution for all, so that they share their compiled code.
    solved = solve(REFERENCE_GAINS[name][0], "joint:resolution=96", steps=10_000)
    assert solved.converged
    assert not solved.lower_is_simulated
    assert within_bounds(solved, solved.simulated)
    assert solved.simulated.error < 2e-5 * np.ptp(solved.problem.rewards)


def test_the_myopic_rule_does_not():
    solved = solve(REFERENCE_GAINS["sticky and fleeting"][0], steps=10_000)
    assert not within_bounds(solved, solved.myopic)
    assert solved.best_fixed < solved.myopic.mean < solved.gain_lower


def test_with_action_dependent_transitions_the_bounds_contain_the_simulated_reward():
    solved = solve("fatigue", steps=20_000)
    assert solved.converged
    assert within_bounds(solved, solved.simulated)
    assert within_bounds(solved, earnings(solved.problem, solved.policy, None, 20_000, seed=1))
    assert not within_bounds(solved, solved.myopic)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [problem(arm(FLIP, NOISY), arm(FLIP, NOISY)), problem(arm(STILL, NOISY), COIN)]
)
def test_the_policy_finds_out_which_long_run_it_is_in(case):
    """Each run earns 0.5 or 0.8, as its start decides."""
    solved = solve(case)
    means = np.array([earnings(case, solved.policy, None, 1000, seed).mean for seed in range(40)])
    assert abs(means.mean() - 0.65) < 4 * means.std() / np.sqrt(len(means))


def test_arms_of_different_sizes_and_several_pulls():
    three = arm([[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]], [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]])
    solved = solve(problem(three, *channels(1, 0.2, 0.8).arms, COIN), pulls=2, tolerance=1e-3, steps=5000)
    assert solved.converged
    assert within_bounds(solved, solved.simulated)
    assert solved.choose([[0, 0.3, 0.7], [0.8, 0.2], [1]]) == [0, 2]
    assert "outside the theorem" in solved.notes[-1]


def test_the_index_policy_on_a_hundred_arms_is_within_two_percent_of_its_bound():
    solved = solve("channels:arms=100", "whittle:resolution=64", pulls=10, steps=1000)
    assert solved.lower_is_simulated
    assert solved.indexable.all()
    assert solved.gain_lower < solved.simulated.mean < solved.gain_upper < solved.gain_lower + 0.02 * 10
    assert solved.best_fixed < solved.gain_upper - 0.02 * 10


def test_bounds_that_do_not_meet_are_reported():
    solved = solve(channels(2, 0.01, 0.99, noise=0.2), "joint:effort=0.001")
    assert solved.gap > 1e-4
    assert not solved.converged
    assert "not converged" in repr(solved)
    assert "did not meet" in solved.notes[0]


def test_an_arm_that_is_not_indexable_is_named():
    prior = Model(3, [0, 1], action_dependent=True).prior
    drawn = prior.sample(np.random.default_rng(0), 100)
    solved = solve(problem(*map(drawn.pick, range(100))), "whittle:resolution=6", steps=100)
    first = np.flatnonzero(~solved.indexable)[0] + 1
    assert any(f"check of indexability: {first}" in note for note in solved.notes)


def test_runs_too_short_for_the_arms_memory_are_flagged():
    notes = solve(channels(2, 1e-3, 1 - 1e-3), "joint:resolution=4", steps=1000).notes
    assert any("about 500 steps" in note for note in notes)


def test_the_index_is_in_the_users_unit():
    solved = solve(problem(*channels(2, 0.2, 0.8).arms, rewards=(-10, 10)))
    assert solved.index(1, [0.4, 0.6]) == pytest.approx(-10 + 20 * 0.75, abs=1e-4)
    with pytest.raises(InputError, match="each of its 2 states"):
        solved.index(0, [1])
    with pytest.raises(InputError, match="each of the 2 arms"):
        solved.choose([[0.5, 0.5]])


def test_a_single_reward_value():
    solved = solve(problem(*[arm(CLEAR, [[1], [1]])] * 2, rewards=[3]))
    assert (solved.gain_lower, solved.gain_upper, solved.converged) == (3, 3, True)


def test_a_users_planner_gets_both_bounds():
    class Favourite(NamedTuple):
        taste: np.ndarray

        def scores(self, beliefs, bonus):
            return self.taste + bonus

    class First(Planner):
        def plan(self, arms, rewards, pulls=1):
            return Favourite(-np.arange(len(arms.initial)))

    solved = solve(channels(2, 0.2, 0.8), First(), steps=5000)
    assert solved.planner == "first"
    assert abs(solved.simulated.mean - 0.5) < ERRORS * solved.simulated.error
    assert solved.gain_lower == pytest.approx(0.5)
    assert solved.gain_upper > 0.65


@pytest.mark.parametrize("setting", [{"tolerance": 0}, {"steps": 1}, {"seed": -1}, {"pulls": 0}])
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        solve("paper", **setting)


@pytest.mark.slow
def test_on_fatigue_only_the_right_model_has_sublinear_regret():
    def regret(action_dependent):
        model, times = Model(action_dependent=action_dependent), np.array([2500, 10_000])
        runs = [
            simulate(fatigue(), as_agent("thompson"), horizon=10_000, model=model, run=run, times=times)
            for run in range(4)
        ]
        return np.mean([run.regret for run in runs], 0)

    right, plain = regret(True), regret(False)
    assert right[1] < 2.5 * right[0]
    assert plain[1] > 3 * plain[0]
    assert plain[1] > 5 * right[1]
