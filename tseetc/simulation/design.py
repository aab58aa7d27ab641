"""An experiment's checked settings: who plays what, for how long and how often. It loads no JAX."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, LimitError, require_count
from tseetc.model.settings import Model
from tseetc.problems.problem import Problem, RandomProblem, completed_for
from tseetc.simulation.fingerprint import fingerprint, has_user_code, plain

MAX_PULLS_A_RUN = 10**8
MAX_TOTAL_RUNS = 200_000
MAX_WORKERS = 512
_TIMES_A_SCALE = 100


@dataclass(frozen=True, eq=False)
class Design:
    """All of an experiment's settings but its agents. Several horizons make it a sweep.

    With ``minimize``, the problem and the model are already the negatives of the user's.
    """

    problem: Problem | RandomProblem
    model: Model
    horizons: tuple[int, ...]
    runs: int
    seed: int
    minimize: bool = False
    _origin: uuid.UUID = field(default_factory=uuid.uuid4)

    def __post_init__(self) -> None:
        require_count("runs", self.runs)
        require_count("seed", self.seed, least=0)
        if not self.horizons:
            raise InputError("The horizon must be a number of steps, or a list of at least one.")
        for horizon in self.horizons:
            require_count("horizon", horizon, most=MAX_PULLS_A_RUN // self.problem.pulls)
        if len(set(self.horizons)) < len(self.horizons):
            raise InputError(f"The horizons {list(self.horizons)} repeat a value. Give each once.")
        object.__setattr__(self, "horizons", tuple(sorted(map(int, self.horizons))))
        object.__setattr__(self, "runs", int(self.runs))
        object.__setattr__(self, "seed", int(self.seed))
        object.__setattr__(self, "model", completed_for(self.model, self.problem))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> tuple:
        """Equal settings do not make a user's code the same, so such a design equals only its own copies."""
        return self.world, self.horizons, self.runs, self.has_user_code and self._origin

    @cached_property
    def has_user_code(self) -> bool:
        """Whether every run involves a user's code, whatever its agent."""
        return self.model.program is not None or has_user_code([self.problem, self.model])

    @cached_property
    def world(self) -> str:
        """The fingerprint of what decides a run, apart from its agent, its horizon and its number."""
        return fingerprint([self.problem, self.model, self.seed, self.minimize])

    @property
    def swept(self) -> bool:
        return len(self.horizons) > 1

    @cached_property
    def times(self) -> NDArray[np.int64]:
        """The results' time axis: a sweep's horizons, or steps that look even on a linear and a log axis."""
        if self.swept:
            return np.array(self.horizons)
        (horizon,) = self.horizons
        even = np.linspace(0, horizon, _TIMES_A_SCALE + 1)[1:]
        spread = np.concatenate([even, np.geomspace(1, horizon, _TIMES_A_SCALE)])
        return np.unique(spread.round().clip(1)).astype(np.int64)

    def times_within(self, horizon: int) -> NDArray[np.int64]:
        """The part of the time axis that a run of this length fills."""
        return np.array([horizon]) if self.swept else self.times

    def check_size(self, agents: int) -> None:
        """Refuse more runs than results can hold."""
        if not agents:
            raise InputError("An experiment needs at least one agent, such as 'bayes-ucb'.")
        if (total := agents * self.runs * len(self.horizons)) > MAX_TOTAL_RUNS:
            raise LimitError(
                f"That is {total:,} runs over all agents and horizons; the limit is {MAX_TOTAL_RUNS:,}. "
                "Split them into experiments with different seeds."
            )

    def describe(self, agents: Mapping[str, Any]) -> dict[str, Any]:
        """The settings as plain values, to be saved with the results."""
        return {
            "problem": {
                **plain(self.problem),
                "rewards": self.problem.rewards and list(self.problem.rewards),
            },
            "model": plain(self.model),
            "horizons": list(self.horizons),
            "runs": self.runs,
            "seed": self.seed,
            "agents": {name: plain(agent) for name, agent in agents.items()},
            "bayesian": isinstance(self.problem, RandomProblem),
            "minimize": self.minimize,
            "sweep": self.swept,
        }
