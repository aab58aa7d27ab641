"""ArviZ's workflow on a fit, by the calls that the docs show."""

import arviz_plots as azp
import arviz_stats as azs
import numpy as np
import pytest
from matplotlib import pyplot
from own_models import channel, channel_log
from scipy import stats

import tseetc
from tseetc import InputError, Model

EVERYTHING = ["prior", "posterior_predictive", "sensitivity", "hidden_states"]


@pytest.fixture(scope="module")
def fit():
    return tseetc.fit(channel_log(80), Model.from_numpyro(channel), "nuts")


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_arviz(include=EVERYTHING)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plot", "options"),
    [
        (azp.plot_energy, {}),
        (azp.plot_ppc_dist, {"num_samples": 10}),
        (azp.plot_prior_posterior, {"var_names": ["stay", "gap"]}),
        (azp.plot_psense_dist, {"var_names": ["stay", "gap"]}),
        (azp.plot_trace, {"var_names": ["stay"]}),
    ],
)
def test_arviz_draws(tree, plot, options):
    figure = plot(tree, backend="matplotlib", **options).viz["figure"].item()
    assert any(np.isfinite(line.get_ydata()).any() for axes in figure.axes for line in axes.lines)
    pyplot.close(figure)


def test_the_groups_hold_what_their_names_say(fit, tree):
    arm, stay = fit.arms["b"], tree.posterior.stay.sel(arm="b")
    assert azs.summary(tree, var_names=["stay"], round_to=6)["mean"].tolist() == pytest.approx(
        fit.summary().xs("stay", level="parameter")["mean"].tolist(), abs=1e-5
    )
    np.testing.assert_allclose(tree.log_prior.stay.sel(arm="b"), stats.beta(8, 2).logpdf(stay))
    total = sum(tseetc.log_likelihood(each.draws, each.history) for each in fit.arms.values())
    np.testing.assert_allclose(tree.log_likelihood.reward, total)
    assert stats.kstest(tree.prior.stay.sel(arm="a")[0], stats.beta(8, 2).cdf).pvalue > 1e-4
    smoothed = tseetc.smooth_states(arm.draws, arm.history)
    assert np.all(
        np.abs(tree.hidden_states.smoothed[80:] - smoothed.mean((0, 1)))
        <= 5 * smoothed.std((0, 1)) / 16 + 1e-9
    )
    assert tree.posterior_predictive.reward.shape == (4, 50, 160)


def test_only_whole_arms_of_a_pooled_fit_can_be_left_out(fit):
    with pytest.raises(InputError, match="only from a pooled fit"):
        fit.to_arviz(include=["log_likelihood"])
    pooled = tseetc.fit(channel_log(10, "abcdefghijkl"), fit.model, pool=True)
    assert azs.loo(pooled.to_arviz(include=["log_likelihood"])).n_data_points == 12


def test_the_default_family_has_every_group_and_says_what_its_draws_are():
    tree = tseetc.fit(tseetc.example_log(), backend="smc").to_arviz(include=EVERYTHING)
    assert "not chains" in tree.posterior.attrs["kind_of_draws"] and tree.diagnostics.kind == "populations"
    assert tree.prior.emission.dims == tree.posterior.emission.dims
    assert set(tree.log_prior) == {"transition_unshifted", "emission_unshifted"}
    assert set(np.unique(tree.posterior_predictive.reward)) == {0, 1}
