"""``tseetc calibrate``."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tseetc.cli.checks import check_figure_name, print_check
from tseetc.cli.options import Json, ModelOptions, PoolOptions, Seed, command
from tseetc.cli.output import messages, print_json
from tseetc.io.kinds import FIGURE
from tseetc.io.outputs import check_outputs
from tseetc.validation.limits import DEFAULT_DATASETS, check_calibration_size


@command
def calibrate(
    modelling: ModelOptions,
    pooling: PoolOptions,
    backend: Annotated[
        str, Option(help="auto, exact, smc, importance, nuts, gibbs, slides or FILE.py:Class.")
    ] = "auto",
    datasets: Annotated[int, Option(help="How many simulated data sets to fit.")] = DEFAULT_DATASETS,
    steps: Annotated[
        int | None, Option(help="The steps that each spans.", show_default="75, or fewer if exact needs it")
    ] = None,
    updates: Annotated[int, Option(help="Give the backend each history in this many growing parts.")] = 1,
    seed: Seed = 0,
    plot: Annotated[Path | None, Option(help="Save the ranks' ECDFs, as .png, .pdf or .svg.")] = None,
    as_json: Json = False,
) -> None:
    """Check a backend on simulated data, whose true arms are known. Exits with 1 if it is not calibrated."""
    from tseetc.inference.names import check_backend

    check_backend(backend)
    check_calibration_size(datasets, steps, updates)
    check_figure_name(plot)
    check_outputs((plot, FIGURE))
    model = modelling.build()

    from tseetc.validation import calibration

    check = calibration.calibrate(
        backend, model, datasets=datasets, steps=steps, updates=updates, pool=pooling.kind, seed=seed
    )
    if as_json:
        print_json(check.to_dict())
    else:
        print_check(check, "Ranks of the truth: a right backend has shift 0 and spread 1")
    if plot:
        from tseetc.plots.posterior import plot_calibration
        from tseetc.plots.style import save_figure

        save_figure(plot_calibration(check), plot)
        messages.print(f"Saved {plot}")
    raise Exit(0 if check.passed else 1)
