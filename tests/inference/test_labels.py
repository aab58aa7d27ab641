"""States stay distinct, and modes are not missed."""

from pathlib import Path

import numpy as np
import pytest
from command_line import tseetc as command
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import is_close

import tseetc
from tseetc import Arm, History, Log, Model
from tseetc.model.labels import ordered
from tseetc.model.predictive import draw_outcomes

ONE_ODD_GAP = Path(__file__).parents[1] / "fixtures" / "one-odd-gap.csv"


def log_of(arm, steps):
    arms = arm.map(lambda part: np.array(part, float)[None])
    return Log.from_arrays(
        range(steps), draw_outcomes(np.random.default_rng(0), arms, History.of(range(steps), [0] * steps))[0]
    )


def assert_recovers(fit, truth, either_way=False):
    emission, truth = fit.draws.emission, np.array(truth.emission)
    errors = [np.abs(emission.mean((0, 1)) - each) / emission.std((0, 1)) for each in (truth, truth[::-1])]
    assert fit.converged, fit.notes
    assert min(each.max() for each in errors[: 1 + either_way]) < 4 and emission.std((0, 1)).max() < 0.06


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["smc", "nuts"])
def test_states_with_equal_means_and_unequal_spread_stay_apart(backend):
    truth = Arm([[0.99, 0.01], [0.01, 0.99]], [[0.17, 0.64, 0.19], [0.04, 0.9, 0.06]], [0.5, 0.5])
    assert_recovers(tseetc.fit(log_of(truth, 2800), backend=backend).arms["arm"], truth, either_way=True)


@pytest.mark.parametrize("initial", [[0.49, 0.51], pytest.param([1, 0, 0], marks=pytest.mark.slow)])
def test_a_start_that_barely_tells_states_apart_does_not_average_them(initial):
    states = len(initial)
    truth = Arm(0.85 * np.eye(states) + 0.15 / states, 0.85 * np.eye(states) + 0.15 / states, initial)
    assert_recovers(tseetc.fit(log_of(truth, 1000), Model(states, initial=initial)).arms["arm"], truth)


@given(st.integers(2, 7), st.integers(0, 2**32))
def test_states_that_differ_only_in_their_moves_are_aligned(states, seed):
    rng = np.random.default_rng(seed)
    stays = np.linspace(0.2, 0.9, states) + rng.normal(0, 0.002, (200, states))
    transition = np.where(np.eye(states), stays[..., None], (1 - stays[..., None]) / (states - 1))
    arms = Arm(transition, rng.dirichlet([50, 50], (200, states)), np.full((200, states), 1 / states))
    shuffled = arms.relabel(rng.permuted(np.tile(np.arange(states), (200, 1)), axis=1))
    aligned = ordered(Model(states, [0, 1]), shuffled)
    assert aligned.transition.std(0).max() < 0.01
    assert np.all(np.diff(aligned.emission[..., 1].mean(0)) >= 0)


@pytest.mark.slow
def test_all_four_modes_of_a_log_with_one_odd_gap_are_weighed():
    log = tseetc.read_log(ONE_ODD_GAP, wide=True, step=1)
    arm = tseetc.fit(log, Model(3, epsilon=0.01), seed=12).arms["a"]
    sticky = (np.diagonal(arm.draws.transition, axis1=2, axis2=3) > 0.5).all(-1)
    assert arm.converged and is_close(sticky, arm.raw.kind, 0.16, 0.005)


@pytest.mark.slow
def test_chains_in_one_of_those_modes_are_not_called_converged():
    options = [
        "--wide",
        "--step",
        "1",
        "--states",
        "3",
        "--epsilon",
        "0.01",
        "--backend",
        "nuts:retries=0",
        "--seed",
    ]
    assert [command("fit", ONE_ODD_GAP, *options, seed).status for seed in (12, 13, 14)] == [1, 1, 1]


def test_a_backend_that_resamples_a_thousand_draws_is_noticed():
    class Resamples(tseetc.Backend):
        def init(self, model):
            return model

        def update(self, rng, posterior, history):
            return posterior.prior.sample(rng, 1000)

        def sample(self, rng, posterior, draws):
            return posterior.pick(rng.integers(1000, size=draws))

    arm = tseetc.fit(tseetc.example_log(3, seed=1), Model(rewards=[0, 1]), Resamples()).arms["example"]
    assert 700 < arm.min_ess < 1000 and any("repeats its draws" in note for note in arm.notes)
