"""A policy as a picture: where it pulls which arm, or each arm's index."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from tseetc.model.beliefs import long_run
from tseetc.planning.grid import Grid
from tseetc.planning.whittle import IndexPolicy
from tseetc.plots.style import COLORS, literal, new_figure
from tseetc.simulation.solve import SolvedProblem

_SAMPLES = 301
_MOST_CURVES = 200
_MOST_ARMS_IN_REGIONS = 10
_REGIONS = {"Neither": "#DDDDDD", "Pull arm 1": COLORS[0], "Pull arm 2": COLORS[4], "Pull both": COLORS[2]}


def policy_figure(solved: SolvedProblem) -> Figure:
    """The plot of ``plot_policy``, in a figure of its own."""
    figure = new_figure(6.2, 4.6)
    plot_policy(solved, figure.add_subplot())
    return figure


def plot_policy(solved: SolvedProblem, ax: Axes | None = None) -> Axes:
    """Draw the regions in which each of the first two arms is pulled or, for an index policy, its curves.

    An arm's axis runs through the beliefs that it can reach, from its worst-paying state towards its best.

    Args:
        solved: From ``solve``.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import tseetc
        >>> tseetc.plot_policy(tseetc.solve("paper")).get_title()
        'paper: the joint policy'
    """
    ax = ax or new_figure(6.2, 4.6).add_subplot()
    if isinstance(solved.policy, IndexPolicy) or not 2 <= solved.problem.arm_count <= _MOST_ARMS_IN_REGIONS:
        _draw_indices(solved, ax)
    else:
        _draw_regions(solved, ax)
    return ax


def _draw_regions(solved: SolvedProblem, ax: Axes) -> None:
    problem, arms = solved.table, solved.table.stacked()
    # Any further arms are held where a long rest leaves them.
    beliefs = np.tile(long_run(arms.initial, arms.transition), (_SAMPLES, _SAMPLES, 1, 1))
    (across, across_beliefs), (up, up_beliefs) = _line(solved, 0), _line(solved, 1)
    beliefs[:, :, 0], beliefs[:, :, 1] = across_beliefs, up_beliefs[:, None]
    scores = solved.scores(beliefs.reshape(-1, *beliefs.shape[2:]), -1e-9 * np.arange(problem.arm_count))
    chosen = np.argsort(-scores, axis=1, kind="stable")[:, : problem.pulls]
    regions = ((chosen == 0).any(1) + 2 * (chosen == 1).any(1)).reshape(_SAMPLES, _SAMPLES)
    colors = ListedColormap(list(_REGIONS.values()))
    ax.pcolormesh(across, up, regions, cmap=colors, vmin=0, vmax=3, rasterized=True)
    shown = [Patch(color=color, label=label) for label, color in _REGIONS.items()]
    ax.legend(
        handles=[shown[region] for region in np.unique(regions)], loc="upper left", bbox_to_anchor=(1, 1)
    )
    resting = "\nThe other arms have had a long rest" * (problem.arm_count > 2)
    ax.set(
        xlabel="Chance that arm 1 is in its best state",
        ylabel="Chance that arm 2 is in its best state",
        title=literal(f"{problem.name}: the {solved.planner} policy") + resting,
    )


def _draw_indices(solved: SolvedProblem, ax: Axes) -> None:
    problem = solved.problem
    few = problem.arm_count <= len(COLORS)
    for arm in range(min(problem.arm_count, _MOST_CURVES)):
        chances, beliefs = _line(solved, arm)
        index = solved.indices(arm, beliefs)
        if few:
            ax.plot(chances, index, color=COLORS[arm], label=f"Arm {arm + 1}")
        else:
            ax.plot(chances, index, color=COLORS[0], linewidth=0.7, alpha=0.35)
    if few:
        ax.legend()
    some = f" of the first {_MOST_CURVES} arms" * (problem.arm_count > _MOST_CURVES)
    ax.set(
        xlabel="Chance that the arm is in its best state",
        ylabel="Index, in units of reward",
        title=literal(f"{problem.name}: the Whittle index{some}"),
    )


def _line(solved: SolvedProblem, number: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Chances of an arm's best state, and a belief with each, padded to the size of the largest arm."""
    arm = solved.table.arms[number]
    order = np.argsort(arm.emission @ solved.table.reward_values, kind="stable")
    corners = Grid.spanning(arm, 1).corners()
    if np.ptp(corners[:, order[-1]]) < 1e-6:  # An arm with no memory has only one belief: show them all.
        corners = np.eye(len(order))
    beliefs = np.linspace(corners[order[0]], corners[order[-1]], _SAMPLES)
    chances = beliefs[:, order[-1]] if len(order) > 1 else np.linspace(0, 1, _SAMPLES)
    return chances, np.pad(beliefs, ((0, 0), (0, solved.table.model.states - len(order))))
