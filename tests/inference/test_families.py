"""The built-in families, on data of any scale."""

from functools import cache

import numpy as np
import pytest
from monte_carlo import is_close
from own_models import spells
from scipy import stats
from wrong_backends import ReturnsThePrior

import tseetc
from tseetc import InputError, Log, Model

PATH, RNG = spells(400, leave=0.05), np.random.default_rng(3)
SAMPLES = {
    "normal": (RNG.normal(3.0 * PATH, 1), [0, 3]),
    "lognormal": (RNG.lognormal(3 + PATH, 0.3), np.exp(np.array([3, 4]) + 0.045)),
    "poisson": (RNG.poisson(np.where(PATH, 9, 2)), [2, 9]),
}


def fitted(rewards, family, **settings):
    return tseetc.fit(Log.from_arrays(range(len(rewards)), rewards), Model(emission=family, **settings)).arms[
        "arm"
    ]


@cache
def fitted_sample(family):
    return fitted(SAMPLES[family][0], family)


@pytest.mark.parametrize("family", SAMPLES)
def test_each_family_recovers_what_its_states_pay(family):
    arm, means = fitted_sample(family), SAMPLES[family][1]
    assert arm.converged and not arm.notes
    assert np.all(np.abs(arm.states.pays.value - means) < 4 * arm.draws.emission.mean.std((0, 1)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "factor", "offset"), [("normal", 1e9, -3e12), ("normal", 1e-9, 0), ("lognormal", 1e6, 0)]
)
def test_rescaling_the_data_rescales_the_answer(family, factor, offset):
    rewards = SAMPLES[family][0]
    plain, scaled = fitted_sample(family), fitted(factor * rewards + offset, family)
    error = stats.sem(plain.expected_rewards.mean(1))
    assert scaled.converged and is_close(
        (scaled.expected_rewards - offset) / factor, "populations", plain.expected_reward, error
    )
    assert scaled.log_evidence + len(rewards) * np.log(factor) == pytest.approx(plain.log_evidence, abs=0.1)


def test_no_state_collapses_onto_a_tied_value():
    arm = fitted(np.round(RNG.normal(4.0 * PATH, 0.8)), "normal")
    assert arm.converged and arm.states.pays.value == pytest.approx([0, 4], abs=0.3)
    assert fitted([5.0] * 30, "normal").expected_reward == pytest.approx(5, abs=1.5)


def test_revealed_states_give_the_dirichlet_posterior_of_their_counts():
    states = np.repeat(RNG.integers(3, size=30), 2)
    arm = fitted(np.array([10, 20, 50])[states], "state")
    counts = 1 + np.bincount(3 * states[:-1] + states[1:], minlength=9).reshape(3, 3)
    assert arm.model.states == 3 and is_close(
        arm.draws.transition, arm.raw.kind, counts / counts.sum(1)[:, None]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"emission": "gaussian"}, "Choose from categorical, normal"),
        ({"emission": "normal", "rewards": [0, 1]}, "does not use rewards"),
        ({"scale": 2}, "categorical does not use scale"),
        ({"emission": "normal", "scale": 0}, "above 0"),
        ({"emission": "state", "states": 4, "rewards": [0, 1, 2]}, "3 rewards cannot be 4 states"),
    ],
)
def test_settings_that_a_family_would_ignore_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Model(**settings)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["categorical", "normal", "lognormal", "poisson", "state"])
def test_each_family_is_calibrated(family):
    model = Model(emission=family)
    calibration = tseetc.calibrate("smc:particles=256,populations=1", model, datasets=300, steps=40)
    print(family, calibration.tests.p_value.min())
    assert calibration.passed, calibration.verdict
    assert not tseetc.calibrate(ReturnsThePrior(), model, datasets=60, steps=40).passed
