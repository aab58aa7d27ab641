import numpy as np
import pytest
from wrong_backends import IgnoresGaps, ReturnsThePrior, Right

from tseetc import InputError, LimitError, Model
from tseetc.validation import datasets
from tseetc.validation.calibration import calibrate

# Far lighter than the defaults, so that thousands of fits take minutes. A bias would show all the more.
LIGHT = {
    "exact": "exact",
    "smc": "smc:particles=256,populations=1",
    "nuts": "nuts:chains=1,warmup=100,draws_per_chain=200,retries=0",
    "gibbs": "gibbs:chains=16,warmup=24,draws_per_chain=8,retries=0",
}


def rejected(calibration):
    return set(calibration.tests.query("p_value < @calibration.threshold").index.unique("quantity"))


def test_a_right_backend_passes_on_all_three_designs():
    calibration = calibrate(Right(), datasets=90, steps=12, updates=2)
    assert calibration.passed
    assert calibration.ranks.index.value_counts().to_dict() == {"dense": 30, "gappy": 30, "adaptive": 30}
    assert repr(calibration).startswith("Passed: right is calibrated on 90 data sets of 12 steps")


@pytest.mark.slow
@pytest.mark.parametrize("model", [Model(1), Model(2, action_dependent=True)])
def test_short_pooled_histories_of_unusual_models_tell_the_posterior_from_the_prior(model):
    settings = {"datasets": 150, "steps": 9, "pool": True}
    assert calibrate("exact", model, **settings).passed
    assert not calibrate(ReturnsThePrior(), model, **settings).passed


def test_the_draws_that_a_fit_reports_are_the_ones_ranked():
    class ReportsThePrior(Right):
        def draws(self, rng, posterior):
            return ReturnsThePrior().draws(rng, posterior.model.prior)

    assert not calibrate(ReportsThePrior(), datasets=60, steps=30).passed
    assert calibrate(ReportsThePrior(), datasets=60, steps=30, updates=2).passed


def test_the_prior_passes_on_parameters_and_fails_on_the_likelihood():
    calibration = calibrate(ReturnsThePrior(), datasets=150)
    assert not calibration.passed
    assert "log likelihood" in rejected(calibration) <= {"log likelihood", "gain from gaps"}
    assert not calibration.table().set_index("quantity").passed["log likelihood"]


def test_the_same_seed_gives_the_same_ranks():
    first, again, other = (calibrate(ReturnsThePrior(), datasets=30, seed=seed).ranks for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_untrusted_fits_are_counted():
    class Doubtful(ReturnsThePrior):
        def converged(self, posterior):
            return False

    assert "did not trust 30 of these fits" in calibrate(Doubtful(), datasets=30).verdict


def test_draws_that_are_not_numbers_fail():
    class Broken(ReturnsThePrior):
        def sample(self, rng, posterior, draws):
            return posterior.sample(rng, draws).map(lambda part: part * np.nan)

    assert not calibrate(Broken(), datasets=30).passed


def test_bad_input_is_refused():
    class OneDraw(ReturnsThePrior):
        def sample(self, rng, posterior, draws):
            return posterior.sample(rng, 1)

    with pytest.raises(InputError, match="onedraw: sample must return"):
        calibrate(OneDraw(), datasets=30)
    with pytest.raises(InputError, match="at least 30"):
        calibrate("exact", datasets=5)
    with pytest.raises(LimitError, match="smc"):
        calibrate("exact", steps=5000)


def test_adaptive_gaps_follow_the_outcomes():
    model = Model(rewards=[0, 1])
    history = datasets.adaptive(np.random.default_rng(0), model, datasets.STICKY_ARM, 300, 1)
    assert np.array_equal(history.rests[1:] == 0, history.outcomes[:-1] == 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", ["slides", ReturnsThePrior(), IgnoresGaps()], ids=["slides", "prior", "gaps"]
)
def test_the_defaults_fail_wrong_backends(backend):
    assert not calibrate(backend).passed


@pytest.mark.slow
@pytest.mark.parametrize("backend", LIGHT)
@pytest.mark.parametrize(
    ("model", "pool"),
    [(Model(2), False), (Model(3), False), (Model(2, action_dependent=True), True)],
    ids=["two states", "three states", "action-dependent and pooled"],
)
def test_right_backends_pass(backend, model, pool):
    calibration = calibrate(LIGHT[backend], model, datasets=510, pool=pool)
    print(calibration)
    assert calibration.passed
