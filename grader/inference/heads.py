"""A question's head: what a model learnt from that question's grades, on top of the shared network."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa

from grader.arrays import Floats, Ints
from grader.inference.credited_wording import STORED, CreditedWording
from grader.inference.outlines import outlines
from grader.inference.tokens import Tokens
from grader.questions.bank import Question, Reference
from grader.text import collapse_spaces

UNSEEN, DISPUTED = -1, -2

HASH_BITS = 22
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)


def hash_parts(ids: Ints) -> tuple[Ints, Ints, Ints]:
    """Each token's own 64-bit hash, and the terms that it adds to a pair's as its first and second token."""
    ids = ids.astype(np.uint64) + np.uint64(1)
    single = ids * _MIXERS[0]
    return single, single * _MIXERS[1], ids * _MIXERS[1]


def top_bits(hashes: Ints) -> Ints:
    return (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int64)


def ngrams(tokens: Tokens) -> tuple[Ints, Ints]:
    """Each text's distinct tokens and token pairs: the texts' indices, ascending, and the hashes."""
    rows, (single, first, second) = tokens.rows, hash_parts(tokens.ids)
    within = rows[1:] == rows[:-1]
    hashes = top_bits(np.concatenate([single, (first[:-1] + second[1:])[within]]))
    keys = np.sort(np.concatenate([rows, rows[1:][within]]) << HASH_BITS | hashes)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys >> HASH_BITS, keys & ((1 << HASH_BITS) - 1)


def find_ngrams(rows: Ints, hashes: Ints, known: Ints) -> tuple[Ints, Ints]:
    """Of the n-grams that are `known` (ascending), the rows and their places there."""
    if not len(known):
        return rows[:0], rows[:0]
    places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
    found = known[places] == hashes
    return rows[found], places[found]


def tf_idf(tokens: Tokens, known: Ints, idf: Floats) -> tuple[Ints, Ints, Floats]:
    """Rows, columns and values of the texts' unit-length vectors over the `known` n-grams, for fitting."""
    rows, columns = find_ngrams(*ngrams(tokens), known)
    values = idf[columns].astype(np.float64)
    return rows, columns, values / np.sqrt(np.bincount(rows, values * values))[rows]


