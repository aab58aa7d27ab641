"""The one simulation loop: the host goes from replanning to replanning, and the stretch between is compiled.

It plays one run. A run costs no more a step than a batch of them would, and cannot depend on its neighbours.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from tseetc.agents.base import Agent, Task
from tseetc.agents.choosing import MOST_PULLS_UNSORTED, decide
from tseetc.agents.plain import Plain
from tseetc.agents.randomness import Purpose, stream_key
from tseetc.agents.record import Record
from tseetc.compiling import in_float64, put
from tseetc.model.beliefs import blank, rested
from tseetc.model.history import History
from tseetc.simulation.worlds import World

_PULLS_A_STRETCH = 4096


class _Code(NamedTuple):
    """What an agent does in a step. It has ``see`` only where every arm is seen before the choice."""

    act: Callable
    observe: Callable
    is_due: Callable
    see: Callable | None
    pulls_nothing: bool


class Trace(NamedTuple):
    """One run, step by step.

    Attributes:
        arms: The arms pulled, ``[steps, pulls]``. They are -1 for an agent that pulls nothing.
        outcomes: What each showed, as the agent's model has it: a reward or its index.
        fits: The number of posterior updates.
        unconverged: How many of them the backend did not trust.
        of_all: Where all arms earn, the outcome of each, ``[steps, arms]``.
    """

    arms: NDArray[np.int64]
    outcomes: NDArray
    fits: int = 0
    unconverged: int = 0
    of_all: NDArray | None = None

    @property
    def earning(self) -> NDArray:
        """The outcomes that count."""
        return self.outcomes if self.of_all is None else self.of_all

    def histories(self, arm_count: int) -> Sequence[History]:
        """The pulls of each arm."""
        record = Record.empty(arm_count, self.outcomes.dtype.type)
        record.add_steps(0, self.arms, self.outcomes)
        return record.histories


@in_float64
def play(agent: Agent, task: Task, world: World, advance: Callable[[int], None] | None = None) -> Trace:
    """Let an agent act in a world for the task's horizon. ``advance`` is told of the steps as they pass."""
    if isinstance(agent, Plain) and not task.rules.all_earn:
        return _play_on_host(agent, task, world, advance)
    horizon = task.horizon or 0
    arms = np.empty((horizon, task.pulls), np.int64)
    outcomes: NDArray = np.empty_like(arms, task.model.outcome_type)
    of_all: NDArray = np.empty((horizon, task.arms * task.rules.all_earn), outcomes.dtype)
    room, sees_all = max(_PULLS_A_STRETCH // (task.pulls + of_all.shape[1]), 1), task.seen and agent.sees
    hidden, key = world.start(), jax.device_put(stream_key(task.seed, task.run, Purpose.ACTING))
    mind, record = agent.init(task), Record.empty(task.arms, task.model.outcome_type)
    code = _Code(agent.act, agent.observe, agent.is_due, agent.see if sees_all else None, agent.pulls_nothing)
    stretch = _compile_stretch(code, task.arms, task.pulls, room, task.rules.all_earn)
    time = recorded = window_end = due = 0
    while time < horizon:
        if time == window_end:
            window, window_end = world.window(time)
            window = jax.device_put(window)
        if due or time >= mind.replan_at:
            latest = slice(recorded, time)
            record.add_steps(recorded, arms[latest], (of_all if sees_all else outcomes)[latest], sees_all)
            mind, recorded = agent.replan(task, mind, record.histories, time), time
        end = min(max(mind.replan_at, time + 1), time + room, window_end, horizon)
        state, hidden, steps, stop = stretch(
            mind.plan, mind.state, window, hidden, key, np.array([time, end])
        )
        end, due = np.asarray(stop).tolist()
        steps, pulls = np.asarray(steps)[: end - time], task.pulls
        arms[time:end], outcomes[time:end], of_all[time:end] = (
            steps[:, :pulls],
            steps[:, pulls : 2 * pulls],
            steps[:, 2 * pulls :],
        )
        if advance:
            advance(end - time)
        mind, time = mind._replace(state=state), end
    return Trace(arms, outcomes, mind.fits, mind.unconverged, of_all if task.rules.all_earn else None)


def _play_on_host(agent: Plain, task: Task, world: World, advance: Callable[[int], None] | None) -> Trace:
    """The same run for an agent that cannot be compiled, without entering compiled code at every step."""
    player, rewards, horizon = agent.start(task), task.model.rewards, task.horizon or 0
    arms, outcomes, steps = [], [], world.on_host()
    for start in range(0, horizon, _PULLS_A_STRETCH):
        times = range(start, min(start + _PULLS_A_STRETCH, horizon))
        for time, step in zip(times, steps, strict=False):
            pulled = agent.ask(task, player, time)
            shown = step(pulled)
            for arm, outcome in sorted(zip(pulled, shown, strict=True)):
                player.observe(time, arm, rewards[outcome] if rewards else outcome)
            arms += pulled
            outcomes += shown
        if advance:
            advance(len(times))
    return Trace(np.reshape(arms, (horizon, task.pulls)), np.reshape(outcomes, (horizon, task.pulls)))


@cache
def _compile_stretch(code: _Code, arm_count: int, pulls: int, room: int, all_earn: bool) -> Callable:
    """The steps of a span, which are at most ``room``, as one compiled function.

    It stops early if the agent is due to replan, and says where it stopped and whether that is so.
    """
    nobody = np.zeros(arm_count, bool)

    def stretch(plan: Any, state: Any, world: World, hidden: Any, key: Any, span: Any) -> tuple:
        start, end = span

        def step(carried: tuple) -> tuple:
            state, hidden, steps, time, _ = carried
            if code.see:
                state = code.see(plan, state, world.step(hidden, time, nobody)[1])
            arms = decide(code.act, plan, state, key, time, jnp.ones(arm_count, bool), pulls)
            pulled = nobody if code.pulls_nothing else _mask(arms, arm_count)
            hidden, outcomes = world.step(hidden, time, pulled)
            told = jnp.where(
                pulled, jnp.full_like(outcomes, blank(outcomes)) if code.see else outcomes, rested(outcomes)
            )
            state = code.observe(plan, state, time, told)
            chosen = [0 * arms - 1, told[arms]] if code.pulls_nothing else [arms, outcomes[arms]]
            latest = jnp.concatenate(chosen + [outcomes] * all_earn).astype(steps.dtype)
            return state, hidden, put(steps, time - start, latest), time + 1, code.is_due(plan, state)

        shown = jax.eval_shape(world.step, hidden, start, nobody)[1]
        steps = jnp.zeros(
            (room, 2 * pulls + arm_count * all_earn), jnp.int32 if shown.dtype.kind == "i" else float
        )
        *carried, time, due = jax.lax.while_loop(
            lambda carried: (carried[3] < end) & ~carried[4], step, (state, hidden, steps, start, False)
        )
        return *carried, jnp.stack([time, due])

    return jax.jit(stretch)


def _mask(arms: jax.Array, arm_count: int) -> jax.Array:
    if len(arms) > MOST_PULLS_UNSORTED:
        return jnp.zeros(arm_count, bool).at[arms].set(True)
    return (jnp.arange(arm_count) == arms[:, None]).any(0)
