"""What the commands that check a posterior share: their options and their output."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.cli.options import split_names
from tseetc.cli.output import console, print_table
from tseetc.errors import InputError

if TYPE_CHECKING:
    from tseetc.inference.fit import Fit
    from tseetc.io.log import Log
    from tseetc.validation.tables import Check

Report = Annotated[Path | None, Option(metavar="FILE.html", help="Save a self-contained page with plots.")]


@dataclass(frozen=True)
class ModelChecks:
    """Checks of the model against the log, which ``fit`` runs on request."""

    check_memory: Annotated[
        bool,
        Option("--check-memory", help="Test the autocorrelations and run lengths that the fit predicts."),
    ] = False
    compare_states: Annotated[
        str | None, Option(metavar="1,2,3", help="Compare these numbers of states by evidence and forecasts.")
    ] = None

    def __post_init__(self) -> None:
        counts = split_names(self.compare_states)
        if counts is not None and not (len(set(counts)) > 1 and all(map(str.isdecimal, counts))):
            raise InputError(
                f"--compare-states takes two or more counts, such as 1,2,3, not {self.compare_states!r}."
            )

    def run(self, log: "Log", fit: "Fit", backend: str, seed: int, features: Any) -> dict[str, "Check"]:
        """The outcome of each check that was asked for, by its heading."""
        checks: dict[str, Check] = {}
        if self.check_memory:
            from tseetc.validation.memory import check_memory

            checks["Memory"] = check_memory(fit, seed=seed)
        if counts := split_names(self.compare_states):
            from tseetc.validation.state_count import compare_states

            checks["Number of states"] = compare_states(
                log,
                fit.model,
                list(map(int, counts)),
                backend,
                seed,
                "partial" if fit.population else fit.pooled,
                features=features,
            )
        return checks


def print_check(check: "Check", title: str | None = None) -> None:
    """Print a check's table, and then its verdict, where the eye comes to rest."""
    from tseetc.validation.tables import cells

    table = check.table()
    if len(table):
        print_table(list(table.columns), cells(table), title)
    console.print(check.verdict, style="bold")


def model_checks_json(checks: Mapping[str, "Check"]) -> dict[str, Any]:
    """What ``ModelChecks.run`` found, under the keys ``memory`` and ``number_of_states``."""
    return {heading.lower().replace(" ", "_"): check.to_dict() for heading, check in checks.items()}


def check_figure_name(path: Path | None) -> None:
    """Refuse now a figure in an unknown format. Matplotlib is loaded only if there is a figure."""
    if path:
        from tseetc.plots.style import figure_format

        figure_format(path)
