"""A likelihood in which old observations count for less. Beliefs are not tempered."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.compiling import padded
from tseetc.model.arm import Arm
from tseetc.model.blocks import Blocks, encode
from tseetc.model.filtering import needs_logs, to_last_axis, weigh_steps
from tseetc.model.history import History

HALF_LIVES_KEPT = 16


class FadedBlocks(NamedTuple):
    """Unmerged blocks, and the weight of each observed step's one-step predictive log likelihood."""

    blocks: Blocks
    powers: NDArray[np.float64]


class Fading(NamedTuple):
    """A history, and the power to which each observation's predictive probability is raised."""

    history: History
    powers: NDArray[np.float64]

    @staticmethod
    def of(history: History, time: int, half_life: float) -> Fading:
        """The powers are ``2 ** (-age / half_life)``. What is older than ``HALF_LIVES_KEPT`` is left out."""
        first = time - HALF_LIVES_KEPT * half_life
        recent = History.pool([each.since(first) for each in history.split()])
        return Fading(recent, 0.5 ** ((time - recent.times) / half_life))

    def encoded(self, states: int, rewards: int | None) -> FadedBlocks:
        blocks = encode(self.history, states, rewards, merge=False)
        return FadedBlocks(blocks, padded(self.powers[self.history.rests >= 0], len(blocks.sequence) // 2))

    def log_likelihood_of(self, draws: Arm) -> NDArray[np.float64]:
        """For draws along one leading axis."""
        rewards = draws.emission.shape[-1] if draws.is_finite else None
        faded = self.encoded(draws.initial.shape[-1], rewards)
        return weigh_steps(to_last_axis(draws), *faded, needs_logs(draws))
