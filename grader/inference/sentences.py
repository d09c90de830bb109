"""Answers as sequences of sentences, which is how the sentence-LSTM reads them."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Floats, Ints, rows_by_value
from grader.inference.network import Architecture, Backend, BatchDone, HeadOfEachText
from grader.inference.tokens import TextTokenizer, Tokens

MOST_SENTENCES = 64
"""Any further sentences are read as part of the last."""


class SentenceTokenizer(TextTokenizer):
    """Puts the separator token after each sentence. Nothing that a student types can give that token."""

    def tokenise(self, texts: pa.Array | Sequence[str]) -> Tokens:
        texts = pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
        lines = pc.replace_substring_regex(texts, r"(\D[.!?]|\d{3}\.)\s+", "\\1\n")
        sentences = pc.split_pattern_regex(lines, r"\s*\n\s*", max_splits=MOST_SENTENCES - 1)
        tokens = super().tokenise(sentences.flatten())
        ends = tokens.offsets + np.arange(len(tokens) + 1)
        return Tokens(
            np.insert(tokens.ids, tokens.offsets[1:], self.sep_id), ends[sentences.offsets.to_numpy()]
        )


def split_sentences(tokens: Tokens, sep_id: int) -> tuple[Tokens, Ints]:
    """The sentences in the output of `SentenceTokenizer`, and how many each text has."""
    is_separator = tokens.ids == sep_id
    ends = np.flatnonzero(is_separator)
    sentences = Tokens(tokens.ids[~is_separator], np.append(0, ends - np.arange(len(ends))))
    return sentences, np.bincount(tokens.rows[is_separator], minlength=len(tokens))


def pool_sentences(
    vectors: Floats, counts: Ints, centres: Floats, pool: Callable[[Floats], Floats]
) -> Floats:
    """One vector for each text, from its `counts` sentence vectors and its question's mean answer.

    `pool` gets [B, 1 + S, D], without padding: the mean answer, then the sentences.
    """
    starts = np.cumsum(counts) - counts
    pooled = np.zeros((len(counts), vectors.shape[1]), np.float32)
    for count, rows in rows_by_value(counts):
        sentences = vectors[starts[rows, None] + np.arange(count)]
        pooled[rows] = pool(np.concatenate([centres[rows, None], sentences], axis=1))
    return pooled


class SentenceLstm(Architecture):
    """Encodes each sentence alone, and pools an answer's sentences with an LSTM."""

    name = "sentence-lstm"
    title = "A sentence-LSTM"
    tokenizer_class = SentenceTokenizer
    grades_new_questions = False
    pooler_file = "reader.onnx"

    def encode(
        self, backend: Backend, tokens: Tokens, done: BatchDone | None, heads: HeadOfEachText
    ) -> Floats:
        sentences, counts = split_sentences(tokens, backend.tokenizer.sep_id)
        vectors = backend.run_encoder(sentences)
        centres = np.zeros((len(tokens), vectors.shape[1]), np.float32)
        for row, head in enumerate(heads):
            if head:
                centres[row] = head.centre
        pooled = pool_sentences(vectors, counts, centres, backend.run_pooler)
        if done:
            done(np.arange(len(tokens)))
        return pooled
