"""The built-in agents by name. Importing this loads none of them."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from tseetc import naming
from tseetc.agents.base import Agent
from tseetc.agents.plain import Plain

AGENTS = {
    "bayes-ucb": "tseetc.agents.bayes_ucb:BayesUCB",
    "thompson": "tseetc.agents.thompson:Thompson",
    "tseetc": "tseetc.agents.tseetc:TSEETC",
    "beta-ts": "tseetc.baselines.beta_thompson:BetaThompson",
    "discounted-ts": "tseetc.baselines.beta_thompson:DiscountedThompson",
    "stay": "tseetc.baselines.stay:Stay",
    "epsilon-greedy": "tseetc.baselines.epsilon_greedy:EpsilonGreedy",
    "sw-ucb": "tseetc.baselines.sliding_window_ucb:SlidingWindowUCB",
    "rucb": "tseetc.baselines.rucb:RUCB",
    "q-learning": "tseetc.baselines.q_learning:QLearning",
    "seeu": "tseetc.baselines.seeu:SEEU",
    "no-calls": "tseetc.baselines.outreach:NoCalls",
    "round-robin": "tseetc.baselines.outreach:RoundRobin",
    "whittle-draw": "tseetc.baselines.outreach:WhittleDraw",
    "oracle": "tseetc.agents.oracle:Oracle",
    "random": "tseetc.baselines.random:Random",
}

OUTREACH_BASELINES = "no-calls", "round-robin", "whittle-draw"


def usual_agents(objective: str) -> list[str]:
    """Those that an experiment compares by default. Most baselines know only what pulled arms pay."""
    if objective == "all":
        return ["bayes-ucb", *OUTREACH_BASELINES, "oracle", "random"]
    return [name for name in AGENTS if name not in OUTREACH_BASELINES]


def as_agent(agent: Any, pool: bool | str = False) -> Agent:
    """The agent that a name, such as ``tseetc:explore=20``, or an object stands for.

    ``pool`` turns on the setting of that name in an agent that has one.
    """
    built = naming.build(agent, AGENTS, "agent") if isinstance(agent, str) else agent
    if not isinstance(built, Agent):
        return Plain(built)
    if pool and is_dataclass(built) and any(field.name == "pool" for field in fields(built)):
        return replace(built, pool=pool)
    return built
