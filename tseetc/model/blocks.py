"""A history rewritten as a short product of matrices, in which whatever repeats is multiplied out once.

The likelihood is ``initial @ M_1 @ ... @ M_n @ 1``, where each matrix is one step of the filter. Where
the steps come from a small alphabet, the same stretches recur. Gaps, the restart between pooled arms and
padding are only further symbols.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.compiling import padded, padded_size
from tseetc.model.arm import AnyArray
from tseetc.model.history import History

# The first symbols of every table. Outcome k is FIRST_PULL + k, and the products follow the last outcome.
IDENTITY, RESTART, REST, FIRST_PULL = range(4)

USUAL_TABLES = 64, 256, 1024
"""The padded numbers of products, up to histories of some hundred thousand observations."""

_LETTERS_A_PIECE = 256
_SYMBOLS_A_PIECE = 16384


class Alphabet(NamedTuple):
    """What a history showed, where that is not one column of a matrix a step. Letter 0 showed nothing.

    Attributes:
        outcomes: What each letter showed.
        uses: How often it occurs.
        repeats: Where steps hold several observations, ``outcomes`` has an entry for each value in each step.
            This is then each entry's letter, and how many times that step showed it.
    """

    outcomes: AnyArray
    uses: AnyArray
    repeats: tuple[AnyArray, AnyArray] | None


class Blocks(NamedTuple):
    """A recipe for the likelihood. The arrays are padded, so that one compilation serves many histories.

    Attributes:
        factors: For each product in the table, the two earlier symbols that it multiplies.
        sequence: The symbols whose product is the history.
        sizes: How many of the products are only moves, how many there are in all, and the sequence's length.
        letters: With an ``alphabet``, the one by which the belief is weighed before each symbol. The symbols
            are then only moves, and ``FIRST_PULL`` is the move after any pull.
    """

    factors: AnyArray
    sequence: AnyArray
    sizes: AnyArray
    letters: AnyArray = None
    alphabet: Alphabet | None = None


def encode(
    history: History, states: int, rewards: int | None = None, merge: bool = True, then_rests: int = 0
) -> Blocks:
    """The blocks of a history. They lead to the step after its last, and then ``then_rests`` further.

    With ``then_rests`` at -1 they stop before the last step's move, which must be that of a rest.

    ``rewards`` is the number of columns of an emission matrix, and None for a distribution. Without
    ``merge``, each observed step keeps two places in the sequence: the gap before it, and itself.
    """
    rests = history.rests
    is_first = rests >= 0
    rests[history.restarts] = ~rests[history.restarts]
    if (
        rewards is None
        or history.outcomes.dtype.kind != "i"
        or history.pulled is not None
        or not is_first.all()
    ):
        alphabet, letters = _spell(history, is_first)
        leads, products = _gaps(np.append(rests[is_first], max(then_rests, 0)), FIRST_PULL + 1)
        sequence = _interleaved(leads, np.where(history.was_pulled[is_first], FIRST_PULL, REST))
        kept = (sequence != IDENTITY) | (not merge)
        if then_rests < 0:
            sequence[-2] = IDENTITY
        blocks = _padded_blocks(products, len(products), sequence[kept])
        letters = _interleaved(0 * leads, letters)[kept].astype(np.int32)
        return blocks._replace(letters=padded(letters, len(blocks.sequence)), alphabet=alphabet)

    leads, move_factors = _gaps(np.append(rests, then_rests), FIRST_PULL + rewards)
    sequence = _interleaved(leads, FIRST_PULL + history.outcomes)
    if merge and not len(move_factors):
        sequence = sequence[sequence != IDENTITY]
    factors, most = [move_factors], max(USUAL_TABLES[-1], history.size // 128)
    symbols = FIRST_PULL + rewards + len(move_factors)
    while merge and len(sequence) > 32:
        # A product of matrices costs about as much as `states` steps of the filter.
        before, room = len(sequence), most - sum(map(len, factors))
        sequence, pairs = _merge_pairs(sequence, symbols, states + 1, room)
        factors.append(pairs)
        symbols += len(pairs)
        if len(sequence) > 0.9 * before:
            break
    return _padded_blocks(np.concatenate(factors), len(move_factors), sequence)


def encode_in_pieces(history: History, states: int, rewards: int | None, then_rests: int = 0) -> list[Blocks]:
    """Blocks to follow one another, each with few enough letters for their weights to stay in the cache."""
    is_first = history.rests >= 0
    if is_first.all() and (rewards is not None or len(np.unique(history.outcomes)) < _LETTERS_A_PIECE):
        return _of_one_length(encode(history, states, rewards, then_rests=then_rests))
    edges = [*np.flatnonzero(is_first)[:: _LETTERS_A_PIECE - 1].tolist(), history.size]
    return [
        encode(history.after(start, stop), states, rewards, then_rests=then_rests * (stop == history.size))
        for start, stop in pairwise(edges)
    ]


def _of_one_length(blocks: Blocks) -> list[Blocks]:
    """Pieces that share a table and a shape, so that a growing history is not compiled for again."""
    if blocks.alphabet is not None or len(blocks.factors) > USUAL_TABLES[-1]:
        return [blocks]
    sequence = blocks.sequence[: blocks.sizes[2]]
    parts = (
        sequence[start : start + _SYMBOLS_A_PIECE] for start in range(0, len(sequence) or 1, _SYMBOLS_A_PIECE)
    )
    return [
        Blocks(
            blocks.factors, padded(part, _SYMBOLS_A_PIECE), np.array([*blocks.sizes[:2], len(part)], np.int32)
        )
        for part in parts
    ]


def _interleaved(gaps: NDArray, steps: NDArray) -> NDArray[np.int64]:
    both = np.empty(len(gaps) + len(steps), np.int64)
    both[::2], both[1::2] = gaps, steps
    return both


def _padded_blocks(products: NDArray, moves: int, sequence: NDArray) -> Blocks:
    return Blocks(
        padded(products.astype(np.int32), padded_size(len(products), 64), IDENTITY),
        padded(sequence.astype(np.int32), padded_size(len(sequence), 1024), IDENTITY),
        np.array([moves, len(products), len(sequence)], np.int32),
    )


def _spell(history: History, is_first: NDArray[np.bool_]) -> tuple[Alphabet, NDArray[np.int64]]:
    """A history's alphabet, and the letter of each observed step."""
    values, which, uses = np.unique(history.outcomes.astype(float), return_inverse=True, return_counts=True)
    if is_first.all():
        return Alphabet(_padded_letters(values, np.nan), _padded_letters(uses * 1.0, 0), None), which + 1
    codes, copies = np.unique(is_first.cumsum() * len(values) + which, return_counts=True)
    repeats = _padded_letters(codes // len(values), 0), _padded_letters(copies * 1.0, 0)
    letters = np.arange(is_first.sum()) + 1
    outcomes = _padded_letters(values[codes % len(values)], np.nan)
    return Alphabet(outcomes, _padded_letters(np.ones(len(letters)), 0), repeats), letters


def _padded_letters(values: NDArray, fill: float) -> NDArray:
    """After letter 0. Padding costs as much as real letters, so it adds at most a quarter to many."""
    values = np.append(fill, values)
    size = padded_size(len(values), 32, 8)
    if size > _LETTERS_A_PIECE:
        unit = 1 << (len(values).bit_length() - 3)
        size = -(-len(values) // unit) * unit
    return padded(values, size, fill)


def _gaps(rests: NDArray[np.int64], first_product: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The symbol for each run of rests, by repeated squaring. ``~n`` stands for a restart and ``n`` rests."""
    symbols = {0: IDENTITY, 1: REST, ~0: RESTART}
    factors: list[tuple[int, int]] = []

    def symbol(steps: int) -> int:
        if steps not in symbols:
            half = 1 << (abs(steps - 1).bit_length() - 1)
            factors.append((RESTART, symbol(~steps)) if steps < 0 else (symbol(half), symbol(steps - half)))
            symbols[steps] = first_product + len(factors) - 1
        return symbols[steps]

    leads = np.zeros_like(rests)
    (gaps,) = rests.nonzero()
    lengths, which = np.unique(rests[gaps], return_inverse=True) if len(gaps) > 64 else (rests[gaps], ...)
    leads[gaps] = np.array([symbol(steps) for steps in lengths.tolist()])[which]
    return leads, np.array(factors, np.int64).reshape(-1, 2)


def _merge_pairs(sequence: NDArray, symbols: int, least_uses: int, room: int) -> tuple[NDArray, NDArray]:
    """Give each pair of neighbours that recurs often enough a new symbol, numbered from ``symbols``."""
    paired = len(sequence) // 2 * 2
    left, right = sequence[:paired:2], sequence[1:paired:2]
    codes, which, uses = _distinct(left * symbols + right, symbols**2)
    worthwhile = (uses >= least_uses) & (codes >= symbols)
    if worthwhile.sum() > room:
        worthwhile &= uses > np.sort(uses[worthwhile])[-max(room, 0) - 1]
    merged = worthwhile[which]
    shorter = sequence.copy()
    shorter[:paired:2] = np.where(merged, symbols + worthwhile.cumsum()[which] - 1, left)
    shorter[1:paired:2] = np.where(merged, IDENTITY, right)
    return shorter[shorter != IDENTITY], np.column_stack(np.divmod(codes[worthwhile], symbols))


def _distinct(codes: NDArray, bound: int) -> tuple[NDArray, NDArray, NDArray]:
    """Values that cover the codes, which of them each is, and their counts. Few need no sort."""
    if bound > 8 * len(codes):
        return np.unique(codes, return_inverse=True, return_counts=True)
    return np.arange(bound), codes, np.bincount(codes, minlength=bound)
