"""What may count as evidence for `auto`, and that the promise holds when all its parts work together."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES, aside, invented_grades
from msgspec import structs

import grader
from grader.export.calibrating import calibrate
from grader.inference.bundle import evidence_key, open_bundle
from grader.inference.calibration import RISK, Calibration, Evidence, known_thresholds, probabilities
from grader.inference.heads import QuestionHead, dump_heads
from grader.networks.training_state import TrainingState
from grader.questions.bank import Question
from grader.responses.labelled import LabelledAnswers

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")
ONE = {"1a": QUESTIONS["1a"]}
TO_ONE = [row for row in invented_grades(900).to_pylist() if row["question_id"] == "1a"]


def train(rows, folder, **options):
    return grader.train(pa.Table.from_pylist(rows), ONE, folder, method="heads", **options)


def test_sixty_copies_of_a_text_are_one_success(tmp_path):
    spellings = ["I don't know", "I  don't Know "]
    copies = [
        TO_ONE[0] | {"student_id": f"c{n}", "response": spellings[n % 2], "human_score": 0} for n in range(60)
    ]
    result = train(TO_ONE[:15] + copies, tmp_path)
    assert result.held_out == 16
    assert result.bundle.policies(ONE, 0.9)["1a"].threshold is None


def test_answers_that_all_have_one_score_unlock_nothing(tmp_path):
    result = train([row | {"human_score": 2} for row in TO_ONE[:40]], tmp_path)
    assert result.one_sided_questions == ["1a"]
    assert result.bundle.policies(ONE, 0.8)["1a"].threshold is None


def test_a_confident_score_for_an_answer_unlike_the_graded_ones_goes_to_review(tmp_path):
    """Every graded answer is a stock phrase, right or wrong, so the evidence says nothing of a real one."""
    phrases = ["I pick the cat,", "I pick the horse,"]
    rows = [
        {"question_id": "1a", "response": f"{phrases[n % 2]} {aside(n)}.", "human_score": 2.0 * (n % 2)}
        for n in range(80)
    ]
    train(rows, tmp_path)
    scorer = grader.Scorer(tmp_path, agreement=0.8)
    texts = [
        f"{phrases[1]} {aside(95)}.",
        "Without light the plant cannot photosynthesise, so it makes no food.",
    ]
    like, unlike = grader.score_table(
        pa.table({"question_id": ["1a"] * 2, "response": texts}), scorer
    ).to_pylist()
    assert unlike["confidence"] > scorer.policies["1a"].threshold
    assert (like["status"], unlike["status"], unlike["reason"]) == ("auto", "review", "no_evidence")


def test_an_editors_markup_changes_nothing_that_is_learnt(tmp_path):
    marked = [row | {"response": f"<p>{row['response']}&nbsp;</p>"} for row in TO_ONE[:30]]
    result = train([*marked, TO_ONE[30] | {"response": "<p><br></p>"}], tmp_path / "marked")
    assert result.left_out == {"with a blank answer": 1}
    assert result.bundle.identity == train(TO_ONE[:30], tmp_path / "plain").bundle.identity


def test_a_bundle_of_format_1_loses_the_evidence_of_copies_and_of_one_score():
    stored = open_bundle(EXAMPLES.parent / "stored/0.1.0/model")
    first, second, third = stored.questions.values()
    head = stored.heads[first.fingerprint]
    heads = stored.heads | {first.fingerprint: replace(head, graded_levels=0 * head.graded_levels)}
    evidence = stored.known.evidence | {evidence_key(second): Evidence([0.99] * 60, [])}
    calibration = structs.replace(stored.manifest.calibration, known_questions=Calibration(1, evidence))
    manifest = structs.replace(stored.manifest, calibration=calibration)
    changed = replace(stored, manifest=manifest, files=stored.files | {"learnt.arrow": dump_heads(heads)})
    assert changed.known.evidence == {
        evidence_key(second): Evidence([0.99], []),
        evidence_key(third): stored.known.evidence[evidence_key(third)],
    }


def test_the_comparison_keeps_the_successes_that_the_evidence_sets_aside(tmp_path):
    """Both models get the varied answers right and the mislabelled random ones wrong, so they are equal."""
    varied = [row | {"sampled": "varied"} for row in TO_ONE[:60]]
    hard = [row | {"sampled": "random", "human_score": 2 * (row["human_score"] < 2)} for row in TO_ONE[60:66]]
    result = train(varied + hard, tmp_path)
    assert result.held_out < 20 < 55 < result.comparison.answers
    assert result.comparison.verdict == "not clearly different"


def test_validation_answers_count_as_seen_yet_still_compare_two_models(tmp_path):
    validation = pa.Table.from_pylist(TO_ONE[200:240])
    first = train(TO_ONE[:30], tmp_path, validation=validation)
    assert grader.Scorer(tmp_path).predictor.seen("1a", validation["response"].to_pylist()).all()
    again = train(TO_ONE[:30], tmp_path, validation=validation, seed=1)
    assert again.comparison.answers == first.held_out - len({row["response"] for row in TO_ONE[:30]}) > 25


def _draw(random, skill, count):
    """Logits, and labels that follow them as far as `skill` says. At 1 the logits are calibrated."""
    logits = random.normal(0, 3, (count, 3))
    return logits, (random.random((count, 1)) > probabilities(logits, 1 / skill).cumsum(1)).sum(1).clip(max=2)


@pytest.mark.parametrize(("answers", "agreement"), [(25, 0.8), (60, 0.9), (200, 0.9)])
def test_the_promise_holds_with_pooling_the_veto_repeats_and_a_fitted_temperature(answers, agreement):
    """Each course has six questions on which the model differs, one of them poor, and a popular easy text."""
    random, courses, granted, broken = np.random.default_rng(0), 200, 0, 0
    questions = {key: Question(key, key, (0, 1, 2)) for key in "abcdef"}
    head = replace(QuestionHead.linear(np.zeros((3, 1)), np.zeros(3)), graded_levels=np.arange(3))
    texts = [f"text {n}" for n in range(answers)] + ["no idea"] * answers
    for _ in range(courses):
        skills = dict(zip(questions, [random.uniform(0.1, 0.5), *random.uniform(0.5, 1.5, 5)], strict=True))
        drawn = [_draw(random, skill, answers) for skill in skills.values()]
        logits = np.concatenate([part for own, _ in drawn for part in (own, [[9.0, 0, 0]] * answers)])
        labels = np.concatenate([part for _, own in drawn for part in (own, [0] * answers)])
        state = TrainingState(
            questions=questions,
            heads={question.fingerprint: head for question in questions.values()},
            held_out=LabelledAnswers.of(np.repeat(list(questions), len(texts)).tolist(), texts * 6, labels),
            fair=np.ones(len(labels), bool),
            out_of_fold_logits=logits,
            trial_questions={},
            **dict.fromkeys(["new_questions", "fragmentation_limit", "word_order", "origin"]),
        )
        calibration = calibrate(state, logits).known_questions
        thresholds, right = known_thresholds(calibration, agreement), []
        for key, question in questions.items():
            new, truth = _draw(random, skills[key], 3000)
            confidence = probabilities(new, calibration.temperature).max(1)
            right += (new.argmax(1) == truth)[
                confidence >= thresholds.get(evidence_key(question), 2)
            ].tolist()
        granted += bool(right)
        broken += bool(right) and np.mean(right) < agreement
    assert granted > courses / 4
    assert broken <= RISK * courses
