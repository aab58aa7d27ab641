"""What the Markov chain backends share: how their draws are judged and kept."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tseetc.errors import require_count
from tseetc.inference.base import RULED_OUT_DOUBT, Backend, Draws
from tseetc.inference.diagnostics import diagnose
from tseetc.inference.moves import unreachable_modes
from tseetc.inference.starts import scattered_starts
from tseetc.model.arm import Arm
from tseetc.model.emission import RULED_OUT
from tseetc.model.history import History
from tseetc.model.program import Values
from tseetc.model.settings import Model


class Chains(NamedTuple):
    model: Model
    draws: Draws | None = None
    converged: bool = True


@dataclass(frozen=True)
class MarkovChainBackend(Backend[Chains]):
    """A backend that runs chains afresh on each history.

    Attributes:
        chains: Independent chains, from scattered starts.
        warmup: Iterations that each discards.
        draws_per_chain: Iterations that each keeps.
        retries: How often to run again, with more care, while the chains have not converged.
    """

    concurrent = True

    chains: int = 4
    warmup: int = 500
    draws_per_chain: int = 1000
    retries: int = 2

    def __post_init__(self) -> None:
        require_count("chains", self.chains, most=1000)
        require_count("warmup", self.warmup, most=1_000_000)
        require_count("draws_per_chain", self.draws_per_chain, most=10_000_000 // self.chains)
        require_count("retries", self.retries, least=0, most=5)

    @abstractmethod
    def run(
        self, rng: np.random.Generator, model: Model, starts: Values, history: History, attempt: int
    ) -> Draws:
        """Run a chain from each start. Each later attempt takes more care."""

    def init(self, model: Model) -> Chains:
        return Chains(model)

    def update(self, rng: np.random.Generator, posterior: Chains, history: History) -> Chains:
        model = posterior.model
        if not model.prior.dimension:
            return self.init(model)
        doubts = unreachable_modes(model, history)
        for attempt in range(1 if doubts else self.retries + 1):
            starts = scattered_starts(rng, model, history, self.chains)
            draws = self.run(rng, model, starts, history, attempt)
            ruled_out = not np.all(draws.statistics["lp"] > RULED_OUT / 10)
            draws = draws._replace(doubts=doubts + (RULED_OUT_DOUBT,) * ruled_out)
            if not diagnose(model, draws).problems:
                return Chains(model, draws)
        return Chains(model, draws, converged=False)

    def sample(self, rng: np.random.Generator, posterior: Chains, draws: int) -> Arm:
        if posterior.draws is None:
            return posterior.model.prior.sample(rng, draws)
        shape = posterior.draws.arms.initial.shape[:2]
        chosen = rng.choice(np.prod(shape), draws, replace=draws > np.prod(shape))
        return posterior.draws.arms.pick(np.unravel_index(chosen, shape))

    def draws(self, rng: np.random.Generator, posterior: Chains) -> Draws:
        return posterior.draws or super().draws(rng, posterior)

    def renew(self, rng: np.random.Generator, posterior: Chains, history: History) -> Chains:
        longer = replace(self, warmup=2 * self.warmup, draws_per_chain=3 * self.draws_per_chain, retries=2)
        return longer.update(rng, posterior, history)

    def converged(self, posterior: Chains) -> bool:
        return posterior.converged
