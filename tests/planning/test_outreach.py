from dataclasses import replace

import numpy as np
import pytest

import tseetc
from tseetc import InputError, load_problem
from tseetc.agents.oracle import Oracle
from tseetc.model.objective import pull_gains
from tseetc.planning.myopic import Myopic


def index_by_bisection(arm, state):
    """The subsidy at which resting is as good as pulling, by value iteration on the two seen states."""
    low, high = -20.0, 20.0
    for _ in range(40):
        subsidy, values = (low + high) / 2, np.zeros(2)
        for _ in range(400):
            rest, pull = subsidy + arm.transition @ values, arm.after_pull @ values
            values = np.arange(2) + np.maximum(rest, pull)
            values -= values[0]
        low, high = (subsidy, high) if pull[state] > rest[state] else (low, subsidy)
    return low


@pytest.mark.parametrize("cohort", "ab")
def test_the_index_of_seen_states_is_the_subsidy_that_makes_a_call_a_matter_of_indifference(cohort):
    problem = load_problem(f"outreach:cohort={cohort},arms=4,seen=true")
    solved = tseetc.solve(replace(problem, rewards=(3, 5)))
    for number, arm in enumerate(problem.arms):
        for state in 0, 1:
            assert solved.index(number, np.eye(2)[state]) == pytest.approx(
                2 * index_by_bisection(arm, state), abs=1e-5
            )


@pytest.mark.slow
def test_the_bounds_of_three_hidden_arms_hold_what_the_policy_earns():
    problem = load_problem("outreach:arms=3")
    solved = tseetc.solve(problem)
    assert solved.planner == "joint" and not solved.lower_is_simulated and solved.gap < 1e-3
    results = tseetc.run(problem, Oracle(policy=solved.policy), 20_000, 10, workers=1)
    score = results.score("oracle")  # of the rewards themselves, which no planner has a hand in
    assert (
        solved.gain_lower - 4 * score.mean_reward_se
        < score.mean_reward
        < solved.gain_upper + 4 * score.mean_reward_se
    )
    assert tseetc.solve(problem, "whittle", steps=1000).gain_upper >= solved.gain_lower > solved.best_fixed


def test_the_gain_of_a_call_is_the_well_steps_that_it_adds():
    (arm,) = load_problem("outreach:arms=1").arms
    added = sum(
        (arm.after_pull - arm.transition) @ np.linalg.matrix_power(arm.transition, steps)[:, 1]
        for steps in range(200)
    )
    np.testing.assert_allclose(pull_gains(arm, [0, 1], "all"), added, rtol=5e-3)


@pytest.mark.parametrize("seen", [False, True])
def test_calls_help_and_the_index_helps_most(seen):
    problem = load_problem(f"outreach:arms=20,seen={seen}")
    results = tseetc.run(problem, ["no-calls", "random", "round-robin", "oracle"], 500, 8, workers=1)
    nothing, random, in_turn, oracle = map(results.score, results.agents)
    at_rest = sum(
        arm.transition[0, 1] / (arm.transition[0, 1] + arm.transition[1, 0]) for arm in problem.arms
    )
    assert abs(nothing.mean_reward - at_rest) < 4.5 * nothing.mean_reward_se
    assert (
        oracle.regret < min(random.regret, in_turn.regret)
        and max(random.regret, in_turn.regret) < nothing.regret
    )
    assert all(
        abs(each.regret - each.realized_regret) <= 4.5 * each.realized_regret_se for each in (nothing, oracle)
    )
    assert oracle.regret > -4 * oracle.regret_se


@pytest.mark.slow
@pytest.mark.parametrize(("seen", "least"), [(False, 0.2), (True, 0.6)])
def test_the_default_agent_wins_a_share_of_what_knowing_everyone_would(seen, least):
    agents = ["random", "bayes-ucb", "oracle"]
    results = tseetc.run(f"outreach:seen={seen}", agents, runs=4, workers=1)
    random, ours, oracle = (results.score(agent).regret for agent in agents)
    assert (random - ours) / (random - oracle) > least


def test_the_objective_all_is_refused_where_pulls_change_nothing():
    for attempt in (
        lambda: tseetc.solve("paper", objective="all"),
        lambda: tseetc.run("outreach:arms=3", "thompson", 10, 1, model=tseetc.Model()),
        lambda: tseetc.Session(tseetc.Model(rewards=[0, 1]), ["a", "b"], objective="all"),
    ):
        with pytest.raises(InputError, match="every choice would earn the same"):
            attempt()


class Own(tseetc.Planner):
    def plan(self, arms, rewards, pulls=1):
        return Myopic().plan(arms, rewards, pulls)


def test_a_planner_that_knows_only_pulled_rewards_is_refused():
    with pytest.raises(InputError, match="must take the argument rules"):
        tseetc.solve("outreach:arms=3", Own())


def test_a_problem_file_names_its_objective(tmp_path):
    arm = "[[arms]]\ntransition = [[0.9, 0.1], [0.3, 0.7]]\nemission = [[1, 0], [0, 1]]\n"
    arm += "transition_when_pulled = [[0.2, 0.8], [0.1, 0.9]]\n"
    (tmp_path / "calls.toml").write_text('rewards = [0, 1]\nobjective = "all"\nseen = true\n' + 2 * arm)
    assert load_problem(tmp_path / "calls.toml").rules == ("all", True)
