import math
from collections import Counter
from datetime import date

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
from tseetc.agents.thompson import Thompson
from tseetc.errors import InputError
from tseetc.io.log import Log
from tseetc.io.reading import read_log
from tseetc.model.filtering import belief_at
from tseetc.model.observations import histories
from tseetc.model.settings import Model
from tseetc.online.session import Session
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import Recording

MODEL = Model(rewards=[0, 1])


class StayAfterAWin:
    def reset(self, task, rng):
        self.arms, self.arm = task.arms, int(rng.integers(task.arms))

    def choose(self, time):
        return self.arm

    def observe(self, time, arm, reward):
        self.arm = arm if reward > 0 else (arm + 1) % self.arms


def sticky_outcomes(steps, arms, rewards=2):
    rng = np.random.default_rng(0)
    return np.cumsum(rng.random((steps, arms)) < 0.2, axis=0) % rewards


def content(session):
    log = session.log
    return {arm: dict(zip(*(part.tolist() for part in log.observed(arm)), strict=True)) for arm in log.arms}


@pytest.mark.parametrize(
    ("agent", "arms", "pulls", "action_dependent"),
    [
        ("bayes-ucb", 2, 1, False),
        ("bayes-ucb:pool=true", 3, 2, True),
        ("beta-ts", 2, 1, False),
        ("thompson", 2, 1, False),
        ("thompson:pool=true", 3, 2, True),
        ("tseetc:explore=4", 2, 1, False),
        ("sw-ucb", 2, 1, False),
        ("rucb", 2, 1, False),
        ("random", 7, 5, False),
        (StayAfterAWin(), 2, 1, False),
    ],
)
def test_a_session_decides_as_the_simulator_does(agent, arms, pulls, action_dependent):
    model, table = Model(rewards=[-10, 20], action_dependent=action_dependent), sticky_outcomes(150, arms)

    def simulated(seed):
        trace = play(as_agent(agent), Task(model, arms, pulls, len(table), seed), Recording(table))
        return list(map(set, trace.arms.tolist()))

    session, decided = Session(model, range(arms), agent=agent, pulls=pulls, seed=3, horizon=len(table)), []
    for outcomes in table:
        decided.append({int(arm) for arm in np.atleast_1d(session.ask())})
        for arm in decided[-1]:
            session.tell(arm, model.rewards[outcomes[arm]])
    assert decided == simulated(3)
    assert agent == "rucb" or any(decided != simulated(seed) for seed in (4, 5, 6))


def test_even_the_shortest_log_is_learned_from():
    session = Session(MODEL, log=Log.from_arrays([0, 0], [0, 1], ["a", "b"]))
    scores = session.explain()
    assert scores["a"].expected < scores["b"].expected


def test_a_session_learns_which_arm_pays():
    session, pulled = Session(MODEL, ["poor", "rich"]), []
    for _ in range(120):
        pulled.append(session.ask())
        session.tell(pulled[-1], pulled[-1] == "rich")
    assert pulled[60:].count("rich") > 50


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"arm": "a", "reward": 7}, "reward 7 is not one of 0, 1, 2"),
        ({"arm": "a", "reward": 7, "time": 50}, "reward 7"),
        ({"arm": "z", "reward": 1}, "no arm 'z'"),
        ({"arm": "a", "reward": "1"}, "must be a number"),
        ({"arm": "a"}, "either a reward or a measurement"),
        ({"arm": "a", "measurement": 3}, "needs bins"),
        ({"arm": "a", "reward": 1, "time": 1}, "already has a result at time 1"),
        ({"arm": "a", "reward": 1, "time": -1}, "before the start"),
        ({"arm": "a", "reward": 1, "time": "noon"}, "not a number"),
    ],
)
def test_a_declared_reward_is_taken_and_a_rejected_report_changes_nothing(tmp_path, report, message):
    session = Session(Model(rewards=[0, 1, 2]), ["a", "b"], log=Log.from_arrays([0, 1, 2], [0, 0, 2], "a"))
    session.tell("a", 1)
    session.ask()
    session.save(tmp_path / "before")
    with pytest.raises(InputError, match=message):
        session.tell(**report)
    session.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert content(session)["a"] == {0: 0, 1: 0, 2: 2, 3: 1}


@given(
    st.dictionaries(st.tuples(st.sampled_from("ab"), st.integers(0, 12) | st.just(10**9)), st.integers(0, 1)),
    st.booleans(),
)
def test_results_in_any_order_leave_the_beliefs_of_the_sorted_log(results, asking):
    session = Session(MODEL, ["a", "b"], agent="thompson")
    for (arm, time), reward in results.items():
        session.tell(arm, reward, time)
        if asking:
            session.ask()
    session.ask()
    assert {
        (arm, time): reward for arm, seen in content(session).items() for time, reward in seen.items()
    } == results
    assert session.time == max((time for _, time in results), default=-1) + 1
    mind = session._live.mind
    for arm, history in enumerate(histories(session.log, MODEL).values()):
        np.testing.assert_allclose(
            mind.state[arm], belief_at(mind.plan.arms.pick(arm), history, session.time)
        )


