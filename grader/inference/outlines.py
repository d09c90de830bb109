"""Finding answers that differ from a credited text in only a number, unit, sign, symbol or "not".

A text's outline is two hashes: of its ordinary words, and of those with its decisive terms. Hashes let a
bundle recognise such answers without holding any student's text. They are stored, so a change here or in the
terms weakens that check for the models that were trained before it.
"""

from collections.abc import Callable, Sequence
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints
from grader.inference.tokens import as_array, distinct_words
from grader.text import remembering_words
from grader.text.terms import word_terms

_BASE, _MASK = 0x9E3779B97F4A7C15, 2**64 - 1
_LONGEST_WORD = 200


def outlines(texts: pa.Array | Sequence[str]) -> Ints:
    """[N, 2], for texts without markup."""
    distinct, words = distinct_words(pc.ascii_split_whitespace(as_array(texts)))
    table = np.frombuffer(b"".join(map(_word, distinct)), "<u8").reshape(-1, 4)
    hashes = np.empty((len(words), 2), np.uint64)
    for column in range(2):
        # A polynomial in the terms' hashes, so that it does not matter where the spaces fall between them.
        before = np.append(0, table[:, 2 + column].astype(np.int64)[words.ids].cumsum())
        places = before[:-1] - np.repeat(before[words.offsets[:-1]], words.lengths)
        powers = np.full(places.max(initial=0) + 1, _BASE, np.uint64).cumprod()
        hashes[:, column] = words.sums(table[:, column][words.ids] * powers[places])
    return hashes.view(np.int64)


def near_misses(answers: Ints, credited: Ints, is_in: Callable[[Ints, Ints], Flags] = np.isin) -> Flags:
    """Which outlines have the ordinary words of a credited one, and the decisive terms of none."""
    return is_in(answers[:, 0], credited[:, 0]) & ~is_in(answers[:, 1], credited[:, 1])


@remembering_words
def _word(word: str) -> bytes:
    """The hashes of its ordinary terms and of all its terms, then how many each has."""
    ordinary = whole = ordinary_count = count = 0
    for term, decisive in word_terms(word[:_LONGEST_WORD]):
        value = int.from_bytes(blake2b(term.encode(), digest_size=8).digest())
        whole, count = whole + value * _BASE**count, count + 1
        if not decisive:
            ordinary, ordinary_count = ordinary + value * _BASE**ordinary_count, ordinary_count + 1
    return (ordinary & _MASK | (whole & _MASK) << 64 | ordinary_count << 128 | count << 192).to_bytes(
        32, "little"
    )
