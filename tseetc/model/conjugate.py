"""The default prior in conjugate form, for the backends that count hidden paths: exact, gibbs and slides."""

from typing import NamedTuple

import numpy as np

from tseetc.model.arm import AnyArray, Arm

EPSILON = 1e-9
"""The default floor, too small to decide an answer."""

SLIDES_EPSILON = 0.01
"""The floor of the built-in problems and the demo, since the slides' theorem assumes one."""


def default_concentration(rewards: int) -> float:
    """A row of an emission matrix weighs as much as four observations at most, however long it is."""
    return min(1.0, 4 / rewards)


def shift(unshifted: AnyArray, floor: AnyArray) -> AnyArray:
    """Rows that sum to 1, squeezed so that no entry is below ``floor``."""
    return floor + (1 - unshifted.shape[-1] * floor) * unshifted


class ShiftedRows(NamedTuple):
    """The prior of a matrix whose rows are ``shift(Dirichlet(concentration), floor)``.

    Attributes:
        concentration: ``[states, width]``.
        floor: Epsilon on the slides, for each row: ``[states, 1]``.
    """

    concentration: AnyArray
    floor: AnyArray

    @property
    def slack(self) -> AnyArray:
        """The share of each row that the Dirichlet part hands out."""
        return 1 - self.concentration.shape[-1] * self.floor

    def unshift(self, matrix: AnyArray) -> AnyArray:
        """The Dirichlet rows that a matrix has."""
        return np.maximum((matrix - self.floor) / self.slack, 1e-300)


class Conjugate(NamedTuple):
    """The prior of each of an arm's fields. The initial distribution is known."""

    transition: ShiftedRows
    emission: ShiftedRows
    initial: AnyArray
    transition_when_pulled: ShiftedRows | None = None

    @property
    def matrices(self) -> dict[str, ShiftedRows]:
        """The priors of the unknown matrices, by the name of their field in an arm."""
        matrices = {"transition": self.transition, "emission": self.emission}
        if self.transition_when_pulled is not None:
            matrices["transition_when_pulled"] = self.transition_when_pulled
        return matrices

    @property
    def exchangeable(self) -> bool:
        """Whether the prior and the initial distribution treat all states alike."""
        stays, (moves, floor) = np.eye(len(self.initial), dtype=bool), self.transition
        alike = moves[stays], moves[~stays], floor, *self.emission, self.initial
        return all(np.all(part == part[:1]) for part in alike)

    def shift(self, unshifted: dict[str, AnyArray]) -> Arm:
        """The arms that have these Dirichlet rows."""
        shifted = {name: shift(unshifted[name], rows.floor) for name, rows in self.matrices.items()}
        return Arm(initial=self.initial + 0 * shifted["emission"][..., 0], **shifted)


def log_dirichlet(rng: np.random.Generator, concentration: AnyArray) -> AnyArray:
    """Logarithms of Dirichlet rows. In logarithms, since gamma variates of a small shape underflow to 0."""
    boosted = rng.standard_gamma(concentration + 1.0)
    return log_normalised(np.log(boosted) - rng.standard_exponential(boosted.shape) / concentration)


def log_normalised(logs: AnyArray, axis: int = -1) -> AnyArray:
    """Log weights as log probabilities."""
    return logs - log_sum(logs, axis, keepdims=True)


def log_sum(logs: AnyArray, axis: int = -1, keepdims: bool = False) -> AnyArray:
    """The log of the sum of the exponentials, of which one must be finite.

    SciPy's is several times slower.
    """
    peak = logs.max(axis, keepdims=True)
    total = peak + np.log(np.exp(logs - peak).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)
