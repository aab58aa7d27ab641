"""Algorithm 1 exactly as the slides print it. This is not the Bayes posterior.

It weighs a path by the product of its filtered beliefs, which forgets that neighbouring states are
correlated, and it adds counts without regard to the shift. It is kept so that the difference can be seen.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import LimitError, require_count
from tseetc.inference.base import Backend
from tseetc.model.arm import Arm
from tseetc.model.conjugate import log_dirichlet
from tseetc.model.filtering import filter_states
from tseetc.model.history import History
from tseetc.model.settings import Model

MAX_PULLS = 100_000


class StoredBeliefs(NamedTuple):
    """Each pull's filtered belief, as it was computed when the pull was new."""

    model: Model
    history: History
    beliefs: NDArray[np.float64]


@dataclass(frozen=True)
class Slides(Backend[StoredBeliefs]):
    """The printed rule. New pulls are filtered in blocks, each under a draw from the posterior before it.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.Slides()).arms["example"].notes[-1]
        'This is Algorithm 1 as the slides print it, which is not the Bayes posterior.'
    """

    block: int = 20

    def __post_init__(self) -> None:
        require_count("block", self.block)

    def init(self, model: Model) -> StoredBeliefs:
        _ = model.conjugate  # refuses any other model
        return StoredBeliefs(model, History.of(), np.zeros((0, model.states)))

    def check_reach(self, model: Model, history: History) -> None:
        if history.size > MAX_PULLS:
            raise LimitError(f"slides takes {MAX_PULLS:,} observations, not {history.size:,}. Use smc.")

    def update(self, rng: np.random.Generator, posterior: StoredBeliefs, history: History) -> StoredBeliefs:
        self.check_reach(posterior.model, history)
        self.require_plain(history)
        if not history.extends(posterior.history):
            posterior = self.init(posterior.model)
        while (seen := posterior.history.size) < history.size:
            end = min([seen + self.block, history.size, *history.restarts[history.restarts > seen][:1]])
            arm = self.sample(rng, posterior, 1).pick(0)  # line 4 of Algorithm 2
            if seen and seen not in history.restarts:
                arm = arm._replace(initial=posterior.beliefs[-1] @ arm.after_pull)
            block = history.after(seen, end).split()[-1]
            beliefs = np.vstack([posterior.beliefs, filter_states(arm, block)])
            posterior = StoredBeliefs(posterior.model, history.head(end), beliefs)
        return posterior

    def sample(self, rng: np.random.Generator, posterior: StoredBeliefs, draws: int) -> Arm:
        """The weight of a path factorises (line 3), so a component is drawn one state at a time."""
        prior, (_, outcomes, restarts, *_) = posterior.model.conjugate, posterior.history
        states, rewards = prior.emission.concentration.shape
        edges = posterior.beliefs.cumsum(1).T[:-1]
        adjacent = posterior.history.rests == 0
        adjacent[:1] = adjacent[restarts] = False
        counts = {name: np.tile(rows.concentration, (draws, 1, 1)) for name, rows in prior.matrices.items()}
        moved = counts.get("transition_when_pulled", counts["transition"])
        for draw in range(draws):
            # Line 9 gives the transition and the emission a mixture each, and so a path each.
            path, other_path = (rng.random((2, 1, len(outcomes))) > edges).sum(1)
            moved[draw] += _tally(path[:-1][adjacent[1:]], path[adjacent], states, states)
            counts["emission"][draw] += _tally(other_path, outcomes, states, rewards)
        return prior.shift({name: np.exp(log_dirichlet(rng, matrix)) for name, matrix in counts.items()})


def _tally(rows: NDArray, columns: NDArray, height: int, width: int) -> NDArray[np.intp]:
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)
