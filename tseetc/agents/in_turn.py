"""The agent that gathers a session's first results, before its model has a scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.model.arm import AnyArray
from tseetc.model.beliefs import was_pulled
from tseetc.model.history import History


@dataclass(frozen=True)
class InTurn(Agent):
    """Pull the arms that have had the fewest pulls."""

    def init(self, task: Task) -> Mind:
        return Mind(state=np.zeros(task.arms, np.int64))

    @staticmethod
    def act(plan: tuple[()], state: AnyArray, time: AnyArray, noise: AnyArray, bonus: AnyArray) -> AnyArray:
        return -state

    @staticmethod
    def observe(plan: tuple[()], state: AnyArray, time: AnyArray, outcomes: AnyArray) -> AnyArray:
        return state + was_pulled(outcomes)

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        return mind._replace(state=np.array([history.size for history in histories]))
