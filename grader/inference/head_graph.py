"""The inputs of the heads' graph (`networks.heads`), and running it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.blocks import from_blocks, question_blocks
from grader.inference.heads import HASH_BITS, QuestionHead, find_ngrams, ngrams
from grader.inference.sessions import Runner
from grader.inference.tokens import Tokens


class HeadTables(NamedTuple):
    """The graph's inputs for Q questions of one shape. Head 0 and n-gram 0 add nothing."""

    temperature: Floats  # [Q]
    contrast: Floats  # [Q, R, R]
    contrast_bias: Floats  # [Q, R]
    head_places: Ints  # [Q], each question's head
    weights: Floats  # [H, K + 1, D], whose last row gives the novelty
    bias: Floats  # [H, K + 1]
    idf: Floats  # [N]
    ngram_weights: Floats  # [N, K]


def head_tables(
    heads: Sequence[QuestionHead | None],
    temperatures: Sequence[float],
    contrast: tuple[Floats, Floats],
    levels: int,
    vector_size: int,
) -> tuple[HeadTables, Ints]:
    """The tables, and the ascending key [N] of each n-gram: its head's place, and then its hash."""
    trained = [head for head in heads if head]
    ends = np.cumsum([1, *(len(head.ngrams) for head in trained)])
    weights = np.zeros((len(ends), levels + 1, vector_size), np.float32)
    bias, ngram_weights = np.zeros(weights.shape[:2], np.float32), np.zeros((ends[-1], levels), np.float32)
    idf, keys = np.zeros(ends[-1], np.float32), np.full(ends[-1], -1, np.int64)
    bias[0, -1] = np.nan
    for place, head in enumerate(trained, 1):
        own, known = np.s_[: len(head.bias)], np.s_[ends[place - 1] : ends[place]]
        weights[place, own], bias[place, own] = head.weights, head.bias
        weights[place, -1], bias[place, -1] = head.novelty_terms()
        idf[known], ngram_weights[known, own] = head.idf, head.ngram_weights.T
        keys[known] = place << HASH_BITS | head.ngrams.astype(np.int64)
    has_head = np.array([head is not None for head in heads])
    own_terms = [np.asarray(part, np.float32) for part in (temperatures, *contrast)]
    return HeadTables._make(
        [*own_terms, np.cumsum(has_head) * has_head, weights, bias, idf, ngram_weights]
    ), keys


class DeviceHeads:
    """The tables of some questions, which stay on the device for all their answers."""

    def __init__(self, runner: Runner, tables: HeadTables, keys: Ints) -> None:
        self._session, self._tables = runner.heads, runner.to_device(tables._asdict())
        self._head_places, self._keys = tables.head_places, keys

    def run(
        self, graph_logits: Floats, similarity: Floats, vectors: Floats, tokens: Tokens, places: Ints
    ) -> list[Floats]:
        """The outputs of `Heads.forward`, for blocks of answers. `tokens` run through the blocks."""
        rows = found = places[:0]
        if len(self._keys) > 1:
            rows, hashes = ngrams(tokens)
            heads = self._head_places[places].repeat(vectors.shape[1])
            rows, found = find_ngrams(rows, heads[rows] << HASH_BITS | hashes, self._keys)
        floats = {"graph_logits": graph_logits, "similarity": similarity, "vectors": vectors}
        inputs = {name: np.asarray(part, np.float32) for name, part in floats.items()}
        # With n-gram 0, no input is empty.
        indices = {"places": places, "ngram_rows": np.append(rows, 0), "ngram_places": np.append(found, 0)}
        return self._session.run({**inputs, **indices, **self._tables})


@cache
def cpu_runner() -> Runner:
    """For the heads of a network that is not itself in ONNX Runtime."""
    return Runner()


def head_logits(head: QuestionHead, vectors: Floats, tokens: Tokens) -> Floats:
    """What one head adds to the graph's logits, [B, K]."""
    levels, no_contrast = len(head.bias), (np.zeros((1, 1, 1)), np.zeros((1, 1)))
    heads = DeviceHeads(cpu_runner(), *head_tables([head], [1], no_contrast, levels, vectors.shape[1]))
    rows, cells = question_blocks(np.zeros(len(tokens), np.int64))
    zeros = np.zeros((*rows.shape, levels))
    outputs = heads.run(zeros, zeros[..., :1], vectors[rows], tokens.take(rows.ravel()), 0 * rows[:, 0])
    return from_blocks(outputs[0], cells)
