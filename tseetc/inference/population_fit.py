"""The population behind partly pooled arms, and what can be read from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.arm_fit import Credible
from tseetc.inference.diagnostics import Diagnostics, entries_of, free_parameters
from tseetc.inference.hierarchy import Hierarchy
from tseetc.io.features import Term
from tseetc.model.arm import Arm
from tseetc.model.objective import long_run_mean, pull_gains

_DRAWS, _NEW_ARMS = 256, 128
_MOST_DRAWS_OF_ARMS = 2_000_000


class Variation(NamedTuple):
    """A quantity's mean over the population's arms, and its standard deviation between them."""

    mean: Credible
    sd: Credible


@dataclass(frozen=True, eq=False)
class PopulationFit:
    """What a log says of the population that its arms come from.

    Attributes:
        terms: What each feature is.
        seed: Of the new arms that ``variation`` and ``effects`` average over.
    """

    posterior: Hierarchy = field(repr=False)
    terms: tuple[Term, ...] = ()
    seed: int = 0

    @cached_property
    def sites(self) -> Mapping[str, NDArray[np.float64]]:
        """The draws ``[chain, draw, ...]`` of each site that all arms share."""
        return self.posterior.sites()

    @property
    def sampled(self) -> tuple[str, ...]:
        """The names of the sample sites among them."""
        return self.posterior.population.shared

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat and ESS of each entry of the shared sample sites, which judge the whole fit."""
        return self.posterior.diagnostics

    @property
    def converged(self) -> bool:
        return not self.diagnostics.problems

    @property
    def parameters(self) -> dict[str, Credible]:
        """Each entry of each site."""
        return {name: Credible.of(values) for name, values in entries_of(self.sites).items()}

    @cached_property
    def variation(self) -> dict[str, Variation]:
        """The long-run reward and each free entry of an arm, over new arms whose features are like these."""
        return {
            name: Variation(*(Credible.of(part[None]) for part in (values.mean(0), values.std(0, ddof=1))))
            for name, values in self._quantities(self._features).items()
        }

    @cached_property
    def effects(self) -> dict[str, dict[str, Credible]]:
        """For each feature that varies among these arms, how it changes the mean of those quantities.

        That is for one unit more of a number, and for a category against the commonest.
        """
        found = {}
        for column, term in enumerate(self.terms):
            low, high, values = (
                self._features.copy(),
                self._features.copy(),
                self.posterior.features[:, column],
            )
            if not np.ptp(values):
                continue
            if np.isin(values, (0, 1)).all():
                rivals = [place for place, other in enumerate(self.terms) if other.source == term.source]
                low[:, rivals if isinstance(term.usual, str) else column] = 0
                high, span = low + np.eye(len(self.terms))[column], 1.0
            else:
                span = float(values.std())
                low[:, column], high[:, column] = low[:, column] - span / 2, high[:, column] + span / 2
            before, after = self._quantities(low), self._quantities(high)
            found[term.name] = {
                name: Credible.of((after[name] - before[name]).mean(0)[None] / span) for name in before
            }
        return found

    @cached_property
    def kept(self) -> NDArray[np.intp]:
        """Which of each chain's draws of the arms are reported: fewer where the arms are many."""
        assert self.posterior.own is not None
        chains, draws, _, arms = self.posterior.own.shape
        count = min(draws, max(_MOST_DRAWS_OF_ARMS // (chains * arms), 25))
        return np.arange(count) * draws // count

    def arms(self, positions: slice) -> Arm:
        """The draws of some of the arms, ``[arms, chain, draw]``."""
        assert self.posterior.own is not None
        chains, draws = self.posterior.own.shape[:2]
        arms = self.posterior.known_arms(positions, (draws * np.arange(chains)[:, None] + self.kept).ravel())
        return arms.map(lambda part: part.reshape(len(part), chains, -1, *part.shape[2:]))

    def beside_arms(self, values: NDArray) -> NDArray:
        """Values ``[chain, draw, ...]`` at the draws that the arms report."""
        return self.posterior.beside_own(values)[:, self.kept]

    @cached_property
    def _features(self) -> NDArray[np.float64]:
        features = self.posterior.features
        return features[np.resize(np.random.default_rng(self.seed).permutation(len(features)), _NEW_ARMS)]

    def _quantities(self, features: NDArray) -> dict[str, NDArray[np.float64]]:
        """``[new arms, draws]``, always from the same random numbers."""
        rng, model = np.random.default_rng(self.seed), self.posterior.model
        arms = self.posterior.new_arms(rng, features, self.posterior.shared_draws(rng, _DRAWS), _DRAWS)
        pays = arms.mean_rewards(model.rewards)
        found = {"long-run reward": long_run_mean(arms.transition, pays).mean(-1)}
        if model.action_dependent:
            found["gain from a pull"] = pull_gains(arms, model.rewards, "all").mean(-1)
        return found | free_parameters(model, arms)
