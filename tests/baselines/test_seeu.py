import itertools
import math

import numpy as np
import pytest
from enumeration import enumerate_likelihood
from hypothesis import given
from hypothesis import strategies as st

from tseetc import Arm, History, Model
from tseetc.agents.base import Task
from tseetc.baselines import spectral
from tseetc.baselines.seeu import SEEU
from tseetc.model.labels import ordered
from tseetc.planning.benchmark import benchmark
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.loop import play
from tseetc.simulation.regret import simulate
from tseetc.simulation.worlds import HiddenChains, Recording, true_arms

PAPER = load_problem("paper")
CHAINS = [
    ([[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]]),
    ([[0.1, 0.9], [0.7, 0.3]], [[0.69, 0.3, 0.01], [0.1, 0.2, 0.7]]),
    (
        [[0.7, 0.25, 0.05], [0.05, 0.8, 0.15], [0.3, 0.1, 0.6]],
        [[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1], [0.1, 0.1, 0.2, 0.6]],
    ),
]


def stationary_arm(transition, emission):
    return Arm(np.array(transition), np.array(emission), np.linalg.matrix_power(transition, 500)[0])


def true_triples(arm):
    rewards = arm.emission.shape[1]
    triples = itertools.product(range(rewards), repeat=3)
    return np.reshape(
        [enumerate_likelihood(arm, History.of(range(3), seen)) for seen in triples], [rewards] * 3
    )


def estimate_error(arm, triples):
    states, rewards = arm.emission.shape
    found = ordered(
        Model(states, range(rewards)), spectral.estimate(np.random.default_rng(0), triples, states, 0)
    )
    return max(np.abs(found.transition - arm.transition).max(), np.abs(found.emission - arm.emission).max())


@pytest.mark.parametrize("chain", CHAINS)
def test_the_spectral_estimate_recovers_a_chain_from_its_true_triples(chain):
    arm = stationary_arm(*chain)
    assert estimate_error(arm, true_triples(arm)) < 1e-7


def test_the_spectral_error_falls_as_the_root_of_the_sample():
    arm, rng = stationary_arm(*CHAINS[0]), np.random.default_rng(0)
    chances = true_triples(arm).ravel()
    small, large = (
        np.log(
            [estimate_error(arm, rng.multinomial(size, chances).reshape(2, 2, 2) / size) for _ in range(40)]
        )
        for size in (10**5, 10**7)
    )
    error = math.sqrt((small.var() + large.var()) / 40)
    assert abs(small.mean() - large.mean() - math.log(10)) < 4 * error < math.log(10) / 2


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([0, 1, 5, 500]), st.integers(0, 999))
def test_any_counts_give_a_proper_arm(states, rewards, size, seed):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(size, rng.dirichlet(np.ones(rewards**3))).reshape([rewards] * 3)
    arm = spectral.estimate(rng, counts / max(size, 1), states, 0.01)
    for rows, width in ((arm.transition, states), (arm.emission, rewards)):
        assert rows.shape == (states, width)
        assert rows.min() >= 0.01
        assert rows.sum(1) == pytest.approx(1)


def test_projection_finds_the_nearest_distribution():
    rows = np.array([[0.2, 0.3, 0.5], [-0.4, 0.6, 0.8], [5.0, 0.0, 0.0]])
    expected = [[0.2, 0.3, 0.5], [0.1, 0.35, 0.55], [0.8, 0.1, 0.1]]
    assert spectral.project(rows, 0.1) == pytest.approx(np.array(expected))


def test_the_chosen_arms_lie_in_the_confidence_set_and_earn_more_than_the_estimate():
    task, size = Task(PAPER.model, 2), 1000
    counts = np.stack([size * true_triples(PAPER.arms[0])] * 2)
    plain, hopeful = (
        SEEU(optimism=optimism).optimistic_arms(task, np.random.default_rng(0), counts, episode=2)
        for optimism in (0, 0.5)
    )
    radius = 0.5 * math.sqrt(math.log(6 * 12 / (0.05 / 2**3)) / size)
    for name in ("transition", "emission"):
        distances = np.linalg.norm(getattr(hopeful, name) - getattr(plain, name), axis=-1)
        assert radius / 2 < distances.max() <= radius + 1e-12
    gains = [benchmark(arms, PAPER.rewards, quick=True).gain for arms in (plain, hopeful)]
    assert gains[0] == pytest.approx(9.03756, abs=0.01)
    assert gains[1] > gains[0] + 0.5


def test_episodes_explore_in_blocks_then_exploit_for_a_root_of_their_number():
    # Arm 1 always pays most, so arm 0 is pulled only to explore.
    trace = play(SEEU(block=5, commit=20), Task(PAPER.model, 2, 1, 150), Recording(np.tile([0, 2], (150, 1))))
    starts = [0, 10 + 20, 20 + 20 + 29, 30 + 20 + 29 + 35]
    assert np.flatnonzero(trace.arms == 0).tolist() == [start + step for start in starts for step in range(5)]


def test_seeu_earns_most_of_what_following_the_hidden_states_is_worth():
    # Any rule that ignores the order of rewards earns 6.5 a step here, and the optimum is 9.04.
    regrets = [simulate(PAPER, SEEU(), horizon=20_000, run=run).regret[0] for run in range(4)]
    assert np.mean(regrets) + 4 * np.std(regrets, ddof=1) / 2 < 20_000 * (9.04 - 6.5) / 2


@pytest.mark.parametrize(("name", "pulls"), [("bayes:arms=5,states=4", 2), ("fatigue", 1)])
def test_seeu_takes_several_pulls_more_states_than_rewards_and_arms_that_tire(name, pulls):
    problem = load_problem(name, pulls)
    task = Task(problem.model, problem.arm_count, pulls, 200)
    trace = play(SEEU(block=10, commit=50), task, HiddenChains.of(true_arms(problem, 0, 0), 0, 0))
    assert all(len(set(step)) == pulls for step in trace.arms)
    assert min(history.size for history in trace.histories(task.arms)) >= 20
