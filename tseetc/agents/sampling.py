"""What the Bayesian agents share: a posterior for each arm, or one for all, and draws from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.errors import InputError
from tseetc.inference.base import Backend
from tseetc.inference.names import as_backend
from tseetc.inference.unseen import Narrowing
from tseetc.model.arm import Arm, stack_arms
from tseetc.model.forgetting import Fading
from tseetc.model.history import History
from tseetc.planning.base import Planner
from tseetc.planning.names import as_planner

# An agent fits hundreds of times, so these names stand for less effort than they do in a fit.
_LIGHT = {
    "smc": "particles=128,populations=1",
    "nuts": "warmup=200,draws_per_chain=400,retries=0",
    "gibbs": "warmup=200,draws_per_chain=400,retries=0",
}

_FEW_REWARDS = 8

Generators = Sequence[np.random.Generator]


@dataclass(frozen=True)
class SamplingAgent(Agent):
    """An agent that draws arms from their posterior. Its memory is the tuple of posteriors.

    Attributes:
        backend: How the posterior is computed. A sampler's name stands for light settings.
        planner: The oracle.
        pool: Whether all arms share their parameters.
    """

    backend: str | Backend[Any] = "smc"
    planner: str | Planner = "auto"
    pool: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.pool, bool):
            raise InputError(f"pool must be true or false, not {self.pool!r}.")
        _ = self.inference, self.oracle

    @cached_property
    def inference(self) -> Backend[Any]:
        """The backend as an object."""
        name, _, settings = str(self.backend).partition(":")
        light = _LIGHT.get(name.strip().lower())
        return as_backend(f"{name}:{light},{settings}" if light else self.backend)

    def backend_for(self, task: Task) -> Backend[Any]:
        """The backend, spared the rewards that an arm has not shown where there are many."""
        has_many = task.model.is_conjugate and len(task.model.reward_values) > _FEW_REWARDS
        return Narrowing(self.inference) if has_many and isinstance(self.backend, str) else self.inference

    @cached_property
    def oracle(self) -> Planner:
        """The planner as an object."""
        return as_planner(self.planner)

    def init(self, task: Task) -> Mind:
        """Plan for a draw from the prior."""
        priors = (self.backend_for(task).init(task.model),) * (1 if self.pool else task.arms)
        return self.replan(task, Mind(memory=priors), [History.of()] * task.arms, 0)

    def widen(self, task: Task, mind: Mind) -> Mind:
        fresh = self.init(task)
        return fresh._replace(memory=mind.memory + fresh.memory[len(mind.memory) :])

    def narrow(self, task: Task, mind: Mind, arm: int) -> Mind:
        memory = mind.memory if self.pool else mind.memory[:arm] + mind.memory[arm + 1 :]
        return self.init(task)._replace(memory=memory)

    def check(self, task: Task) -> None:
        self.oracle.suited_to(task.arms, task.model.states, task.pulls)
        self.inference.init(task.model)  # refuses a model that it does not know
        # Foreseeing many arms' data is costly, and most backends take any amount.
        if task.horizon and type(self.inference).check_reach is not Backend.check_reach:
            for history in self.foreseen(task, task.horizon):
                self.inference.check_reach(task.model, history)

    def foreseen(self, task: Task, horizon: int) -> Sequence[History]:
        """The times of the most that a posterior may have to take: a pull at every step, or every other."""
        histories = []
        for stride in (1, 2):
            times = np.arange(0, horizon, stride)
            pooled = min(task.pulls * stride, task.arms) if self.pool else 1
            histories.append(History.pool([History(times, np.zeros_like(times))] * pooled))
        return histories

    def generators(self, task: Task, time: int) -> Generators:
        """One for each posterior, so that a new arm changes nothing for the others."""
        return [task.rng(time, arm) for arm in range(1 if self.pool else task.arms)]

    def evidence(self, histories: Sequence[History]) -> Sequence[History]:
        """The data of each posterior."""
        return [History.pool(histories)] if self.pool else histories

    def learn(self, rngs: Generators, task: Task, mind: Mind, histories: Sequence[History]) -> Mind:
        """Update each posterior that has data."""
        seen = {group: history for group, history in enumerate(self.evidence(histories)) if history.size}
        return self.refit(rngs, task, mind, seen)

    def refit(
        self,
        rngs: Generators | Mapping[int, np.random.Generator],
        task: Task,
        mind: Mind,
        evidence: Mapping[int, History | Fading],
    ) -> Mind:
        """Update these posteriors, again with more effort if need be, and count the fits."""
        backend, posteriors, unconverged = self.backend_for(task), list(mind.memory), mind.unconverged
        for group, seen in evidence.items():
            rng, posterior = rngs[group], posteriors[group]
            if isinstance(seen, Fading):
                posterior, history = backend.forget(rng, posterior, seen), seen.history
            else:
                posterior, history = backend.update(rng, posterior, seen), seen
            if not backend.converged(posterior):
                posterior = backend.renew(rng, posterior, history)
                unconverged += not backend.converged(posterior)
            posteriors[group] = posterior
        return mind._replace(
            memory=tuple(posteriors), fits=mind.fits + len(evidence), unconverged=unconverged
        )

    def draw(self, rngs: Generators, task: Task, mind: Mind) -> Arm:
        """Stacked arms from the posteriors."""
        backend, pairs = self.backend_for(task), zip(rngs, mind.memory, strict=True)
        return self.for_all_arms(task, [backend.sample(rng, each, 1).pick(0) for rng, each in pairs])

    def for_all_arms(self, task: Task, drawn: list[Arm]) -> Arm:
        """Stack one arm from each posterior, giving a pooled one to all."""
        return stack_arms(drawn * task.arms if self.pool else drawn)
