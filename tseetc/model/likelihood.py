"""Forward filtering over blocks, with a hand-written reverse pass. This is the hot path of every sampler.

States are the leading axes here. Trailing axes, if any, run over parameter values, which then share each
instruction. Numbers are kept in range by powers of two, which cost no logarithm and no rounding. One
factor serves all states, which is safe while every state can follow every other; if not, see ``log_space``.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from tseetc.compiling import add, apart, at, put
from tseetc.model.arm import Arm
from tseetc.model.blocks import IDENTITY, Blocks
from tseetc.model.symbols import first_symbols, log_weights


class Forward(NamedTuple):
    """What a forward pass leaves. Symbol ``i`` stands for ``table[i] * 2 ** exponents[i]``."""

    log_likelihood: Float[Array, " *values"]
    belief: Float[Array, "states *values"]
    table: Float[Array, "symbols states states *values"]
    exponents: Int[Array, "symbols *values"]
    visited: Float[Array, "length states *values"] | None


def forward(arm: Arm, belief: Float[Array, "states *values"], blocks: Blocks, keep: bool = False) -> Forward:
    """Filter from ``belief`` through the blocks. ``keep`` stores the belief before each, up to a factor."""
    weights, log_factors = _weights(arm, blocks)
    passed = _forward(
        first_symbols(arm, blocks.alphabet), weights, belief, blocks._replace(alphabet=None), keep
    )
    return passed._replace(log_likelihood=_with_factors(passed.log_likelihood, log_factors, blocks))


def block_log_likelihood(arm: Arm, blocks: Blocks) -> Float[Array, ""]:
    """The log likelihood of one arm, differentiable in its parameters."""
    first, (weights, log_factors) = first_symbols(arm, blocks.alphabet), _weights(arm, blocks)
    scaled = _log_likelihood(first, weights, jnp.asarray(arm.initial), blocks._replace(alphabet=None))
    return _with_factors(scaled, log_factors, blocks)


def messages(arm: Arm, blocks: Blocks) -> tuple[Array, Array, Array, Array]:
    """At each observed step of unmerged blocks: the predicted, filtered and smoothed states, up to a factor,
    and the log probability of the step given those before it."""
    first, (weights, log_factors) = first_symbols(arm, blocks.alphabet), _weights(arm, blocks)
    _, _, table, _, visited = _forward(first, weights, arm.initial, blocks._replace(alphabet=None), keep=True)
    assert visited is not None

    def step(done: Array, carry: tuple) -> tuple:
        index = blocks.sizes[2] - 1 - done
        future = times(at(table, at(blocks.sequence, index)), carry[0][:, None])[:, 0]
        future = _weighed(future, weights, blocks, index)
        return future / sum(future), put(carry[1], index, future)

    futures = lax.fori_loop(0, blocks.sizes[2], step, (jnp.ones_like(arm.initial), jnp.ones_like(visited)))[1]
    predicted = visited[1::2]
    if weights is None or log_factors is None:
        filtered, offsets = predicted * first.sum(2)[blocks.sequence[1::2]], jnp.zeros(())
    else:
        filtered, offsets = predicted * weights[blocks.letters[1::2]], log_factors[blocks.letters[1::2]]
    return (
        predicted,
        filtered,
        predicted * futures[1::2],
        jnp.log(filtered.sum(1) / predicted.sum(1)) + offsets,
    )


def weighed_steps(arm: Arm, blocks: Blocks, powers: Float[Array, " steps"]) -> Float[Array, " *values"]:
    """The sum over the steps of unmerged blocks of each one-step log likelihood times its power."""
    first, (weights, log_factors) = first_symbols(arm, blocks.alphabet), _weights(arm, blocks)
    only_products = blocks._replace(alphabet=None, sizes=blocks.sizes * np.array([1, 1, 0]))
    table = _forward(first, weights, arm.initial, only_products, keep=False).table

    def step(index: Array, carry: tuple) -> tuple:
        belief, total = carry
        gap, seen = 2 * index, 2 * index + 1
        belief = times(belief[None], at(table, at(blocks.sequence, gap)))[0]
        belief = times(_weighed(belief, weights, blocks, seen)[None], at(table, at(blocks.sequence, seen)))[0]
        offset = 0 if log_factors is None else at(log_factors, at(blocks.letters, seen))
        return belief / sum(belief), total + at(powers, index) * (jnp.log(sum(belief)) + offset)

    return lax.fori_loop(0, blocks.sizes[2] // 2, step, (arm.initial, jnp.zeros_like(arm.initial[0])))[1]


def _weights(arm: Arm, blocks: Blocks) -> tuple[Array | None, Array | None]:
    """Each state's likelihood of each letter, and the log of the factor that keeps it in range."""
    if (logs := log_weights(arm, blocks.alphabet)) is None:
        return None, None
    # A maximum of slices vectorises over the trailing axes, where a reduction would not.
    log_factors = lax.stop_gradient(reduce(jnp.maximum, jnp.unstack(logs, axis=1)))
    return jnp.exp(logs - log_factors[:, None]), log_factors


def _with_factors(scaled: Array, log_factors: Array | None, blocks: Blocks) -> Array:
    if blocks.alphabet is None or log_factors is None:
        return scaled
    return scaled + jnp.tensordot(blocks.alphabet.uses, log_factors, 1)


def _weighed(belief: Array, weights: Array | None, blocks: Blocks, index: Array) -> Array:
    return belief if weights is None else belief * at(weights, at(blocks.letters, index))


