from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_results import made_up_results
from matplotlib.figure import Figure

import tseetc
from tseetc import InputError
from tseetc.plots.regret import plot_regret, regret_figure
from tseetc.plots.style import render_figure

TIME = np.array([10, 100, 1000])
RESULTS = made_up_results(np.array([[9, 10, 11], [19, 20, 21]])[..., None] * np.sqrt(TIME), TIME, ["a", "b"])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_it_draws_on_the_given_axes_a_mean_and_a_labelled_band():
    ax = Figure().subplots()
    assert plot_regret(RESULTS, ax, agents=["a"]) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 10 * np.sqrt(TIME))
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx((10 + 4.302653 / np.sqrt(3)) * np.sqrt(1000))  # Student's t, 2 degrees
    assert legend(ax) == ["a", "95% confidence band of the mean"]


def test_it_names_the_benchmark_and_the_kind_of_regret():
    ax = plot_regret(RESULTS)
    assert (ax.get_ylabel(), "the optimal gain" in ax.get_title("left")) == ("Regret", True)
    bounded = replace(RESULTS, settings={**RESULTS.settings, "bayesian": True, "against_bound": True})
    assert plot_regret(bounded).get_ylabel() == "Bayesian regret against an upper bound"
    assert "an upper bound on the optimal gain" in regret_figure(bounded).get_suptitle()


def test_positive_regret_gets_true_log_axes_and_a_guide_of_slope_one_half():
    ax = plot_regret(RESULTS, log=True)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert np.polyfit(*np.log(ax.lines[-1].get_data()), 1)[0] == pytest.approx(0.5)


@settings(max_examples=10)
@given(st.lists(st.integers(-10_000, 10_000), min_size=2, max_size=2), st.booleans())
def test_negative_regret_is_never_clipped(ends, log):
    regret = [[[-1, *ends]]]
    ax = plot_regret(made_up_results(regret, TIME), log=log)
    bottom, top = ax.get_ylim()
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), regret[0][0])
    assert bottom <= np.min(regret) <= np.max(regret) <= top


def test_a_sweep_shows_exponents():
    ax = plot_regret(replace(RESULTS, settings={**RESULTS.settings, "sweep": True}), log=True)
    assert ax.get_xlabel() == "Horizon"
    assert "a: exponent 0.50 (0.50 to 0.50)" in legend(ax)


def test_failed_fits_are_shown():
    ax = plot_regret(replace(RESULTS, unconverged=np.array([[0, 1, 0], [0, 0, 0]])))
    assert legend(ax)[:2] == ["b", "a\n(1 of 12 fits unconverged)"]


def test_names_stay_text_and_a_pdf_has_no_type_3_font():
    figure = regret_figure(replace(RESULTS, agents=(r"$\oops{$", "_hidden")))
    pdf = render_figure(figure, "pdf")
    assert "_hidden" in legend(figure.axes[1])[0]
    assert b"/Type3" not in pdf
    assert b"/FontFile2" in pdf


def test_an_unknown_agent_is_refused():
    with pytest.raises(InputError, match=r"no agent 'c'\. They have a, b"):
        plot_regret(RESULTS, agents=["c"])


def test_an_agent_keeps_its_colour_and_takes_a_label():
    def looks(agents):
        results = tseetc.run("paper", agents, 50, 2, workers=1)
        return {
            line.get_label(): line.get_color() for line in plot_regret(results, labels={"stay": "Mine"}).lines
        }

    first, second = looks(["stay", "random"]), looks(["oracle", "sw-ucb", "random", "stay"])
    assert first.items() <= second.items() and "Mine" in first and len(set(second.values())) == 4


def test_the_wide_bands_of_two_runs_do_not_squash_the_curves():
    results = tseetc.run("bayes", ["stay", "random"], 500, 2, workers=1)
    means = [results.curve(agent).value for agent in results.agents]
    assert np.ptp(means) > 0.6 * np.ptp(plot_regret(results).get_ylim())
