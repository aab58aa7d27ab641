"""The joint posterior of a population and its arms, as draws in NUTS's coordinates."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.coordinates import Coordinates, coordinates_of
from tseetc.inference.diagnostics import Diagnostics
from tseetc.model.arm import Arm, join_arms
from tseetc.model.filtering import draws_first
from tseetc.model.population import Population, population_of
from tseetc.model.program import Values
from tseetc.model.settings import Model

_NONE = np.zeros(0)


class Hierarchy(NamedTuple):
    """Before any data it has no draws, and stands for the prior.

    Attributes:
        features: Of every arm, as the user gave them, ``[arms, columns]``. Arms that joined later come last.
        centre: What is taken from the features before the program gets them. It then gets them in ``unit``.
        shared: The population's coordinates, ``[chain, draw, dimension]``.
        own: The arms' coordinates at every ``stride``-th of the last draws, ``[chain, draw, dimension,
            arms]``.
        statistics: The sampler's own figures, each ``[chain, draw]``.
        tuning: How the chains last moved, from which they can go on when more data comes.
    """

    model: Model
    features: NDArray[np.float64]
    centre: NDArray[np.float64]
    unit: NDArray[np.float64]
    shared: NDArray[np.float64] | None = None
    own: NDArray[np.float32] | None = None
    stride: int = 1
    statistics: dict[str, NDArray] = {}  # noqa: RUF012 (never changed)
    diagnostics: Diagnostics = Diagnostics(_NONE, _NONE, _NONE, ())
    tuning: Any = None

    @staticmethod
    def of(model: Model, arms: int, features: NDArray | None = None) -> Hierarchy:
        """The prior. A built-in program gets features centred and, unless they are 0 or 1, standardised."""
        features = np.zeros((arms, 0)) if features is None else np.asarray(features, float)
        population_of(model, features.shape[1])  # names a mistake now
        centre, spread = features.mean(0), features.std(0)
        unit = np.where(np.isin(features, (0, 1)).all(0) | (spread == 0), 1, spread)
        return Hierarchy(
            model, features, *((0 * centre, 1 + 0 * unit) if model.population else (centre, unit))
        )

    @property
    def population(self) -> Population:
        return population_of(self.model, self.features.shape[1])

    @property
    def coordinates(self) -> tuple[Coordinates, Coordinates]:
        """Those of the shared sites, and of one arm's own."""
        whole = coordinates_of(self.population.prior, sticks=True)
        return whole.of_sites(self.population.shared), whole.of_sites(self.population.own)

    def scaled(self, features: NDArray) -> NDArray[np.float64]:
        """Features ``[arms, columns]`` as the program takes them, with the arms last."""
        return ((features - self.centre) / self.unit).T

    def sites(self) -> dict[str, NDArray[np.float64]]:
        """The draws ``[chain, draw, ...]`` of the sites that all arms share."""
        assert self.shared is not None
        return self.sites_at(
            self.coordinates[0].unpack(self.shared.reshape(self.statistics["lp"].size, -1).T)[0],
            self.shared.shape[:2],
        )

    def sites_at(self, shared: Values, shape: tuple[int, ...]) -> dict[str, NDArray[np.float64]]:
        """Their values at these latent ones, in this leading shape."""
        population, count = self.population, int(np.prod(shape))
        latent = {
            name: population.prior.typical[0][name][..., [0] * count] for name in population.own
        } | dict(shared)
        values = population.prior.run(latent, count, with_sites=True).values
        return {
            name: np.moveaxis(values[name], -1, 0).reshape(*shape, *values[name].shape[:-1])
            for name in population.reported
        }

    def sample(self, rng: np.random.Generator, draws: int) -> Arm:
        """Joint draws of all the arms, ``[arms, draws]``. One that joined later comes from the population."""
        if self.own is None:
            return self.new_arms(rng, self.features, self.shared_draws(rng, draws), draws)
        count, known = self.own.shape[0] * self.own.shape[1], self.own.shape[-1]
        chosen = rng.choice(count, draws, replace=draws > count)
        arms = [self.known_arms(slice(known), chosen)]
        if known < len(self.features):
            arms.append(self.new_arms(rng, self.features[known:], self._shared_at(chosen), draws))
        return join_arms(np.concatenate, arms)

    def known_arms(self, arms: slice, chosen: NDArray[np.intp]) -> Arm:
        """Some arms at some of the draws that were kept for them, ``[arms, draws]``."""
        assert self.own is not None
        own = self.own.reshape(-1, *self.own.shape[2:])[..., arms][chosen].transpose(1, 2, 0)
        latent = self.coordinates[1].unpack(own.reshape(len(own), own.shape[1] * len(chosen)).astype(float))[
            0
        ]
        shared, scaled = self._for_each(self.features[arms], self._shared_at(chosen), len(chosen))
        return self._arms({**shared, **latent}, scaled, len(chosen))

    def new_arms(self, rng: np.random.Generator, features: NDArray, shared: Values, draws: int) -> Arm:
        """Arms that have not been seen, one for each row of features and each draw of the shared sites."""
        shared, scaled = self._for_each(features, shared, draws)
        latent = self.population.prior.draw(rng, len(features) * draws, shared, features=scaled)
        return self._arms(latent, scaled, draws)

    def shared_draws(self, rng: np.random.Generator, draws: int) -> Values:
        """Latent values of the shared sites, along the last axis."""
        if self.shared is None:
            latent = self.population.prior.draw(rng, draws)
            return {name: latent[name] for name in self.population.shared}
        flat = self.shared.reshape(self.shared.shape[0] * self.shared.shape[1], -1)
        return self.coordinates[0].unpack(flat[rng.choice(len(flat), draws, draws > len(flat))].T)[0]

    def beside_own(self, values: NDArray) -> NDArray:
        """Values ``[chain, draw, ...]`` at the draws that were kept for the arms."""
        assert self.own is not None
        return values[:, self.stride - 1 :: self.stride][:, -self.own.shape[1] :]

    def without(self, arm: int) -> Hierarchy:
        """After an arm has left. The chains must then be tuned again."""
        own = self.own if self.own is None or arm >= self.own.shape[-1] else np.delete(self.own, arm, -1)
        return self._replace(features=np.delete(self.features, arm, 0), own=own, tuning=None)

    def _shared_at(self, chosen: NDArray[np.intp]) -> Values:
        assert self.shared is not None
        kept = self.beside_own(self.shared)
        return self.coordinates[0].unpack(kept[np.unravel_index(chosen, kept.shape[:2])].T)[0]

    def _for_each(self, features: NDArray, shared: Values, draws: int) -> tuple[Values, NDArray]:
        """The shared values and the scaled features, for each arm and draw along the last axis."""
        tiled = {name: np.tile(values, len(features)) for name, values in shared.items()}
        return tiled, self.scaled(features).repeat(draws, -1)

    def _arms(self, latent: Values, scaled: NDArray, draws: int) -> Arm:
        count = scaled.shape[-1]
        run = self.population.prior.run(latent, count, features=scaled)
        return draws_first(run.arm, count // draws, draws)
