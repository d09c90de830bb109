"""Each question's own linear model, fitted on the vectors and n-grams of its graded answers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse

from grader.arrays import Floats, Ints
from grader.inference.calibration import log_softmax
from grader.inference.heads import QuestionHead, distances, ngrams, tf_idf, vector_prior
from grader.inference.tokens import Tokens

_FEWEST_ANSWERS_WITH_NGRAM = 2
"""Wording that only one student used is not stored: it teaches little, and it is that student's."""

_ORDER = 2
"""Most of what raises one level's odds raises those of the levels above it still more. A weight that acts
along the scale may be this much larger than one that acts on a single level."""


@dataclass(frozen=True)
class Prior:
    """The standard deviations expected of the weights. That of `vector` is a multiple of `vector_prior`."""

    vector: float
    wording: float
    bias: float = 1
    trust_in_graph: float = 1


def fit_head(
    vectors: Floats,
    tokens: Tokens,
    levels: Ints,
    offsets: Floats,
    credits: Floats,
    prior: Prior,
    made_up: int = 0,
) -> QuestionHead:
    """Multinomial logistic regression that starts from a share of the graph's logits `offsets` [N, K].

    The head is divided by that share, so that it adds to the whole logits. Calibration undoes the factor.
    The last `made_up` answers are copies of others, so they do not make an n-gram a shared one.
    """
    rows, hashes = ngrams(tokens)
    known, counts = np.unique(hashes[rows < len(levels) - made_up], return_counts=True)
    shared = counts >= _FEWEST_ANSWERS_WITH_NGRAM
    known, counts = known[shared], counts[shared]
    idf = (1 + np.log((1 + len(levels)) / (1 + counts))).astype(np.float32)
    rows, columns, values = tf_idf(tokens, known, idf)
    wording = sparse.csr_array((prior.wording * values, (rows, columns)), (len(levels), len(known)))

    centre = vectors.mean(0)
    scale = prior.vector * vector_prior(len(centre))
    dense = np.column_stack([scale * (vectors - centre), np.full(len(levels), prior.bias)])
    coupling = np.column_stack([np.eye(len(credits)), _ORDER * (2 * credits - 1)]).T
    targets = np.eye(len(credits))[levels]

    def split(flat: Floats) -> list[Floats]:
        return np.split(flat.reshape(-1, len(coupling)) @ coupling, [dense.shape[1]])

    def loss(flat: Floats) -> tuple[float, Floats]:
        on_dense, on_wording = split(flat)
        log_probs = log_softmax(prior.trust_in_graph * offsets + dense @ on_dense + wording @ on_wording)
        errors = (np.exp(log_probs) - targets) @ coupling.T
        gradient = np.concatenate([dense.T @ errors, wording.T @ errors]).ravel()
        return -(log_probs * targets).sum() + flat @ flat / 2, gradient + flat

    start = np.zeros((dense.shape[1] + len(known)) * len(coupling))
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-5).x
    on_dense, on_wording = split(best / prior.trust_in_graph)
    weights = scale * on_dense[:-1].T
    bias = prior.bias * on_dense[-1] - weights @ centre
    return replace(
        QuestionHead.linear(weights.astype(np.float32), bias.astype(np.float32)),
        ngrams=known.astype(np.int32),
        idf=idf,
        ngram_weights=(prior.wording * on_wording.T).astype(np.float32),
    )


def with_spread(learnt: QuestionHead, vectors: Floats) -> QuestionHead:
    """Record where the training answers lie, so that a drift away from them can be noticed."""
    centre, count = vectors.mean(0), len(vectors)
    if count < 10:
        return replace(learnt, centre=centre, usual_distance=np.nan)
    # Each answer is measured from the centre of the others, as a new answer would be.
    own = (vectors * vectors).mean(1)
    apart = (count * distances(vectors, centre) + own) / (count - 1)
    return replace(
        learnt,
        centre=centre,
        usual_distance=float(apart.mean()),
        distance_spread=float(max(apart.std(), 0.01)),
    )
