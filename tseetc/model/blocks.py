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

# The first symbols of every table. Letter k is FIRST_PULL + k, and the products follow the last letter.
IDENTITY, RESTART, REST, FIRST_PULL = range(4)

_LETTERS_A_PIECE = 256


class Alphabet(NamedTuple):
    """The distinct observed steps of a history, as letters. Each letter is a weighing and then a move.

    Attributes:
        outcomes: What each letter showed.
        pulled: Whether it was a pull.
        uses: How often it occurs.
        repeats: Where steps hold several observations, ``outcomes`` has an entry for each value in each step.
            This is then each entry's letter, and how many times that step showed it.
    """

    outcomes: AnyArray
    pulled: AnyArray
    uses: AnyArray
    repeats: tuple[AnyArray, AnyArray] | None


class Blocks(NamedTuple):
    """A recipe for the likelihood. The arrays are padded, so that one compilation serves many histories.

    Attributes:
        factors: For each product in the table, the two earlier symbols that it multiplies.
        sequence: The symbols whose product is the history.
        sizes: How many of the products are only moves, how many there are in all, and the sequence's length.
        alphabet: None where the letters are the pulls that show each column of an emission matrix.
    """

    factors: AnyArray
    sequence: AnyArray
    sizes: AnyArray
    alphabet: Alphabet | None = None


def encode(
    history: History, states: int, rewards: int | None = None, merge: bool = True, then_rests: int = 0
) -> Blocks:
    """The blocks of a history. They lead to the step after its last, and then ``then_rests`` further.

    ``rewards`` is the number of columns of an emission matrix, and None for a distribution. Without
    ``merge``, each observed step keeps two places in the sequence: the gap before it, and itself.
    """
    rests = history.rests
    is_first = rests >= 0
    rests[history.restarts] = ~rests[history.restarts]
    if (
        rewards is not None
        and history.outcomes.dtype.kind == "i"
        and history.pulled is None
        and is_first.all()
    ):
        alphabet, letters, first_product = None, history.outcomes, FIRST_PULL + rewards
    else:
        alphabet, letters = _spell(history, is_first)
        rests, first_product = rests[is_first], FIRST_PULL + len(alphabet.uses)
    leads, move_factors = _gaps(np.append(rests, then_rests), first_product)
    sequence = np.empty(2 * len(letters) + 1, np.int64)
    sequence[::2], sequence[1::2] = leads, FIRST_PULL + letters
    if merge and not len(move_factors):
        sequence = sequence[sequence != IDENTITY]

    factors = [move_factors]
    symbols = first_product + len(move_factors)
    while merge and len(sequence) > 32:
        # A product of matrices costs about as much as `states` steps of the filter.
        sequence, pairs = _merge_pairs(sequence, symbols, least_uses=states + 1)
        factors.append(pairs)
        symbols += len(pairs)
        if not len(pairs):
            break
    products = np.concatenate(factors)
    return Blocks(
        padded(products.astype(np.int32), padded_size(len(products), 64), IDENTITY),
        padded(sequence.astype(np.int32), padded_size(len(sequence), 1024), IDENTITY),
        np.array([len(move_factors), len(products), len(sequence)], np.int32),
        alphabet,
    )


def encode_in_pieces(history: History, states: int, rewards: int | None, then_rests: int = 0) -> list[Blocks]:
    """Blocks to follow one another, cut where there are many letters so that each table stays in the cache."""
    is_first = history.rests >= 0
    few_letters = is_first.all() and (
        rewards is not None or len(np.unique(history.outcomes)) <= _LETTERS_A_PIECE
    )
    if few_letters:
        return [encode(history, states, rewards, then_rests=then_rests)]
    edges = [*np.flatnonzero(is_first)[::_LETTERS_A_PIECE].tolist(), history.size]
    return [
        encode(history.after(start, stop), states, rewards, then_rests=then_rests * (stop == history.size))
        for start, stop in pairwise(edges)
    ]


def _spell(history: History, is_first: NDArray[np.bool_]) -> tuple[Alphabet, NDArray[np.int64]]:
    """A history's alphabet, and the letter of each observed step."""
    values, which = np.unique(history.outcomes.astype(float), return_inverse=True)
    if is_first.all():
        codes, letters, uses = np.unique(
            2 * which + history.was_pulled, return_inverse=True, return_counts=True
        )
        outcomes, pulled, repeats = values[codes // 2], codes % 2 == 1, None
    else:
        codes, copies = np.unique((is_first.cumsum() - 1) * len(values) + which, return_counts=True)
        outcomes, pulled = values[codes % len(values)], history.was_pulled[is_first]
        letters, uses = np.arange(len(pulled)), np.ones(len(pulled))
        repeats = _padded_letters(codes // len(values), 0), _padded_letters(copies.astype(float), 0)
    parts = _padded_letters(outcomes, np.nan), _padded_letters(pulled, True), _padded_letters(uses * 1.0, 0)
    return Alphabet(*parts, repeats), letters


def _padded_letters(values: NDArray, fill: float) -> NDArray:
    """Padding letters cost as much as real ones, so a long alphabet gains at most half as many again."""
    size = padded_size(len(values), 32, 8)
    if size > _LETTERS_A_PIECE:
        unit = 1 << (len(values).bit_length() - 2)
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
    leads[gaps] = [symbol(steps) for steps in rests[gaps].tolist()]
    return leads, np.array(factors, np.int64).reshape(-1, 2)


def _merge_pairs(sequence: NDArray, symbols: int, least_uses: int) -> tuple[NDArray, NDArray]:
    """Give each pair of neighbours that recurs often enough a new symbol, numbered from ``symbols``."""
    paired = len(sequence) // 2 * 2
    left, right = sequence[:paired:2], sequence[1:paired:2]
    codes, which, uses = np.unique(left * symbols + right, return_inverse=True, return_counts=True)
    worthwhile = (uses >= least_uses) & (codes >= symbols)
    merged = worthwhile[which]
    shorter = sequence.copy()
    shorter[:paired:2] = np.where(merged, symbols + worthwhile.cumsum()[which] - 1, left)
    shorter[1:paired:2] = np.where(merged, IDENTITY, right)
    return shorter[shorter != IDENTITY], np.column_stack(np.divmod(codes[worthwhile], symbols))
