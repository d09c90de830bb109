"""Which answers the encoder cannot read: another language, another script, or keys struck at random.

Such text falls apart into fragments of words, or into tokens that the vocabulary does not have.
"""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, Ints
from grader.inference.tokens import TextTokenizer, Tokens
from grader.scoring.asked import Asked
from grader.tables.sheet import flags

_OTHER, _WORD, _FRAGMENT, _UNKNOWN = range(4)
_FREE_FRAGMENTS = 3
"""A typo or a rare term in a short answer makes this many."""

_LEAST_LIMIT = 0.25
_MOST_UNKNOWN = 0.3
_FAMILIAR = 0.6


def token_kinds(tokenizer: TextTokenizer) -> Ints:
    """For each token id: whether it starts a word, continues one, is unknown text, or has no letter."""
    backend = tokenizer.backend
    ids = range(max(backend.get_vocab().values()) + 1)
    (lead, *_) = backend.encode("a", add_special_tokens=False).ids
    skip = len(backend.decode([lead]))
    # Decoding after another token shows, for any kind of tokenizer, whether a space comes first.
    pieces = [text[skip:] for text in backend.decode_batch([[lead, i] for i in ids])]
    kinds = np.array([_kind(piece) for piece in pieces], np.uint8)
    model = json.loads(tokenizer.json)["model"]
    unknown = backend.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    if unknown is not None:
        kinds[unknown] = _UNKNOWN
    return kinds


def _kind(piece: str) -> int:
    letters = piece.strip()
    if not any(character.isalpha() or character == "\ufffd" for character in letters):
        return _OTHER
    lone_foreign_letter = len(letters) == 1 and not letters.isascii()
    return _WORD if piece[0].isspace() and not lone_foreign_letter else _FRAGMENT


def _counts(tokens: Tokens, kinds: Ints) -> Ints:
    return np.bincount(tokens.rows * 4 + kinds[tokens.ids], minlength=4 * len(tokens)).reshape(-1, 4).T


def _fragmentation(counts: Ints) -> Floats:
    return (counts[_FRAGMENT] - _FREE_FRAGMENTS) / np.maximum(counts[_WORD] + counts[_FRAGMENT], 1)


def fragmentation_limit(graded: Tokens, kinds: Ints) -> float:
    """A limit that lets through nearly all answers like those that people graded for this model."""
    usual = np.quantile(_fragmentation(_counts(graded, kinds)), 0.99)
    return round(max(_LEAST_LIMIT, float(usual)), 3)


def unreadable(texts: pa.Array, tokens: Tokens, kinds: Ints, limit: float, asked: Asked) -> Flags:
    counts = _counts(tokens, kinds)
    fragmented = _fragmentation(counts) > limit
    # A subject's own terms fall apart too. Another script's few letters would soon all be known.
    for index, rows in asked.among(fragmented & flags(pc.string_is_ascii(texts))):
        if head := asked.heads[index]:
            fragmented[rows] = head.known_share(tokens.take(rows)) < _FAMILIAR
    return fragmented | (counts[_UNKNOWN] >= _MOST_UNKNOWN * tokens.lengths)
