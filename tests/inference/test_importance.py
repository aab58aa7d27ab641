import numpy as np
import pytest
from monte_carlo import is_close
from scipy import stats

import tseetc
from tseetc import History, Importance, Model
from tseetc.inference import weighted
from tseetc.inference.diagnostics import standard_error
from tseetc.inference.fit import fit_histories
from tseetc.validation.datasets import STICKY_ARM, observe

BINARY = Model(rewards=[0, 1])
STICKY_PRIOR = Model(rewards=[0, 1], transition_concentration=[[4, 1], [1, 2]], initial=[0.8, 0.2])


def history_of(times, seed=0):
    return observe(np.random.default_rng(seed), STICKY_ARM, [np.asarray(times)])


@pytest.mark.parametrize(
    ("model", "times"),
    [(BINARY, range(6)), (BINARY, range(120)), (STICKY_PRIOR, range(80)), (BINARY, range(0, 50, 2))],
    ids=["the bank alone", "adapted", "states that the prior tells apart", "two modes"],
)
def test_it_matches_the_exact_posterior_within_the_error_that_it_reports(model, times):
    arms = {"a": history_of(times)}
    exact = fit_histories(arms, model, "exact").arms["a"]
    fits = [fit_histories(arms, model, "importance", seed).arms["a"] for seed in range(24)]
    assert all(fit.converged for fit in fits)
    forecasts = np.array([fit.forecast[1] for fit in fits])
    assert is_close(forecasts[None], "independent", exact.forecast[1])
    assert is_close(np.exp([[fit.log_evidence - exact.log_evidence for fit in fits]]), "independent", 1)
    traces = [np.trace(fit.draws.transition, axis1=2, axis2=3) for fit in (*fits, exact)]
    for power in 1, 2:
        means, wanted = np.array([[np.mean(each**power) for each in traces[:-1]]]), traces[-1] ** power
        assert is_close(means, "independent", wanted.mean(), standard_error(wanted, "independent"))
    claimed = np.mean(
        [standard_error(fit.forecasts[..., 1], "independent", fit.raw.copies) ** 2 for fit in fits]
    )
    assert 23 * forecasts.var(ddof=1) / claimed < stats.chi2.isf(1e-4, 23)


@pytest.mark.slow
def test_on_a_long_history_it_matches_smc_and_repeats_as_closely_as_it_says():
    arms, backend = {"a": history_of(range(10_000))}, Importance(effective=4000)
    model = Model(rewards=range(STICKY_ARM.emission.shape[1]))
    careful = fit_histories(arms, model, "smc").arms["a"]
    fits = [fit_histories(arms, model, backend, seed).arms["a"] for seed in range(24)]
    assert all(fit.converged for fit in fits)
    stays = np.array([fit.draws.transition[..., 0, 0].ravel() for fit in fits])
    wanted = careful.draws.transition[..., 0, 0]
    assert is_close(wanted, "populations", stays.mean())
    claimed = np.mean(stays.var(1) / [fit.min_ess for fit in fits])
    assert 23 * stays.mean(1).var(ddof=1) / claimed < stats.chi2.isf(1e-4, 23)


def test_many_arms_take_it_and_each_is_fitted_as_if_it_were_alone():
    arms = {str(seed): history_of(range(5 + 3 * seed), seed) for seed in range(40)}
    many = fit_histories(arms, BINARY)
    assert many.converged and {arm.backend for arm in many.arms.values()} == {"importance"}
    alone = fit_histories({"30": arms["30"]}, BINARY, "importance", end=many.arms["30"].time - 1).arms["30"]
    np.testing.assert_allclose(many.arms["30"].draws.emission, alone.draws.emission, rtol=1e-6)
    np.testing.assert_allclose(many.arms["30"].beliefs, alone.beliefs, rtol=1e-6)


def test_an_arm_that_it_cannot_weigh_is_reported_and_auto_hands_it_on():
    long = {"long": History.of(range(0, 1600, 2), np.arange(800) // 40 % 2)}
    assert not fit_histories(long, BINARY, "importance").converged
    many = fit_histories(long | {str(seed): history_of(range(5), seed) for seed in range(33)}, BINARY)
    assert many.converged and many.arms["long"].backend == "smc"


def test_a_continuous_family_agrees_with_smc():
    rng, model = np.random.default_rng(0), Model(emission="poisson", location=1.0, scale=1.0)
    arms = {"a": History.of(range(30), rng.poisson(np.repeat([1, 8, 1], 10)) * 1.0)}
    ours, theirs = (fit_histories(arms, model, backend).arms["a"] for backend in ("importance", "smc"))
    rates = [fit.sites["rate"] for fit in (ours, theirs)]
    errors = standard_error(rates[0], "independent", ours.raw.copies), standard_error(rates[1], "populations")
    assert ours.converged and np.all(
        abs(rates[0].mean((0, 1)) - rates[1].mean((0, 1))) < 4.5 * np.hypot(*errors)
    )


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_the_shape_of_a_pareto_tail(shape):
    found = weighted.pareto_k(stats.genpareto.rvs(shape, size=(200, 20_000), random_state=0))
    shrunk = (425 * shape + 5) / 435  # towards a half, as in PSIS
    assert is_close(found[None], "independent", shrunk)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [20, 200])
def test_it_is_calibrated(steps):
    check = tseetc.calibrate(Importance(), Model(rewards=[0, 1, 2]), datasets=900, steps=steps)
    assert check.passed, check.verdict
