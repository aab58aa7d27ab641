"""ArviZ's plots on a figure of our own, so that they share its layout and never go through pyplot."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tseetc.plots.style import COLORS, new_figure

_COLUMNS = 4
_A_COLOR_A_CHAIN: dict[str, Any] = {"aes": {"color": ["chain"], "overlay": ["chain"]}, "color": list(COLORS)}


def panel_figure(names: Sequence[str], height: float = 2.1) -> Figure:
    """A figure with a panel for each name, in rows."""
    rows = -(-len(names) // _COLUMNS)
    columns = -(-len(names) // rows)
    figure = new_figure(max(2.7 * columns, 4.5), height * rows + 0.4)
    for index in range(len(names)):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure


def draw_panels(
    plot: Callable[..., Any],
    figure: Figure,
    draws: Mapping[str, NDArray],
    panels: Sequence[Axes] = (),
    by_chain: bool = False,
    **options: Any,
) -> None:
    """Have an ArviZ function draw each quantity's ``[chain, draw]`` values in a panel of the figure."""
    data = xr.Dataset({name: (("chain", "draw"), values) for name, values in draws.items()})
    data = data.assign_coords({name: np.arange(size) for name, size in data.sizes.items()})
    places = {name: np.array(axes, object) for name, axes in zip(draws, panels or figure.axes, strict=True)}
    layout = xr.DataTree.from_dict(
        {"/": xr.Dataset({"figure": np.array(figure, object)}), "plot": xr.Dataset(places)}
    )
    colors = _A_COLOR_A_CHAIN if by_chain else {"aes": {}}
    collection = arviz_plots.PlotCollection(data, layout, backend="matplotlib", **colors)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about ArviZ's own use of xarray
        # The fit has its own verdict, and ArviZ would judge populations of particles as if they were chains.
        warnings.filterwarnings("ignore", "At least one parameter has an ESS below")
        plot(
            xr.DataTree.from_dict({"posterior": data}),
            group="posterior",
            plot_collection=collection,
            **options,
        )
    for axes in figure.axes:
        axes.title.set_fontsize(10)
