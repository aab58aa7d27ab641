"""Sequential Monte Carlo over the parameters (Chopin's iterated batch importance sampling).

Each particle is an arm with its own belief, so new pulls cost only their own likelihood. When the weights
degenerate, the new data is tempered in, with resampling and Metropolis moves between the steps.
"""

from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, require_count
from tseetc.inference import moves, weighted
from tseetc.inference.base import RULED_OUT_DOUBT, Backend, Draws
from tseetc.inference.coordinates import IMPOSSIBLE
from tseetc.inference.diagnostics import MIN_EFFECTIVE_SIZE, diagnose, standard_error
from tseetc.inference.rejuvenation import guides_of, rounds_of_moves
from tseetc.inference.student import Student, bridged_evidence
from tseetc.inference.target import Points, Target, pieces_of
from tseetc.model.arm import Arm
from tseetc.model.filtering import draws_first
from tseetc.model.forgetting import Fading
from tseetc.model.history import EMPTY, History
from tseetc.model.settings import Model
from tseetc.progress import progress_if_slow

_RESAMPLE_BELOW = 0.5
_TEMPER_DOWN_TO = 0.4
_MIXING, _FINAL_MIXING = 0.65, 0.88
_RENEWAL = 4
_LAST_SPELLS = 16


class Particles(NamedTuple):
    """Populations laid end to end, with a row of weights and a log evidence for each."""

    model: Model
    history: History
    points: Points | None = None
    arms: Arm | None = None
    weights: NDArray[np.float64] = np.ones((1, 1))
    log_evidence: NDArray[np.float64] = np.zeros(1)
    mixed: bool = True
    powers: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class SMC(Backend[Particles]):
    """Independent populations of weighted particles. Incremental, and gives the evidence.

    Attributes:
        particles: In each population.
        populations: Their spread is the Monte Carlo error, so a fit needs several; an agent needs one.
        max_rounds: The most rounds of moves after one resampling. They stop once the particles have mixed.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.SMC(particles=256)).converged
        True
    """

    concurrent = True
    can_forget = True

    particles: int = 512
    populations: int = 16
    max_rounds: int = 30

    def __post_init__(self) -> None:
        require_count("particles", self.particles, least=4, most=1_000_000)
        require_count("populations", self.populations, most=10_000_000 // self.particles)
        require_count("max_rounds", self.max_rounds)
        if self.particles % 2:
            raise InputError(
                f"particles must be even, since each half guides the other, not {self.particles}."
            )

    def init(self, model: Model) -> Particles:
        return Particles(model, EMPTY)

    def update(self, rng: np.random.Generator, posterior: Particles, history: History) -> Particles:
        if posterior.points is None:
            posterior = self._from_prior(rng, posterior.model)
        if posterior.powers is not None or not history.extends(posterior.history):
            return self._absorb(rng, posterior, history, continues=False)
        # Much data comes in by doublings, so that most moves are made on a small part of it.
        sizes = [posterior.history.size]
        for halvings in reversed(range(history.size.bit_length())):
            size = history.whole_steps(history.size >> halvings)
            sizes += [size] * (size > (1.5 * sizes[-1] + 16 if halvings else sizes[-1]))
        with progress_if_slow("Sampling with smc", sum(sizes[1:])) as advance:
            for size in sizes[1:]:
                posterior = self._absorb(rng, posterior, history.head(size), continues=True)
                advance(size)
        return posterior

    def forget(self, rng: np.random.Generator, posterior: Particles, fading: Fading) -> Particles:
        if posterior.points is None:
            posterior = self._from_prior(rng, posterior.model)
        return self._absorb(rng, posterior, fading.history, continues=False, powers=fading.powers)

    def sample(self, rng: np.random.Generator, posterior: Particles, draws: int) -> Arm:
        if posterior.arms is None:
            return posterior.model.prior.sample(rng, draws)
        running = posterior.weights.cumsum()
        # Evenly spaced, so that a set of draws loses no more particles than it must.
        chosen = running.searchsorted((rng.permutation(draws) + rng.random()) / draws * running[-1])
        return draws_first(posterior.arms.map(lambda part: part[..., chosen]), draws)

    def draws(self, rng: np.random.Generator, posterior: Particles) -> Draws:
        model, history = posterior.model, posterior.history
        posterior = self.update(rng, posterior, history)
        target = Target(model, pieces_of(model, history))
        points, draws = self._last_moves(rng, posterior, target)
        estimates = [_mean_evidence(posterior.log_evidence)]
        if len(points.position):
            student = Student.fit(guides_of(points))
            estimates.append(_mean_evidence(bridged_evidence(rng, target, points, student, self.populations)))
        evidence, error = min(estimates, key=lambda estimate: estimate[1])
        doubts = (RULED_OUT_DOUBT,) * bool(points.settled.min() < IMPOSSIBLE / 10)
        return draws._replace(log_evidence=evidence, log_evidence_error=error, doubts=doubts)

    def renew(self, rng: np.random.Generator, posterior: Particles, history: History) -> Particles:
        """Move copies of the particles as a larger population, whose proposals fit better, and keep some."""
        assert posterior.points is not None
        model, count = posterior.model, posterior.weights.size
        larger = replace(self, particles=_RENEWAL * self.particles, max_rounds=2 * self.max_rounds)
        copies = posterior.points.take(np.arange(count).repeat(_RENEWAL))
        state = posterior._replace(points=copies, weights=posterior.weights.repeat(_RENEWAL, 1) / _RENEWAL)
        target = Target(model, pieces_of(model, history, posterior.powers))
        moved = larger._rejuvenate(rng, state, target, _MIXING)
        assert moved.points is not None
        points = moved.points.take(np.arange(count) * _RENEWAL)
        weights = np.full_like(posterior.weights, 1 / self.particles)
        return moved._replace(points=points, arms=target.arms(*points[:2]), weights=weights)

    def converged(self, posterior: Particles) -> bool:
        # Too few particles collapse onto a part of the space, and then mix happily within it.
        enough = self.particles >= 4 * (posterior.model.prior.dimension + 1)
        return (
            posterior.mixed
            and enough
            and not (posterior.points and posterior.log_evidence.min() < IMPOSSIBLE / 10)
        )

    def _last_moves(self, rng: np.random.Generator, state: Particles, target: Target) -> tuple[Points, Draws]:
        """Move on while the ESS is too small but growing, which is far cheaper than starting again."""
        sizes: list[float] = []
        for _ in range(_LAST_SPELLS):
            state = self._rejuvenate(rng, state, target, _FINAL_MIXING)
            assert state.points is not None
            points = state.points
            # Resampling leaves relatives side by side, which would read as autocorrelation.
            shuffled = rng.permuted(np.arange(state.weights.size).reshape(state.weights.shape), axis=1)
            draws = target.draws(*points.take(shuffled.ravel())[:2], self.populations, "populations")
            if state.weights.size <= MIN_EFFECTIVE_SIZE:
                break
            sizes.append(diagnose(target.model, draws).min_ess or np.inf)
            if sizes[-1] >= MIN_EFFECTIVE_SIZE or (len(sizes) > 4 and sizes[-1] < 1.1 * sizes[-5]):
                break
        return points, draws

    def _from_prior(self, rng: np.random.Generator, model: Model) -> Particles:
        count = self.populations * self.particles
        target = Target(model)
        points = target.evaluate(*target.locate(model.prior.draw(rng, count), count))
        weights = np.full((self.populations, self.particles), 1 / self.particles)
        return Particles(model, EMPTY, points, target.arms(*points[:2]), weights, np.zeros(self.populations))

    def _absorb(
        self,
        rng: np.random.Generator,
        state: Particles,
        history: History,
        continues: bool,
        powers: NDArray | None = None,
    ) -> Particles:
        """Carry the particles from the posterior of their own history to that of another."""
        model, seen, seen_powers = state.model, state.history, state.powers
        assert state.points is not None and state.arms is not None
        target = Target(
            model, None, pieces_of(model, history.after(seen.size * continues), powers), continues
        )
        state = state._replace(
            history=history, powers=powers, points=target.look_ahead(state.points, state.arms)
        )

        while target.power < 1:
            step = 1 - target.power
            weighed, ess_fraction = _weigh(state, step)
            if ess_fraction >= _RESAMPLE_BELOW:
                state = weighed
                break
            # Particles that the data rules out are lost at any power, so the floor is a share of the others.
            floor = _TEMPER_DOWN_TO * np.mean(state.points.pending > IMPOSSIBLE / 10)  # type: ignore[union-attr]
            while ess_fraction < floor:
                step *= 0.7
                weighed, ess_fraction = _weigh(state, step)
            power = 1.0 if step == 1 - target.power else target.power + step
            target = replace(
                target, settled=target.settled or pieces_of(model, seen, seen_powers), power=power
            )
            state = self._rejuvenate(rng, weighed, target, _MIXING)

        points = state.points
        assert points is not None
        return state._replace(points=points._replace(settled=points.settled + points.pending))

    def _rejuvenate(
        self, rng: np.random.Generator, state: Particles, target: Target, mixing: float
    ) -> Particles:
        """Resample, then move until every coordinate has lost the share ``mixing`` of its correlation.

        Rounds that cannot get there are still made, since without them the particles collapse.
        """
        assert state.points is not None
        points = state.points.take(_resampled(rng, state.weights))
        start = points.position
        distance_if_independent = 2 * moves.by_group(start, self.populations).var(-1).mean(0)
        mixed, noise = not len(start), 2 / np.sqrt(state.weights.size)
        rounds = rounds_of_moves(rng, target, points, state.history)
        for points in islice(rounds, 0 if mixed else self.max_rounds):
            lost = np.square(points.position - start).mean(1) / (distance_if_independent + 1e-300)
            if mixed := bool(lost.min() > mixing - noise):
                break
        weights = np.full_like(state.weights, 1 / self.particles)
        return state._replace(points=points, arms=target.arms(*points[:2]), weights=weights, mixed=mixed)


def _mean_evidence(logs: NDArray) -> tuple[float, float]:
    """The log of the populations' mean evidence, and its standard error."""
    evidence = np.exp(logs - logs.max())
    error = standard_error(evidence[:, None], "populations") / evidence.mean()
    return float(logs.max() + np.log(evidence.mean())), float(error)


def _weigh(state: Particles, step: float) -> tuple[Particles, float]:
    """Take in this power of the pending likelihood. Also gives the effective share of particles left."""
    assert state.points is not None
    with np.errstate(divide="ignore"):
        logs = np.log(state.weights) + step * state.points.pending.reshape(state.weights.shape)
    peak = logs.max(1, keepdims=True)
    weights = np.exp(logs - peak)
    total = weights.sum(1, keepdims=True)
    weights /= total
    log_evidence = state.log_evidence + (peak + np.log(total))[:, 0]
    ess_fraction = len(weights) ** 2 / weights.size / np.square(weights).sum()
    return state._replace(weights=weights, log_evidence=log_evidence), ess_fraction


def _resampled(rng: np.random.Generator, weights: NDArray) -> NDArray[np.intp]:
    """Resample within each population, as indices into all of them."""
    populations, particles = weights.shape
    chosen = weighted.resample(weights, particles, rng.random((populations, 1)))
    return (chosen + particles * np.arange(populations)[:, None]).ravel()
