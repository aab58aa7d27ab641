"""A program as a distribution over arms: many draws or densities at once, and the symmetry of its states.

Latent values lie along the last axis here, where many of them share each instruction.
"""

from functools import cached_property, partial
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from numpyro.distributions import constraints

from tseetc.compiling import in_chunks
from tseetc.errors import InputError
from tseetc.model.arm import AnyArray, Arm, permuted
from tseetc.model.checks import checked_arm
from tseetc.model.conjugate import log_dirichlet
from tseetc.model.emission import Emission
from tseetc.model.filtering import draws_first
from tseetc.model.program import Program, Run, Site, Values

Axes = dict[str, tuple[int, ...]]

_TYPICAL = _WIDEST = 1024
_ROUNDING = 1e-5  # allows for constants in float32


class Support(NamedTuple):
    """The rewards that some state of some arm can pay."""

    least: float
    most: float
    whole: bool

    def holds(self, rewards: AnyArray) -> AnyArray:
        return (self.least <= rewards) & (rewards <= self.most) & ((rewards % 1 == 0) | (not self.whole))

    def __str__(self) -> str:
        bounds = {"above": self.least, "below": self.most}
        text = [
            f"{side} 0"
            if 0 < abs(bound) < 1e-300
            else f"at {'least' if side == 'above' else 'most'} {bound:g}"
            for side, bound in bounds.items()
            if np.isfinite(bound)
        ]
        return " and ".join(["whole numbers"] * self.whole + text) or "finite"


