"""What each release wrote still opens. A folder in stored/ is never changed; a new format adds one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from quiz import human_grades, read_scored

import grader
from grader.inference.prediction import Predictor
from grader.networks.checkpoint import load_checkpoint
from grader.responses.labelled import LabelledAnswers
from grader.responses.reading import write_table

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@each_release
def test_a_stored_bundle_and_scored_file_give_the_same_grades_again(release, tmp_path):
    stored = read_scored(release / "scored.csv")
    write_table(stored.select(["student_id", "question_id", "response"]), tmp_path / "in.csv")
    output = Path(shutil.copy(release / "scored.csv", tmp_path))
    grader.score_file(
        tmp_path / "in.csv",
        output,
        model=release / "model",
        questions=release / "questions.yaml",
        device="cpu",
    )
    again = read_scored(output)
    exact = ["score", "status", "reference_id", "feedback", "human_score"]
    assert again.select(exact) == stored.select(exact)
    np.testing.assert_allclose(again["confidence"], stored["confidence"], atol=0.01)


@each_release
def test_a_stored_checkpoint_gives_the_same_grades_again(release):
    checkpoint = load_checkpoint(release / "model" / "checkpoint")
    rows = [row for row in read_scored(release / "scored.csv").to_pylist() if row["status"] == "auto"]
    levels = [checkpoint.questions[row["question_id"]].scores.index(row["score"]) for row in rows]
    graded = LabelledAnswers.of(
        [row["question_id"] for row in rows], [row["response"] for row in rows], levels
    )
    logits = Predictor(checkpoint.model, checkpoint.questions, checkpoint.heads).logits(graded)
    assert len(rows) > 10
    assert logits.argmax(1).tolist() == levels


def test_a_stored_course_keeps_its_grades_comments_and_sitting(tmp_path):
    """Three grades from a review, one from the scored file, and one that was typed there since."""
    course = shutil.copytree(RELEASES[1], tmp_path / "release") / "course"
    reviewed = {("s01", "1b"): 1, ("s02", "1b"): 1, ("s08", "1b"): 1}
    with grader.Review(course / "export.csv", device="cpu"):
        pass
    assert human_grades(course / "export.scored.csv") == reviewed | {("s01", "1a"): 0, ("s01", "2"): 0}

    # From the store alone, with a repeat of a graded text: the stored hashes must still be today's.
    (course / "export.scored.csv").unlink()
    with (course / "export.csv").open("a", encoding="utf-8") as export:
        export.write('"late","1b","So the test is  fair",\n')
    grader.score_file(course / "export.csv", device="cpu")
    rows = read_scored(course / "export.scored.csv").to_pylist()
    assert [row["status"] for row in rows if row["feedback"] == "Say why."] == ["human"] * 3 + ["auto"]
