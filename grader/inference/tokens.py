"""Texts as token ids, and their arrangement into batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, pre_tokenizers

from grader.arrays import Flags, Ints


@dataclass(frozen=True)
class Tokens:
    """The token ids of many texts, end to end. Text i is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Ints
    offsets: Ints

    @classmethod
    def joined(cls, ids: Ints, lengths: Ints) -> "Tokens":
        return cls(ids, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def rows(self) -> Ints:
        """The text that each token belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, rows: Ints) -> "Tokens":
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        shift = np.repeat(self.offsets[rows] - (np.cumsum(lengths) - lengths), lengths)
        return Tokens.joined(self.ids[np.arange(len(shift)) + shift], lengths)

    def spelt_out(self, pieces: "Tokens") -> "Tokens":
        """With the id i replaced by all of `pieces`' text i."""
        each = pieces.take(self.ids)
        return Tokens(each.ids, each.offsets[self.offsets])

    def sums(self, values: Ints) -> Ints:
        """Of a value for each token, by text. They wrap round like the values' own type."""
        return np.diff(np.concatenate([np.zeros(1, values.dtype), values.cumsum()])[self.offsets])


def as_array(texts: pa.Array | Sequence[str]) -> pa.Array:
    return texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())


def distinct_words(split_texts: pa.ListArray) -> tuple[list[str], Tokens]:
    """The distinct words, and each text as places among them. Answers repeat their words, so Python need
    read each only once.
    """
    distinct, offsets = split_texts.flatten().dictionary_encode(), split_texts.offsets.to_numpy()
    return distinct.dictionary.to_pylist(), Tokens(distinct.indices.to_numpy(), offsets - offsets[0])


class TextTokenizer:
    """A tokenizer, with its encoder's special tokens and `max_length`."""

    def __init__(self, tokenizer_json: str, max_length: int) -> None:
        self.json = tokenizer_json
        self.max_length = max_length
        self.backend = Tokenizer.from_str(tokenizer_json)
        self.backend.no_padding()
        self.backend.no_truncation()
        # A student who types "[SEP]" has written text, not a control token.
        self.backend.encode_special_tokens = True
        self._cls_id, self.sep_id = self.backend.encode("").ids
        # XLNet puts both special tokens after the text.
        self._cls_first = int(self.backend.encode("a").ids[0] == self._cls_id)
        self._word_by_word = isinstance(self.backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)

    def tokenise(self, texts: pa.Array | Sequence[str]) -> Tokens:
        """Every token of every text, without special tokens."""
        texts = as_array(texts)
        if not self._word_by_word:
            return self._tokenise(texts.to_pylist())
        # No WordPiece token spans a space.
        distinct, words = distinct_words(pc.split_pattern(texts, " "))
        return words.spelt_out(self._tokenise(distinct))

    def _tokenise(self, texts: list[str]) -> Tokens:
        ids = [text.ids for text in self.backend.encode_batch_fast(texts, add_special_tokens=False)]
        lengths = np.fromiter(map(len, ids), np.int64, len(ids))
        return Tokens.joined(np.fromiter(chain.from_iterable(ids), np.int32, lengths.sum()), lengths)

    def input_lengths(self, tokens: Tokens) -> Ints:
        """How many positions of the encoder each text takes."""
        return np.minimum(tokens.lengths + 2, self.max_length)

    def overflows(self, tokens: Tokens) -> Flags:
        """Which texts are longer than the encoder can read."""
        return tokens.lengths + 2 > self.max_length

    def add_special_tokens(self, tokens: Tokens, rows: Ints) -> tuple[Ints, Ints]:
        """The encoder's input for some texts: ids [B, L] with special tokens, and lengths [B]."""
        starts = tokens.offsets[rows]
        lengths = np.minimum(tokens.offsets[rows + 1] - starts + 2, self.max_length).astype(np.int32)
        position = np.arange(lengths.max()) - self._cls_first
        inside = (position >= 0) & (position < lengths[:, None] - 2)
        ids = np.full(inside.shape, self.sep_id, np.int32)
        ids[np.arange(len(ids)), 0 if self._cls_first else lengths - 2] = self._cls_id
        ids[inside] = tokens.ids[(starts[:, None] + position)[inside]]
        return ids, lengths


def batches(lengths: Ints, budget: int, padding: float = 0) -> Iterator[Ints]:
    """Row indices in batches of at most `budget` tokens (or one row), longest first.

    At most the share `padding` of any row is padding. Padding changes the order of floating-point sums,
    so only without it is a row's result independent of its neighbours, bit for bit.
    """
    order = np.argsort(-lengths, kind="stable")
    keys = -lengths[order]
    start = 0
    while start < len(order):
        longest = -int(keys[start])
        shortest = longest - int(longest * padding)
        alike = int(np.searchsorted(keys, -shortest, side="right")) - start
        parts = -(-alike // max(1, budget // longest))
        size = -(-alike // parts)
        yield order[start : start + size]
        start += size
