"""``tseetc plot``: show saved results again."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tseetc.cli.checks import check_figure_name
from tseetc.cli.options import Json
from tseetc.cli.output import print_json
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
from tseetc.io.kinds import FIGURE, TABLE
from tseetc.io.outputs import check_outputs


def plot(
    path: Annotated[Path, Argument(metavar="RESULTS", help="A .nc file, or a folder for its latest one.")],
    agent: Annotated[list[str] | None, Option(help="Draw only this agent. Repeat it for several.")] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="AGENT=TEXT", help="What the legend calls an agent. Repeat it for several."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="One figure with both panels, such as regret.pdf.")
    ] = None,
    figure_format: Format = FigureFormat.PNG,
    csv: Annotated[Path | None, Option(help="Also export the tidy table to this file.")] = None,
    json: Json = False,
) -> None:
    """Print and draw saved results, without running anything. By default the figures go beside them."""
    from tseetc.plots.regret import regret_figure
    from tseetc.plots.style import save_figure
    from tseetc.simulation.results import Results
    from tseetc.simulation.storage import latest_results

    source = latest_results(path)
    results = Results.load(source)
    if csv and csv.suffix.lower() != ".csv":
        raise InputError(f"--csv {csv}: the table's name must end in .csv.")
    labels = dict(_split_label(each, results.agents) for each in label or ())
    check_figure_name(output)
    figures = [output] if output else figure_paths(source, figure_format, results.swept)
    check_outputs(*((figure, FIGURE) for figure in figures), (csv, TABLE), inputs=[source])
    if output:
        save_figure(regret_figure(results, agent, labels), output)
    else:
        save_figures(results, source, figure_format, agent, labels)
    if csv:
        results.to_csv(csv)
    if json:
        print_json(results_json(results, figures))
    else:
        print_results(results)
    announce([*figures, csv] if csv else figures)


def _split_label(text: str, agents: tuple[str, ...]) -> tuple[str, str]:
    """An agent's name may hold = signs of its own."""
    for agent in sorted(agents, key=len, reverse=True):
        if text.startswith(f"{agent}="):
            return agent, text.removeprefix(f"{agent}=")
    raise InputError(f"--label takes AGENT=TEXT, not {text!r}. The agents: {', '.join(agents)}.")
