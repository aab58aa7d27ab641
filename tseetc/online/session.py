"""Ask which arm to pull and tell what it paid, inside a user's own program."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Mind, Task
from tseetc.agents.bayes_ucb import BayesUCB, Score
from tseetc.agents.in_turn import InTurn
from tseetc.errors import InputError, require_count
from tseetc.io.clock import MAX_STEPS, Clock, Moment, Step
from tseetc.io.log import Log, Origin, arm_names, listing
from tseetc.io.session_file import Digests, SavedSession, damaged, read_session, write_session
from tseetc.model.history import EMPTY, History
from tseetc.model.observations import histories, model_for
from tseetc.model.scale import show_a_scale, with_scale
from tseetc.model.settings import Model
from tseetc.online.agent_settings import describe_agent, from_format_1, rebuild_agent
from tseetc.online.live import LiveAgent, learning_agent
from tseetc.online.model_settings import model_settings, rebuild_model
from tseetc.online.rewards import Bins, Rewards
from tseetc.online.snapshot import restore_mind, take_snapshot


class Session:
    """A live bandit: ``ask`` for an arm, pull it, and ``tell`` the reward. For one thread at a time.

    Args:
        model: The hidden states and the prior. Without a log it must list the rewards, or have a
            distribution. A family without a scale takes it from the first results, and then freezes it.
        arms: The arms' names. By default, those of the log.
        log: Earlier observations, from ``read_log``. The session goes on from the step after its last.
        agent: A name such as ``bayes-ucb:pool=true``, or an agent.
        pulls: How many arms are pulled at each step.
        seed: The source of every random choice.
        horizon: The number of steps in all, for an agent such as TSEETC that plans by it.
        minimize: Whether lower is better. Results are told in your own sign; the agent sees their negatives.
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
    ) -> None:
        if not isinstance(model, Model | None) or not isinstance(log, Log | None):
            raise InputError("Start a session as Session(model, arms=[...]) or Session(log=read_log(path)).")
        if arms is None and not (log and log.arms):
            raise InputError("There are no arms to choose from. List them, as in arms=['a', 'b'] or --arms.")
        model = model or Model()
        if log and (model.is_finite or show_a_scale(log.rewards)):
            model = model_for(log, model)
        seen = histories(log, model) if log else {}
        names = arm_names(seen if arms is None else arms)
        listed = set(names)
        if left_out := [name for name in seen if name not in listed]:
            raise InputError(f"The log has arms that the list lacks: {listing(left_out)}. Add them to it.")
        self._files: Digests = {}
        self._agent, self._rewards = learning_agent(agent), Rewards.of(model, log, minimize)
        task = _checked_task(self._rewards.agents_model, len(names), pulls, horizon, seed)
        past = [self._rewards.signed(seen.get(name, EMPTY)) for name in names]
        self._set_up(self._start(task, past, log.end + 1 if log else 0), names, log.clock if log else Clock())

    def _start(self, task: Task, past: Sequence[History], time: int, mind: Mind | None = None) -> LiveAgent:
        """Until the model has a scale, the arms are pulled in turn."""
        if not task.model.needs_scale:
            return LiveAgent(self._agent, task, past, time, mind)
        self._agent.check(task)
        return LiveAgent(InTurn(), task, past, time)

    def _set_up(self, live: LiveAgent, names: tuple[str, ...], clock: Clock) -> None:
        self._live, self._names, self._clock = live, names, clock
        self._positions = {name: position for position, name in enumerate(names)}
        self._available = np.ones(len(names), bool)
        self._told: dict[int, float | None] = {}  # the results so far of a step with several pulls

    @property
    def model(self) -> Model:
        return self._rewards.model

    @property
    def arms(self) -> tuple[str, ...]:
        return self._names

    @property
    def time(self) -> int | float | date:
        """The time of the next pull: a count of steps or, after a log, a time in the log's own terms."""
        return self._clock.moment(self._live.time)

    @property
    def available(self) -> tuple[str, ...]:
        """The arms that ``ask`` may suggest. Assign a list to change them; the others go on moving."""
        return tuple(name for name, allowed in zip(self._names, self._available, strict=True) if allowed)

    @available.setter
    def available(self, arms: Iterable[object]) -> None:
        self._available = self._mask(arms)

    @property
    def unconverged(self) -> int:
        """How many of the agent's posterior updates did not converge."""
        return self._live.mind.unconverged

    @property
    def log(self) -> Log:
        """Everything observed in the steps that are over, for ``tseetc.fit``."""
        seen = list(map(self._rewards.signed, self._live.record.histories))
        arms = np.repeat(np.arange(len(seen)), [history.size for history in seen])
        times = np.concatenate([history.times for history in seen])
        rewards = self.model.rewards_of(np.concatenate([history.outcomes for history in seen]))
        about: dict[str, Any] = {
            "end": self._live.time - 1,
            "clock": self._clock,
            **self._rewards.describe_bins(),
            "repeats": True,
            "origin": Origin("the session"),
        }
        return Log.from_rows(self._names, arms, times, rewards, np.arange(len(times)), **about)

    def ask(self, available: Iterable[object] | None = None, *, time: Moment | None = None) -> Any:
        """The arm to pull now or, with several pulls a step, a list of them. Asking again gives the same.

        Args:
            available: The arms to choose from this once.
            time: Skip ahead to this time first.
        """
        live = self._live
        mask = self._available if available is None else self._mask(available)
        if np.count_nonzero(mask) < live.task.pulls:
            raise InputError(
                f"Cannot pull {live.task.pulls} a step with {np.count_nonzero(mask)} available. "
                "Make more arms available, or pull fewer."
            )
        if time is not None:
            if (step := self._clock.step_at(time)) < live.time:
                raise InputError(f"The time {time} is past: the next step is at {self.time}.")
            self._move_to(step)
        chosen = [self._names[arm] for arm in live.choose(mask)]
        return chosen if live.task.pulls > 1 else chosen[0]

    def explain(self) -> dict[str, Score] | None:
        """The parts of each arm's score now, in your own unit and sign.

        None unless the agent is bayes-ucb.
        """
        live, sign = self._live, -1 if self._rewards.minimize else 1
        if not isinstance(live.agent, BayesUCB):
            return None
        live.choose(self._available)  # brings the agent up to date
        parts = sign * np.array(live.agent.explain(live.mind)).T + 0.0
        return {name: Score(*row) for name, row in zip(self._names, parts.tolist(), strict=True)}

    def tell(
        self,
        arm: object,
        reward: float | None = None,
        time: Moment | None = None,
        *,
        measurement: float | None = None,
    ) -> None:
        """Report one pull, suggested or not. A step ends once it has ``pulls`` results.

        A report that is rejected changes nothing.

        Args:
            arm: The arm that was pulled.
            reward: One of the model's rewards, or a value that its distribution can pay. NaN says that the
                result was lost.
            time: When it was pulled, by default now. A later time skips ahead; an earlier is a late result.
            measurement: In place of a reward, a value for the bins of the session's log to turn into one.
        """
        live, position, outcome = self._live, self._position(arm), self._rewards.outcome(reward, measurement)
        step = live.time if time is None else self._clock.step_at(time)
        if (
            live.has_seen(position, step)
            if step < live.time
            else step == live.time and position in self._told
        ):
            raise InputError(
                f"Arm {self._names[position]!r} already has a result at time {self._clock.moment(step)}. "
                "Give the time of this one, or skip() to end a step that had fewer pulls."
            )
        if step >= live.time:
            self._move_to(step)
            self._told[position] = outcome
            if len(self._told) == live.task.pulls:
                self._move_to(step + 1)
        elif outcome is not None:
            live.add_late(position, step, outcome)

    def skip(self, steps: int = 1) -> None:
        """Let steps pass, starting with the current one, at a cost that does not depend on how many."""
        require_count("steps", steps, least=0, most=MAX_STEPS - self._live.time)
        self._move_to(self._live.time + int(steps))

    def add_arm(self, name: object) -> None:
        """Add an available arm, of which nothing has been seen."""
        names = arm_names([*self._names, name])
        available, told = np.append(self._available, True), self._told
        self._set_up(self._live.with_another_arm(), names, self._clock)
        self._available, self._told = available, told

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the session to a file, whole or not at all.

        It replaces only a session, and not one that has changed since this one loaded it or last saved it.
        """
        live = self._live
        snapshot, arrays = (
            (None, b"") if self.model.needs_scale else take_snapshot(live.mind, live.task.model)
        )
        header = {
            "model": model_settings(self.model),
            "arms": self._names,
            "available": self._available.tolist(),
            "agent": describe_agent(self._agent),
            "pulls": live.task.pulls,
            "seed": live.task.seed,
            "horizon": live.task.horizon,
            "step": live.time,
            "clock": asdict(self._clock),
            **self._rewards.describe_bins(),
            "minimize": self._rewards.minimize,
            "told": list(self._told.items()),
            "behind": live.behind,
            "snapshot": snapshot,
        }
        pulls = [self._rewards.signed(history)[:2] for history in live.record.histories]
        write_session(path, SavedSession(header, pulls, arrays), self._files)

    @classmethod
    def load(cls, path: str | os.PathLike[str], agent: Any = None, model: Model | None = None) -> "Session":
        """Go on from a saved session.

        Give ``agent`` or ``model`` to change it, or if it is one of your own.
        """
        session = cls.__new__(cls)
        session._files = {}
        header, pulls, arrays = read_session(path, session._files)
        try:
            names, clock = arm_names(header["arms"]), header["clock"]
            clock = Clock(**clock | {"step": Step(**clock["step"])})
            model = rebuild_model(header["model"], model)
            bins = header["bins"] and Bins(
                header["bins"], header.get("bin_values") or range(len(header["bins"]) + 1)
            )
            rewards = session._rewards = Rewards(model, bins, header.get("minimize", False))
            task = _checked_task(
                rewards.agents_model, len(names), header["pulls"], header["horizon"], header["seed"]
            )
            past = [
                rewards.signed(History.of(*arm, repeats=True)) for _, arm in zip(names, pulls, strict=True)
            ]
            available, told = np.array(header["available"], bool), dict(header["told"])
            saved_agent, step = header["agent"], header["step"]
            if header["format_version"] == 1:
                saved_agent = from_format_1(saved_agent)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(path) from error
        session._agent = learning_agent(rebuild_agent(saved_agent, path) if agent is None else agent)
        # A program of the same name may have been edited, so its posteriors are learnt again.
        is_same = describe_agent(session._agent) == saved_agent and _is_saved_as(model, header["model"])
        mind = restore_mind(header.get("snapshot"), arrays, session._agent, task) if is_same else None
        live = session._start(task, past, step, mind)
        if mind is not None:
            live.behind = header["behind"]
        session._set_up(live, names, clock)
        session._available, session._told = available, told
        return session

    def __repr__(self) -> str:
        return f"<Session of {self._agent.name} at time {self.time}, arms {listing(self._names)}>"

    def _move_to(self, step: int) -> None:
        if self._told and step > self._live.time:
            self._live.finish_step({arm: seen for arm, seen in self._told.items() if seen is not None})
            self._told = {}
            if self._live.agent is not self._agent:
                self._take_scale()
        self._live.skip_to(step)

    def _take_scale(self) -> None:
        """Freeze the model's scale once the first results show it, and hand them to the agent."""
        live, rewards = self._live, self.log.rewards
        if show_a_scale(rewards):
            self._rewards = replace(self._rewards, model=with_scale(self.model, rewards))
            task = replace(live.task, model=self._rewards.agents_model)
            self._live = self._start(task, live.record.histories, live.time)

    def _position(self, arm: object) -> int:
        if (position := self._positions.get(str(arm))) is None:
            raise InputError(f"There is no arm {arm!r}. The arms: {listing(self._names)}.")
        return position

    def _mask(self, arms: Iterable[object]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self._names), bool)
        mask[[self._position(arm) for arm in ([arms] if isinstance(arms, str) else arms)]] = True
        return mask


def _is_saved_as(model: Model, settings: dict[str, Any]) -> bool:
    return not (model.program or settings.get("program")) and model == rebuild_model(settings)


def _checked_task(model: Model, arms: int, pulls: int, horizon: int | None, seed: int) -> Task:
    require_count("pulls", pulls)
    require_count("seed", seed, least=0)
    if horizon is not None:
        require_count("horizon", horizon)
    if pulls > arms:
        raise InputError(f"Cannot pull {pulls} arms a step: there are only {arms}.")
    return Task(model, arms, int(pulls), horizon and int(horizon), int(seed))
