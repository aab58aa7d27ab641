import numpy as np
import pytest
from planning_problems import COIN, problem

from tseetc.plots.planning import plot_policy
from tseetc.plots.style import new_figure
from tseetc.problems.catalogue import channels
from tseetc.simulation.solve import solve


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_identical_arms_split_along_the_diagonal():
    given = new_figure().add_subplot()
    ax = plot_policy(solve("paper"), given)
    regions = ax.collections[0].get_array()
    assert ax is given
    assert legend(ax) == ["Pull arm 1", "Pull arm 2"]
    assert (regions[np.triu_indices_from(regions, 2)] == 1).all()
    assert (regions[np.tril_indices_from(regions, -2)] == 2).all()


def test_further_arms_and_several_pulls():
    ax = plot_policy(solve(channels(3, 0.2, 0.8), pulls=2, tolerance=1e-2))
    assert legend(ax) == ["Pull arm 1", "Pull arm 2", "Pull both"]
    assert "long rest" in ax.get_title()


def test_index_curves_pass_through_the_index():
    ax = plot_policy(
        solve(problem(*channels(1, 0.2, 0.8).arms, COIN, rewards=(0, 10)), "whittle:resolution=32")
    )
    channel, coin = (line.get_data() for line in ax.lines)
    assert legend(ax) == ["Arm 1", "Arm 2"]
    assert np.interp(0.6, *channel) == pytest.approx(7.5, abs=0.01)
    np.testing.assert_allclose(coin[1], 5, atol=1e-6)


def test_many_curves_are_cut_short_and_say_so():
    ax = plot_policy(solve("channels:arms=250", "whittle:resolution=4"))
    assert len(ax.lines) == 200
    assert "first 200 arms" in ax.get_title()
