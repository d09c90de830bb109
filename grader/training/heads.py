"""Each question's own linear model, fitted on the vectors and n-grams of its graded answers.

`train` fits it once, with `fit_head`. `review` fits it again after each grade, from the same parts:
`head_features` and `fit_dual`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from grader.arrays import Floats, Ints
from grader.inference.calibration import log_softmax
from grader.inference.heads import QuestionHead, distance_weights, ngrams, tf_idf, vector_prior
from grader.inference.tokens import Tokens

_FEWEST_ANSWERS_WITH_NGRAM = 2
"""Wording that only one student used is not stored: it teaches little, and it is that student's."""

_ORDER = 2
"""Most of what raises one level's odds raises those of the levels above it still more. A weight that acts
along the scale may be this much larger than one that acts on a single level."""

_MOST_STEPS = 50


@dataclass(frozen=True)
class Prior:
    """The standard deviations expected of the weights. That of `vector` is a multiple of `vector_prior`."""

    vector: float
    wording: float
    bias: float = 1
    trust_in_graph: float = 1


@dataclass(frozen=True)
class Features:
    """Answers as the head sees them, scaled so that every weight has a standard normal prior."""

    dense: Floats  # [N, D + 1], the centred vector and a constant
    wording: sparse.csr_array  # [N, V], tf-idf

    def take(self, rows: Ints) -> "Features":
        return Features(self.dense[rows], self.wording[rows])

    def weights(self, dual: Floats) -> tuple[Floats, Floats]:
        """The weights [D + 1, K] and [V, K] that are the sum of these answers, each times its `dual` [K]."""
        dual = dual.astype(self.dense.dtype)
        return (dual.T @ self.dense).T, self.wording.T @ dual

    def logits(self, weights: tuple[Floats, Floats]) -> Floats:
        return self.dense @ weights[0] + self.wording @ weights[1]


def shared_ngrams(tokens: Tokens, made_up: int = 0) -> tuple[Ints, Floats]:
    """The n-grams that several answers have, and their inverse document frequencies.

    The last `made_up` answers are copies of others, so they do not make an n-gram a shared one.
    """
    rows, hashes = ngrams(tokens)
    known, counts = np.unique(hashes[rows < len(tokens) - made_up], return_counts=True)
    shared = counts >= _FEWEST_ANSWERS_WITH_NGRAM
    return known[shared], (1 + np.log((1 + len(tokens)) / (1 + counts[shared]))).astype(np.float32)


def head_features(vectors: Floats, tokens: Tokens, known: Ints, idf: Floats, prior: Prior) -> Features:
    rows, columns, values = tf_idf(tokens, known, idf)
    values = (prior.wording * values).astype(np.float32)
    dense = np.full((len(vectors), vectors.shape[1] + 1), prior.bias, np.float32)
    np.subtract(vectors, vectors.mean(0), out=dense[:, :-1])
    dense[:, :-1] *= prior.vector * vector_prior(vectors.shape[1])
    return Features(dense, sparse.csr_array((values, (rows, columns)), (len(tokens), len(known))))


def level_covariance(credits: Floats) -> Floats:
    """[K, K], the prior covariance of one feature's weights on the levels of a scale."""
    along = _ORDER * (2 * credits.astype(np.float64) - 1)
    return np.eye(len(credits)) + np.outer(along, along)


def fit_dual(
    features: Features,
    labels: Ints,
    offsets: Floats,
    covariance: Floats,
    start: Floats | None = None,
    tolerance: float = 1e-3,
) -> Floats:
    """Multinomial logistic regression whose logits are added to `offsets` [N, K], by Newton-CG in the dual.

    The weights are `features.weights(dual @ covariance)`. An answer's `dual` [K] hardly moves when another
    answer is added, so from the last fit's as `start`, one or two steps bring the gradient's norm down to
    `tolerance`. No N x N matrix is formed.
    """
    targets = np.eye(len(covariance))[labels]

    def logits_of(dual: Floats) -> Floats:
        return features.logits(features.weights(dual @ covariance)).astype(np.float64)

    def loss(dual: Floats, logits: Floats) -> float:
        return float(np.vdot(dual, logits) / 2 - np.vdot(log_softmax(offsets + logits), targets))

    dual = np.zeros(targets.shape) if start is None else start
    logits = logits_of(dual)
    for _ in range(_MOST_STEPS):
        probabilities = np.exp(log_softmax(offsets + logits))
        residual = targets - probabilities - dual
        # Each array of duals travels with its logits, since their product is the weights' squared norm.
        residual_logits = logits_of(residual)
        size = first_size = np.vdot(residual, residual_logits)
        if size <= tolerance**2:
            break
        direction, direction_logits = residual, residual_logits
        step, step_logits = np.zeros_like(dual), np.zeros_like(dual)
        for _ in range(_MOST_STEPS):
            centred = direction_logits - (probabilities * direction_logits).sum(1, keepdims=True)
            curved = direction + probabilities * centred
            length = size / np.vdot(curved, direction_logits)
            step, step_logits = step + length * direction, step_logits + length * direction_logits
            residual = residual - length * curved
            residual_logits = logits_of(residual)
            size, last_size = np.vdot(residual, residual_logits), size
            if size <= max(first_size / 100, tolerance**2 / 4):
                break
            direction = residual + size / last_size * direction
            direction_logits = residual_logits + size / last_size * direction_logits
        before = loss(dual, logits)
        shares = (s for s in 0.5 ** np.arange(12) if loss(dual + s * step, logits + s * step_logits) < before)
        if (share := next(shares, None)) is None:  # Only rounding errors are left.
            break
        dual, logits = dual + share * step, logits + share * step_logits
    return dual


def fit_head(
    vectors: Floats,
    tokens: Tokens,
    labels: Ints,
    offsets: Floats,
    credits: Floats,
    prior: Prior,
    made_up: int = 0,
) -> QuestionHead:
    """Multinomial logistic regression that starts from a share of the graph's logits `offsets` [N, K].

    The head is divided by that share, so that it adds to the whole logits. Calibration undoes the factor.
    """
    known, idf = shared_ngrams(tokens, made_up)
    features, covariance = head_features(vectors, tokens, known, idf, prior), level_covariance(credits)
    dual = fit_dual(features, labels, prior.trust_in_graph * offsets, covariance)
    on_dense, on_wording = features.weights(dual @ covariance / prior.trust_in_graph)
    weights = prior.vector * vector_prior(vectors.shape[1]) * on_dense[:-1].T
    bias = prior.bias * on_dense[-1] - weights @ vectors.mean(0)
    return replace(
        QuestionHead.linear(weights.astype(np.float32), bias.astype(np.float32)),
        ngrams=known.astype(np.int32),
        idf=idf,
        ngram_weights=(prior.wording * on_wording.T).astype(np.float32),
    )


def with_spread(head: QuestionHead, vectors: Floats) -> QuestionHead:
    """Record where the training answers lie, so that a drift away from them can be noticed."""
    centre, count = vectors.mean(0), len(vectors)
    if count < 10:
        return replace(head, centre=centre, usual_distance=np.nan)
    # Each answer is measured from the centre of the others, as a new answer would be.
    own = (vectors * vectors).mean(1)
    apart = (count * (vectors @ distance_weights(centre)) + own) / (count - 1)
    return replace(
        head,
        centre=centre,
        usual_distance=float(apart.mean()),
        distance_spread=float(max(apart.std(), 0.01)),
    )
