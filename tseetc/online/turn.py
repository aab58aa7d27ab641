"""One step of a session as one compiled call. Passing an array costs more than the step, so there are few."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Agent, Task
from tseetc.agents.choosing import decide
from tseetc.model.beliefs import rested

NOTHING = -1
"""In place of the time of a step to observe, when there is only a decision to make."""

OUTCOMES_START = 3
"""The news of a step is its time, the time to decide for, the key, each arm's outcome, and the mask."""

_LARGEST_PACKED = 4096  # A larger table is passed as it is, lest XLA copy it out at every step.


class _Slot(NamedTuple):
    """Where one array of a plan lies."""

    buffer: int
    start: int
    shape: tuple[int, ...]


def no_news(key: np.uint64, available: NDArray[np.bool_], outcome_type: type) -> NDArray[np.int64]:
    """The news of a step at which nothing was pulled, to be copied and filled in.

    Rewards go as their bits.
    """
    rests = np.full(len(available), rested(np.zeros(0, outcome_type))).view(np.int64)
    start = np.array([NOTHING, NOTHING, key.view(np.int64)])
    return np.concatenate([start, rests, available.astype(np.int64)])


def prepare_turn(agent: Agent, plan: Any, task: Task) -> tuple[Callable, list[jax.Array]]:
    """A function from (buffers, state, news) to the next state and arms, and the plan as those buffers.

    After the arms comes whether the agent is due to replan.
    """
    leaves, tree = jax.tree.flatten(plan)
    groups: dict[Any, list[NDArray]] = {}
    slots: list[_Slot] = []
    for leaf in map(np.asarray, leaves):
        name = leaf.dtype.str if leaf.size <= _LARGEST_PACKED else len(slots)
        group = groups.setdefault(name, [])
        slots.append(_Slot(list(groups).index(name), sum(part.size for part in group), leaf.shape))
        group.append(leaf.ravel())
    buffers = jax.device_put([np.concatenate(group) for group in groups.values()])
    return _compile(
        agent.act, agent.observe, agent.is_due, task.pulls, task.model.outcome_type, tree, tuple(slots)
    ), buffers


@cache
def _compile(
    act: Callable,
    observe: Callable,
    is_due: Callable,
    pulls: int,
    outcome_type: type,
    tree: Any,
    slots: tuple[_Slot, ...],
) -> Callable:
    def turn(buffers: list[jax.Array], state: Any, news: jax.Array) -> tuple[Any, jax.Array]:
        plan = tree.unflatten(
            buffers[buffer][start : start + prod(shape)].reshape(shape) for buffer, start, shape in slots
        )
        time, next_time, key = news[:OUTCOMES_START]
        outcomes, available = news[OUTCOMES_START:].reshape(2, -1)
        observed = observe(plan, state, time, outcomes.view(outcome_type))
        state = jax.tree.map(lambda old, new: jnp.where(time == NOTHING, old, new), state, observed)
        arms = decide(act, plan, state, key.astype(np.uint64), next_time, available > 0, pulls)
        return state, jnp.append(arms, is_due(plan, state))

    return jax.jit(turn)
