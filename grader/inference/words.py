"""Texts as English words, for the checks that must work alike with any encoder's tokenizer."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Ints
from grader.inference.tokens import Tokens, as_array, distinct_words
from grader.text import remembering_words

_CONTRACTION = re.compile(
    r"\b(do|does|did|is|are|was|were|has|have|had|could|should|would|must|need|ai|ca|wo)n'?t\b|\b(can)not\b"
)
_STEMS = {"ai": "is", "ca": "can", "wo": "will"}
_WORD = re.compile(r"\d*\.?\d+|[^\W\d_]+|[.,;:!?(<>]")
_ENDING = re.compile(r"(?<=..)(ing|ed|es|s|e|ly)$")
_STEM_SHIFT = 31


def split_words(text: str) -> list[str]:
    """Lower-case words, numbers and the marks that part clauses. "Don't" and "dont" are "do", "not"."""
    text = text.lower().replace("\u2019", "'")
    return _WORD.findall(_CONTRACTION.sub(lambda m: f"{_STEMS.get(m[1], m[1] or m[2])} not", text))


def word_ids(words: Iterable[str]) -> Ints:
    """A word's id is a hash, so it needs no vocabulary and is the same in every release."""
    return np.array(list(map(_id, words)), np.int64)


def stems(ids: Ints) -> Ints:
    """A number that the regular inflections of a word share."""
    return ids >> _STEM_SHIFT


def as_words(texts: pa.Array | Sequence[str]) -> Tokens:
    """The ids of each text's `split_words`."""
    distinct, runs = distinct_words(pc.utf8_split_whitespace(as_array(texts)))
    ids = list(map(_ids, distinct))
    lengths = np.fromiter(map(len, ids), np.int64, len(ids))
    return runs.spelt_out(Tokens.joined(np.fromiter(chain.from_iterable(ids), np.int64), lengths))


def look_up(keys: Ints, known: Ints) -> Ints:
    """The place of each key among the `known`, or -1."""
    return pc.index_in(pa.array(keys), pa.array(known)).fill_null(-1).to_numpy()


def look_up_sorted(keys: Ints, known: Ints) -> Ints:
    """As `look_up`, which spends most of its time on indexing `known` when there are few keys."""
    if len(keys) >= len(known) // 4:
        return look_up(keys, known)
    places = np.searchsorted(known, keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1)


def _id(word: str) -> int:
    return crc32(_ENDING.sub("", word).encode()) << _STEM_SHIFT | crc32(word.encode()) >> 1


@remembering_words
def _ids(run: str) -> list[int]:
    return list(map(_id, split_words(run)))
