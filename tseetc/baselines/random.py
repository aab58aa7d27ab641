"""The agent that pulls at random."""

from dataclasses import dataclass

import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.model.arm import AnyArray


@dataclass(frozen=True)
class Random(Agent):
    """Pull any arm with the same chance: all scores tie."""

    def init(self, task: Task) -> Mind:
        return Mind(plan=np.zeros(task.arms))

    @staticmethod
    def act(plan: AnyArray, state: tuple[()], time: AnyArray, noise: AnyArray, bonus: AnyArray) -> AnyArray:
        return plan
