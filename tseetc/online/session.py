"""Ask which arm to pull and tell what it paid, inside a user's own program."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tseetc.agents.bayes_ucb import BayesUCB
from tseetc.agents.predictive_score import Score
from tseetc.errors import InputError, require_count
from tseetc.io.clock import MAX_STEPS, Moment
from tseetc.io.features import read_features
from tseetc.io.log import Log, arm_names, listing
from tseetc.io.session_file import Digests, read_session, write_session
from tseetc.model.observations import histories, model_for
from tseetc.model.population import checked_pooling
from tseetc.model.scale import show_a_scale
from tseetc.model.settings import Model
from tseetc.online.live import LiveAgent, learning_agent
from tseetc.online.pacing import wall_clock
from tseetc.online.rewards import Rewards
from tseetc.online.saving import as_saved, from_saved
from tseetc.online.setup import Setup
from tseetc.online.timeline import Timeline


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
        agent = learning_agent(agent, checked_pooling(pool, model, features is not None))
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
        self._available = np.ones(len(names), bool)
        self._timeline = Timeline(setup, agent)
        self._timeline.begin(seen, time)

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
        return self._timeline.log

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
            self._timeline.seek(time)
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
        self._timeline.report(arm, self._setup.rewards.outcome(reward, measurement), time, True)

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
        self._timeline.report(arm, self._setup.rewards.outcome(reward, measurement), time, False)

    @_locked
    def skip(self, steps: int = 1) -> None:
        """Let steps pass, starting with the current one, at a cost that does not depend on how many."""
        require_count("steps", steps, least=0, most=MAX_STEPS - self._live.time)
        self._timeline.move_to(self._live.time + int(steps))

    @_locked
    def add_arm(self, name: object, features: Mapping[str, Any] | None = None) -> None:
        """Add an available arm, of which nothing has been seen.

        Under partial pooling it starts from the population.

        Args:
            name: Its name.
            features: Its value in each column of the features. By default its row there, or else the average.
        """
        setup, names = self._setup, arm_names([*self.arms, name])
        if features is not None and setup.features is None:
            raise InputError("This session was started without features, so an arm cannot bring any.")
        wider = replace(
            setup, arms=names, features=setup.features and setup.features.with_arm(names[-1], features)
        )
        self._timeline.add_arm(wider)
        self._available = np.append(self._available, True)

    @_locked
    def remove_arm(self, name: object) -> None:
        """Let an arm leave for good, with its observations. To keep those, only make it unavailable.

        Raises:
            InputError: If fewer arms would be left than are pulled in a step.
        """
        gone = self._timeline.position(name)
        self._timeline.remove_arm(gone)
        self._available = np.delete(self._available, gone)

    @_locked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the session to a file, whole or not at all.

        Raises:
            InputError: If the file is no session, or has changed since this one loaded it or last saved it.
        """
        write_session(path, as_saved(self._timeline, self._available), self._files)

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
        saved = read_session(path, session._files)
        session._timeline, session._available = from_saved(saved, path, agent, model)
        return session

    def __repr__(self) -> str:
        return f"<Session of {self._timeline.agent.name} at time {self.time}, arms {listing(self.arms)}>"

    @property
    def _setup(self) -> Setup:
        return self._timeline.setup

    @property
    def _live(self) -> LiveAgent:
        return self._timeline.live

    def _mask(self, arms: Iterable[object]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.arms), bool)
        mask[[self._timeline.position(arm) for arm in ([arms] if isinstance(arms, str) else arms)]] = True
        return mask
