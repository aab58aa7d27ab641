"""What a history says of an arm whose parameters are given: likelihood, filtering, smoothing, forecasting.

Arms may have leading axes, such as the draws of a posterior; results then have them too.
"""

from collections.abc import Sequence
from functools import partial
from math import prod

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from tseetc.compiling import in_chunks, padded_size
from tseetc.errors import InputError
from tseetc.model import likelihood, log_space
from tseetc.model.arm import Arm
from tseetc.model.blocks import USUAL_TABLES, Blocks, encode, encode_in_pieces
from tseetc.model.checks import checked_arm
from tseetc.model.emission import RULED_OUT
from tseetc.model.history import EMPTY, History

_CACHE_BYTES = 8 << 20
_WORTH_THREADS = 10**7  # multiplications
_AS_GOOD_AS_ZERO = 1e-60

_PREDICTED, _FILTERED, _SMOOTHED = range(3)


def log_likelihood(arm: Arm, history: History) -> NDArray[np.float64]:
    """The log probability of the outcomes, with the hidden states summed out. ``-inf`` if impossible.

    Args:
        arm: Its parameters. Leading axes, such as the draws of a posterior, are kept in the result.
        history: What was seen of it.

    Returns:
        The natural logarithm, in the shape of the arm's leading axes.

    Raises:
        InputError: If a row of the arm is no distribution, or an outcome is not one of its columns.

    Examples:
        >>> import tseetc
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> print(tseetc.log_likelihood(arm, history).round(3))
        -1.133
    """
    return filter_through(checked_arm(arm), history)[0]


def forecast(arm: Arm, history: History, time: int) -> NDArray[np.float64]:
    """The probability of each column of an emission matrix, were the arm next pulled at ``time``.

    Args:
        arm: Its parameters. Leading axes, such as the draws of a posterior, are kept in the result.
        history: What was seen of it.
        time: A step after the last observation.

    Returns:
        Probabilities ``[..., rewards]``.

    Raises:
        InputError: If the emission is a distribution, or the time is past.

    Examples:
        >>> import tseetc
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> tseetc.forecast(arm, history, time=2).round(2)
        array([0.3, 0.7])
    """
    arm = checked_arm(arm)
    if not arm.is_finite:
        raise InputError(
            "A forecast lists each reward's probability, so it needs a matrix. See expected_reward."
        )
    return np.vecmat(belief_at(arm, history, time), arm.emission)


