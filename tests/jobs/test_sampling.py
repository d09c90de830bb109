import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES, invented_grades, run_grader

import grader
from grader.inference.kmeans import kmeans_medoids
from grader.responses.reading import write_table
from grader.text import fold_case


def ungraded(count, seed=4):
    return invented_grades(count, seed).drop_columns("human_score")


def keys(table):
    return [(row["question_id"], fold_case(row["response"])) for row in table.to_pylist()]


def test_a_sample_is_distinct_partly_random_and_the_same_in_any_row_order(tiny_model):
    answers, scorer = pa.concat_tables([ungraded(300)] * 2), grader.Scorer(tiny_model)
    picked = grader.sample(answers, scorer, 10)
    assert len(set(keys(picked))) == len(picked) == 30
    assert picked["sampled"].to_pylist().count("random") == 6
    assert picked["human_score"].null_count == 30
    assert set(keys(grader.sample(answers[::-1], scorer, 10))) == set(keys(picked))
    assert set(keys(grader.sample(answers, scorer, 10, seed=1))) != set(keys(picked))


def test_a_sample_finds_the_rarer_kinds_of_answer():
    common = [f"It did not get any sunlight on day {day}." for day in range(90)]
    rare = [f"The cupboard was too cold, about {degrees} degrees." for degrees in range(5)]
    rare += [f"She forgot to water it {times} times." for times in range(5)]
    answers = pa.table({"question_id": ["1a"] * 100, "response": common + rare})
    picked = " ".join(
        grader.sample(answers, grader.Scorer(None, EXAMPLES / "questions.yaml"), 5)["response"].to_pylist()
    )
    assert all(word in picked for word in ("sunlight", "cold", "water"))


def test_blank_graded_and_trained_on_answers_are_skipped(tiny_model):
    trained_on = invented_grades(300)["response"][0].as_py()
    texts = ["", " ", "Graded.", "graded. ", trained_on, "New."]
    answers = pa.table(
        {"question_id": ["1a"] * 6, "response": texts, "human_score": [None, None, 1, None, None, None]}
    )
    assert grader.sample(answers, grader.Scorer(tiny_model), 5)["response"].to_pylist() == ["New."]
    with pytest.raises(grader.GraderError, match="no ungraded answer"):
        grader.sample(answers.slice(0, 5), grader.Scorer(tiny_model), 5)


def test_a_sample_that_someone_has_begun_to_grade_is_not_overwritten(tiny_model, tmp_path):
    shutil.copy(EXAMPLES / "responses.csv", tmp_path)
    command = ("sample", "responses.csv", "-n", 4, "-o", "to-grade.xlsx", "--model", tiny_model)
    assert run_grader(*command, cwd=tmp_path).returncode == 0
    rows = grader.read_responses(tmp_path / "to-grade.xlsx").to_pylist()
    assert len(rows) == 12
    write_table(pa.Table.from_pylist([rows[0] | {"human_score": 1.0}, *rows[1:]]), tmp_path / "to-grade.xlsx")
    assert run_grader(*command, cwd=tmp_path).returncode == 2
    assert grader.read_responses(tmp_path / "to-grade.xlsx")["human_score"][0].as_py() == 1


def test_grades_typed_into_a_sample_count_for_its_source_while_the_question_is_the_same(tiny_model, tmp_path):
    source = shutil.copy(EXAMPLES / "responses.csv", tmp_path)
    (tmp_path / "round").mkdir()
    assert (
        run_grader(
            "sample", source, "-n", 3, "-o", tmp_path / "round/1.csv", "--model", tiny_model
        ).returncode
        == 0
    )
    picked = grader.read_responses(tmp_path / "round/1.csv")
    write_table(
        picked.drop_columns("human_score").append_column("human_score", [[0.0] * 9]), tmp_path / "round/1.csv"
    )

    summary = grader.score_file(source, tmp_path / "scored.csv", model=tiny_model)
    scored = grader.read_responses(tmp_path / "scored.csv")
    assert summary.sampled_grades == summary.statuses["human"] == 9
    assert set(keys(scored.filter(scored["human_score"].is_valid()))) == set(keys(picked))
    assert not set(keys(picked)) & set(keys(grader.sample(source, grader.Scorer(tiny_model), 10)))

    questions = grader.read_questions(EXAMPLES / "questions.yaml")
    questions["2"] = replace(questions["2"], question="Why do you sweat when you run?")
    assert (
        grader.score_file(source, tmp_path / "next.csv", model=tiny_model, questions=questions).sampled_grades
        == 6
    )


def test_clustering_finds_separate_groups_and_no_more_than_there_are():
    centres = np.eye(3, 8).repeat([30, 10, 20], axis=0) * 10
    nearest, groups = kmeans_medoids(centres, 5, np.random.default_rng(0))
    assert groups.tolist() == [0] * 30 + [2] * 10 + [1] * 20
    assert groups[nearest].tolist() == [0, 1, 2]
