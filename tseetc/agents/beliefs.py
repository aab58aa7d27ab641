"""Acting as if some arms were the true ones: filter their beliefs, and follow a planner's policy for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int, Real

from tseetc.agents.base import Agent, Mind, Task
from tseetc.agents.refiltering import refiltered_beliefs
from tseetc.model.arm import Arm
from tseetc.model.beliefs import advance, likelihood, weigh
from tseetc.model.history import History
from tseetc.planning.base import Planner, Policy
from tseetc.planning.names import as_planner
from tseetc.planning.signals import as_table

Beliefs = Float[Array, "arms states"]


class Plan(NamedTuple):
    """Stacked arms, the policy for them, and the agent's own schedule if it has one."""

    arms: Arm
    policy: Policy
    schedule: Any = ()


class BeliefAgent(Agent):
    """An agent whose plan is a ``Plan`` and whose state is the beliefs under its arms."""

    @staticmethod
    def act(
        plan: Plan,
        state: Beliefs,
        time: Int[Array, ""],
        noise: Float[Array, ""],
        bonus: Float[Array, " arms"],
    ) -> Float[Array, " arms"]:
        return plan.policy.scores(state, bonus)

    @staticmethod
    def observe(plan: Plan, state: Beliefs, time: Int[Array, ""], outcomes: Real[Array, " arms"]) -> Beliefs:
        """Updates (4) and (5)."""
        return jax.vmap(advance)(plan.arms, state, outcomes)

    @staticmethod
    def see(plan: Plan, state: Beliefs, outcomes: Real[Array, " arms"]) -> Beliefs:
        return weigh(state, jax.vmap(likelihood)(plan.arms, outcomes))

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        return mind._replace(state=refiltered_beliefs(mind.plan.arms, histories, time))


def policy_for(planner: str | Planner, task: Task, arms: Arm) -> Policy:
    """The planner's policy for one set of stacked arms."""
    return as_planner(planner).plan_under(task.rules, *as_table(arms, task.model.rewards), task.pulls)
