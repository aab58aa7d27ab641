"""Steps of NumPyro's No-U-Turn sampler, compiled in strides, with the tuning left to the caller."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.hmc_util import dual_averaging

from tseetc.compiling import in_float64, put

Trace = dict[str, NDArray]


class Metric(NamedTuple):
    """The root of the inverse mass matrix: dense for the first coordinates, and diagonal for the rest."""

    dense: NDArray[np.float64]
    diagonal: NDArray[np.float64]

    @staticmethod
    def of(dense: NDArray, diagonal: NDArray | None = None) -> Metric:
        """From draws of either part. The fewer they are, the more the covariance is shrunk to its diagonal.

        With fewer draws than parameters it would be singular, and every trajectory would run to its limit.
        """
        draws, size = dense.shape
        covariance, doubt = np.cov(dense.T).reshape(size, size), max(min(size / (draws + 1), 1) ** 2, 1e-4)
        variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1e-6)
        root = np.linalg.cholesky((1 - doubt) * covariance + doubt * np.diag(variances))
        if diagonal is None:
            return Metric(root, np.ones(0))
        # Coordinates are in units of their prior, which is the best guess while draws are few.
        return Metric(
            root, np.sqrt((len(diagonal) * diagonal.var(0).astype(float) + 20) / (len(diagonal) + 20))
        )

    def position(self, whitened: Array) -> Array:
        size = len(self.dense)
        return jnp.concatenate([self.dense @ whitened[:size], self.diagonal * whitened[size:]])

    def whitened(self, position: NDArray) -> NDArray[np.float64]:
        size = len(self.dense)
        return np.concatenate([np.linalg.solve(self.dense, position[:size]), position[size:] / self.diagonal])


class Tuning(NamedTuple):
    """How a chain moves during one window.

    Attributes:
        averaging: The state of NumPyro's dual averaging of the log step size.
        accept: The acceptance rate that it aims at.
        adapts: Whether it goes on. If not, steps have its average size.
    """

    metric: Metric
    averaging: Any
    accept: float
    adapts: bool = True

    @property
    def step_size(self) -> float:
        return float(np.exp(self.averaging[1]))

    def restarted(self, step_size: float, leaning: float = 10) -> Tuning:
        """Search for the step size afresh, from this one and leaning towards one so many times larger."""
        start = np.log(step_size)
        averaging = start, start, np.float64(0), np.int64(0), start + np.log(leaning)
        return self._replace(averaging=averaging, adapts=True)


def stride_for(dimension: int) -> int:
    """The most steps in one compiled call: few where they are slow, so that progress can be shown."""
    return 250 if dimension <= 100 else 25 if dimension <= 1000 else 5


def advance(
    rng: np.random.Generator,
    potential: Callable,
    position: NDArray,
    tuning: Tuning,
    steps: int,
    depth: int = 10,
) -> tuple[Tuning, Trace]:
    """Take up to one stride of steps. ``potential`` is a pytree, so that its data are not compiled in."""
    key, start = rng.integers(2**32, size=2, dtype=np.uint32), tuning.metric.whitened(position)
    averaging, trace = in_float64(_advance)(key, start, potential, tuning, steps, depth)
    return tuning._replace(averaging=averaging), {name: values[:steps] for name, values in trace.items()}


def joined(pieces: list[Trace]) -> Trace:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


@partial(jax.jit, static_argnames="depth")
def _advance(
    key: Array, whitened: Array, potential: Callable, tuning: Tuning, steps: int, depth: int
) -> tuple[Any, dict[str, Array]]:
    start, step = hmc(lambda whitened: potential(tuning.metric.position(whitened)), algo="NUTS")
    fixed = {"adapt_step_size": False, "adapt_mass_matrix": False, "trajectory_length": None}
    state = start(whitened, 0, max_tree_depth=depth, rng_key=key, **fixed)

    def record(state: HMCState) -> dict[str, Array]:
        return {
            "position": tuning.metric.position(state.z),
            "lp": -state.potential_energy,
            "energy": state.energy,
            "diverging": state.diverging,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }

    def take_step(index: Array, carry: tuple) -> tuple:
        state, averaging, trace = carry
        step_size = jnp.exp(jnp.where(tuning.adapts, averaging[0], averaging[1]))
        state = step(state._replace(adapt_state=state.adapt_state._replace(step_size=step_size)))
        updated = dual_averaging()[1](tuning.accept - state.accept_prob, averaging)
        averaging = jax.tree.map(lambda new, old: jnp.where(tuning.adapts, new, old), updated, averaging)
        return state, averaging, jax.tree.map(lambda kept, new: put(kept, index, new), trace, record(state))

    room = stride_for(len(whitened))
    trace = jax.tree.map(lambda value: jnp.zeros((room, *value.shape), value.dtype), record(state))
    return lax.fori_loop(0, steps, take_step, (state, tuning.averaging, trace))[1:]
