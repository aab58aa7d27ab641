"""A problem as a Gymnasium environment. It needs the extra: ``pip install ".[gymnasium]"``."""

import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tseetc.errors import InputError, require_count
from tseetc.model.beliefs import RESTED
from tseetc.problems.catalogue import load_problem
from tseetc.problems.problem import Problem, RandomProblem
from tseetc.simulation.worlds import HiddenChains, true_arms

Observation = NDArray[Any]


class RestlessBanditEnv(gymnasium.Env[Observation, Any]):
    """Pull arms, and see only what they pay.

    An action is an arm's number or, with several pulls a step, an array of that many. An arm named twice is
    pulled once. An observation has an entry for each arm: 0 if it rested, or else 1 plus the index of its
    reward in ``rewards``. Where the arms pay from distributions it has two rows instead: 1 for each arm that
    was pulled, and what it paid. ``reset(seed=s)`` starts run 0 of an experiment with that seed, on the same
    arms and hidden paths, and each further ``reset()`` starts the next run. Under the objective ``all``
    the reward is that of every arm, and where all are seen, an observation shows each before the next choice.

    Args:
        problem: A built-in name, a file or an object.
        horizon: The number of steps after which an episode is truncated.
        pulls: In place of the problem's own number of pulls a step.
        render_mode: Gymnasium passes it. Nothing is rendered.
    """

    def __init__(
        self,
        problem: str | os.PathLike[str] | Problem | RandomProblem = "paper",
        horizon: int = 50_000,
        pulls: int | None = None,
        render_mode: None = None,
    ) -> None:
        require_count("horizon", horizon)
        self._problem, self.horizon = load_problem(problem, pulls), horizon
        self.rewards = None if self._problem.rewards is None else np.asarray(self._problem.rewards, float)
        arms, pulls = self._problem.arm_count, self._problem.pulls
        self.action_space = spaces.Discrete(arms) if pulls == 1 else spaces.MultiDiscrete([arms] * pulls)
        if self.rewards is None:
            self.observation_space = spaces.Box(-np.inf, np.inf, (2, arms), np.float64)
        else:
            self.observation_space = spaces.MultiDiscrete([len(self.rewards) + 1] * arms)
        self._seed: int | None = None
        self._time = horizon

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._seed is None:
            self._seed, self._run = int(self.np_random.integers(2**63)) if seed is None else seed, 0
        else:
            self._run += 1
        self._chains = HiddenChains.of(true_arms(self._problem, self._seed, self._run), self._seed, self._run)
        self._states, self._time, self._window_end = self._chains.start(), 0, 0
        nobody = np.zeros(self._problem.arm_count, bool)
        return self._observation(nobody, nobody * 0.0).astype(self.observation_space.dtype), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._time >= self.horizon:
            raise gymnasium.error.ResetNeeded("No episode is under way: call reset().")
        if not self.action_space.contains(action):
            raise InputError(f"The action {action!r} is not in {self.action_space}.")
        pulled = np.zeros(self._problem.arm_count, bool)
        pulled[np.ravel(action).astype(int)] = True
        self._states, outcomes = self._step(pulled)
        self._time += 1
        paid = (outcomes if self.rewards is None else self.rewards[outcomes])[
            pulled | self._problem.rules.all_earn
        ]
        return self._observation(pulled, outcomes), float(paid.sum()), False, self._time == self.horizon, {}

    def _observation(self, shown: NDArray[np.bool_], outcomes: NDArray) -> Observation:
        if self._problem.seen:
            shown, outcomes = shown | True, self._step(shown)[1]
        return (
            np.stack([shown, shown * outcomes])
            if self.rewards is None
            else np.where(shown, outcomes, RESTED) + 1
        )

    def _step(self, pulled: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
        if self._time == self._window_end:
            self._chains, self._window_end = self._chains.window(self._time)
        return self._chains.step(self._states, np.array([self._time]), pulled)


gymnasium.register("RestlessBandit-v0", f"{__name__}:RestlessBanditEnv")
