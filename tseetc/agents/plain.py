"""A user's agent in plain Python, behind the interface of the compiled ones."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.errors import InputError
from tseetc.model.arm import AnyArray
from tseetc.model.history import History

_METHODS = {"reset": "task, rng", "choose": "time", "observe": "time, arm, reward"}


class Briefed(NamedTuple):
    """One run's copy of the user's object, and how many of each arm's pulls it has been told of."""

    player: Any
    told: Sequence[int]


@dataclass(frozen=True)
class Plain(Agent):
    """Adapts any object that has these three methods. Each run gets a copy of it.

    - ``reset(task, rng)``: start a run, given its ``Task`` and a NumPy generator.
    - ``choose(time)``: return the number of an arm, from 0, or a list of ``task.pulls`` numbers.
    - ``observe(time, arm, reward)``: learn what one pull paid.
    """

    player: Any

    def __post_init__(self) -> None:
        if isinstance(self.player, type):
            raise InputError(
                f"{self.player.__name__} is a class; give an instance, {self.player.__name__}()."
            )
        for method, arguments in _METHODS.items():
            if not callable(getattr(self.player, method, None)):
                raise InputError(
                    f"{type(self.player).__name__} is not an agent: it has no method {method}({arguments})."
                )

    @property
    def name(self) -> str:
        return type(self.player).__name__

    def start(self, task: Task) -> Any:
        """A copy of the user's object, ready for its first step."""
        player = deepcopy(self.player)
        player.reset(task, task.rng(0))
        return player

    def ask(self, task: Task, player: Any, time: int) -> list[int]:
        """The player's checked choice."""
        choice = player.choose(time)
        if type(choice) is int and task.pulls == 1 and 0 <= choice < task.arms:
            return [choice]
        arms = np.ravel(choice).tolist() if isinstance(choice, list | tuple | np.ndarray) else [choice]
        sound = all(isinstance(arm, Integral) and 0 <= int(arm) < task.arms for arm in arms)
        if not (sound and len(arms) == len(set(arms)) == task.pulls):
            wanted = "an arm" if task.pulls == 1 else f"{task.pulls} different arms"
            raise InputError(
                f"{self.name}.choose({time}) returned {choice!r}; "
                f"it must return {wanted}, numbered from 0 to {task.arms - 1}."
            )
        return [int(arm) for arm in arms]

    def init(self, task: Task) -> Mind:
        return Mind(np.zeros(task.arms), replan_at=0, memory=Briefed(self.start(task), [0] * task.arms))

    @staticmethod
    def act(plan: AnyArray, state: tuple[()], time: AnyArray, noise: AnyArray, bonus: AnyArray) -> AnyArray:
        return plan

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Every step is an episode: pass on the new results, then score the chosen arms above the rest."""
        player, told = mind.memory
        news = [
            (int(when), arm, float(task.model.rewards_of(outcome)))
            for arm, (history, known) in enumerate(zip(histories, told, strict=True))
            for when, outcome in zip(history.times[known:], history.outcomes[known:], strict=True)
        ]
        for pull in sorted(news):
            player.observe(*pull)
        scores = np.zeros(task.arms)
        scores[self.ask(task, player, time)] = np.arange(task.pulls, 0, -1)
        return Mind(scores, replan_at=time + 1, memory=Briefed(player, [each.size for each in histories]))
