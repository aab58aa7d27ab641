import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tseetc import InputError
from tseetc.agents.base import Task
from tseetc.baselines.random import Random
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.gymnasium_env import RestlessBanditEnv
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains, true_arms

PROBLEMS = [("paper", 1), ("bayes:arms=4", 2), ("fatigue", 1)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("problem", "pulls"), PROBLEMS)
def test_passes_gymnasiums_checker(problem, pulls):
    check_env(gymnasium.make("RestlessBandit-v0", problem=problem, pulls=pulls).unwrapped)


@pytest.mark.parametrize(("name", "pulls"), PROBLEMS)
def test_episodes_are_the_simulators_runs_and_show_only_the_pulled_arms(name, pulls):
    problem, env = load_problem(name, pulls), RestlessBanditEnv(name, 60, pulls)
    for run in range(2):
        env.reset(seed=None if run else 7)
        task = Task(problem.model, problem.arm_count, pulls, 60, 7, run)
        trace = play(Random(), task, HiddenChains.of(true_arms(problem, 7, run), 7, run))
        for time, (arms, outcomes) in enumerate(zip(trace.arms, trace.outcomes, strict=True)):
            expected = np.zeros(problem.arm_count, int)
            expected[arms] = outcomes + 1
            observation, reward, *rest = env.step(arms if pulls > 1 else arms[0])
            assert observation.tolist() == expected.tolist()
            assert reward == sum(problem.rewards[outcome] for outcome in outcomes)
            assert rest == [False, time == 59, {}]


def test_an_arm_named_twice_is_pulled_once():
    env = RestlessBanditEnv("bayes:arms=3", pulls=2)
    env.reset()
    observation, reward, *_ = env.step([1, 1])
    assert np.flatnonzero(observation).tolist() == [1]
    assert reward == env.rewards[observation[1] - 1]


def test_bad_steps_are_refused():
    env = RestlessBanditEnv(horizon=1)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    for action in (-1, 2, 0.5, "left"):
        with pytest.raises(InputError, match="is not in Discrete"):
            env.step(action)
    env.step(0)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
