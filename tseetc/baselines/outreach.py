"""The baselines of outreach: no calls, round robin, and the Whittle index of one posterior draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.sampling import Generators
from tseetc.agents.thompson import Episode, Thompson
from tseetc.baselines.random import Random
from tseetc.errors import InputError
from tseetc.model.arm import AnyArray
from tseetc.model.history import History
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
    """At every step, draw each arm from its own posterior, and follow the Whittle index of the draws."""

    planner: str | Planner = "whittle"
    pool: bool | str | None = False

    @property
    def name(self) -> str:
        return "whittle-draw"

    def learn(self, rngs: Generators, task: Task, mind: Mind, histories: Sequence[History]) -> Mind:
        """Few arms have news in one step, and only theirs are refitted."""
        if mind.replan_at and mind.plan and not self.pooling(task):
            start = int(mind.plan.schedule.start)
            has_news = (
                each.end > start or each.size >= most
                for each, most in zip(histories, mind.plan.schedule.allowed, strict=True)
            )
            rngs = dict(compress(rngs.items(), has_news))
        return super().learn(rngs, task, mind, histories)

    def _episode(self, task: Task, pulled: NDArray[np.int64], time: int) -> Episode:
        return Episode(np.array(time), np.array(time + 1), pulled + 1)
