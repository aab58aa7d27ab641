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
from tseetc.errors import InputError
from tseetc.model.arm import AnyArray
from tseetc.model.beliefs import rested

NOTHING = -1
"""In place of the time of a step to observe, when there is only a decision to make."""

OUTCOMES_START = 3
"""The news of a step is its time, the time to decide for and the key. Then come three rows with an entry for
each arm: what its pull showed, what it showed before the choice, and whether it is available."""

_LARGEST_PACKED = 4096  # A larger table is passed as it is, lest XLA copy it out at every step.


class Packing(NamedTuple):
    """Where the arrays of a pytree lie in a few flat buffers.

    Attributes:
        slots: For each array: its buffer, its start there, its shape and its type.
    """

    tree: Any
    slots: tuple[tuple[int, int, tuple[int, ...], np.dtype], ...]

    @staticmethod
    def of(value: Any) -> Packing:
        """Small arrays share a buffer with the others of their width."""
        (leaves, tree), sizes, slots = jax.tree.flatten(value), dict[Any, int](), list[Any]()
        for leaf in map(np.asarray, leaves):
            kind = "wide" if leaf.dtype in (np.float64, np.int64) else leaf.dtype.str
            name = kind if leaf.size <= _LARGEST_PACKED else len(slots)
            start = sizes.setdefault(name, 0)
            slots.append((list(sizes).index(name), start, leaf.shape, leaf.dtype))
            sizes[name] += leaf.size
        return Packing(tree, tuple(slots))

    def pack(self, value: Any, xp: Any = np) -> list[AnyArray]:
        groups: dict[int, list[AnyArray]] = {}
        for leaf, (buffer, _, _, kind) in zip(self.tree.flatten_up_to(value), self.slots, strict=True):
            if not np.can_cast(given := xp.asarray(leaf).dtype, kind, "same_kind"):
                raise InputError(
                    f"The agent's step turns an array of {kind} into {given}. Start it as {given}."
                )
            flat = xp.asarray(leaf, kind).ravel()
            groups.setdefault(buffer, []).append(flat.view(np.int64) if kind == np.float64 else flat)
        return [xp.concatenate(group) if len(group) > 1 else group[0] for group in groups.values()]

    def unpack(self, buffers: list[AnyArray]) -> Any:
        return self.tree.unflatten(
            buffers[buffer][start : start + prod(shape)].view(kind).reshape(shape)
            for buffer, start, shape, kind in self.slots
        )


def no_news(key: np.uint64, available: NDArray[np.bool_], outcome_type: type) -> NDArray[np.int64]:
    """The news of a step at which nothing was pulled, to be copied and filled in.

    Rewards go as their bits.
    """
    rests = np.full(2 * len(available), rested(np.zeros(0, outcome_type))).view(np.int64)
    return np.concatenate(
        [np.array([NOTHING, NOTHING, key.view(np.int64)]), rests, available.astype(np.int64)]
    )


def compiled_turn(
    agent: Agent, task: Task, plan: Packing, state: Packing, sees: bool, observes: bool
) -> Callable:
    """A function from the packed plan, the packed state and the news to the next state and the next arms.

    After the arms comes whether the agent is due to replan. Unless it ``observes``, it only decides.
    """
    code = agent.act, agent.observe if observes else None, agent.see if sees else Agent.see, agent.is_due
    return _compile(code, task.pulls, task.model.outcome_type, plan, state)


@cache
def _compile(code: tuple, pulls: int, outcome_type: type, plans: Packing, states: Packing) -> Callable:
    act, observe, see, is_due = code

    def turn(packed_plan: list, packed_state: list, news: jax.Array) -> tuple[list | None, jax.Array]:
        plan, state = plans.unpack(packed_plan), states.unpack(packed_state)
        time, next_time, key = news[:OUTCOMES_START]
        outcomes, seen, available = news[OUTCOMES_START:].reshape(3, -1)
        acting = see(plan, state, seen.view(outcome_type))
        if observe:
            observed = observe(plan, acting, time, outcomes.view(outcome_type))
            state, acting = (
                jax.tree.map(lambda old, new: jnp.where(time == NOTHING, old, new), before, observed)
                for before in (state, acting)
            )
        arms = decide(act, plan, acting, key.astype(np.uint64), next_time, available > 0, pulls)
        return states.pack(state, jnp) if observe else None, jnp.append(arms, is_due(plan, state))

    return jax.jit(turn)
