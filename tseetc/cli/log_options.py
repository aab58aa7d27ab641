"""The options that say how to read a log."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tseetc.cli.options import split_names, split_numbers

if TYPE_CHECKING:
    from tseetc.io.features import Features
    from tseetc.io.log import Log

LogPath = Annotated[
    Path,
    Argument(metavar="LOG", help="A CSV, JSON lines, Parquet or Excel file of pulls; - for standard input."),
]


def _log_option(help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Reading the log", **settings)


@dataclass(frozen=True)
class LogOptions:
    """How to read a log."""

    time: Annotated[str | None, _log_option("The column of times.", show_default="time")] = None
    arm: Annotated[str | None, _log_option("The column of arm names.", show_default="arm")] = None
    reward: Annotated[str | None, _log_option("The column of rewards.", show_default="reward")] = None
    action: Annotated[str | None, _log_option("A column with 1 for a pull, and 0 for an arm only seen.")] = (
        None
    )
    start: Annotated[
        str | None, _log_option("first: each arm starts at its own first row.", show_default="log")
    ] = None
    wide: Annotated[bool, _log_option("The file has one column an arm.", "--wide")] = False
    step: Annotated[str | None, _log_option("The length of a step, such as 100ms, 1d or 5.")] = None
    bins: Annotated[str | None, _log_option("Edges, such as 0,5, that sort measurements into bins.")] = None
    values: Annotated[str | None, _log_option("The reward of each bin, such as 1,5,20.")] = None
    repeats: Annotated[bool, _log_option("Keep several rows of one arm in one step.", "--repeats")] = False
    arms: Annotated[str | None, _log_option("The arms, such as a,b, whether or not they have rows.")] = None
    time_format: Annotated[str | None, _log_option("How dates are spelled, such as %d/%m/%Y.")] = None
    decimal: Annotated[str | None, _log_option("The decimal mark, where the file leaves it open.")] = None
    encoding: Annotated[str | None, _log_option("The text encoding, such as cp1252.")] = None

    def features(self, path: Path | None) -> "Features | None":
        """Its column of names is called as in the log."""
        from tseetc.io.features import read_features

        return (
            None
            if path is None
            else read_features(path, arm=self.arm or "arm", decimal=self.decimal, encoding=self.encoding)
        )

    def read(self, path: Path) -> "Log":
        from tseetc.io.reading import read_log

        given: dict[str, Any] = asdict(self)
        given.update(
            bins=split_numbers("--bins", self.bins),
            values=split_numbers("--values", self.values),
            arms=split_names(self.arms),
        )
        return read_log(path, **{name: value for name, value in given.items() if value is not None})
