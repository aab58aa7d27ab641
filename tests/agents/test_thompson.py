from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy import stats

from tseetc import Arm, History, Model, Problem
from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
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


def test_an_episode_plans_for_one_draw_from_the_posterior():
    agent, task = Thompson(backend="exact", planner="myopic"), Task(Model(1, [0, 1]), 1)
    start, seen = agent.init(task), [History.of(range(4), [1, 1, 1, 0])]
    drawn = [agent.replan(replace(task, seed=seed), start, seen, 9).plan.arms.emission for seed in range(200)]
    assert stats.kstest(np.array(drawn)[:, 0, 0, 1], stats.beta(4, 2).cdf).pvalue > 0.001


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    ["bayes-ucb", "bayes-ucb:pool=true", "thompson", "thompson:pool=true", "tseetc:pool=true,explore=6"],
)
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
    right = regrets(fatigue, "bayes-ucb", times, 30, replace(fatigue.model, action_dependent=True))
    plain = regrets(fatigue, "bayes-ucb", times, 10, replace(fatigue.model, action_dependent=False))
    assert clearly_below(right[:, 1], np.sqrt(10) * right[:, 0])
    assert not clearly_below(plain[:, 1], np.sqrt(10) * plain[:, 0])
    assert clearly_below(5 * right[: len(plain), 1], plain[:, 1])


@pytest.mark.slow
def test_bayes_ucb_has_under_a_twentieth_of_the_regret_of_tseetc_and_both_measures_of_that_agree():
    played = [simulate(PAPER, as_agent("bayes-ucb"), horizon=50_000, run=run) for run in range(20)]
    regret = np.array([run.regret[0] for run in played])
    luck = np.array([run.gain * 50_000 - run.reward[0] for run in played]) - regret
    assert clearly_below(regret, regrets(PAPER, "tseetc", [50_000], 20)[:, 0] / 20)
    assert abs(luck.mean()) < 4 * luck.std(ddof=1) / np.sqrt(20)
