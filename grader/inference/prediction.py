"""Answers to logits and similarities: encode, then relate. The checkpoint and its export share this path."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, Protocol

import numpy as np

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.inference.contrast import Contrast
from grader.inference.heads import UNSEEN, QuestionHead
from grader.inference.nodes import QuestionNodes, question_nodes
from grader.inference.sentences import SentenceTokenizer
from grader.inference.tokens import TextTokenizer, Tokens
from grader.questions.bank import Question, QuestionBank
from grader.responses.labelled import LabelledAnswers


class Network(Protocol):
    """The encoder and the relational graph, in torch or in ONNX Runtime."""

    @property
    def tokenizer(self) -> TextTokenizer: ...

    def encode(
        self, tokens: Tokens, done: Callable[[Ints], None] | None = None, centres: Floats | None = None
    ) -> Floats: ...

    def to_device(self, nodes: QuestionNodes) -> Any: ...

    def relate(self, answers: Floats, held: Any) -> tuple[Floats, Floats]: ...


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
    """A network with the questions that it grades. A question is encoded once, when it is first needed."""

    def __init__(self, network: Network, questions: QuestionBank, learnt: Mapping[str, QuestionHead]) -> None:
        self.network = network
        self.heads = {q.id: learnt[q.fingerprint] for q in questions.values() if q.fingerprint in learnt}
        self.questions = [
            self.heads[q.id].complete(q) if q.id in self.heads else q for q in questions.values()
        ]
        self.question_indices = {question.id: number for number, question in enumerate(self.questions)}
        self._held: dict[int, tuple[Any, Contrast]] = {}
        self._lock = Lock()

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self.network.encode(self.network.tokenizer.tokenise(texts))

    def encode(self, numbers: Ints, tokens: Tokens, done: Callable[[Ints], None] | None = None) -> Floats:
        """The vectors that `predict` takes."""
        centres = None
        if isinstance(self.network.tokenizer, SentenceTokenizer) and self.heads:
            unknown = np.zeros_like(next(iter(self.heads.values())).centre)
            heads = (self.heads.get(self.questions[number].id) for number in numbers.tolist())
            centres = np.array([head.centre if head else unknown for head in heads])
        return self.network.encode(tokens, done, centres)

    def predict(self, numbers: Ints, tokens: Tokens, vectors: Floats) -> Iterator[Prediction]:
        """Relate each answer to its question, given by its place in `questions`."""
        self._hold(np.unique(numbers).tolist())
        for number, rows in rows_by_value(numbers):
            question, answers = self.questions[number], vectors[rows]
            held, contrast = self._held[number]
            logits, similarity = self.network.relate(answers, held)
            novelty: Floats = np.full(len(rows), np.nan)
            if learnt := self.heads.get(question.id):
                logits, novelty = learnt.logits(logits, answers, tokens.take(rows)), learnt.novelty(answers)
            real = np.s_[:, : len(question.references)]
            yield Prediction(
                question, rows, logits, similarity[real], contrast.closeness(similarity)[real], novelty
            )

    def logits(self, graded: LabelledAnswers, vectors: Floats | None = None) -> Floats:
        """[N, K] for the longest scale, with -inf past the end of a shorter one."""
        tokens = self.network.tokenizer.tokenise(list(graded.texts))
        numbers = np.array([self.question_indices[question_id] for question_id in graded.question_ids], int)
        logits = np.full((len(graded), max(len(q.scores) for q in self.questions)), -np.inf)
        for p in self.predict(numbers, tokens, self.encode(numbers, tokens) if vectors is None else vectors):
            logits[p.rows, : p.logits.shape[1]] = p.logits
        return logits

    def seen(self, question_id: str, texts: Sequence[str]) -> Flags:
        """Which of these answers to a question the model was trained on."""
        learnt = self.heads.get(question_id)
        return learnt.earlier_labels(texts) != UNSEEN if learnt else np.zeros(len(texts), bool)

    def _hold(self, numbers: Iterable[int]) -> None:
        with self._lock:
            if new := [number for number in numbers if number not in self._held]:
                nodes = question_nodes([self.questions[number] for number in new], self.encode_texts)
                for number, own in zip(new, nodes, strict=True):
                    self._held[number] = self.network.to_device(own), Contrast.of(own)
