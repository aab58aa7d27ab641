"""``tseetc fit``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from tseetc.cli.checks import ModelChecks, Report, model_checks_json, print_check
from tseetc.cli.log_options import LogOptions, LogPath
from tseetc.cli.options import Json, ModelOptions, Pool, Seed, command
from tseetc.cli.output import console, messages, print_json, print_table
from tseetc.io.kinds import FIT, REPORT
from tseetc.io.outputs import check_outputs

if TYPE_CHECKING:
    from tseetc.inference.arm_fit import ArmFit, Estimate
    from tseetc.inference.fit import Fit

_ARMS_IN_FULL = 12


@command
def fit(
    path: LogPath,
    reading: LogOptions,
    modelling: ModelOptions,
    checking: ModelChecks,
    backend: Annotated[str, Option(help="auto, exact, smc, nuts, gibbs, slides or FILE.py:Class.")] = "auto",
    pool: Pool = False,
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
        figures = {"step": log.step, "rewards": model.rewards, "pooled": pool, "arms": arms}
        print_json(figures | model_checks_json(checks))
    else:
        console.print(f"One step is {log.step}. Intervals hold 90% of the posterior.\n")
        _print_fit(fitted)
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
        **{f"{name}_mean": getattr(arm.mean, name) for name in arm.model.prior.matrices},
        "forecast": arm.forecast,
        "log_evidence": arm.log_evidence,
        "min_ess": arm.min_ess,
        "converged": arm.converged,
        "mostly_prior": arm.mostly_prior,
        "pseudo_counts": arm.pseudo_counts,
        "states": {name: estimate._asdict() for name, estimate in arm.states._asdict().items()},
        "notes": arm.notes,
    }


def _print_fit(fitted: "Fit") -> None:
    arms = list(fitted.arms.values())
    few = len(arms) <= _ARMS_IN_FULL
    if few:
        for arm in arms:
            _print_arm(arm)
    else:
        rewards = fitted.model.reward_values
        print_table(
            ["arm", "observations", "next reward", "backend", "converged", "mostly prior"],
            (
                [arm.name, arm.history.size, f"{arm.forecast @ rewards:.3g}", arm.backend]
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
    chances = zip(arm.model.reward_values, arm.forecast, strict=True)
    console.print(
        "Next reward: " + ", ".join(f"{value:g} with chance {chance:.3f}" for value, chance in chances)
    )
    facts = [f"Backend {arm.backend}", "converged" if arm.converged else "NOT CONVERGED"]
    facts += [] if arm.min_ess is None else [f"smallest ESS {arm.min_ess:,.0f}"]
    facts += [] if arm.log_evidence is None else [f"log evidence {arm.log_evidence:,.2f}"]
    console.print(", ".join(facts))
    for note in arm.notes:
        console.print(note, style="yellow")
    console.print()


def _print_parameters(fitted: "Fit") -> None:
    from tseetc.inference.arm_fit import Estimate

    for name, arm in fitted.distinct.items():
        for matrix in fitted.model.prior.matrices:
            estimate, states = Estimate.of(getattr(arm.draws, matrix)), range(fitted.model.states)
            values = fitted.model.reward_values
            columns = (
                [f"reward {value:g}" for value in values]
                if matrix == "emission"
                else [f"to {s}" for s in states]
            )
            rows = (
                [state, *(_interval(estimate, (state, to)) for to in range(len(columns)))] for state in states
            )
            print_table(["state", *columns], rows, title=f"{name}: {matrix.replace('_', ' ')}")


def _interval(estimate: "Estimate", index: Any) -> str:
    """An estimate, to two digits of its interval's width."""
    value, lower, upper = (float(part[index]) for part in estimate)
    width = upper - lower
    decimals = min(max(1 - math.floor(math.log10(width)), 0), 9) if 0 < width < math.inf else 2
    return f"{value:.{decimals}f} [{lower:.{decimals}f}, {upper:.{decimals}f}]"
