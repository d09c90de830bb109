import numpy as np
import pytest
from scipy.stats import binom

from grader.inference.calibration import (
    RISK,
    Calibration,
    Evidence,
    Policy,
    _binomial_cdf,
    covers,
    fit_temperature,
    known_thresholds,
    new_question_threshold,
    probabilities,
)


def evidence(confidence, right):
    return Evidence(confidence[right].tolist(), confidence[~right].tolist())


@pytest.mark.parametrize(("errors", "trials"), [(0, 22), (3, 50), (60, 600), (4900, 50_000), (5, 5), (-1, 5)])
def test_the_binomial_tail_equals_scipys(errors, trials):
    assert _binomial_cdf(errors, trials, 0.1) == pytest.approx(binom.cdf(errors, trials, 0.1))


@pytest.mark.parametrize("count", [40, 400])
@pytest.mark.parametrize("overconfidence", [0, 0.07])
def test_the_threshold_breaks_its_promise_no_more_often_than_the_risk(count, overconfidence):
    random, broken, granted = np.random.default_rng(0), 0, 0
    for _ in range(300):
        confidence = random.uniform(0.5, 1, count)
        held_out = evidence(confidence, random.random(count) < confidence - overconfidence)
        if threshold := known_thresholds(Calibration(1, {"q": held_out}), 0.8).get("q"):
            granted += 1
            broken += (threshold + 1) / 2 - overconfidence < 0.8
    assert granted > 20
    assert broken / 300 <= RISK


def test_a_few_wild_errors_do_not_lower_every_confidence():
    logits = np.tile(-(np.arange(6.0) ** 2), (100, 1))
    labels = np.repeat([0, 1, 5], [80, 15, 5])
    assert probabilities(logits, fit_temperature(logits, labels))[0, 0] == pytest.approx(0.8, abs=0.02)


def test_twenty_two_right_answers_are_the_fewest_that_support_nine_in_ten():
    found = [known_thresholds(Calibration(1, {"q": Evidence([0.99] * n, [])}), 0.9) for n in (21, 22)]
    assert [bool(thresholds) for thresholds in found] == [False, True]


def test_evidence_on_sure_answers_does_not_vouch_for_doubtful_ones():
    assert known_thresholds(Calibration(1, {"q": Evidence([0.99] * 500, [])}), 0.9) == {"q": 0.9}


def test_a_weak_question_cannot_hide_behind_strong_ones():
    held_out = {"strong": Evidence([0.95] * 500, [0.95] * 5), "weak": Evidence([0.95] * 20, [0.95] * 10)}
    assert known_thresholds(Calibration(1, held_out), 0.9).keys() == {"strong"}


def test_a_threshold_does_not_rest_on_a_question_that_is_vetoed():
    held_out = {"strong": Evidence([0.95] * 500, [0.95] * 10), "weak": Evidence([], [0.6] * 20)}
    assert known_thresholds(Calibration(1, held_out), 0.9) == {"strong": 0.9}


def test_format_1_evidence_counts_the_copies_of_a_text_once_and_keeps_chance_ties():
    crowded = np.repeat(np.arange(9970, 10_001) / 10_000, 6).tolist()
    found = Evidence([0.97] * 60 + [0.8] * 3 + crowded, [0.97] * 2).without_copies()
    assert (sorted(found.right), found.wrong) == ([0.8] * 3 + [0.97, *crowded], [0.97])


def test_evidence_covers_no_far_answer_and_no_score_that_nobody_gave():
    labels, novelty = np.array([0, 0, 0, 1, 2]), np.array([1, 9, np.nan, 0, 0])
    assert covers([Policy(1, 0.9, (0, 2))], 0 * labels, labels, novelty).tolist() == [
        True,
        False,
        True,
        False,
        True,
    ]


def test_evidence_for_new_questions_counts_questions_and_not_answers():
    def threshold(questions, answers):
        return new_question_threshold(
            Calibration(1, {str(q): Evidence([0.99] * answers, []) for q in range(questions)}), 0.9
        )

    assert threshold(questions=5, answers=1000) is None
    assert threshold(questions=30, answers=10) is not None


def test_temperature_scaling_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    logits = np.column_stack([random.normal(0, 2, (4000, 3)), np.full(4000, -np.inf)])
    labels = (random.random((4000, 1)) > probabilities(logits, 1).cumsum(1)).sum(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.1)


def test_a_few_answers_that_were_all_right_do_not_teach_certainty():
    logits = np.tile([4.0, 0.0], (8, 1))
    assert probabilities(logits, fit_temperature(logits, np.zeros(8, int)))[0, 0] == pytest.approx(
        0.9, abs=0.01
    )
