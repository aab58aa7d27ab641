"""What the Markov chain backends share: how their draws are judged and kept."""

from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import require_count, require_number
from tseetc.inference import weighted
from tseetc.inference.base import RULED_OUT_DOUBT, Backend, Draws
from tseetc.inference.diagnostics import Diagnostics, diagnose
from tseetc.inference.moves import unreachable_modes
from tseetc.model.arm import Arm
from tseetc.model.emission import RULED_OUT
from tseetc.model.filtering import filter_through
from tseetc.model.history import EMPTY, History
from tseetc.model.settings import Model

Runs = Generator[Draws, Diagnostics]
"""A sampler's draws. Sent what is wrong with them, it gives better ones, until it has no retry left."""


class Chains(NamedTuple):
    """The draws for a history. With ``weights``, they stand for a later history."""

    model: Model
    history: History = EMPTY
    draws: Draws | None = None
    converged: bool = True
    log_likelihood: NDArray[np.float64] | None = None
    weights: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class MarkovChainBackend(Backend[Chains]):
    """A backend that runs chains on a history, and weighs their draws for a little more data.

    Attributes:
        chains: Independent chains, from scattered starts.
        warmup: Iterations that each discards.
        draws_per_chain: Iterations that each keeps.
        retries: How often to sample further, with more care, while the chains have not converged.
        reuse: Draws serve a longer history while their weights leave this share of them effective. At 1 the
            chains always run afresh, as they do for the draws that a fit reports.
    """

    concurrent = True

    chains: int = 4
    warmup: int = 500
    draws_per_chain: int = 1000
    retries: int = 2
    reuse: float = 1.0

    def __post_init__(self) -> None:
        require_count("chains", self.chains, most=1000)
        require_count("warmup", self.warmup, most=1_000_000)
        require_count("draws_per_chain", self.draws_per_chain, most=10_000_000 // self.chains)
        require_count("retries", self.retries, least=0, most=8)
        require_number("reuse", self.reuse, least=0.1, most=1)

    @abstractmethod
    def runs(self, rng: np.random.Generator, model: Model, history: History) -> Runs:
        """Run the chains from scattered starts, and then once for each retry."""

    def init(self, model: Model) -> Chains:
        return Chains(model)

    def update(self, rng: np.random.Generator, posterior: Chains, history: History) -> Chains:
        model = posterior.model
        if not model.prior.dimension:
            return self.init(model)
        if posterior.draws and posterior.log_likelihood is not None:
            found = filter_through(posterior.draws.arms, history)[0].ravel().clip(RULED_OUT)
            weights = weighted.scaled(found - posterior.log_likelihood)
            if weighted.effective_count(weights) > self.reuse * len(weights) and found.max() > RULED_OUT:
                return posterior._replace(history=history, weights=weights / weights.sum())
        draws, converged = self._first_that_converges(rng, model, history)
        kept = filter_through(draws.arms, history)[0].ravel() if converged and self.reuse < 1 else None
        return Chains(model, history, draws, converged, kept)

    def _first_that_converges(
        self, rng: np.random.Generator, model: Model, history: History
    ) -> tuple[Draws, bool]:
        """Those draws and True, or the last draws and False."""
        doubts, runs = unreachable_modes(model, history), self.runs(rng, model, history)
        draws: Draws = next(runs)
        while True:
            ruled_out = not np.all(draws.statistics["lp"] > RULED_OUT / 10)
            draws = draws._replace(doubts=doubts + (RULED_OUT_DOUBT,) * ruled_out)
            found = diagnose(model, draws)
            if doubts or not found.problems:
                return draws, not found.problems
            try:
                draws = runs.send(found)
            except StopIteration:
                return draws, False

    def sample(self, rng: np.random.Generator, posterior: Chains, draws: int) -> Arm:
        if posterior.draws is None:
            return posterior.model.prior.sample(rng, draws)
        shape = posterior.draws.arms.initial.shape[:2]
        chosen = rng.choice(
            np.prod(shape), draws, posterior.weights is not None or draws > np.prod(shape), posterior.weights
        )
        return posterior.draws.arms.pick(np.unravel_index(chosen, shape))

    def draws(self, rng: np.random.Generator, posterior: Chains) -> Draws:
        if posterior.weights is not None:
            posterior = self.update(rng, self.init(posterior.model), posterior.history)
        return posterior.draws or super().draws(rng, posterior)

    def renew(self, rng: np.random.Generator, posterior: Chains, history: History) -> Chains:
        longer = replace(self, warmup=2 * self.warmup, draws_per_chain=3 * self.draws_per_chain, retries=2)
        return longer.update(rng, posterior, history)

    def converged(self, posterior: Chains) -> bool:
        return posterior.converged
