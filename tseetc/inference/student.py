"""Student distributions fitted to groups of particles, as proposals and as a bridge to the evidence."""

from itertools import product
from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.moves import Proposal, by_group, ungrouped
from tseetc.inference.target import Points, Target

_DEGREES = 12
_CACHED = 2**16  # numbers


class Student(NamedTuple):
    """One distribution for each group of points."""

    centre: NDArray[np.float64]
    root: NDArray[np.float64]
    inverse_root: NDArray[np.float64]

    @staticmethod
    def fit(guides: NDArray, weights: NDArray | None = None) -> Student:
        """From positions ``[group, axis, guide]``, and any weights ``[group, 1, guide]``."""
        size, identity = guides.shape[1], np.eye(guides.shape[1])
        weights = np.ones(guides.shape[-1:]) if weights is None else weights
        count = weights.sum(-1, keepdims=True)
        centre = (guides * weights).sum(-1, keepdims=True) / count
        offsets = guides - centre
        # The widening matters only where there are too few guides to span the space.
        widening = 1 + identity * (1e-9 + np.minimum(1, size / count) ** 4)
        root = np.linalg.cholesky((offsets * weights) @ offsets.mT / count * widening + 1e-14 * identity)
        return Student(centre, root, np.linalg.inv(root))

    def propose(self, rng: np.random.Generator, points: Points) -> Proposal:
        """A fresh position for each point."""
        here = self.standardised(points.position)
        there = _standard_student(rng, here.shape)
        correction = _log_kernel(here) - _log_kernel(there)
        return Proposal(ungrouped(self.centre + self.root @ there), points.labels, correction.ravel())

    @property
    def log_height(self) -> NDArray[np.float64]:
        """The log density at the centre."""
        size = self.root.shape[-1]
        constant = lgamma((_DEGREES + size) / 2) - lgamma(_DEGREES / 2) - size / 2 * log(_DEGREES * pi)
        return constant - np.log(self.root.diagonal(axis1=-2, axis2=-1)).sum(-1, keepdims=True)

    def log_density(self, position: NDArray) -> NDArray[np.float64]:
        return (self.log_height + _log_kernel(self.standardised(position))).ravel()

    def standardised(self, position: NDArray) -> NDArray[np.float64]:
        return self.inverse_root @ (by_group(position, self.root.shape[-3]) - self.centre)


def _log_kernel(standardised: NDArray) -> NDArray[np.float64]:
    return (
        -(_DEGREES + standardised.shape[-2])
        / 2
        * np.log1p(np.einsum("...an,...an->...n", standardised, standardised) / _DEGREES)
    )


