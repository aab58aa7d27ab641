"""The numbers by which a posterior is judged, each under a name that a table or a plot can show."""

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.diagnostics import free_parameters
from tseetc.model.arm import Arm
from tseetc.model.settings import Model

Quantities = dict[str, NDArray[np.float64]]


def distinct_parameters(model: Model, arms: Arm) -> Quantities:
    """The free entries of an arm, less the first of a row of two, which only mirrors the second."""

    def mirrored(name: str) -> bool:
        return name.endswith(", 0]") and getattr(arms, name.partition("[")[0]).shape[-1] == 2

    return {name: draws for name, draws in free_parameters(model, arms).items() if not mirrored(name)}


def stays(model: Model, arms: Arm) -> Quantities:
    """Each state's chance of staying, under each transition matrix."""
    return {
        f"{name.replace('transition', 'stay')}[{state}]": getattr(arms, name)[..., state, state]
        for name in arms.moves
        for state in range(model.states if model.states > 1 else 0)
    }


def mean_rewards(model: Model, arms: Arm) -> Quantities:
    """What each state pays on average."""
    means = arms.mean_rewards(model.rewards)
    return {f"pay[{state}]": means[..., state] for state in range(model.states)}
