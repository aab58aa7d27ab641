"""ArviZ's views of a posterior and of the checks on it."""

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit
from tseetc.io.log import listing
from tseetc.plots.arviz_grid import draw_panels, panel_figure
from tseetc.plots.style import COLORS, literal
from tseetc.validation.calibration import Calibration
from tseetc.validation.cross_check import CrossCheck
from tseetc.validation.quantities import Quantities, distinct_parameters, mean_rewards, stays

_MOST_PANELS = 12
_MOST_TRACED = 1000
_MOST_RANKED = 1600
_DENSITY_ALONE = dict.fromkeys(("credible_interval", "point_estimate", "point_estimate_text"), False)


def plot_posteriors(check: CrossCheck, arm: str | None = None) -> Figure:
    """Every backend's posterior of one arm, overlaid. By default, the arm on which they agree least.

    Args:
        check: From ``cross_check``.
        arm: The name of the arm to draw.

    Returns:
        A Matplotlib figure, for ``save_figure``.

    Examples:
        >>> import tseetc
        >>> check = tseetc.cross_check(tseetc.example_log(20), backends=["exact", "smc"])
        >>> tseetc.save_figure(tseetc.plot_posteriors(check), "posteriors.png")
    """
    arms = check.fits[check.reference].distinct
    arm = check.arms_worst_first[0] if arm is None else arm
    if arm not in arms:
        raise InputError(f"The check has no posterior {arm!r}. Choose from {listing(arms)}.")
    figure = plot_densities({backend: fit.distinct[arm] for backend, fit in check.fits.items()})
    figure.suptitle(f"Posterior of {literal(arm)}")
    return figure


def plot_densities(fits: dict[str, ArmFit]) -> Figure:
    """The density of each parameter under each of these fits, which are named in the legend."""
    first = next(iter(fits.values()))
    figure = panel_figure(list(_shown(first)))
    for index, (name, fit) in enumerate(fits.items()):
        draws = _shown(fit if fit is first else fit.numbered_like(first))
        if len(draws) == len(figure.axes) and all(np.ptp(values) > 0 for values in draws.values()):
            line = {
                "color": COLORS[index % len(COLORS)],
                "linestyle": "--" if index else "-",
                "label": literal(name),
            }
            draw_panels(
                arviz_plots.plot_dist, figure, draws, kind="kde", visuals={"dist": line, **_DENSITY_ALONE}
            )
    for axes in figure.axes:
        axes.set_ylim(bottom=0)
    if len(fits) > 1:
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
        )
    return figure


def plot_trace(fit: ArmFit) -> Figure:
    """Each chain's draws in order, thinned if they are many."""
    draws = {name: values[:, :: -(-values.shape[1] // _MOST_TRACED)] for name, values in _shown(fit).items()}
    figure = panel_figure(list(draws))
    line = {"alpha": 0.6, "linewidth": 0.5}
    draw_panels(
        arviz_plots.plot_trace, figure, draws, by_chain=True, visuals={"trace": line, "divergence": False}
    )
    return figure


def plot_ranks(fit: ArmFit) -> Figure:
    """How each chain's or population's ranks among all the draws depart from uniform."""
    draws = {name: values[:, :: -(-values.size // _MOST_RANKED)] for name, values in _shown(fit).items()}
    figure = panel_figure(list(draws))
    draw_panels(arviz_plots.plot_rank, figure, draws, by_chain=True, visuals={"ecdf_lines": {"linewidth": 1}})
    return figure


def plot_energy(fit: ArmFit) -> Figure:
    """NUTS's energies against their changes from draw to draw. Much narrower changes are a bad sign."""
    statistics = xr.Dataset({"energy": (("chain", "draw"), fit.raw.statistics["energy"])})
    statistics = statistics.assign_coords(chain=np.arange(statistics.sizes["chain"]))
    with pyplot.ioff():
        collection = arviz_plots.plot_energy(
            xr.DataTree.from_dict({"sample_stats": statistics}),
            backend="matplotlib",
            figure_kwargs={"figsize": (8, 2.4)},
        )
    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    return figure


def plot_calibration(calibration: Calibration) -> Figure:
    """For each quantity, the ECDF of the truth's ranks less the uniform one. A right backend stays near 0.

    Args:
        calibration: From ``calibrate``.

    Returns:
        A Matplotlib figure, for ``save_figure``.

    Examples:
        >>> import tseetc
        >>> calibration = tseetc.calibrate("exact", datasets=50, steps=9)
        >>> tseetc.save_figure(tseetc.plot_calibration(calibration), "ranks.png")
    """
    p_values = calibration.tests.p_value.groupby("quantity").min()
    names = [name for name in calibration.ranks if name in p_values.nsmallest(_MOST_PANELS)]
    figure = panel_figure(names)
    # One panel at a time, since not every quantity is ranked in every data set.
    for name, axes in zip(names, figure.axes, strict=True):
        ranks = {name: calibration.ranks[name].dropna().to_numpy()[None]}
        line = {"color": COLORS[int(p_values[name] < calibration.threshold)]}
        draw_panels(
            arviz_plots.plot_ecdf_pit, figure, ranks, [axes], visuals={"ecdf_lines": line, "ylabel": False}
        )
        axes.set_xlabel("rank of the truth")
    outcome = "passed" if calibration.passed else "failed where the line is orange"
    figure.suptitle(f"Calibration of {literal(calibration.backend)}: {outcome}")
    figure.supylabel("ECDF less uniform", fontsize=10)
    return figure


def _shown(fit: ArmFit) -> Quantities:
    """Every parameter of a small model; of a large one, how long its states last and what they pay."""
    parameters = distinct_parameters(fit.model, fit.draws)
    if 0 < len(parameters) <= _MOST_PANELS:
        return parameters
    halves = (list(half(fit.model, fit.draws).items())[: _MOST_PANELS // 2] for half in (stays, mean_rewards))
    return dict(item for half in halves for item in half)
