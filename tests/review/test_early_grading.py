"""Grading while the model is still reading the class."""

from dataclasses import replace

from invented_class import held_up, invented_rows, scored, true_score, write_class

import grader
from grader.questions.bank import Reference
from grader.review.page import Grade, Look, Page

ROWS = [*invented_rows(20), *([f"copy{n}", "plant", "A thing that many wrote"] for n in range(15))]


def test_the_page_offers_the_most_repeated_answer_and_keeps_its_grade(tmp_path):
    with grader.Review(write_class(tmp_path, ROWS)) as review:
        page = Page(review, patience=0)
        with held_up(page.prepare):
            state = page.answer(Page.state, Look())
            item = state["item"]
            assert state["reading"] and not state["progress"].too_small
            assert (item["response"], item["suggestion"], item["like"]) == (ROWS[-1][2], None, [])
            state = page.answer(Page.grade, Grade(keys=[item["key"]], revision=item["revision"], score=1))
            skipped = state["item"]["key"]
            assert page.answer(Page.skip, Look(key=skipped))["item"]["key"] not in (skipped, item["key"])
        state = page.answer(Page.state, Look())
        assert (state["reading"], state["progress"].read, state["skipped"]) == (None, 1, 1)
    assert scored(tmp_path)["copy3", "plant"]["score"] == "1"


def test_questions_that_change_meanwhile_are_those_that_the_model_uses(tmp_path):
    with grader.Review(write_class(tmp_path, ROWS)) as review:
        with held_up(review.prepare):
            review.edit_question(replace(review.questions["heart"], scores=(0, 1, 2, 3)))
            review.next()
            plant = review.questions["plant"]
            review.edit_question(
                replace(plant, references=(*plant.references, Reference("", 2, ROWS[-1][2])))
            )
        (found,), _ = review.find("many wrote")
        assert (found.score, found.graded_by) == (2, "person")


def test_a_sitting_goes_on_with_its_audit_after_early_grades(tmp_path):
    def grade(review, count):
        for _ in range(count):
            item = review.next()
            review.grade(item, true_score(item.question_id, " ".join(item.response.split())))

    export = write_class(tmp_path, invented_rows(150))
    with grader.Review(export, agreement=0.8, seed=0) as review:
        while review.next():
            grade(review, 1)
        before = review.progress()
    assert before.settled > 0
    with grader.Review(export) as review:
        with held_up(review.prepare):
            assert review.progress().settled == before.settled
            (found, *_), _ = review.find(graded_by="model")
            review.grade(found.item, found.score)
        after = review.progress()
    assert (after.read, after.settled, after.unread) == (before.read + 1, before.settled - 1, 0)
    assert after.agreement == 0.8
