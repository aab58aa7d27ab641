"""Where Markov chains start. R-hat sees a second mode only if some chain begins in it."""

import jax
import numpy as np
from numpy.typing import NDArray

from tseetc.compiling import in_float64
from tseetc.inference.potential import Potential
from tseetc.inference.smc import SMC
from tseetc.inference.target import Target
from tseetc.model.filtering import draws_first
from tseetc.model.history import History
from tseetc.model.labels import Features, ordered
from tseetc.model.program import Values
from tseetc.model.settings import Model
from tseetc.parallel import map_threads
from tseetc.progress import progress_if_slow

_PARTICLES_UP_TO_PARAMETERS = 24
_CANDIDATES = 32
_SEARCH_FROM_PULLS = 500
_SEARCHES = 16


def scattered_starts(rng: np.random.Generator, model: Model, history: History, chains: int) -> Values:
    """Latent values for each chain, as far apart as the posterior's modes are.

    Chains from random starts can all miss a mode, so they start from a tempered population where one is
    cheap. With more parameters, a chain can be caught for good on a peak of no weight, so random starts are
    optimised first and those on low peaks are dropped.
    """
    prior, target = model.prior, Target(model, sticks=True)
    if prior.dimension <= _PARTICLES_UP_TO_PARAMETERS:
        candidates = _from_particles(rng, model, history, max(_CANDIDATES, chains))
    elif model.states > 2 and (history.size >= _SEARCH_FROM_PULLS or history.rests.max(initial=0) > 0):
        candidates = _peaks(rng, target, history, max(_SEARCHES, chains))
    else:
        return target.coordinates.unpack(rng.uniform(-1.5, 1.5, (prior.dimension, chains)))[0]
    chosen = _furthest_apart(model, candidates, chains)
    return {name: values[..., chosen] for name, values in candidates.items()}


def _from_particles(rng: np.random.Generator, model: Model, history: History, count: int) -> Values:
    backend = SMC(128 if model.prior.dimension <= 6 else 512, populations=1)
    particles = backend.update(rng, backend.init(model), history)
    assert particles.points is not None
    chosen = rng.choice(backend.particles, count, p=particles.weights[0])
    return Target(model).latent(*particles.points.take(chosen)[:2])


def _peaks(rng: np.random.Generator, target: Target, history: History, count: int) -> Values:
    """Local maxima from random starts, less those too low to matter."""
    from scipy.optimize import minimize

    model, potential = target.model, Potential.of(target.model, history)

    def descend(start: NDArray) -> tuple[NDArray, float]:
        options = {"maxiter": 300, "ftol": 0.01 / history.size}
        found = minimize(_with_slope, start, (potential,), "L-BFGS-B", jac=True, options=options)
        advance(1)
        return found.x, found.fun

    starts = rng.uniform(-1.5, 1.5, (count, model.prior.dimension))
    with progress_if_slow("Finding where to start", count) as advance:
        positions, depths = map(np.array, zip(*map_threads(descend, starts), strict=True))
    # A peak on which one state is idle is wider, by at most about this much.
    margin = 10 + (model.prior.dimension / model.states + 2) / 2 * np.log(history.size)
    return target.coordinates.unpack(positions[~(depths > np.nanmin(depths) + margin)].T)[0]


def _furthest_apart(model: Model, candidates: Values, count: int) -> list[int]:
    """Each next choice is the candidate furthest from those before it, once their states are aligned."""
    size = next(iter(candidates.values())).shape[-1]
    own, between = Features.of(ordered(model, draws_first(model.prior.run(candidates, size).arm, size)))
    points = np.hstack([own.reshape(size, -1), between.reshape(size, -1)])
    points /= np.where(np.ptp(points, axis=0) > 0, points.std(0), 1)
    distances, chosen = np.square(points[:, None] - points).sum(-1), [0]
    while len(chosen) < min(count, size):
        chosen.append(int(distances[chosen].min(0).argmax()))
    return np.resize(chosen, count).tolist()


@in_float64
@jax.jit
def _with_slope(position: jax.Array, potential: Potential) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(potential)(position)
