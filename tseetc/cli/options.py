"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.errors import InputError

if TYPE_CHECKING:
    from tseetc.model.settings import Model

Seed = Annotated[int, Option(min=0, help="Seed of every random choice.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Minimize = Annotated[bool, Option("--minimize", help="Lower is better, as for a cost or a latency.")]
Pool = Annotated[
    bool,
    Option("--pool", help="The arms share their matrices but not their states.", rich_help_panel="Model"),
]


def _model_option(help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Model", **settings)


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

    def build(self, default: "Model | None" = None) -> "Model":
        """The default model, or this one, changed by the options that were given."""
        from dataclasses import replace

        from tseetc.model.settings import Model

        given: dict[str, Any] = {
            "states": self.states,
            "rewards": split_numbers("--rewards", self.rewards),
            "epsilon": self.epsilon,
            "transition_concentration": self.concentration,
            "emission_concentration": self.concentration,
            "action_dependent": self.action_dependent or None,
        }
        return replace(
            default or Model(), **{name: value for name, value in given.items() if value is not None}
        )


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
