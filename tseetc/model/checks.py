"""Refuse numbers that are not what they should be, by the name and the row at fault."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tseetc.errors import InputError, LimitError
from tseetc.io.log import as_floats
from tseetc.model.arm import Arm

MAX_STATES = 32
MAX_REWARDS = 100
ROUNDING = 2e-3
"""How far from 1 a typed row may sum, as 0.333, 0.333, 0.333 does."""


def as_arm(arm: Any) -> Arm:
    """An arm whose shapes agree, with a uniform start if it has none, and a distribution as an ``Emission``.

    Only shapes are read, so this serves inside compiled code too.
    """
    if not isinstance(arm, Arm):
        raise InputError(f"An arm must be a tseetc.Arm, not {type(arm).__name__}.")
    shape = arm.transition.shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise InputError(f"transition has shape {shape}; it needs a row and a column for each state.")
    leading, states = shape[:-2], shape[-1]
    if arm.after_pull.shape != shape:
        raise InputError(
            f"transition_when_pulled has shape {arm.after_pull.shape}, but transition has {shape}."
        )
    initial = np.full(states, 1 / states) if arm.initial is None else arm.initial
    if initial.shape not in ((states,), (*leading, states)):
        raise InputError(f"initial has shape {initial.shape}, but {states} states need {(states,)}.")
    arm = arm._replace(initial=initial.__array_namespace__().broadcast_to(initial, (*leading, states)))
    if arm.is_finite and arm.emission.shape[:-1] != (*leading, states):
        raise InputError(
            f"emission has shape {arm.emission.shape}; it needs a row for each of the {states} states, and a "
            "column for each reward."
        )
    if not hasattr(arm.emission, "batch_shape"):
        return arm
    if leading or (arm.emission.batch_shape, arm.emission.event_shape) != ((states,), ()):
        raise InputError(
            f"emission has batch shape {arm.emission.batch_shape} and event shape "
            f"{arm.emission.event_shape}. It must give one number in each state of one arm: batch shape "
            f"{(states,)} and event shape ()."
        )
    from tseetc.model.emission import Emission

    return arm._replace(emission=Emission.of(arm.emission))


def checked_arm(arm: Any, rounding: float = ROUNDING) -> Arm:
    """``as_arm``, as NumPy arrays whose rows are distributions. Leading axes may run over draws or arms."""
    if isinstance(arm, Arm):
        arrays = {name: part for name, part in arm._asdict().items() if name != "emission" or arm.is_finite}
        arm = arm._replace(**{
            name: checked_rows(name, part, rounding, is_matrix=name != "initial")
            for name, part in arrays.items()
            if part is not None
        })  # fmt: skip
    return as_arm(arm).map(_on_host)


def checked_rows(
    name: str, rows: ArrayLike, rounding: float = ROUNDING, is_matrix: bool = True
) -> NDArray[np.float64]:
    """A distribution, or any array of them. Rounding is forgiven and removed."""
    values = np.atleast_1d(numbers(name, rows, finite=False))
    totals = values @ np.ones(values.shape[-1])
    if values.min(initial=0) >= 0 and np.abs(totals - 1).max(initial=0) <= rounding:
        return values / totals[..., None]
    index = tuple(np.argwhere(~((values >= 0).all(-1) & (np.abs(totals - 1) <= rounding)))[0])
    place, row = f"{name}, row {index[-1] + 1}" if index and is_matrix else name, values[index]
    if not np.isfinite(row).all():
        raise InputError(f"{place}: {row[~np.isfinite(row)][0]} is not a finite number.")
    if row.min() < 0:
        raise InputError(f"{place}: {row.min():g} is negative, so it is not a probability.")
    transposed = index and is_matrix and np.allclose(values.sum(-2), 1)
    advice = " Its columns do, so transpose it." if transposed else ""
    raise InputError(f"{place}: the probabilities sum to {row.sum():g}, not 1.{advice}")


def checked_rewards(rewards: Any) -> NDArray[np.float64]:
    """Reward values: a short list of distinct numbers. A float32 of 0.1 is the 0.1 that it prints as."""
    numbers("rewards", rewards)
    values = as_floats(rewards)
    if values.ndim != 1 or not values.size:
        raise InputError("rewards must list at least one value, such as [0, 1].")
    if values.size > MAX_REWARDS:
        raise LimitError(
            f"There are {values.size:,} reward values; the limit is {MAX_REWARDS}. Give a distribution with "
            "--emission, or group them with --bins."
        )
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"rewards lists {distinct[counts.argmax()]:g} more than once.")
    return values


def numbers(name: str, value: Any, finite: bool = True) -> NDArray[np.float64]:
    """Any nesting of numbers as an array."""
    try:
        array = np.asarray(value, float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be numbers, in rows of equal length, not {value!r}.") from None
    if finite and not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, not {value!r}.")
    return array


def _on_host(part: Any) -> NDArray:
    return np.asarray(part, float if part.dtype.kind == "f" else None)
