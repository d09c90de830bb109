import json
import os
import random
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES, invented_grades, run_grader
from quiz import type_grades
from selectolax.lexbor import LexborHTMLParser
from sklearn.metrics import cohen_kappa_score, confusion_matrix

import grader
from grader.evaluation.wording import cautions, conclusions
from grader.questions.bank import Question
from grader.responses.reading import write_table


@pytest.fixture(scope="module")
def scorer(tiny_model):
    return grader.Scorer(tiny_model, device="cpu")


@pytest.fixture(scope="module")
def rows(scorer):
    """New answers with the model's own score in `model`, and a person who differs on about one in five."""
    rng = random.Random(0)
    table = invented_grades(120, seed=5)
    table = table.set_column(2, "response", [[f"{text} So." for text in table["response"].to_pylist()]])
    rows = grader.score_table(table.drop_columns("human_score"), scorer).to_pylist()
    return [
        {name: row[name] for name in ("student_id", "question_id", "response")}
        | {"model": row["score"], "is_auto": row["status"] == "auto"}
        | {"human_score": rng.choice([row["score"]] * 7 + [*scorer.questions[row["question_id"]].scores])}
        for row in rows
    ]


def evaluate(rows, scorer, **options):
    return grader.evaluate(pa.Table.from_pylist(rows), scorer, **options)


def halves(rows, name):
    return np.array([2 * row[name] for row in rows], int)


def kappa(a, b):
    return cohen_kappa_score(a, b, labels=range(5), weights="quadratic")


def test_each_question_is_measured_on_scores_given_without_the_persons(rows, scorer):
    found = evaluate(rows, scorer)
    for key, question in scorer.questions.items():
        own = [row for row in rows if row["question_id"] == key]
        human, model = halves(own, "human_score"), halves(own, "model")
        result, labels = found.questions[key], [int(2 * score) for score in question.scores]
        assert result.confusion == confusion_matrix(human, model, labels=labels).tolist()
        assert result.qwk == pytest.approx(kappa(human, model))
        assert result.adjacent == pytest.approx(np.mean(abs(human - model) <= labels[1]))
        assert result.accuracy < 1
    assert found.mean_qwk == pytest.approx(np.mean([result.qwk for result in found.questions.values()]))


def test_different_scales_are_pooled_as_shares_of_full_marks(rows, scorer):
    found = evaluate(rows, scorer)
    stretch = np.array([2 if row["question_id"] == "2" else 1 for row in rows])
    human, model = (stretch * halves(rows, name) for name in ("human_score", "model"))
    assert (found.mixed_scales, found.overall.levels) == (True, [0, 0.5, 1])
    assert found.overall.qwk == pytest.approx(kappa(human, model))
    assert evaluate([row for row in rows if row["question_id"] != "2"], scorer).overall.levels == [0, 1, 2]


def test_no_grade_in_the_store_or_of_the_same_text_counts_as_a_prediction(rows, scorer, tiny_model, tmp_path):
    wrong = [row | {"human_score": float(not row["model"])} for row in rows[:12]]
    twice = pa.Table.from_pylist(wrong + [row | {"student_id": f"{row['student_id']}b"} for row in wrong])
    write_table(twice.drop_columns("human_score"), tmp_path / "quiz.csv")
    grader.score_file(tmp_path / "quiz.csv", model=tiny_model)
    type_grades(tmp_path / "quiz.scored.csv", dict(enumerate(twice["human_score"].to_pylist())))
    assert grader.score_file(tmp_path / "quiz.csv", model=tiny_model).statuses == {"human": 24}
    assert (tmp_path / "grades.sqlite").is_file()
    found = grader.evaluate(tmp_path / "quiz.scored.csv", scorer).overall
    assert (found.count, found.accuracy) == (24, 0)


def test_the_order_of_the_rows_changes_no_figure(rows, scorer):
    assert evaluate(rows[::-1], scorer) == evaluate(rows, scorer)


def test_it_says_how_many_answers_are_left_to_read_and_when_auto_falls_short(rows, scorer):
    auto = [row for row in rows if row["is_auto"]]
    found = evaluate(rows, scorer)
    assert found.overall.auto == len(auto) > 0
    assert found.overall.auto_agreement == np.mean([row["model"] == row["human_score"] for row in auto])
    assert f"still read {len(rows) - len(auto)} of {len(rows)}" in next(conclusions(found))
    for human, falls_short in ((lambda row: row["model"], False), (lambda row: 1.0, True)):
        found = evaluate([row | {"human_score": human(row)} for row in rows], scorer)
        assert ("clearly less" in " ".join(conclusions(found))) == falls_short


def test_only_the_question_that_disagrees_is_flagged(rows, scorer):
    harsher = [row | {"human_score": 0 if row["question_id"] == "1b" else row["model"]} for row in rows]
    found = evaluate(harsher, scorer)
    assert found.flags == {"1b": ["qwk", "smd"]}
    assert found.questions["1b"].smd > 0


