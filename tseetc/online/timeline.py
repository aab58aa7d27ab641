"""Where a session stands in time, and how reports, leaps and changes of its arms move it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.in_turn import InTurn
from tseetc.errors import InputError
from tseetc.io.clock import Moment
from tseetc.io.log import Log, Origin, listing
from tseetc.model.history import EMPTY, History
from tseetc.model.scale import show_a_scale, with_scale
from tseetc.online.live import LiveAgent
from tseetc.online.pacing import Pacing
from tseetc.online.setup import Setup


class Timeline:
    """A session's agent in time. It places each report at its step, and refuses those that conflict.

    Attributes:
        live: The agent at work. It is replaced when the arms or the model change.
    """

    def __init__(self, setup: Setup, agent: Agent) -> None:
        """It has no ``live`` until ``begin`` or ``start``."""
        self.setup, self.agent, self.pacing = setup, agent, Pacing(setup.clock)

    @property
    def log(self) -> Log:
        """Everything observed in the steps that are over."""
        setup, seen = self.setup, self.live.record.histories
        arms = np.repeat(np.arange(len(seen)), [history.size for history in seen])
        rows = setup.rewards.signed(History.pool(seen))
        about: dict[str, Any] = {
            "clock": setup.clock,
            **setup.rewards.describe_bins(),
            "repeats": True,
            "pulled": rows.was_pulled if np.isnan(rows.outcomes).any() else rows.pulled,
            "start": "first" if setup.late_entry else "log",
            "origin": Origin("the session"),
        }
        rewards, end = self.setup.rewards.model.rewards_of(rows.outcomes), self.live.time - 1
        return Log.from_rows(setup.arms, arms, rows.times, rewards, np.arange(rows.size), end, **about)

    def begin(self, seen: Mapping[str, History], time: int) -> None:
        """Start at ``time`` from a log's histories, whose rows at that time came before any choice."""
        setup, names = self.setup, self.setup.arms
        whole = [setup.rewards.signed(seen.get(name, _unseen(setup, time))) for name in names]
        self.start(setup, [each.head(int(each.times.searchsorted(time))) for each in whole], time)
        for arm, history in enumerate(whole):
            outcomes = history.since(time).outcomes.tolist()
            if len(outcomes) > 1:
                raise InputError(
                    f"Arm {names[arm]!r} has {len(outcomes)} rows in the last step, whose pulls are still to "
                    "be chosen. Such a step takes one row an arm. Keep one, or fill in its actions."
                )
            for outcome in outcomes:
                self.live.add_seen(arm, outcome)

    def start(
        self, setup: Setup, past: Sequence[History], time: int, mind: Mind | None = None, seen: bool = False
    ) -> None:
        """Until the model has a scale, the arms are pulled in turn."""
        task, agent = setup.task(seen or (mind is None and _were_all_seen(past, time))), self.agent
        if task.model.needs_scale:
            agent.check(task)
            agent, mind = InTurn(), None
        self.live = LiveAgent(agent, task, past, time, mind)
        self.setup, self.live.max_wait = setup, setup.max_wait
        self._positions = {name: position for position, name in enumerate(setup.arms)}

    def position(self, arm: object) -> int:
        if (position := self._positions.get(str(arm))) is None:
            raise InputError(f"There is no arm {arm!r}. The arms: {listing(self.setup.arms)}.")
        return position

    def report(self, arm: object, outcome: float | None, time: Moment | None, is_pull: bool) -> None:
        """Take a pull's outcome or an observation, by default for the present step."""
        live, position, name = self.live, self.position(arm), str(arm)
        if outcome is None and not is_pull:
            return

        def is_free(step: int) -> bool:
            known = live.news_at(position, step)
            return (
                position not in known.told
                if is_pull
                else position not in known.seen and known.told.get(position) is None
            )

        step, side = (live.time, None) if time is None else self._step_at(time, is_free)
        if not is_free(step):
            raise InputError(
                f"Arm {name!r} already has a result at time {self.setup.clock.moment(step)}. "
                "Give the time of this one, or skip() to end a step that had fewer pulls."
            )
        known = live.news_at(position, step)
        if is_pull and position in known.seen and outcome is not None:
            if outcome != known.seen[position] and self.setup.rewards.model.emission == "state":
                raise InputError(
                    f"Arm {name!r} was seen in another state in this step. A pull shows the "
                    "state before its effect, so tell NaN, and observe the new state in the next step."
                )
            outcome = None if outcome == known.seen[position] else outcome
        if step < live.time:
            (known.told if is_pull else known.seen)[position] = outcome  # type: ignore[assignment]
            live.add_late(position, step, known)
            return
        if time is not None:
            self.pacing.moved(live.time, step, side)
            self.move_to(step)
        if not is_pull:
            self.live.add_seen(position, outcome)  # type: ignore[arg-type]
            return
        self.live.news.told[position] = outcome
        if len(self.live.news.told) >= self.setup.pulls:
            self.move_to(step + 1)

    def move_to(self, step: int) -> None:
        """End the present step. What it showed may confirm a leap, or give the model its scale."""
        live = self.live
        all_seen = 2 * len(live.news.seen) > len(self.setup.arms) and step > live.time
        if self.pacing.leap and step > live.time > self.pacing.leap[1] and (live.news.told or live.news.seen):
            self.pacing.leap = None
        live.move_to(step)
        if all_seen and not live.task.seen and live.task.rules.all_earn:
            # A pull is worth less as a look if the arm will be seen anyway.
            live.task = replace(live.task, seen=True)
        if live.agent is not self.agent and not live.news.told and show_a_scale(rewards := self.log.shown):
            news = self.live.news
            self.start(
                self.setup.with_model(with_scale(self.setup.rewards.model, rewards)),
                live.record.histories,
                live.time,
            )
            self.live.news = news

    def seek(self, time: Moment) -> None:
        """Go to a time at which to choose. Only a mistaken leap allows an earlier one."""
        step, side = self._step_at(time, lambda step: step >= self.live.time)
        if self.pacing.undoes_leap(step):
            self._come_back()
        if step < self.live.time:
            raise InputError(
                f"The time {time} is past: the next step is at {self.setup.clock.moment(self.live.time)}."
            )
        self.pacing.moved(self.live.time, step, side)
        self.move_to(step)

    def add_arm(self, wider: Setup) -> None:
        """The new arm is the last of ``wider``."""
        live = self.live
        past = [*live.record.histories, _unseen(wider, live.time)]
        self._regroup(wider, past, lambda task: live.agent.widen(task, live.mind))
        self.live.news = live.news

    def remove_arm(self, gone: int) -> None:
        live, arms = self.live, self.setup.arms
        narrower = replace(self.setup, arms=arms[:gone] + arms[gone + 1 :])
        past = [history for arm, history in enumerate(live.record.histories) if arm != gone]
        self._regroup(narrower, past, lambda task: live.agent.narrow(task, live.mind, gone))
        self.live.news = live.news.without(gone)

    def _regroup(
        self, setup: Setup, past: Sequence[History], mind_for: Callable[[Task], Mind], time: int | None = None
    ) -> None:
        """Start again from time 0 with what is costly to learn, and catch up at the next choice."""
        live, task = self.live, setup.task(self.live.task.seen or _were_all_seen(past, self.live.time))
        live.agent.check(task)
        with jax.enable_x64(True):
            mind = mind_for(task)._replace(fits=live.mind.fits, unconverged=live.mind.unconverged)
            self.start(setup, past, live.time if time is None else time, mind, task.seen)
            self.live.start_over(mind)

    def _step_at(self, time: Moment, suits: Callable[[int], bool]) -> tuple[int, int | None]:
        candidates = self.pacing.steps_at(time)
        return next((each for each in candidates[:-1] if suits(each[0])), candidates[-1])

    def _come_back(self) -> None:
        """Undo a leap. What was reported at its end is withdrawn, and named so that it can be told again."""
        assert self.pacing.leap is not None
        self.live.move_to(self.live.time + 1)
        live, (start, end), log = self.live, self.pacing.leap, self.log
        names = np.repeat(log.arms, np.diff(log.starts))
        if dropped := [
            f"{name}: {reward:g}"
            for name, reward in zip(names[log.times >= end], log.rewards[log.times >= end], strict=True)
        ]:
            warnings.warn(
                f"The session came back from the time {self.setup.clock.moment(end)}, which looks mistaken. "
                f"Tell its results again with their true time: {', '.join(dropped)}.",
                stacklevel=5,
            )
        past = [history.head(int(history.times.searchsorted(end))) for history in live.record.histories]
        self._regroup(
            self.setup, past, live.agent.init, max(start, *(each.end * bool(each.size) for each in past))
        )
        self.pacing.leap = None


def _unseen(setup: Setup, time: int) -> History:
    """The history of an arm that is first known at this time."""
    empty = EMPTY._replace(outcomes=np.zeros(0, setup.rewards.model.outcome_type))
    return empty._replace(starts=np.array([time])) if setup.late_entry else empty


def _were_all_seen(past: Sequence[History], time: int) -> bool:
    """Whether most arms were seen at rest in the last step."""
    return 2 * sum(
        each.end == time and each.pulled is not None and not each.pulled[-1:].all() for each in past
    ) > len(past)
