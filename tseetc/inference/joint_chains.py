"""NUTS on a population and all its arms at once.

The population's parameters are few and strongly correlated, so their metric is dense; the arms' own is
diagonal. The chains warm up side by side, and estimate that metric from all their draws together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from tseetc.inference import hamiltonian
from tseetc.inference.base import RULED_OUT_DOUBT, Draws
from tseetc.inference.coordinates import Coordinates
from tseetc.inference.diagnostics import Diagnostics, judge
from tseetc.inference.hamiltonian import Metric, Trace, Tuning
from tseetc.inference.hierarchy import Hierarchy
from tseetc.model.arm import AnyArray
from tseetc.model.emission import RULED_OUT
from tseetc.model.history import History
from tseetc.model.panel import Panel, log_likelihood, panels
from tseetc.model.population import run_each
from tseetc.model.program import Program
from tseetc.parallel import map_threads
from tseetc.progress import progress

AGENTS_R_HAT, AGENTS_DIVERGENCES = 1.3, 0.05

_WINDOWS = 0.05, 0.05, 0.1, 0.2, 0.4, 0.2
_KEPT_NUMBERS = 50_000_000
_FEW_ARMS = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class JointPotential:
    """The negative log posterior. A position is the shared coordinates, and then each own one for all arms."""

    program: Program
    shared: Coordinates
    own: Coordinates
    features: AnyArray
    panels: list[Panel]

    def __call__(self, position: Float[Array, " dimension"]) -> Float[Array, ""]:
        size, arms = self.shared.dimension, self.features.shape[1]
        shared, shared_volume = self.shared.unpack(position[:size, None])
        own, own_volume = self.own.unpack(position[size:].reshape(self.own.dimension, arms))
        shared, first = ({name: values[..., 0] for name, values in each.items()} for each in (shared, own))
        run = run_each(self.program, shared, own, self.features)
        log_prior = self.program.run(None, shared | first, shared).log_density + shared_volume
        log_prior += (run.log_density + own_volume).sum()
        return -(log_prior + sum(log_likelihood(run.arm, panel) for panel in self.panels)).sum()


class JointChains(NamedTuple):
    """The settings of ``NUTS``. A retry tunes again and adds draws. After a divergence it drops the old ones."""

    chains: int
    warmup: int
    draws: int
    retries: int
    accept: float

    def sample(
        self, rng: np.random.Generator, posterior: Hierarchy, histories: Sequence[History], strict: bool
    ) -> Hierarchy:
        (shared, own), arms = posterior.coordinates, len(histories)
        data = posterior.scaled(posterior.features), panels(histories, growing=not strict)
        with jax.enable_x64(True):
            potential = jax.device_put(JointPotential(posterior.population.program, shared, own, *data))
        positions, tuning = self._start(rng, posterior, shared.dimension, own.dimension, arms)
        chains = _Chains(rng.spawn(self.chains), potential, positions, [tuning] * self.chains)
        windows: Sequence[float] = _WINDOWS if posterior.tuning is None else _WINDOWS[-1:]
        kept: list[list[Trace]] = []
        for _ in range(self.retries + 1):
            steps = [max(round(share * self.warmup), 2) for share in windows]
            more = max(self.draws, sum(len(each[0]["lp"]) for each in kept) // 2)
            heading = "Sampling the population" + " further" * bool(kept)
            with progress(heading, self.chains * (sum(steps) + more)) as chains.report:
                chains.warm_up(steps)
                kept.append(
                    chains.advance(more, _stride(self.chains * self.draws * positions.shape[1], self.draws))
                )
            posterior, windows = self._with_draws(posterior, kept, chains, strict), _WINDOWS[-1:]
            if not posterior.diagnostics.problems or RULED_OUT_DOUBT in posterior.diagnostics.problems:
                break
            chains.retune(metric=posterior.tuning.metric)
            if posterior.statistics["diverging"].mean() > (0 if strict else AGENTS_DIVERGENCES):
                kept = []
                chains.retune(accept=1 - (1 - chains.tunings[0].accept) / 4)
        return posterior

    def _start(
        self, rng: np.random.Generator, posterior: Hierarchy, shared: int, own: int, arms: int
    ) -> tuple[NDArray[np.float64], Tuning]:
        """Where the last chains ended, if they did. Otherwise scattered, with the metric that many arms give."""
        if posterior.tuning is None:
            starts = np.hstack(
                [rng.uniform(-0.7, 0.7, (self.chains, shared)), rng.normal(0, 0.5, (self.chains, own * arms))]
            )
            metric = Metric(np.eye(shared) / (1 + arms / 4) ** 0.5, np.ones(own * arms))
            return starts, Tuning(metric, None, self.accept).restarted(0.1)
        assert posterior.shared is not None and posterior.own is not None
        joined = [(0, 0), (0, arms - posterior.own.shape[-1])]
        last = np.pad(posterior.own[:, -1], [(0, 0), *joined]).reshape(len(posterior.own), -1)
        starts = np.hstack([posterior.shared[:, posterior.own.shape[1] * posterior.stride - 1], last])
        dense, diagonal = posterior.tuning.metric
        diagonal = np.pad(diagonal.reshape(own, posterior.own.shape[-1]), joined, constant_values=1).ravel()
        tuning = posterior.tuning._replace(metric=Metric(dense, diagonal), accept=self.accept)
        return starts[np.arange(self.chains) % len(starts)], tuning.restarted(tuning.step_size, leaning=1)

    def _with_draws(
        self, posterior: Hierarchy, kept: list[list[Trace]], chains: "_Chains", strict: bool
    ) -> Hierarchy:
        traces = [hamiltonian.joined(list(pieces)) for pieces in zip(*kept, strict=True)]
        statistics = {name: np.stack([trace[name] for trace in traces]) for name in traces[0]}
        shared, own = statistics.pop("shared"), statistics.pop("own")
        stride = shared.shape[1] // own.shape[1]
        tuning = chains.tunings[0]._replace(metric=Metric.of(np.vstack([*shared]), np.vstack([*own])))
        own = own.reshape(*own.shape[:2], chains.potential.own.dimension, len(posterior.features))
        posterior = posterior._replace(
            shared=shared, own=own, stride=stride, statistics=statistics, tuning=tuning
        )
        return posterior._replace(diagnostics=_judged(posterior, strict))


@dataclass
class _Chains:
    rngs: Sequence[np.random.Generator]
    potential: JointPotential
    positions: NDArray[np.float64]
    tunings: list[Tuning]
    report: Callable[[float], None] = lambda steps: None

    def warm_up(self, windows: Sequence[int]) -> None:
        """Each window but the last estimates the metric."""
        for index, steps in enumerate(windows, 1):
            traces = self.advance(steps)
            if 1 < index < len(windows):
                are_apart = index < len(windows) - 2
                parts = (
                    [each[name] - are_apart * each[name].mean(0) for each in traces]
                    for name in ("shared", "own")
                )
                self.retune(metric=Metric.of(*map(np.vstack, parts)))
        if windows:
            step_size = float(np.median([tuning.step_size for tuning in self.tunings]))
            self.tunings = [tuning.restarted(step_size)._replace(adapts=False) for tuning in self.tunings]

    def retune(self, **changes: Any) -> None:
        self.tunings = [
            each._replace(**changes).restarted(each.step_size, leaning=2) for each in self.tunings
        ]

    def advance(self, steps: int, stride: int = 1) -> list[Trace]:
        """Each chain's trace, which keeps the arms' own coordinates only at every ``stride``-th step."""
        size, most = self.potential.shared.dimension, hamiltonian.stride_for(self.positions.shape[1])
        # Few arms with long histories tie their own coordinates to the shared, and need longer trajectories.
        depth, steps = 9 if self.potential.features.shape[1] <= _FEW_ARMS else 7, -(-steps // stride) * stride

        def run(chain: int) -> Trace:
            pieces = []
            for done in range(0, steps, most):
                count, position = min(most, steps - done), self.positions[chain]
                self.tunings[chain], trace = hamiltonian.advance(
                    self.rngs[chain], self.potential, position, self.tunings[chain], count, depth
                )
                positions = trace.pop("position")
                self.positions[chain], own = positions[-1], positions[(-done - 1) % stride :: stride, size:]
                pieces.append(trace | {"shared": positions[:, :size].copy(), "own": own.astype(np.float32)})
                self.report(count)
            return hamiltonian.joined(pieces)

        return list(map_threads(run, range(len(self.rngs))))


def _stride(numbers: int, draws: int) -> int:
    """So that the arms' draws fit in memory, though no fewer than 25 of each chain's are kept."""
    return int(np.clip(4 * numbers // _KEPT_NUMBERS, 1, max(draws // 25, 1)))


def _judged(posterior: Hierarchy, strict: bool) -> Diagnostics:
    """By the shared sites. An agent's short chains need only agree roughly, and seldom diverge."""
    sites, statistics = posterior.sites(), posterior.statistics
    shape = statistics["lp"].shape
    values = [sites[name].reshape(*shape, -1) for name in posterior.population.shared]
    doubts = (RULED_OUT_DOUBT,) * (not np.all(statistics["lp"] > RULED_OUT / 10))
    draws = Draws(None, "chains", statistics=statistics, doubts=doubts)  # type: ignore[arg-type]
    found = judge(np.concatenate(values or [statistics["lp"][..., None]], -1), draws)
    agrees = np.all(found.r_hat <= AGENTS_R_HAT) and statistics["diverging"].mean() <= AGENTS_DIVERGENCES
    return found._replace(problems=doubts) if agrees and not strict else found
