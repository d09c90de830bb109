"""Answers as sequences of sentences, which is how the sentence-LSTM reads them."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Floats, Ints, rows_by_value
from grader.inference.tokens import TextTokenizer, Tokens

MOST_SENTENCES = 64
"""Any further ones are read as part of the last."""


class SentenceTokenizer(TextTokenizer):
    """Puts the encoder's end mark after each sentence. No text can give that token."""

    def tokenise(self, texts: pa.Array | Sequence[str]) -> Tokens:
        texts = pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
        lines = pc.replace_substring_regex(texts, r"(\D[.!?]|\d{3}\.)\s+", "\\1\n")
        sentences = pc.split_pattern_regex(lines, r"\s*\n\s*", max_splits=MOST_SENTENCES - 1)
        tokens = super().tokenise(sentences.flatten())
        ends = tokens.offsets + np.arange(len(tokens) + 1)
        return Tokens(np.insert(tokens.ids, tokens.offsets[1:], self.end), ends[sentences.offsets.to_numpy()])

    def split(self, tokens: Tokens) -> tuple[Tokens, Ints]:
        """The sentences, and how many each text has."""
        marks = tokens.ids == self.end
        ends = np.flatnonzero(marks)
        sentences = Tokens(tokens.ids[~marks], np.append(0, ends - np.arange(len(ends))))
        return sentences, np.bincount(tokens.rows[marks], minlength=len(tokens))


def read_in_order(
    vectors: Floats, counts: Ints, centres: Floats | None, read: Callable[[Floats], Floats]
) -> Floats:
    """One vector for each text. `read` gets [B, 1 + S, D], without padding: a centre, then the sentences.

    A text's centre is the mean answer to its question. Only the estimate of its credit depends on that.
    """
    starts = np.cumsum(counts) - counts
    whole = np.zeros((len(counts), vectors.shape[1]), np.float32)
    for count, rows in rows_by_value(counts):
        first = (whole if centres is None else centres)[rows, None]
        whole[rows] = read(np.concatenate([first, vectors[starts[rows, None] + np.arange(count)]], axis=1))
    return whole