def expected_reward(
    arm: Arm, history: History, time: int, rewards: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The mean reward, were the arm next pulled at ``time``.

    Args:
        arm: Its parameters. Leading axes, such as the draws of a posterior, are kept in the result.
        history: What was seen of it.
        time: A step after the last observation.
        rewards: The value of each column, where the emission is a matrix.

    Returns:
        The mean in the unit of the rewards, in the shape of the arm's leading axes.

    Raises:
        InputError: If a matrix comes without its rewards, or the time is past.

    Examples:
        >>> import tseetc
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> print(tseetc.expected_reward(arm, history, time=2, rewards=[0, 10]).round(1))
        7.0
    """
    arm = checked_arm(arm)
    if arm.is_finite and np.shape(rewards) != arm.emission.shape[-1:]:  # type: ignore[arg-type]
        raise InputError(
            f"Give the rewards of the emission's {arm.emission.shape[-1]} columns, not {rewards!r}."
        )
    return np.vecdot(belief_at(arm, history, time), arm.mean_rewards(rewards))


def predict_states(arm: Arm, history: History) -> NDArray[np.float64]:
    """The distribution of the state at each row given the steps before it: ``[..., rows, states]``.

    Args:
        arm: Its parameters. Leading axes, such as the draws of a posterior, are kept in the result.
        history: What was seen of it.

    Returns:
        Probabilities ``[..., observations, states]``.

    Raises:
        InputError: If a row of the arm is no distribution, or the arm cannot have shown the history.

    Examples:
        >>> import tseetc
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> tseetc.predict_states(arm, history)[:, 1].round(2)
        array([0.5 , 0.74])
    """
    return _states(checked_arm(arm), history, _PREDICTED)[0]


def filter_states(arm: Arm, history: History) -> NDArray[np.float64]:
    """The distribution of the state at each observation given the steps up to and including its own.

    Args:
        arm: Its parameters. Leading axes, such as the draws of a posterior, are kept in the result.
        history: What was seen of it.

    Returns:
        Probabilities ``[..., observations, states]``.

    Raises:
        InputError: If a row of the arm is no distribution, or the arm cannot have shown the history.

    Examples:
        >>> import tseetc
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> tseetc.filter_states(arm, history)[:, 1].round(2)
        array([0.8 , 0.92])
    """
    return _states(checked_arm(arm), history, _FILTERED)[0]


def smooth_states(arm: Arm, history: History) -> NDArray[np.float64]:
    """The distribution of the state at each observation given the whole history.

    Args:
        arm: Its parameters. Leading axes, such as the draws of a posterior, are kept in the result.
        history: What was seen of it.

    Returns:
        Probabilities ``[..., observations, states]``.

    Raises:
        InputError: If a row of the arm is no distribution, or the arm cannot have shown the history.

    Examples:
        >>> import tseetc
        >>> arm = tseetc.Arm(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
        >>> history = tseetc.History.of(times=[0, 1], outcomes=[1, 1])
        >>> tseetc.smooth_states(arm, history)[:, 1].round(2)
        array([0.92, 0.92])
    """
    return _states(checked_arm(arm), history, _SMOOTHED)[0]


def one_step_ahead(arm: Arm, history: History) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """``predict_states``, and the log probability of each observed step given those before it."""
    return _states(arm, history, _PREDICTED, must_be_possible=False)


def belief_at(arm: Arm, history: History, time: int) -> NDArray[np.float64]:
    """The distribution of the state after the last observation, or at it if that was no pull."""
    latest = history.split()[-1]
    rests = time - latest.end
    if rests < -(latest.size and not latest.was_pulled[-1]):
        raise InputError(f"Cannot forecast time {time}: the history runs to {time - rests - 1}.")
    found, belief = filter_through(arm, latest, int(rests))
    if not np.isfinite(found).all():
        _states(arm, latest, _PREDICTED)  # names the observation at fault
    return belief


def filter_through(arm: Arm, history: History, then_rests: int = 0) -> tuple[NDArray, NDArray]:
    """The log likelihood and the belief after a history, for an arm that needs no checking."""
    leading, in_logs = arm.initial.shape[:-1], needs_logs(arm)
    pieces = encode_in_pieces(history, *_sizes(arm, history), then_rests)
    arms = to_last_axis(arm)
    found, belief = filter_many(arms, first_beliefs(arms, in_logs), pieces, in_logs)
    return _to_leading(found, leading), _to_leading(np.exp(belief) if in_logs else belief, leading)


def filter_many(
    arms: Arm, beliefs: NDArray, pieces: Sequence[Blocks], in_logs: bool
) -> tuple[NDArray, NDArray]:
    """The log likelihood and the last belief for many parameter values, which lie along the last axis.

    With ``in_logs``, beliefs go in and come out as logarithms.
    """

    def through(values: tuple[Arm, NDArray]) -> tuple[NDArray, NDArray]:
        (arms, belief), total = values if len(pieces) < 3 else jax.device_put(values), np.zeros(())
        for blocks in pieces:
            found, belief = _filter_through(arms, belief, blocks, in_logs)
            total = total + np.asarray(found)
        return np.where(total > RULED_OUT / 10, total, -np.inf), belief

    return in_chunks(through, (arms, beliefs), *_chunking(arms, pieces))


def compile_for_long_histories(arms: Arm) -> None:
    """Run the filter of these draws once for each size of table that a growing history will need."""
    (blocks,), last = encode_in_pieces(EMPTY, *_sizes(arms, EMPTY)), to_last_axis(arms)
    for size in USUAL_TABLES:
        pieces = [blocks._replace(factors=np.zeros((size, 2), np.int32))]
        filter_many(last, first_beliefs(last, needs_logs(arms)), pieces, needs_logs(arms))


def weigh_steps(arms: Arm, blocks: Blocks, powers: NDArray, in_logs: bool) -> NDArray[np.float64]:
    """The weighted sum of the one-step log likelihoods of unmerged blocks, for arms along the last axis."""
    return in_chunks(
        lambda arms: _weigh_steps(arms, blocks, powers, in_logs), arms, *_chunking(arms, [blocks])
    )


def first_beliefs(arms: Arm, in_logs: bool) -> NDArray[np.float64]:
    """The initial distributions, as ``filter_many`` takes them."""
    initial = arms.initial
    return np.log(initial, out=np.full_like(initial, RULED_OUT), where=initial > 0) if in_logs else initial


def widest_chunk(count: int) -> int:
    """How many of ``count`` parameter values are filtered together, at most."""
    return 512 if count > 512 else 128


def needs_logs(arms: Arm) -> bool:
    """Whether these arms have zeros that could let a state underflow for good."""
    parts = [*arms.moves.values(), *([] if arms.is_finite else [arms.initial])]
    return any(part.min(initial=1) < _AS_GOOD_AS_ZERO for part in parts)


def to_last_axis(arms: Arm) -> Arm:
    """Arms with any leading axes, laid along one last axis."""
    leading = arms.initial.shape[:-1]
    return arms.map(lambda part: np.moveaxis(part.reshape(prod(leading), *part.shape[len(leading) :]), 0, -1))


def draws_first(arms: Arm, *shape: int) -> Arm:
    """Arms along the last axis, moved to leading axes of this shape."""
    return arms.map(lambda part: _to_leading(part, shape))


def _to_leading(values: NDArray, shape: Sequence[int]) -> NDArray:
    return values.reshape(-1, values.shape[-1]).T.reshape((*shape, *values.shape[:-1]))[()]


@partial(jax.jit, static_argnames="in_logs")
def _filter_through(arms: Arm, beliefs: Array, blocks: Blocks, in_logs: bool) -> tuple[Array, Array]:
    return (log_space if in_logs else likelihood).forward(arms, beliefs, blocks)[:2]


@partial(jax.jit, static_argnames=("in_logs", "kind"))
def _messages(arms: Arm, blocks: Blocks, in_logs: bool, kind: int) -> tuple[Array, Array]:
    *states, scores = (log_space if in_logs else likelihood).messages(arms, blocks)
    return states[kind] / states[kind].sum(1, keepdims=True), scores


@partial(jax.jit, static_argnames="in_logs")
def _weigh_steps(arms: Arm, blocks: Blocks, powers: Array, in_logs: bool) -> Array:
    if not in_logs:
        return jax.numpy.fmax(likelihood.weighed_steps(arms, blocks, powers), RULED_OUT)
    scores = log_space.messages(arms, blocks)[-1]
    return powers @ jax.numpy.fmax(jax.numpy.where(powers[:, None] > 0, scores, 0), RULED_OUT)


def _states(arm: Arm, history: History, kind: int, must_be_possible: bool = True) -> tuple[NDArray, NDArray]:
    leading, arms, steps = arm.initial.shape[:-1], to_last_axis(arm), history.step_numbers
    blocks, count = encode(history, *_sizes(arm, history), merge=False), steps.max(initial=-1) + 1

    def kernel(arms: Arm) -> list[NDArray]:
        return [np.asarray(part)[:count] for part in _messages(arms, blocks, needs_logs(arm), kind)]

    states, scores = (
        _to_leading(part, leading) for part in in_chunks(kernel, arms, *_chunking(arms, [blocks]))
    )
    possible = scores > RULED_OUT / 10
    if must_be_possible and not possible.all():
        row = steps.searchsorted(np.nonzero(~possible)[-1].min())
        raise InputError(
            f"Outcome {history.outcomes[row]:g} at time {history.times[row]} is impossible for this arm, "
            "given the pulls before it. Check the zeros in its matrices."
        )
    return states if count == history.size else states[..., steps, :], np.where(possible, scores, -np.inf)


def _sizes(arm: Arm, history: History) -> tuple[int, int | None]:
    """The states, and the columns of an emission matrix, which the history's outcomes must index."""
    if not arm.is_finite:
        return arm.initial.shape[-1], None
    states, rewards = arm.emission.shape[-2:]
    wrong = (history.outcomes >= rewards) | (history.outcomes < 0)
    for outcome in history.outcomes[wrong | (history.outcomes % 1 > 0)][:1]:
        raise InputError(f"Outcome {outcome:g} is not an index into the arm's {rewards} rewards.")
    return states, rewards


def _chunking(arms: Arm, pieces: Sequence[Blocks]) -> tuple[int, int, bool]:
    """The count, one of a few widths at which the table stays in the cache, and whether threads would pay."""
    (states, count), blocks = arms.initial.shape, pieces[0]
    letters = 0 if blocks.alphabet is None else len(blocks.alphabet.uses)
    width = min(count if count.bit_count() == 1 else padded_size(count, least=8), widest_chunk(count))
    # Below 32, the loop's own cost outweighs that of a somewhat larger table.
    size = 8 * states * (states * len(blocks.factors) + 3 * letters)
    while width > 8 and width * size > _CACHE_BYTES * (1 if width > 32 else 4):
        width //= 4
    work = len(pieces) * (int(blocks.sizes[1:].sum()) + 2 * letters)
    return count, width, count * work * states**2 > _WORTH_THREADS
