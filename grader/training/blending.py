"""Adding convex heads to a tuned network, each with the weight that the validation answers support.

Gradient descent learns a question's linear term loosely, and the network never sees n-grams. A head that is
solved exactly, under a prior that knows the scale's order, errs elsewhere, so the sum beats either.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.calibration import fitted_loss
from grader.inference.head_graph import head_logits
from grader.inference.heads import QuestionHead
from grader.inference.nodes import credits
from grader.networks.model import Model
from grader.questions.bank import QuestionBank
from grader.responses.labelled import Grades
from grader.training.augmentation import augmentations
from grader.training.heads import Prior, fit_head

_NGRAMS_ALONE = Prior(vector=0, wording=2)
_WITH_VECTORS = Prior(vector=1, wording=0.7)
_WEIGHTS = (0, 0.25, 0.5, 0.75, 1, 1.5)


@dataclass(frozen=True)
class Term:
    """A head for each question, by fingerprint, and the logits that they give the validation answers."""

    heads: Mapping[str, QuestionHead]
    logits: Floats


class ConvexHeads:
    """Fits terms on the training answers. Without augmentation, they would credit a negated answer."""

    def __init__(self, model: Model, questions: QuestionBank, grades: Grades, seed: int) -> None:
        self.questions, self.grades = questions, grades
        self.graded = grades.training + augmentations(questions, grades.training, random.Random(seed))
        self.tokens, self.validation_tokens = (
            model.tokenizer.tokenise(list(part.texts)) for part in (self.graded, grades.validation)
        )

    def over_ngrams(self) -> Term:
        return self._fit(
            np.zeros((len(self.tokens), 1)), np.zeros((len(self.validation_tokens), 1)), _NGRAMS_ALONE
        )

    def over_vectors(self, model: Model) -> tuple[Term, Floats]:
        """The term over the model's vectors and the n-grams, and the training answers' vectors."""
        with model.mixed_precision():
            vectors, validation_vectors = model.encode(self.tokens), model.encode(self.validation_tokens)
        return self._fit(vectors, validation_vectors, _WITH_VECTORS), vectors[: len(self.grades.training)]

    def _fit(self, vectors: Floats, validation_vectors: Floats, prior: Prior) -> Term:
        heads, validation_rows = {}, self.grades.validation.by_question()
        logits = np.zeros((len(validation_vectors), max(len(q.scores) for q in self.questions.values())))
        for key, rows in self.graded.by_question().items():
            question = self.questions[key]
            heads[question.fingerprint] = head = fit_head(
                vectors[rows],
                self.tokens.take(rows),
                self.graded.labels[rows],
                np.zeros((len(rows), len(question.scores))),
                credits(question),
                prior,
                made_up=int((rows >= len(self.grades.training)).sum()),
            )
            if (own := validation_rows.get(key)) is not None:
                logits[own, : len(head.bias)] = head_logits(
                    head, validation_vectors[own], self.validation_tokens.take(own)
                )
        return Term(heads, logits)


def best_blend(own: Term, terms: Sequence[Term], labels: Ints) -> Term:
    """The network's `own` term, which has no n-grams, plus `terms` that all have the same ones."""

    def logits(weights: Sequence[float]) -> Floats:
        return own.logits + np.tensordot(weights, [term.logits for term in terms], 1)

    weights = min(product(_WEIGHTS, repeat=len(terms)), key=lambda w: fitted_loss(logits(w), labels))
    heads = {}
    for name, linear in own.heads.items():
        head = replace(terms[0].heads[name], weights=linear.weights, bias=linear.bias)
        head = replace(head, ngram_weights=np.zeros_like(head.ngram_weights))
        for weight, term in zip(weights, terms, strict=True):
            added = term.heads[name]
            head = replace(
                head,
                weights=head.weights + weight * added.weights,
                bias=head.bias + weight * added.bias,
                ngram_weights=head.ngram_weights + weight * added.ngram_weights,
            )
        heads[name] = head
    return Term(heads, logits(weights))
