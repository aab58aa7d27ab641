from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tseetc import Arm, InputError, Model, Problem, RandomProblem
from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.names import as_agent
from tseetc.agents.plain import Plain
from tseetc.agents.randomness import Purpose, stream_key, uniforms
from tseetc.baselines.random import Random
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains, Recording, true_arms

COIN = Model(2, [0, 1])
TIRING = Arm([[0.9, 0.1], [0.2, 0.8]], np.eye(2), [0.25, 0.75], [[0.6, 0.4], [0.7, 0.3]])


class Chaser:
    """Pulls the arms that last paid most, so that any difference in the rewards changes all that follows."""

    def reset(self, task, rng):
        self.last, self.pulls, self.rng = np.zeros(task.arms), task.pulls, rng

    def choose(self, time):
        return np.argsort(-self.last - self.rng.random(len(self.last)) * 1.5)[: self.pulls]

    def observe(self, time, arm, reward):
        self.last[arm] = reward


@dataclass(frozen=True)
class Compiled(Agent):
    """Takes a plain agent through the compiled loop, as a session does."""

    plain: Plain
    act = staticmethod(Plain.act)

    def init(self, task):
        return self.plain.init(task)

    def replan(self, task, mind, histories, time):
        return self.plain.replan(task, mind, histories, time)


def run(agent, problem, horizon, seed=0, number=0):
    task = Task(problem.model, problem.arm_count, problem.pulls, horizon, seed, number)
    return play(agent, task, HiddenChains.of(true_arms(problem, seed, number), seed, number))


def test_uniforms_are_uniform_and_independent_across_time_lane_and_run():
    times = np.arange(100_000)[:, None]
    numbers = np.hstack([uniforms(stream_key(0, number, Purpose.MOVES), times, 3) for number in range(2)])
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 1e-3
    correlations = np.corrcoef(np.hstack([numbers[1:], numbers[:-1]]).T) - np.eye(12)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(len(times))


@given(st.integers(0, 2**61), st.integers(1, 9))
def test_more_arms_leave_the_first_numbers_as_they_were(time, count):
    key, times = stream_key(1, 2, Purpose.ACTING), np.array([time])
    assert np.array_equal(uniforms(key, times, count), uniforms(key, times, 10)[:count])


def test_an_arm_emits_then_moves_by_the_matrix_of_its_action():
    history = run(Random(), Problem([0, 1], [TIRING, TIRING]), 100_000).histories(2)[0]
    rest, pull = np.array(TIRING.transition), np.array(TIRING.transition_when_pulled)

    def largest_error(rests, expected):
        after = np.flatnonzero(history.rests[1:] == rests)
        counts = np.zeros((2, 2))
        np.add.at(counts, (history.outcomes[after], history.outcomes[after + 1]), 1)
        totals = counts.sum(1, keepdims=True)
        return np.abs((counts - totals * expected) / np.sqrt(totals * expected * (1 - expected))).max()

    assert largest_error(0, pull) < 4
    assert largest_error(2, pull @ rest @ rest) < 4
    assert largest_error(2, rest @ rest @ rest) > 8


def test_arms_start_from_their_initial_distribution():
    states = HiddenChains.of(Problem([0, 1], [TIRING]).stacked().pick(np.zeros(10_000, int)), 0, 0).start()
    assert abs(states.mean() - 0.75) < 4 * np.sqrt(0.75 * 0.25 / 10_000)


def test_all_agents_face_the_same_outcomes_and_other_runs_do_not():
    problem = RandomProblem(COIN)
    one, other, later = (
        run(agent, problem, 500, number=number)
        for agent, number in ((Random(), 0), (Plain(Chaser()), 0), (Random(), 1))
    )
    same = one.arms == other.arms
    assert 100 < same.sum() < 400
    assert np.array_equal(one.outcomes[same], other.outcomes[same])
    assert not np.array_equal(one.arms, later.arms)


def test_a_longer_run_begins_with_the_shorter_one():
    short, long = (run(Random(), RandomProblem(COIN), horizon) for horizon in (4500, 9000))
    assert np.array_equal(short.outcomes, long.outcomes[:4500])


@pytest.mark.parametrize(("arms", "pulls", "dependent"), [(2, 1, False), (3, 2, True), (9, 6, False)])
def test_a_plain_agent_plays_the_same_on_the_host_as_through_compiled_code(arms, pulls, dependent):
    problem = RandomProblem(Model(3, [0, 1], action_dependent=dependent), arms, pulls)
    hosted, compiled = (run(agent, problem, 1100) for agent in (Plain(Chaser()), Compiled(Plain(Chaser()))))
    assert np.array_equal(hosted.arms, compiled.arms)
    assert np.array_equal(hosted.outcomes, compiled.outcomes)


@pytest.mark.parametrize("agent", [Random(), Plain(Chaser())])
def test_a_table_is_replayed_and_progress_adds_up(agent):
    table, steps = np.random.default_rng(0).integers(2, size=(5000, 2)), []
    trace = play(agent, Task(COIN, 2, horizon=5000), Recording(table), steps.append)
    assert np.array_equal(trace.outcomes, np.take_along_axis(table, trace.arms, 1))
    assert sum(steps) == 5000


def test_replanning_sees_every_pull_before_its_time_and_no_other():
    seen = {}

    class Watcher(Random):
        def init(self, task):
            return Mind(np.zeros(2), replan_at=3)

        def replan(self, task, mind, histories, time):
            seen[time] = histories
            return mind._replace(replan_at=time * 10)

    whole = run(Watcher(), RandomProblem(COIN), 30_001).histories(2)
    assert list(seen) == [3, 30, 300, 3000, 30_000]
    for time, histories in seen.items():
        assert sorted(np.concatenate([each.times for each in histories])) == list(range(time))
        assert all(later.extends(earlier) for later, earlier in zip(whole, histories, strict=True))


@pytest.mark.parametrize("choice", [2, -1, 0.5, None, "a", [0, 1]])
def test_a_plain_agent_s_bad_choice_is_named(choice):
    class Wrong(Chaser):
        def choose(self, time):
            return choice

    with pytest.raises(InputError, match=r"Wrong.choose\(0\) returned .* from 0 to 1"):
        run(as_agent(Wrong()), RandomProblem(COIN), 5)


@pytest.mark.parametrize(("states", "arms", "pulls"), [(2, 1, 1), (2, 2, 2), (1, 3, 2)])
def test_sizes_at_which_parts_of_a_step_are_constant(states, arms, pulls):
    trace = run(as_agent("thompson:planner=myopic"), RandomProblem(Model(states, [0, 1]), arms, pulls), 3)
    assert [len(set(pulled)) for pulled in trace.arms] == [pulls] * 3
