"""The default backend: exact where that is quick, and otherwise the sampler that suits the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import require_number
from tseetc.inference.base import Backend, Draws
from tseetc.inference.diagnostics import diagnose
from tseetc.inference.exact.backend import Exact
from tseetc.inference.exact.cost import estimate_cost
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.moves import unreachable_modes
from tseetc.inference.names import as_backend
from tseetc.inference.smc import SMC
from tseetc.inference.unseen import Narrowed, Narrowing
from tseetc.model.arm import Arm
from tseetc.model.history import History
from tseetc.model.settings import Model

_SMC_UP_TO_PARAMETERS = 16
_SMC_AS_FALLBACK_UP_TO_PULLS = 2000
_LONG_FROM_PULLS = 50_000
_FOR_POPULATIONS = "nuts:warmup=200,draws_per_chain=250,retries=7,target_accept=0.8"

_FEW_ROUNDS = 12
"""Many particles give ample draws before they have mixed in full, and the diagnostics check that. Separate
modes must be weighed, which takes every round."""

FEW_PARTICLES = 128
"""The first try where each particle costs much: on a long history, or on many arms."""


class Delegated(NamedTuple):
    """Another backend's posterior."""

    model: Model
    history: History
    backend: Backend[Any]
    posterior: Any


@dataclass(frozen=True)
class Auto(Backend[Delegated]):
    """Exact, else SMC, which weighs separate modes rightly, else NUTS where there are many parameters.

    If the first choice does not converge, a fit goes on to a more careful one.

    Attributes:
        exact_seconds: Exact is chosen where it is estimated to take at most this long.
        particles: For each population of the first SMC run. A very long history starts with at most 128.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.Auto()).converged
        True
    """

    concurrent = True
    can_share = True

    exact_seconds: float = 0.3
    particles: int = SMC.particles

    def __post_init__(self) -> None:
        require_number("exact_seconds", self.exact_seconds, most=10)
        SMC(self.particles)  # refuses a wrong number

    def candidates(self, model: Model, history: History) -> list[Backend[Any]]:
        """The backends to try, in order."""
        narrowed = Narrowed.of(model, history)
        suited = self._suited(narrowed.model, narrowed.history)
        return suited if narrowed.seen is None else [Narrowing(backend) for backend in suited]

    def _suited(self, model: Model, history: History) -> list[Backend[Any]]:
        if estimate_cost(model, history).seconds <= self.exact_seconds:
            return [Exact()]
        has_modes = bool(unreachable_modes(model, history))
        if model.prior.dimension <= _SMC_UP_TO_PARAMETERS or has_modes:
            first = self.particles if history.size < _LONG_FROM_PULLS else min(self.particles, FEW_PARTICLES)
            rounds = _FEW_ROUNDS if first >= SMC.particles and not has_modes else SMC.max_rounds
            return [SMC(first, max_rounds=rounds), SMC(4 * first), SMC(16 * first)]
        fallback = [SMC(4 * self.particles)] if history.size <= _SMC_AS_FALLBACK_UP_TO_PULLS else []
        return [as_backend("nuts"), *fallback]

    def init(self, model: Model) -> Delegated:
        backend = self.candidates(model, History.of())[0]
        return Delegated(model, History.of(), backend, backend.init(model))

    def update(self, rng: np.random.Generator, posterior: Delegated, history: History) -> Delegated:
        model, backend = posterior.model, self.candidates(posterior.model, history)[0]
        so_far = posterior.posterior if backend == posterior.backend else backend.init(model)
        return Delegated(model, history, backend, backend.update(rng, so_far, history))

    def sample(self, rng: np.random.Generator, posterior: Delegated, draws: int) -> Arm:
        return posterior.backend.sample(rng, posterior.posterior, draws)

    def draws(self, rng: np.random.Generator, posterior: Delegated) -> Draws:
        model, history, backend, current = posterior
        draws = backend.draws(rng, current)
        for careful in self.candidates(model, history)[1:]:
            if not diagnose(model, draws).problems:
                break
            backend, draws = careful, careful.draws(rng, careful.update(rng, careful.init(model), history))
        return draws._replace(source=backend.name)

    def share(
        self,
        rng: np.random.Generator,
        posterior: Hierarchy,
        histories: Sequence[History],
        strict: bool = True,
    ) -> Hierarchy:
        return as_backend(_FOR_POPULATIONS).share(rng, posterior, histories, strict)

    def exact_forecast(self, posterior: Delegated, time: int) -> NDArray[np.float64] | None:
        return posterior.backend.exact_forecast(posterior.posterior, time)

    def renew(self, rng: np.random.Generator, posterior: Delegated, history: History) -> Delegated:
        return posterior._replace(posterior=posterior.backend.renew(rng, posterior.posterior, history))

    def converged(self, posterior: Delegated) -> bool:
        return posterior.backend.converged(posterior.posterior)
