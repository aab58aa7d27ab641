"""The Bellman operator of several arms. They move independently, so it acts on one axis at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.planning.kernels import Kernel, Process

Values = NDArray[np.float64]
"""A number for each joint row, flat, with the first arm's row varying slowest."""

Move = Callable[[Values], Values]
"""Acts on one arm's axis of ``[rows, others]`` and leaves it last, so that the next arm's comes first."""

_DENSE_ROWS = 100  # Up to here, a dense product is faster than a sparse one.
_QUICK_TOLERANCE = 1e-3
_QUICK_STEPS = 64


class JointProcess:
    """Arms side by side, of which ``pulls`` are pulled at each step.

    Attributes:
        rule: The action to take in each joint row. Where there is none, the best is taken.
        steps: How often the operator has been applied.
    """

    def __init__(self, arms: Sequence[Process], pulls: int, rule: NDArray[np.intp] | None = None) -> None:
        self.arms, self.pulls, self.rule, self.steps = arms, pulls, rule, 0
        self.shape = tuple(len(arm.reward) for arm in arms)
        self._products = [(_product(arm.pull), _product(arm.rest)) for arm in arms]
        self._rewards = _action_rewards(pull_sets(len(arms), pulls), [arm[2:] for arm in arms])

    def zeros(self) -> Values:
        return np.zeros(prod(self.shape))

    def expected(self, values: Values) -> Iterator[Values]:
        """The mean of ``values`` one step on, under each action."""
        self.steps += 1
        return self._spread(values, self._products)

    def q_values(self, values: Values) -> Iterator[Values]:
        """Each action's reward, plus the mean of ``values`` after it."""
        for expected, reward in zip(self.expected(values), self._rewards, strict=True):
            yield np.add(expected, reward, out=expected)

    def added(self, values: Values) -> Values:
        """What one Bellman step adds to ``values``."""
        return take(self.q_values(values), self.rule) - values

    def best_actions(self, values: Values) -> NDArray[np.intp]:
        """The action that a Bellman step takes in each row."""
        return np.stack(list(self.q_values(values)), -1).argmax(-1) if self.rule is None else self.rule

    def reachable_maximum(self, values: Values) -> Values:
        """The largest of ``values`` among the rows that each row can ever lead to."""
        moves = [(partial(_maximum, arm.pull), partial(_maximum, arm.rest)) for arm in self.arms]
        while True:
            self.steps += 4
            raised = np.maximum(values, take(self._spread(values, moves), self.rule))
            if np.array_equal(raised, values, equal_nan=True):
                return values
            values = raised

    def _spread(
        self, values: Values, moves: Sequence[tuple[Move, Move]], arm: int = 0, pulled: int = 0
    ) -> Iterator[Values]:
        """Apply each arm's move for a pull or a rest, action by action. Those that begin alike share work."""
        if arm == len(moves):
            yield values.ravel()
            return
        leading = values.reshape(self.shape[arm], -1)
        pull, rest = moves[arm]
        if pulled < self.pulls:
            yield from self._spread(pull(leading), moves, arm + 1, pulled + 1)
        if len(moves) - arm > self.pulls - pulled:
            yield from self._spread(rest(leading), moves, arm + 1, pulled)


@cache
def pull_sets(arm_count: int, pulls: int) -> NDArray[np.bool_]:
    """The actions, ``[actions, arms]``: which arms each one pulls."""
    arms = range(arm_count)
    return np.array([[arm in chosen for arm in arms] for chosen in combinations(arms, pulls)])


def take(each_action: Iterable[Values], rule: NDArray[np.intp] | None) -> Values:
    """Row by row, the entry of the rule's action or, with no rule, the largest. It reuses the first array."""
    actions = iter(each_action)
    taken = next(actions)
    for action, values in enumerate(actions, 1):
        if rule is None:
            np.maximum(taken, values, out=taken)
        else:
            np.copyto(taken, values, where=rule == action)
    return taken


def resample(values: Values, shape: Sequence[int], kernels: Sequence[Kernel]) -> Values:
    """Interpolate values onto other grids. Each arm's kernel leads from the new points to the old."""
    for rows, kernel in zip(shape, kernels, strict=True):
        values = _product(kernel, rows)(values.reshape(rows, -1))
    return values.ravel()


class Lookahead(NamedTuple):
    """The relative value after each action, ``[joint rows, actions]``, and an upper bound on the gain."""

    later: NDArray[np.float64]
    upper: float


def quick_lookahead(arms: Process, actions: NDArray[np.bool_]) -> Lookahead:
    """A short value iteration on stacked arms.

    Their grids are so small that the number of calls to NumPy is the cost, so one product serves all actions.
    """
    pull, rest = arms.pull.dense().mT, arms.rest.dense().mT
    matrices = list(np.where(actions.T[..., None, None], pull[:, None], rest[:, None]))
    rewards, rows = (
        _action_rewards(actions, zip(arms.reward, arms.idle_reward + 0 * arms.reward, strict=True)),
        arms.reward.shape[1],
    )
    values = rewards.max(0)
    for step in range(1, _QUICK_STEPS + 1):
        later = values[None]
        for matrix in matrices:
            later = later.reshape(len(later), rows, -1).mT @ matrix
        later = later.reshape(rewards.shape)
        values, before = np.maximum.reduce(later + rewards), values
        if step % 4 == 0 and (added := values - before).max() - added.min() <= _QUICK_TOLERANCE:
            break
    return Lookahead(later.T - later[0, 0], float((values - before).max()))


def _action_rewards(actions: NDArray[np.bool_], rewards: Iterable[tuple]) -> NDArray[np.float64]:
    total = np.zeros((len(actions), 1))
    for pulled, (reward, idle) in zip(actions.T, rewards, strict=True):
        total = (total[:, :, None] + np.where(pulled[:, None, None], reward, idle)).reshape(len(actions), -1)
    return total


def _product(kernel: Kernel, columns: int | None = None) -> Move:
    if len(kernel.targets) <= _DENSE_ROWS:
        transposed = kernel.dense(columns).T.copy()
        return lambda values: values.T @ transposed
    matrix = kernel.sparse(columns)
    return lambda values: (matrix @ values).T


def _maximum(kernel: Kernel, values: Values) -> Values:
    """Like a product, but with the largest value that each row can lead to in place of their mean."""
    likeliest = np.take_along_axis(kernel.targets, kernel.chances.argmax(-1, keepdims=True), -1)
    targets = np.where(kernel.chances > 0, kernel.targets, likeliest)
    return reduce(np.maximum, (values[way] for way in targets.T)).T
