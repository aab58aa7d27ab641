from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wrong_backends import ReturnsThePrior

from tseetc import Backend, InputError, Model, RandomProblem
from tseetc.agents.base import Task
from tseetc.agents.exploration import Schedule
from tseetc.agents.names import as_agent
from tseetc.agents.tseetc import TSEETC
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.loop import play
from tseetc.simulation.regret import simulate
from tseetc.simulation.worlds import HiddenChains, true_arms
from tseetc.validation.cross_check import cross_check

PAPER = load_problem("paper")
COIN = Model(2, [0, 1])


@dataclass
class Unlearning(Backend):
    """Returns the prior whatever it is shown, and remembers what that was."""

    shown: list = field(default_factory=list)
    foreseen: list = field(default_factory=list)

    def init(self, model):
        return model

    def update(self, rng, posterior, history):
        self.shown.append(history)
        return posterior

    def sample(self, rng, posterior, draws):
        return posterior.prior.sample(rng, draws)

    def converged(self, posterior):
        return len(self.shown) % 2 == 0

    def check_reach(self, model, history):
        self.foreseen.append(history)


def run(agent, problem, horizon):
    task = Task(problem.model, problem.arm_count, problem.pulls, horizon)
    agent.check(task)
    return play(agent, task, HiddenChains.of(true_arms(problem, 0, 0), 0, 0))


def test_the_schedule_of_the_paper():
    schedule = Schedule.of(Task(COIN, 2, horizon=50_000), None, None)
    assert (schedule.first, schedule.explore) == (113, 14)
    assert schedule.start(223) < 50_000 <= schedule.start(224)
    assert Schedule.of(Task(COIN, 2, horizon=100), None, None).explore == 6


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 900))
def test_episodes_grow_by_one_and_are_never_shorter_than_their_exploration(first, explore, time):
    schedule = Schedule(first, explore, 1)
    starts = np.cumsum([0] + [max(first + episode, explore) for episode in range(60)])
    assert np.array_equal(schedule.start(np.arange(61)), starts)
    assert schedule.next_phase(time).start == starts[starts + explore > time][0]


def test_it_explores_in_blocks_and_learns_from_nothing_else():
    backend = Unlearning()
    trace = run(TSEETC(backend, explore=4), PAPER, 100)
    starts = np.cumsum([0, *range(6, 15)])
    assert trace.arms[starts[:, None] + np.arange(4), 0].tolist() == [[0, 0, 1, 1]] * 10
    for arm, history in enumerate(backend.shown[-2:]):
        assert history.times.tolist() == (starts[:, None] + [2 * arm, 2 * arm + 1]).ravel().tolist()
        assert np.array_equal(history.outcomes, trace.outcomes[history.times, 0])
    assert (trace.fits, trace.unconverged) == (20, 10)


@pytest.mark.parametrize(("arms", "pulls", "explore"), [(2, 1, 5), (3, 2, 6), (3, 1, 2)])
def test_every_arm_gets_its_share_and_the_backend_is_warned_of_it(arms, pulls, explore):
    backend = Unlearning()
    run(TSEETC(backend, "myopic", explore=explore), RandomProblem(COIN, arms, pulls), 400)
    last = backend.shown[-arms:]
    assert min(each.size for each in last) >= 0.9 * (1 if pulls == 1 else 0.5) * max(
        each.size for each in last
    )
    for shown, foreseen in zip(last, backend.foreseen, strict=True):
        assert np.array_equal(shown.times, foreseen.times)


@pytest.mark.parametrize(("explore", "rests"), [(4, {0, 1}), (14, {0, 1, 2})])
def test_where_pulls_move_the_arms_it_explores_short_rests_and_leaves_no_pull_out(explore, rests):
    backend, model = Unlearning(), replace(COIN, action_dependent=True)
    trace = run(TSEETC(backend, explore=explore, first_episode=20), RandomProblem(model), 400)
    schedule = Schedule(20, explore, 1)
    for history in trace.histories(2):
        assert rests <= set(schedule.explored(history, 400).rests[1:])
    times = np.concatenate([history.times for history in backend.shown[-2:]])
    assert sorted(times) == list(range(len(times)))


def test_without_a_horizon_it_asks_for_the_first_episode():
    with pytest.raises(InputError, match="first_episode="):
        TSEETC().check(Task(COIN, 2))
    assert TSEETC(first_episode=50).init(Task(COIN, 2)).replan_at == 14


def explored_by(backend):
    trace = run(TSEETC(backend, explore=4), PAPER, 100)
    assert trace.fits == 20
    return [Schedule(6, 4, 1).explored(history, 100) for history in trace.histories(2)]


@pytest.mark.slow
def test_exact_and_nuts_agree_on_its_exploration_history_and_the_prior_does_not():
    nuts = TSEETC("nuts").inference
    for ours, theirs in zip(explored_by("exact"), explored_by("nuts"), strict=True):
        assert np.array_equal(ours.outcomes, theirs.outcomes)
        assert cross_check(ours, PAPER.model, backends=["exact", nuts], seed=0).passed
        assert not cross_check(ours, PAPER.model, backends=["exact", ReturnsThePrior()], seed=0).passed


@pytest.mark.slow
def test_its_regret_on_the_paper_problem():
    regrets = [
        simulate(PAPER, as_agent("tseetc:explore=20"), horizon=50_000, run=run).regret for run in range(3)
    ]
    assert np.mean(regrets) == pytest.approx(15_400, abs=3000)
