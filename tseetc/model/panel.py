"""Many short histories side by side, filtered with the arms along the last axis, for their joint gradient.

Each step weighs every arm's belief by what it showed and then moves it. A run of rests takes a few steps, by
powers of the transition. Arms that are done stand still.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from numpy.typing import NDArray

from tseetc.compiling import at, padded_size, put
from tseetc.errors import LimitError
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.emission import log_likelihoods
from tseetc.model.history import History
from tseetc.model.likelihood import exponent_of, halvings, times

MAX_CELLS = 50_000_000
_STAND, _PULL, _FIRST_REST = range(3)
_MOST_PADDING = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Panel:
    """Some arms' histories.

    Attributes:
        arms: Which arms they are; None for all, in order.
        outcomes: The values that each step showed, ``[values, steps, arms]``, and NaN for none.
        copies: How often each was shown, where steps hold several observations.
        moves: ``[steps, arms]``. ``_FIRST_REST + k`` is ``2 ** k`` rests.
        length: The steps that are not padding.
    """

    arms: AnyArray
    outcomes: AnyArray
    copies: AnyArray
    moves: AnyArray
    length: AnyArray
    powers: int = field(metadata={"static": True})


class _Rows(NamedTuple):
    """Observations, with the arm of each, the rests before it (-1 for a repeat) and whether it was a pull."""

    arms: NDArray[np.intp]
    rests: NDArray[np.int64]
    outcomes: NDArray[np.float64]
    pulled: NDArray[np.bool_]


def panels(histories: Sequence[History], growing: bool = False) -> list[Panel]:
    """One panel or, where lengths differ widely, one for each range of lengths.

    Histories that are ``growing`` get few shapes, so that they are seldom compiled for again.
    """
    sizes = np.array([history.size for history in histories])
    bands = np.zeros(len(sizes))
    if sizes.max() > _MOST_PADDING * max(sizes.mean(), 64):
        bands = np.log(np.maximum(sizes / 16, 1)) // np.log(_MOST_PADDING)
    found = []
    for band in np.unique(bands):
        members = np.flatnonzero(bands == band)
        pooled = History.pool([histories[arm] for arm in members.tolist()])
        owners = np.arange(len(members)).repeat(sizes[members])
        rows = _Rows(owners, pooled.rests, pooled.outcomes.astype(float), pooled.was_pulled)
        found.append(_panel(rows, len(members), None if len(members) == len(sizes) else members, growing))
    return found


def counted_moves(histories: Sequence[History], states: int) -> tuple[NDArray[np.float64], list[History]]:
    """For arms that show their state: count the moves of those seen at every step, and shorten them.

    The counts are ``[rest or pull, state, next state, arms]``. They stand for all but a history's first row.
    """
    counts, left = np.zeros((2, states, states, len(histories))), list(histories)
    for arm, history in enumerate(histories):
        if history.size > 1 and history.outcomes.dtype.kind == "i" and not history.rests[1:].any():
            moves = history.was_pulled[:-1] * 1, history.outcomes[:-1], history.outcomes[1:]
            np.add.at(counts[..., arm], moves, 1)
            left[arm] = history.head(1)
    return counts, left


def log_likelihood(arms: Arm, panel: Panel) -> Float[Array, ""]:
    """Of all the panel's histories. The arms lie along the last axis, and it is differentiable in them."""
    if panel.arms is not None:
        arms = arms.map(lambda part: part[..., panel.arms])
    weights, log_factor = _weights(arms, panel)
    rests = [arms.transition]
    while len(rests) < panel.powers:
        square = times(rests[-1], rests[-1])
        rests.append(square / square.sum(1, keepdims=True))
    return log_factor + _forward_total(
        arms.initial, (arms.after_pull, *rests), weights, panel.moves, panel.length
    )


