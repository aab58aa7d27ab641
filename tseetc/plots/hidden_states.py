"""An arm's rewards and its hidden states over time."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from tseetc.inference.arm_fit import ArmFit
from tseetc.io.clock import Clock
from tseetc.plots.style import COLORS, literal, new_figure

_MOST_COLUMNS = 750
_PULLS_TIMES_DRAWS = 8_000_000


def plot_hidden_states(fit: ArmFit, clock: Clock | None = None) -> Figure:
    """The rewards, above each state's smoothed probability averaged over the posterior.

    A long history is averaged over equal stretches of time. ``clock``, a log's, labels the axis in its terms.
    """
    history, states, clock = fit.history, fit.model.states, clock or Clock()
    stretch = max(-(-fit.time // _MOST_COLUMNS), 1)
    edges = np.arange(0, max(fit.time, history.end, 1) + stretch, stretch) - 0.5
    columns = history.times // stretch

    def by_column(values: NDArray) -> NDArray:
        total, count = (
            np.bincount(columns, part, len(edges) - 1) for part in (np.nan_to_num(values), ~np.isnan(values))
        )
        return total / np.where(count, count, np.nan)

    draws = int(np.clip(_PULLS_TIMES_DRAWS // max(history.size, 1), 8, 256))
    smoothed = fit.smoothed_states(draws)

    strip = min(0.6 * states, 3.0)
    figure = new_figure(10.8, 2.1 + strip)
    above, below = figure.subplots(2, sharex=True, height_ratios=(1.2, strip))
    above.plot(
        edges[:-1] + stretch / 2,
        by_column(fit.model.rewards_of(history.outcomes)),
        ".",
        color=COLORS[0],
        ms=3,
    )
    above.set_ylabel("reward" if stretch == 1 else f"mean reward\nof {stretch:,} steps")
    above.set_title(literal(fit.name), loc="left")
    above.spines[["top", "right"]].set_visible(False)
    shades = below.pcolormesh(
        edges,
        np.arange(states + 1) - 0.5,
        [by_column(state) for state in smoothed.T],
        vmin=0,
        vmax=1,
        rasterized=True,
    )
    below.set(ylabel="hidden state", xlabel="time (white: no pull)")
    below.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    below.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    below.xaxis.set_major_formatter(
        FuncFormatter(lambda step, _: str(clock.moment(int(step))) if 0 <= step <= fit.time else "")
    )
    figure.colorbar(shades, ax=[above, below], label="probability of the state", pad=0.01)
    return figure
