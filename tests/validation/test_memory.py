from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wrong_backends import Right

from tseetc import History, Model
from tseetc.inference.fit import fit
from tseetc.io.log import Log
from tseetc.validation.datasets import example_log
from tseetc.validation.memory import check_memory, memory_statistics

pulls = st.lists(
    st.tuples(st.sampled_from([1, 1, 1, 1, 2, 3, 50]), st.integers(0, 2)), min_size=20, max_size=60
)


@given(st.lists(pulls, min_size=1, max_size=3))
def test_the_statistics_match_their_definitions(arms):
    arms = [History.of(np.cumsum([gap for gap, _ in arm]), [outcome for _, outcome in arm]) for arm in arms]
    history = History.pool(arms)
    found = memory_statistics(history, history.outcomes * 1.0)
    spacing = np.bincount(np.concatenate([np.diff(arm.times) for arm in arms])).argmax()
    mean = history.outcomes.mean()
    paid = [dict(zip(arm.times, arm.outcomes - mean, strict=True)) for arm in arms]
    for lag in (spacing, 2 * spacing, 20 * spacing):
        pairs = np.array([(arm[time], arm[time + lag]) for arm in paid for time in arm if time + lag in arm])
        assert (f"autocorrelation at lag {lag}" in found) == (len(pairs) >= 10)
        if len(pairs) >= 10 and (size := np.sqrt((pairs**2).sum(0).prod())):
            assert found[f"autocorrelation at lag {lag}"] == pytest.approx(pairs.prod(1).sum() / size)
    if "longest run" in found:
        keys = [
            zip(np.cumsum(np.diff(arm.times, prepend=0) != spacing), arm.outcomes, strict=True)
            for arm in arms
        ]
        runs = [len(list(run)) for arm in keys for _, run in groupby(arm)]
        assert (found["mean run length"], found["longest run"]) == (pytest.approx(np.mean(runs)), max(runs))


def test_two_states_explain_a_sticky_arm_and_one_does_not():
    log = example_log(600)
    assert check_memory(fit(log)).passed
    forgetful = check_memory(fit(log, Model(states=1)))
    assert not forgetful.passed
    assert forgetful.statistics.set_index("statistic").surprising["autocorrelation at lag 1"]
    assert "More hidden states" in repr(forgetful)


def test_one_wild_statistic_fails_among_many_ordinary_ones():
    rewards = np.random.default_rng(0).integers(0, 2, (6, 3000))
    times, arms = np.tile(np.arange(3000), 6), np.repeat(list("abcdef"), 3000)
    rewards[3, 1000:1050] = 1
    check = check_memory(fit(Log.from_arrays(times, rewards.ravel(), arms), Model(states=1)))
    assert not check.passed
    assert "On d, the longest run" in check.verdict


def test_memory_is_not_read_across_gaps():
    # Neighbours in the file are alike across each long gap, but neighbours in time are independent.
    rewards = np.repeat(np.random.default_rng(0).integers(0, 2, 76), 2)[1:-1]
    times = np.arange(150) + 100 * (np.arange(150) // 2)
    assert check_memory(fit(Log.from_arrays(times, rewards), Model(states=1))).passed
    assert not check_memory(fit(Log.from_arrays(np.arange(150), rewards), Model(states=1))).passed


def test_nothing_to_check_is_not_a_pass():
    check = check_memory(fit(example_log(5)))
    assert not check.passed
    assert check.verdict.startswith("Not checked")


def test_a_fit_that_did_not_converge_is_not_checked():
    class Doubtful(Right):
        def draws(self, rng, posterior):
            return super().draws(rng, posterior)._replace(doubts=("it missed a mode",))

    check = check_memory(fit(example_log(30), backend=Doubtful()))
    assert not check.passed
    assert "did not converge" in check.verdict


def test_an_autocorrelation_of_pooled_arms_lies_within_one():
    """Only the one long arm has pairs at the longer lags, and its rewards are the furthest from the mean."""
    arms = [History.of(range(60), [1] * 60), *[History.of(range(3), [0] * 3)] * 100]
    history = History.pool(arms)
    found = memory_statistics(history, history.outcomes * 1.0)
    assert found["autocorrelation at lag 20"] == pytest.approx(1)
    assert all(abs(value) <= 1 + 1e-12 for name, value in found.items() if "autocorrelation" in name)
