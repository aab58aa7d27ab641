"""What an agent is. The simulator and a live session drive it through the same methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tseetc.agents.randomness import Purpose, generator
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.history import History
from tseetc.model.objective import Rules
from tseetc.model.settings import Model

NEVER = 2**62
"""The time of a replanning that does not come."""


@dataclass(frozen=True, eq=False)
class Task:
    """All that an agent is told before it starts.

    Attributes:
        model: The size of an arm, its rewards and its prior.
        arms: The number of arms, N on the slides.
        pulls: How many are pulled at each step.
        horizon: The number of steps, T on the slides, where it is known.
        seed: With ``run``, the source of all the agent's random numbers.
        truth: The true arms, stacked. Only an agent that ``needs_truth`` is given them.
        objective: ``pulled`` if only pulled arms earn, and ``all`` if every arm does.
        seen: Whether every arm is seen at each step before the choice, pulled or not.
        features: What is known of each arm beforehand, as numbers ``[arms, columns]``.
    """

    model: Model
    arms: int
    pulls: int = 1
    horizon: int | None = None
    seed: int = 0
    run: int = 0
    truth: Arm | None = None
    objective: str = "pulled"
    seen: bool = False
    features: AnyArray = None

    @property
    def rules(self) -> Rules:
        return Rules(self.objective, self.seen)

    def rng(self, time: int, *place: int) -> np.random.Generator:
        """The generator for replanning at this time; ``place`` tells apart several, such as one an arm."""
        return generator(self.seed, self.run, Purpose.REPLANNING, time, *place)


class Mind(NamedTuple):
    """All that an agent holds during one run.

    Attributes:
        plan: Arrays, in any pytree, that are fixed between replannings: settings, drawn arms, a policy.
        state: Arrays that each step changes: beliefs, counts.
        replan_at: The time before whose step ``replan`` is next called.
        memory: Anything else, kept on the host: for the built-in agents, a tuple of posteriors.
        fits: The number of posterior updates so far.
        unconverged: How many of them the backend did not trust.
    """

    plan: Any = ()
    state: Any = ()
    replan_at: int = NEVER
    memory: Any = ()
    fits: int = 0
    unconverged: int = 0


class Agent(ABC):
    """A rule for choosing arms. It holds only settings, and has two speeds.

    ``act`` and ``observe`` run at every step, compiled, for one run. They are static, so that one compilation
    serves all settings, and must not sort or write to an array of indices. The other methods run on the host,
    in float64, and may do anything but change the shapes of the plan and the state.

    Examples:
        >>> import tseetc
        >>> import numpy as np
        >>> from tseetc.agents.base import Mind
        >>> class First(tseetc.Agent):
        ...     def init(self, task):
        ...         return Mind(plan=-np.arange(task.arms))
        ...     @staticmethod
        ...     def act(plan, state, time, noise, bonus):
        ...         return plan
        >>> tseetc.Session(tseetc.Model(rewards=[0, 1]), ["a", "b"], agent=First()).ask()
        'a'
    """

    needs_truth = False
    pulls_nothing = False

    @property
    def name(self) -> str:
        """What tables and messages call it."""
        return type(self).__name__.lower()

    @abstractmethod
    def init(self, task: Task) -> Mind:
        """The mind at time 0."""

    @staticmethod
    @abstractmethod
    def act(plan: Any, state: Any, time: AnyArray, noise: AnyArray, bonus: AnyArray) -> AnyArray:
        """A score for each arm. The highest available are pulled, and ties are broken at random.

        ``noise`` is one number, uniform in [0, 1). ``bonus`` is for a planner's policy, which weighs arms
        jointly: tiny and random for each arm, and minus infinity for one that is not available.
        """

    @staticmethod
    def observe(plan: Any, state: Any, time: AnyArray, outcomes: AnyArray) -> Any:
        """The state after a step. Each arm's outcome indexes the rewards, or is ``RESTED``.

        Under a distribution it is the reward itself, or NaN for a rest. An agent that has ``see`` is also
        told of a pull that showed nothing new, as ``BLANK`` or infinity.
        """
        return state

    @staticmethod
    def see(plan: Any, state: Any, outcomes: AnyArray) -> Any:
        """The state once some arms have been seen without a pull, before this step's ``act``. No time passes.

        The others have the outcome of a rest. An agent without this method learns only from its pulls.
        """
        return state

    @property
    def sees(self) -> bool:
        """Whether it has ``see``."""
        return self.see is not Agent.see

    @staticmethod
    def is_due(plan: Any, state: Any) -> AnyArray:
        """Whether to ``replan`` before the next step, though ``replan_at`` has not come. Compiled."""
        return np.False_

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Think, given each arm's pulls before ``time``. A session may get here after ``replan_at``."""
        return mind

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Bring the state up to ``time`` after steps were skipped, or observed out of order."""
        return mind

    def widen(self, task: Task, mind: Mind) -> Mind:
        """A mind at time 0 for a task with more arms, which keeps what is costly to learn again."""
        return self.init(task)

    def narrow(self, task: Task, mind: Mind, arm: int) -> Mind:
        """The same for a task that has lost the arm at this position."""
        return self.init(task)

    def rehearse(self, task: Task) -> None:  # noqa: B027
        """Compile now what a long run will need later, so that a live caller is not held then."""

    def check(self, task: Task) -> None:  # noqa: B027
        """Raise ``InputError`` or ``LimitError`` now if the task would fail later."""
