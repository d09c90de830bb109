"""One question's head, fitted again as its grades come in."""

from functools import cached_property

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.calibration import log_softmax
from grader.inference.nodes import credits
from grader.inference.tokens import Tokens
from grader.review.answers import Answers
from grader.training.heads import Prior, fit_dual, head_features, level_covariance, shared_ngrams

UNGRADED = -1

_PRIOR = Prior(vector=1.15, wording=1.3, bias=0.8)
_TOLERANCE = 0.05
"""Looser than training's, since the next grade's fit goes on from this one."""

_STALE_SHARE = 0.01
"""A fit costs time in proportion to the grades, so it waits until this share of them has changed."""


class Learner:
    """Suggests a label for each answer. A label is a place on the question's scale."""

    def __init__(self, answers: Answers) -> None:
        tokens, vectors, self._offsets = answers.tokens, answers.vectors, answers.logits
        self._size, self._given = len(vectors), np.zeros(0, int)
        if examples := answers.examples:
            lengths = np.append(tokens.lengths, examples.tokens.lengths)
            tokens = Tokens.joined(np.append(tokens.ids, examples.tokens.ids), lengths)
            vectors = np.vstack([vectors, examples.vectors])
            self._offsets, self._given = np.vstack([self._offsets, examples.logits]), examples.labels
        self._features = head_features(vectors, tokens, *shared_ngrams(tokens), _PRIOR)
        self._covariance = level_covariance(credits(answers.question))
        self._dual = np.zeros(self._offsets.shape)
        self._fitted: Ints = np.full(len(vectors), UNGRADED)
        self._predict(self._offsets)

    def learn(self, labels: Ints) -> None:
        labels = np.append(labels, self._given)
        rows, changed = np.flatnonzero(labels != UNGRADED), labels != self._fitted
        if changed.sum() <= _STALE_SHARE * len(rows):
            return
        self._dual[changed] = 0
        self._fitted, graded = labels, self._features.take(rows)
        self._dual[rows] = dual = fit_dual(
            graded, labels[rows], self._offsets[rows], self._covariance, self._dual[rows], _TOLERANCE
        )
        self._predict(self._offsets + self._features.logits(graded.weights(dual @ self._covariance)))

    def likeness(self, row: int) -> Floats:
        """Each answer's cosine with this one, in the head's features."""
        dense, wording = self._features.dense[:, :-1], self._features.wording
        products = dense @ dense[row] + wording @ wording[[row]].toarray()[0]
        return (products / self._lengths / self._lengths[row])[: self._size]

    @cached_property
    def _lengths(self) -> Floats:
        dense, wording = self._features.dense[:, :-1], self._features.wording
        return np.sqrt(np.einsum("nd,nd->n", dense, dense) + wording.multiply(wording).sum(1) + 1e-12)

    def _predict(self, logits: Floats) -> None:
        logits = logits[: self._size]
        self.suggestions: Ints = logits.argmax(1)
        likeliest = np.exp(log_softmax(logits).max(1)).clip(max=1 - 1e-6)
        self.log_odds: Floats = np.log(likeliest / (1 - likeliest))
