"""The same pass over blocks in logarithms, for arms with zeros in their transitions.

A state that cannot be entered again may fall behind the others by more than floating point can hold, and
still be the right one in the end. This costs about five times as much as ``likelihood``.
"""

from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from tseetc.compiling import add, apart, at, put
from tseetc.model.arm import Arm
from tseetc.model.blocks import Blocks
from tseetc.model.emission import safe_log
from tseetc.model.symbols import first_symbols, log_weights


def forward(arm: Arm, log_belief: Float[Array, "states *values"], blocks: Blocks) -> tuple[Array, Array]:
    """The log likelihood of the blocks, and the log of the belief after them."""
    last = _multiply_out(*_logs(arm, blocks), log_belief, None, blocks._replace(alphabet=None))[1]
    return _log_sum(last), last - _log_sum(last)


def block_log_likelihood(arm: Arm, blocks: Blocks) -> Float[Array, ""]:
    """The log likelihood of one arm, differentiable in the parameters that are not 0."""
    return _log_likelihood(*_logs(arm, blocks), safe_log(arm.initial), blocks._replace(alphabet=None))


def messages(arm: Arm, blocks: Blocks) -> tuple[Array, Array, Array, Array]:
    """As ``likelihood.messages``."""
    table, weights = _logs(arm, blocks)
    _, _, visited, futures = _both_ways(table, weights, safe_log(arm.initial), blocks._replace(alphabet=None))
    predicted = visited[1::2]
    shown = (
        jax.nn.logsumexp(table, 2)[blocks.sequence[1::2]]
        if weights is None
        else weights[blocks.letters[1::2]]
    )
    scores = jax.nn.logsumexp(predicted + shown, 1) - jax.nn.logsumexp(predicted, 1)
    first, second, third = (jax.nn.softmax(predicted + logs, 1) for logs in (0, shown, futures[:-1][1::2]))
    return first, second, third, scores


def _logs(arm: Arm, blocks: Blocks) -> tuple[Array, Array | None]:
    """The table, with room for its products, and the weights."""
    first = safe_log(first_symbols(arm, blocks.alphabet))
    return jnp.pad(first, [(0, len(blocks.factors))] + [(0, 0)] * (first.ndim - 1)), log_weights(
        arm, blocks.alphabet
    )


def _matrix(table: Array, weights: Array | None, blocks: Blocks, index: Array) -> Array:
    """The step at one place of the sequence."""
    matrix = at(table, at(blocks.sequence, index))
    return matrix if weights is None else matrix + at(weights, at(blocks.letters, index))[:, None]


def _multiply_out(
    table: Array, weights: Array | None, belief: Array, visited: Array | None, blocks: Blocks
) -> tuple:
    moves, products, length = blocks.sizes

    def multiply(index: Array, table: Array) -> Array:
        left, right = at(blocks.factors, index)
        product = apart(index, lambda: _times(at(table, left), at(table, right)))
        # Rows of moves are summed to 1 again, or a long gap would compound their rounding.
        excess = jnp.where(index < moves, _log_sum(product.swapaxes(0, 1)), 0)
        return put(table, len(table) - len(blocks.factors) + index, product - excess[:, None])

    table = lax.fori_loop(0, products, multiply, table)

    def step(index: Array, carry: tuple) -> tuple:
        belief, visited = carry
        moved = _times(belief[None], _matrix(table, weights, blocks, index))[0]
        return moved, None if visited is None else put(visited, index, belief)

    return table, *lax.fori_loop(0, length, step, (belief, visited))


def _both_ways(table: Array, weights: Array | None, initial: Array, blocks: Blocks) -> tuple[Array, ...]:
    """The table, the log likelihood, and before each block the log probability of the past and the future."""
    room = jnp.zeros((len(blocks.sequence) + 1, *initial.shape), initial.dtype)
    table, last, visited = _multiply_out(table, weights, initial, room[1:], blocks)

    def step(done: Array, carry: tuple) -> tuple:
        index = blocks.sizes[2] - 1 - done
        future = _times(_matrix(table, weights, blocks, index), carry[0][:, None])[:, 0]
        return future, put(carry[1], index, future)

    return table, _log_sum(last), visited, lax.fori_loop(0, blocks.sizes[2], step, (room[0], room))[1]


@jax.custom_jvp
def _log_likelihood(table: Array, weights: Array | None, initial: Array, blocks: Blocks) -> Array:
    return _log_sum(_multiply_out(table, weights, initial, None, blocks)[1])


@_log_likelihood.defjvp
def _with_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The slope in the log of an entry is the expected number of times that the hidden path uses it."""
    _, weights, initial, blocks = primals
    table, total, visited, futures = _both_ways(*primals)
    first_product = len(table) - len(blocks.factors)

    def count(index: Array, counts: Array) -> Array:
        paths = at(visited, index)[:, None] + _matrix(table, weights, blocks, index) + at(futures, index + 1)
        return add(counts, at(blocks.sequence, index), jnp.exp(paths - total))

    def split(done: Array, counts: Array) -> Array:
        index = blocks.sizes[1] - 1 - done
        left, right = at(blocks.factors, index)
        # [first state, state between, last state]
        between = jax.nn.softmax(at(table, left)[:, :, None] + at(table, right), 1)
        uses = apart(index, lambda: at(counts, first_product + index)[:, None] * between)
        return add(add(counts, left, uses.sum(2)), right, uses.sum(0))

    counts = lax.fori_loop(0, blocks.sizes[1], split, lax.fori_loop(0, blocks.sizes[2], count, 0 * table))
    slope = (counts * tangents[0])[:first_product].sum() + (
        jnp.exp(initial + futures[0] - total) * tangents[2]
    ).sum()
    if weights is not None:
        is_step = (jnp.arange(len(visited)) < blocks.sizes[2])[:, None]
        visits = jnp.where(is_step, jnp.exp(visited + futures[:-1] - total), 0)
        slope += (visits * tangents[1][blocks.letters]).sum()
    return total, slope


def _times(left: Array, right: Array) -> Array:
    return _log_sum([left[:, inner, None] + right[inner] for inner in range(len(right))])


def _log_sum(terms: Array | list[Array]) -> Array:
    """Over the first axis, and written out so that XLA fuses it."""
    peak = reduce(jnp.maximum, terms)
    return peak + jnp.log(sum(jnp.exp(term - peak) for term in terms))
