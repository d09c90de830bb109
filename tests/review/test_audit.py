"""The audit's risk: exactly on tiny populations, and by simulation on the worst ones."""

import copy
import itertools
import math

import numpy as np
import pytest

from grader.inference.calibration import RISK
from grader.review.audit import Bets, agreement_shown, evidence_needed
from grader.review.learner import UNGRADED


def expected_wealth(bets, truth, draws, rng):
    """Over every order of draws, with terms that change between them, if `truth` is what is tested."""
    if not draws:
        return math.exp(bets.log_wealth(truth))
    size = len(truth)
    weights, stakes = rng.uniform(0.1, 1, size), rng.uniform(0, 0.9, size)
    bets.freeze(rng.integers(3, size=size), weights, stakes, rng.uniform(0.3, 0.7))
    mean = 0
    for row in np.flatnonzero(bets.weights):
        after = copy.deepcopy(bets)
        after.count(after.draw(row))
        mean += bets.weights[row] / bets.weights.sum() * expected_wealth(after, truth, draws - 1, rng)
    return mean


@pytest.mark.parametrize("seed", range(8))
def test_under_the_true_labels_the_bets_are_fair_or_slightly_worse(seed):
    rng = np.random.default_rng(seed)
    assert 0.8 < expected_wealth(Bets(6, 3), rng.integers(3, size=6), 3, rng) <= 1


def promise_is_broken(rng, size, errors, stake, rate, needed_share=1.0):
    """Look after every draw. The teacher leaves each error that is drawn without a grade."""
    wrong, labels = np.arange(size) < errors, np.full(size, UNGRADED)
    bets, ones = Bets(size, 2), np.ones(size, int)
    bets.freeze(np.zeros(size, int), ones, np.full(size, stake), rate)
    for _ in range(size // 3):
        bets.count(bets.draw(row := bets.choose(rng)))
        labels[row] = UNGRADED if wrong[row] else 0
        needed, rest = evidence_needed(bets.log_wealth(labels)) * needed_share, ~bets.drawn
        if agreement_shown(bets.exposure[rest, 0], ones[rest], needed) >= 1 - rate:
            return wrong[rest].mean() > rate
    return False


def test_just_too_many_errors_pass_nearly_as_often_as_the_risk_allows_and_no_more():
    def share_broken(needed_share):
        rng = np.random.default_rng(0)
        return np.mean([promise_is_broken(rng, 90, 17, 0.9, 0.2, needed_share) for _ in range(500)])

    assert RISK / 3 < share_broken(1) <= RISK < share_broken(0.6)


@pytest.mark.parametrize("seed", range(30))
def test_no_set_of_errors_that_the_evidence_allows_is_worse_than_the_agreement_shown(seed):
    rng = np.random.default_rng(seed)
    exposure, counts = rng.uniform(0, 1.5, 8) * (rng.random(8) < 0.9), rng.choice([1, 1, 1, 2, 9], 8)
    allowed = np.array([s for s in itertools.product([0, 1], repeat=8) if exposure @ s < 2.3])
    by_text, by_row = 1 - allowed.mean(1).max(), 1 - (allowed @ counts).max() / counts.sum()
    assert agreement_shown(exposure, counts, 2.3) <= min(by_text, by_row) + 1e-12
    assert agreement_shown(exposure, np.ones(8, int), 2.3) == pytest.approx(by_text)


def test_luck_so_far_vouches_for_no_answer_that_could_not_have_been_drawn():
    assert agreement_shown(np.zeros(20), np.ones(20, int), evidence_needed(log_wealth=5)) == 0