def test_every_row_that_is_left_out_is_counted_under_one_cause(rows, scorer, tiny_model):
    bank = {**scorer.questions, "new": Question("new", "Why is the sky blue?", (0, 1))}
    odd = [{"human_score": None}, {"human_score": None, "response": ""}, {"response": " "}]
    odd += [{"question_id": "other"}, {"question_id": "new", "human_score": 1}]
    found = evaluate(
        rows + [rows[0] | change for change in odd], grader.Scorer(tiny_model, bank, device="cpu")
    )
    assert list(found.left_out.values()) == [2, 1, 1, 1]
    assert (found.rows, found.overall.count) == (len(rows) + 5, len(rows))


def test_it_says_when_the_model_learnt_from_the_answers(rows, scorer):
    trained = invented_grades(300).to_pylist()[:40]
    assert not list(cautions(evaluate(rows, scorer)))
    assert "learnt from every one" in next(cautions(evaluate(trained, scorer)))
    mixed = evaluate(trained + rows, scorer)
    assert "learnt from 40 of these 160" in next(cautions(mixed))
    assert mixed.unseen.confusion == evaluate(rows, scorer).overall.confusion


def test_raters_are_compared_with_each_other_and_each_answer_counts_once(rows, scorer):
    three = [row | {"rater_1": "1", "rater_2": "0", "rater_3": "1"} for row in rows[:10]]
    two = [row | {"rater_1": "1", "rater_2": "1", "rater_3": ""} for row in rows[10:30]]
    one = [row | {"rater_1": "", "rater_2": "0", "rater_3": ""} for row in rows[30:]]
    found = evaluate(three + two + one, scorer).overall.between_raters
    assert (found.count, found.accuracy) == (30, pytest.approx((10 / 3 + 20) / 30))


def test_a_lone_rater_is_compared_with_the_human_score(rows, scorer):
    found = evaluate([row | {"Rater 2": row["model"]} for row in rows], scorer)
    assert found.raters == ["human_score", "Rater 2"]
    assert found.overall.between_raters.qwk == found.overall.qwk


def test_groups_show_whom_the_model_scores_too_high(rows, scorer):
    grouped = [
        row | {"Class": "AB"[at % 2], "human_score": 0 if at % 2 else row["model"]}
        for at, row in enumerate(rows)
    ]
    found = evaluate(grouped, scorer, group="class")
    assert found.groups["A"].smd == 0 < found.groups["B"].intervals["smd"][0]
    assert "(B). Their intervals do not overlap" in list(conclusions(found))[-1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"human_score": None}, {}, "20 without a human_score"),
        ({"rater_1": 7}, {}, "row 1, rater_1: the grade 7 is not on the scale"),
        ({}, {"group": "section"}, "no column 'section'"),
        ({}, {"group": "response"}, "does not sort students into groups"),
        ({}, {"report": "grades.csv"}, "End the name in .html"),
    ],
)
def test_bad_input_gets_a_message_that_quotes_no_answer(rows, scorer, change, options, message):
    with pytest.raises(grader.GraderError, match=message) as caught:
        evaluate([row | change for row in rows[:20]], scorer, **options)
    assert "So." not in str(caught.value)


def test_the_page_has_its_plots_and_no_answer_or_markup_from_the_file(rows, scorer, tmp_path):
    own = [row | {"class": "<script>x</script>"} for row in rows if row["question_id"] == "2"]
    found = evaluate(own, scorer, group="class", report=tmp_path / "page.html")
    page = LexborHTMLParser((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert [image.attributes["src"][:14] for image in page.css("img")] == ["data:image/png"] * 3
    assert not page.css("script")
    assert all(part in page.body.text() for part in ("<script>x</script>", f"{found.overall.qwk:.3f}"))
    assert not any(row["response"] in page.body.text() for row in own)


def test_the_command_prints_a_table_or_json_on_standard_output(rows, scorer, tiny_model, tmp_path):
    table = pa.Table.from_pylist([row | {"class": "\x1b[2J [/b] [red]:cat: " + "wide" * 8} for row in rows])
    write_table(table.rename_columns({"human_score": "mark"}), tmp_path / "graded.csv")
    shutil.copy(EXAMPLES / "questions.yaml", tmp_path)
    command = ["evaluate", tmp_path / "graded.csv", "--model", tiny_model, "--device", "cpu"]
    command += ["--human-score-column", "mark", "--group", "class"]
    expected = replace(grader.evaluate(table, scorer, group="class"), input=str(tmp_path / "graded.csv"))
    assert json.loads(run_grader(*command, "--json").stdout) == json.loads(json.dumps(expected.as_json()))
    shown = run_grader(*command, env=os.environ | {"COLUMNS": "30", "FORCE_COLOR": "1"}).stdout
    assert f"{expected.mean_qwk:.3f}" in shown
    assert "\x1b" not in shown
    assert f"[2J [/b] [red]:cat: {'wide' * 8}  " in shown
