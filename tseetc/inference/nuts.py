"""NumPyro's No-U-Turn sampler on a model's program, with the hidden states summed out.

Steps are compiled in strides. Between them, warm-up estimates the mass matrix, and jumps cross between modes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from numpyro.infer.hmc_util import build_adaptation_schedule

from tseetc.errors import require_number
from tseetc.inference import hamiltonian, moves
from tseetc.inference.base import Draws
from tseetc.inference.chains import MarkovChainBackend
from tseetc.inference.diagnostics import diagnose
from tseetc.inference.hamiltonian import Metric, Trace, Tuning
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.joint_chains import JointChains
from tseetc.inference.potential import Potential
from tseetc.inference.target import Target, pieces_of
from tseetc.model.history import History
from tseetc.model.program import Values
from tseetc.model.settings import Model
from tseetc.parallel import map_threads
from tseetc.progress import progress_if_slow

_STEPS_BETWEEN_JUMPS = 2
_FIRST_STEP_SIZE = 0.1


@dataclass(frozen=True)
class NUTS(MarkovChainBackend):
    """Hamiltonian Monte Carlo, with the hidden states summed out.

    Attributes:
        target_accept: The acceptance rate that warm-up aims at. A retry aims higher if there were
            divergences, and keeps twice the draws if there was any other fault.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.NUTS(chains=2)).converged
        True
    """

    can_share = True

    target_accept: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("target_accept", self.target_accept, most=1, strict=True)

    def run(
        self, rng: np.random.Generator, model: Model, starts: Values, history: History, failed: list[Draws]
    ) -> Draws:
        jumps, potential = moves.jumps_for(model, history), Potential.of(model, history)
        target = Target(model, pieces_of(model, history) if jumps else None, sticks=True)
        positions, labels = target.locate(starts, self.chains)
        accept, kept = self._effort_after(model, failed)

        def chain(each: tuple[int, np.random.Generator]) -> Trace:
            index, rng = each
            started = _Chain(rng, target, potential, jumps, positions[:, index], labels[:, index], advance)
            return self._sample(started, accept, kept)

        steps = self.chains * (self.warmup + kept)
        with progress_if_slow("Sampling with nuts" + ", again" * bool(failed), steps) as advance:
            chains = list(map_threads(chain, enumerate(rng.spawn(self.chains))))
        statistics = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
        positions, labels = (np.concatenate(statistics.pop(name)).T for name in ("position", "labels"))
        return target.draws(positions, labels, self.chains, "chains")._replace(statistics=statistics)

    def share(
        self,
        rng: np.random.Generator,
        posterior: Hierarchy,
        histories: Sequence[History],
        strict: bool = True,
    ) -> Hierarchy:
        settings = self.chains, self.warmup, self.draws_per_chain, self.retries, self.target_accept
        return JointChains(*settings).sample(rng, posterior, histories, strict)

    def _effort_after(self, model: Model, failed: list[Draws]) -> tuple[float, int]:
        """The acceptance rate to aim at, and the draws to keep. More draws are no cure for divergences."""
        rejected, kept = 1 - self.target_accept, self.draws_per_chain
        for draws in failed:
            diverged = bool(draws.statistics["diverging"].any())
            rejected /= 5 if diverged else 1
            kept *= 1 if diverged and len(diagnose(model, draws).problems) == 1 else 2
        return 1 - rejected, kept

    def _sample(self, chain: _Chain, accept: float, kept: int) -> Trace:
        """Warm up in Stan's windows, and then draw.

        All windows but the first and last estimate the metric.
        """
        size = len(chain.position)
        tuning = Tuning(Metric(np.eye(size), np.ones(0)), None, accept).restarted(_FIRST_STEP_SIZE)
        windows = build_adaptation_schedule(self.warmup)
        for index, window in enumerate(windows):
            tuning, trace = chain.advance(tuning, window.end - window.start + 1)
            if 0 < index < len(windows) - 1:
                tuning = tuning._replace(metric=Metric.of(trace["position"]))
                tuning = tuning.restarted(trace["step_size"][-1])
        return chain.advance(tuning._replace(adapts=False), kept)[1]


@dataclass
class _Chain:
    rng: np.random.Generator
    target: Target
    potential: Potential
    jumps: list[moves.Jump]
    position: NDArray[np.float64]
    labels: NDArray[np.intp]
    report: Callable[[float], None]

    def advance(self, tuning: Tuning, steps: int) -> tuple[Tuning, Trace]:
        stride, pieces = (
            _STEPS_BETWEEN_JUMPS if self.jumps else hamiltonian.stride_for(len(self.position)),
            [],
        )
        for done in range(0, steps, stride):
            count, potential = min(stride, steps - done), replace(self.potential, labels=self.labels)
            tuning, trace = hamiltonian.advance(self.rng, potential, self.position, tuning, count)
            pieces.append(trace | {"labels": np.tile(self.labels, (count, 1))})
            self.position = trace["position"][-1]
            if self.jumps:
                self._jump()
            self.report(count)
        return tuning, hamiltonian.joined(pieces)

    def _jump(self) -> None:
        point = self.target.evaluate(self.position[:, None], self.labels[:, None])
        for jump in self.jumps:
            point = moves.metropolis(self.rng, self.target, point, jump(self.rng, self.target, point))
        self.position, self.labels = point.position[:, 0], point.labels[:, 0]
