import pytest
from invented_class import write_class

import grader

ROWS = [["ann", "plant", "<p><br></p>"], ["bob", "plant", "<p>&nbsp;</p>"], ["cat", "plant", "<p>Dark</p>"]]


def test_an_editors_empty_paragraph_keeps_no_student_out_of_the_gradebook(tmp_path):
    with grader.Review(write_class(tmp_path, ROWS)) as review:
        while item := review.next():
            review.grade(item, 1)
    book = grader.write_gradebook(tmp_path / "export.scored.csv", "csv", tmp_path / "book.csv")
    assert (book.totals, book.left_out) == ({"ann": 0, "bob": 0, "cat": 1}, {})


def test_a_method_refuses_a_wrong_argument_by_name(tmp_path):
    with grader.Review(write_class(tmp_path, ROWS)) as review:
        item = review.next()
        calls = {"like": [None], "skip": [1], "next": [1], "find": [None], "grade": [item, 1, 5]}
        for name, arguments in calls.items():
            with pytest.raises(grader.GraderError, match=f"Review.{name}: "):
                getattr(review, name)(*arguments)
        assert review.progress().read == 0