@pytest.mark.parametrize(
    "agent",
    ["bayes-ucb", "thompson", "discounted-ts", "stay", "sw-ucb", "epsilon-greedy", "rucb", StayAfterAWin()],
)
def test_every_kind_of_agent_takes_a_log_late_results_and_new_arms(agent):
    log = Log.from_arrays(range(2, 62), [0] * 30 + [1] * 30, ["a"] * 30 + ["b"] * 30)
    session = Session(log=log, agent=agent)
    assert session.ask() == "b" or agent == "rucb"  # which explores by the clock
    session.tell("b", 1, time=0)
    session.add_arm("c")
    session.skip(10**9)
    assert session.ask(["c"]) == "c"
    assert (session.time, session.log.size) == (62 + 10**9, 61)


def test_an_agent_that_cannot_recall_is_shown_the_log_step_by_step():
    told = Session(MODEL, ["a", "b"], agent="q-learning")
    for step, outcomes in enumerate(sticky_outcomes(30, 2)):
        told.tell("ab"[step % 3 == 0], outcomes[0])
    states = [session._live.mind.state for session in (told, Session(log=told.log, agent="q-learning"))]
    np.testing.assert_equal(*jax.tree.map(np.asarray, states))


def test_a_step_with_several_pulls_ends_when_full_or_skipped():
    session = Session(MODEL, ["a", "b", "c"], agent="random", pulls=2)
    session.tell("a", 1)
    with pytest.raises(InputError, match="already has a result at time 0"):
        session.tell("a", 0)
    session.tell("c", math.nan)
    session.tell("b", 0)
    assert session.time == 1
    session.skip(3)
    assert (session.time, content(session)) == (4, {"a": {0: 1}, "b": {1: 0}, "c": {}})


def test_a_session_keeps_the_logs_clock_and_bins():
    columns = {"time": ["2024-01-30", "2024-01-31"], "arm": ["a", "b"], "reward": [0.0, 7.5]}
    session = Session(log=read_log(columns, bins=[0, 5], values=[0, 1, 2]), agent="random")
    assert session.time == date(2024, 2, 1)
    session.tell("a", measurement=5)
    session.ask(time="2024-02-10")
    session.tell("b", 0, time=date(2024, 2, 2))
    assert (session.time, content(session)) == (date(2024, 2, 10), {"a": {0: 0, 2: 1}, "b": {1: 2, 3: 0}})
    assert session.log.bins == (0, 5)
    with pytest.raises(InputError, match="is past"):
        session.ask(time="2024-02-09")


def test_a_new_arm_leaves_the_other_posteriors_unchanged():
    log = Log.from_arrays(range(40), sticky_outcomes(40, 1)[:, 0], list("ab" * 20))
    session, backend = Session(log=log, agent="thompson"), Thompson().inference

    def draws():
        session.ask()
        posteriors = session._live.mind.memory
        return [backend.sample(np.random.default_rng(0), each, 50).emission for each in posteriors]

    before = draws()
    session.add_arm("c")
    after = draws()
    np.testing.assert_array_equal(before, after[:2])
    assert not np.array_equal(after[0], after[2])
    with pytest.raises(InputError, match="'c' is listed more than once"):
        session.add_arm("c")


def test_equal_arms_are_chosen_equally_often_among_the_available():
    seeds, chosen = 200, Counter()
    for seed in range(seeds):
        session = Session(MODEL, ["a", "b", "c"], seed=seed)
        session.available = ["b", "c"]
        chosen[session.ask()] += 1
    assert set(chosen) == {"b", "c"}
    assert abs(chosen["b"] - seeds / 2) < 3.5 * math.sqrt(seeds / 4)
    with pytest.raises(InputError, match="Cannot pull 3 a step with 2 available"):
        Session(MODEL, ["a", "b", "c"], agent="random", pulls=3).ask(["b", "c"])


def test_availability_for_one_question_does_not_last():
    session = Session(MODEL, ["a", "b"])
    first = session.ask()
    other = {"a": "b", "b": "a"}[first]
    assert (session.ask([other]), session.ask()) == (other, first)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": MODEL}, "no arms"),
        ({"arms": ["a"]}, "reward values"),
        ({"model": MODEL, "arms": "ab"}, "list of names"),
        ({"model": MODEL, "arms": ["a"], "pulls": 2}, "Cannot pull 2"),
        ({"model": MODEL, "arms": ["a"], "seed": -1}, "seed"),
        ({"model": MODEL, "arms": ["a"], "agent": "oracle"}, "only in simulations"),
        ({"arms": ["a"], "log": Log.from_arrays([0, 1], [1, 0], "b")}, "the list lacks: b"),
        ({"log": "probes.csv"}, "read_log"),
    ],
)
def test_a_session_that_cannot_work_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Session(**arguments)


def test_repeats_in_an_open_step_are_refused_and_not_dropped():
    rows = {"time": [0, 1, 1], "arm": list("baa"), "reward": [1, 1, 0], "called": ["1", "", ""]}
    with pytest.raises(InputError, match="'a' has 2 rows in the last step"):
        Session(log=read_log(rows, action="called", repeats=True))
