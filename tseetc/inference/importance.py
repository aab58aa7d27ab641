"""Adaptive multiple importance sampling (Cornuet et al., 2012), for many arms at once.

All arms first weigh one bank of draws from the prior, which is enough for a short history. For the others,
each round fits a mixture to the weighted draws so far and draws from that. Every draw is weighed against all
the proposals together, so a later round mends what an earlier one missed, and the prior bounds the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import lgamma, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import require_count
from tseetc.inference import weighted
from tseetc.inference.base import RULED_OUT_DOUBT, Backend, Draws
from tseetc.inference.coordinates import IMPOSSIBLE
from tseetc.inference.diagnostics import MIN_EFFECTIVE_SIZE
from tseetc.inference.moves import by_group, jumps_for
from tseetc.inference.smc import SMC
from tseetc.inference.student import StudentMixture
from tseetc.inference.target import Target, same_labels
from tseetc.model.arm import Arm
from tseetc.model.batches import encode_each, filter_each
from tseetc.model.blocks import Blocks
from tseetc.model.filtering import draws_first
from tseetc.model.history import EMPTY, History
from tseetc.model.program import Values
from tseetc.model.settings import Model

MAX_PARETO_K = 0.7

_ROUNDS = 512, 512, 512, 1024, 1024, 1024, 1024, 2048, 2048, 4096, 4096, 8192
_GUIDES, _LEAST_GUIDES, _PARTS = 256, 50, 3
_SEES_EVERY_MODE = 20  # A bank of this effective size has draws in each mode of any weight.
_GROUPS = 4
_MOST_PARAMETERS = 12


class Bank(NamedTuple):
    """Draws from the prior, along the last axis, and once more as ``draws`` along the first."""

    position: NDArray[np.float64]
    labels: NDArray[np.int8]
    log_prior: NDArray[np.float64]
    latent: Values
    arms: Arm
    draws: Arm


class Resampled(NamedTuple):
    """An arm's draws, of equal weight.

    Attributes:
        seed: That of the bank.
        chosen: Each draw's place in the bank or, if there are ``own`` positions and labels, among those.
    """

    model: Model
    seed: int = 0
    chosen: NDArray[np.uint16] | None = None
    own: tuple[NDArray, NDArray] | None = None
    log_evidence: float = 0.0
    log_evidence_error: float = 0.0
    doubts: tuple[str, ...] = ()


class Sample(NamedTuple):
    """The draws so far of the arms that still need more. Arms are the first axis and draws the last.

    Attributes:
        log_joint: The log of the prior density times the likelihood.
        log_drawn: The log density of all proposals together, each counted as often as it was drawn from.
    """

    position: NDArray[np.float64]
    labels: NDArray
    log_joint: NDArray[np.float64]
    log_drawn: NDArray[np.float64]

    @property
    def log_weights(self) -> NDArray[np.float64]:
        return self.log_joint - self.log_drawn


@dataclass(frozen=True)
class Importance(Backend[Resampled]):
    """Importance sampling, which is the quickest way to fit many arms that each have a short history.

    Attributes:
        effective: An arm has enough draws once no quantity can have a tail ESS below this.
        bank: The number of draws from the prior, which all arms share.
        rounds: The most rounds of adaptation. An arm that is still short of draws has not converged.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.Importance()).converged
        True
    """

    concurrent = True
    batch = 32

    effective: int = MIN_EFFECTIVE_SIZE
    bank: int = 4096
    rounds: int = len(_ROUNDS)

    def __post_init__(self) -> None:
        require_count("bank", self.bank, least=64, most=2**15)
        require_count("effective", self.effective, least=10, most=8000)
        require_count("rounds", self.rounds, least=0, most=len(_ROUNDS))

    @staticmethod
    def suits(model: Model, history: History) -> bool:
        """Whether it is likely to converge, and sooner than SMC."""
        return model.prior.dimension <= _MOST_PARAMETERS and history.size <= (
            5000 if model.is_finite else 1000
        )

    def init(self, model: Model) -> Resampled:
        return Resampled(model)

    def update(self, rng: np.random.Generator, posterior: Resampled, history: History) -> Resampled:
        return self.update_many([rng], [posterior], [history], int(rng.integers(2**63)))[0]

    def update_many(
        self,
        rngs: Sequence[np.random.Generator],
        posteriors: Sequence[Resampled],
        histories: Sequence[History],
        seed: int,
    ) -> list[Resampled]:
        """All arms use the same random numbers, so no arm's draws depend on which others there are."""
        model = posteriors[0].model
        blocks = encode_each(histories, model.states, model.reward_count)
        sample, answers = _from_bank(model, _bank(model, seed, self.bank), blocks), dict[int, Resampled]()
        waiting, proposals = np.arange(len(blocks)), list[tuple[int, StudentMixture]]()
        for done, count in enumerate((*_ROUNDS[: self.rounds * bool(model.prior.dimension)], 0)):
            rng = np.random.default_rng([seed, done])
            found, sizes = self._resampled(rng, Resampled(model, seed), sample, is_bank=not done)
            goes_on = np.array(
                [bool(count and each.doubts) and RULED_OUT_DOUBT not in each.doubts for each in found]
            )
            if not done:
                for row in np.flatnonzero(goes_on & (sizes < _SEES_EVERY_MODE)).tolist():
                    goes_on[row] = not jumps_for(model, histories[row], of_labels=False)
            answers.update(zip(waiting.tolist(), found, strict=True))
            if not len(waiting := waiting[goes_on]):
                break
            sample = Sample._make(part[goes_on] for part in sample)
            proposals = [(size, mixture.of_groups(goes_on)) for size, mixture in proposals]
            proposals.append((count, _proposal(rng, sample)))
            sample = self._extended(rng, model, sample, proposals, [blocks[arm] for arm in waiting.tolist()])
        return [answers[arm] for arm in range(len(blocks))]

    def sample(self, rng: np.random.Generator, posterior: Resampled, draws: int) -> Arm:
        if posterior.chosen is None:
            return posterior.model.prior.sample(rng, draws)
        chosen = rng.choice(posterior.chosen, draws, replace=draws > len(posterior.chosen))
        return self._points(posterior)[0].pick(chosen)

    def draws(self, rng: np.random.Generator, posterior: Resampled) -> Draws:
        if posterior.chosen is None:
            posterior = self.update(rng, posterior, EMPTY)
        assert posterior.chosen is not None
        chosen, (arms, latent) = posterior.chosen.astype(np.intp), self._points(posterior)
        grouped = chosen.reshape(_GROUPS, -1)
        return Draws(
            arms.map(lambda part: part.take(grouped, 0)),
            log_evidence=posterior.log_evidence,
            log_evidence_error=posterior.log_evidence_error,
            doubts=posterior.doubts,
            latent=None
            if posterior.model.is_conjugate
            else {n: each[..., chosen] for n, each in latent.items()},
            copies=np.bincount(chosen)[grouped],
        )

    def renew(self, rng: np.random.Generator, posterior: Resampled, history: History) -> Resampled:
        """Hand over to SMC, which tempers the data in and jumps between modes."""
        model, careful = posterior.model, SMC(particles=self._count, populations=1)
        particles = careful.update(rng, careful.init(model), history)
        if not careful.converged(particles):
            particles = careful.renew(rng, particles, history)
        assert particles.points is not None
        chosen = weighted.resample(particles.weights, self._count, rng.random())[0].astype(np.uint16)
        doubts = ("the particles did not mix",) * (not careful.converged(particles))
        return Resampled(model, 0, chosen, particles.points[:2], particles.log_evidence[0], np.nan, doubts)

    def converged(self, posterior: Resampled) -> bool:
        return not posterior.doubts

    @property
    def _count(self) -> int:
        """The number of draws that an arm keeps."""
        return 2 << self.effective.bit_length()

    def _points(self, posterior: Resampled) -> tuple[Arm, Values]:
        """The arms, along the first axis, and the latent values that ``chosen`` indexes."""
        if posterior.own is None:
            bank = _bank(posterior.model, posterior.seed, self.bank)
            return bank.draws, bank.latent
        count, latent = posterior.own[1].shape[1], Target(posterior.model).latent(*posterior.own)
        return draws_first(posterior.model.prior.run(latent, count).arm, count), latent

    def _resampled(
        self, rng: np.random.Generator, blank: Resampled, sample: Sample, is_bank: bool
    ) -> tuple[list[Resampled], NDArray[np.float64]]:
        """Each arm's answer as it stands, with any doubts, and the effective size of its weighted sample."""
        log_weights = sample.log_weights
        weights, peaks = weighted.scaled(log_weights), log_weights.max(1)
        picks = weighted.resample(weights, self._count, rng.random())[:, rng.permutation(self._count)]
        sizes, tails, shapes = weighted.effective_count(weights), weighted.least_tail_size(picks), 0 * peaks
        shapes[tails >= self.effective] = weighted.pareto_k(weights[tails >= self.effective])
        log_evidence, errors = (
            peaks + np.log(weights.sum(1)),
            np.sqrt(np.maximum(1 / sizes - 1 / weights.shape[1], 0)),
        )
        found = []
        for row, chosen in enumerate(picks):
            doubts = {
                RULED_OUT_DOUBT: peaks[row] < IMPOSSIBLE / 10,
                f"the weights leave a tail ESS of only {tails[row]:.0f}": tails[row] < self.effective,
                f"the weights' Pareto k is {shapes[row]:.2f}": shapes[row] > MAX_PARETO_K,
            }
            own = None
            if not is_bank:
                kept, chosen = np.unique(chosen, return_inverse=True)
                own = sample.position[row].take(kept, 1), sample.labels[row].take(kept, 1)
            figures = float(log_evidence[row]), float(errors[row]), tuple(filter(doubts.get, doubts))
            found.append(Resampled(blank.model, blank.seed, chosen.astype(np.uint16), own, *figures))
        return found, sizes

    def _extended(
        self,
        rng: np.random.Generator,
        model: Model,
        sample: Sample,
        proposals: Sequence[tuple[int, StudentMixture]],
        blocks: Sequence[Blocks],
    ) -> Sample:
        """Draw from the last proposal."""
        target, arms, (count, latest) = Target(model), len(blocks), proposals[-1]
        labels, log_labellings = same_labels(model.states, count).astype(np.int8), _log_labellings(target)
        labels = np.tile(rng.permuted(labels, axis=0) if target.sorted_site else labels, arms)
        position = latest.draw(rng, 1, count)
        drawn, log_prior = target.under_prior(position, labels)
        drawn = drawn.map(lambda part: np.moveaxis(part.reshape(*part.shape[:-1], arms, count), -2, 0))
        position, log_prior = by_group(position, arms), log_prior.reshape(arms, count) + log_labellings
        found = filter_each(drawn, blocks, model.prior.has_zeros)[0]
        fresh = Sample(
            position,
            by_group(labels, arms),
            np.fmax(log_prior + found, IMPOSSIBLE),
            _with_proposals(log_prior + log(self.bank), proposals, position),
        )
        sample = sample._replace(log_drawn=_with_proposals(sample.log_drawn, proposals[-1:], sample.position))
        return Sample(*(np.concatenate(parts, -1) for parts in zip(sample, fresh, strict=True)))


