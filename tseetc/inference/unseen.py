"""Rewards that a history never shows, fitted as one.

The likelihood does not see how a row's remaining mass is split among them. Under a Dirichlet that split is
independent of the rest, so it can be drawn afterwards. This is exact, and leaves far fewer parameters.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.base import Backend, Draws
from tseetc.model.arm import Arm
from tseetc.model.conjugate import log_dirichlet, shift
from tseetc.model.forgetting import Fading
from tseetc.model.history import History
from tseetc.model.settings import Model

_LEAST_UNSEEN = 4


class Narrowed(NamedTuple):
    """A model with a column for each reward that was ``seen`` and one for all others, and its posterior."""

    whole: Model
    seen: NDArray[np.bool_] | None
    model: Model
    history: History
    posterior: Any = None

    @staticmethod
    def of(model: Model, history: History) -> Narrowed:
        """``seen`` is None, and nothing changes, where there is nothing to gain."""
        unchanged = Narrowed(model, None, model, history)
        if not (model.is_conjugate and history.size and history.outcomes.dtype.kind == "i"):
            return unchanged
        concentration, floor = rows = model.conjugate.emission
        if concentration.shape[1] <= _LEAST_UNSEEN or np.ptp(floor):
            return unchanged
        seen = np.bincount(history.outcomes, minlength=concentration.shape[1]) > 0
        if (~seen).sum() < _LEAST_UNSEEN:
            return unchanged
        merged = np.column_stack([concentration[:, seen], concentration[:, ~seen].sum(1)])
        # This floor keeps each column that was seen in proportion to the whole model's.
        odds = float(floor[0, 0] / rows.slack[0, 0])
        narrow = replace(
            model,
            rewards=range(merged.shape[1]),
            emission_concentration=merged,
            emission_epsilon=odds / (1 + merged.shape[1] * odds),
        )
        return Narrowed(model, seen, narrow, history._replace(outcomes=seen.cumsum()[history.outcomes] - 1))

    def widened(self, rng: np.random.Generator, arms: Arm) -> Arm:
        """Draws of the narrow model as draws of the whole."""
        if self.seen is None:
            return arms
        concentration, floor = self.whole.conjugate.emission
        narrow = self.model.conjugate.emission.unshift(arms.emission)
        rows = np.empty((*narrow.shape[:-1], len(self.seen)))
        rows[..., self.seen] = narrow[..., :-1]
        split = log_dirichlet(rng, np.broadcast_to(concentration[:, ~self.seen], rows[..., ~self.seen].shape))
        rows[..., ~self.seen] = narrow[..., -1:] * np.exp(split)
        return arms._replace(emission=shift(rows, floor))


@dataclass(frozen=True)
class Narrowing(Backend[Narrowed]):
    """Another backend, given the narrow model."""

    backend: Backend[Any]

    @property
    def name(self) -> str:
        return self.backend.name

    def init(self, model: Model) -> Narrowed:
        return Narrowed.of(model, History.of())._replace(posterior=self.backend.init(model))

    def update(self, rng: np.random.Generator, posterior: Narrowed, history: History) -> Narrowed:
        narrowed = self._carried(posterior, history)
        return narrowed._replace(posterior=self.backend.update(rng, narrowed.posterior, narrowed.history))

    def forget(self, rng: np.random.Generator, posterior: Narrowed, fading: Fading) -> Narrowed:
        narrowed = self._carried(posterior, fading.history)
        fading = fading._replace(history=narrowed.history)
        return narrowed._replace(posterior=self.backend.forget(rng, narrowed.posterior, fading))

    def _carried(self, posterior: Narrowed, history: History) -> Narrowed:
        """The narrow model of a history, with the posterior so far if that is of the same model."""
        narrowed = Narrowed.of(posterior.whole, history)
        same = np.array_equal(narrowed.seen, posterior.seen)  # type: ignore[arg-type]
        return narrowed._replace(posterior=posterior.posterior if same else self.backend.init(narrowed.model))

    def sample(self, rng: np.random.Generator, posterior: Narrowed, draws: int) -> Arm:
        return posterior.widened(rng, self.backend.sample(rng, posterior.posterior, draws))

    def draws(self, rng: np.random.Generator, posterior: Narrowed) -> Draws:
        draws = self.backend.draws(rng, posterior.posterior)
        if posterior.seen is None:
            return draws
        whole, narrow = (each.conjugate.emission.slack[0, 0] for each in (posterior.whole, posterior.model))
        evidence = draws.log_evidence and draws.log_evidence + posterior.history.size * float(
            np.log(whole / narrow)
        )
        return draws._replace(arms=posterior.widened(rng, draws.arms), log_evidence=evidence, latent=None)

    def exact_forecast(self, posterior: Narrowed, time: int) -> NDArray[np.float64] | None:
        return self.backend.exact_forecast(posterior.posterior, time) if posterior.seen is None else None

    def renew(self, rng: np.random.Generator, posterior: Narrowed, history: History) -> Narrowed:
        return posterior._replace(posterior=self.backend.renew(rng, posterior.posterior, posterior.history))

    def converged(self, posterior: Narrowed) -> bool:
        return self.backend.converged(posterior.posterior)
