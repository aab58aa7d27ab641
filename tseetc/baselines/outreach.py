"""The baselines of outreach: no calls, round robin, and the Whittle index of one posterior draw."""

from dataclasses import dataclass

import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.thompson import Thompson
from tseetc.baselines.random import Random
from tseetc.errors import InputError
from tseetc.model.arm import AnyArray
from tseetc.planning.base import Planner


@dataclass(frozen=True)
class NoCalls(Random):
    """Pull nothing, to show what the arms earn when they are left alone. It acts only in simulations."""

    needs_truth = True
    pulls_nothing = True

    @property
    def name(self) -> str:
        return "no-calls"

    def check(self, task: Task) -> None:
        if not task.rules.all_earn:
            raise InputError("no-calls earns nothing unless resting arms count. Use --objective all.")


@dataclass(frozen=True)
class RoundRobin(Agent):
    """Pull the arms in turn."""

    @property
    def name(self) -> str:
        return "round-robin"

    def init(self, task: Task) -> Mind:
        return Mind(plan=np.int64(task.pulls))

    @staticmethod
    def act(plan: AnyArray, state: tuple[()], time: AnyArray, noise: AnyArray, bonus: AnyArray) -> AnyArray:
        return -((np.arange(len(bonus)) - time * plan) % len(bonus))


@dataclass(frozen=True)
class WhittleDraw(Thompson):
    """Draw each arm from its own posterior, with no pooling, and follow the Whittle index of the draws."""

    planner: str | Planner = "whittle"
    pool: bool | str | None = False

    @property
    def name(self) -> str:
        return "whittle-draw"
