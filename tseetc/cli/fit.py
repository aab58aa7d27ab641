"""``tseetc fit``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from tseetc.cli.checks import ModelChecks, Report, model_checks_json, print_check
from tseetc.cli.fit_view import population_json, print_fit
from tseetc.cli.log_options import LogOptions, LogPath
from tseetc.cli.options import (
    FeatureFile,
    Json,
    Minimize,
    ModelOptions,
    PoolOptions,
    Seed,
    command,
    describe_reading,
    reading_json,
)
from tseetc.cli.output import console, messages, print_json
from tseetc.io.kinds import FIT, REPORT
from tseetc.io.outputs import check_outputs
from tseetc.parallel import map_threads
from tseetc.progress import report_without_terminal

if TYPE_CHECKING:
    from tseetc.inference.arm_fit import ArmFit


@command
def fit(
    path: LogPath,
    reading: LogOptions,
    modelling: ModelOptions,
    pooling: PoolOptions,
    checking: ModelChecks,
    backend: Annotated[
        str, Option(help="auto, exact, smc, importance, nuts, gibbs, slides or FILE.py:Class.")
    ] = "auto",
    features: FeatureFile = None,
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
    report_without_terminal()
    check_outputs((out, FIT), (report, REPORT), inputs=[path, features])
    log = reading.read(path)
    model = model_for(log, modelling.build())
    pulls, pool, table = histories(log, model), pooling.kind, reading.features(features)

    from tseetc.inference.fit import fit_histories

    fitted = fit_histories(pulls, model, backend, seed, pool, log.end - log.is_open, table)
    if out:
        fitted.save(out)
        messages.print(f"Saved {out}")
    checks = checking.run(log, fitted, backend, seed)
    if as_json:
        arms = dict(zip(fitted.arms, map_threads(_figures, fitted.arms.values()), strict=True))
        figures = {**reading_json(log, model), "rewards": model.rewards, "pooled": fitted.pooled}
        figures |= {"population": population_json(fitted.population)} if fitted.population else {}
        print_json(figures | {"arms": arms} | model_checks_json(checks))
    else:
        console.print(f"{describe_reading(log, model)} Intervals hold 90% of the posterior.\n")
        print_fit(fitted, minimize)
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
