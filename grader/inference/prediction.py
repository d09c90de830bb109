"""Answers to logits and similarities: encode, then relate. The checkpoint and its export share this path."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.inference.contrast import Contrast
from grader.inference.heads import UNSEEN, QuestionHead
from grader.inference.network import BatchDone, Network
from grader.inference.nodes import question_nodes
from grader.inference.tokens import Tokens
from grader.questions.bank import Question, QuestionBank
from grader.questions.plain import plain_answer
from grader.responses.labelled import LabelledAnswers


@dataclass(frozen=True)
class Prediction:
    """The raw prediction for the answers to one question, which are `rows` of the input."""

    question: Question
    rows: Ints
    logits: Floats  # [B, K]
    similarity: Floats  # [B, R]
    closeness: Floats  # [B, R], which ranks the references of one score
    novelty: Floats  # [B], NaN on a question that the model was not trained on


class Predictor:
    """A network with the questions that it grades. A question is encoded once, when it is first needed.

    `heads` are keyed by the fingerprints of `questions`. A question's index is its position in them.
    """

    def __init__(self, network: Network, questions: QuestionBank, heads: Mapping[str, QuestionHead]) -> None:
        self.network = network
        self.heads = {q.id: heads[q.fingerprint] for q in questions.values() if q.fingerprint in heads}
        self.questions = [
            self.heads[q.id].complete(q) if q.id in self.heads else q for q in questions.values()
        ]
        self.question_indices = {question.id: index for index, question in enumerate(self.questions)}
        self._encoded: dict[int, tuple[Any, Contrast]] = {}
        self._lock = Lock()

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self.network.encode(self.network.tokenizer.tokenise(texts))

    def encode(self, question_indices: Ints, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        """The vectors that `predict` takes."""
        heads = (self.heads.get(self.questions[index].id) for index in question_indices)
        return self.network.encode(tokens, done, heads)

    def predict(self, question_indices: Ints, tokens: Tokens, vectors: Floats) -> Iterator[Prediction]:
        """Relate each answer to its question."""
        self._encode_questions(np.unique(question_indices).tolist())
        for index, rows in rows_by_value(question_indices):
            question, answers = self.questions[index], vectors[rows]
            on_device, contrast = self._encoded[index]
            logits, similarity = self.network.relate(answers, on_device)
            novelty: Floats = np.full(len(rows), np.nan)
            if head := self.heads.get(question.id):
                logits, novelty = head.logits(logits, answers, tokens.take(rows)), head.novelty(answers)
            unpadded = np.s_[:, : len(question.references)]
            closeness = contrast.closeness(similarity)
            yield Prediction(question, rows, logits, similarity[unpadded], closeness[unpadded], novelty)

    def logits(self, answers: LabelledAnswers, vectors: Floats | None = None) -> Floats:
        """[N, K] for the longest scale, with -inf past the end of a shorter one."""
        logits = np.full((len(answers), max(len(q.scores) for q in self.questions)), -np.inf)
        if len(answers):
            tokens = self.network.tokenizer.tokenise(list(answers.texts))
            indices = np.array([self.question_indices[key] for key in answers.question_ids], int)
            vectors = self.encode(indices, tokens) if vectors is None else vectors
            for prediction in self.predict(indices, tokens, vectors):
                logits[prediction.rows, : len(prediction.question.scores)] = prediction.logits
        return logits

    def seen(self, question_id: str, texts: Sequence[str]) -> Flags:
        """Which of these answers to a question the model was trained or validated on."""
        if not (head := self.heads.get(question_id)):
            return np.zeros(len(texts), bool)
        question = self.questions[self.question_indices[question_id]]
        return head.earlier_labels([plain_answer(question, text) for text in texts]) != UNSEEN

    def _encode_questions(self, indices: Iterable[int]) -> None:
        with self._lock:
            if new := [index for index in indices if index not in self._encoded]:
                all_nodes = question_nodes([self.questions[index] for index in new], self.encode_texts)
                for index, nodes in zip(new, all_nodes, strict=True):
                    self._encoded[index] = self.network.to_device(nodes), Contrast.of(nodes)
