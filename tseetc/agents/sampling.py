"""What the Bayesian agents share: a posterior for each arm, or one for all, and draws from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.errors import InputError
from tseetc.inference.base import Backend
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.importance import Importance
from tseetc.inference.names import as_backend
from tseetc.inference.unseen import Narrowing
from tseetc.model.arm import Arm, stack_arms
from tseetc.model.filtering import compile_for_long_histories
from tseetc.model.forgetting import Fading
from tseetc.model.history import EMPTY, History
from tseetc.model.population import PARTIAL, checked_pooling
from tseetc.planning.base import Planner
from tseetc.planning.names import as_planner

# An agent fits hundreds of times, so these names stand for less effort than they do in a fit.
_LIGHT = {
    "smc": "particles=128,populations=1",
    "importance": "effective=60,bank=1024",
    "nuts": "warmup=200,draws_per_chain=400,retries=0,reuse=0.2",
    "gibbs": "warmup=200,draws_per_chain=400,retries=0,reuse=0.2",
}
_FOR_POPULATIONS = "nuts:chains=2,warmup=100,draws_per_chain=64,retries=2,target_accept=0.8"
_FOR_MANY_ARMS = Importance(effective=60, bank=1024)

_FEW_REWARDS = 8
_MANY_ARMS = 32

Generators = Mapping[int, np.random.Generator]


@dataclass(frozen=True)
class SamplingAgent(Agent):
    """An agent that draws arms from their posterior.

    Its memory is a tuple of posteriors: one for each arm or, under either kind of pooling, one for all.

    Attributes:
        backend: How the posterior is computed. A sampler's name stands for light settings. By default it is
            ``smc``, or ``importance`` for over 32 arms, or ``nuts`` under partial pooling.
        planner: The oracle.
        pool: True if all arms share their parameters, and ``partial`` if they come from one population.
    """

    backend: str | Backend[Any] | None = None
    planner: str | Planner = "auto"
    pool: bool | str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.pool, bool | None) or self.pool == PARTIAL):
            raise InputError(f"pool must be true, false or partial, not {self.pool!r}.")
        _ = self.inference, self.oracle

    @cached_property
    def inference(self) -> Backend[Any]:
        """The backend for a few arms, as an object."""
        return (
            _light(self.backend or "smc")
            if isinstance(self.backend, str | None)
            else as_backend(self.backend)
        )

    @cached_property
    def oracle(self) -> Planner:
        """The planner as an object."""
        return as_planner(self.planner)

    def pooling(self, task: Task) -> bool | str:
        """False, True or ``partial``."""
        return checked_pooling(self.pool, task.model, task.features is not None)

    def backend_for(self, task: Task) -> Backend[Any]:
        """The backend, spared the rewards that an arm has not shown where there are many."""
        if self.pooling(task) == PARTIAL:
            return as_backend(_FOR_POPULATIONS) if self.backend in (None, "auto", "nuts") else self.inference
        if self._weighs_a_bank(task):
            return _FOR_MANY_ARMS
        has_many = task.model.is_conjugate and len(task.model.reward_values) > _FEW_REWARDS
        return (
            Narrowing(self.inference) if has_many and isinstance(self.backend, str | None) else self.inference
        )

    def priors(self, task: Task) -> tuple[Any, ...]:
        """The memory before any data."""
        if (pooling := self.pooling(task)) == PARTIAL:
            return (Hierarchy.of(task.model, task.arms, task.features),)
        return (self.backend_for(task).init(task.model),) * (1 if pooling else task.arms)

    def init(self, task: Task) -> Mind:
        """Plan for a draw from the prior."""
        return self.replan(task, Mind(memory=self.priors(task)), [EMPTY] * task.arms, 0)

    def widen(self, task: Task, mind: Mind) -> Mind:
        fresh = self.init(task)
        memory = mind.memory + fresh.memory[len(mind.memory) :]
        if isinstance(memory[0], Hierarchy) and isinstance(fresh.memory[0], Hierarchy):
            memory = (memory[0]._replace(features=fresh.memory[0].features),)
        return self._remembering(fresh, memory)

    def narrow(self, task: Task, mind: Mind, arm: int) -> Mind:
        memory = mind.memory if self.pool is True else mind.memory[:arm] + mind.memory[arm + 1 :]
        is_partial = isinstance(mind.memory[0], Hierarchy)
        return self._remembering(self.init(task), (mind.memory[0].without(arm),) if is_partial else memory)

    def check(self, task: Task) -> None:
        self.oracle.suited_to(task.arms, task.model.states, task.pulls)
        self.oracle.check_rules(task.rules)
        if self.pooling(task) == PARTIAL and not self.backend_for(task).can_share:
            raise self.inference.cannot_share()
        self.priors(task)  # refuses a model that the backend does not know
        # Foreseeing many arms' data is costly, and most backends take any amount.
        if task.horizon and type(self.inference).check_reach is not Backend.check_reach:
            for history in self.foreseen(task, task.horizon):
                self.inference.check_reach(task.model, history)

    def rehearse(self, task: Task) -> None:
        if task.model.is_finite and self.pooling(task) != PARTIAL:
            compile_for_long_histories(task.model.prior.typical[1].pick(slice(128)))

    def foreseen(self, task: Task, horizon: int) -> Sequence[History]:
        """The times of the most that a posterior may have to take: a pull at every step, or every other."""
        histories = []
        for stride in (1, 2):
            times = np.arange(0, horizon, stride)
            pooled = min(task.pulls * stride, task.arms) if self.pool else 1
            histories.append(History.pool([History(times, np.zeros_like(times))] * pooled))
        return histories

    def generators(self, task: Task, time: int, mind: Mind) -> Generators:
        """One for each posterior, so that a new arm changes nothing for the others."""
        return {group: task.rng(time, group) for group in range(len(mind.memory))}

    def evidence(self, histories: Sequence[History]) -> Sequence[History]:
        """The data of each posterior, unless the arms are partly pooled."""
        return [History.pool(histories)] if self.pool is True else histories

    def learn(self, rngs: Generators, task: Task, mind: Mind, histories: Sequence[History]) -> Mind:
        """Update those of these posteriors that have data."""
        if self.pooling(task) != PARTIAL:
            seen = self.evidence(histories)
            return self.refit(rngs, task, mind, {group: seen[group] for group in rngs if seen[group].size})
        if not any(history.size for history in histories):
            return mind
        joint = self.backend_for(task).share(rngs[0], mind.memory[0], histories, strict=False)
        unconverged = mind.unconverged + bool(joint.diagnostics.problems)
        return mind._replace(memory=(joint,), fits=mind.fits + 1, unconverged=unconverged)

    def refit(self, rngs: Generators, task: Task, mind: Mind, evidence: Mapping[int, Any]) -> Mind:
        """Update posteriors on their ``History`` or ``Fading``, again with more effort if need be."""
        backend, posteriors, unconverged = self.backend_for(task), list(mind.memory), mind.unconverged
        groups, seed = list(evidence), task.seed << 32 | task.run
        for start in range(0, len(groups), backend.batch):
            some = groups[start : start + backend.batch]
            given = [rngs[at] for at in some], [posteriors[at] for at in some], [evidence[at] for at in some]
            if fades := isinstance(evidence[some[0]], Fading):
                updated = list(map(backend.forget, *given, strict=True))
            else:
                updated = backend.update_many(*given, seed)
            for group, posterior in zip(some, updated, strict=True):
                if not backend.converged(posterior):
                    posterior = backend.renew(
                        rngs[group], posterior, evidence[group].history if fades else evidence[group]
                    )
                    unconverged += not backend.converged(posterior)
                posteriors[group] = posterior
        return mind._replace(memory=tuple(posteriors), fits=mind.fits + len(groups), unconverged=unconverged)

    def sample(self, rngs: Generators, task: Task, mind: Mind, draws: int) -> Arm:
        """Draws ``[rows, draws]``, a row for each of these posteriors or, under partial pooling, each arm."""
        if self.pooling(task) == PARTIAL:
            return mind.memory[0].sample(rngs[0], draws)
        backend = self.backend_for(task)
        return stack_arms([backend.sample(rng, mind.memory[group], draws) for group, rng in rngs.items()])

    def draw(self, rngs: Generators, task: Task, mind: Mind) -> Arm:
        """One draw of every arm, stacked."""
        drawn = self.sample(rngs, task, mind, 1)
        return drawn.pick((np.arange(task.arms) % len(drawn.initial), 0))

    def _weighs_a_bank(self, task: Task) -> bool:
        """Whether the arms are many enough to share draws from the prior."""
        is_many = self.backend is None and task.arms > _MANY_ARMS and not self.pool
        return is_many and Importance.suits(task.model, EMPTY)

    def _remembering(self, fresh: Mind, memory: tuple[Any, ...]) -> Mind:
        """The number of arms may have changed the backend, whose posteriors are then of another kind."""
        is_alike = len(memory) == len(fresh.memory) and type(memory[0]) is type(fresh.memory[0])
        return fresh._replace(memory=memory) if is_alike else fresh


def _light(backend: str) -> Backend[Any]:
    name, _, settings = backend.partition(":")
    light = _LIGHT.get(name.strip().lower())
    return as_backend(f"{name}:{light},{settings}" if light else backend)
