"""``tseetc validate``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tseetc.cli.checks import Report, check_figure_name, print_check
from tseetc.cli.log_options import LogOptions
from tseetc.cli.options import Json, ModelOptions, Pool, Seed, command, describe_reading, split_names
from tseetc.cli.output import console, messages, print_json
from tseetc.io.kinds import FIGURE, REPORT
from tseetc.io.outputs import check_outputs
from tseetc.validation.limits import check_backend_count


@command
def validate(
    reading: LogOptions,
    modelling: ModelOptions,
    path: Annotated[
        Path | None, Argument(metavar="[LOG]", help="A log. Without one, a simulated sticky arm.")
    ] = None,
    backends: Annotated[
        str | None,
        Option(
            help="Compared with the first, such as exact,nuts,smc:particles=256.",
            show_default="exact or smc, nuts",
        ),
    ] = None,
    pool: Pool = False,
    seed: Seed = 0,
    plot: Annotated[Path | None, Option(help="Save the overlaid posteriors, as .png, .pdf or .svg.")] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Check that several backends give the same posterior on one log. Exits with 1 if they do not."""
    from tseetc.inference.names import check_backend
    from tseetc.model.conjugate import SLIDES_EPSILON
    from tseetc.model.observations import histories, model_for
    from tseetc.model.settings import Model

    names = None if backends is None else _split_backends(backends)
    if names is not None:
        check_backend_count(names)
        for name in names:
            check_backend(name)
    check_figure_name(plot)
    check_outputs((plot, FIGURE), (report, REPORT), inputs=[path])
    model = modelling.build(None if path else Model(epsilon=SLIDES_EPSILON))
    if path:
        log = reading.read(path)
        model = model_for(log, model)
        histories(log, model)  # refuses an undeclared reward before JAX is loaded
    else:
        from tseetc.model.scale import without_data
        from tseetc.validation.datasets import example_log, log_from_prior

        log = (
            example_log(seed=seed)
            if model.is_conjugate
            else log_from_prior(model := without_data(model), seed)
        )

    from tseetc.validation.cross_check import cross_check

    check = cross_check(log, model, names, seed, pool)
    if as_json:
        print_json({"step": log.step} | check.to_dict())
    else:
        source = describe_reading(log, model) if path else f"The log is {log.size} simulated pulls."
        console.print(
            f"{source} In brackets: the distance from {check.reference}, in Monte Carlo standard errors."
        )
        print_check(check)
    if plot:
        from tseetc.plots.posterior import plot_posteriors
        from tseetc.plots.style import save_figure

        save_figure(plot_posteriors(check), plot)
        messages.print(f"Saved {plot}")
    if report:
        from tseetc.plots.report import write_report

        write_report(check, report, log)
        messages.print(f"Saved {report}")
    raise Exit(0 if check.passed else 1)


def _split_backends(text: str) -> list[str]:
    """Commas part backends, and also one backend's settings: ``exact,smc:particles=64,populations=32``."""
    names: list[str] = []
    for item in split_names(text) or ():
        key, is_setting, _ = item.partition("=")
        if names and is_setting and ":" not in key:
            names[-1] += f",{item}"
        else:
            names.append(item)
    return names
