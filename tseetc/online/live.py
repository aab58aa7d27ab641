"""An agent driven one step at a time, through the same calls that the simulator makes."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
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
from tseetc.model.beliefs import blank
from tseetc.model.history import History
from tseetc.online.turn import NOTHING, OUTCOMES_START, Packing, compiled_turn, no_news


@dataclass
class News:
    """What has been reported of one step.

    Attributes:
        told: The outcome of each pull. It is None for a pull that showed nothing, or nothing more.
        seen: The outcome of each arm that was seen without a pull.
    """

    told: dict[int, float | None] = field(default_factory=dict)
    seen: dict[int, float] = field(default_factory=dict)

    def without(self, gone: int) -> News:
        """Once an arm has left, and the later ones have moved up."""

        def renumbered(outcomes: dict) -> dict:
            return {arm - (arm > gone): outcome for arm, outcome in outcomes.items() if arm != gone}

        return News(renumbered(self.told), renumbered(self.seen))


class LiveAgent:
    """An agent, what it has seen, and the step that it is about to take. Arms are indices.

    Attributes:
        time: The next step. The record holds only earlier ones.
        news: What is known of that step so far.
        behind: Whether the agent's state has missed skipped steps or late results.
        max_wait: The seconds after which a replanning goes on in the background. None waits for it.
        goes_on: False where it makes one choice and no more, which spares compiling the rest.
    """

    def __init__(
        self, agent: Agent, task: Task, histories: Sequence[History], time: int, mind: Mind | None = None
    ) -> None:
        """Take up ``mind`` if there is one. If not, the agent learns from the histories."""
        agent.check(task)
        self.agent, self.task, self.time, self.behind = agent, task, time, True
        if not task.model.is_finite:  # Rewards that happen to be whole are no indices.
            histories = [
                each._replace(outcomes=each.outcomes.astype(float, copy=False)) for each in histories
            ]
        self.record, self.news = Record(histories), News()
        self.max_wait: float | None = None
        self.goes_on = True
        self._choice: list[int] | None = None
        self._thinking: Future[Mind] | None = None
        self._is_due, self._has_chosen, self._has_looked = 0, False, False
        self._outcome_type = task.model.outcome_type
        self._key = stream_key(task.seed, task.run, Purpose.ACTING)
        self._allow(np.ones(task.arms, bool))
        with jax.enable_x64(True):
            if mind is None:
                self.start_over(agent.init(task))
            else:
                self._adopt(mind)

    @property
    def mind(self) -> Mind:
        if self._buffers is None:
            return self._mind
        return self._mind._replace(state=self._packings[1].unpack(list(map(np.asarray, self._buffers[1]))))

    @property
    def informed_mind(self) -> Mind:
        """The mind once it has taken in the arms that were seen in this step."""
        if not (self.news.seen and self.agent.sees):
            return self.mind
        seen = self._written(News(seen=self.news.seen))[OUTCOMES_START:].reshape(3, -1)[1]
        with jax.enable_x64(True):
            state = jax.jit(self.agent.see)(*self.mind[:2], seen.view(self._outcome_type))
        return self.mind._replace(state=state)

    def choose(self, available: NDArray[np.bool_]) -> list[int]:
        """The arms to pull now. Nothing but new results or a new mask changes the answer."""
        due = self.time >= self._mind.replan_at
        if self._choice is None or due or self._is_due or available is not self._available:
            with jax.enable_x64(True):
                self._allow(available)
                self._catch_up()
                if not due:
                    self._choice = self._turn(NOTHING, News(seen=self.news.seen), self.time)
                if (due or self._is_due) and (self._replan() or due):
                    self._choice = self._turn(NOTHING, News(seen=self.news.seen), self.time)
                if self.goes_on and not self._has_chosen:
                    self.agent.rehearse(self.task)
            self._has_chosen = True
        assert self._choice is not None
        return self._choice

    def add_seen(self, arm: int, outcome: float) -> None:
        self.news.seen[arm], self._choice = outcome, None

    def move_to(self, time: int) -> None:
        """End the current step, and let any further steps pass with nothing pulled."""
        if time > self.time and (self.news.told or self.news.seen):
            news, self.news = self.news, News()
            with jax.enable_x64(True):
                choice = self._turn(self.time, news, self.time + 1)
            for row in self._rows(news):
                self.record.add_row(self.time, *row)
            self.time, self._choice = self.time + 1, None if self.behind else choice
        if time > self.time:
            self.time, self.behind, self._choice = time, True, None

    def news_at(self, arm: int, time: int) -> News:
        """What has been reported of one arm at a step, past or present. A past outcome counts as seen."""
        if time >= self.time:
            return self.news if time == self.time else News()
        history = self.record.histories[arm]
        row = history.times.searchsorted(time)
        if row == history.size or history.times[row] != time:
            return News()
        shown = history.outcomes[row].item()
        return News({arm: None} if history.was_pulled[row] else {}, {} if np.isnan(shown) else {arm: shown})

    def add_late(self, arm: int, time: int, news: News) -> None:
        """Take all that is now known of one arm at an earlier step."""
        if not (rows := self._rows(news)):
            return
        is_last = self.record.histories[arm].end <= time
        self.record.replace_step(arm, time, [row[1:] for row in rows])
        with jax.enable_x64(True):
            if not is_last and isinstance(self.agent, Plain):
                # It is told only of what comes after the last pull that it knows.
                self.start_over(self.agent.init(self.task))
            elif self._needs_replay:
                self._turn(time, news, self.time)
        self.behind, self._choice = True, None

    def start_over(self, mind: Mind) -> None:
        """Bring a mind from time 0 to the present, and have it plan before its next choice."""
        overdue = self.time > 0 and mind.replan_at != NEVER
        self._adopt(mind._replace(replan_at=0) if overdue else mind)
        self.behind = self.time > 0
        if self._needs_replay:
            for time, news in _steps(self.record.histories):
                self._turn(time, news, self.time)

    @property
    def _histories(self) -> Sequence[History]:
        """What the agent is told. One without ``see`` knows only the pulls that showed something."""
        return (
            self.record.histories if self.agent.sees else [each.paid_pulls for each in self.record.histories]
        )

    @property
    def _needs_replay(self) -> bool:
        """Whether the agent has a state that it cannot work out from the histories."""
        return type(self.agent).recall is Agent.recall and bool(jax.tree.leaves(self._mind.state))

    def _catch_up(self) -> None:
        if self.behind:
            self._adopt(self.agent.recall(self.task, self.mind, self._histories, self.time))
            self.behind = False

    def _replan(self) -> bool:
        """Whether it has a new plan.

        If that takes too long, it acts on the old one until the new is ready.
        """
        if self.max_wait is None or not self._has_chosen or type(self.agent).recall is Agent.recall:
            self._adopt(self.agent.replan(self.task, self.mind, self._histories, self.time))
            return True
        if is_new := self._thinking is None:
            thread = ThreadPoolExecutor(1)
            self._thinking = thread.submit(
                _replanned, self.agent, self.task, self.mind, self._histories, self.time
            )
            thread.shutdown(wait=False)
        assert self._thinking is not None
        if not wait([self._thinking], self.max_wait * is_new).done:
            return False
        thought, self._thinking = self._thinking, None
        self._adopt(thought.result())
        self.behind = not is_new
        self._catch_up()
        return True

    def _adopt(self, mind: Mind) -> None:
        self._mind: Mind = mind
        self._buffers: list[Any] | None = None

    def _allow(self, available: NDArray[np.bool_]) -> None:
        self._available, self._no_news = available, no_news(self._key, available, self._outcome_type)

    def _rows(self, news: News) -> list[tuple[int, float, bool]]:
        """Each row's arm, outcome and whether it was pulled. A pull that did nothing at all leaves no row."""
        rows = [(arm, outcome, arm in news.told) for arm, outcome in news.seen.items()]
        for arm, told in news.told.items():
            if told is not None or (arm not in news.seen and self.task.model.action_dependent):
                rows.append((arm, np.nan if told is None else told, True))
        return rows

    def _written(self, news: News) -> NDArray[np.int64]:
        written, arms = self._no_news.copy(), self.task.arms
        outcomes: NDArray = written[OUTCOMES_START:].view(self._outcome_type)
        for arm, outcome in news.seen.items():
            outcomes[arms + arm] = outcome
        for arm, told in news.told.items():
            if told is not None:
                outcomes[arm] = told
            elif not self.agent.sees:
                outcomes[arm] = outcomes[arms + arm]
            elif arm in news.seen or self.task.model.action_dependent:
                outcomes[arm] = blank(outcomes)
        return written

    def _turn(self, time: int, news: News, next_time: int) -> list[int]:
        """Show the agent a step, and return what it would pull at ``next_time``."""
        if self._buffers is None or (news.seen and not self._has_looked):
            self._has_looked |= bool(news.seen)
            self._mind, observes = self.mind, self.goes_on or self._needs_replay
            self._packings = Packing.of(self._mind.plan), Packing.of(self._mind.state)
            self._buffers = jax.device_put(
                [each.pack(part) for each, part in zip(self._packings, self._mind, strict=False)]
            )
            self._compiled = compiled_turn(self.agent, self.task, *self._packings, self._has_looked, observes)
        written = self._written(news)
        written[0], written[1] = time, next_time
        state, choice = self._compiled(*self._buffers, written)
        *arms, self._is_due = np.asarray(choice).tolist()
        if state is None:
            self._buffers = None
        else:
            self._buffers[1] = state
        return arms


def learning_agent(given: Any, pool: bool | str = False) -> Agent:
    """An agent that can act on real arms, whose parameters nobody knows."""
    agent = as_agent(given, pool)
    if agent.needs_truth:
        raise InputError(f"The agent {agent.name} needs the true arms, so it runs only in simulations.")
    return agent


def _replanned(agent: Agent, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
    with jax.enable_x64(True):  # which each thread sets for itself
        return agent.replan(task, mind, histories, time)


def _steps(histories: Sequence[History]) -> list[tuple[int, News]]:
    """Each step at which something happened, in order."""
    steps: dict[int, News] = {}
    for arm, history in enumerate(histories):
        for time, outcome, pulled in zip(
            *(part.tolist() for part in (*history[:2], history.was_pulled)), strict=True
        ):
            news = steps.setdefault(time, News())
            (news.told if pulled else news.seen)[arm] = None if np.isnan(outcome) else outcome  # type: ignore[assignment]
    return sorted(steps.items(), key=lambda step: step[0])
