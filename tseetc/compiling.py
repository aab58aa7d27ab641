"""How the library uses JAX: in float64, on few shapes, in tight loops, with no global setting unasked."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import numpy as np
from jax import lax
from numpy.typing import NDArray

from tseetc.parallel import map_threads

# Handing a small call to another thread takes longer than the call. The command line and the workers ask
# for this, and JAX does not read the variable itself.
if os.environ.get("JAX_CPU_ENABLE_ASYNC_DISPATCH", "").lower() in ("false", "0"):
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def in_float64[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function in float64 and return NumPy arrays, since the scope does not follow JAX's out."""

    @wraps(function)
    def scoped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with jax.enable_x64(True):
            return jax.tree.map(_as_numpy, function(*args, **kwargs))

    return scoped


def _as_numpy(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf


def padded_size(size: int, least: int = 64, growth: int = 4) -> int:
    """The next of a few sizes, so that compilations grow with the logarithm of the data."""
    padded = least
    while padded < size:
        padded *= growth
    return padded


def padded(values: NDArray, size: int, fill: Any = 0) -> NDArray:
    """Values lengthened to ``size`` along their first axis."""
    longer = np.full((size, *values.shape[1:]), fill, values.dtype)
    longer[: len(values)] = values
    return longer


def in_chunks(
    kernel: Callable[[Any], Any], values: Any, count: int, width: int, threads: bool = False
) -> Any:
    """Run a kernel in float64 on ``count`` values along the last axis, always ``width`` at a time."""

    def chunk(start: int) -> Any:
        def cut(part: NDArray) -> NDArray:
            if start + width <= count:
                return part[..., start : start + width]
            return part.take(np.arange(start, start + width), axis=-1, mode="clip")

        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, kernel(values if width == count else jax.tree.map(cut, values)))

    if width == count:
        return chunk(0)
    chunks = (map_threads if threads else map)(chunk, range(0, count, width))
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1)[..., :count], *chunks)


def at(array: jax.Array, index: jax.Array | int) -> jax.Array:
    """``array[index]``, without the work of allowing for a negative index."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def put(array: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """``array.at[index].set(value)``, likewise."""
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def add(array: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """``array.at[index].add(value)``, likewise."""
    return put(array, index, apart(index, lambda: at(array, index) + value))


def apart(index: jax.Array, read: Callable[[], jax.Array]) -> jax.Array:
    """Finish a read before the write that follows it. Where XLA fuses the two, it copies the whole array.

    The index is never negative, but XLA cannot know that, and fuses nothing across a branch.
    """
    return lax.cond(index >= 0, read, lambda: jax.numpy.zeros_like(read()))
