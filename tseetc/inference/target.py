"""The posterior density at many points at once, which lie along the last axis.

A point is a position and a labelling. The labelling says which of the position's states each of the program's
states is. Where permuting a program's sites renumbers its states, this lets a sampler tune itself to one mode
and still visit that mode's relabelled copies. For any other program the labelling is not used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.base import Draws, Kind
from tseetc.inference.coordinates import IMPOSSIBLE, Coordinates, coordinates_of
from tseetc.model.arm import Arm
from tseetc.model.blocks import Blocks, encode_in_pieces
from tseetc.model.filtering import draws_first, filter_many, first_beliefs, weigh_steps, widest_chunk
from tseetc.model.forgetting import FadedBlocks, Fading
from tseetc.model.history import History
from tseetc.model.prior import Prior, relabelled
from tseetc.model.program import Values
from tseetc.model.settings import Model

Data = Sequence[Blocks] | FadedBlocks


class Points(NamedTuple):
    """Parameter values, with what the data says of each."""

    position: NDArray[np.float64]
    labels: NDArray[np.intp]
    log_prior: NDArray[np.float64]
    settled: NDArray[np.float64]
    """The log likelihood of the data that is taken at full weight."""
    pending: NDArray[np.float64]
    """What the data that is being tempered in adds to it."""
    belief: NDArray[np.float64]

    def take(self, indices: NDArray) -> Points:
        return Points(*(part.take(indices, axis=-1) for part in self))


@dataclass(frozen=True)
class Target:
    """``prior * likelihood(settled) * likelihood(pending | settled) ** power``.

    Attributes:
        continues: Whether ``pending`` goes on from where ``settled`` ends, or replaces it from time 0.
        sticks: Whether positions are in NUTS's coordinates. If not they are in the particles', and keep their
            states in order where the program allows.
    """

    model: Model
    settled: Data | None = None
    pending: Data | None = None
    continues: bool = True
    power: float = 0.0
    sticks: bool = False

    @property
    def prior(self) -> Prior:
        return self.model.prior

    @cached_property
    def coordinates(self) -> Coordinates:
        return coordinates_of(self.prior, self.sticks)

    @cached_property
    def sorted_site(self) -> str | None:
        """The site by which a position's states must ascend: one that shapes the emission."""
        names = (name for name in self.prior.shapes_emission if name in self.prior.state_axes)
        return None if self.sticks else next((name for name in names if self._can_sort(name)), None)

    def under_prior(self, position: NDArray, labels: NDArray) -> tuple[Arm, NDArray[np.float64]]:
        """The arms that points stand for, and their log prior density."""
        latent, log_volume = self.coordinates.unpack(position)
        arms, log_prior = self.prior.run(self._labelled(latent, labels), labels.shape[1])[:2]
        log_prior = np.fmax(log_prior + log_volume, IMPOSSIBLE)
        if name := self.sorted_site:
            keys = self._keys(name, self.coordinates.split(position)[name])
            log_prior[(keys[:-1] > keys[1:]).any(0)] = IMPOSSIBLE
        return arms, log_prior

    def evaluate(self, position: NDArray, labels: NDArray) -> Points:
        arms, log_prior = self.under_prior(position, labels)
        possible, width = np.flatnonzero(log_prior > IMPOSSIBLE / 10), widest_chunk(len(log_prior))
        if not 0 < len(possible) <= len(log_prior) - width:
            return self._with_data(position, labels, log_prior, arms)
        # What the prior rules out is not filtered. It takes another point's figures, and stays ruled out.
        some = np.resize(possible, -(-len(possible) // width) * width)
        points = self._with_data(
            position, labels, log_prior[some], arms.map(lambda part: part.take(some, -1))
        )
        places = possible.searchsorted(np.arange(len(log_prior))).clip(max=len(possible) - 1)
        return Points(position, labels, log_prior, *(part.take(places, -1) for part in points[3:]))

    def _with_data(self, position: NDArray, labels: NDArray, log_prior: NDArray, arms: Arm) -> Points:
        nothing, start = np.zeros_like(log_prior), first_beliefs(arms, self.prior.has_zeros)
        settled, belief = self._filtered(arms, start, self.settled) if self.settled else (nothing, start)
        return self.look_ahead(Points(position, labels, log_prior, settled, nothing, belief), arms)

    def look_ahead(self, points: Points, arms: Arm) -> Points:
        """Add the pending data to points that have seen the settled data."""
        if self.pending is None:
            return points
        start = points.belief if self.continues else first_beliefs(arms, self.prior.has_zeros)
        pending, belief = self._filtered(arms, start, self.pending)
        return points._replace(pending=pending if self.continues else pending - points.settled, belief=belief)

    def log_density(self, points: Points) -> NDArray[np.float64]:
        return points.log_prior + points.settled + self.power * points.pending

    def locate(self, latent: Values, count: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The positions and labellings of so many latent values."""
        order = same_labels(self.model.states, count)
        if name := self.sorted_site:
            order = self._keys(name, self.coordinates.charts[name].coordinates(latent[name])).argsort(0)
            latent = relabelled(latent, order, self.prior.state_axes)
        return self.coordinates.pack(latent, count), order.argsort(0)

    def latent(self, position: NDArray, labels: NDArray) -> Values:
        """The latent values that points stand for."""
        return self._labelled(self.coordinates.unpack(position)[0], labels)

    def arms(self, position: NDArray, labels: NDArray) -> Arm:
        """The arms that points stand for, still along the last axis."""
        return self.prior.run(self.latent(position, labels), labels.shape[1]).arm

    def draws(self, position: NDArray, labels: NDArray, groups: int, kind: Kind) -> Draws:
        """Points as a backend's answer, in so many groups laid end to end."""
        latent, count = self.latent(position, labels), labels.shape[1]
        arms = draws_first(self.prior.run(latent, count).arm, groups, count // groups)
        return Draws(arms, kind, latent=latent)

    def _labelled(self, latent: Values, labels: NDArray) -> Values:
        return latent if self.prior.exchangeable else relabelled(latent, labels, self.prior.state_axes)

    def _can_sort(self, name: str) -> bool:
        """Whether each state has coordinates of its own there. A simplex over the states lacks the last's."""
        axes, shape = self.prior.state_axes[name], dict(self.coordinates.shapes)[name]
        return len(axes) == 1 and shape[axes[0]] == self.model.states and 0 not in shape

    def _keys(self, name: str, coordinates: NDArray) -> NDArray[np.float64]:
        """A score for each state.

        It is of coordinates, which tell apart even rows that round to one corner.
        """
        by_state = np.moveaxis(coordinates, self.prior.state_axes[name][0], 0)
        by_state = by_state.reshape(len(by_state), -1, by_state.shape[-1])
        return np.arange(by_state.shape[1], 0.0, -1) @ by_state

    def _filtered(self, arms: Arm, belief: NDArray, data: Data) -> tuple[NDArray, NDArray]:
        if isinstance(data, FadedBlocks):  # Nothing continues from it, so it leaves no belief.
            log_likelihood = weigh_steps(arms, *data, self.prior.has_zeros)
        else:
            log_likelihood, belief = filter_many(arms, belief, data, self.prior.has_zeros)
        return np.fmax(log_likelihood, IMPOSSIBLE), belief


def pieces_of(model: Model, history: History, powers: NDArray | None = None) -> Data:
    """A history as a target takes it, with the ``powers`` of its observations if they fade."""
    if powers is not None:
        return Fading(history, powers).encoded(model.states, model.reward_count)
    return encode_in_pieces(history, model.states, model.reward_count)


def same_labels(states: int, count: int) -> NDArray[np.intp]:
    """The labelling that changes nothing, for each of ``count`` points."""
    return np.repeat(np.arange(states)[:, None], count, axis=1)