def _panel(rows: _Rows, count: int, members: NDArray | None, growing: bool) -> Panel:
    is_first = rows.rests >= 0
    arms, rests = rows.arms[is_first], rows.rests[is_first]

    def leading_steps(powers: int) -> NDArray[np.int64]:
        return (rests >> (powers - 1)) + np.bitwise_count(rests & ((1 << (powers - 1)) - 1))

    # Each power saves steps, and makes every step dearer.
    most = max(int(rests.max(initial=0)).bit_length(), 1)
    powers = min(
        range(1, most + 1, 1 + 2 * growing),
        key=lambda powers: np.bincount(arms, leading_steps(powers) + 1.0, count).max() * (powers + 4),
    )
    ends = np.cumsum(leading_steps(powers) + 1)
    places = ends - 1 - np.append(0, ends)[arms.searchsorted(arms)]
    length = int(places.max(initial=-1)) + 1
    shape = padded_size(length, 16, 2) if growing else max(length, 1), count
    if shape[0] * count > MAX_CELLS:
        raise LimitError(
            f"Partial pooling takes at most {MAX_CELLS:,} arms times steps. Use less of the log."
        )

    moves, before = np.full(shape, _STAND, np.int32), places.copy()
    moves[places, arms] = np.where(rows.pulled[is_first], _PULL, _FIRST_REST)
    for power in range(powers):
        left = rests >> power if power == powers - 1 else (rests >> power) & 1
        rows_of = np.arange(len(left)).repeat(left)
        moves[before[rows_of] - 1 - _ranks(rows_of), arms[rows_of]] = _FIRST_REST + power
        before -= left

    steps, values, copies = is_first.cumsum() - 1, rows.outcomes, None
    if not is_first.all():
        distinct, counts = np.unique(np.column_stack([steps, values]), axis=0, return_counts=True)
        steps, values = distinct[:, 0].astype(np.intp), distinct[:, 1]
        copies = np.zeros((_ranks(steps).max() + 1, *shape))
        copies[_ranks(steps), places[steps], arms[steps]] = counts
    outcomes = np.full((1, *shape) if copies is None else copies.shape, np.nan)
    outcomes[_ranks(steps), places[steps], arms[steps]] = values
    return Panel(members, outcomes, copies, moves, np.int32(length), powers)


def _ranks(groups: NDArray) -> NDArray[np.intp]:
    """Each entry's place among its equals, in an array that ascends."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def _weights(arms: Arm, panel: Panel) -> tuple[Float[Array, "steps states arms"], Float[Array, ""] | float]:
    """Each state's likelihood of each step, and the log of the factor that keeps them in range."""
    if arms.is_finite and panel.copies is None:
        weights = jnp.ones(())
        for outcome in range(arms.emission.shape[1]):
            weights = jnp.where(panel.outcomes[0, :, None] == outcome, arms.emission[:, outcome], weights)
        return weights, 0.0
    logs = jax.vmap(jax.vmap(log_likelihoods, -1, -1), (None, 0))(arms.emission, panel.outcomes)
    logs = logs[0] if panel.copies is None else (panel.copies[:, :, None] * logs).sum(0)
    peaks = lax.stop_gradient(reduce(jnp.maximum, jnp.unstack(logs, axis=1)))
    return jnp.exp(logs - peaks[:, None]), peaks.sum()


def _chosen(matrices: Sequence[Array], move: Array) -> Array:
    matrix = jnp.eye(len(matrices[0]))[..., None]
    for kind, each in enumerate(matrices, _PULL):
        matrix = jnp.where(move == kind, each, matrix)
    return matrix


def _forward(
    initial: Array, matrices: tuple, weights: Array, moves: Array, length: Array
) -> tuple[Array, tuple]:
    """The log likelihood, and what the reverse pass needs. Powers of two keep beliefs in range."""

    def step(index: Array, carry: tuple) -> tuple:
        belief, total, visited = carry
        exponent = exponent_of(sum(belief))
        moved = times((belief * at(weights, index))[None], _chosen(matrices, at(moves, index)))[0]
        return moved * halvings(exponent, belief.dtype), total + exponent, put(visited, index, belief)

    start = initial, jnp.zeros(initial.shape[1], int), jnp.zeros_like(weights)
    belief, exponents, visited = lax.fori_loop(0, length, step, start)
    total = jnp.log(sum(belief)).sum() + np.log(2) * exponents.sum()
    return total, (matrices, weights, moves, length, visited, sum(belief))


def _reverse(kept: tuple, scale: Array) -> tuple:
    matrices, weights, moves, length, visited, last = kept

    def step(done: Array, carry: tuple) -> tuple:
        future, of_matrices, of_weights = carry
        index = length - 1 - done
        before, weight, move = at(visited, index), at(weights, index), at(moves, index)
        future *= halvings(exponent_of(sum(before)), before.dtype)
        used = (before * weight)[:, None] * future
        of_matrices = tuple(
            each + jnp.where(move == kind, used, 0) for kind, each in enumerate(of_matrices, _PULL)
        )
        future = times(_chosen(matrices, move), future[:, None])[:, 0]
        return future * weight, of_matrices, put(of_weights, index, before * future)

    start = (
        jnp.broadcast_to(scale / last, visited.shape[1:]),
        *jax.tree.map(jnp.zeros_like, (matrices, weights)),
    )
    return *lax.fori_loop(0, length, step, start), None, None


@jax.custom_vjp
def _forward_total(initial: Array, matrices: tuple, weights: Array, moves: Array, length: Array) -> Array:
    return _forward(initial, matrices, weights, moves, length)[0]


_forward_total.defvjp(_forward, _reverse)
