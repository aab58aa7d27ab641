"""One self-contained HTML page on a fit or a cross-check: the verdict first, then tables, then plots."""

import base64
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.fit import Fit
from tseetc.inference.population_fit import PopulationFit
from tseetc.inference.summary import summary
from tseetc.io.kinds import REPORT
from tseetc.io.log import Log, listing
from tseetc.io.outputs import check_outputs, write_output
from tseetc.plots.hidden_states import plot_hidden_states
from tseetc.plots.posterior import plot_densities, plot_energy, plot_ranks, plot_trace
from tseetc.plots.style import render_figure
from tseetc.validation.cross_check import CrossCheck
from tseetc.validation.tables import Check, cells

_ARMS_LISTED = 1000
_ARMS_IN_DETAIL = 4
_DPI = 110


class Block(NamedTuple):
    """A part of the page. Any field may be empty."""

    heading: str = ""
    level: int = 3
    text: str = ""
    table: pd.DataFrame | None = None
    figure: Figure | None = None


def write_report(
    result: Fit | CrossCheck,
    path: str | Path,
    log: Log | None = None,
    checks: Mapping[str, Check] | None = None,
) -> None:
    """Write a page that needs no other file and no network. It replaces only another report.

    Args:
        result: From ``fit`` or ``cross_check``.
        path: The HTML file to write.
        log: The log that was fitted, for its name and its own times.
        checks: Outcomes of ``check_memory`` or ``compare_states``, by the heading to give them.

    Raises:
        InputError: If a file of another kind is at that path.

    Examples:
        >>> import tseetc
        >>> tseetc.write_report(tseetc.fit(tseetc.example_log(20)), "report.html")
    """
    check_outputs((path, REPORT))
    checks = checks or {}
    if isinstance(result, Fit):
        fit, title, passed, verdict = result, "Fit", result.converged, _convergence(result)
        blocks = _fit_blocks(result, log, checks)
    else:
        fit, title, passed, verdict = (
            result.fits[result.reference],
            "Cross-check",
            result.passed,
            result.verdict,
        )
        blocks = _cross_check_blocks(result, log, checks)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("tseetc", "plots"), autoescape=True, trim_blocks=True
    )
    pages.filters.update(cells=cells, png=_png)
    page = pages.get_template("report.html").render(
        title=f"{title} of {Path(log.origin.name).name}" if log else title,
        verdicts=[
            ("", verdict, passed),
            *((name, each.verdict, getattr(each, "passed", None)) for name, each in checks.items()),
        ],
        scope=_scope(fit),
        blocks=blocks,
        model=repr(fit.model),
        version=version("tseetc"),
    )
    write_output(path, REPORT, page.encode())


def _fit_blocks(fit: Fit, log: Log | None, checks: Mapping[str, Check]) -> Iterator[Block]:
    if fit.population:
        yield from _population_blocks(fit.population)
    yield _arms_block(fit)
    yield from _check_blocks(checks)
    names = sorted(
        fit.distinct, key=lambda name: (fit.distinct[name].converged, -fit.distinct[name].history.size)
    )
    yield from _details({fit.distinct[names[0]].backend: fit}, names, log)


def _cross_check_blocks(check: CrossCheck, log: Log | None, checks: Mapping[str, Check]) -> Iterator[Block]:
    guide = (
        f"In brackets is each figure's distance from {check.reference}, in Monte Carlo standard errors; "
        "! marks one that chance does not explain. A long table keeps only the closest calls."
    )
    yield Block("Comparisons", 2, guide, check.table(most=200))
    yield from _check_blocks(checks)
    yield from _details(check.fits, check.arms_worst_first, log)


def _check_blocks(checks: Mapping[str, Check]) -> Iterator[Block]:
    return (Block(name, 2, check.verdict, check.table()) for name, check in checks.items())


def _population_blocks(population: PopulationFit) -> Iterator[Block]:
    rows = [
        {"quantity": name, "over the arms": part, **estimate._asdict()}
        for name, variation in population.variation.items()
        for part, estimate in variation._asdict().items()
    ]
    yield Block("The population", 2, "Intervals hold 90% of the posterior.", pd.DataFrame(rows))
    if rows := [
        {"feature": feature, "quantity": name, **effect._asdict()}
        for feature, effects in population.effects.items()
        for name, effect in effects.items()
    ]:
        guide = "Each is for one unit more of a number, or for a category against the commonest."
        yield Block("The features' effects", 2, guide, pd.DataFrame(rows))


