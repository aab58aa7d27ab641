"""A session inside a service: looks without pulls, a wall clock, threads, and arms that come and go."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tseetc
from tseetc import SMC, BayesUCB, InputError, Model, Session
from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains

COIN = Model(rewards=[0, 1])
CALLS = Model(rewards=[0, 1], emission="state", action_dependent=True)
START = datetime(2027, 1, 4, 9, tzinfo=UTC)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["bayes-ucb", "whittle-draw", "sw-ucb"])
def test_a_session_that_is_shown_everyone_chooses_as_the_simulator_does(agent):
    problem = tseetc.load_problem("outreach:arms=6,pulls=2,seen=true")
    task = Task(problem.model, 6, 2, 30, objective="all", seen=True)
    trace = play(as_agent(agent), task, HiddenChains.of(problem.stacked(), 0, 0))
    session = Session(problem.model, range(6), agent=agent, pulls=2, objective="all")
    session._timeline.start(session._setup, session._live.record.histories, 0, seen=True)  # as if told so
    for pulled, states in zip(trace.arms, trace.of_all, strict=True):
        for arm, state in enumerate(states):
            session.observe(arm, state)
        assert session.ask() == list(map(str, pulled))
        session.tell(pulled[0], np.nan)
        session.tell(pulled[1], states[pulled[1]])
    assert session.log.size == 180 and session.log.pulled.sum() == 60


def test_an_ask_uses_what_was_seen_in_its_step_and_a_file_keeps_it(tmp_path):
    sticky = Model(rewards=[0, 1], emission="state", transition_concentration=[[9, 1], [1, 9]])
    for good, bad in "ab", "ba":
        session = Session(sticky, ["a", "b"])
        session.ask()
        session.observe(good, 1)
        session.observe(bad, 0)
        session.save(tmp_path / good)
        assert session.ask() == Session.load(tmp_path / good).ask() == good
        assert session.explain()[good].expected == pytest.approx(1)
    with pytest.raises(InputError, match="already has a result"):
        session.observe("a", 0)
    with pytest.raises(InputError, match="seen in another state"):
        session.tell("a", 1)


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 5), st.sampled_from([0, 1, np.nan]), st.booleans()),
        max_size=12,
    )
)
def test_reports_in_any_order_give_the_beliefs_of_their_history(reports):
    session = Session(Model(rewards=[0, 1], action_dependent=True), [0, 1], agent="thompson", pulls=2)
    rows = {}
    for arm, time, reward, is_pull in reports:
        if (arm, time) not in rows and (is_pull or reward == reward):
            (session.tell if is_pull else session.observe)(arm, reward, time)
            rows[arm, time] = reward, is_pull
    session.ask(time=7)
    mind = session._live.mind
    for arm in 0, 1:
        own = sorted((time, *row) for (each, time), row in rows.items() if each == arm)
        history = tseetc.History.of(*np.reshape(own, (-1, 3)).T)
        wanted = tseetc.expected_reward(mind.plan.arms.pick(arm), history, 7, [0, 1])
        assert mind.state[arm] @ mind.plan.arms.emission[arm, :, 1] == pytest.approx(wanted)
    assert session.log.size == len(rows)


def test_calls_that_showed_nothing_are_saved(tmp_path):
    session = Session(CALLS, ["a", "b"], objective="all")
    session.observe("b", 1)
    session.tell("a", np.nan)
    session.save(tmp_path / "calls")
    log = Session.load(tmp_path / "calls").log
    np.testing.assert_array_equal([log.rewards, log.pulled], [[np.nan, 1], [1, 0]])


def test_threads_lose_no_result():
    session = Session(COIN, ["a", "b", "c"])

    def serve(seed):
        rewards = np.random.default_rng(seed).integers(2, size=1500)
        for reward in rewards:
            session.tell(session.ask(), reward)
        return rewards.sum()

    with ThreadPoolExecutor(4) as threads:
        paid = sum(threads.map(serve, range(4)))
    assert (session.log.size, session.log.rewards.sum(), session.time) == (6000, paid, 6000)


@pytest.mark.parametrize("phase", [0, 0.25, 0.4, 0.495, 0.5, 0.505, 0.6, 0.9])
@pytest.mark.parametrize("start", [START, 1_800_000_000.0])
def test_a_loop_with_jitter_takes_one_step_a_round_at_any_phase(phase, start):
    session, rng = Session(COIN, ["a", "b"], agent="stay", step="1s", start=start), np.random.default_rng(0)
    for tick in range(1, 301):
        seconds = tick + phase + rng.uniform(-0.01, 0.01)
        asked, told = (
            start + (timedelta(seconds=each) if start is START else each)
            for each in (seconds, seconds + 0.004)
        )
        session.tell(session.ask(time=asked), tick % 2, told)
    assert np.diff(np.sort(session.log.times)).tolist() == [1] * 299


@pytest.mark.parametrize("step", [timedelta(seconds=1), timedelta(days=7)])
def test_it_goes_on_after_a_result_dated_a_year_ahead(step, tmp_path):
    session = Session(COIN, ["a", "b"], step=step, start=START)
    session.tell("a", 0, START)
    session.tell("b", 1, START + timedelta(days=365))
    session.save(tmp_path / "live")
    session = Session.load(tmp_path / "live")
    with pytest.warns(UserWarning, match="Tell its results again .* b: 1"):
        session.tell(session.ask(time=START + step), 1)
    assert session.time == START + 2 * step and session.log.size == 2


def test_a_leap_that_later_steps_confirm_stands():
    session = Session(COIN, ["a", "b"], agent="stay")
    session.tell("a", 1, 1000)
    session.tell("a", 1, 1001)
    with pytest.raises(InputError, match="is past"):
        session.ask(time=1)


def test_a_leap_stands_once_steps_follow_it_without_times():
    session = Session(COIN, ["a", "b"], agent="stay")
    session.tell("a", 1, 1000)
    session.tell("a", 1)
    with pytest.raises(InputError, match="is past"):
        session.ask(time=1)


@dataclass(frozen=True)
class Doubting(SMC):
    def converged(self, posterior):
        return False


def test_arms_come_and_go_and_the_others_keep_what_was_learnt():
    session = Session(COIN, ["a", "b", "c"], agent=BayesUCB(Doubting(128, 1)))
    for _ in range(60):
        arm = session.ask()
        session.tell(arm, int(arm == "c"))
    doubts, kept = session.unconverged, session._live.mind.memory[2]
    session.add_arm("d")
    session.remove_arm("a")
    assert session.unconverged == doubts > 0 and session._live.mind.memory[1] is kept
    assert session.arms == session.log.arms == ("b", "c", "d")
    assert session.ask(["b", "c"]) == "c"
    with pytest.raises(InputError, match="no arm 'a'"):
        session.tell("a", 1)


def test_the_last_arms_cannot_leave():
    session = Session(COIN, ["a", "b"], pulls=2)
    with pytest.raises(InputError, match="there are only 1"):
        session.remove_arm("a")
    assert sorted(session.ask()) == ["a", "b"]


RELEASE = threading.Event()


@dataclass(frozen=True)
class Held(SMC):
    def update(self, rng, posterior, history):
        assert RELEASE.wait(60)
        return super().update(rng, posterior, history)


def test_a_slow_refit_goes_on_in_the_background():
    session = Session(COIN, ["a"], agent=BayesUCB(Held(128, 1)), max_wait=0.2)
    for _ in range(100):
        session.tell(session.ask(), 1)
    assert session._live.mind.fits == 0
    RELEASE.set()
    session._live._thinking.result()
    session.tell(session.ask(), 1)
    assert session._live.mind.fits > 0 and session.explain()["a"].expected > 0.95


def test_whole_and_huge_rewards_of_a_distribution_stay_as_they_are(tmp_path):
    session = Session(Model(emission="normal", location=0, scale=1e30), ["a"], agent="stay")
    session.tell("a", 3)
    session.save(tmp_path / "live")
    session = Session.load(tmp_path / "live")
    session.tell("a", 1e30)
    assert session.log.rewards.tolist() == [3, 1e30]


def test_many_arms_and_late_entry_survive_a_file(tmp_path):
    rng = np.random.default_rng(0)
    rows = {
        "time": np.arange(480),
        "arm": np.arange(480) // 12,
        "reward": rng.random(480) < np.arange(480) / 480,
    }
    session = Session(log=tseetc.read_log(rows, start="first"))
    session.ask()
    session.add_arm("new")
    session.tell(session.ask(), 1)
    session.save(tmp_path / "live")
    loaded = Session.load(tmp_path / "live")
    assert loaded.explain() == session.explain() and loaded.log.start == "first"
    assert session._live.mind.fits > 10
