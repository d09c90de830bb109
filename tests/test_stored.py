"""What each release wrote still opens. A folder in stored/ is never changed; a new format adds one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from quiz import read_scored

import grader
from grader.inference.prediction import Predictor
from grader.networks.checkpoint import load_checkpoint
from grader.responses.labelled import LabelledAnswers
from grader.responses.reading import write_table

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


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
