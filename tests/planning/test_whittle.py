import tracemalloc
from itertools import product

import numpy as np
import pytest
from planning_problems import CLEAR, COIN, REFERENCE_GAINS, REFERENCE_INDICES, arm, problem

from tseetc.errors import LimitError
from tseetc.planning.indices import subsidised_gain, sweep
from tseetc.planning.kernels import Kernel, Process
from tseetc.planning.whittle import Whittle, relax
from tseetc.problems.catalogue import channels

ROWS = 4


def random_processes(count):
    """Finite arms with lopsided rows, among which a few are not indexable."""
    rng = np.random.default_rng(0)
    rest, pull = 0.005 + 0.98 * rng.dirichlet(np.full(ROWS, 0.15), (2, count, ROWS))
    targets = np.broadcast_to(np.arange(ROWS, dtype=np.int32), rest.shape)
    return Process(Kernel(targets, rest), Kernel(targets, pull), rng.random((count, ROWS)))


def best_rules(process, number, prices):
    """The best rule at each price, and its gain, by trying every rule."""
    rules = np.array(list(product([False, True], repeat=ROWS)))
    chains = np.where(rules[..., None], process.pull.chances[number], process.rest.chances[number])
    pulled_share = np.linalg.matrix_power(chains, 2**14)[:, 0] * rules
    gains = (pulled_share @ process.reward[number])[:, None] - pulled_share.sum(1)[:, None] * prices
    return rules[gains.argmax(0)], gains.max(0)


@pytest.mark.parametrize(("up", "stay"), REFERENCE_INDICES)
@pytest.mark.parametrize("how", ["solve", "plan"])
def test_index_matches_the_closed_forms(up, stay, how):
    case, table = channels(2, up, stay), REFERENCE_INDICES[up, stay]
    policy = Whittle().solve(case, 1e-4).policy if how == "solve" else Whittle().plan(case.stacked(), [0, 1])
    on = np.array(list(table))
    index = policy.index_of(0, np.stack([1 - on, on], 1))
    np.testing.assert_allclose(index, list(table.values()), atol=1e-5 if how == "solve" else 1e-3)
    assert np.abs(index - on).max() > 0.05  # The myopic score would not pass.


def test_beyond_the_reachable_beliefs_a_channels_index_is_its_belief():
    policy = Whittle(32).solve(channels(2, 0.2, 0.8), 1e-4).policy
    np.testing.assert_allclose(policy.index_of(0, np.array([[0.9, 0.1], [0, 1]])), [0.1, 1], atol=1e-6)


def test_indices_and_indexability_agree_with_trying_every_rule():
    process, prices = random_processes(300), np.linspace(-30, 30, 30_001)
    found = sweep(process, np.full((300, ROWS), 1 / ROWS))
    failed = np.flatnonzero(~found.indexable)
    assert len(failed) >= 3
    for number in [*failed, *range(60)]:
        pulling, _ = best_rules(process, number, prices)
        assert found.indexable[number] == (np.diff(pulling.astype(int), axis=0) <= 0).all()
        if found.indexable[number]:
            np.testing.assert_allclose(found.subsidy[number], prices[pulling.argmin(0)], atol=0.0021)


@pytest.mark.parametrize("price", [-0.2, 0.3, 0.7])
def test_subsidised_gain_is_the_best_rules_whether_indexable_or_not(price):
    process = random_processes(300)
    gains = [best_rules(process, number, np.array([price]))[1][0] for number in range(300)]
    np.testing.assert_allclose(subsidised_gain(process, price, np.ones((300, ROWS), bool)), gains, atol=1e-6)


@pytest.mark.parametrize("name", REFERENCE_GAINS)
def test_the_lagrangian_bound_is_above_the_optimum(name):
    case, gain, _ = REFERENCE_GAINS[name]
    assert gain < relax(case.stacked(), case.rewards, 1, 32).upper < gain + 0.1 * np.ptp(case.rewards)


def test_the_lagrangian_bound_is_the_least_over_prices():
    """With one pull among a hundred channels, each waits between visits until it is as good as unseen.

    A visit then lasts 1 + 0.5 / 0.2 pulls and earns 0.5 / 0.2, so a pull is worth 5/7.
    """
    assert relax(channels(100, 0.2, 0.8).stacked(), [0, 1], 1, 64).upper == pytest.approx(5 / 7, abs=1e-4)


def test_arms_without_memory_are_ranked_by_their_means_and_the_bound_is_exact():
    case = problem(COIN, arm([[0.3, 0.7]] * 2, CLEAR), arm([[0.9, 0.1]] * 2, CLEAR), pulls=2)
    found = Whittle(8).solve(case, 1e-4)
    np.testing.assert_allclose(found.policy.premium, 0, atol=1e-6)
    assert found.upper == pytest.approx(1.2, abs=1e-6)


def test_an_arms_index_does_not_depend_on_the_others():
    arms = channels(400).stacked()
    together = relax(arms, [0, 1], 40, 32).policy.premium
    np.testing.assert_allclose(together[-1:], relax(arms.pick(slice(-1, None)), [0, 1], 1, 32).policy.premium)


def test_a_grid_that_is_too_fine_is_refused():
    with pytest.raises(LimitError, match="limit is 2,999"):
        Whittle(5000).solve(channels(2), 1e-4)


@pytest.mark.slow
def test_ten_thousand_arms_take_little_memory():
    case = channels(10_000)
    tracemalloc.start()
    found = Whittle().solve(case, 1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.indexable.all()
    assert peak < 1e9
