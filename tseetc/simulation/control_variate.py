"""Each step's reward with a control variate, which takes the luck out.

A step counts as ``r(b, a) + E h(next b) - h(b)``, where b is the belief under the true parameters. The sum
has the mean of the rewards, up to the span of h, whatever h is. If h is close to the optimal relative value
and the agent is good, it has almost no variance.
"""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real
from numpy.typing import NDArray

from tseetc.agents.beliefs import Beliefs
from tseetc.compiling import in_float64
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.beliefs import advance, move, rested, weigh
from tseetc.model.objective import USUAL, Rules
from tseetc.planning.table import JointTable
from tseetc.simulation.loop import Trace

_BELIEFS_AT_ONCE = 16384
_CELLS = 2**16
_MOST_COMBINATIONS = 32


class Cells(NamedTuple):
    """A relative value that is constant on small boxes of beliefs, so that it is quick to read.

    Attributes:
        corner: The least belief in each state but the first, ``[arms, states - 1]``.
        density: Boxes per unit of belief, likewise.
        strides: What one box of each arm adds to a flat index.
        values: One axis for each entry of ``corner``.
    """

    corner: AnyArray
    density: AnyArray
    strides: AnyArray
    values: AnyArray

    @staticmethod
    @in_float64
    def of(value: JointTable, arms: Arm) -> "Cells | None":
        """Sample a value on the beliefs that a move of these stacked arms can give."""
        rows = np.concatenate([arms.transition, arms.after_pull], axis=1)[..., 1:]
        corner, width = rows.min(1), np.maximum(np.ptp(rows, axis=1), 1e-9)
        side = int(_CELLS ** (1 / max(corner.size, 2)))
        if side < 2 or not corner.size:
            return None
        shape = (side,) * corner.size
        boxes = np.indices(shape).reshape(corner.size, -1).T.reshape(-1, *corner.shape)
        tails = corner + (boxes + 0.5) * width / side
        centres = np.concatenate([1 - tails.sum(-1, keepdims=True), tails], axis=-1)
        strides = (side ** corner.shape[1]) ** np.arange(len(corner))[::-1]
        return Cells(
            corner, side / width, strides, np.asarray(_sample(value, centres), np.float32).reshape(shape)
        )

    def place(self, arm: AnyArray, belief: Float[Array, " states"]) -> Int[Array, ""]:
        """One arm's share of the flat index of a box."""
        side, index = len(self.values), jnp.zeros((), int)
        for axis in range(len(belief) - 1):
            box = ((belief[axis + 1] - self.corner[arm, axis]) * self.density[arm, axis]).astype(int)
            index = index * side + jnp.clip(box, 0, side - 1)
        return index * self.strides[arm]

    def at(self, index: AnyArray) -> Float[Array, ""]:
        return self.values.ravel().at[index].get(mode="promise_in_bounds").astype(float)


_sample = jax.jit(jax.vmap(JointTable.at, in_axes=(None, 0)))


@in_float64
def controlled_rewards(
    trace: Trace,
    arms: Arm,
    rewards: Sequence[float] | NDArray | None,
    value: Cells | None = None,
    rules: Rules = USUAL,
) -> NDArray[np.float64]:
    """The controlled reward of each step, given the true stacked arms. With no ``value``, h is 0.

    Where every arm is seen, beliefs would take out little luck, so it is the reward itself.
    """
    if rules.seen:
        return (trace.earning if rewards is None else np.take(rewards, trace.earning)).sum(1)
    (horizon, pulls), arm_count = trace.arms.shape, len(arms.initial)
    if not arms.is_finite or arms.emission.shape[-1] ** pulls > _MOST_COMBINATIONS or trace.arms[0, 0] < 0:
        value = None
    room = max(_BELIEFS_AT_ONCE // arm_count, 16)
    arms, mean_rewards, value = jax.device_put((arms, arms.mean_rewards(rewards), value))
    controlled, beliefs = np.empty(horizon), arms.initial
    for start in range(0, horizon, room):
        size = min(room, horizon - start)
        pulled, outcomes = (
            np.zeros((room, pulls), np.int64),
            np.full((room, arm_count), rested(trace.outcomes)),
        )
        pulled[:size] = trace.arms[start : start + room]
        np.put_along_axis(outcomes[:size], pulled[:size], trace.outcomes[start : start + room], axis=1)
        beliefs, found = _steps(
            arms, mean_rewards, value, beliefs, pulled, outcomes, size, np.bool_(rules.all_earn)
        )
        controlled[start : start + room] = np.asarray(found)[:size]
    return controlled


@jax.jit
def _steps(
    arms: Arm,
    mean_rewards: Float[Array, "arms states"],
    value: Cells | None,
    beliefs: Beliefs,
    choices: Int[Array, "room pulls"],
    outcomes: Real[Array, "room arms"],
    size: Int[Array, ""],
    all_earn: Bool[Array, ""],
) -> tuple[Beliefs, Float[Array, " room"]]:
    def step(time: Int[Array, ""], carried: tuple) -> tuple:
        beliefs, controlled = carried
        pulled = choices[time]
        expected = (beliefs * mean_rewards).sum(1)
        reward = jnp.where(all_earn, expected.sum(), expected[pulled].sum())
        if value is not None:
            reward += _expected_change(arms, value, beliefs, pulled)
        return jax.vmap(advance)(arms, beliefs, outcomes[time]), controlled.at[time].set(reward)

    return jax.lax.fori_loop(0, size, step, (beliefs, jnp.zeros(len(choices))))


def _expected_change(
    arms: Arm, value: Cells, beliefs: Beliefs, pulled: Int[Array, " pulls"]
) -> Float[Array, ""]:
    """``E h(next b) - h(b)``, over every combination of outcomes."""
    each = range(len(beliefs))
    now = sum(value.place(arm, beliefs[arm]) for arm in each)
    resting = sum(
        jnp.where((pulled == arm).any(), 0, value.place(arm, move(beliefs[arm], arms.transition[arm])))
        for arm in each
    )
    branches = []
    for arm in pulled:
        belief, emission, after_pull = beliefs[arm], arms.emission[arm], arms.after_pull[arm]
        branches.append([
            (chance, value.place(arm, move(weigh(belief, emission[:, outcome]), after_pull)))
            for outcome, chance in enumerate(move(belief, emission))
        ])  # fmt: skip
    expected = jnp.zeros(())
    for combination in product(*branches):
        chances, places = zip(*combination, strict=True)
        expected += prod(chances) * value.at(resting + sum(places))
    return expected - value.at(now)
