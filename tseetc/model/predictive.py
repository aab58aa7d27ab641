"""Simulating an arm: one step of it, and fresh outcomes at the times of a history."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Real
from numpy.typing import NDArray

from tseetc.compiling import in_float64, padded, padded_size
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.blocks import Blocks, encode
from tseetc.model.history import History
from tseetc.model.likelihood import forward


def choose(weights: AnyArray, uniform: AnyArray) -> AnyArray:
    """Turn uniform numbers into indices with the relative weights ``[..., options]``, in NumPy or JAX."""
    running = [weights[..., 0]]
    for option in range(1, weights.shape[-1]):
        running.append(running[-1] + weights[..., option])
    level = uniform * running[-1]
    return sum((total <= level for total in running[:-1]), (level < 0).astype(np.int32))


def next_state(arm: Arm, state: Any, pulled: AnyArray, uniform: AnyArray) -> AnyArray:
    """One simulated move. ``state`` indexes the rows of the transitions, through any leading axes."""
    rows = arm.transition[state]
    if arm.transition_when_pulled is not None:
        rows = rows.__array_namespace__().where(pulled[..., None], arm.after_pull[state], rows)
    return choose(rows, uniform)


class Schedule(NamedTuple):
    """When a history looks at an arm, padded: the gap before each step, the pulls, and each row's step."""

    gaps: Blocks
    pulled: AnyArray
    steps: AnyArray

    @staticmethod
    def of(history: History, states: int) -> Schedule:
        is_first, steps = history.rests >= 0, history.step_numbers
        blank = History(
            history.times[is_first],
            np.zeros(is_first.sum(), np.int64),
            steps[history.restarts],
            None,
            history.starts,
        )
        size = padded_size(history.size, least=128, growth=2)
        gaps = encode(blank, states, 1, merge=False)
        gaps = gaps._replace(
            sequence=padded(gaps.sequence[: 2 * blank.size : 2], size), sizes=gaps.sizes * [1, 1, 0]
        )
        return Schedule(gaps, padded(history.was_pulled[is_first], size), padded(steps, size))


def simulate(key: Array, arm: Arm, schedule: Schedule) -> Real[Array, " padded_rows"]:
    """One hidden path, and what it shows at each row of the schedule."""
    moves_key, emission_key = jax.random.split(key)
    blind = arm._replace(emission=jnp.ones_like(arm.transition[:, :1]))
    table, size = forward(blind, arm.initial, schedule.gaps).table, len(schedule.steps)

    def step(state: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        gap, pulled, uniforms = inputs
        state = choose(table[gap, state], uniforms[0])
        return next_state(arm, state, pulled, uniforms[1]), state

    uniforms = jax.random.uniform(moves_key, (size + 1, 2), arm.transition.dtype)
    start = choose(arm.initial, uniforms[0, 0])
    path = lax.scan(step, start, (schedule.gaps.sequence, schedule.pulled, uniforms[1:]))[1][schedule.steps]
    if arm.is_finite:
        return choose(arm.emission[path], jax.random.uniform(emission_key, (size,), arm.emission.dtype))
    return arm.emission.sample(emission_key, size)[jnp.arange(size), path]


@in_float64
def draw_outcomes(rng: np.random.Generator, arms: Arm, history: History) -> NDArray:
    """What each arm along a leading axis might have shown at a history's times: ``[arms, rows]``."""
    count, states = arms.initial.shape
    keys = rng.integers(2**32, size=(count, 2), dtype=np.uint32)
    outcomes = np.asarray(_simulate_each(keys, arms, Schedule.of(history, states)))[:, : history.size]
    return outcomes.astype(np.int64) if arms.is_finite else outcomes


@jax.jit
def _simulate_each(keys: Array, arms: Arm, schedule: Schedule) -> Array:
    def one(each: tuple[Array, Arm]) -> Array:
        outcomes = simulate(*each, schedule)
        return outcomes.astype(jnp.int8) if arms.is_finite else outcomes

    return lax.map(one, (keys, arms))
