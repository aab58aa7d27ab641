"""Thompson Sampling with Episodic Explore-Then-Commit: Algorithm 2 of Jiang et al. (ICML 2023).

Lines 4, 8 and 9 keep beliefs under an earlier draw while exploring. Only the printed Algorithm 1 reads those,
so the backend ``slides`` keeps its own. Line 22 is ``BeliefAgent.observe``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tseetc.agents.base import Mind, Task
from tseetc.agents.beliefs import BeliefAgent, Beliefs, Plan, policy_for
from tseetc.agents.exploration import Schedule
from tseetc.agents.refiltering import refiltered_beliefs
from tseetc.agents.sampling import SamplingAgent
from tseetc.errors import InputError, require_count
from tseetc.model.history import History


@dataclass(frozen=True)
class TSEETC(SamplingAgent, BeliefAgent):
    """In each episode: explore, learn from all exploration so far, draw arms, and commit to their policy.

    Attributes:
        explore: The steps of exploration in each episode, tau1. By default 7 pulls an arm, capped at T1.
        first_episode: The length of the first episode, T1. By default ``ceil((sqrt(horizon) + 1) / 2)``.

    Examples:
        >>> import tseetc
        >>> agents = [tseetc.TSEETC(explore=10), "random"]
        >>> results = tseetc.run("paper", agents, horizon=2000, runs=2, workers=1)
        >>> ours, chance = map(results.score, results.agents)
        >>> ours.regret < chance.regret
        True
    """

    explore: int | None = None
    first_episode: int | None = None

    def __post_init__(self) -> None:
        for name in ("explore", "first_episode"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), most=10**9)
        super().__post_init__()

    @staticmethod
    def act(
        plan: Plan,
        state: Beliefs,
        time: Int[Array, ""],
        noise: Float[Array, ""],
        bonus: Float[Array, " arms"],
    ) -> Float[Array, " arms"]:
        short_rests = plan.arms.transition_when_pulled is not None
        exploring = -plan.schedule.turns(time, len(state), short_rests)  # Line 6
        exploiting = plan.policy.scores(state, bonus)  # Line 20
        return jnp.where(time >= plan.schedule.start, exploring, exploiting)

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """End an exploration phase."""
        rngs = self.generators(task, time, mind)
        mind = self.learn(rngs, task, mind, self._explored(task, histories, time))  # Lines 11 to 13
        arms = self.draw(rngs, task, mind)  # Line 14
        beliefs = refiltered_beliefs(arms, histories, time)  # Lines 15 to 17
        policy = policy_for(self.oracle, task, arms)  # Line 18
        phase = self._schedule(task).next_phase(time)  # Lines 2 and 3, for the next episode
        return mind._replace(
            plan=Plan(arms, policy, phase), state=beliefs, replan_at=int(phase.start + phase.length)
        )

    def check(self, task: Task) -> None:
        super().check(task)
        self._schedule(task)

    def foreseen(self, task: Task, horizon: int) -> Sequence[History]:
        if task.model.action_dependent:
            return super().foreseen(task, horizon)
        return self.evidence(self._schedule(task).foreseen(task, horizon))

    def _explored(self, task: Task, histories: Sequence[History], time: int) -> Sequence[History]:
        if task.model.action_dependent:
            # Pulls move such an arm, so one that was left out would be mistaken for a rest.
            return histories
        return [self._schedule(task).explored(history, time) for history in histories]

    def _schedule(self, task: Task) -> Schedule:
        if task.horizon is None and self.first_episode is None:
            raise InputError(
                "TSEETC takes the length of its first episode from the horizon, and there is none here. "
                "Set it, as in tseetc:first_episode=100, or use bayes-ucb."
            )
        return Schedule.of(task, self.first_episode, self.explore)
