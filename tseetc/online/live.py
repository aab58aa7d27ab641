"""An agent driven one step at a time, through the same calls that the simulator makes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import NEVER, Agent, Mind, Task
from tseetc.agents.names import as_agent
from tseetc.agents.plain import Plain
from tseetc.agents.randomness import Purpose, stream_key
from tseetc.agents.record import Record
from tseetc.errors import InputError
from tseetc.model.history import History
from tseetc.online.turn import NOTHING, OUTCOMES_START, no_news, prepare_turn


class LiveAgent:
    """An agent, what it has seen, and the step that it is about to take. Arms are indices.

    Attributes:
        time: The next step. The record holds only earlier ones.
        behind: Whether the agent's state has missed skipped steps or late results.
    """

    def __init__(
        self,
        agent: Agent,
        task: Task,
        histories: Sequence[History],
        time: int,
        mind: Mind | None = None,
    ) -> None:
        """Take up ``mind`` if there is one. If not, the agent learns from the histories."""
        agent.check(task)
        self.agent, self.task, self.time, self.behind = agent, task, time, True
        self.record = Record(histories)
        self._planned = Mind(plan=object())  # unlike any plan that is to come
        self._choice: list[int] | None = None
        self._is_due = 0
        self._outcome_type = task.model.outcome_type
        self._key = stream_key(task.seed, task.run, Purpose.ACTING)
        self._allow(np.ones(task.arms, bool))
        with jax.enable_x64(True):
            if mind is None:
                self._start_over(agent.init(task))
            else:
                self._adopt(mind)

    @property
    def mind(self) -> Mind:
        return self._planned._replace(state=self._state)

    def choose(self, available: NDArray[np.bool_]) -> list[int]:
        """The arms to pull now. Nothing but new results or a new mask changes the answer."""
        due = self.time >= self._planned.replan_at
        if self._choice is None or due or self._is_due or available is not self._available:
            with jax.enable_x64(True):
                if self.behind:
                    self._adopt(self.agent.recall(self.task, self.mind, self.record.histories, self.time))
                    self.behind = False
                self._allow(available)
                if not due:
                    self._choice = self._observe(NOTHING, {}, self.time)
                if due or self._is_due:
                    self._adopt(self.agent.replan(self.task, self.mind, self.record.histories, self.time))
                    self._choice = self._observe(NOTHING, {}, self.time)
        assert self._choice is not None
        return self._choice

    def finish_step(self, outcomes: Mapping[int, float]) -> None:
        """End the current step, in which these arms were pulled."""
        time = self.time
        with jax.enable_x64(True):
            choice = self._observe(time, outcomes, time + 1)
        for arm, outcome in outcomes.items():
            self.record.add_row(time, arm, outcome)
        self.time, self._choice = time + 1, None if self.behind else choice

    def skip_to(self, time: int) -> None:
        """Let steps pass in which nothing was pulled."""
        if time > self.time:
            self.time, self.behind, self._choice = time, True, None

    def has_seen(self, arm: int, time: int) -> bool:
        times = self.record.histories[arm].times
        position = np.searchsorted(times, time)
        return bool(position < len(times) and times[position] == time)

    def add_late(self, arm: int, time: int, outcome: float) -> None:
        """Take a result from an earlier step."""
        histories = list(self.record.histories)
        times, outcomes = histories[arm][:2]
        position = np.searchsorted(times, time)
        if position == len(times):
            self.record.add_row(time, arm, outcome)
        else:
            histories[arm] = History(np.insert(times, position, time), np.insert(outcomes, position, outcome))
            self.record = Record(histories)
        with jax.enable_x64(True):
            if position < len(times) and isinstance(self.agent, Plain):
                # It is told only of what comes after the last pull that it knows.
                self._start_over(self.agent.init(self.task))
            elif self._needs_replay:
                self._observe(time, {arm: outcome}, self.time)
        self.behind, self._choice = True, None

    def with_another_arm(self) -> "LiveAgent":
        """An agent with one more arm, which keeps the posteriors of the others."""
        task = replace(self.task, arms=self.task.arms + 1)
        self.agent.check(task)
        with jax.enable_x64(True):
            mind = self.agent.widen(task, self.mind)
            wider = LiveAgent(self.agent, task, [*self.record.histories, History.of()], self.time, mind)
            wider._start_over(mind)
        return wider

    @property
    def _needs_replay(self) -> bool:
        """Whether the agent has a state that it cannot work out from the histories."""
        return type(self.agent).recall is Agent.recall and bool(jax.tree.leaves(self._state))

    def _start_over(self, mind: Mind) -> None:
        """Bring a mind from time 0 to the present, and have it plan before its next choice."""
        overdue = self.time > 0 and mind.replan_at != NEVER
        self._adopt(mind._replace(replan_at=0) if overdue else mind)
        self.behind = self.time > 0
        if self._needs_replay:
            for time, outcomes in _steps(self.record.histories):
                self._observe(time, outcomes, self.time)

    def _adopt(self, mind: Mind) -> None:
        if mind.plan is not self._planned.plan:
            self._turn, self._plan = prepare_turn(self.agent, mind.plan, self.task)
        self._planned, self._state = mind, mind.state

    def _allow(self, available: NDArray[np.bool_]) -> None:
        self._available, self._no_news = available, no_news(self._key, available, self._outcome_type)

    def _observe(self, time: int, outcomes: Mapping[int, float], next_time: int) -> list[int]:
        """Show the agent a step, and return what it would pull at ``next_time``."""
        news = self._no_news.copy()
        news[0], news[1] = time, next_time
        for arm, outcome in outcomes.items():
            news.view(self._outcome_type)[OUTCOMES_START + arm] = outcome
        self._state, choice = self._turn(self._plan, self._state, news)
        *arms, self._is_due = np.asarray(choice).tolist()
        return arms


def learning_agent(given: Any, pool: bool = False) -> Agent:
    """An agent that can act on real arms, whose parameters nobody knows."""
    agent = as_agent(given, pool)
    if agent.needs_truth:
        raise InputError(f"The agent {agent.name} needs the true arms, so it runs only in simulations.")
    return agent


def _steps(histories: Sequence[History]) -> list[tuple[int, dict[int, float]]]:
    """Each step at which something was pulled, in order, with the outcome of each pulled arm."""
    steps: dict[int, dict[int, float]] = {}
    for arm, history in enumerate(histories):
        for time, outcome in zip(history.times.tolist(), history.outcomes.tolist(), strict=True):
            steps.setdefault(time, {})[arm] = outcome
    return sorted(steps.items())
