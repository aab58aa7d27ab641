"""NumPyro's No-U-Turn sampler on a model's program, with the hidden states summed out.

Steps are compiled in strides. Between them, warm-up estimates the mass matrix, and jumps cross between modes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from numpyro.infer.hmc_util import build_adaptation_schedule

from tseetc.errors import require_number
from tseetc.inference import hamiltonian, moves
from tseetc.inference.base import Draws
from tseetc.inference.chains import MarkovChainBackend, Runs
from tseetc.inference.diagnostics import MIN_EFFECTIVE_SIZE, Diagnostics
from tseetc.inference.hamiltonian import Metric, Trace, Tuning
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.joint_chains import JointChains
from tseetc.inference.potential import Potential
from tseetc.inference.starts import scattered_starts
from tseetc.inference.target import Target, pieces_of
from tseetc.model.history import History
from tseetc.model.settings import Model
from tseetc.parallel import map_threads
from tseetc.progress import progress_if_slow

_STEPS_BETWEEN_JUMPS = 2
_FIRST_STEP_SIZE = 0.1
_RETUNING_STEPS = 150

_Report = Callable[[float], None]


@dataclass(frozen=True)
class NUTS(MarkovChainBackend):
    """Hamiltonian Monte Carlo, with the hidden states summed out.

    A retry tunes the same chains again, and doubles their draws. After a divergence it takes smaller steps,
    and drops the draws so far.

    Attributes:
        target_accept: The acceptance rate that warm-up aims at.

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

    def runs(self, rng: np.random.Generator, model: Model, history: History) -> Runs:
        starts = scattered_starts(rng, model, history, self.chains)
        jumps, potential = moves.jumps_for(model, history), Potential.of(model, history)
        target = Target(model, pieces_of(model, history) if jumps else None, sticks=True)
        positions, labels = target.locate(starts, self.chains)
        untuned = Tuning(Metric(np.eye(len(positions)), np.ones(0)), None, self.target_accept)
        chains = [
            _Chain(each, target, potential, jumps, position, labelling, untuned.restarted(_FIRST_STEP_SIZE))
            for each, position, labelling in zip(rng.spawn(self.chains), positions.T, labels.T, strict=True)
        ]
        effort = Effort(self.target_accept, self.draws_per_chain)
        for retry in range(self.retries + 1):
            draws = self._sample(chains, effort, is_retry=retry > 0)
            found = yield draws
            if retry and _out_of_reach(found, self.retries - retry):
                return
            effort = effort.after(found, diverged=bool(draws.statistics["diverging"].any()))

    def share(
        self,
        rng: np.random.Generator,
        posterior: Hierarchy,
        histories: Sequence[History],
        strict: bool = True,
    ) -> Hierarchy:
        settings = self.chains, self.warmup, self.draws_per_chain, self.retries, self.target_accept
        return JointChains(*settings).sample(rng, posterior, histories, strict)

    def _sample(self, chains: list[_Chain], effort: Effort, is_retry: bool) -> Draws:
        warmup = min(self.warmup, _RETUNING_STEPS) if is_retry else self.warmup

        def sample(chain: _Chain) -> Trace:
            if is_retry:
                chain.retune(warmup, effort.accept, report)
            else:
                chain.warm_up(warmup, report)
            return chain.draw(effort, report)

        steps = self.chains * (warmup + effort.draws - effort.kept)
        with progress_if_slow("Sampling with nuts" + ", further" * is_retry, steps) as report:
            traces = list(map_threads(sample, chains))
        statistics = {name: np.stack([trace[name] for trace in traces]) for name in traces[0]}
        positions, labels = (np.concatenate(statistics.pop(name)).T for name in ("position", "labels"))
        return (
            chains[0].target.draws(positions, labels, self.chains, "chains")._replace(statistics=statistics)
        )


class Effort(NamedTuple):
    """What a run aims at: an acceptance rate, and so many draws a chain, some ``kept`` from before."""

    accept: float
    draws: int
    kept: int = 0

    def after(self, found: Diagnostics, diverged: bool) -> Effort:
        """More draws are no cure for divergences, and draws that diverged may be biased."""
        if not diverged:
            return Effort(self.accept, 2 * self.draws, kept=self.draws)
        return Effort(1 - (1 - self.accept) / 5, self.draws * (1 if len(found.problems) == 1 else 2))


def _out_of_reach(found: Diagnostics, doublings: int) -> bool:
    """Whether the ESS would fall short even if it grew twice as fast as the draws."""
    return found.min_ess is not None and 2 * found.min_ess * 2**doublings < MIN_EFFECTIVE_SIZE


@dataclass
class _Chain:
    rng: np.random.Generator
    target: Target
    potential: Potential
    jumps: list[moves.Jump]
    position: NDArray[np.float64]
    labels: NDArray[np.intp]
    tuning: Tuning
    drawn: Trace = field(default_factory=dict)

    def warm_up(self, steps: int, report: _Report) -> None:
        """In Stan's windows, of which all but the first and last estimate the metric."""
        windows = build_adaptation_schedule(steps)
        for index, window in enumerate(windows):
            trace = self._advance(window.end - window.start + 1, report)
            if 0 < index < len(windows) - 1:
                tuning = self.tuning._replace(metric=Metric.of(trace["position"]))
                self.tuning = tuning.restarted(trace["step_size"][-1])

    def retune(self, steps: int, accept: float, report: _Report) -> None:
        """Find a step size again. Unless they are few, the draws give a better metric than warm-up's."""
        positions = self.drawn["position"]
        metric = Metric.of(positions) if len(positions) > steps else self.tuning.metric
        self.tuning = Tuning(metric, None, accept).restarted(self.tuning.step_size, leaning=2)
        self._advance(steps, report)

    def draw(self, effort: Effort, report: _Report) -> Trace:
        self.tuning = self.tuning._replace(adapts=False)
        more = self._advance(effort.draws - effort.kept, report)
        self.drawn = hamiltonian.joined([self.drawn, more]) if effort.kept else more
        return self.drawn

    def _advance(self, steps: int, report: _Report) -> Trace:
        stride = _STEPS_BETWEEN_JUMPS if self.jumps else hamiltonian.stride_for(len(self.position))
        pieces = []
        for done in range(0, steps, stride):
            count, potential = min(stride, steps - done), replace(self.potential, labels=self.labels)
            self.tuning, trace = hamiltonian.advance(self.rng, potential, self.position, self.tuning, count)
            pieces.append(trace | {"labels": np.tile(self.labels, (count, 1))})
            self.position = trace["position"][-1]
            if self.jumps:
                self._jump()
            report(count)
        return hamiltonian.joined(pieces)

    def _jump(self) -> None:
        point = self.target.evaluate(self.position[:, None], self.labels[:, None])
        for jump in self.jumps:
            point = moves.metropolis(self.rng, self.target, point, jump(self.rng, self.target, point))
        self.position, self.labels = point.position[:, 0], point.labels[:, 0]
