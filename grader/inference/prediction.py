"""Answers to probabilities: encode, relate, apply the heads. A checkpoint and its export share this path."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.inference.blocks import cut, from_blocks, question_blocks
from grader.inference.contrast import contrast
from grader.inference.head_graph import DeviceHeads, head_tables
from grader.inference.heads import UNSEEN, QuestionHead
from grader.inference.network import BatchDone, Network
from grader.inference.nodes import QuestionNodes, question_nodes
from grader.inference.pairs import Reading, read
from grader.inference.tokens import Tokens
from grader.questions.bank import QuestionBank
from grader.questions.plain import plain_answer
from grader.responses.labelled import LabelledAnswers


@dataclass(frozen=True)
class Predictions:
    """The raw prediction for answers to any questions. K and R are the most that any of those has."""

    logits: Floats  # [N, K], -inf past the end of a shorter scale
    probabilities: Floats  # [N, K], calibrated, and 0 there
    similarity: Floats  # [N, R], -inf past a question's last reference
    closeness: Floats  # [N, R], likewise. It ranks the references of one score
    novelty: Floats  # [N], NaN on a question that the model was not trained on


@dataclass(frozen=True)
class _Group:
    """Questions with the same numbers of references and levels, on the device. One call serves them all.

    Padding a question to another's shape would change the order of its sums, and so their rounding.
    """

    references: int
    levels: int
    nodes: Any
    heads: DeviceHeads


class Predictor:
    """A network with the questions that it grades. A question is encoded once, when it is first needed.

    `heads` are keyed by the fingerprints of `questions`, and `temperatures` (default 1) by their ids. A
    question's index is its position in `questions`.
    """

    def __init__(
        self,
        network: Network,
        questions: QuestionBank,
        heads: Mapping[str, QuestionHead],
        temperatures: Mapping[str, float] | None = None,
    ) -> None:
        self.network = network
        self.heads = {q.id: heads[q.fingerprint] for q in questions.values() if q.fingerprint in heads}
        self.questions = [
            self.heads[q.id].complete(q) if q.id in self.heads else q for q in questions.values()
        ]
        self.question_indices = {question.id: index for index, question in enumerate(self.questions)}
        self._temperatures = temperatures or {}
        self._groups: list[_Group] = []
        self._group_of, self._place_in_group = np.full((2, len(self.questions)), -1, np.int64)
        self._lock = Lock()

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self.network.encode(self.network.tokenizer.tokenise(texts))

    def encode(self, question_indices: Ints, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        """The vectors that `predict` takes."""
        heads = (self.heads.get(self.questions[index].id) for index in question_indices)
        return self.network.encode(tokens, done, heads)

    def read(self, question_indices: Ints, texts: pa.Array, done: BatchDone | None = None) -> Reading:
        """The cross-encoder's part, whose logits are the `extra_logits` that `predict_rows` takes."""
        return read(self.network.cross_encoder, self.questions, question_indices, texts, done)

    def predict_rows(
        self, question_indices: Ints, tokens: Tokens, vectors: Floats, extra_logits: Floats | None = None
    ) -> Predictions:
        """Relate each answer to its question. `extra_logits` [N, K] are added to the relational graph's."""
        self._encode_questions(np.unique(question_indices))
        group_of, place_of = self._group_of[question_indices], self._place_in_group[question_indices]
        runner, batches, most_levels, most_references = self.network.runner, [], 0, 0
        for number, rows in rows_by_value(group_of):
            group = self._groups[number]
            batches += cut(
                rows[np.argsort(place_of[rows], kind="stable")], max(group.references, 8), runner.kind
            )
            most_levels, most_references = (
                max(most_levels, group.levels),
                max(most_references, group.references),
            )

        def filled(value: float, *width: int) -> Floats:
            return np.full((len(question_indices), *width), value, np.float32)

        made = Predictions(
            logits=filled(-np.inf, most_levels),
            probabilities=filled(0, most_levels),
            similarity=filled(-np.inf, most_references),
            closeness=filled(-np.inf, most_references),
            novelty=filled(np.nan),
        )

        def run(rows: Ints) -> None:
            group, (blocks, cells) = self._groups[group_of[rows[0]]], question_blocks(place_of[rows])
            blocks = rows[blocks]
            answers, places = vectors[blocks], place_of[blocks[:, 0]]
            logits, similarity = self.network.relate(answers, group.nodes, places)
            if extra_logits is not None:
                logits = logits + extra_logits[blocks, : group.levels]
            outputs = group.heads.run(logits, similarity, answers, tokens.take(blocks.ravel()), places)
            logits, probabilities, closeness, novelty, similarity = (
                from_blocks(part, cells) for part in (*outputs, similarity)
            )
            made.logits[rows, : group.levels], made.probabilities[rows, : group.levels] = (
                logits,
                probabilities,
            )
            made.similarity[rows, : group.references] = similarity[:, : group.references]
            made.closeness[rows, : group.references] = closeness[:, : group.references]
            made.novelty[rows] = novelty

        runner.in_batches(run, batches)
        return made

    def logits(self, answers: LabelledAnswers, vectors: Floats | None = None) -> Floats:
        """[N, K] for the longest scale, with -inf past the end of a shorter one."""
        logits = np.full((len(answers), max(len(q.scores) for q in self.questions)), -np.inf)
        if len(answers):
            tokens = self.network.tokenizer.tokenise(list(answers.texts))
            indices = np.array([self.question_indices[key] for key in answers.question_ids], int)
            vectors = self.encode(indices, tokens) if vectors is None else vectors
            reading = self.read(indices, pa.array(answers.texts, pa.string()))
            own = self.predict_rows(indices, tokens, vectors, reading.logits).logits
            logits[:, : own.shape[1]] = own
        return logits

    def seen(self, question_id: str, texts: Sequence[str]) -> Flags:
        """Which of these answers to a question the model was trained or validated on."""
        if not (head := self.heads.get(question_id)):
            return np.zeros(len(texts), bool)
        question = self.questions[self.question_indices[question_id]]
        return head.earlier_labels([plain_answer(question, text) for text in texts]) != UNSEEN

    def _encode_questions(self, indices: Ints) -> None:
        with self._lock:
            new = indices[self._group_of[indices] < 0].tolist()
            if not new:
                return
            questions = [self.questions[index] for index in new]
            nodes = dict(zip(new, question_nodes(questions, self.encode_texts), strict=True))
            by_shape = defaultdict(list)
            for index, question in zip(new, questions, strict=True):
                by_shape[len(question.references), len(question.scores)].append(index)
            for alike in by_shape.values():
                self._groups.append(self._group(alike, QuestionNodes.stacked([nodes.pop(i) for i in alike])))
                self._group_of[alike], self._place_in_group[alike] = len(self._groups) - 1, range(len(alike))

    def _group(self, indices: Iterable[int], nodes: QuestionNodes) -> _Group:
        questions = [self.questions[index] for index in indices]
        references, levels = len(questions[0].references), len(questions[0].scores)
        tables = head_tables(
            [self.heads.get(question.id) for question in questions],
            [self._temperatures.get(question.id, 1) for question in questions],
            contrast(nodes),
            levels,
            nodes.question.shape[1],
        )
        return _Group(
            references, levels, self.network.to_device(nodes), DeviceHeads(self.network.runner, *tables)
        )
