import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.csv
import pytest
from conftest import EXAMPLES, invented_grades, run_grader

import grader
from grader.questions.question_file import dump_questions

TRAINED = grader.read_questions(EXAMPLES / "questions.yaml")
NEW = {
    f"new-{key}": replace(q, id=f"new-{key}", question=f"Once more. {q.question}")
    for key, q in TRAINED.items()
}
OLD_ANSWERS = invented_grades(30, seed=3)
NEW_ANSWERS = OLD_ANSWERS.set_column(
    1, "question_id", [[f"new-{key}" for key in OLD_ANSWERS["question_id"].to_pylist()]]
)


def scored(answers, scorer):
    return grader.score_table(answers.drop_columns("human_score"), scorer).to_pylist()


@pytest.fixture
def mixed(tuned_course):
    return grader.Scorer(tuned_course / "model", NEW | TRAINED, agreement=0.6)


def test_each_question_is_graded_exactly_as_by_its_own_model(mixed, tuned_course):
    own, starter = (
        grader.Scorer(tuned_course / "model", TRAINED, agreement=0.6),
        grader.Scorer(None, NEW, agreement=0.6),
    )
    assert own.starter is None
    expected = scored(OLD_ANSWERS, own) + scored(NEW_ANSWERS, starter)
    order = [row // 2 + row % 2 * 30 for row in range(60)]
    both = pa.concat_tables([OLD_ANSWERS, NEW_ANSWERS]).take(order)
    assert (
        scored(both, mixed)
        == scored(both, own.with_questions(TRAINED | NEW))
        == [expected[row] for row in order]
    )


def test_the_starter_is_not_loaded_for_answers_to_trained_questions(mixed):
    scored(OLD_ANSWERS, mixed)
    assert "starter" not in vars(mixed)


def test_evaluate_gives_the_starters_figures_and_says_so(mixed):
    found, expected = (
        grader.evaluate(NEW_ANSWERS, s) for s in (mixed, grader.Scorer(None, NEW, agreement=0.6))
    )
    assert found.overall == expected.overall
    assert (sorted(found.starter_questions), found.starter_identity) == (sorted(NEW), expected.model_identity)


def test_review_suggests_what_it_would_with_the_starter(tuned_course, tmp_path):
    def sitting(model, folder):
        folder.mkdir()
        pyarrow.csv.write_csv(NEW_ANSWERS.drop_columns("human_score"), folder / "class.csv")
        (folder / "questions.yaml").write_text(dump_questions(NEW))
        with grader.Review(folder / "class.csv", model=model) as review:
            for _ in range(3):
                review.grade(review.next(), 0)
        return pyarrow.csv.read_csv(folder / "class.scored.csv").select(["score", "confidence", "status"])

    assert sitting(tuned_course / "model", tmp_path / "tuned") == sitting(None, tmp_path / "starter")


def test_the_summary_and_the_record_name_the_starter(tuned_course, tmp_path):
    pyarrow.csv.write_csv(NEW_ANSWERS.slice(0, 1).drop_columns("human_score"), tmp_path / "class.csv")
    (tmp_path / "questions.yaml").write_text(dump_questions(NEW))
    done = run_grader("score", "class.csv", "--model", tuned_course / "model", cwd=tmp_path)
    identity = grader.Scorer().bundle.identity
    assert f"The starter ({identity[:12]}) graded what is new to the model: new-1a." in done.stderr
    (record,) = tmp_path.glob("*.json")
    assert json.loads(record.read_text())["made_by"]["starter_identity"] == identity


def test_a_model_from_another_encoder_keeps_new_questions(tiny_model):
    assert grader.Scorer(tiny_model, NEW).starter is None
