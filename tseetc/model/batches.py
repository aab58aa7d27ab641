"""Many arms, each with its own history and many draws, filtered a batch at a time in compiled code."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from tseetc.compiling import at, padded_size, put
from tseetc.model import likelihood, log_space
from tseetc.model.arm import Arm
from tseetc.model.blocks import Alphabet, Blocks, encode, encode_in_pieces
from tseetc.model.emission import RULED_OUT, safe_log
from tseetc.model.filtering import filter_many, first_beliefs, needs_logs
from tseetc.model.history import History

_SLOTS = 16
_WIDEST = 512
_SHORT = 256
_FEW_LETTERS = 8


def encode_each(
    histories: Sequence[History], states: int, rewards: int | None, time: int | None = None
) -> list[Blocks]:
    """The blocks of each history, with little padding. They lead to ``time``, if it is given."""
    encoded = []
    for history in histories:
        blocks = encode(history, states, rewards, then_rests=0 if time is None else time - history.end)
        products, length = padded_size(blocks.sizes[1], 16), padded_size(blocks.sizes[2], 256)
        letters = None if blocks.letters is None else blocks.letters[:length]
        if (
            (alphabet := blocks.alphabet)
            and alphabet.repeats is None
            and not alphabet.uses[_FEW_LETTERS:].any()
        ):
            alphabet = Alphabet(alphabet.outcomes[:_FEW_LETTERS], alphabet.uses[:_FEW_LETTERS], None)
        encoded.append(
            Blocks(blocks.factors[:products], blocks.sequence[:length], blocks.sizes, letters, alphabet)
        )
    return encoded


def filter_histories(arms: Arm, histories: Sequence[History], time: int) -> tuple[NDArray, NDArray]:
    """As ``filter_each``, with the beliefs at ``time``. Long histories, or few, go one at a time."""
    (owners, states, draws), in_logs = arms.initial.shape, needs_logs(arms)
    rewards = arms.emission.shape[2] if arms.is_finite else None
    found, beliefs = np.empty((len(histories), draws)), np.empty((len(histories), states, draws))
    is_short = np.array([history.size <= _SHORT for history in histories])
    is_short &= is_short.sum() > _SLOTS
    if len(short := np.flatnonzero(is_short)):
        blocks = encode_each([histories[arm] for arm in short.tolist()], states, rewards, time)
        some = arms if owners == 1 or is_short.all() else arms.pick(short)
        found[short], beliefs[short] = filter_each(some, blocks, in_logs)
    for arm in np.flatnonzero(~is_short).tolist():
        own, history = arms.pick(arm % owners), histories[arm]
        pieces = encode_in_pieces(history, states, rewards, time - history.end)
        found[arm], belief = filter_many(own, first_beliefs(own, in_logs), pieces, in_logs)
        beliefs[arm] = np.exp(belief) if in_logs else belief
    return found, beliefs


def filter_each(arms: Arm, blocks: Sequence[Blocks], in_logs: bool) -> tuple[NDArray, NDArray]:
    """The log likelihoods ``[histories, draws]`` and the last beliefs ``[histories, states, draws]``.

    The arms' arrays are ``[histories, ..., draws]``, or ``[1, ..., draws]`` if all histories share the draws.
    """
    owners, states, draws = arms.initial.shape
    found, width = np.empty((len(blocks), 1 + states, draws)), min(draws, _WIDEST)
    for batch in _batches(blocks):
        slots = np.resize(batch, _SLOTS)
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *(blocks[slot] for slot in slots.tolist()))
        rows = slots if owners > 1 else slots[:1] * 0
        for start in range(0, draws, width):
            some = slice(start := min(start, draws - width), start + width)
            with jax.enable_x64(True):
                filtered = _filter_slots(arms.pick((rows, ..., some)), stacked, len(batch), in_logs)
            found[batch, :, some] = np.asarray(filtered)[: len(batch)]
    return np.where(found[:, 0] > RULED_OUT / 10, found[:, 0], -np.inf), found[:, 1:]


def _batches(blocks: Sequence[Blocks]) -> list[list[int]]:
    """The positions of blocks that have the same shapes, a few at a time."""
    alike = defaultdict(list)
    for position, each in enumerate(blocks):
        alike[tuple(map(len, jax.tree.leaves(each)))].append(position)
    return [
        group[start : start + _SLOTS] for group in alike.values() for start in range(0, len(group), _SLOTS)
    ]


@partial(jax.jit, static_argnames="in_logs")
def _filter_slots(arms: Arm, blocks: Blocks, count: int, in_logs: bool) -> Array:
    def fill(slot: Array, found: Array) -> Array:
        # An index past the end reads the last entry, so one set of draws serves every slot.
        arm, own = jax.tree.map(lambda part: at(part, slot), (arms, blocks))
        if in_logs:
            total, belief = log_space.forward(arm, safe_log(arm.initial), own)
            belief = jax.numpy.exp(belief)
        else:
            total, belief = likelihood.forward(arm, arm.initial, own)[:2]
        return put(found, slot, jax.numpy.vstack([total, belief]))

    _, states, draws = arms.initial.shape
    return jax.lax.fori_loop(0, count, fill, jax.numpy.zeros((_SLOTS, 1 + states, draws)))