def _arms_block(fit: Fit) -> Block:
    arms = sorted(fit.arms.values(), key=lambda arm: arm.converged)[:_ARMS_LISTED]
    rows = [
        {
            "arm": arm.name,
            "observations": arm.history.size,
            "backend": arm.backend,
            "converged": arm.converged,
            "min_ess": arm.min_ess,
            "log evidence": arm.log_evidence,
            "expected reward now": arm.expected_reward,
            "notes": " ".join(arm.notes),
        }
        for arm in arms
    ]
    cut = f"The first {len(arms):,} of {len(fit.arms):,}, those that did not converge first."
    return Block("Arms", 2, cut if len(arms) < len(fit.arms) else "", pd.DataFrame(rows))


def _details(fits: Mapping[str, Fit], names: list[str], log: Log | None) -> Iterator[Block]:
    """Each posterior's table and plots. Drawing is slow, so only the first few names get them."""
    first = next(iter(fits.values()))
    if len(names) > _ARMS_IN_DETAIL:
        yield Block(
            text=f"Details follow for {_ARMS_IN_DETAIL} of {len(names):,} arms, the most doubtful first."
        )
    for name in names[:_ARMS_IN_DETAIL]:
        arms = {backend: fit.distinct[name] for backend, fit in fits.items()}
        reference = next(iter(arms.values()))
        yield Block("All arms, pooled" if first.pooled else f"Arm {name}", 2, " ".join(reference.notes))
        if not all(arm.parameters.is_sound for arm in arms.values()):
            continue
        table = summary({name: reference}).droplevel("arm").reset_index().dropna(axis=1, how="all")
        yield Block(f"Parameters, by {reference.backend}", table=table)
        yield Block("Posterior", figure=plot_densities(arms))
        for arm in arms.values():
            yield from _sampler_blocks(arm)
        for arm in list(first.arms.values())[:_ARMS_IN_DETAIL] if first.pooled else [reference]:
            if arm.history.size:
                yield Block(
                    "Hidden states over time", figure=plot_hidden_states(arm, log.clock if log else None)
                )


def _sampler_blocks(fit: ArmFit) -> Iterator[Block]:
    """Independent draws have no order and no groups to examine, and particles have no order."""
    if fit.raw.kind == "chains":
        yield Block(
            f"Trace of {fit.backend}",
            3,
            "Chains that have mixed overlap, without drift.",
            figure=plot_trace(fit),
        )
    if fit.raw.kind != "independent" and min(fit.draws.initial.shape[:2]) > 1:
        guide = f"The {fit.raw.kind} agree if every line stays near 0."
        yield Block(f"Ranks of {fit.backend}", 3, guide, figure=plot_ranks(fit))
    if "energy" in fit.raw.statistics:
        guide = "The two densities should be alike, and each chain's BFMI above 0.3."
        yield Block(f"Energy of {fit.backend}", 3, guide, figure=plot_energy(fit))


def _convergence(fit: Fit) -> str:
    failed = [name for name, arm in fit.distinct.items() if not arm.converged]
    if failed:
        reasons = "; ".join(fit.distinct[failed[0]].diagnostics.problems)
        return f"Not converged: {listing(failed, most=5)}. On {failed[0]}, {reasons}."
    backends = listing(dict.fromkeys(arm.backend for arm in fit.arms.values()))
    vague = sum(arm.mostly_prior for arm in fit.arms.values())
    caveat = f" For {vague:,} of {len(fit.arms):,} arms the answer is mostly the prior." if vague else ""
    return f"Converged, by {backends}.{caveat}"


def _scope(fit: Fit) -> str:
    observations = sum(arm.history.size for arm in fit.arms.values())
    rewards = listing(f"{value:.15g}" for value in fit.model.rewards) if fit.model.rewards else fit.model.name
    arms = f"{len(fit.arms):,}{', pooled' * fit.pooled}"
    return f"Arms: {arms} · Observations: {observations:,} · States: {fit.model.states} · Rewards: {rewards}"


def _png(figure: Figure) -> str:
    return base64.b64encode(render_figure(figure, dpi=_DPI)).decode()
