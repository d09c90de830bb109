import inspect
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES

import grader

PUBLIC = [name for name in grader.__all__ if name != "GraderError"]
ANSWERS = pa.table({"question_id": ["1a"], "response": ["No light."]})
QUESTIONS = EXAMPLES / "questions.yaml"


@pytest.fixture(scope="module")
def scorer():
    return grader.Scorer(None, QUESTIONS, device="cpu")


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_of_every_public_name_refuses_a_value_of_the_wrong_type(name, scorer):
    public = getattr(grader, name)
    parameters = inspect.signature(public).parameters
    usual = {"scorer": scorer, "table": ANSWERS, "count": 1}
    required = {key: usual.get(key, "x.csv") for key, p in parameters.items() if p.default is p.empty}
    for key in parameters:
        with pytest.raises(grader.GraderError, match=f"grader.{name}: '{key}' takes .*, not this object"):
            public(**required | {key: object()})
    with pytest.raises(grader.GraderError, match="no_such_option"):
        public(**required, no_such_option=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scorer: grader.score_table(ANSWERS.to_pylist(), scorer), "takes a Table, not this list"),
        (lambda scorer: grader.score_table(ANSWERS, "No light."), "takes a Scorer, not this str"),
        (lambda scorer: grader.Scorer(agreement="0.9"), "takes a number"),
        (lambda scorer: grader.Scorer(None, {"1a": "No light."}), "a dict in which each is a Question"),
        (lambda scorer: grader.sample(ANSWERS, scorer, 2.5), "whole number from 0 up, not 2.5"),
        (lambda scorer: grader.sample(ANSWERS, scorer, 2, seed=-1), "not -1"),
        (lambda scorer: grader.ReadOptions(skip_questions="12"), "a list in which each is a string"),
        (lambda scorer: grader.read_responses("a\0.csv"), "takes a path"),
    ],
)
def test_the_message_says_what_is_wanted_and_quotes_no_text(scorer, call, message):
    with pytest.raises(grader.GraderError, match=message) as caught:
        call(scorer)
    assert "No light" not in str(caught.value)


def test_values_that_stand_in_for_the_annotated_types_are_taken(scorer):
    options = grader.ReadOptions(skip_questions=["3"], platform_scores=np.True_)
    assert len(grader.sample(ANSWERS.to_batches()[0], scorer, np.int64(1), columns=options)) == 1
    assert grader.read_questions(str(QUESTIONS)) == grader.read_questions(Path(QUESTIONS))


def test_a_public_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(grader.score_file)) is grader.score_file


def test_a_symlink_loop_is_a_grader_error(tmp_path):
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    with pytest.raises(grader.GraderError, match=r"loop\.csv: Too many levels"):
        grader.score_file(EXAMPLES / "responses.csv", tmp_path / "loop.csv", device="cpu")
