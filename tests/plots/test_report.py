from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib import pyplot
from wrong_backends import ReturnsThePrior, Right

from tseetc import History, InputError, Model
from tseetc.inference.fit import fit, fit_histories
from tseetc.io.log import Log
from tseetc.model.filtering import smooth_states
from tseetc.plots.hidden_states import plot_hidden_states
from tseetc.plots.posterior import plot_posteriors
from tseetc.plots.report import write_report
from tseetc.validation.cross_check import cross_check
from tseetc.validation.datasets import STICKY_ARM, example_log
from tseetc.validation.memory import check_memory

AWKWARD = r"<script>alert(1)</script> & $\oops^$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.tags if name == tag]


class AsChains(Right):
    """Stands in for NUTS, without its compilation."""

    def draws(self, rng, posterior):
        draws = super().draws(rng, posterior)
        short = draws.arms.map(lambda part: part[:, :50])
        return draws._replace(arms=short, kind="chains", statistics={"energy": rng.normal(size=(4, 50))})


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_fit_has_its_verdict_first_and_needs_no_other_file(tmp_path):
    log = Log.from_arrays(np.arange(30), np.arange(30) // 5 % 2, arms=AWKWARD)
    fitted = fit(log, backend=AsChains())
    write_report(fitted, tmp_path / "fit.html", log, {"Memory": check_memory(fitted)})
    page = Page(tmp_path / "fit.html")
    assert page.all("p")[0]["class"] == "verdict failed"
    assert f"Not converged: {AWKWARD}" in page.text
    assert not page.all("script") + page.all("link")
    assert all(image["src"].startswith("data:image/png") for image in page.all("img"))
    assert [image["alt"].split()[0] for image in page.all("img")] == [
        "Posterior",
        "Trace",
        "Ranks",
        "Energy",
        "Hidden",
    ]
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(("backend", "outcome"), [(Right(), "passed"), (ReturnsThePrior(), "failed")])
def test_a_cross_check_shows_its_outcome(tmp_path, backend, outcome):
    write_report(cross_check(example_log(20), backends=["exact", backend]), tmp_path / "check.html")
    page = Page(tmp_path / "check.html")
    assert page.all("p")[0]["class"] == f"verdict {outcome}"
    assert any(cell.get("class") == "alarm" for cell in page.all("td")) == (outcome == "failed")


def test_many_arms_are_all_listed_and_few_are_drawn(tmp_path):
    log = Log.from_arrays(np.zeros(20, int), np.ones(20), arms=range(20))
    write_report(fit(log, Model(states=1, rewards=[0, 1])), tmp_path / "many.html")
    page = Page(tmp_path / "many.html")
    assert len(page.all("tr")) > 20
    assert "Details follow for 4 of 20 arms" in page.text


def test_posteriors_are_overlaid_with_one_line_a_backend():
    check = cross_check(example_log(20), backends=["exact", Right()])
    figure = plot_posteriors(check)
    assert [len(axes.lines) for axes in figure.axes] == [2] * 4
    assert [text.get_text() for text in figure.legends[0].texts] == ["exact", "right"]
    with pytest.raises(InputError, match="example"):
        plot_posteriors(check, "other")


def test_hidden_states_are_the_smoothed_ones_and_gaps_are_blank():
    class Knows(Right):
        def sample(self, rng, posterior, draws):
            return STICKY_ARM.map(lambda part: np.broadcast_to(part, (draws, *part.shape)))

    history = History.of([0, 1, 4], [1, 1, 0])
    arm = fit_histories({"a": history}, Model(rewards=[0, 1]), Knows()).arms["a"]
    shades = plot_hidden_states(arm).axes[1].collections[0].get_array()
    assert pytest.approx(smooth_states(STICKY_ARM, history)) == shades.data[:, history.times].T
    assert shades.mask[:, 2:4].all()


def test_a_vast_span_is_drawn_in_few_columns():
    history = History.of([0, 10**9], [1, 0])
    arm = fit_histories({"a": history}, Model(rewards=[0, 1]), ReturnsThePrior()).arms["a"]
    assert plot_hidden_states(arm).axes[1].collections[0].get_array().shape[1] <= 750
