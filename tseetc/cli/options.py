"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.errors import InputError
from tseetc.naming import load_function

if TYPE_CHECKING:
    from tseetc.io.log import Log
    from tseetc.model.settings import Model

Seed = Annotated[int, Option(min=0, help="Seed of every random choice.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Minimize = Annotated[bool, Option("--minimize", help="Lower is better, as for a cost or a latency.")]
Objective = Annotated[
    str | None,
    Option(help="pulled: only pulled arms earn. all: every arm earns, pulled or not.", show_default="pulled"),
]
Pool = Annotated[
    bool,
    Option("--pool", help="The arms share their matrices but not their states.", rich_help_panel="Model"),
]


def _model_option(help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Model", **settings)


@dataclass(frozen=True)
class PoolOptions:
    """How much the arms learn from each other."""

    pool: Pool = False
    partial_pool: Annotated[
        bool, _model_option("The arms come from one population, which is learned too.", "--partial-pool")
    ] = False

    @property
    def kind(self) -> bool | str:
        if self.pool and self.partial_pool:
            raise InputError("Give --pool, for arms that are all alike, or --partial-pool, but not both.")
        return "partial" if self.partial_pool else self.pool


FeatureFile = Annotated[
    Path | None,
    _model_option("A table with a row an arm, which moves the population's mean.", metavar="FILE"),
]


def describe_objective(objective: str, is_given: bool, action_dependent: bool) -> str:
    """Whose rewards count. It is said wherever pulls change the arms, since then the choice matters."""
    if objective == "all":
        return "Objective: all. Every arm's reward counts, pulled or not."
    advice = "" if is_given else " If resting arms earn too, as in outreach, give --objective all."
    return f"Objective: pulled. Only what the pulled arms pay counts.{advice}" * action_dependent


@dataclass(frozen=True)
class ModelOptions:
    """The model to learn. What is not given keeps its default."""

    states: Annotated[int | None, _model_option("The number of hidden states.", show_default="2")] = None
    rewards: Annotated[str | None, _model_option("Every reward value, such as --rewards=-1,0,1.")] = None
    epsilon: Annotated[
        float | None, _model_option("The floor under every probability.", show_default="1e-9")
    ] = None
    concentration: Annotated[
        float | None, _model_option("Of every Dirichlet row.", show_default="1, less for over 4 rewards")
    ] = None
    action_dependent: Annotated[
        bool, _model_option("A pull changes how the arm moves.", "--action-dependent")
    ] = False
    emission: Annotated[
        str | None,
        _model_option("categorical, normal, lognormal, poisson, or state.", show_default="categorical"),
    ] = None
    location: Annotated[
        float | None, _model_option("A typical reward, or its logarithm.", show_default="the log's")
    ] = None
    scale: Annotated[
        float | None, _model_option("How far rewards spread about it.", show_default="the log's")
    ] = None
    min_sd: Annotated[float | None, _model_option("The least standard deviation of a state.")] = None
    model: Annotated[
        str | None,
        _model_option(
            "Your own NumPyro function: of one arm, or of a population if it takes arms and features.",
            metavar="FILE.py:FUNCTION",
        ),
    ] = None

    def build(self, default: "Model | None" = None) -> "Model":
        """The default model, or this one, changed by the options that were given."""
        from tseetc.model.settings import Model

        default, rewards = default or Model(), split_numbers("--rewards", self.rewards)
        given = {
            name: value for name, value in asdict(self).items() if value is not None and value is not False
        }
        given.pop("rewards", None)
        if spec := given.pop("model", None):
            for name in given:
                raise InputError(
                    f"--model states the whole model, so --{name.replace('_', '-')} cannot go with it."
                )
            function = load_function(spec, "model")
            needed = [
                each
                for each in inspect.signature(function).parameters.values()
                if each.default is each.empty and each.kind == each.POSITIONAL_OR_KEYWORD
            ]
            is_of_many = len(needed) == 2 or "features" in inspect.signature(function).parameters
            return (Model.from_population if is_of_many else Model.from_numpyro)(function, rewards)
        if self.emission and self.emission.strip().lower() != default.emission:
            default = Model(default.states, epsilon=default.epsilon, emission=self.emission)
        if (concentration := given.pop("concentration", None)) is not None:
            given["transition_concentration"] = concentration
            given["emission_concentration"] = concentration if default.is_conjugate else None
        return replace(default, **given, rewards=default.rewards if rewards is None else rewards)


def describe_reading(log: "Log", model: "Model") -> str:
    """How a log was understood: its step, and any bins or scale."""
    from tseetc.model.scale import describe_scale

    return " ".join(filter(None, [f"Step: {log.step}.", log.describe_bins(), describe_scale(model)]))


def reading_json(log: "Log", model: "Model") -> dict[str, Any]:
    """The same for ``--json``."""
    scale = {name: getattr(model, name) for name in ("emission", "location", "scale", "min_sd")}
    return {"step": log.step, "bins": log.bins, "bin_values": log.bin_values, **scale}


def split_names(text: str | None) -> list[str] | None:
    """A list typed as ``a,b,c``."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def split_numbers(option: str, text: str | None) -> list[float] | None:
    """A list typed as ``0,1,2.5``."""
    try:
        return None if text is None else [float(number) for number in split_names(text) or ()]
    except ValueError:
        raise InputError(
            f"{option} takes numbers separated by commas, such as 0,1,2.5, not {text!r}."
        ) from None


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and hand the function the dataclass."""
    parameters = inspect.signature(function, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    options = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        each
        for name in parameters
        for each in (options[name].values() if name in groups else [parameters[name]])
    ]

    @wraps(function)
    def expanded(**values: Any) -> None:
        built = {
            name: group(**{key: values.pop(key) for key in options[name]}) for name, group in groups.items()
        }
        function(**values, **built)

    expanded.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in flat}
    return expanded
