"""NumPyro's No-U-Turn sampler on a model's program, with the hidden states summed out.

Steps are compiled in strides. Between them, warm-up estimates the mass matrix, and jumps cross between modes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.hmc_util import build_adaptation_schedule, dual_averaging

from tseetc.compiling import in_float64, put
from tseetc.errors import require_number
from tseetc.inference import moves
from tseetc.inference.base import Draws
from tseetc.inference.chains import MarkovChainBackend
from tseetc.inference.potential import Potential
from tseetc.inference.target import Target, pieces_of
from tseetc.model.history import History
from tseetc.model.program import Values
from tseetc.model.settings import Model
from tseetc.parallel import map_threads

_STEPS_A_CALL = 250
_STEPS_BETWEEN_JUMPS = 2
_FIRST_STEP_SIZE = 0.1

Trace = dict[str, NDArray]


class Tuning(NamedTuple):
    """How a chain moves during one window.

    Attributes:
        averaging: The state of NumPyro's dual averaging of the log step size.
        accept: The acceptance rate that it aims at.
        adapts: Whether it goes on. If not, steps have its average size.
    """

    inverse_mass: NDArray[np.float64]
    averaging: Any
    accept: float
    adapts: bool

    def restarted(self, step_size: float) -> "Tuning":
        """Search for the step size afresh, from this one and leaning towards larger ones."""
        start = np.log(step_size)
        return self._replace(averaging=(start, start, np.float64(0), np.int64(0), start + np.log(10)))


@dataclass(frozen=True)
class NUTS(MarkovChainBackend):
    """Hamiltonian Monte Carlo, with the hidden states summed out.

    Attributes:
        target_accept: The acceptance rate that warm-up aims at. A retry aims higher and keeps more draws.
    """

    target_accept: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("target_accept", self.target_accept, most=1, strict=True)

    def run(
        self, rng: np.random.Generator, model: Model, starts: Values, history: History, attempt: int
    ) -> Draws:
        jumps, potential = moves.jumps_for(model, history), Potential.of(model, history)
        target = Target(model, pieces_of(model, history) if jumps else None, sticks=True)
        positions, labels = target.locate(starts, self.chains)

        def chain(each: tuple[int, np.random.Generator]) -> Trace:
            index, rng = each
            return self._sample(
                _Chain(rng, target, potential, jumps, positions[:, index], labels[:, index]), attempt
            )

        chains = list(map_threads(chain, enumerate(rng.spawn(self.chains))))
        statistics = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
        positions, labels = (np.concatenate(statistics.pop(name)).T for name in ("position", "labels"))
        return target.draws(positions, labels, self.chains, "chains")._replace(statistics=statistics)

    def _sample(self, chain: "_Chain", attempt: int) -> Trace:
        """Warm up in Stan's windows, of which all but the first and last estimate the mass matrix.

        Then draw.
        """
        accept = 1 - (1 - self.target_accept) / 5**attempt
        tuning = Tuning(np.eye(len(chain.position)), None, accept, True).restarted(_FIRST_STEP_SIZE)
        windows = build_adaptation_schedule(self.warmup)
        for index, window in enumerate(windows):
            tuning, trace = chain.advance(tuning, window.end - window.start + 1)
            if 0 < index < len(windows) - 1:
                tuning = tuning._replace(inverse_mass=_shrunk_covariance(trace["position"]))
                tuning = tuning.restarted(trace["step_size"][-1])
        return chain.advance(tuning._replace(adapts=False), self.draws_per_chain << attempt)[1]


@dataclass
class _Chain:
    rng: np.random.Generator
    target: Target
    potential: Potential
    jumps: list[moves.Jump]
    position: NDArray[np.float64]
    labels: NDArray[np.intp]

    def advance(self, tuning: Tuning, steps: int) -> tuple[Tuning, Trace]:
        stride, pieces = _STEPS_BETWEEN_JUMPS if self.jumps else _STEPS_A_CALL, []
        for done in range(0, steps, stride):
            key, count = self.rng.integers(2**32, size=2, dtype=np.uint32), min(stride, steps - done)
            averaging, trace = in_float64(_advance)(
                key, self.position, self.labels, self.potential, tuning, count
            )
            pieces.append({name: values[:count] for name, values in trace.items()})
            pieces[-1]["labels"] = np.tile(self.labels, (count, 1))
            tuning, self.position = tuning._replace(averaging=averaging), trace["position"][count - 1]
            if self.jumps:
                self._jump()
        return tuning, {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _jump(self) -> None:
        point = self.target.evaluate(self.position[:, None], self.labels[:, None])
        for jump in self.jumps:
            point = moves.metropolis(self.rng, self.target, point, jump(self.rng, self.target, point))
        self.position, self.labels = point.position[:, 0], point.labels[:, 0]


@jax.jit
def _advance(
    key: Array, position: Array, labels: Array, potential: Potential, tuning: Tuning, steps: int
) -> tuple[Any, dict[str, Array]]:
    """Take up to ``_STEPS_A_CALL`` steps. The sampler's own adaptation is off, since ``tuning`` does it."""
    start, step = hmc(lambda position: potential(position, labels), algo="NUTS")
    fixed = {"adapt_step_size": False, "adapt_mass_matrix": False, "trajectory_length": None}
    state = start(position, 0, inverse_mass_matrix=tuning.inverse_mass, dense_mass=True, rng_key=key, **fixed)

    def record(state: HMCState) -> dict[str, Array]:
        return {
            "position": state.z,
            "lp": -state.potential_energy,
            "energy": state.energy,
            "diverging": state.diverging,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }

    def advance(index: Array, carry: tuple) -> tuple:
        state, averaging, trace = carry
        step_size = jnp.exp(jnp.where(tuning.adapts, averaging[0], averaging[1]))
        state = step(state._replace(adapt_state=state.adapt_state._replace(step_size=step_size)))
        updated = dual_averaging()[1](tuning.accept - state.accept_prob, averaging)
        averaging = jax.tree.map(lambda new, old: jnp.where(tuning.adapts, new, old), updated, averaging)
        return state, averaging, jax.tree.map(lambda kept, new: put(kept, index, new), trace, record(state))

    trace = jax.tree.map(lambda value: jnp.zeros((_STEPS_A_CALL, *value.shape), value.dtype), record(state))
    return lax.fori_loop(0, steps, advance, (state, tuning.averaging, trace))[1:]


def _shrunk_covariance(positions: NDArray[np.float64]) -> NDArray[np.float64]:
    """The covariance of a window, shrunk towards its diagonal by how few draws it rests on.

    With fewer draws than parameters it would be singular, and every trajectory would run to its limit of
    steps.
    """
    draws, size = positions.shape
    covariance, doubt = np.cov(positions.T).reshape(size, size), min(size / (draws + 1), 1) ** 2
    variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1e-6)
    return (1 - max(doubt, 1e-4)) * covariance + max(doubt, 1e-4) * np.diag(variances)
