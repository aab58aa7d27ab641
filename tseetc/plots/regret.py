"""Regret against time, as on the slides, and final regret against the horizon."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from tseetc.plots.style import COLORS, literal, new_figure
from tseetc.simulation.estimates import CONFIDENCE
from tseetc.simulation.results import Results

_DASHES = ("-", "--", "-.", ":")
_BAND_OPACITY = 0.2


def plot_regret(
    results: Results,
    ax: Axes | None = None,
    *,
    log: bool = False,
    agents: Sequence[str] | None = None,
    legend: bool = True,
) -> Axes:
    """Draw each agent's mean regret with a confidence band, on ``ax`` or a new figure.

    With ``log`` both axes are logarithmic, and a guide shows the theorem's slope. Negative regret is never
    clipped: where a curve nears zero, the vertical axis turns linear there. For a sweep the horizontal axis
    is the horizon, and the legend gives each agent's exponent.
    """
    own_figure = ax is None
    ax = new_figure(8.5, 4.6).subplots() if ax is None else ax
    chosen = sorted(agents or results.agents, key=lambda agent: -results.score(agent).regret)
    handles: list[Any] = [_draw_agent(ax, results, agent) for agent in chosen]
    if results.runs > 1:
        label = f"{CONFIDENCE:.0%} confidence band of the mean"
        handles.append(Patch(color="grey", alpha=_BAND_OPACITY, linewidth=0, label=label))
    if log:
        _use_log_axes(ax, results, chosen)
        handles += _draw_guide(ax, results, chosen)
    else:
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        ax.set_xlim(0, results.horizon)
    ax.set(xlabel="Horizon" if results.swept else "Step", ylabel=results.measure)
    ax.set_title(_heading(results), fontsize="small", loc="left")
    ax.grid(alpha=0.25)
    if legend:
        ax.legend(handles=handles, fontsize="small")
        if own_figure:
            _move_legend_aside(ax)
    return ax


def regret_figure(results: Results, agents: Sequence[str] | None = None) -> Figure:
    """The slides' two figures side by side: cumulative regret, and the same on logarithmic axes."""
    figure = new_figure(11, 4.2)
    linear, logarithmic = figure.subplots(1, 2)
    plot_regret(results, linear, agents=agents, legend=False)
    plot_regret(results, logarithmic, agents=agents, log=True)
    _move_legend_aside(logarithmic)
    for ax in linear, logarithmic:
        ax.set_title("", loc="left")
    figure.suptitle(_heading(results, width=140), fontsize="medium")
    return figure


def _move_legend_aside(ax: Axes) -> None:
    if legend := ax.get_legend():
        legend.set(loc="upper left", bbox_to_anchor=(1.01, 1), frame_on=False)


def _heading(results: Results, width: int = 90) -> str:
    return "\n".join([literal(results.title), *textwrap.wrap(f"Benchmark: {results.benchmark}", width)])


def _draw_agent(ax: Axes, results: Results, agent: str) -> Line2D:
    # An agent's look follows its place in the results, so that it is the same in every figure.
    round_, place = divmod(results.index(agent), len(COLORS))
    curve = results.curve(agent)
    (line,) = ax.plot(
        results.time,
        curve.value,
        color=COLORS[place],
        linestyle=_DASHES[round_ % len(_DASHES)],
        marker="o" if results.swept or results.horizon == 1 else "",
        markersize=4,
        label=_label(results, agent),
    )
    ax.fill_between(results.time, curve.lower, curve.upper, color=COLORS[place], alpha=_BAND_OPACITY, lw=0)
    return line


def _label(results: Results, agent: str) -> str:
    label, score = literal(agent), results.score(agent)
    if results.swept and np.isfinite((exponent := results.exponent(agent)).value):
        interval = f" ({exponent.lower:.2f} to {exponent.upper:.2f})" if results.runs > 1 else ""
        label += f": exponent {exponent.value:.2f}{interval}"
    if score.unconverged:
        label += f"\n({score.unconverged:,} of {score.fits:,} fits unconverged)"
    return label


def _use_log_axes(ax: Axes, results: Results, agents: Sequence[str]) -> None:
    curves = np.array([results.curve(agent) for agent in agents])
    means, lowers = curves[:, 0], curves[:, 2]
    ax.set_xscale("log")
    if results.swept:
        ax.set_xticks(results.time, [f"{horizon:,}" for horizon in results.time])
        ax.set_xticks([], minor=True)
    if np.fmin(means, lowers).min() > _negligible(results):
        ax.set_yscale("log")
    else:
        ax.set_yscale("symlog", linthresh=_negligible(results), linscale=0.5)
    ax.margins(x=0.03 if results.swept else 0)
    ax.autoscale()


def _negligible(results: Results) -> float:
    """A power of ten that is less regret than one bad pull can cost."""
    # Distributions have no list of rewards, so what a step gains on the worst agent stands in for their
    # range.
    rewards = results.settings["problem"]["rewards"] or [0, results.regret[..., -1].max() / results.horizon]
    reward_range = float(np.ptp(rewards))
    return 10 ** np.floor(np.log10(reward_range or 1) - 0.5)


def _draw_guide(ax: Axes, results: Results, agents: Sequence[str]) -> list[Line2D]:
    """A line of slope one half, a little under the middle one of the agents that have any regret."""
    finals = sorted(
        final for agent in agents if (final := results.score(agent).regret) > _negligible(results)
    )
    if not finals:
        return []
    times = results.time if results.swept else results.time[results.time >= results.horizon / 100]
    guide = finals[(len(finals) - 1) // 2] / 2 * np.sqrt(times / results.horizon)
    return ax.plot(times, guide, color="grey", linestyle=":", linewidth=1.2, label="slope 0.5")
