"""Ask which arm to pull and tell what it paid, inside a user's own program."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import wraps
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Mind, Task
from tseetc.agents.bayes_ucb import BayesUCB
from tseetc.agents.in_turn import InTurn
from tseetc.agents.predictive_score import Score
from tseetc.errors import InputError, require_count
from tseetc.io.clock import MAX_STEPS, Moment
from tseetc.io.features import read_features
from tseetc.io.log import Log, Origin, arm_names, listing
from tseetc.io.session_file import Digests, SavedSession, damaged, read_session, write_session
from tseetc.model.history import EMPTY, History
from tseetc.model.observations import histories, model_for
from tseetc.model.population import checked_pooling
from tseetc.model.scale import show_a_scale, with_scale
from tseetc.model.settings import Model
from tseetc.online.agent_settings import describe_agent, from_format_1, rebuild_agent
from tseetc.online.live import LiveAgent, News, learning_agent
from tseetc.online.model_settings import is_saved_as
from tseetc.online.pacing import Pacing, wall_clock
from tseetc.online.rewards import Rewards
from tseetc.online.setup import Setup
from tseetc.online.snapshot import restore_mind, take_snapshot


def _locked[Method: Callable[..., Any]](method: Method) -> Method:
    """One thread at a time."""

    @wraps(method)
    def guarded(session: Session, *args: Any, **kwargs: Any) -> Any:
        with session._lock:
            return method(session, *args, **kwargs)

    return guarded  # type: ignore[return-value]


class Session:
    """A live bandit: ``ask`` for an arm, pull it, and ``tell`` the reward. Threads may share one.

    Args:
        model: The hidden states and the prior. Without a log it must list the rewards, or have a
            distribution. A family without a scale takes it from the first results, and then freezes it.
        arms: The arms' names. By default, those of the log.
        log: Earlier observations, from ``read_log``. The session goes on from the step after its last.
        agent: A name such as ``bayes-ucb:half_life=1000``, or an agent.
        pulls: How many arms are pulled at each step.
        seed: The source of every random choice.
        horizon: The number of steps in all, for an agent such as TSEETC that plans by it.
        minimize: Whether lower is better. Results are told in your own sign; the agent sees their negatives.
        objective: ``pulled`` if only the pulled arms earn, and ``all`` if every arm does, as in outreach.
        pool: True if the arms share their parameters, and ``"partial"`` if they come from one population.
        features: A table with a row for each arm, as ``fit`` takes it.
        step: Without a log, the length of a step, such as ``"1s"``. Times are then given as dates or times.
        start: The time of step 0, by default now in UTC. A number, such as ``time.time()``, counts seconds.
        max_wait: The seconds that a call waits for a refit, which then goes on in the background while the
            agent acts on its last one. Choices then depend on timing. By default a call waits until it ends.

    Raises:
        InputError: For settings that do not go together. The message says which.

    Examples:
        >>> import tseetc
        >>> session = tseetc.Session(tseetc.Model(rewards=[0, 1]), ["a", "b"])
        >>> arm = session.ask()
        >>> session.tell(arm, 1)
        >>> session.time
        1
    """

    def __init__(
        self,
        model: Model | None = None,
        arms: Iterable[object] | None = None,
        *,
        log: Log | None = None,
        agent: Any = "bayes-ucb",
        pulls: int = 1,
        seed: int = 0,
        horizon: int | None = None,
        minimize: bool = False,
        objective: str = "pulled",
        pool: bool | str = False,
        features: Any = None,
        step: str | float | timedelta | None = None,
        start: Moment | None = None,
        max_wait: float | None = None,
    ) -> None:
        if not isinstance(model, Model | None) or not isinstance(log, Log | None):
            raise InputError("Start a session as Session(model, arms=[...]) or Session(log=read_log(path)).")
        if arms is None and not (log and log.arms):
            raise InputError("There are no arms to choose from. List them, as in arms=['a', 'b'] or --arms.")
        if log and not (step is start is None):
            raise InputError("A session keeps the clock of its log. Give the step to read_log, and no start.")
        model = model or Model()
        if log and (model.is_finite or show_a_scale(log.shown)):
            model = model_for(log, model)
        seen = histories(log, model) if log else {}
        names = arm_names(seen if arms is None else arms)
        if left_out := sorted(seen.keys() - set(names)):
            raise InputError(f"The log has arms that the list lacks: {listing(left_out)}. Add them to it.")
        self._lock, self._files = threading.RLock(), Digests()
        self._agent = learning_agent(agent, checked_pooling(pool, model, features is not None))
        rewards, time = Rewards.of(model, log, minimize), log.end + 1 - log.is_open if log else 0
        setup = Setup(
            rewards,
            names,
            log.clock if log else wall_clock(step, start),
            pulls,
            seed,
            horizon,
            objective,
            None if features is None else read_features(features),
            bool(log and log.start == "first"),
            max_wait,
        )
        self._pacing, self._available = Pacing(setup.clock), np.ones(len(names), bool)
        whole = [rewards.signed(seen.get(name, _unseen(setup, time))) for name in names]
        self._start(setup, [each.head(int(each.times.searchsorted(time))) for each in whole], time)
        for arm, history in enumerate(whole):
            outcomes = history.since(time).outcomes.tolist()
            if len(outcomes) > 1:
                raise InputError(
                    f"Arm {names[arm]!r} has {len(outcomes)} rows in the last step, whose pulls are still to "
                    "be chosen. Such a step takes one row an arm. Keep one, or fill in its actions."
                )
            for outcome in outcomes:
                self._live.add_seen(arm, outcome)

    @property
    def model(self) -> Model:
        """The model, with any rewards or scale that came from the data."""
        return self._setup.rewards.model

    @property
    def arms(self) -> tuple[str, ...]:
        """The arms' names."""
        return self._setup.arms

    @property
    def time(self) -> int | float | date:
        """The time of the next pull: a count of steps, or a time in the terms of the log or the start."""
        return self._setup.clock.moment(self._live.time)

    @property
    @_locked
    def available(self) -> tuple[str, ...]:
        """The arms that ``ask`` may suggest. Assign a list to change them; the others go on moving."""
        return tuple(name for name, allowed in zip(self.arms, self._available, strict=True) if allowed)

    @available.setter
    @_locked
    def available(self, arms: Iterable[object]) -> None:
        self._available = self._mask(arms)

    @property
    @_locked
    def unconverged(self) -> int:
        """How many of the agent's posterior updates did not converge."""
        return self._live.mind.unconverged

    @property
    @_locked
    def log(self) -> Log:
        """Everything observed in the steps that are over, for ``tseetc.fit``."""
        setup, seen = self._setup, self._live.record.histories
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
        rewards, end = self.model.rewards_of(rows.outcomes), self._live.time - 1
        return Log.from_rows(setup.arms, arms, rows.times, rewards, np.arange(rows.size), end, **about)

    @_locked
    def ask(self, available: Iterable[object] | None = None, *, time: Moment | None = None) -> Any:
        """Say what to pull now. Asking again gives the same, until something is told or observed.

        Args:
            available: The arms to choose from this once.
            time: Skip ahead to this time first. If the session has just leapt far past it, as by a mistyped
                date, it comes back, and warns of any result of that date.

        Returns:
            An arm's name or, with several pulls a step, a list of names, the best first.

        Raises:
            InputError: If the time is past, or too few arms are available.
        """
        mask, pulls = self._available if available is None else self._mask(available), self._setup.pulls
        if np.count_nonzero(mask) < pulls:
            raise InputError(
                f"Cannot pull {pulls} a step with {np.count_nonzero(mask)} available. "
                "Make more arms available, or pull fewer."
            )
        if time is not None:
            step, side = self._step_at(time, lambda step: step >= self._live.time)
            if self._pacing.undoes_leap(step):
                self._come_back()
            if step < self._live.time:
                raise InputError(f"The time {time} is past: the next step is at {self.time}.")
            self._pacing.moved(self._live.time, step, side)
            self._move_to(step)
        chosen = [self._setup.arms[arm] for arm in self._live.choose(mask)]
        return chosen if pulls > 1 else chosen[0]

    @_locked
    def explain(self) -> dict[str, Score] | None:
        """The parts of each arm's score now, in your own unit and sign.

        None unless the agent is bayes-ucb.
        """
        live, sign = self._live, -1 if self._setup.rewards.minimize else 1
        if not isinstance(live.agent, BayesUCB):
            return None
        live.choose(self._available)  # brings the agent up to date
        parts = sign * np.array(live.agent.explain(live.informed_mind)).T + 0.0
        return {name: Score(*row) for name, row in zip(self.arms, parts.tolist(), strict=True)}

    @_locked
    def tell(
        self,
        arm: object,
        reward: float | None = None,
        time: Moment | None = None,
        *,
        measurement: float | None = None,
    ) -> None:
        """Report one pull, suggested or not. A step ends once it has ``pulls`` of them.

        Args:
            arm: The arm that was pulled.
            reward: One of the model's rewards, or a value that its distribution can pay. NaN says that the
                pull showed nothing, or nothing more than was observed in this step.
            time: When it was pulled, by default now. A later time skips ahead; an earlier is a late result.
            measurement: In place of a reward, a value for the bins of the session's log to turn into one.

        Raises:
            InputError: For an unknown arm or reward, or a second result in one step. Nothing then changes.
        """
        self._report(arm, self._setup.rewards.outcome(reward, measurement), time, True)

    @_locked
    def observe(
        self,
        arm: object,
        reward: float | None = None,
        time: Moment | None = None,
        *,
        measurement: float | None = None,
    ) -> None:
        """Report an arm that was seen without a pull. An ``ask`` in the same step takes it into account.

        The arm may still be pulled in this step. Observations never end a step: its pulls do, or ``skip``.
        The arguments are those of ``tell``, except that NaN is ignored.

        Raises:
            InputError: For an unknown arm or reward, or a second observation in one step.
        """
        self._report(arm, self._setup.rewards.outcome(reward, measurement), time, False)

    @_locked
    def skip(self, steps: int = 1) -> None:
        """Let steps pass, starting with the current one, at a cost that does not depend on how many."""
        require_count("steps", steps, least=0, most=MAX_STEPS - self._live.time)
        self._move_to(self._live.time + int(steps))

    @_locked
    def add_arm(self, name: object, features: Mapping[str, Any] | None = None) -> None:
        """Add an available arm, of which nothing has been seen.

        Under partial pooling it starts from the population.

        Args:
            name: Its name.
            features: Its value in each column of the features. By default its row there, or else the average.
        """
        live, setup, names = self._live, self._setup, arm_names([*self.arms, name])
        if features is not None and setup.features is None:
            raise InputError("This session was started without features, so an arm cannot bring any.")
        wider = replace(
            setup, arms=names, features=setup.features and setup.features.with_arm(names[-1], features)
        )
        past = [*live.record.histories, _unseen(setup, live.time)]
        self._regroup(wider, past, lambda task: live.agent.widen(task, live.mind))
        self._available, self._live.news = np.append(self._available, True), live.news

    @_locked
    def remove_arm(self, name: object) -> None:
        """Let an arm leave for good, with its observations. To keep those, only make it unavailable.

        Raises:
            InputError: If fewer arms would be left than are pulled in a step.
        """
        live, gone = self._live, self._position(name)
        narrower = replace(self._setup, arms=self.arms[:gone] + self.arms[gone + 1 :])
        past = [history for arm, history in enumerate(live.record.histories) if arm != gone]
        self._regroup(narrower, past, lambda task: live.agent.narrow(task, live.mind, gone))
        self._available = np.delete(self._available, gone)
        self._live.news = live.news.without(gone)

    @_locked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the session to a file, whole or not at all.

        Raises:
            InputError: If the file is no session, or has changed since this one loaded it or last saved it.
        """
        live = self._live
        snapshot, arrays = (
            (None, b"") if self.model.needs_scale else take_snapshot(live.mind, live.task.model)
        )
        seen = list(map(self._setup.rewards.signed, live.record.histories))
        header = self._setup.header() | {
            "available": self._available.tolist(),
            "agent": describe_agent(self._agent),
            "step": live.time,
            "told": list(live.news.told.items()),
            "seen": list(live.news.seen.items()),
            "all_seen": live.task.seen,
            "starts": [int(each.arm_starts[0]) for each in seen] if self._setup.late_entry else None,
            "pacing": [self._pacing.side, self._pacing.leap],
            "behind": live.behind,
            "snapshot": snapshot,
        }
        pulls = [(history.times, history.outcomes, history.was_pulled) for history in seen]
        write_session(path, SavedSession(header, pulls, arrays), self._files)

    @classmethod
    def load(cls, path: str | os.PathLike[str], agent: Any = None, model: Model | None = None) -> Session:
        """Go on from a saved session.

        Args:
            path: A file that ``save`` wrote, in this version or an earlier one.
            agent: To change the agent, or to pass your own again: a file holds no code.
            model: Likewise.

        Raises:
            InputError: If the file is damaged, or needs your own agent or model.
        """
        session = cls.__new__(cls)
        session._lock, session._files = threading.RLock(), {}
        header, pulls, arrays = read_session(path, session._files)
        try:
            setup = Setup.from_header(dict(header), model)
            starts = [
                None if each is None else np.array([each])
                for each in header.get("starts") or [None] * len(setup.arms)
            ]
            past = [
                setup.rewards.signed(
                    History.of(times, outcomes, None if pulled.all() else pulled, True)._replace(starts=start)
                )
                for (times, outcomes, pulled), start in zip(pulls, starts, strict=True)
            ]
            session._available = np.array(header["available"], bool)
            session._pacing = Pacing(setup.clock, *header.get("pacing", ()))
            news, step = News(dict(header["told"]), dict(header.get("seen", ()))), header["step"]
            saved_agent = from_format_1(header["agent"]) if header["format_version"] == 1 else header["agent"]
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(path) from error
        session._agent = learning_agent(rebuild_agent(saved_agent, path) if agent is None else agent)
        # A program of the same name may have been edited, so its posteriors are learnt again.
        is_same = describe_agent(session._agent) == saved_agent and is_saved_as(
            setup.rewards.model, header["model"]
        )
        task = setup.task(header.get("all_seen", False))
        mind = restore_mind(header.get("snapshot"), arrays, session._agent, task) if is_same else None
        session._start(setup, past, step, mind, task.seen)
        session._live.news, session._live.behind = (
            news,
            session._live.behind if mind is None else header["behind"],
        )
        return session

    def __repr__(self) -> str:
        return f"<Session of {self._agent.name} at time {self.time}, arms {listing(self.arms)}>"

    def _start(
        self, setup: Setup, past: Sequence[History], time: int, mind: Mind | None = None, seen: bool = False
    ) -> None:
        """Until the model has a scale, the arms are pulled in turn."""
        task, agent = setup.task(seen or (mind is None and _were_all_seen(past, time))), self._agent
        if task.model.needs_scale:
            agent.check(task)
            agent, mind = InTurn(), None
        self._live = LiveAgent(agent, task, past, time, mind)
        self._setup, self._live.max_wait = setup, setup.max_wait
        self._positions = {name: position for position, name in enumerate(setup.arms)}

    def _regroup(
        self, setup: Setup, past: Sequence[History], mind_for: Callable[[Task], Mind], time: int | None = None
    ) -> None:
        """Start again from time 0 with what is costly to learn, and catch up at the next choice."""
        live, task = self._live, setup.task(self._live.task.seen or _were_all_seen(past, self._live.time))
        live.agent.check(task)
        with jax.enable_x64(True):
            mind = mind_for(task)._replace(fits=live.mind.fits, unconverged=live.mind.unconverged)
            self._start(setup, past, live.time if time is None else time, mind, task.seen)
            self._live.start_over(mind)

    def _report(self, arm: object, outcome: float | None, time: Moment | None, is_pull: bool) -> None:
        live, position = self._live, self._position(arm)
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
                f"Arm {self.arms[position]!r} already has a result at time {self._setup.clock.moment(step)}. "
                "Give the time of this one, or skip() to end a step that had fewer pulls."
            )
        known = live.news_at(position, step)
        if is_pull and position in known.seen and outcome is not None:
            if outcome != known.seen[position] and self.model.emission == "state":
                raise InputError(
                    f"Arm {self.arms[position]!r} was seen in another state in this step. A pull shows the "
                    "state before its effect, so tell NaN, and observe the new state in the next step."
                )
            outcome = None if outcome == known.seen[position] else outcome
        if step < live.time:
            (known.told if is_pull else known.seen)[position] = outcome  # type: ignore[assignment]
            live.add_late(position, step, known)
            return
        if time is not None:
            self._pacing.moved(live.time, step, side)
            self._move_to(step)
        if not is_pull:
            self._live.add_seen(position, outcome)  # type: ignore[arg-type]
            return
        self._live.news.told[position] = outcome
        if len(self._live.news.told) >= self._setup.pulls:
            self._move_to(step + 1)

    def _step_at(self, time: Moment, suits: Callable[[int], bool]) -> tuple[int, int | None]:
        candidates = self._pacing.steps_at(time)
        return next((each for each in candidates[:-1] if suits(each[0])), candidates[-1])

    def _move_to(self, step: int) -> None:
        live = self._live
        all_seen = 2 * len(live.news.seen) > len(self.arms) and step > live.time
        if (
            self._pacing.leap
            and step > live.time > self._pacing.leap[1]
            and (live.news.told or live.news.seen)
        ):
            self._pacing.leap = None
        live.move_to(step)
        if all_seen and not live.task.seen and live.task.rules.all_earn:
            # A pull is worth less as a look if the arm will be seen anyway.
            live.task = replace(live.task, seen=True)
        if live.agent is not self._agent and not live.news.told and show_a_scale(rewards := self.log.shown):
            news = self._live.news
            self._start(
                self._setup.with_model(with_scale(self.model, rewards)), live.record.histories, live.time
            )
            self._live.news = news

    def _come_back(self) -> None:
        """Undo a leap. What was reported at its end is withdrawn, and named so that it can be told again."""
        assert self._pacing.leap is not None
        self._live.move_to(self._live.time + 1)
        live, (start, end), log = self._live, self._pacing.leap, self.log
        names = np.repeat(log.arms, np.diff(log.starts))
        if dropped := [
            f"{name}: {reward:g}"
            for name, reward in zip(names[log.times >= end], log.rewards[log.times >= end], strict=True)
        ]:
            warnings.warn(
                f"The session came back from the time {self._setup.clock.moment(end)}, which looks mistaken. "
                f"Tell its results again with their true time: {', '.join(dropped)}.",
                stacklevel=4,
            )
        past = [history.head(int(history.times.searchsorted(end))) for history in live.record.histories]
        self._regroup(
            self._setup, past, live.agent.init, max(start, *(each.end * bool(each.size) for each in past))
        )
        self._pacing.leap = None

    def _position(self, arm: object) -> int:
        if (position := self._positions.get(str(arm))) is None:
            raise InputError(f"There is no arm {arm!r}. The arms: {listing(self.arms)}.")
        return position

    def _mask(self, arms: Iterable[object]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.arms), bool)
        mask[[self._position(arm) for arm in ([arms] if isinstance(arms, str) else arms)]] = True
        return mask


def _unseen(setup: Setup, time: int) -> History:
    """The history of an arm that is first known at this time."""
    empty = EMPTY._replace(outcomes=np.zeros(0, setup.rewards.model.outcome_type))
    return empty._replace(starts=np.array([time])) if setup.late_entry else empty


def _were_all_seen(past: Sequence[History], time: int) -> bool:
    """Whether most arms were seen at rest in the last step."""
    return 2 * sum(
        each.end == time and each.pulled is not None and not each.pulled[-1:].all() for each in past
    ) > len(past)
