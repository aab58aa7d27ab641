"""The location and scale of a built-in family, taken once from the rewards of all arms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tseetc.model.settings import Model

FIRST_RESULTS = 12
_MOST_FIRST_RESULTS = 60


def show_a_scale(rewards: NDArray[np.float64]) -> bool:
    """Whether a live agent has enough results to take the scale from.

    Until then it pulls the arms in turn.
    """
    rewards = rewards[~np.isnan(rewards)]
    return len(rewards) >= FIRST_RESULTS and (bool(np.ptp(rewards)) or len(rewards) >= _MOST_FIRST_RESULTS)


def without_data(model: Model) -> Model:
    """A model to simulate from. Unless it says otherwise, its rewards are 0, 1, ... and its scale is 1."""
    count = model.states if model.emission == "state" else len(model.columns or (0, 1))
    return with_scale(model.with_default_rewards(range(count)), np.zeros(0))


def with_scale(model: Model, rewards: NDArray[np.float64]) -> Model:
    """The model, with whatever it leaves open set so that its prior spans these rewards."""
    if not model.needs_scale:
        return model
    rewards = model.sign * rewards[~np.isnan(rewards)]
    if model.emission == "normal":
        values = rewards
    else:
        values = np.log(
            rewards[rewards > 0] if model.emission == "lognormal" else rewards[rewards >= 0] + 0.5
        )
    if not values.size:
        return replace(model, location=model.location or 0.0, scale=model.scale or 1.0)
    location, spread = float(values.mean()), float(values.std()) * bool(np.ptp(values))
    if model.emission == "poisson":
        location, spread = float(np.log((np.abs(rewards).sum() + 0.5) / len(rewards))), max(spread, 1.0)
    # Rewards that are all alike say only how large they are.
    scale = model.scale or spread or (abs(location) if model.emission == "normal" else 0) or 1.0
    model = replace(model, location=location if model.location is None else model.location, scale=scale)
    if model.emission == "poisson" or model.min_sd is not None:
        return model
    return replace(model, min_sd=float(np.clip(_least_sd(values, scale), scale / 1000, scale / 4)))


def describe_scale(model: Model) -> str:
    """A sentence with the settings that repeat this prior; empty for a model without a scale."""
    if model.scale is None or model.location is None:
        return ""
    floor = f", min_sd {model.min_sd:.4g}" if model.min_sd else ""
    unit = "" if model.emission == "normal" else ", in logarithms"
    settings = f"location {model.location:.6g}, scale {model.scale:.4g}{floor}"
    return f"Emission: {model.emission}, with {settings}{unit}."


def _least_sd(values: NDArray[np.float64], scale: float) -> float:
    """Half of the rounding. A narrower state would sit on one value, and explain it better than any real one.

    A value that recurs far more often than its neighbours is not rounding, but it needs a floor as much.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() == 1:
        return float(np.diff(distinct).min(initial=scale / 2)) / 2
    distances = np.abs(distinct - distinct[counts.argmax()])
    neighbour = np.where(distances > 0, distances, np.inf).argmin()
    stands_out = len(distinct) == 1 or counts.max() >= 10 * counts[neighbour]
    return max(float(distances[neighbour]) / 2, scale / 30 * stands_out)