def _forward(first: Array, weights: Array | None, belief: Array, blocks: Blocks, keep: bool) -> Forward:
    # Large arrays are made outside the kernel, in which XLA cannot spread their filling over threads.
    visited = jnp.zeros((len(blocks.sequence), *belief.shape), belief.dtype) if keep else None
    table = jnp.pad(first, [(0, len(blocks.factors))] + [(0, 0)] * (first.ndim - 1))
    exponents = jnp.zeros((len(table), *belief.shape[1:]), int)
    table, exponents, belief, exponent, visited = _multiply_out(
        table, exponents, weights, belief, visited, blocks
    )
    total = belief.sum(0)
    return Forward(jnp.log(total) + np.log(2) * exponent, belief / total, table, exponents, visited)


def _multiply_out(
    table: Array,
    exponents: Array,
    weights: Array | None,
    belief: Array,
    visited: Array | None,
    blocks: Blocks,
) -> tuple:
    moves, products, length = blocks.sizes
    first_product = len(table) - len(blocks.factors)

    def multiply(index: Array, carry: tuple) -> tuple:
        table, exponents = carry
        left, right = at(blocks.factors, index)
        product = apart(index, lambda: times(at(table, left), at(table, right)))
        row_sums = jnp.asarray(sum(product.swapaxes(0, 1)))
        # Rows of moves are summed to 1 again, or a long gap would compound their rounding.
        exponent = jnp.where(index < moves, 0, exponent_of(sum(row_sums)))
        scale = jnp.where(index < moves, 1 / row_sums, halvings(exponent, product.dtype))
        exponent += apart(index, lambda: at(exponents, left) + at(exponents, right))
        symbol = first_product + index
        return put(table, symbol, product * scale[:, None]), put(exponents, symbol, exponent)

    table, exponents = lax.fori_loop(0, products, multiply, (table, exponents))

    def step(index: Array, carry: tuple) -> tuple:
        belief, total_exponent, visited = carry
        symbol, exponent = at(blocks.sequence, index), exponent_of(sum(belief))
        moved = times(_weighed(belief, weights, blocks, index)[None], at(table, symbol))[0]
        visited = None if visited is None else put(visited, index, belief)
        return (
            moved * halvings(exponent, belief.dtype),
            total_exponent + exponent + at(exponents, symbol),
            visited,
        )

    return table, exponents, *lax.fori_loop(0, length, step, (belief, exponents[IDENTITY], visited))


@jax.custom_jvp
def _log_likelihood(first: Array, weights: Array | None, initial: Array, blocks: Blocks) -> Array:
    return _forward(first, weights, initial, blocks, keep=False).log_likelihood


@_log_likelihood.defjvp
def _with_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The slope is linear in the tangents, so JAX derives reverse mode from it."""
    first, weights, initial, blocks = primals
    passed = _forward(first, weights, initial, blocks, keep=True)
    nothing = jax.tree.map(jnp.zeros_like, (passed.table, weights))
    of_table, of_weights, of_initial = _gradients(passed, weights, blocks, nothing)
    assert passed.visited is not None
    total = sum(passed.visited[0] * of_initial) + (blocks.sizes[2] == 0)
    terms = jax.tree.map(jnp.multiply, (of_table[: len(first)], of_weights, of_initial), tuple(tangents[:3]))
    return passed.log_likelihood, sum(term.sum() for term in jax.tree.leaves(terms)) / total


def _gradients(passed: Forward, weights: Array | None, blocks: Blocks, nothing: tuple) -> tuple:
    """The gradient in the table, the weights and the initial belief, all up to one factor."""
    _, products, length = blocks.sizes
    _, belief, table, exponents, visited = passed
    assert visited is not None
    first_product = len(table) - len(blocks.factors)

    def step(done: Array, carry: tuple) -> tuple:
        gradient, of_weights, future = carry
        index = length - 1 - done
        symbol, before = at(blocks.sequence, index), at(visited, index)
        # The forward pass's own scaling keeps `before @ future` at 1, so nothing is divided here.
        future *= halvings(exponent_of(sum(before)), before.dtype)
        weighed = _weighed(before, weights, blocks, index)
        gradient = put(gradient, symbol, at(gradient, symbol) + weighed[:, None] * future)
        future = times(at(table, symbol), future[:, None])[:, 0]
        if weights is not None:
            letter = at(blocks.letters, index)
            of_weights = put(of_weights, letter, at(of_weights, letter) + before * future)
        return gradient, of_weights, _weighed(future, weights, blocks, index)

    gradient, of_weights, future = lax.fori_loop(0, length, step, (*nothing, jnp.ones_like(belief)))

    def share(done: Array, gradient: Array) -> Array:
        index = products - 1 - done
        symbol, (left, right) = first_product + index, at(blocks.factors, index)
        exponent = at(exponents, symbol) - at(exponents, left) - at(exponents, right)
        outer = apart(index, lambda: at(gradient, symbol) * halvings(exponent, table.dtype))
        shared = add(gradient, left, times(outer, at(table, right).T))
        return add(shared, right, times(at(table, left).T, outer))

    return lax.fori_loop(0, products, share, gradient), of_weights, future


def times(left: Array, right: Array) -> Array:
    """A matrix product over the leading axes, as a sum that XLA fuses where ``@`` would call a library."""
    return jnp.asarray(sum(left[:, inner, None] * right[inner] for inner in range(len(right))))


def exponent_of(value: Array | int) -> Array:
    """The power of two at or just below a positive number, read from its bits."""
    info = jnp.finfo(jnp.result_type(value))
    return (lax.bitcast_convert_type(value, f"int{info.bits}") >> info.nmant) - (info.maxexp - 1)


def halvings(exponent: Array, dtype: np.dtype) -> Array:
    """``2 ** -exponent``, written in bits."""
    info = jnp.finfo(dtype)
    return lax.bitcast_convert_type(
        (info.maxexp - 1 - exponent).astype(f"int{info.bits}") << info.nmant, dtype
    )
