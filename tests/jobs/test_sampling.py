import os
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES, invented_grades, run_grader
from quiz import HEADER, QUESTION_FILE, QUESTIONS, cells, save, type_grades

import grader
from grader.inference.kmeans import kmeans_medoids
from grader.questions.bank import Question
from grader.responses.reading import write_table
from grader.text import answer_key


def ungraded(count, seed=4):
    return invented_grades(count, seed).drop_columns("human_score")


def keys(table):
    return [(row["question_id"], answer_key(row["response"])) for row in table.to_pylist()]


def test_a_sample_is_distinct_partly_random_and_the_same_in_any_row_order(tiny_model):
    answers, scorer = pa.concat_tables([ungraded(300)] * 2), grader.Scorer(tiny_model)
    picked = grader.sample(answers, scorer, 10)
    assert len(set(keys(picked))) == len(picked) == 30
    assert picked["sampled"].to_pylist().count("random") == 6
    assert picked["human_score"].null_count == 30
    assert set(keys(grader.sample(answers[::-1], scorer, 10))) == set(keys(picked))
    assert set(keys(grader.sample(answers, scorer, 10, seed=1))) != set(keys(picked))


def test_answers_about_html_differ_by_their_tags():
    bank = {"q": Question("q", "Write the HTML tags that make a word bold.", (0, 1))}
    answers = pa.table({"question_id": ["q"] * 3, "response": ["<b>hi</b>", "<i>hi</i>", "<b>hi</b>"]})
    assert sorted(grader.sample(answers, grader.Scorer(None, bank), 5)["copies"].to_pylist()) == [1, 2]


def test_a_sample_finds_the_rarer_kinds_of_answer():
    common = [f"It did not get any sunlight on day {day}." for day in range(90)]
    rare = [f"The cupboard was too cold, about {degrees} degrees." for degrees in range(5)]
    rare += [f"She forgot to water it {times} times." for times in range(5)]
    answers = pa.table({"question_id": ["1a"] * 100, "response": common + rare})
    picked = " ".join(
        grader.sample(answers, grader.Scorer(None, EXAMPLES / "questions.yaml"), 5)["response"].to_pylist()
    )
    assert all(word in picked for word in ("sunlight", "cold", "water"))


def test_blanks_references_and_graded_or_trained_on_answers_are_skipped(tiny_model):
    trained_on = invented_grades(300)["response"][0].as_py()
    texts = ["", QUESTIONS["1a"].references[0].text, "Graded.", "graded. ", trained_on, "New.", "New. "]
    answers = pa.table(
        {"question_id": ["1a"] * 7, "response": texts, "human_score": [None, None, 1, *[None] * 4]}
    )
    (picked,) = grader.sample(answers, grader.Scorer(tiny_model), 5).to_pylist()
    assert (picked["response"].strip(), picked["copies"]) == ("New.", 2)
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


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Eight students, with four different answers to each of two questions."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    rows = [[f"0{n}", key, f"it has {n % 4} of them"] for n in range(8) for key in ("1a", "2")]
    path = save(tmp_path / "in" / "export.csv", [HEADER, *rows])
    shutil.copy(QUESTION_FILE, path.parent)
    return path


def grade_all(path, score="1"):
    type_grades(path, dict.fromkeys(range(len(cells(path))), score))


def test_a_split_gives_each_answer_to_one_assistant_whose_name_is_kept(export):
    done = run_grader("sample", export, "-n", 3, "-o", "s.xlsx", "--split", "ann, ben")
    assert "That leaves 2 distinct ungraded answers" in done.stderr
    parts = [grader.read_responses(f"s.{name}.xlsx") for name in ("ann", "ben")]
    assert [part["question_id"].to_pylist() for part in parts] == [["1a"] * 3, ["2"] * 3]
    grade_all(export.parent.parent / "work" / "s.ben.xlsx")
    assert grader.score_file(export, "out.csv").statuses["human"] == 3
    assert run_grader("grades", "-o", "history.csv").returncode == 0
    assert {row["who"] for row in cells(export.parent.parent / "work" / "history.csv")} == {"ben"}


def test_a_split_into_more_parts_than_answers_writes_no_empty_file(export):
    written = grader.write_sample(export, "s.csv", 1, split=3)
    assert {path.name: size for path, size in written.files.items()} == {"s.1.csv": 1, "s.2.csv": 1}


@pytest.mark.parametrize("split", [0, 10**9, [], ["ann", "Ann"], ["../ann"], ["ann", ""]])
def test_a_split_that_names_no_files_is_refused(export, split):
    with pytest.raises(grader.GraderError, match="--split"):
        grader.write_sample(export, "s.csv", 1, split=split)


def test_it_says_when_it_has_picked_everything_and_then_nothing_is_left_to_review(export):
    assert "That is everything" in run_grader("sample", export, "-n", 4, "-o", "s.csv").stderr
    grade_all(export.parent.parent / "work" / "s.csv")
    assert "review" not in grader.score_file(export, "out.csv").statuses
    with pytest.raises(grader.GraderError, match="no ungraded answer left"):
        grader.write_sample(export, "again.csv", 4)


def test_the_sample_of_a_read_only_input_is_used(export, monkeypatch):
    export.parent.chmod(0o555)
    # The superuser may write anywhere, so the folder's mode is not enough.
    monkeypatch.setattr(os, "access", lambda path, mode: path.stat().st_mode & 0o200)
    before = sorted(export.parent.iterdir())
    (first,) = grader.write_sample(export, "s.csv", 3).files
    grade_all(first)
    assert grader.write_sample(export, "rest.csv", 3).files.popitem()[1] == 2
    assert grader.score_file(export, "out.csv").statuses["human"] == 6
    assert sorted(export.parent.iterdir()) == before
    export.parent.chmod(0o755)


def test_two_samples_that_disagree_send_those_rows_to_review(export):
    paths = [next(iter(grader.write_sample(export, name, 1).files)) for name in ("a.csv", "b.csv")]
    for path, grades in zip(paths, ({0: "0", 1: "1"}, {0: "2", 1: "1"}), strict=True):
        type_grades(path, grades)
    summary = grader.score_file(export, "out.csv")
    assert (summary.statuses["human"], summary.reasons["conflict"]) == (1, 1)
    grader.write_report("out.csv", "page.html")
    assert "people gave it different grades" in paths[0].with_name("page.html").read_text(encoding="utf-8")


def test_a_store_that_is_named_counts_for_a_file_and_for_a_table(export, tmp_path):
    store, scorer = tmp_path / "course.sqlite", grader.Scorer(None, QUESTION_FILE)
    grader.score_file(export, tmp_path / "out.csv", grades=store)
    type_grades(tmp_path / "out.csv", {0: "2"})
    grader.score_file(export, tmp_path / "out.csv", grades=store)
    for source in (export, grader.read_responses(export)):
        assert [len(grader.sample(source, scorer, 4, grades=named)) for named in (None, store)] == [8, 7]


def test_a_sample_of_a_scored_file_counts_for_that_file(export):
    grader.score_file(export, "out.csv")
    (path,) = grader.write_sample("out.csv", "s.csv", 2, questions=QUESTION_FILE).files
    grade_all(path)
    assert grader.score_file(export, "out.csv").statuses["human"] == 4


def test_clustering_finds_separate_groups_and_no_more_than_there_are():
    centres = np.eye(3, 8).repeat([30, 10, 20], axis=0) * 10
    nearest, groups = kmeans_medoids(centres, 5, np.random.default_rng(0))
    assert groups.tolist() == [0] * 30 + [2] * 10 + [1] * 20
    assert groups[nearest].tolist() == [0, 1, 2]
