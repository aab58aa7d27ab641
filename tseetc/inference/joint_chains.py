"""NUTS on a population and all its arms at once.

The population's parameters are few and strongly correlated, so their metric is dense; the arms' own is
diagonal. The chains warm up side by side, and estimate that metric from all their draws together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference import hamiltonian
from tseetc.inference.base import RULED_OUT_DOUBT, Draws
from tseetc.inference.diagnostics import Diagnostics, judge
from tseetc.inference.hamiltonian import Metric, Trace, Tuning
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.joint_potential import JointPotential
from tseetc.model.emission import RULED_OUT
from tseetc.model.history import History
from tseetc.parallel import map_threads
from tseetc.progress import progress_if_slow

AGENTS_R_HAT, AGENTS_DIVERGENCES = 1.3, 0.05

_WINDOWS = 0.05, 0.05, 0.1, 0.2, 0.4, 0.2
_KEPT_NUMBERS, _FEWEST_KEPT = 40_000_000, 25
_FEW_ARMS = 100
_WORTH_PADDING = 1000


class JointChains(NamedTuple):
    """The settings of ``NUTS``.

    A retry tunes again and adds draws. After a divergence it drops the old ones.
    """

    chains: int
    warmup: int
    draws: int
    retries: int
    accept: float

    def sample(
        self, rng: np.random.Generator, posterior: Hierarchy, histories: Sequence[History], strict: bool
    ) -> Hierarchy:
        (shared, own), arms = posterior.coordinates, len(histories)
        potential = JointPotential.of(posterior, histories, growing=not strict and arms <= _WORTH_PADDING)
        positions, tuning = self._start(rng, posterior, shared.dimension, own.dimension, arms)
        chains = _Chains(rng.spawn(self.chains), potential, positions, [tuning] * self.chains)
        windows: Sequence[float] = _WINDOWS if posterior.tuning is None else _WINDOWS[-1:]
        # So that the arms' draws fit in memory, only the last are kept, and of very many arms only some.
        room = max(_KEPT_NUMBERS // positions.size, _FEWEST_KEPT)
        kept, stride = Trace(), max(self.draws // room, 1)
        for _ in range(self.retries + 1):
            steps = [max(round(share * self.warmup), 2) for share in windows]
            more = max(self.draws, kept["lp"].shape[1] // 2 if kept else 0)
            heading = "Sampling the population" + " further" * bool(kept)
            with progress_if_slow(heading, self.chains * (sum(steps) + more)) as chains.report:
                chains.warm_up(steps)
                kept = _lengthened(kept, chains.advance(more, stride), room)
            chains.retune(metric=Metric.of(*(np.vstack([*kept[name]]) for name in ("shared", "own"))))
            posterior = posterior._replace(
                shared=kept["shared"],
                own=kept["own"].reshape(*kept["own"].shape[:2], own.dimension, arms),
                stride=stride,
                statistics={name: each for name, each in kept.items() if name not in ("shared", "own")},
                tuning=chains.tunings[0],
            )
            posterior, windows = posterior._replace(diagnostics=_judged(posterior, strict)), _WINDOWS[-1:]
            if not _may_improve(posterior.diagnostics, kept["lp"].shape[1]):
                break
            if kept["diverging"].mean() > (0 if strict else AGENTS_DIVERGENCES):
                kept = {}
                chains.retune(accept=1 - (1 - chains.tunings[0].accept) / 3)
        return posterior

    def _start(
        self, rng: np.random.Generator, posterior: Hierarchy, shared: int, own: int, arms: int
    ) -> tuple[NDArray[np.float64], Tuning]:
        """Where the last chains ended, if they did.

        Otherwise scattered, with the metric that many arms give.
        """
        if posterior.tuning is None:
            starts = np.hstack(
                [rng.uniform(-0.7, 0.7, (self.chains, shared)), rng.normal(0, 0.5, (self.chains, own * arms))]
            )
            metric = Metric(np.eye(shared) / (1 + arms / 4) ** 0.5, np.ones(own * arms))
            return starts, Tuning(metric, None, self.accept).restarted(0.1)
        assert posterior.shared is not None and posterior.own is not None
        joined = [(0, 0), (0, arms - posterior.own.shape[-1])]
        last = np.pad(posterior.own[:, -1], [(0, 0), *joined]).reshape(len(posterior.own), -1)
        starts = np.hstack([posterior.shared[:, -1], last])
        dense, diagonal = posterior.tuning.metric
        diagonal = np.pad(diagonal.reshape(own, posterior.own.shape[-1]), joined, constant_values=1).ravel()
        tuning = posterior.tuning._replace(metric=Metric(dense, diagonal), accept=self.accept)
        return starts[np.arange(self.chains) % len(starts)], tuning.restarted(tuning.step_size, leaning=1)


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


def _lengthened(kept: Trace, traces: list[Trace], room: int) -> Trace:
    """Arrays ``[chain, draw, ...]`` with each chain's further draws. The arms' own have only so much room."""
    longer = {name: np.stack([trace[name] for trace in traces]) for name in traces[0]}
    longer |= {name: np.concatenate([before, longer[name]], 1) for name, before in kept.items()}
    return longer | {"own": np.ascontiguousarray(longer["own"][:, -room:])}


def _may_improve(diagnostics: Diagnostics, draws: int) -> bool:
    """Chains that are still far apart after many draws are in different modes, and will stay there."""
    are_stuck = draws >= 1000 and np.any(diagnostics.r_hat > AGENTS_R_HAT)
    return bool(diagnostics.problems) and RULED_OUT_DOUBT not in diagnostics.problems and not are_stuck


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
