"""Each simple baseline replays against a plain rendering of its source, which says what it may pull."""

import math
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc import InputError, LimitError, Model
from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
from tseetc.baselines.epsilon_greedy import EpsilonGreedy
from tseetc.baselines.q_learning import QLearning
from tseetc.baselines.rucb import RUCB
from tseetc.baselines.sliding_window_ucb import SlidingWindowUCB
from tseetc.compiling import in_float64
from tseetc.online.session import Session
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains, Recording

MODEL = Model(rewards=[-10, 10, 20])
UNIT = [0, 2 / 3, 1]
ARMS, STEPS = 3, 400


def played(agent, pulls=1, seed=0):
    """The pulls of each step, as a dictionary from arm to outcome."""
    table = np.random.default_rng(seed).integers(3, size=(STEPS, ARMS))
    trace = play(agent, Task(MODEL, ARMS, pulls, STEPS, seed), Recording(table))
    return [dict(zip(*step, strict=True)) for step in zip(trace.arms, trace.outcomes, strict=True)]


def is_best(pulled, scores):
    others = [score for arm, score in enumerate(scores) if arm not in pulled]
    return min(scores[arm] for arm in pulled) >= max(others) - 1e-9


def bounds(steps, allowance):
    seen = [[UNIT[step[arm]] for step in steps if arm in step] for arm in range(ARMS)]
    return [fmean(own) + math.sqrt(allowance / len(own)) if own else math.inf for own in seen]


def follows_the_window(steps, window, confidence):
    return all(
        is_best(step, bounds(steps[:time][-window:], confidence * math.log(min(max(time, 1), window))))
        for time, step in enumerate(steps)
    )


