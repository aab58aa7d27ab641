"""Between the results that a user reports and the outcomes that a session's agent sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tseetc.errors import InputError
from tseetc.io.log import Log, as_floats, in_bins, listing
from tseetc.model.history import History
from tseetc.model.observations import negated, outside_support
from tseetc.model.settings import Model


class Bins(NamedTuple):
    """The edges that group a measurement, and each bin's reward. A session freezes both."""

    edges: Sequence[float]
    values: Sequence[float]


@dataclass(frozen=True)
class Rewards:
    """What a session's results mean. To keep a cost low, the agent maximises its negative."""

    model: Model
    bins: Bins | None
    minimize: bool

    @staticmethod
    def of(model: Model, log: Log | None, minimize: bool) -> Rewards:
        bins = Bins(log.bins, log.bin_values) if log and log.bins and log.bin_values else None
        return Rewards(model, bins, bool(minimize))

    @cached_property
    def agents_model(self) -> Model:
        return self.model.negated() if self.minimize else self.model

    def signed(self, history: History) -> History:
        """From the user's sign to the agent's, or back."""
        return negated(history, self.model) if self.minimize else history

    def describe_bins(self) -> dict[str, Any]:
        """The bins under the names that a log and a saved session give them."""
        return {
            "bins": self.bins and tuple(self.bins.edges),
            "bin_values": self.bins and tuple(self.bins.values),
        }

    def outcome(self, reward: Any, measurement: Any) -> float | None:
        """What the agent sees of a result, or None for one that was lost."""
        if (reward is None) == (measurement is None):
            raise InputError("Give either a reward or a measurement. If the result was lost, give NaN.")
        given: Any = measurement if reward is None else reward
        if not isinstance(given, float | int | Real | np.bool_):
            raise InputError(f"A result must be a number, not {given!r}.")
        if math.isnan(given):
            return None
        if reward is None and self.bins:
            given = self.bins.values[int(in_bins(as_floats(measurement), self.bins.edges))]
        elif reward is None and self.model.is_finite:
            raise InputError("A measurement needs bins: start from read_log(path, bins=[...]).")
        if not self.model.is_finite:
            if not (math.isfinite(given) and self.model.prior.support.holds(float(given))):
                raise InputError(f"The result is refused: {outside_support(self.model, float(given))}")
            return 0.0 - float(given) if self.minimize else float(given)
        if (outcome := self._indices.get(given)) is None and (
            outcome := self._indices.get(as_floats(given).item())
        ) is None:
            advice = "Give a raw value as measurement=." if self.bins else "List every value in the Model."
            rewards = listing(f"{value:.15g}" for value in self.model.reward_values)
            raise InputError(f"The reward {given} is not one of {rewards}. {advice}")
        return outcome

    @cached_property
    def _indices(self) -> dict[float, int]:
        values = self.model.reward_values.tolist()
        return {value: index for index, value in enumerate(values[:: -1 if self.minimize else 1])}
