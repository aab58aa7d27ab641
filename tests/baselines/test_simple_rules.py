import jax
import numpy as np
import pytest
from scipy import stats

from tseetc import Model
from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
from tseetc.baselines.beta_thompson import gamma_draws
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import Recording


def pulled(agent, outcomes):
    task = Task(Model(2, [-10, 10, 20]), len(outcomes[0]), horizon=len(outcomes))
    return play(as_agent(agent), task, Recording(np.array(outcomes))).arms[:, 0]


@pytest.mark.parametrize("shape", [1.0, 2.5, 4000.0])
def test_gamma_draws_follow_their_distribution(shape):
    with jax.enable_x64(True):
        draws = gamma_draws(np.uint64(5), jax.numpy.array(3), np.full(20_000, shape))
    assert stats.kstest(np.asarray(draws), stats.gamma(shape).cdf).pvalue > 0.001


def test_stay_leaves_on_the_worst_reward_for_the_arm_left_longest_ago():
    arms = pulled("stay", [[reward] * 3 for reward in (0, 1, 2, 0, 0, 1, 0, 0)])
    first, second, third = arms[[0, 1, 4]]
    assert len({first, second, third}) == 3
    assert arms.tolist() == [first, second, second, second, third, first, first, second]


def test_only_the_discounted_form_soon_follows_a_change():
    outcomes = [[2, 0]] * 1000 + [[0, 2]] * 200
    assert (
        pulled("discounted-ts", outcomes)[-100:].mean()
        > 0.9
        > 0.5
        > pulled("beta-ts", outcomes)[-100:].mean()
    )
