"""``tseetc run``: compare agents by their regret."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from tseetc.cli.options import (
    Json,
    Minimize,
    ModelOptions,
    Objective,
    PoolOptions,
    Seed,
    command,
    describe_objective,
    split_numbers,
)
from tseetc.cli.output import console, messages, print_json
from tseetc.cli.results_view import (
    FigureFormat,
    Format,
    announce,
    figure_paths,
    print_results,
    results_json,
    save_figures,
)
from tseetc.errors import InputError
from tseetc.io.kinds import FIGURE
from tseetc.io.outputs import check_outputs

_INTERRUPTED = 130

_AGENT_HELP = (
    "A name with any settings, such as tseetc:explore=20, or your own as FILE.py:Class. Repeat it to compare "
    "several. The names: bayes-ucb, thompson, tseetc, beta-ts, discounted-ts, stay, epsilon-greedy, "
    "sw-ucb, rucb, q-learning, seeu, no-calls, round-robin, whittle-draw, oracle, random."
)


def _work_option(help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Workers and files", **settings)


@command
def run(
    modelling: ModelOptions,
    pooling: PoolOptions,
    problem: Annotated[
        str, Option(help="A TOML file, or paper, bayes, fatigue, channels or outreach.")
    ] = "paper",
    agent: Annotated[list[str] | None, Option(help=_AGENT_HELP, show_default="all")] = None,
    horizon: Annotated[
        int | None, Option(help="Steps in a run.", show_default="50000, or the problem's")
    ] = None,
    horizons: Annotated[str | None, Option(help="Sweep these, such as 2000,20000, for an exponent.")] = None,
    runs: Annotated[int, Option(help="Independent runs of each agent.")] = 100,
    pulls: Annotated[int | None, Option(help="Arms pulled a step.", show_default="the problem's")] = None,
    seed: Seed = 0,
    objective: Objective = None,
    minimize: Minimize = False,
    workers: Annotated[int | None, _work_option("Processes to use.", show_default="every core")] = None,
    scheduler: Annotated[str | None, _work_option("Use a Dask cluster.", metavar="ADDRESS")] = None,
    output: Annotated[
        Path, _work_option("A .nc file, or a folder of numbered experiments.", "--output", "-o")
    ] = Path("results"),
    overwrite: Annotated[bool, _work_option("Replace the results in the .nc file.", "--overwrite")] = False,
    resume: Annotated[
        bool, _work_option("Reuse saved runs of your own code, if unchanged.", "--resume")
    ] = False,
    plots: Annotated[bool, _work_option("Save figures beside the results.")] = True,
    figure_format: Format = FigureFormat.PNG,
    json: Json = False,
) -> None:
    """Compare agents by their regret. With no options, this is the slides' experiment.

    If it is interrupted, the same command resumes it. Runs of your own code need --resume too.
    """
    from tseetc.problems.catalogue import load_problem
    from tseetc.simulation import experiment

    if horizons is None:
        conduct = partial(experiment.run, horizon=horizon)
    elif horizon is None:
        conduct = partial(experiment.sweep, horizons=_whole_numbers(horizons))
    else:
        raise InputError("Give --horizon for one experiment or --horizons for a sweep, not both.")
    loaded = load_problem(problem, pulls, objective)
    if plots and output.suffix.lower() == ".nc" and output.expanduser().parent.is_dir():
        check_outputs(*((path, FIGURE) for path in figure_paths(output, figure_format, horizons is not None)))
    try:
        with redirect_stdout(sys.stderr):  # a user's agent may print
            results = conduct(
                problem,
                agent or None,
                runs=runs,
                seed=seed,
                pulls=pulls,
                model=modelling.build(loaded.model),
                objective=objective,
                pool=pooling.kind,
                minimize=minimize,
                workers=workers,
                scheduler=scheduler,
                output=output,
                overwrite=overwrite,
                resume=resume,
            )
    except KeyboardInterrupt:
        messages.print(
            "Interrupted. Finished runs are kept, and the same command resumes. "
            "Add --resume if it runs code of your own."
        )
        raise Exit(_INTERRUPTED) from None
    if not json:
        if heading := describe_objective(
            loaded.objective, objective is not None, loaded.action_dependent or modelling.action_dependent
        ):
            console.print(heading, soft_wrap=True)
        print_results(results)
    figures = save_figures(results, results.path, figure_format) if plots and results.path else []
    if json:
        print_json(results_json(results, figures))
    announce([results.path, *figures])


def _whole_numbers(text: str) -> list[Any]:
    """Any that are not whole stay as they are, for the experiment to refuse by value."""
    return [int(each) if each.is_integer() else each for each in split_numbers("--horizons", text) or ()]
