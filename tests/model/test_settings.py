import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc import History, InputError, Model
from tseetc.model.labels import ordered


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transition_concentration": [[1, 1], [0, 1]]}, r"transition_concentration\[1, 0\] is 0"),
        ({"epsilon": 0.5}, "below 1/2"),
        ({"epsilon": 0.4, "rewards": [0, 1, 2]}, "below 1/3"),
        ({"emission_epsilon": [0.1, -0.1], "rewards": [0, 1]}, "emission_epsilon is -0.1"),
        ({"epsilon": float("nan")}, "finite"),
        ({"states": 0}, "at least 1"),
        ({"states": 1000}, "limit"),
        ({"rewards": [1, 1]}, "more than once"),
        ({"rewards": range(500)}, "--bins"),
        ({"initial": [0.5, 0.4]}, "sum to 0.9"),
        ({"transition_concentration": [1, 2, 3]}, "shape"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Model(**settings)


def test_concentrations_follow_their_rewards():
    model = Model(rewards=[5, -1], emission_concentration=[[3, 1], [4, 2]])
    assert model.rewards == (-1, 5)
    assert model.conjugate.emission.concentration.tolist() == [[1, 3], [2, 4]]


def test_only_a_prior_that_treats_states_alike_is_exchangeable():
    assert Model(
        rewards=[0, 1], transition_concentration=[[5, 1], [1, 5]], emission_concentration=[1, 2]
    ).exchangeable
    for settings in (
        {"initial": [0.6, 0.4]},
        {"transition_concentration": [2, 1]},
        {"emission_concentration": [[2, 1], [1, 2]]},
        {"emission_epsilon": [0, 0.1]},
    ):
        assert not Model(rewards=[0, 1], **settings).exchangeable


def test_tiny_concentration_gives_finite_rows():
    model = Model(rewards=[0, 1], epsilon=0, transition_concentration=0.01)
    rows = model.prior.sample(np.random.default_rng(0), 10_000).transition
    np.testing.assert_allclose(rows.sum(-1), 1)
    assert (rows.max(-1) > 0.99).mean() == pytest.approx(0.955, abs=4 * np.sqrt(0.955 * 0.045 / 20_000))


@given(states=st.integers(1, 5), rewards=st.integers(1, 6), epsilon=st.floats(0, 0.15))
def test_prior_draws_are_distributions_above_the_floor(states, rewards, epsilon):
    model = Model(states, range(rewards), epsilon)
    arms = ordered(model, model.prior.sample(np.random.default_rng(0), 5))
    for matrix in (arms.transition, arms.emission):
        np.testing.assert_allclose(matrix.sum(-1), 1)
        assert matrix.min() >= epsilon
    assert np.all(np.diff(arms.emission @ model.reward_values) >= 0)


@pytest.mark.parametrize(("times", "outcomes"), [([1, 1], [0, 0]), ([-1], [0]), ([0.5], [0]), ([0], [0, 1])])
def test_bad_histories_are_refused(times, outcomes):
    with pytest.raises(InputError):
        History.of(times, outcomes)
