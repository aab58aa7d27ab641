"""The exact backend: the true mixture of Dirichlets, or a quick refusal."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, LimitError, require_number
from tseetc.inference.base import Backend, Draws
from tseetc.inference.exact.cost import Cost, cheapest_layout, estimate_cost, layout_cost, rotations
from tseetc.inference.exact.mixture import Mixture, with_pull
from tseetc.inference.exact.paths import Layout, PathCounts, advance, steps
from tseetc.model.arm import Arm
from tseetc.model.history import History
from tseetc.model.settings import Model
from tseetc.progress import progress

# A forecast may always take this long, however quick the fit was.
_FORECAST_SECONDS = 0.5


@dataclass(frozen=True)
class Exact(Backend[Mixture]):
    """The Bayes posterior, with no approximation. Its cost is polynomial in the steps that a log spans.

    Attributes:
        memory_gb: Refuse a history whose tables could take more memory than this.
        max_seconds: Refuse a history that would take longer than this on an ordinary core.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.Exact()).converged
        True
    """

    memory_gb: float = 3.0
    max_seconds: float = 600.0

    def __post_init__(self) -> None:
        require_number("memory_gb", self.memory_gb, strict=True)
        require_number("max_seconds", self.max_seconds, strict=True)

    def init(self, model: Model) -> Mixture:
        _ = model.conjugate  # refuses any other model
        return Mixture(History.of(), PathCounts.empty(Layout(model, None, 1)))

    def update(self, rng: np.random.Generator, posterior: Mixture, history: History) -> Mixture:
        model = posterior.model
        self.require_plain(history)
        if history.size and history.outcomes.max() >= len(model.reward_values):
            raise InputError(
                f"The history has outcome {history.outcomes.max()}, but outcomes are indices from 0 "
                f"into the model's {len(model.reward_values)} rewards."
            )
        layout, cost = cheapest_layout(model, history)
        if not self._affords(cost):
            raise self._refusal(model, history)
        table, known = PathCounts.empty(layout), 0
        if model.states == 1:
            totals = np.bincount(history.outcomes, minlength=len(table.totals))
            return Mixture(history, table._replace(totals=totals))
        if self._can_continue(posterior, history, cost):
            table, known = posterior.table, posterior.history.size
        remaining = list(steps(history, known))
        # Later steps take far longer than early ones.
        work = np.linspace(known / max(history.size, 1), 1, len(remaining)) ** 3
        with progress("Counting hidden paths", work.sum()) as report:
            for step, amount in zip(remaining, work, strict=True):
                table = advance(table, step)
                report(amount)
        return Mixture(history, table)

    def sample(self, rng: np.random.Generator, posterior: Mixture, draws: int) -> Arm:
        return posterior.sample(rng, draws)

    def draws(self, rng: np.random.Generator, posterior: Mixture) -> Draws:
        return super().draws(rng, posterior)._replace(log_evidence=posterior.log_evidence, copies=1.0)

    def exact_forecast(self, posterior: Mixture, time: int) -> NDArray[np.float64] | None:
        """The forecast for the history's last arm, unless it is so far ahead as to cost more than the fit."""
        history, layout = posterior.history, posterior.table.layout
        earliest = history.end
        if time < earliest:
            raise InputError(f"A forecast needs a time from {earliest} on, after the last pull, not {time}.")
        if time == earliest:
            return posterior.forecast(time)
        cost = layout_cost(layout, with_pull(history, time), history.size)
        allowed = _FORECAST_SECONDS + 2 * layout_cost(layout, history).seconds
        return posterior.forecast(time) if self._affords(cost) and cost.seconds <= allowed else None

    def check_reach(self, model: Model, history: History) -> None:
        self.init(model)
        # Rewards seen equally often can be shared among the states in the most ways.
        worst = history._replace(outcomes=np.arange(history.size) % len(model.reward_values))
        if not self._affords(estimate_cost(model, worst)):
            raise self._refusal(model, worst)

    def _affords(self, cost: Cost) -> bool:
        return cost.gigabytes <= self.memory_gb and cost.seconds <= self.max_seconds

    def _can_continue(self, posterior: Mixture, history: History, afresh: Cost) -> bool:
        """Whether the earlier table serves this history, and is the quicker way."""
        layout = posterior.table.layout
        if not history.extends(posterior.history) or layout.rotations != rotations(layout.model, history):
            return False
        cost = layout_cost(layout, history, posterior.history.size)
        return self._affords(cost) and cost.seconds <= afresh.seconds

    def _refusal(self, model: Model, history: History) -> LimitError:
        def too_much(size: int) -> bool:
            return not self._affords(estimate_cost(model, history.head(size)))

        reach = bisect.bisect_left(range(1, history.size + 1), True, key=too_much)
        cost = estimate_cost(model, history)
        span = int(history.rests.sum(dtype=float)) + history.size
        if cost.gigabytes > 1e4 or cost.seconds > 1e6:
            need, remedy = "is beyond any budget", ""
        elif cost.gigabytes > self.memory_gb:
            need = f"could take {cost.gigabytes:,.2f} GB, past memory_gb={self.memory_gb:g}"
            longer = f",max_seconds={math.ceil(cost.seconds)}" * (cost.seconds > self.max_seconds)
            remedy = f" Or allow more, with exact:memory_gb={math.ceil(cost.gigabytes)}{longer}."
        else:
            need = f"would take about {cost.seconds:,.1f} seconds, past max_seconds={self.max_seconds:g}"
            remedy = f" Or allow more, with exact:max_seconds={math.ceil(cost.seconds)}."
        return LimitError(
            f"The exact posterior of {history.size:,} observations over {span:,} steps {need}. "
            f"The exact backend reaches the first {reach:,} of them. The smc backend can go on.{remedy}"
        )
