"""``tseetc fit``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Exit, Option

from tseetc.cli.checks import ModelChecks, Report, model_checks_json, print_check
from tseetc.cli.fit_view import Glance, population_json, print_fit, print_ranking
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
from tseetc.progress import report_without_terminal

if TYPE_CHECKING:
    from tseetc.inference.arm_fit import ArmFit


@command
@report_without_terminal()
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
    check_outputs((out, FIT), (report, REPORT), inputs=[path, features])
    log = reading.read(path)
    model = model_for(log, modelling.build())
    pulls, pool, table = histories(log, model), pooling.kind, reading.features(features)

    from tseetc.inference.fit import fit_histories
    from tseetc.inference.fitting import MANY_ARMS, Fitting

    heading = f"{describe_reading(log, model)} Intervals hold 90% of the posterior.\n"
    figures = {**reading_json(log, model), "rewards": model.rewards, "pooled": pool is True}
    needs_draws = out or report or checking != ModelChecks() or pool or table or model.population
    if len(pulls) > MANY_ARMS and not needs_draws:
        keep: Any = _figures if as_json else Glance.of
        arms = Fitting(pulls, model, backend, seed, log.end + 1 - log.is_open, keep).apart()
        if as_json:
            print_json(figures | {"arms": arms})
        else:
            console.print(heading)
            print_ranking(list(arms.values()), minimize)
        _exit([arm["converged"] if as_json else arm.converged for arm in arms.values()])

    fitted = fit_histories(pulls, model, backend, seed, pool, log.end - log.is_open, table)
    if out:
        fitted.save(out)
        messages.print(f"Saved {out}")
    checks = checking.run(log, fitted, backend, seed, table)
    if as_json:
        figures |= {"population": population_json(fitted.population)} if fitted.population else {}
        arms = {name: _figures(arm) for name, arm in fitted.arms.items()}
        print_json(figures | {"arms": arms} | model_checks_json(checks))
    else:
        console.print(heading)
        print_fit(fitted, minimize)
        for title, check in checks.items():
            print_check(check, title)
    if report:
        from tseetc.plots.report import write_report

        write_report(fitted, report, log, checks)
        messages.print(f"Saved {report}")
    _exit([arm.converged for arm in fitted.arms.values()])


def _exit(converged: list[bool]) -> NoReturn:
    if failed := converged.count(False):
        messages.print(f"The fit did not converge for {failed} of {len(converged)} arms.")
    raise Exit(1 if failed else 0)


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
