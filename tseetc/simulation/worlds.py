"""What an agent plays against: hidden chains, or a table of recorded outcomes."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import getitem
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from tseetc.agents.base import NEVER
from tseetc.agents.randomness import Purpose, generator, stream_key, uniforms
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.emission import Emission
from tseetc.model.predictive import choose, next_state
from tseetc.problems.problem import Problem, RandomProblem

HostStep = Callable[[list[int]], list[int]]
"""One step: from the arms pulled to what they show."""

_ROWS_AT_ONCE = 2048
_DRAWS_A_WINDOW = 8192


class World(Protocol):
    """A pytree of arrays that answers pulls."""

    def start(self) -> Any:
        """What is hidden from the agent at time 0."""

    def window(self, time: int) -> tuple["World", int]:
        """The world that answers from ``time`` on, and the time at which to ask for the next."""

    def step(self, hidden: Any, time: AnyArray, pulled: AnyArray) -> tuple[Any, AnyArray]:
        """What is hidden next, and the outcome that each arm shows if ``pulled``."""

    def on_host(self) -> Iterator[HostStep]:
        """The same steps from time 0, for an agent in plain Python. Each must be called once, in turn."""


class Recording(NamedTuple):
    """Outcomes that were recorded for every arm at every step: ``[steps, arms]``."""

    outcomes: AnyArray

    def start(self) -> tuple[()]:
        return ()

    def window(self, time: int) -> tuple["Recording", int]:
        return self, NEVER

    def step(self, hidden: tuple[()], time: AnyArray, pulled: AnyArray) -> tuple[Any, AnyArray]:
        return hidden, self.outcomes[time]

    def on_host(self) -> Iterator[HostStep]:
        return (partial(lambda row, pulled: row[pulled].tolist(), row) for row in self.outcomes)


class HiddenChains(NamedTuple):
    """The true arms of one run, in NumPy or in compiled code.

    Every arm uses its random numbers at every step, pulled or not, so all agents face the same hidden paths
    unless pulls move the arms.

    Attributes:
        values: What the agent is shown for each column of an emission matrix, if not its index.
        shown: What each state of each distribution would pay, over one window: ``[arms, steps, states]``.
    """

    arms: Arm
    moves_key: AnyArray
    emissions_key: AnyArray
    values: AnyArray = None
    shown: AnyArray = None

    @staticmethod
    def of(arms: Arm, seed: int, run: int, values: AnyArray = None) -> HiddenChains:
        moves, emissions = (stream_key(seed, run, purpose) for purpose in (Purpose.MOVES, Purpose.EMISSIONS))
        return HiddenChains(arms, moves, emissions, values)

    def start(self) -> AnyArray:
        initial = self.arms.initial
        return choose(initial, uniforms(self.moves_key, np.zeros(1, np.int64), len(initial)))

    def window(self, time: int) -> tuple["HiddenChains", int]:
        """A distribution is sampled in bulk, since JAX's generator costs more than a whole step."""
        if self.arms.is_finite:
            return self, NEVER
        steps = max(_DRAWS_A_WINDOW // len(self.arms.initial), 1)
        with jax.enable_x64(True):
            shown = _sample_window(self.arms.emission, self.emissions_key, time // steps, steps)
        return self._replace(shown=np.asarray(shown)), (time // steps + 1) * steps

    def step(self, states: AnyArray, time: AnyArray, pulled: AnyArray) -> tuple[AnyArray, AnyArray]:
        rows = np.arange(len(states)), states
        moved = next_state(self.arms, rows, pulled, uniforms(self.moves_key, time + 1, len(states)))
        return moved, self._outcomes(rows, time)

    def on_host(self) -> Iterator[HostStep]:
        """What would follow from every state is drawn in bulk, so that a step only looks things up."""
        states, time, end = self.start().tolist(), 0, 0

        def step(shows: list, after_rest: list, after_pull: list, pulled: list[int]) -> list[int]:
            shown, moves = [], after_rest.copy()
            for arm in pulled:
                shown.append(shows[arm][states[arm]])
                moves[arm] = after_pull[arm]
            states[:] = map(getitem, moves, states, strict=True)
            return shown

        # The arms lie last here, as random numbers come, and then change places with the states.
        rows = np.arange(len(states)), np.arange(self.arms.initial.shape[1])[:, None]
        while True:
            if time == end:
                world, end = self.window(time)
            times = np.arange(time, min(time + max(_ROWS_AT_ONCE // len(states), 1), end))[:, None, None]
            moving = uniforms(self.moves_key, times + 1, len(states))
            moves = (next_state(self.arms, rows, np.array(pulled), moving) for pulled in (False, True))
            tables = (table.mT.tolist() for table in (world._outcomes(rows, times), *moves))
            yield from (partial(step, *each) for each in zip(*tables, strict=True))
            time += len(times)

    def _outcomes(self, rows: tuple[AnyArray, AnyArray], time: AnyArray) -> AnyArray:
        if self.shown is not None:
            return self.shown[rows[0], time % self.shown.shape[1], rows[1]]
        outcomes = choose(self.arms.emission[rows], uniforms(self.emissions_key, time, len(rows[0]))).astype(
            int
        )
        return outcomes if self.values is None else self.values[outcomes]


def true_arms(problem: Problem | RandomProblem, seed: int, run: int) -> Arm:
    """The stacked arms that every agent faces in this run."""
    return problem.draw(generator(seed, run, Purpose.PROBLEM))


@partial(jax.jit, static_argnames="steps")
def _sample_window(emissions: Emission, key: AnyArray, window: int, steps: int) -> jax.Array:
    keys = jax.random.split(jax.random.fold_in(jax.random.key(key), window), len(emissions.entries))
    return jax.vmap(lambda emission, key: emission.sample(key, steps))(emissions, keys)