def follows_rucb(steps, exploration, confidence):
    pulls, time, explorations, exploitations = len(steps[0]), 0, 0, 0
    while time < len(steps):
        if (4**explorations - 1) / 3 > exploration * math.log(time + 1):
            epoch = steps[time : time + 2 * 4**exploitations]
            indices = bounds(steps[:time], confidence * math.log(time + 1))
            if not is_best(epoch[0], indices) or any(step.keys() != epoch[0].keys() for step in epoch):
                return False
            exploitations += 1
        else:
            epoch = steps[time : time + math.ceil(ARMS / pulls) * 4**explorations]
            if any(at // 4**explorations * pulls not in step for at, step in enumerate(epoch)):
                return False
            explorations += 1
        time += len(epoch)
    return True


def follows_q_learning(steps, memory, discount, decay):
    values, visits = defaultdict(lambda: [1 / (1 - discount)] * ARMS), Counter()
    situation = ((0, 0),) * memory
    for step in steps:
        if not is_best(step, values[situation]):
            return False
        [(arm, outcome)] = step.items()
        following = (*situation[1:], (arm, outcome))
        visits[situation, arm] += 1
        surprise = UNIT[outcome] + discount * max(values[following]) - values[situation][arm]
        values[situation][arm] += surprise / visits[situation, arm] ** decay
        situation = following
    return True


@pytest.mark.parametrize("pulls", [1, 2])
def test_greedy_pulls_the_best_means(pulls):
    steps = played(EpsilonGreedy(0), pulls)
    assert follows_the_window(steps, STEPS, 0)
    assert not follows_the_window(played(EpsilonGreedy(0.1), pulls), STEPS, 0)


def test_epsilon_greedy_strays_at_its_rate():
    steps, epsilon = 30_000, 0.03
    trace = play(
        EpsilonGreedy(epsilon), Task(MODEL, ARMS, 1, steps), Recording(np.tile([0, 2, 1], (steps, 1)))
    )
    expected = steps * epsilon / ARMS
    assert np.all(np.abs(np.bincount(trace.arms[:, 0])[[0, 2]] - expected) < 4 * math.sqrt(expected))


@pytest.mark.parametrize(("window", "pulls"), [(1, 1), (25, 1), (25, 2)])
def test_sliding_window_ucb_follows_its_index(window, pulls):
    steps = played(SlidingWindowUCB(window, 0.3), pulls)
    assert follows_the_window(steps, window, 0.3)
    assert not follows_the_window(steps, window + 1, 0.3)


@pytest.mark.parametrize("pulls", [1, 2])
@given(exploration=st.floats(0, 6), confidence=st.floats(0, 2), seed=st.integers(0, 99))
def test_rucb_follows_its_epochs_and_index(pulls, exploration, confidence, seed):
    steps = played(RUCB(exploration, confidence), pulls, seed)
    assert follows_rucb(steps, exploration, confidence)


def test_the_rendering_of_rucb_tells_settings_apart():
    steps = played(RUCB(2, 0))
    assert not follows_rucb(steps, 6, 0)
    assert not follows_rucb(steps, 2, 100)


@pytest.mark.parametrize("memory", [1, 2])
def test_q_learning_follows_its_update(memory):
    steps = played(QLearning(memory, epsilon=0, discount=0.7, decay=0.6))
    assert follows_q_learning(steps, memory, 0.7, 0.6)
    assert not follows_q_learning(steps, memory, 0.7, 1.0)


def test_q_learning_learns_to_stay_after_a_one_and_switch_after_a_zero():
    problem, steps = load_problem("channels:arms=2,up=0.1,stay=0.9,noise=0"), 60_000
    trace = play(
        QLearning(1, epsilon=0.02), Task(problem.model, 2, 1, steps), HiddenChains.of(problem.stacked(), 0, 0)
    )
    stays, strays = trace.arms[1:] == trace.arms[:-1], steps / 2 * 0.01
    assert abs((stays != trace.outcomes[:-1])[-steps // 2 :].sum() - strays) < 4 * math.sqrt(strays)


@pytest.mark.parametrize("agent", [EpsilonGreedy(), SlidingWindowUCB(25)])
def test_recalling_from_histories_equals_observing_step_by_step(agent):
    task, table = Task(MODEL, ARMS, 1, 60), np.random.default_rng(0).integers(3, size=(60, ARMS))
    trace, mind = play(agent, task, Recording(table)), agent.init(task)
    state = mind.state
    for time in range(70):
        outcomes = (
            np.where(np.arange(ARMS) == trace.arms[time], table[time], -1) if time < 60 else np.full(3, -1)
        )
        state = in_float64(agent.observe)(mind.plan, state, time, outcomes)
    np.testing.assert_equal(agent.recall(task, mind, trace.histories(ARMS), 70).state, state)


@pytest.mark.parametrize(
    "agent", ["epsilon-greedy", "sw-ucb", "rucb:exploration=1", "q-learning", "seeu:block=4,commit=30"]
)
def test_a_session_finds_the_best_arm_after_an_arm_is_added_and_it_is_reloaded(agent, tmp_path):
    session, pays = Session(MODEL, arms=["a", "b"], agent=agent), {"a": -10, "b": -10, "c": 20}
    pulled = []
    for time in range(400):
        if time == 5:
            session.add_arm("c")
            session.save(tmp_path / "session.json")
            session = Session.load(tmp_path / "session.json")
        pulled.append(session.ask())
        session.tell(pulled[-1], pays[pulled[-1]])
    assert pulled[200:].count("c") > 150
    session.skip(10**9)
    assert session.ask() in pays


def test_what_q_learning_cannot_hold_is_refused():
    with pytest.raises(InputError, match="one arm a step, not 2"):
        QLearning().check(Task(MODEL, 4, pulls=2))
    with pytest.raises(LimitError, match="memory=9 and 4 arms"):
        QLearning(memory=9).check(Task(MODEL, 4))
    with pytest.raises(LimitError, match="window is 1,000,000,000"):
        SlidingWindowUCB(10**9).check(Task(MODEL, 4))


@pytest.mark.parametrize(
    "setting",
    [
        "epsilon-greedy:epsilon=1.5",
        "sw-ucb:window=0",
        "sw-ucb:confidence=high",
        "rucb:exploration=-1",
        "q-learning:discount=1",
        "seeu:block=2",
        "seeu:optimism=1e999",
    ],
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(InputError, match=setting.split(":")[1].split("=")[0]):
        as_agent(setting)
