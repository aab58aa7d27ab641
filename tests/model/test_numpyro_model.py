import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.distributions import Normal
from numpyro.infer import Predictive
from numpyro.infer.util import log_density

from tseetc import Arm, History, Model
from tseetc.model.filtering import log_likelihood
from tseetc.model.numpyro_model import hidden_markov_arm, observe_pulls
from tseetc.model.predictive import draw_outcomes

MODEL = Model(rewards=[0, 1], epsilon=0.1)
HISTORY = History.of([1, 2, 5], [1, 1, 0])
ROWS = {"transition": np.array([[0.9, 0.1], [0.3, 0.7]]), "emission": np.array([[0.95, 0.05], [0.1, 0.9]])}
ARM = MODEL.conjugate.shift(ROWS)


def assert_frequencies_match_likelihood(outcomes, arm, history):
    patterns = np.array(list(np.ndindex(2, 2, 2)))
    expected = np.exp([log_likelihood(arm, history._replace(outcomes=pattern)) for pattern in patterns])
    found = (outcomes[:, None] == patterns).all(-1).mean(0)
    assert np.all(np.abs(found - expected) < 4 * np.sqrt(expected * (1 - expected) / len(outcomes)))


def test_density_is_the_likelihood_under_a_flat_prior():
    values = {f"{name}_unshifted": rows for name, rows in ROWS.items()}
    density, _ = log_density(hidden_markov_arm, (MODEL.prior, HISTORY), {}, values)
    assert float(density) == pytest.approx(log_likelihood(ARM, HISTORY), abs=1e-5)


@pytest.mark.slow
def test_prior_predictive_respects_the_floor():
    drawn = Predictive(hidden_markov_arm, num_samples=500)(jax.random.key(0), MODEL.prior, HISTORY, False)
    assert drawn["outcomes"].shape == (500, 3)
    assert 0.1 <= drawn["transition"].min() < 0.11


def test_posterior_predictive_has_the_right_distribution():
    values = {f"{name}_unshifted": np.tile(rows, (4000, 1, 1)) for name, rows in ROWS.items()}
    drawn = Predictive(hidden_markov_arm, values)(jax.random.key(0), MODEL.prior, HISTORY, False)
    assert_frequencies_match_likelihood(np.asarray(drawn["outcomes"]), ARM, HISTORY)


def test_drawn_outcomes_follow_pulls_rests_and_restarts():
    arm = Arm(ARM.transition, ARM.emission, np.array([1.0, 0.0]), np.array([[0.1, 0.9], [0.8, 0.2]]))
    history = History.pool([History.of([1, 3], [0, 0]), History.of([0], [0])])
    arms = arm.map(lambda part: np.broadcast_to(part, (4000, *part.shape)))
    assert_frequencies_match_likelihood(draw_outcomes(np.random.default_rng(0), arms, history), arm, history)


@pytest.mark.parametrize("leak", [0.0, 0.2])
def test_both_modes_of_differentiation_match_differences(leak):
    history = History.of(np.cumsum(np.arange(80) % 3 + 1), np.sin(np.arange(80) // 4).round(0))

    def density(values):
        stay, gap = values
        transition = jnp.array([[stay, 1 - stay], [leak, 1 - leak]])
        arm = Arm(transition, Normal(jnp.array([0.0, gap]), 1.0), jnp.array([stay, 1 - stay]))
        return log_density(observe_pulls, (arm, history), {}, {})[0]

    with jax.enable_x64(True):
        point, compiled = np.array([0.9, 0.7]), jax.jit(density)
        differences = [(compiled(point + step) - compiled(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
        for mode in (jax.jacfwd, jax.jacrev):
            np.testing.assert_allclose(jax.jit(mode(density))(point), differences, 1e-5)
