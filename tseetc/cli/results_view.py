"""How ``run`` and ``plot`` show results: as a table or JSON, and as figures."""

import math
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.cli.output import console, figure_or_dash, messages, print_table, significant

if TYPE_CHECKING:
    from tseetc.simulation.results import Results, Score


class FigureFormat(StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


Format = Annotated[FigureFormat, Option("--format", case_sensitive=False, help="Of the figures.")]


def results_json(results: "Results", figures: Sequence[Path]) -> dict[str, Any]:
    """What ``--json`` prints."""
    return {
        "problem": results.settings["problem"]["name"],
        "horizon": results.horizon,
        "horizons": results.settings["horizons"],
        "runs": results.runs,
        "seed": results.settings["seed"],
        "objective": results.settings["problem"].get("objective", "pulled"),
        "measure": results.measure,
        "bayesian": results.settings["bayesian"],
        "against_bound": results.settings["against_bound"],
        "gain": results.gain.mean(),
        "agents": {agent: results.figures(agent) for agent in results.agents},
        "left_out": results.settings["left_out"],
        "resumed_runs": results.settings["resumed_runs"],
        "results": str(results.path),
        "figures": list(map(str, figures)),
    }


def print_results(results: "Results") -> None:
    """A row for each agent, best first, under the name of the benchmark."""
    scores = {agent: results.score(agent) for agent in results.agents}
    columns = ["agent", "regret", "realised", "worst run", "reward", "seconds"]
    style = "z,.0f" if max(abs(score.regret) for score in scores.values()) >= 100 else "z,.2f"
    rows = {
        agent: _row(scores[agent], style) for agent in sorted(scores, key=lambda agent: scores[agent].regret)
    }
    if results.swept:
        columns[2:4] = "exponent", "95% interval"
        for agent, row in rows.items():
            value, _, lower, upper = results.exponent(agent)
            row[1:3] = (
                figure_or_dash(float(value), ".2f"),
                "-" if math.isnan(lower) else f"{lower:.2f} to {upper:.2f}",
            )
    console.print(f"{results.measure} after {results.horizon:,} steps", style="bold")
    console.print(f"Problem: {results.title}\nBenchmark: {results.benchmark}", soft_wrap=True)
    print_table(columns, ([agent, *row] for agent, row in rows.items()))
    for note in _notes(results, scores):
        console.print(note, soft_wrap=True)


def save_figures(
    results: "Results",
    beside: Path,
    suffix: str,
    agents: Sequence[str] | None = None,
    labels: dict[str, str] | None = None,
) -> list[Path]:
    """Save the slides' two figures, or a sweep's one, named after the results file."""
    from tseetc.plots.regret import plot_regret
    from tseetc.plots.style import save_figure

    paths = figure_paths(beside, suffix, results.swept)
    for path, log in zip(paths, [True] if results.swept else [False, True], strict=True):
        save_figure(plot_regret(results, log=log, agents=agents, labels=labels).figure, path)  # type: ignore[arg-type]
    return paths


def figure_paths(beside: Path, suffix: str, swept: bool) -> list[Path]:
    return [
        beside.with_suffix(f".{kind}.{suffix}") for kind in (["exponent"] if swept else ["regret", "loglog"])
    ]


def announce(paths: Sequence[Path | None]) -> None:
    messages.print(f"Saved {', '.join(map(str, paths))}")


def _row(score: "Score", style: str) -> list[str]:
    def with_error(value: float, error: float) -> str:
        return f"{value:{style}}" if math.isnan(error) else f"{value:{style}}±{error:{style}}"

    return [
        with_error(score.regret, score.regret_se),
        with_error(score.realized_regret, score.realized_regret_se),
        f"{score.worst_regret:{style}}",
        significant(score.mean_reward, 4),
        f"{score.seconds:.1f}",
    ]


def _notes(results: "Results", scores: dict[str, "Score"]) -> list[str]:
    notes = ["± is one standard error over runs. The reward is the mean a step."]
    if results.swept:
        horizons = ", ".join(f"{horizon:,}" for horizon in results.time)
        notes.append(f"Exponents are fitted over horizons {horizons}. TSEETC's theorem gives 0.5.")
    if results.settings["against_bound"]:
        notes.append("No policy may reach this bound, so even the best agent's regret can grow in a line.")
    if results.settings["problem"]["pulls"] > 1:
        notes.append("Several pulls a step are outside TSEETC's theorem.")
    if resumed := results.settings["resumed_runs"]:
        notes.append(f"{resumed:,} runs were taken over from an interrupted experiment.")
    notes += [
        f"{agent}: {score.unconverged:,} of {score.fits:,} posterior fits did not converge."
        for agent, score in scores.items()
        if score.unconverged
    ]
    return notes + [f"{agent} was left out. {why}" for agent, why in results.settings["left_out"].items()]
