"""``tseetc fit``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from tseetc.cli.checks import ModelChecks, Report, model_checks_json, print_check
from tseetc.cli.log_options import LogOptions, LogPath
from tseetc.cli.options import (
    Json,
    Minimize,
    ModelOptions,
    Pool,
    Seed,
    command,
    describe_reading,
    reading_json,
)
from tseetc.cli.output import console, messages, print_json, print_table
from tseetc.io.kinds import FIT, REPORT
from tseetc.io.outputs import check_outputs

if TYPE_CHECKING:
    from tseetc.inference.arm_fit import ArmFit, Credible
    from tseetc.inference.fit import Fit

_ARMS_IN_FULL = 12
_REWARDS_IN_FULL = 6


@command
def fit(
    path: LogPath,
    reading: LogOptions,
    modelling: ModelOptions,
    checking: ModelChecks,
    backend: Annotated[str, Option(help="auto, exact, smc, nuts, gibbs, slides or FILE.py:Class.")] = "auto",
    pool: Pool = False,
    minimize: Minimize = False,
    seed: Seed = 0,
    out: Annotated[Path | None, Option(help="Save the draws as netCDF, which ArviZ opens.")] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Say what a log tells of each arm: what its states pay, how long they last, which it is in now.

    Exits with 1 if the fit did not converge.
    """
    from tseetc.inference.names import check_backend
    from tseetc.model.observations import histories, model_for

    check_backend(backend)
    check_outputs((out, FIT), (report, REPORT), inputs=[path])
    log = reading.read(path)
    model = model_for(log, modelling.build())
    pulls = histories(log, model)

    from tseetc.inference.fit import fit_histories

    fitted = fit_histories(pulls, model, backend, seed, pool, log.end)
    if out:
        fitted.save(out)
        messages.print(f"Saved {out}")
    checks = checking.run(log, fitted, backend, seed)
    if as_json:
        arms = {name: _figures(arm) for name, arm in fitted.arms.items()}
        figures = {**reading_json(log, model), "rewards": model.rewards, "pooled": pool, "arms": arms}
        print_json(figures | model_checks_json(checks))
    else:
        console.print(f"{describe_reading(log, model)} Intervals hold 90% of the posterior.\n")
        _print_fit(fitted, minimize)
        for heading, check in checks.items():
            print_check(check, heading)
    if failed := sum(not arm.converged for arm in fitted.arms.values()):
        messages.print(f"The fit did not converge for {failed} of {len(fitted.arms)} arms.")
    if report:
        from tseetc.plots.report import write_report

        write_report(fitted, report, log, checks)
        messages.print(f"Saved {report}")
    raise Exit(0 if fitted.converged else 1)


def _figures(arm: "ArmFit") -> dict[str, Any]:
    return {
        "backend": arm.backend,
        "observations": arm.history.size,
        **{f"{name}_mean": matrix for name, matrix in arm.mean.moves.items()},
        "emission_mean": arm.mean.emission,
        "parameters": {name: values.mean((0, 1)) for name, values in arm.sites.items()},
        "forecast": arm.forecast if arm.model.is_finite else None,
        "expected_reward": arm.expected_reward,
        "log_evidence": arm.log_evidence,
        "min_ess": arm.min_ess,
        "converged": arm.converged,
        "mostly_prior": arm.mostly_prior,
        "pseudo_counts": arm.pseudo_counts,
        "states": {name: estimate._asdict() for name, estimate in arm.states._asdict().items()},
        "notes": arm.notes,
    }


def _print_fit(fitted: "Fit", minimize: bool) -> None:
    arms = list(fitted.arms.values())
    few = len(arms) <= _ARMS_IN_FULL
    if few:
        for arm in arms:
            _print_arm(arm)
    else:
        arms.sort(key=lambda arm: arm.expected_reward, reverse=not minimize)
        print_table(
            ["arm", "observations", "next reward", "backend", "converged", "mostly prior"],
            (
                [arm.name, arm.history.size, f"{arm.expected_reward:.3g}", arm.backend]
                + ["yes" if flag else "no" for flag in (arm.converged, arm.mostly_prior)]
                for arm in arms
            ),
        )
        console.print("For each arm's states, use --json, or name a few with --arms.\n")
    if few or fitted.pooled:
        _print_parameters(fitted)


def _print_arm(arm: "ArmFit") -> None:
    print_table(
        ["state", "pays", "lasts (steps)", "chance now", "pseudo-count"],
        (
            [
                state,
                *(_interval(estimate, state) for estimate in arm.states),
                f"{arm.pseudo_counts[state]:,.1f}",
            ]
            for state in range(arm.model.states)
        ),
        title=f"{arm.name}: {arm.history.size:,} observations",
    )
    chances = zip(arm.model.reward_values, arm.forecast, strict=True) if _has_few_rewards(arm) else ()
    listed = "".join(f"; {value:g} with chance {chance:.3f}" for value, chance in chances)
    console.print(f"Next reward: {arm.expected_reward:.4g} on average{listed}")
    facts = [f"Backend {arm.backend}", "converged" if arm.converged else "NOT CONVERGED"]
    facts += [] if arm.min_ess is None else [f"smallest ESS {arm.min_ess:,.0f}"]
    facts += [] if arm.log_evidence is None else [f"log evidence {arm.log_evidence:,.2f}"]
    console.print(", ".join(facts))
    for note in arm.notes:
        console.print(note, style="yellow")
    console.print()


def _print_parameters(fitted: "Fit") -> None:
    import numpy as np

    from tseetc.inference.arm_fit import Credible
    from tseetc.model.arm import Arm

    for name, arm in fitted.distinct.items():
        states = range(arm.model.states)
        matrices = {
            field: (matrix, [f"to {state}" for state in states]) for field, matrix in arm.draws.moves.items()
        }
        if _has_few_rewards(arm) and arm.model.emission != "state":
            matrices["emission"] = (
                arm.draws.emission,
                [f"reward {value:g}" for value in arm.model.reward_values],
            )
        for field, (matrix, columns) in matrices.items():
            estimate = Credible.of(matrix)
            rows = (
                [state, *(_interval(estimate, (state, to)) for to in range(len(columns)))] for state in states
            )
            print_table(["state", *columns], rows, title=f"{name}: {field.replace('_', ' ')}")
        sites = {
            f"{site}{list(index) or ''}": _interval(Credible.of(values[:, :, *index]), ())
            for site, values in ({} if arm.model.is_conjugate else arm.sites).items()
            if site.removesuffix("_unshifted") not in Arm._fields or (site == "initial" and arm.model.program)
            for index in np.ndindex(values.shape[2:])
        }
        if sites:
            print_table(["site", "posterior"], sites.items(), title=f"{name}: parameters")


def _has_few_rewards(arm: "ArmFit") -> bool:
    """Whether there is room for each reward's chance. ``--json`` has them all."""
    return 0 < len(arm.model.rewards or ()) <= _REWARDS_IN_FULL


def _interval(estimate: "Credible", index: Any) -> str:
    """An estimate, to two digits of its interval's width."""
    value, lower, upper = (float(part[index]) for part in estimate)
    width = upper - lower
    if 0 < abs(value) < 1e-6 and width < 1e-6:
        return f"{value:.3g} [{lower:.3g}, {upper:.3g}]"
    decimals = (
        min(max(1 - math.floor(math.log10(width)), 0), 9) if 1e-12 * abs(value) < width < math.inf else 2
    )
    return f"{value:.{decimals}f} [{lower:.{decimals}f}, {upper:.{decimals}f}]"
