"""The default backend: exact where that is quick, and otherwise the sampler that suits the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import require_number
from tseetc.inference.base import Backend, Draws
from tseetc.inference.diagnostics import MAX_EVIDENCE_ERROR, diagnose
from tseetc.inference.exact.backend import Exact
from tseetc.inference.exact.cost import estimate_cost
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.moves import jumps_for, unreachable_modes
from tseetc.inference.names import as_backend
from tseetc.inference.smc import SMC, mean_evidence
from tseetc.inference.unseen import Narrowed, Narrowing
from tseetc.model.arm import Arm
from tseetc.model.history import History
from tseetc.model.settings import Model

_SMC_UP_TO_PARAMETERS = 16
_SMC_AS_FALLBACK_UP_TO_PULLS = 2000
_LONG_FROM_PULLS = 50_000
_RIDGES_FROM_PULLS = 1000
_ALONG_A_RIDGE = "nuts:warmup=250,draws_per_chain=1250,retries=1"
_FOR_POPULATIONS = "nuts:warmup=200,draws_per_chain=250,retries=7,target_accept=0.8"

_FEW_ROUNDS = 10
"""Many particles give ample draws before they have mixed in full, and the diagnostics check that. With over
two states there may be modes to weigh, which takes every round."""

FEW_PARTICLES = 128
"""The first try where each particle costs much: on a long history, or on many arms."""


class Delegated(NamedTuple):
    """Another backend's posterior. ``pilot`` is the log evidence and its error, if a trial run gave them."""

    model: Model
    history: History
    backend: Backend[Any]
    posterior: Any
    pilot: tuple[float, float] | None = None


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
        if model.prior.dimension <= _SMC_UP_TO_PARAMETERS or unreachable_modes(model, history):
            first = self.particles if history.size < _LONG_FROM_PULLS else min(self.particles, FEW_PARTICLES)
            rounds = _FEW_ROUNDS if first >= SMC.particles and model.states <= 2 else SMC.max_rounds
            return [SMC(first, max_rounds=rounds), SMC(4 * first), SMC(16 * first)]
        fallback = [SMC(4 * self.particles)] if history.size <= _SMC_AS_FALLBACK_UP_TO_PULLS else []
        return [as_backend("nuts"), *fallback]

    def init(self, model: Model) -> Delegated:
        backend = self.candidates(model, History.of())[0]
        return Delegated(model, History.of(), backend, backend.init(model))

    def update(self, rng: np.random.Generator, posterior: Delegated, history: History) -> Delegated:
        model, backend = posterior.model, self.candidates(posterior.model, history)[0]
        if not posterior.history.size and (pilot := _evidence_if_stuck(rng, backend, model, history)):
            nuts = as_backend(_ALONG_A_RIDGE)
            return Delegated(model, history, nuts, nuts.update(rng, nuts.init(model), history), pilot)
        so_far = posterior.posterior if backend == posterior.backend else backend.init(model)
        return Delegated(model, history, backend, backend.update(rng, so_far, history))

    def sample(self, rng: np.random.Generator, posterior: Delegated, draws: int) -> Arm:
        return posterior.backend.sample(rng, posterior.posterior, draws)

    def draws(self, rng: np.random.Generator, posterior: Delegated) -> Draws:
        model, history, backend, current, pilot = posterior
        draws = backend.draws(rng, current)
        if pilot and pilot[1] <= MAX_EVIDENCE_ERROR:
            draws = draws._replace(log_evidence=pilot[0], log_evidence_error=pilot[1])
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


def _evidence_if_stuck(
    rng: np.random.Generator, backend: Backend[Any], model: Model, history: History
) -> tuple[float, float] | None:
    """The evidence from a small run of SMC, if its particles do not mix.

    A state that a long history does not need leaves a thin, curved ridge, which gradients follow far better.
    """
    may_be = (
        isinstance(backend, SMC)
        and model.is_finite
        and model.states > 2
        and history.size >= _RIDGES_FROM_PULLS
    )
    if not may_be or jumps_for(model, history) or unreachable_modes(model, history):
        return None
    trial = SMC(FEW_PARTICLES, populations=6, max_rounds=15)
    particles = trial.update(rng, trial.init(model), history)
    return None if particles.mixed else mean_evidence(particles.log_evidence)
