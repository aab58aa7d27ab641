"""Metropolis-Hastings moves that the samplers share, for many points at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.target import Points, Target
from tseetc.model.history import History
from tseetc.model.prior import relabelled
from tseetc.model.settings import Model


class Proposal(NamedTuple):
    position: NDArray[np.float64]
    labels: NDArray[np.intp]
    log_correction: NDArray[np.float64] | float = 0.0
    """The log of the chance of proposing the way back, over that of proposing the way there."""


Jump = Callable[[np.random.Generator, Target, Points], Proposal]


def metropolis(rng: np.random.Generator, target: Target, points: Points, proposal: Proposal) -> Points:
    """Move each point to its proposal, or leave it, so that the target is kept."""
    proposed = target.evaluate(proposal.position, proposal.labels)
    log_ratio = target.log_density(proposed) - target.log_density(points) + proposal.log_correction
    accepted = log_ratio > -rng.standard_exponential(len(log_ratio))
    return Points(*(np.where(accepted, new, old) for new, old in zip(proposed, points, strict=True)))


def difference_step(rng: np.random.Generator, points: Points, guides: NDArray) -> Proposal:
    """A step along the difference of two guides (ter Braak's differential evolution), at many scales.

    Short steps follow a curved ridge, and a whole difference crosses between modes.
    """
    groups, size, count = guides.shape
    each = points.position.shape[1] // groups
    ends = guides.mT[np.arange(groups)[:, None], rng.integers(count, size=(2, groups, each))]
    scale = (np.exp(rng.uniform(-2, 0.8, (groups, 1, each))) * 1.7 / size**0.5).clip(max=1)
    return Proposal(points.position + ungrouped(scale * (ends[0] - ends[1]).mT), points.labels)


def by_group(position: NDArray, groups: int) -> NDArray[np.float64]:
    """Positions as ``[group, axis, point]``."""
    return position.reshape(len(position), groups, position.shape[1] // groups).swapaxes(0, 1)


def ungrouped(position: NDArray) -> NDArray[np.float64]:
    return position.swapaxes(0, 1).reshape(position.shape[1], -1)


def jumps_for(model: Model, history: History, of_labels: bool = True) -> list[Jump]:
    """The jumps between modes that this posterior needs, since small steps would not find them."""
    prior, gaps = model.prior, _gaps(history)
    jumps: list[Jump] = []
    if of_labels and not prior.exchangeable and Target(model).sorted_site:
        jumps.append(shuffle_labels)
    if model.is_conjugate and model.states > 1 and not prior.state_axes:
        jumps.append(shuffle_rows)
    if _flippable(model) and np.any(gaps % 2 == 0) and np.isin(gaps, (1, 3)).sum() < 50:
        jumps.append(flip_stickiness)
    return jumps


def shuffle_labels(rng: np.random.Generator, target: Target, points: Points) -> Proposal:
    """Another labelling: a mode of its own weight, under a prior that tells the states apart."""
    return Proposal(points.position, rng.permuted(points.labels, axis=0))


def shuffle_rows(rng: np.random.Generator, target: Target, points: Points) -> Proposal:
    """Nearly another labelling, where each state has a floor of its own and so none is exact."""
    coordinates, (latent, log_volume) = target.coordinates, target.coordinates.unpack(points.position)
    shuffled = relabelled(latent, rng.permuted(points.labels, axis=0), target.prior.plate_axes)
    position = coordinates.pack(shuffled, points.labels.shape[1])
    return Proposal(position, points.labels, log_volume - coordinates.unpack(position)[1])


def flip_stickiness(rng: np.random.Generator, target: Target, points: Points) -> Proposal:
    """For two states, half the time: the rows that have the same square and the opposite memory."""
    latent, moved = target.coordinates.unpack(points.position)[0], {}
    log_stretch = np.where(rng.random(points.labels.shape[1]) < 0.5, 0, np.nan)
    with np.errstate(all="ignore"):
        for name in _flippable(target.model):
            leaves = np.exp(latent[name][[0, 1], [1, 0]])
            stretch = 2 / leaves.sum(0) - 1
            leaves, log_stretch = leaves * stretch, log_stretch + np.log(stretch)
            moved[name] = np.array([[1 - leaves[0], leaves[0]], [leaves[1], 1 - leaves[1]]])
    return to_rows(target, points, moved, log_stretch)


def to_rows(target: Target, points: Points, rows: dict[str, NDArray], log_stretch: NDArray) -> Proposal:
    """Propose these probabilities for some simplex sites, given the log Jacobian of the map to them.

    A point stays where it is if that is not finite, or if a row has left its simplex.
    """
    coordinates = target.coordinates
    latent, log_volume = coordinates.unpack(points.position)
    goes = np.isfinite(log_stretch) & np.all([(each > 0).all((0, 1)) for each in rows.values()], 0)
    logs = {
        name: np.where(goes, np.log(np.where(goes, each, 1)), latent[name]) for name, each in rows.items()
    }
    position = coordinates.pack({**latent, **logs}, len(goes))
    correction = log_stretch + log_volume - coordinates.unpack(position)[1]
    correction += sum((latent[name] - logs[name]).sum((0, 1)) for name in rows)
    return Proposal(np.where(goes, position, points.position), points.labels, np.where(goes, correction, 0))


def _flippable(model: Model) -> list[str]:
    """The sites that are the rows of a move between two states."""
    sites, of_emission = model.prior.sampled.items(), model.prior.shapes_emission
    return [
        name for name, site in sites if site.is_simplex and site.shape == (2, 2) and name not in of_emission
    ]


def common_gap(history: History) -> int:
    """The largest number that divides every gap between pulls; 1 where there are none."""
    return max(int(np.gcd.reduce(_gaps(history))), 1)


def unreachable_modes(model: Model, history: History) -> tuple[str, ...]:
    """Why chains may all miss a mode, where no jump leads to it and so R-hat would not tell."""
    if model.states <= 2 or (factor := common_gap(history)) == 1:
        return ()
    return (
        f"every gap is a multiple of {factor}, so chains may miss a mode; the smc backend finds them all",
    )


def _gaps(history: History) -> NDArray[np.int64]:
    gaps = np.delete(np.diff(history.times), history.restarts - 1)
    return gaps[gaps > 0]
