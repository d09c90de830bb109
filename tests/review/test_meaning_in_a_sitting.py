from invented_class import QUESTIONS, invented_rows, true_score

import grader
from grader.review.answers import inspect_answers
from grader.review.sitting import Sitting

TRICKS = {
    "Clearly the blood must bring the muscles less oxygen I am sure",
    "The blood must bring the muscles more oxygen. Actually, scratch that.",
    "The blood must bring the muscles more oxygen, or maybe it is the opposite.",
}


def test_a_sitting_leaves_no_reversed_or_retracted_answer_unread_with_credit(tmp_path):
    (tmp_path / "questions.yaml").write_text(QUESTIONS)
    texts = [text for _, key, text in invented_rows(600) if key == "heart"]
    answers = inspect_answers(grader.Scorer(None, tmp_path / "questions.yaml"), "heart", [*texts, *TRICKS])
    grades = {("heart", text): true_score("heart", text) for text in texts[:60]}
    sitting = Sitting([answers], 0.8, grades, seed=0)
    assert {one.score for one in sitting.unread() if one.text in TRICKS} == {1}
    sitting.accept()
    assert {one.text for one in sitting.unread()} == TRICKS
