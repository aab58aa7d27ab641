"""A NumPyro function that returns an ``Arm``, run under handlers. This is all that samplers know of a model.

A *latent* value is a sample site's value in coordinates without bounds: the logarithms of a simplex, and for
any other support what NumPyro's ``biject_to`` maps onto it.
"""

import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro import distributions as dist
from numpyro import handlers

from tseetc.errors import InputError
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.numpyro_model import traced_arm

Values = Mapping[str, AnyArray]

_HANDLERS = threading.RLock()  # NumPyro keeps one stack of handlers for all threads.
_TINY = 1e-300


class Site(NamedTuple):
    """One of a program's sample or deterministic sites.

    Attributes:
        shape: Of its latent value; of its value, if it is deterministic.
        in_plate: Whether it lies in the plate ``states``.
        concentration: That of a Dirichlet, unless it depends on other sites.
    """

    shape: tuple[int, ...]
    is_sampled: bool
    is_simplex: bool
    in_plate: bool
    concentration: NDArray[np.float64] | None


class Run(NamedTuple):
    """One run of a program.

    Attributes:
        log_density: The prior's, in latent coordinates. On a simplex it is with respect to the log odds.
        drawn: The latent values of the sites that were not given.
        values: The value of every site.
        log_probs: The log probability of each sample site's value.
    """

    arm: Arm
    log_density: AnyArray
    drawn: Values
    values: Values
    log_probs: Values


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Program:
    """A function and its arguments. ``settings`` are data, so one compilation serves all their values.

    Attributes:
        sizes: The arguments that decide shapes.
        columns: The function's column of the emission matrix for each reward, in ascending order.
        sign: -1 to negate a distribution's reward.
    """

    settings: Values
    function: Callable[..., Arm] = field(metadata={"static": True})
    sizes: tuple[tuple[str, Any], ...] = field(default=(), metadata={"static": True})
    columns: tuple[int, ...] | None = field(default=None, metadata={"static": True})
    sign: int = field(default=1, metadata={"static": True})

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self) -> Arm:
        arm = traced_arm(self.function(**dict(self.sizes), **self.settings))
        if not arm.is_finite:
            return arm._replace(emission=replace(arm.emission, sign=self.sign))
        return arm if self.columns is None else arm._replace(emission=arm.emission[:, np.array(self.columns)])

    def given(self, **settings: AnyArray) -> Program:
        """With these further settings."""
        return replace(self, settings={**self.settings, **settings})

    def run(self, key: Array | None, given: Values, counted: Iterable[str] | None = None) -> Run:
        """Run it in JAX at some latent values, and draw the other sites with ``key``.

        The density is of the sites that are ``counted``: by default, all.
        """
        arm, trace = self._trace(key, given)
        samples = {name: site for name, site in trace.items() if site["type"] == "sample"}
        drawn = {name: _latent(site) for name, site in samples.items() if name not in given}
        latent, counted = {**given, **drawn}, samples if counted is None else counted
        return Run(
            arm,
            sum((_log_density(samples[name], latent[name]) for name in counted), jnp.zeros(())),
            drawn,
            {name: jnp.asarray(site["value"]) for name, site in trace.items()},
            {name: site["fn"].log_prob(site["value"]).sum() for name, site in samples.items()},
        )

    def describe(self) -> tuple[Arm, dict[str, Site]]:
        """The shapes of its arm, and its sites, found without computing. A mistake in it is named here."""
        sites: dict[str, Site] = {}

        def shapes(key: Array) -> Arm:
            with jax.ensure_compile_time_eval():
                arm, trace = self._trace(key, {})
                sites.update((name, _described(name, site)) for name, site in trace.items())
            return arm

        try:
            with jax.enable_x64(True):
                return jax.eval_shape(shapes, jax.ShapeDtypeStruct((2,), np.uint32)), sites
        except InputError as error:
            raise InputError(f"The model {self.name}: {error}") from None
        except Exception as error:
            source = getattr(getattr(self.function, "__code__", None), "co_filename", None)
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == source
            ]
            place = f" at {source}, line {lines[-1]}" if lines else ""
            cause = (str(error).splitlines() or [""])[0]
            raise InputError(
                f"The model {self.name} failed{place}: {type(error).__name__}: {cause}"
            ) from error

    def _trace(self, key: Array | None, given: Values) -> tuple[Arm, dict[str, dict[str, Any]]]:
        def value(site: dict[str, Any]) -> Array | None:
            if site["type"] != "sample" or site["name"] not in given:
                return None
            if _is_simplex(site):
                return jnp.maximum(jnp.exp(given[site["name"]]), _TINY)
            return dist.biject_to(site["fn"].support)(given[site["name"]])

        seeded = nullcontext() if key is None else handlers.seed(rng_seed=key)
        with (
            _HANDLERS,
            handlers.block(),
            handlers.trace() as trace,
            seeded,
            handlers.substitute(substitute_fn=value),
        ):
            arm = self()
        return arm, {
            name: site for name, site in trace.items() if site["type"] in ("sample", "deterministic")
        }


def _described(name: str, site: dict[str, Any]) -> Site:
    in_plate = any(frame.name == "states" for frame in site.get("cond_indep_stack", ()))
    if site["type"] == "deterministic":
        return Site(jnp.shape(site["value"]), False, False, in_plate, None)
    if site["is_observed"] or site["scale"] is not None:
        raise InputError(
            f"the site {name!r} is observed, scaled or a factor, which draws from the prior would ignore. "
            "Only draw the parameters and return the Arm; the log is observed for you."
        )
    if site["fn"].support.is_discrete:
        raise InputError(
            f"the site {name!r} is discrete, and the samplers move only continuous parameters. The hidden "
            "states are summed out for you; for any other choice, fit a model for each."
        )
    shape, concentration = _latent(site).shape, _concentration(site)
    is_known = concentration is not None and not isinstance(concentration, jax.core.Tracer)
    known = np.broadcast_to(np.asarray(concentration, float), shape) if is_known else None
    return Site(shape, True, _is_simplex(site), in_plate, known)


def _latent(site: dict[str, Any]) -> Array:
    if _is_simplex(site):
        return jnp.log(jnp.maximum(site["value"], _TINY))
    latent = dist.biject_to(site["fn"].support).inv(jnp.asarray(site["value"], float))
    return jnp.nan_to_num(latent, posinf=37.0, neginf=-700.0)  # a draw that rounded onto its bound


def _log_density(site: dict[str, Any], latent: Array) -> Array:
    if (concentration := _concentration(site)) is not None:
        # From the logarithms, since under a small concentration the entries themselves underflow.
        concentration = jnp.broadcast_to(concentration, latent.shape)
        return (concentration * latent - gammaln(concentration)).sum() + gammaln(concentration.sum(-1)).sum()
    transform = None if _is_simplex(site) else dist.biject_to(site["fn"].support)
    volume = latent if transform is None else transform.log_abs_det_jacobian(latent, site["value"])
    return site["fn"].log_prob(site["value"]).sum() + jnp.sum(volume)


def _is_simplex(site: dict[str, Any]) -> bool:
    support = site["fn"].support
    while isinstance(support, dist.constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(dist.constraints.simplex))


def _concentration(site: dict[str, Any]) -> AnyArray | None:
    distribution = site["fn"]
    while isinstance(distribution, dist.Independent | dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution.concentration if type(distribution) is dist.Dirichlet else None
