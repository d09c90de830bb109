import numpy as np
import pytest
from scipy import optimize

from grader.inference.calibration import log_softmax
from grader.inference.head_graph import head_logits
from grader.inference.tokens import Tokens
from grader.training.heads import Prior, fit_dual, fit_head, head_features, level_covariance, shared_ngrams


@pytest.mark.parametrize(("seed", "levels"), [(0, 2), (1, 3), (2, 6)])
def test_the_head_is_the_optimum_from_any_start_and_is_stored_as_it_was_fitted(seed, levels):
    rng = np.random.default_rng(seed)
    vectors, tokens = rng.normal(size=(40, 9)), Tokens.joined(rng.integers(6, size=120), np.full(40, 3))
    labels, offsets = rng.integers(levels, size=40), 4 * rng.normal(size=(40, levels))
    prior, credits = Prior(vector=1, wording=2, trust_in_graph=0.5), np.linspace(0, 1, levels)
    features = head_features(vectors, tokens, *shared_ngrams(tokens), prior)
    design, covariance = np.hstack([features.dense, features.wording.toarray()]), level_covariance(credits)

    def logits(flat):
        return offsets / 2 + design @ flat.reshape(-1, levels) @ np.linalg.cholesky(covariance).T

    def loss(flat):
        return flat @ flat / 2 - log_softmax(logits(flat))[np.arange(40), labels].sum()

    best = logits(optimize.minimize(loss, np.zeros(design.shape[1] * levels), method="L-BFGS-B", tol=1e-10).x)
    dual = fit_dual(features, labels, offsets / 2, covariance, start=rng.normal(size=offsets.shape))
    assert offsets / 2 + features.logits(features.weights(dual @ covariance)) == pytest.approx(best, abs=0.02)
    head = fit_head(vectors, tokens, labels, offsets, credits, prior)
    assert (offsets + head_logits(head, vectors, tokens)) / 2 == pytest.approx(best, abs=0.02)
