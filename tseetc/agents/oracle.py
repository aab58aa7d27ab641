"""The agent that knows the parameters, though not the hidden states."""

from dataclasses import dataclass

from tseetc.agents.base import Mind, Task
from tseetc.agents.beliefs import BeliefAgent, Plan, policy_for
from tseetc.errors import InputError
from tseetc.planning.base import Planner, Policy
from tseetc.planning.names import as_planner


@dataclass(frozen=True)
class Oracle(BeliefAgent):
    """Follow the policy for the true arms from the first step.

    Attributes:
        planner: What finds the policy.
        policy: One to follow in its place, such as that of ``solve``.
    """

    planner: str | Planner = "auto"
    policy: Policy | None = None

    needs_truth = True

    def init(self, task: Task) -> Mind:
        if task.truth is None:
            raise InputError("The oracle needs the true arms, so it can act only in a simulation.")
        policy = policy_for(self.planner, task, task.truth) if self.policy is None else self.policy
        return Mind(Plan(task.truth, policy), task.truth.initial)

    def check(self, task: Task) -> None:
        if self.policy is None and task.truth is not None:
            as_planner(self.planner).suited_to(task.arms, task.truth.initial.shape[-1], task.pulls)
            as_planner(self.planner).check_rules(task.rules)