@lru_cache(maxsize=4)
def _bank(model: Model, seed: int, size: int) -> Bank:
    target = Target(model)
    position, labels = target.locate(model.prior.draw(np.random.default_rng(seed), size), size)
    arms, log_prior = target.under_prior(position, labels)
    draws = draws_first(arms, size).map(np.ascontiguousarray)
    log_prior = log_prior.clip(IMPOSSIBLE / 1e90) + _log_labellings(target)
    return Bank(position, labels.astype(np.int8), log_prior, target.latent(position, labels), arms, draws)


def _from_bank(model: Model, bank: Bank, blocks: Sequence[Blocks]) -> Sample:
    found = filter_each(bank.arms.pick(None), blocks, model.prior.has_zeros)[0].clip(IMPOSSIBLE)
    shared: list[NDArray] = [bank.position, bank.labels, bank.log_prior + log(found.shape[1])]
    position, labels, log_drawn = (np.broadcast_to(part, (len(found), *part.shape)) for part in shared)
    return Sample(position, labels, found + bank.log_prior, log_drawn)


def _proposal(rng: np.random.Generator, sample: Sample) -> StudentMixture:
    """The variance of the weights comes from their squares, so those guide the next proposal."""
    chosen = weighted.resample(weighted.flattened(2 * sample.log_weights, _LEAST_GUIDES), _GUIDES, 0.5)
    guides = np.take_along_axis(sample.position, chosen[:, None], 2)
    return StudentMixture.fit(rng, guides, _PARTS, steps=3, widest=1.5)


def _log_labellings(target: Target) -> float:
    """A position with its states in order stands for this many, of which a proposal takes one at random."""
    return lgamma(target.model.states + 1) * bool(target.sorted_site)


def _with_proposals(
    log_drawn: NDArray, proposals: Sequence[tuple[int, StudentMixture]], position: NDArray
) -> NDArray[np.float64]:
    density = sum(count * mixture.density(position) for count, mixture in proposals)
    return np.log(np.exp(log_drawn) + density + 1e-300)
