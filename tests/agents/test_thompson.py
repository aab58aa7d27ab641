from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc import Arm, History, Model, Problem
from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
from tseetc.agents.optimism import hopeful, promise
from tseetc.agents.thompson import Thompson
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.regret import simulate

COIN = Model(2, [0, 1])
PAPER = load_problem("paper")


def coin(chance):
    return Arm([[1.0]], [[1 - chance, chance]], None)


def regrets(problem, agent, times, runs, model=None):
    return np.array([
        simulate(problem, as_agent(agent), horizon=times[-1], run=run, times=times, model=model).regret
        for run in range(runs)
    ])  # fmt: skip


def clearly_below(ours, theirs):
    return (theirs - ours).mean() > 4 * (theirs - ours).std(ddof=1) / np.sqrt(len(ours))


@dataclass(frozen=True)
class Watched(Thompson):
    """Keeps the time and the pulls of each arm at the start of each episode."""

    starts: list = field(default_factory=list)

    def learn(self, rngs, task, mind, histories):
        self.starts.append([history.size for history in histories])
        return super().learn(rngs, task, mind, histories)


def test_promise_is_the_mean_reward_plus_half_the_spread_of_the_forecast():
    channel = Arm(np.array([[0.9, 0.1], [0.1, 0.9]]), np.eye(2), np.full(2, 0.5))
    assert promise(channel, np.array([0.0, 10.0])) == pytest.approx(5 + 4 / 2)
    assert promise(channel._replace(transition=np.full((2, 2), 0.5)), np.array([0.0, 10.0])) == pytest.approx(
        5
    )


@given(st.integers(0, 2**32), st.integers(1, 4), st.booleans(), st.sampled_from([[3], [0, 1], [-10, 10, 20]]))
def test_longer_odds_give_a_more_promising_arm_that_is_still_an_arm(seed, states, dependent, rewards):
    model = Model(states, rewards, action_dependent=dependent)
    candidates = model.prior.sample(np.random.default_rng(seed), 256)
    arms = [hopeful(candidates, model.reward_values, odds) for odds in (1, 3, 100, 1e4, 1e15)]
    promises = [promise(arm, model.reward_values) for arm in arms]
    assert promises[0] == pytest.approx(np.sort(promise(candidates, model.reward_values))[128])
    assert np.all(np.diff(promises) >= -1e-9)
    assert all(arm.emission.min() >= 0 and np.allclose(arm.emission.sum(1), 1) for arm in arms)


def test_an_arm_written_off_after_bad_luck_is_tried_again_which_plain_draws_seldom_do():
    task = Task(Model(1, [0, 1]), 2)
    seen = [History.of(range(7), [0] * 7), History.of(range(7, 50_007), [0, 1] * 25_000)]

    def tries(agent):
        minds = (agent.replan(replace(task, seed=seed), agent.init(task), seen, 50_007) for seed in range(10))
        return sum(mind.plan.arms.emission[:, 0, 1].argmax() == 0 for mind in minds)

    assert tries(Thompson(planner="myopic")) >= 7
    assert tries(Thompson(planner="myopic", optimism=0)) <= 1


def test_episodes_are_few_and_a_poor_arm_is_tried_in_small_doses():
    agent = Watched(planner="myopic")
    simulate(Problem([0, 1], [coin(0.3), coin(0.7)]), agent, horizon=20_000)
    starts = np.array(agent.starts)
    assert len(starts) < 100
    assert np.all(np.diff(starts.sum(1)) <= 4 + 0.1 * starts.sum(1)[:-1])
    assert np.diff(starts[:, 0]).max() < 40


def test_episodes_follow_the_pulls_and_not_the_clock():
    agent, task = Thompson(), Task(COIN, 2)
    mind = agent.replan(task, agent.init(task), [History.of([0, 1], [1, 0]), History.of()], 10**9)
    assert mind.plan.schedule.end < 10**9 + 10


def test_a_new_arm_changes_no_other_posterior():
    agent, two, three = Thompson(), Task(COIN, 2), Task(COIN, 3)
    seen = [History.of(range(40), [0, 0, 1, 1] * 10), History.of([41], [1])]
    before = agent.replan(two, agent.init(two), seen, 42)
    assert all(
        ours is theirs for ours, theirs in zip(agent.widen(three, before).memory, before.memory, strict=False)
    )
    after = agent.replan(three, agent.init(three), [*seen, History.of()], 42)
    for ours, theirs in zip(after.memory[:2], before.memory, strict=True):
        assert np.array_equal(ours.arms.emission, theirs.arms.emission)


@pytest.mark.parametrize("agent", ["thompson:backend=slides", "tseetc:backend=slides"])
def test_the_printed_algorithm_1_serves_as_a_backend(agent):
    problem = Problem([0, 1], [coin(0.2), coin(0.8)])
    ours, random = (regrets(problem, each, [1000], 4, COIN) for each in (f"{agent},planner=myopic", "random"))
    assert clearly_below(ours, random)


@pytest.mark.parametrize("agent", ["thompson", "thompson:pool=true", "tseetc:pool=true,explore=6"])
def test_several_pulls_a_step_beat_random_ones(agent):
    problem = load_problem("channels:arms=3,up=0.1,stay=0.9", pulls=2)
    assert clearly_below(regrets(problem, agent, [600], 3), regrets(problem, "random", [600], 3))


@pytest.mark.slow
def test_pooling_learns_equal_arms_sooner():
    problem = load_problem("channels:arms=8,up=0.1,stay=0.9,noise=0.05", pulls=2)
    assert clearly_below(
        regrets(problem, "thompson:pool=true", [1000], 12), regrets(problem, "thompson", [1000], 12)
    )


@pytest.mark.slow
def test_on_fatigue_the_right_model_has_sublinear_regret_and_the_plain_one_far_more():
    fatigue, times = load_problem("fatigue"), [2000, 20_000]
    right = regrets(fatigue, "thompson", times, 60, replace(fatigue.model, action_dependent=True))
    plain = regrets(fatigue, "thompson", times, 10, replace(fatigue.model, action_dependent=False))
    assert clearly_below(right[:, 1], np.sqrt(10) * right[:, 0])
    assert not clearly_below(plain[:, 1], np.sqrt(10) * plain[:, 0])
    assert clearly_below(5 * right[: len(plain), 1], plain[:, 1])


@pytest.mark.slow
def test_it_has_under_a_tenth_of_the_regret_of_tseetc_and_both_measures_of_that_agree():
    played = [simulate(PAPER, Thompson(), horizon=50_000, run=run) for run in range(20)]
    regret = np.array([run.regret[0] for run in played])
    luck = np.array([run.gain * 50_000 - run.reward[0] for run in played]) - regret
    assert clearly_below(regret, regrets(PAPER, "tseetc", [50_000], 20)[:, 0] / 10)
    assert abs(luck.mean()) < 4 * luck.std(ddof=1) / np.sqrt(20)
