"""A model's settings as the checked arrays that its family is called with."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, require_number
from tseetc.model.checks import checked_rows
from tseetc.model.conjugate import ShiftedRows, default_concentration

if TYPE_CHECKING:
    from tseetc.model.settings import Model

SCALED_FAMILIES = ("normal", "lognormal", "poisson")


def check_scale(model: Model) -> None:
    if model.location is not None and np.ndim(model.location):
        raise InputError("location must be one number.")
    if model.scale is not None:
        require_number("scale", model.scale, strict=True)
    if model.min_sd is not None:
        require_number(
            "min_sd", model.min_sd, most=np.inf if model.scale is None else model.scale, strict=True
        )


def rows_of(model: Model, matrix: str, width: int) -> ShiftedRows:
    """The prior of the ``transition`` or the ``emission`` matrix."""
    name = f"{matrix}_concentration"
    given = default_concentration(width) if getattr(model, name) is None else getattr(model, name)
    concentration = _broadcast(name, given, (model.states, width))
    for row, column in np.argwhere(concentration <= 0)[:1]:
        raise InputError(f"{name}[{row}, {column}] is {concentration[row, column]:g}; it must be above 0.")
    name = "epsilon" if getattr(model, f"{matrix}_epsilon") is None else f"{matrix}_epsilon"
    floor = _broadcast(name, getattr(model, name), (model.states,))
    for value in floor[(floor < 0) | (floor * width >= 1)][:1]:
        raise InputError(
            f"{name} is {value:g}; it must be at least 0 and below 1/{width} = {1 / width:g}, "
            f"since a row of the {matrix} matrix has {width} entries."
        )
    return ShiftedRows(concentration, floor[:, None])


def initial_of(model: Model) -> NDArray[np.float64]:
    if model.initial is None:
        return np.full(model.states, 1 / model.states)
    if np.shape(model.initial) != (model.states,):
        raise InputError(f"initial needs one probability for each of the {model.states} states.")
    return checked_rows("initial", model.initial)


def arguments_of(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a built-in family is called with: the arrays, and then the sizes."""
    concentration, epsilon = rows_of(model, "transition", model.states)
    arrays = {"concentration": concentration, "epsilon": epsilon, "initial": initial_of(model)}
    sizes = {"states": model.states, "action_dependent": model.action_dependent}
    if model.is_conjugate:
        sizes["rewards"] = len(model.reward_values)
        arrays["emission_concentration"], arrays["emission_epsilon"] = rows_of(
            model, "emission", sizes["rewards"]
        )
    elif model.emission in SCALED_FAMILIES:
        scale = model.scale or 1.0
        arrays |= {"location": np.asarray(model.location or 0.0), "scale": np.asarray(scale)}
        if model.emission != "poisson":
            arrays["min_sd"] = np.asarray(model.min_sd or scale / 1000)
    return arrays, sizes


def _broadcast(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    try:
        return np.broadcast_to(np.asarray(value, float), shape).copy()
    except ValueError:
        raise InputError(f"{name} has shape {np.shape(value)}; give one number or shape {shape}.") from None
