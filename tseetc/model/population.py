"""A program over many arms, taken apart into the sites that all share and the sites of each.

Given the shared sites the arms are independent, as a plate says. So the program is only ever run for one arm,
and mapped over the others. That also gives an arm that has never been seen.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tseetc.errors import InputError
from tseetc.io.features import MAX_COLUMNS
from tseetc.model import populations
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.emission import Emission
from tseetc.model.hyperparameters import arguments_of
from tseetc.model.prior import Prior
from tseetc.model.program import Program, Run, Values
from tseetc.model.settings import Model

PARTIAL = "partial"


@dataclass(frozen=True)
class OneArm:
    """A population's program as that of one arm, whose features are 0 unless they are given.

    Attributes:
        columns: The number of features.
        among: The number of arms that the program is asked for. The first is kept.
    """

    population: Callable[..., Arm]
    columns: int = 0
    among: int = 1

    @staticmethod
    def that_runs(population: Callable[..., Arm]) -> OneArm:
        """With the fewest features that the function takes."""
        failures = []
        for columns in range(MAX_COLUMNS + 1):
            try:
                Program({}, OneArm(population, columns)).describe()
            except InputError as error:
                failures.append(error)
            else:
                return OneArm(population, columns)
        raise failures[0]

    @property
    def __name__(self) -> str:
        return getattr(self.population, "__name__", type(self.population).__name__)

    @property
    def __code__(self) -> Any:
        return getattr(self.population, "__code__", None)

    def __call__(self, features: AnyArray = None, **settings: Any) -> Arm:
        row = jnp.zeros(self.columns) if features is None else features
        arms = self.population(self.among, jnp.broadcast_to(row, (self.among, self.columns)), **settings)
        if not isinstance(arms, Arm) or jnp.shape(arms.transition)[:-2] not in ((), (self.among,)):
            raise InputError("it must return an Arm whose parts have the arms along a leading axis.")
        return Arm(*(self._first(name, part) for name, part in arms._asdict().items()))

    def _first(self, name: str, part: Any) -> Any:
        """A part without the leading axis is the same for all arms."""
        if hasattr(part, "log_prob"):
            return Emission.of(part) if len(part.batch_shape) == 2 else part
        has_arms = part is not None and jnp.ndim(part) == (2 if name == "initial" else 3)
        return part[0] if has_arms else part


class Population:
    """The prior of arms that are partly pooled.

    Attributes:
        prior: That of one arm, the shared sites included.
        shared: The names of the sample sites that all arms share.
        own: Those of the others.
        reported: The shared sites, deterministic ones too.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.prior = program, Prior(program)
        pair = replace(program, function=replace(program.function, among=2)).describe()[1]  # type: ignore[type-var]
        if pair.keys() != self.prior.sites.keys():
            raise InputError(
                f"The model {program.name} has other sites for two arms than for one. Draw the arms' own "
                "values in a plate."
            )
        self.shared = tuple(
            name for name, site in self.prior.sampled.items() if site.shape == pair[name].shape
        )
        self.own = tuple(name for name in self.prior.sampled if name not in self.shared)
        self.reported = tuple(
            name for name, site in self.prior.sites.items() if site.shape == pair[name].shape
        )
        self._check_independent({name: pair[name].shape for name in self.own})

    def _check_independent(self, shapes: dict[str, tuple[int, ...]]) -> None:
        """The first of two arms must be what it is alone. The built-in programs are tested for that."""
        program: Any = self.program
        if program.function.population.__module__ == populations.__name__:
            return
        latent = self.prior.typical[0]
        alone = {name: values[..., 0] for name, values in latent.items()}
        both = alone | {
            name: np.concatenate(
                [alone[name], latent[name][..., 1]], int(np.argmax(np.not_equal(shape, alone[name].shape)))
            )
            for name, shape in shapes.items()
        }
        features, pair = (
            np.outer([0.0, 1.0], np.ones(program.function.columns)),
            replace(program.function, among=2),
        )
        with jax.enable_x64(True):
            one = jax.jit(Program.run)(program, None, alone).arm
            two = jax.jit(Program.run)(
                replace(program, settings={"features": features}, function=pair), None, both
            ).arm
        for first, second in zip(jax.tree.leaves(one), jax.tree.leaves(two), strict=True):
            if not np.allclose(np.ravel(first), np.ravel(second)[: np.size(first)]):
                raise InputError(
                    f"In the model {program.name}, one arm's parameters depend on the others' draws or "
                    "features. Let the arms share only the sites outside the plate, and scale the features "
                    "beforehand."
                )


def has_population(model: Model) -> bool:
    """Whether it is a built-in family whose prior the user has left to the library."""
    return model.program is model.emission_concentration is None and model.transition_concentration == 1


@lru_cache(maxsize=16)
def population_of(model: Model, columns: int) -> Population:
    """The population of a built-in family, or a user's own, for so many features."""
    if model.population is not None:
        function = OneArm(model.population, columns)
        return Population(Program({}, function, (), model.columns, model.sign))
    if model.program is not None:
        raise InputError(
            f"The model {model.name} describes one arm, and partial pooling needs a program for a "
            "population. Copy one from tseetc.populations, and give it to Model.from_population or --model."
        )
    if not has_population(model):
        raise InputError("Partial pooling learns the prior, so it takes no concentration. Leave it out.")
    arrays, sizes = arguments_of(model)
    del arrays["concentration"]
    arrays.pop("emission_concentration", None)
    function = OneArm(getattr(populations, model.emission), columns)
    return Population(Program(arrays, function, tuple(sizes.items()), model.columns, model.sign))


def run_each(program: Program, shared: Values, own: Values, features: Float[Array, "columns arms"]) -> Run:
    """Run it in JAX for arms along the last axis. The density is of each arm's own sites."""

    def one(own: Values, features: Array) -> Run:
        return (
            program.given(features=features)
            .run(None, {**shared, **own}, own)
            ._replace(values={}, log_probs={})
        )

    return jax.vmap(one, -1, -1)(dict(own), features)


def checked_pooling(pool: object, model: Model, has_features: bool = False) -> bool | str:
    """False, True or ``partial``. Features and a population's program both ask for the last."""
    pool = pool.strip().lower() if isinstance(pool, str) else pool
    if pool not in (None, False, True, PARTIAL):
        raise InputError(f"pool must be true, false or partial, not {pool!r}.")
    if pool != PARTIAL and not (has_features or model.population):
        return bool(pool)
    if pool and pool != PARTIAL:
        raise InputError(
            "Full pooling makes all arms alike, so it takes no features and no population. Use "
            "--partial-pool."
        )
    return PARTIAL