def vector_prior(size: int) -> Floats:
    """The prior standard deviation of a head's weight on each entry of the encoder's vector.

    That vector is a sentence embedding, a bag of embeddings of the same size, and one length feature.
    """
    sentence, bag, length = 2.6 / np.sqrt(size), 1.4 / np.sqrt(size), 3
    return np.repeat([sentence, bag, length], [size // 2, size // 2, 1])


def text_hashes(texts: Iterable[str]) -> Ints:
    digests = (blake2b(collapse_spaces(text).encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<i8")


@dataclass(frozen=True)
class QuestionHead:
    """A linear model over the encoder's vector and hashed n-grams, which corrects the graph's logits."""

    weights: Floats  # [K, D]
    bias: Floats  # [K]
    ngrams: Ints  # [N], ascending hashes
    idf: Floats  # [N]
    ngram_weights: Floats  # [K, N]
    centre: Floats  # [D], the mean training answer
    usual_distance: float  # The mean of the training answers' distances from it
    distance_spread: float  # And their standard deviation
    picked: tuple[Reference, ...]  # References that training chose, for scores that had none
    graded: Ints  # [G], the ascending hashes of the answers that people graded
    graded_levels: Ints  # [G], their labels, or DISPUTED where they gave one text different scores
    credited: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # [2C], credited answers' outlines
    wording: CreditedWording = field(default_factory=CreditedWording)

    @classmethod
    def linear(cls, weights: Floats, bias: Floats) -> "QuestionHead":
        """A term over the encoder's vector alone."""
        no_floats, no_ints = np.zeros((len(bias), 0), np.float32), np.zeros(0, np.int32)
        centre = np.zeros_like(weights[0])
        return cls(weights, bias, no_ints, no_floats[0], no_floats, centre, 0, 1, (), no_ints, no_ints)

    def remembering(self, texts: Iterable[str], labels: Ints) -> "QuestionHead":
        """With people's grades kept by hash, so that the model never overrules one."""
        texts = list(texts)
        credited = np.unique(outlines(texts)[labels > 0], axis=0).ravel()
        agreed: dict[int, int] = {}
        for key, label in zip(text_hashes(texts).tolist(), labels.tolist(), strict=True):
            agreed[key] = label if agreed.get(key, label) == label else DISPUTED
        keys, kept = np.array(sorted(agreed.items()), np.int64).T
        wording = CreditedWording.of(texts, labels)
        return replace(self, graded=keys, graded_levels=kept, credited=credited, wording=wording)

    def earlier_labels(self, texts: Iterable[str]) -> Ints:
        """The label that people gave to each very text in training, or UNSEEN, or DISPUTED."""
        keys = text_hashes(texts)
        indices = np.minimum(np.searchsorted(self.graded, keys), len(self.graded) - 1)
        return np.where(self.graded[indices] == keys, self.graded_levels[indices], UNSEEN)

    def known_share(self, tokens: Tokens) -> Floats:
        """Of each text's tokens and token pairs, the share that this question's graded answers also have."""
        rows, hashes = ngrams(tokens)
        known = np.bincount(rows, np.isin(hashes, self.ngrams), len(tokens))
        return known / np.maximum(np.bincount(rows, minlength=len(tokens)), 1)

    def novelty_terms(self) -> tuple[Floats, float]:
        """The weights [D] and bias of a vector's novelty.

        That is how much further from the centre it is than a training answer, in standard deviations.
        """
        scale = 1 / self.distance_spread
        return scale * distance_weights(self.centre), -scale * self.usual_distance

    def complete(self, question: Question) -> Question:
        """The question, with the references that training picked for each score that has none."""
        covered = {reference.score for reference in question.references}
        added = tuple(reference for reference in self.picked if reference.score not in covered)
        return replace(question, references=question.references + added)


def distance_weights(centre: Floats) -> Floats:
    """These give the negated dot product, which ranks vectors of like length as the distance does."""
    return -centre / len(centre)


_MATRICES = ("weights", "ngram_weights")
_FLOATS = pa.list_(pa.float32())
_REFERENCE = pa.struct([("id", pa.string()), ("score", pa.float64()), ("text", pa.string())])
_SCHEMA = pa.schema(
    {
        "fingerprint": pa.string(),
        "weights": _FLOATS,
        "bias": _FLOATS,
        "ngrams": pa.list_(pa.int32()),
        "idf": _FLOATS,
        "ngram_weights": _FLOATS,
        "centre": _FLOATS,
        "usual_distance": pa.float64(),
        "distance_spread": pa.float64(),
        "picked": pa.list_(_REFERENCE),
        "graded": pa.list_(pa.int64()),
        "graded_levels": pa.list_(pa.int16()),
        "credited": pa.list_(pa.int64()),
        "wording": STORED,
    }
)


def dump_heads(heads: Mapping[str, QuestionHead]) -> bytes:
    """An Arrow file with a row for each question's fingerprint."""

    def cells(name: str) -> Iterable[Any]:
        for one in heads.values():
            value = getattr(one, name)
            if name == "picked":
                value = [vars(reference) for reference in value]
            yield value.ravel() if name in _MATRICES else value

    columns: dict[str, list[Any]] = {"fingerprint": list(heads)} | {
        one.name: list(cells(one.name)) for one in fields(QuestionHead) if one.name != "wording"
    }
    columns["wording"] = [one.wording.to_cell() for one in heads.values()]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, _SCHEMA) as writer:
        writer.write_table(pa.table(columns, _SCHEMA))
    return sink.getvalue().to_pybytes()


def load_heads(data: bytes) -> dict[str, QuestionHead]:
    table = pa.ipc.open_file(data).read_all()
    heads = {}
    for row in range(table.num_rows):
        cells = {
            name: column[row].values.to_numpy()
            if pa.types.is_list(column.type) and name != "picked"
            else column[row].as_py()
            for name, column in zip(table.column_names, table.columns, strict=True)
            if name != "wording"
        }
        fingerprint = cells.pop("fingerprint")
        cells |= {name: cells[name].reshape(len(cells["bias"]), -1) for name in _MATRICES}
        cells["picked"] = tuple(Reference(**reference) for reference in cells["picked"])
        if "wording" in table.column_names:  # A model of 0.1.0 has none.
            cells["wording"] = CreditedWording.from_cell(table["wording"][row])
        heads[fingerprint] = QuestionHead(**cells)
    return heads