class Prior:
    """The prior of a ``Model``. Inside a NumPyro model, call it to draw an arm at its own sites.

    Attributes:
        shapes: An arm whose parts have only a shape.
        sites: Each sample and deterministic site, by name.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.shapes, self.sites = program.describe()
        self.states = len(self.shapes.initial)
        self.sampled: dict[str, Site] = {name: site for name, site in self.sites.items() if site.is_sampled}

    def __call__(self) -> Arm:
        return self.program()

    def sample(self, rng: np.random.Generator, draws: int) -> Arm:
        """Independent arms, along one leading axis."""
        return draws_first(self.run(self.draw(rng, draws), draws).arm, draws)

    def draw(
        self, rng: np.random.Generator, count: int, given: Values | None = None, **settings: NDArray
    ) -> Values:
        """Independent latent values of every site, beside those that are ``given``."""
        # NumPy draws a Dirichlet far sooner than JAX compiles its own, and keeps the logarithms. Further
        # settings may change its concentration, though.
        given = dict(given or {})
        latent = given | {
            name: np.moveaxis(
                log_dirichlet(rng, np.broadcast_to(site.concentration, (count, *site.shape))), 0, -1
            )
            for name, site in self.sampled.items()
            if site.concentration is not None and name not in given and not settings
        }
        if len(latent) == len(self.sampled):
            return latent
        keys = rng.integers(2**32, size=(2, count), dtype=np.uint32)
        # JAX takes seconds to compile its draws and a millisecond to make them, so one width serves all.
        draw = partial(_draw_many, self._on_device)
        return latent | in_chunks(draw, (keys, latent, settings), count, _WIDEST)

    def run(self, latent: Values, count: int, with_sites: bool = False, **settings: NDArray) -> Run:
        """The arm and the density at each of ``count`` values. Only ``with_sites`` are the sites kept.

        Further settings of the program may have a value for each as well.
        """
        width = 16 if count <= 32 else 128 if count <= 512 else _WIDEST
        values = np.zeros(count, np.int8), dict(latent), settings
        return in_chunks(partial(_run_many, self._on_device, with_sites=with_sites), values, count, width)

    @property
    def dimension(self) -> int:
        """The number of free parameters."""
        return sum(
            prod(site.shape) - site.is_simplex * prod(site.shape[:-1]) for site in self.sampled.values()
        )

    @cached_property
    def typical(self) -> tuple[Values, Arm]:
        """Fixed draws that show what the program is like: their latent values, and their arms."""
        latent = self.draw(np.random.default_rng(0), _TYPICAL)
        arms = draws_first(self.run(latent, _TYPICAL).arm, _TYPICAL)
        try:
            checked_arm(arms, _ROUNDING)
        except InputError as error:
            raise InputError(f"The model {self.program.name}, in a draw from its prior: {error}") from None
        return latent, arms

    @cached_property
    def has_zeros(self) -> bool:
        """Whether the program rules out a move or, under a distribution, a first state."""
        arms = self.typical[1]
        parts = [*arms.moves.values(), *([] if arms.is_finite else [arms.initial])]
        return any((part == 0).all(0).any() for part in parts)

    @cached_property
    def support(self) -> Support:
        """That of an emission distribution, whose parameters are checked on the way."""
        least, most, whole, valid = self.typical[1].emission.for_each(_bounds)
        for name in (name for name, holds in valid.items() if not holds.all()):
            raise InputError(f"The model {self.program.name}: a draw gives its emission an invalid {name}.")
        if not np.isfinite(self.typical[1].emission.mean).all():
            raise InputError(
                f"The model {self.program.name}: its emission has no finite mean to rank arms by."
            )
        ends = self.program.sign * np.array([least.min(), most.max()])
        return Support(float(ends.min()), float(ends.max()), bool(whole.all()))

    @cached_property
    def state_axes(self) -> Axes:
        """The axes of the sample sites that run over states, if permuting them renumbers the arm's states.

        It is empty where the program has no such symmetry.
        """
        for candidate in (self._likely_axes, self.plate_axes):
            axes = {name: each for name, each in candidate.items() if name in self.sampled}
            run, arms = self._renumbered(axes)
            if axes and _close(_numbers(run.arm), _numbers(arms)):
                return axes
        return {}

    @cached_property
    def plate_axes(self) -> Axes:
        """The axes that run over states, of the sites in the plate ``states``."""
        return {name: axes for name, axes in self._likely_axes.items() if self.sites[name].in_plate}

    @cached_property
    def exchangeable(self) -> bool:
        """Whether the prior and the initial distribution treat all states alike."""
        if not self.state_axes:
            return self.states == 1
        density = self.run(self.typical[0], _TYPICAL).log_density
        run, arms = self._renumbered(self.state_axes)
        return _close([run.arm.initial, run.log_density], [arms.initial, density])

    @cached_property
    def shapes_emission(self) -> list[str]:
        """The sample sites on which the emission depends."""
        return [name for name, parts in self._parts_changed.items() if "emission" in parts]

    @cached_property
    def _on_device(self) -> Program:
        with jax.enable_x64(True):
            return jax.device_put(self.program)

    @cached_property
    def _parts_changed(self) -> dict[str, set[str]]:
        """Which parts of the arm change when one site takes its value from another draw."""
        latent, parts = self.typical[0], {}
        before = self.run(latent, _TYPICAL).arm
        for name in self.sampled:
            after = self.run({**latent, name: np.roll(latent[name], 1, -1)}, _TYPICAL).arm
            pairs = zip(Arm._fields, before, after, strict=True)
            parts[name] = {part for part, *both in pairs if not _close(*map(jax.tree.leaves, both))}
        return parts

    @cached_property
    def _likely_axes(self) -> Axes:
        """Both axes of a square site that shapes a move, and of any other site its first of that length."""
        axes: Axes = {}
        for name, site in self.sites.items():
            is_move = name.startswith("transition") or self._parts_changed.get(name, set()) - {"emission"}
            if is_move and site.shape[-2:] == (self.states, self.states):
                axes[name] = len(site.shape) - 2, len(site.shape) - 1
            elif self.states in site.shape:
                axes[name] = (site.shape.index(self.states),)
        return axes if self.states > 1 else {}

    def _renumbered(self, axes: Axes) -> tuple[Run, Arm]:
        """The run of randomly permuted sites, and the relabelled arms that it should give."""
        latent, arms = self.typical
        order = np.random.default_rng(0).permuted(np.tile(np.arange(self.states), (_TYPICAL, 1)), axis=1)
        run = self.run(relabelled(latent, order.T, axes), _TYPICAL)
        return run._replace(arm=draws_first(run.arm, _TYPICAL)), arms.relabel(order)


def relabelled(values: Values, order: AnyArray, axes: Axes) -> Values:
    """Sites along a last axis, in which state ``i`` is what was state ``order[i]``."""
    moved = dict(values)
    for name in axes.keys() & values.keys():
        moveaxis = values[name].__array_namespace__().moveaxis
        moved[name] = moveaxis(permuted(moveaxis(values[name], -1, 0), order.T, axes[name]), 0, -1)
    return moved


@jax.jit
def _draw_many(program: Program, values: tuple) -> Values:
    def one(key: AnyArray, latent: Values, settings: Values) -> Values:
        return program.given(**settings).run(key, latent).drawn

    return jax.vmap(one, -1, -1)(*values)


@partial(jax.jit, static_argnames="with_sites")
def _run_many(program: Program, values: tuple, with_sites: bool) -> Run:
    """The first of the values only gives their number, since a program may have no site."""

    def one(values: tuple) -> Run:
        run = program.given(**values[2]).run(None, values[1])
        return run if with_sites else run._replace(values={}, log_probs={})

    return jax.vmap(one, -1, -1)(values)


def _bounds(emission: Emission) -> tuple:
    """One emission's least and most reward, whether they are whole, and whether each parameter is valid."""
    distribution = emission.distribution
    support, is_boolean = distribution.support, isinstance(distribution.support, type(constraints.boolean))
    least = jnp.min(jnp.asarray(getattr(support, "lower_bound", 0 if is_boolean else -np.inf), float))
    most = jnp.max(jnp.asarray(getattr(support, "upper_bound", 1 if is_boolean else np.inf), float))
    # An open bound is moved inwards, by an amount that is not flushed to 0.
    least = jnp.where(jnp.any(support(least)), least, jnp.nextafter(least, np.inf) + 1e-307)
    valid = {
        name: jnp.all(constraint(getattr(distribution, name)))
        for name, constraint in distribution.arg_constraints.items()
        if name in vars(distribution) and not constraints.is_dependent(constraint)
    }
    return jnp.where(least < -1e308, -np.inf, least), most, jnp.asarray(support.is_discrete), valid


def _numbers(arms: Arm) -> list[NDArray]:
    emission = [arms.emission] if arms.is_finite else [arms.emission.mean, arms.emission.sd]
    return [*arms.moves.values(), *emission]


def _close(first: list[NDArray], second: list[NDArray]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(
        np.allclose(one, other, 1e-9, 1e-13 * np.abs(one[np.isfinite(one)]).max(initial=0), equal_nan=True)
        for one, other in pairs
    )
