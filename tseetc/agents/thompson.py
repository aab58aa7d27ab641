"""Thompson sampling: one posterior draw an episode, from all the data, with no need to know the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Mind, Task
from tseetc.agents.beliefs import BeliefAgent, Plan, policy_for
from tseetc.agents.refiltering import refiltered_beliefs
from tseetc.agents.sampling import SamplingAgent
from tseetc.errors import require_number
from tseetc.model.history import History

_SHORTEST_EPISODE = 4
_ARM_GROWTH = 2.5  # One arm's pulls may grow this many times faster than the total.
_LOOK_AGAIN = 3  # Between looks at the allowances, an episode grows by this multiple of its length.


class Episode(NamedTuple):
    """It ends at ``end``, or once some arm has had the pulls that it is ``allowed`` in all."""

    start: NDArray[np.int64]
    end: NDArray[np.int64]
    allowed: NDArray[np.int64]

    def is_over(self, time: int, pulled: NDArray[np.int64]) -> bool:
        return bool(time >= self.end or np.any(pulled >= self.allowed))

    def next_look(self, time: int, pulled: NDArray[np.int64]) -> int:
        """Not before an allowance can run out, and ever more seldom."""
        wait = max(int((self.allowed - pulled).min()), _LOOK_AGAIN * (time - int(self.start)))
        return min(time + wait, int(self.end))


@dataclass(frozen=True)
class Thompson(SamplingAgent, BeliefAgent):
    """In each episode: learn from every pull so far, draw arms, and follow their policy.

    The regret theorem covers only TSEETC.

    Attributes:
        growth: The share by which the data grows in an episode.

    Examples:
        >>> import tseetc
        >>> results = tseetc.run("paper", [tseetc.Thompson(), "random"], horizon=2000, runs=2, workers=1)
        >>> ours, chance = map(results.score, results.agents)
        >>> ours.regret < chance.regret
        True
    """

    growth: float = 0.1

    def __post_init__(self) -> None:
        require_number("growth", self.growth, most=10)
        super().__post_init__()

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Start a new episode if the current one is over, or if called outside the schedule."""
        pulled = np.array([history.tally[1] for history in histories])
        if time != mind.replan_at or mind.plan.schedule.is_over(time, pulled):
            rngs = self.generators(task, time, mind)
            mind = self.learn(rngs, task, mind, histories)
            arms = self.draw(rngs, task, mind)
            plan = Plan(arms, policy_for(self.oracle, task, arms), self._episode(task, pulled, time))
            mind = mind._replace(plan=plan, state=refiltered_beliefs(arms, histories, time))
        return mind._replace(replan_at=mind.plan.schedule.next_look(time, pulled))

    def _episode(self, task: Task, pulled: NDArray[np.int64], time: int) -> Episode:
        length = _SHORTEST_EPISODE + int(self.growth * pulled.sum() / task.pulls)
        more = _SHORTEST_EPISODE + (_ARM_GROWTH * self.growth * pulled).astype(np.int64)
        if self.pooling(task):
            more[:] = length
        return Episode(np.array(time), np.array(time + length), pulled + more)
