"""Finding answers that differ from a credited text in only a number, unit, sign, symbol or "not".

A text's outline is two hashes: of its ordinary words, and of those with its decisive terms. Hashes let a
bundle recognise such answers without holding any student's text. They are stored, so a change here or in the
terms weakens that check for the models that were trained before it.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints
from grader.text.terms import word_terms

_BASE, _MASK = 0x9E3779B97F4A7C15, 2**64 - 1


def outlines(texts: pa.Array | Sequence[str]) -> Ints:
    """[N, 2], for texts without markup. Answers repeat their words, so each distinct word is read once."""
    words = pc.ascii_split_whitespace(texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string()))
    distinct = words.flatten().dictionary_encode()
    table = np.frombuffer(b"".join(map(_word, distinct.dictionary.to_pylist())), "<u8").reshape(-1, 4)
    offsets, found = words.offsets.to_numpy() - words.offsets[0].as_py(), distinct.indices.to_numpy()
    hashes = np.empty((len(words), 2), np.uint64)
    for column in range(2):
        # A polynomial in the terms' hashes, so that it does not matter where the spaces fall between them.
        before = _running_sum(table[:, 2 + column].astype(np.int64)[found])
        places = before[:-1] - np.repeat(before[offsets[:-1]], np.diff(offsets))
        powers = np.full(places.max(initial=0) + 1, _BASE, np.uint64).cumprod()
        hashes[:, column] = np.diff(_running_sum(table[:, column][found] * powers[places])[offsets])
    return hashes.view(np.int64)


def near_misses(answers: Ints, credited: Ints) -> Flags:
    """Which outlines have the ordinary words of a credited one, and the decisive terms of none."""
    return np.isin(answers[:, 0], credited[:, 0]) & ~np.isin(answers[:, 1], credited[:, 1])


def _running_sum(values: Ints) -> Ints:
    return np.concatenate([np.zeros(1, values.dtype), values.cumsum()])


@lru_cache(maxsize=65_536)
def _word(word: str) -> bytes:
    """The hashes of its ordinary terms and of all its terms, then how many each has."""
    ordinary = whole = ordinary_count = count = 0
    for term, decisive in word_terms(word[:200]):
        value = int.from_bytes(blake2b(term.encode(), digest_size=8).digest())
        whole, count = whole + value * _BASE**count, count + 1
        if not decisive:
            ordinary, ordinary_count = ordinary + value * _BASE**ordinary_count, ordinary_count + 1
    return (ordinary & _MASK | (whole & _MASK) << 64 | ordinary_count << 128 | count << 192).to_bytes(
        32, "little"
    )
