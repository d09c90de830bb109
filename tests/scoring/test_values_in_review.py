import pytest
from quiz import HEADER, cells, save

import grader
from grader.questions.bank import Question, Reference
from grader.questions.question_file import dump_questions
from grader.review.answers import inspect_answers
from grader.review.sitting import Sitting

QUESTION = Question("q", "Why is it unsafe?", (0, 1), references=(Reference("r", 1, "It is overloaded."),))
RIGHT = "The rope holds 80 kg at most, and the load is heavier than that"


@pytest.mark.parametrize(("old", "new"), [("holds", "does not hold"), ("80", "8"), ("kg", "g")])
def test_a_sitting_leaves_no_near_miss_of_a_credited_answer_unread(old, new):
    graded = [RIGHT, f"{RIGHT}, sadly", f"Because {RIGHT}", f"{RIGHT} limit"]
    alike, missed = f"{RIGHT} load", RIGHT.replace(old, new)
    answers = inspect_answers(grader.Scorer(None, {"q": QUESTION}), "q", [*graded, alike, missed])
    sitting = Sitting([answers], 0.9, {("q", text): 1 for text in graded})
    assert {one.text: one.score for one in sitting.unread()} == {alike: 1, missed: 1}
    assert sitting.progress().total.must_read == 1
    assert [one.text for one in sitting.like("q", RIGHT)] == [alike]


def test_a_review_takes_an_answer_with_markup_for_a_repeat(tmp_path):
    texts = [RIGHT, f"<p>{RIGHT}</p>", f"\u2022 {RIGHT} \U0001f642", "<p><br></p>"]
    save(tmp_path / "in.csv", [HEADER, *([f"s{n}", "q", text] for n, text in enumerate(texts))])
    (tmp_path / "questions.yaml").write_text(dump_questions({"q": QUESTION}), encoding="utf-8")
    with grader.Review(tmp_path / "in.csv") as review:
        review.grade(review.next(), 1)
        assert review.next() is None
    rows = cells(tmp_path / "in.scored.csv")
    assert [(row["response"], row["score"]) for row in rows] == list(zip(texts, "1110", strict=True))