class StudentMixture(NamedTuple):
    """Several Student distributions for each group, for a posterior that bends, branches or has modes."""

    parts: Student
    """Shaped ``[part, group, ...]``."""
    shares: NDArray[np.float64]

    @staticmethod
    def fit(
        rng: np.random.Generator, guides: NDArray, parts: int, steps: int = 5, widest: float = 2.5
    ) -> StudentMixture:
        """By expectation-maximisation from random centres. One more part is wide, to reach faint tails."""
        plain = Student.fit(guides).standardised(ungrouped(guides))
        seeds = np.moveaxis(plain[..., rng.choice(guides.shape[-1], parts, replace=False)], -1, 0)
        nearness = 4 * (2 * np.vecmat(seeds, plain) - np.vecdot(seeds, seeds)[..., None])
        weights = np.exp(nearness - nearness.max(0))
        for done in range(1, steps + 1):
            weights = weights / weights.sum(0) + 1e-4 / parts
            weights = np.concatenate([weights, np.full_like(weights[:1], 0.25)])
            shares = weights.sum(-1, keepdims=True)
            fitted = zip(*(Student.fit(guides, each[:, None]) for each in weights), strict=True)
            mixture = StudentMixture(Student(*map(np.stack, fitted)), shares / shares.sum(0))
            if done < steps:
                weights = mixture._of_parts(guides)[:-1] + 1e-300
        mixture.parts.root[-1] *= widest
        mixture.parts.inverse_root[-1] /= widest
        return mixture

    def propose(self, rng: np.random.Generator, points: Points) -> Proposal:
        groups = self.shares.shape[1]
        position = self.draw(rng, groups, points.position.shape[1] // groups)
        return Proposal(
            position, points.labels, self.log_density(points.position) - self.log_density(position)
        )

    def draw(self, rng: np.random.Generator, groups: int, count: int) -> NDArray[np.float64]:
        """So many positions for each group. With ``groups`` at 1, all use the same random numbers."""
        noise = _standard_student(rng, (groups, self.parts.root.shape[-1], count))
        chosen = (rng.random((groups, count)) > self.shares.cumsum(0)[:-1]).sum(0)
        position = self.parts.centre[0] + self.parts.root[0] @ noise
        for part, (centre, root) in enumerate(zip(*self.parts[:2], strict=True)):
            if part:
                np.copyto(position, centre + root @ noise, where=chosen[:, None] == part)
        return ungrouped(position)

    def log_density(self, position: NDArray) -> NDArray[np.float64]:
        return np.log(self.density(by_group(position, self.shares.shape[1])) + 1e-300).ravel()

    def density(self, position: NDArray) -> NDArray[np.float64]:
        """At positions ``[group, axis, point]``."""
        return self._of_parts(position).sum(0)

    def of_groups(self, kept: NDArray) -> StudentMixture:
        return StudentMixture(Student(*(part[:, kept] for part in self.parts)), self.shares[:, kept])

    def _of_parts(self, position: NDArray) -> NDArray[np.float64]:
        """Each part's share times its density. A few points at a time, which stay in the cache."""
        (centre, _, inverse), (groups, size, count) = self.parts, position.shape
        maps = np.concatenate([inverse, -inverse @ centre], -1).swapaxes(0, 1) / _DEGREES**0.5
        points = np.concatenate([position, np.ones((groups, 1, count))], 1)
        found, width = np.empty((len(centre), groups, count)), max(_CACHED // maps[0, ..., 0].size, 64)
        for group, start in product(range(groups), range(0, count, width)):
            some = slice(start, start + width)
            offsets = (maps[group].reshape(-1, size + 1) @ points[group, :, some]).reshape(
                len(centre), size, -1
            )
            nearness = 1 / (1 + np.einsum("pan,pan->pn", offsets, offsets))
            found[:, group, some] = _half_power(nearness, _DEGREES + size)
        found *= self.shares * np.exp(self.parts.log_height)
        return found


def _half_power(base: NDArray, halves: int) -> NDArray[np.float64]:
    """``base ** (halves / 2)`` by squaring, which is several times quicker than NumPy's power."""
    if halves == 2:
        return base
    if halves % 2:
        return _half_power(base, halves - 1) * np.sqrt(base)
    return _half_power(base, halves - 2) * base if halves % 4 else np.square(_half_power(base, halves // 2))


def _standard_student(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    return rng.standard_normal(shape) * np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (shape[0], 1, shape[2])))


def bridged_evidence(
    rng: np.random.Generator, target: Target, points: Points, student: Student | StudentMixture, groups: int
) -> NDArray:
    """The log evidence from each group of posterior draws, by bridge sampling (Meng and Wong, 1996)."""
    labels = rng.permuted(points.labels, axis=0) if target.sorted_site else points.labels
    fresh = target.evaluate(student.propose(rng, points).position, labels)
    posterior, proposed = (
        (target.log_density(each) - student.log_density(each.position)).reshape(groups, -1)
        for each in (points, fresh)
    )

    def log_mean_logistic(values: NDArray) -> NDArray:
        chances = 1 / (1 + np.exp(-values.clip(-500, 500)))
        return np.log(chances.mean(1, keepdims=True))

    estimate = np.median(posterior, axis=1, keepdims=True)
    for _ in range(100):
        change = log_mean_logistic(proposed - estimate) - log_mean_logistic(estimate - posterior)
        estimate += change
        if np.abs(change).max() < 1e-4:
            return estimate[:, 0] + lgamma(target.model.states + 1) * bool(target.sorted_site)
    return np.full(groups, np.nan)
