"""Regret against time, as on the slides, and final regret against the horizon."""

import textwrap
import zlib
from collections.abc import Mapping, Sequence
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
_ORDER = (
    *("bayes-ucb", "tseetc", "thompson", "sw-ucb", "q-learning", "stay", "oracle", "random"),
    *(
        "beta-ts",
        "discounted-ts",
        "epsilon-greedy",
        "rucb",
        "seeu",
        "no-calls",
        "round-robin",
        "whittle-draw",
    ),
)
_PALETTE = COLORS * 2
_OWN_COLORS = (
    "#882255",
    "#332288",
    "#999933",
    "#117733",
    "#AA4499",
    "#661100",
)  # from Paul Tol's muted scheme


def plot_regret(
    results: Results,
    ax: Axes | None = None,
    *,
    log: bool = False,
    agents: Sequence[str] | None = None,
    legend: bool = True,
    labels: Mapping[str, str] | None = None,
) -> Axes:
    """Draw each agent's mean regret with a confidence band, on ``ax`` or a new figure.

    With ``log`` both axes are logarithmic, and a guide shows the theorem's slope. Negative regret is never
    clipped: where a curve nears zero, the vertical axis turns linear there. For a sweep the horizontal axis
    is the horizon, and the legend gives each agent's exponent.

    Args:
        results: From ``run``, ``sweep`` or ``Results.load``.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.
        log: Whether both axes are logarithmic.
        agents: Which to draw. By default, all. An agent's colour follows from its name, in every figure.
        legend: Whether to draw one.
        labels: What the legend calls each agent, in place of its name.

    Returns:
        The axes. Their ``figure`` is what ``save_figure`` takes.

    Examples:
        >>> import tseetc
        >>> results = tseetc.run("paper", ["stay", "random"], horizon=200, runs=5, workers=1)
        >>> tseetc.plot_regret(results, labels={"stay": "Stay while it pays"}).get_ylabel()
        'Regret'
    """
    own_figure = ax is None
    ax = new_figure(8.5, 4.6).subplots() if ax is None else ax
    chosen = sorted(agents or results.agents, key=lambda agent: -results.score(agent).regret)
    for agent in labels or ():
        results.index(agent)  # refuses an unknown one
    looks = _looks(results.agents)
    handles: list[Any] = [
        _draw_agent(ax, results, each, looks[each], (labels or {}).get(each, each)) for each in chosen
    ]
    if log:
        _use_log_axes(ax, results, chosen)
    guide = _draw_guide(ax, results, chosen) if log else []
    if results.runs > 1:
        _draw_bands(ax, results, {agent: looks[agent][0] for agent in chosen})
        label = f"{CONFIDENCE:.0%} confidence band of the mean"
        handles.append(Patch(color="grey", alpha=_BAND_OPACITY, linewidth=0, label=label))
    if log:
        handles += guide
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


def regret_figure(
    results: Results, agents: Sequence[str] | None = None, labels: Mapping[str, str] | None = None
) -> Figure:
    """The slides' two figures side by side: cumulative regret, and the same on logarithmic axes."""
    figure = new_figure(11, 4.2)
    linear, logarithmic = figure.subplots(1, 2)
    plot_regret(results, linear, agents=agents, legend=False)
    plot_regret(results, logarithmic, agents=agents, log=True, labels=labels)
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


def _looks(agents: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each agent's colour, which its name decides, and dashes that tell apart those of one colour."""
    looks: dict[str, tuple[str, str]] = {}
    for agent in sorted(
        agents, key=lambda agent: (_ORDER.index(agent) if agent in _ORDER else len(_ORDER), agent)
    ):
        name = agent.partition(":")[0]
        color = (
            _PALETTE[_ORDER.index(name)]
            if name in _ORDER
            else _OWN_COLORS[zlib.crc32(name.encode()) % len(_OWN_COLORS)]
        )
        looks[agent] = color, _DASHES[sum(other == color for other, _ in looks.values()) % len(_DASHES)]
    return looks


def _draw_bands(ax: Axes, results: Results, colors: Mapping[str, str]) -> None:
    """With few runs the bands are far wider than the curves, so they may widen the view only a little."""
    scale, view = ax.yaxis.get_transform(), ax.get_ylim()
    for agent, color in colors.items():
        curve = results.curve(agent)
        ax.fill_between(results.time, curve.lower, curve.upper, color=color, alpha=_BAND_OPACITY, lw=0)
    (low, high), wanted = scale.transform(view), scale.transform(ax.get_ylim())
    ax.set_ylim(
        *scale.inverted().transform(np.clip(wanted, low - (high - low) / 20, high + (high - low) / 5))
    )


def _draw_agent(ax: Axes, results: Results, agent: str, look: tuple[str, str], label: str) -> Line2D:
    curve = results.curve(agent)
    (line,) = ax.plot(
        results.time,
        curve.value,
        color=look[0],
        linestyle=look[1],
        marker="o" if results.swept or results.horizon == 1 else "",
        markersize=4,
        label=_label(results, agent, label),
    )
    return line


def _label(results: Results, agent: str, name: str) -> str:
    label, score = literal(name), results.score(agent)
    if results.swept and np.isfinite((exponent := results.exponent(agent)).value):
        interval = f" ({exponent.lower:.2f} to {exponent.upper:.2f})" if results.runs > 1 else ""
        label += f": exponent {exponent.value:.2f}{interval}"
    if score.unconverged:
        label += f"\n({score.unconverged:,} of {score.fits:,} fits unconverged)"
    return label


def _use_log_axes(ax: Axes, results: Results, agents: Sequence[str]) -> None:
    means = np.array([results.curve(agent).value for agent in agents])
    ax.set_xscale("log")
    if results.swept:
        ax.set_xticks(results.time, [f"{horizon:,}" for horizon in results.time])
        ax.set_xticks([], minor=True)
    if means.min() > _negligible(results):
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
