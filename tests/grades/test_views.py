import random
import shutil
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from course import Course, as_a_spreadsheet_saves, without
from quiz import ANSWERS, HEADER, QUESTIONS, cells, columns, human_grades, save, save_workbook, type_grades

import grader
from grader.jobs.current import read_current

NUMBERED = {key: replace(q, id=key) for key, q in zip(("1.1", "1.10"), QUESTIONS.values(), strict=False)}
A, B, C, D = (tuple(row[:2]) for row in ANSWERS)


@pytest.fixture(scope="module")
def scorer(tiny_model):
    return grader.Scorer(tiny_model, device="cpu")


@pytest.fixture
def course(tmp_path, scorer):
    def make(rows=ANSWERS, **options):
        made = Course(tmp_path, scorer, rows, **options)
        made.score()
        return made

    return make


def test_a_run_with_nothing_to_take_in_makes_no_store(tmp_path, course):
    quiz = course([[*row, "0"] for row in ANSWERS], header=[*HEADER, "human_score"])
    quiz.edit(lambda rows: rows[::-1])
    assert quiz.score().edited_copy is None
    assert len(quiz.grades) == 4
    assert not (tmp_path / "grades.sqlite").exists()


@pytest.mark.parametrize(
    "rows",
    [
        [["s", "1.1", "yes"], ["s", "1.10", "yes"]],
        [["007", "1.1", "yes"], ["7", "1.1", "yes"]],
        [["s", "1.1", "1"], ["s", "1.1", "1,000"]],
    ],
)
def test_ids_and_answers_that_are_equal_as_numbers_keep_their_own_grades(course, rows):
    quiz = course(rows, questions=NUMBERED)
    quiz.edit(lambda view: [view[1] | {"human_score": "0"}, view[0] | {"human_score": "2"}])
    for order in (rows, rows[::-1]):
        quiz.export(order)
        quiz.score()
        found = {tuple(row[name] for name in HEADER): row["human_score"] for row in cells(quiz.output)}
        assert found == {tuple(rows[0]): "2", tuple(rows[1]): "0"}


@pytest.mark.parametrize("kept", [slice(None), slice(0, 3, 2)])
def test_a_retyped_id_that_could_be_two_students_is_not_guessed(course, kept):
    quiz = course([["007", "1a", "light"], ["7", "1a", "light"], ["008", "1a", "dark"]])
    quiz.type({("007", "1a"): "2", ("008", "1a"): "1"})
    before = quiz.edit(lambda rows: as_a_spreadsheet_saves(rows)[kept]).read_bytes()
    summary = quiz.score()
    assert quiz.grades == {("008", "1a"): 1}
    assert "row 2: not taken in" in " ".join(summary.notes)
    assert (quiz.folder / summary.edited_copy).read_bytes() == before


def test_cells_that_a_spreadsheet_turned_into_something_else_are_found_by_the_rest(course):
    quiz = course([["1234567890123456", "1a", "light"], ["s2", "1a", "1/2"]])
    changes = [{"student_id": "1.23457E+15", "human_score": "2"}, {"response": "02-Jan", "human_score": "1"}]
    quiz.edit(lambda rows: [row | change for row, change in zip(rows, changes, strict=True)])
    quiz.score()
    assert quiz.grades == {("1234567890123456", "1a"): 2, ("s2", "1a"): 1}


def test_quotes_that_an_editor_curled_change_neither_the_answer_nor_its_feedback(course):
    quiz = course([["s", "1a", QUESTIONS["1a"].references[0].text.replace("cannot", "can't")]])
    assert "'" in quiz.column("feedback")["s", "1a"]
    quiz.edit(lambda rows: [{k: v.replace("'", "\u2019") for k, v in rows[0].items()} | {"human_score": "2"}])
    quiz.score()
    assert (quiz.grades, [row["comment"] for row in quiz.history]) == ({("s", "1a"): 2}, [None])


def test_without_the_students_column_a_grade_does_not_spread(course):
    quiz = course([["a", "1a", "light"], ["b", "1a", "light"], ["c", "1a", "dark"]])
    quiz.type({("a", "1a"): "2", ("c", "1a"): "0"})
    quiz.edit(without("student_id"))
    assert quiz.score().edited_copy
    assert quiz.grades == {("c", "1a"): 0}


@pytest.mark.parametrize("name", ["status", "score", "response", "question_id", "reference_id", "feedback"])
def test_a_view_survives_a_deleted_column(course, name):
    quiz = course()
    quiz.type({A: "2", B: "1"})
    quiz.score()
    quiz.type({A: "", C: "1"})
    quiz.edit(without(name))
    assert quiz.score().edited_copy is None
    assert quiz.grades == {B: 1, C: 1}
    assert [row["comment"] for row in quiz.history] == [None] * 4


def test_deleting_the_column_of_grades_or_their_rows_withdraws_nothing(course):
    quiz = course()
    quiz.type({A: "2", B: "1"})
    quiz.score()
    for change in (without("human_score"), lambda rows: rows[2:]):
        quiz.edit(change)
        quiz.score()
        assert quiz.grades == {A: 2, B: 1}


def test_an_older_copy_undoes_nothing_and_its_new_grades_count(course):
    quiz = course()
    blank = quiz.output.read_bytes()
    first = quiz.type({A: "2", B: "1"}).read_bytes()
    quiz.score()
    second = quiz.output.read_bytes()
    quiz.type({A: "1", B: "", C: "0"})
    quiz.type({D: "See me."}, "feedback")
    quiz.score()
    for older in (blank, first, second, first):
        quiz.output.write_bytes(older)
        quiz.score()
        assert (quiz.grades, quiz.column("feedback")[D]) == ({A: 1, C: 0}, "See me.")
    quiz.output.write_bytes(first)
    quiz.type({D: "1"})
    quiz.score()
    assert quiz.grades == {A: 1, C: 0, D: 1}


def test_a_grade_typed_over_score_as_well_is_taken(course):
    quiz = course()
    quiz.type({A: "2"})
    quiz.score()
    for column in ("score", "human_score"):
        quiz.type({A: "0"}, column)
    quiz.score()
    assert quiz.grades == {A: 0}


def test_a_comment_is_kept_changed_and_cleared(course):
    quiz = course()
    usual = quiz.column("feedback")
    for comment in ("=See me, please", "Better.", ""):
        quiz.type({A: comment}, "feedback")
        assert quiz.score().edited_copy is None
        quiz.score()
        assert [text.lstrip("'") for text in quiz.column("feedback").values()] == [
            *(usual | {A: comment}).values()
        ]


def swap_scores(rows):
    other = next(row for row in rows if row["score"] != rows[0]["score"])
    rows[0]["score"], other["score"] = other["score"], rows[0]["score"]


@pytest.mark.parametrize(
    "change",
    [
        swap_scores,
        lambda rows: rows[0].update(section="A, late"),
        lambda rows: rows[0].update(reason="ask her"),
        lambda rows: rows[0].update(response=rows[0]["response"] + " [sic]"),
        lambda rows: [row | {"note": "see me"} for row in rows],
        lambda rows: [*rows, dict.fromkeys(rows[0], "") | {"student_id": "Mean"}],
    ],
)
def test_work_that_is_not_taken_in_is_kept_in_a_copy(course, change):
    quiz = course([[*row, "A"] for row in ANSWERS], header=[*HEADER, "section"])
    quiz.type({A: "2"})
    before = quiz.edit(change).read_bytes()
    assert (quiz.folder / quiz.score().edited_copy).read_bytes() == before
    assert quiz.grades == {A: 2}
    assert quiz.score().edited_copy is None


def test_a_sheet_added_to_a_workbook_is_kept_in_a_copy(course):
    quiz = course(output="out.xlsx")
    rows = cells(quiz.output)
    answers = [list(rows[0]), *(list((row | {"human_score": "0"}).values()) for row in rows)]
    save_workbook(quiz.output, {"answers": answers})
    assert quiz.score().edited_copy is None
    save_workbook(quiz.output, {"answers": answers, "mine": [["Call the office"]]})
    assert b"Call the office" in zipfile.ZipFile(quiz.score().edited_copy).read("xl/sharedStrings.xml")
    assert len(quiz.grades) == 4


def test_a_second_download_gets_the_grades_typed_for_the_first(course):
    quiz = course()
    quiz.type({A: "2"})
    quiz.source = save(quiz.folder / "export (1).csv", [HEADER, *ANSWERS[::-1]])
    quiz.output = quiz.folder / "export (1).scored.csv"
    quiz.score()
    assert quiz.grades == {A: 2}


def test_a_scored_file_that_is_moved_without_the_store_keeps_its_grades(course):
    quiz = course()
    quiz.type({A: "2"})
    quiz.type({B: "Why?"}, "feedback")
    quiz.score()
    (quiz.folder / "grades.sqlite").unlink()
    quiz.score()
    assert (quiz.grades, quiz.column("feedback")[B]) == ({A: 2}, "Why?")


@pytest.mark.parametrize("typed_first", [True, False])
def test_last_weeks_grade_is_not_given_to_this_weeks_question(course, typed_first):
    quiz = course()
    quiz.type({A: "2", B: "1"})
    if typed_first:
        quiz.score()
    quiz.change("1a", question="Is the moon a planet?")
    assert quiz.score().waiting_questions == ["1a"]
    assert (quiz.grades, quiz.column("reason")[A]) == ({B: 1}, "question_changed")
    quiz.ask(QUESTIONS)
    quiz.score()
    assert quiz.grades == {A: 2, B: 1}


def test_next_weeks_export_with_only_numbers_does_not_get_this_weeks_drafted_questions(tmp_path, tiny_model):
    def export(name, word, students=6):
        return save(tmp_path / name, [HEADER, *([f"s{at}", "1", f"{word} {at}"] for at in range(students))])

    score = partial(grader.score_file, model=tiny_model)
    questions, _ = grader.draft_questions(export("first.csv", "oxygen"))
    type_grades(Path(score(tmp_path / "first.csv").output), dict.fromkeys(range(6), "2"))
    assert score(export("late.csv", "oxygen", 8)).kept_grades == 6
    with pytest.raises(grader.GraderError, match="another quiz"):
        score(export("second.csv", "carbon"))
    assert score(tmp_path / "second.csv", questions=questions).rows == 6


def test_grades_follow_their_question_to_another_id(course):
    quiz = course()
    quiz.type({A: "2"})
    quiz.ask({"9": replace(QUESTIONS["1a"], id="9"), "2": QUESTIONS["2"]})
    quiz.export([[student, key.replace("1a", "9"), text] for student, key, text in ANSWERS])
    quiz.score()
    assert quiz.grades == {("007", "9"): 2}


def test_repeats_of_a_graded_text_need_no_reading_unless_people_disagree(course):
    texts = ["Too dark", "too  dark", "Too dark", "Too Dark", "Co", "CO", "[image]", "[image]"]
    quiz = course(
        [[f"s{at}", "1a", text] for at, text in enumerate(texts)],
        questions={"1a": replace(QUESTIONS["1a"], question="New?", references=())},
    )
    quiz.type({("s0", "1a"): "1", ("s4", "1a"): "2", ("s6", "1a"): "2"})
    quiz.score()
    outcomes = [(row["status"], row["score"]) for row in cells(quiz.output)]
    assert outcomes == [("human", "1"), *[("auto", "1")] * 3, *[("human", "2"), ("review", "")] * 2]
    quiz.type({("s1", "1a"): "0"})
    quiz.score()
    assert [*quiz.column("reason").values()][:4] == ["", "", "disputed", "disputed"]


def test_the_inputs_own_grades_count_for_their_repeats_in_any_batch(course, scorer):
    rows = [
        ["a", "1a", "mm", ""],
        ["b", "1a", "hm", ""],
        ["c", "1a", "hm", "0"],
        ["d", "1a", "hm", "1"],
        ["e", "1a", "mm", "2"],
    ]
    quiz = course(rows, header=[*HEADER, "human_score"])
    quiz.scorer.chunk_rows = 2
    quiz.score()
    table = grader.score_table(grader.read_responses(quiz.source), quiz.scorer)
    assert columns(table, "status", "reason")[:2] == [("auto", None), ("review", "disputed")]
    assert read_current(quiz.output).table.select(["status", "score"]) == table.select(["status", "score"])
    assert table["score"][0].as_py() == 2


def test_a_report_sees_every_row_with_its_own_id_and_writes_nothing(tmp_path, course):
    quiz = course()
    quiz.type({A: "0", B: "1"})
    quiz.edit(
        lambda rows: as_a_spreadsheet_saves([rows[0], rows[1], rows[2] | {"score": "2", "status": "auto"}])
    )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    current = read_current(quiz.output)
    assert columns(current.table, "student_id", "status", "score") == [
        ("007", "human", 0),
        ("007", "human", 1),
        *[("012", "review", None)] * 2,
    ]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    quiz.source.unlink()
    current = read_current(quiz.output)
    assert (current.whole, set(current.table["status"].to_pylist())) == (False, {"review"})


def test_a_copied_folder_uses_its_own_questions_and_model(tmp_path, tiny_model):
    first = tmp_path / "first"
    shutil.copytree(tiny_model, first / "model")
    quiz = Course(first, grader.Scorer(first / "model"), ANSWERS)
    quiz.score()
    second = shutil.copytree(first, tmp_path / "second")
    quiz.change("1a", points=50)
    current = read_current(second / quiz.output.name)
    assert (current.questions["1a"].points, current.model) == (QUESTIONS["1a"].points, second / "model")
    assert grader.score_file(second / "export.csv").model == str(second / "model")
    for folder in (first, second):
        shutil.rmtree(folder / "model")
    with pytest.raises(grader.GraderError, match="no longer there"):
        grader.score_file(second / "export.csv")


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_edits_leaves_each_row_with_its_own_grade(tmp_path, scorer, seed):
    chance = random.Random(seed)
    texts = ["1", "1.0", "0.50", "yes", "It has no light.", "=a\nb", ""]
    rows = [
        [student, key, chance.choice(texts)]
        for student in ("007", "08", "s9", "10")
        for key in ("1.10", "2.0")
    ]
    questions = {key: replace(q, id=key) for key, q in zip(("1.10", "2.0"), QUESTIONS.values(), strict=False)}
    quiz = Course(tmp_path, scorer, rows, questions, output=chance.choice(["a.csv", "a.xlsx"]))
    quiz.score()
    expected, older = {}, []

    def key_of(row):
        return next(
            (student, key)
            for student, key, _ in rows
            if student.lstrip("0") == row["student_id"].lstrip("0")
            and float(key) == float(row["question_id"])
        )

    for step in range(8):
        view = cells(quiz.output)
        before = dict(expected)
        for action in chance.choices(["edit", "edit", "edit", "sort", "filter", "retype", "columns"], k=4):
            if action == "edit":
                chance.choice(view)["human_score"] = chance.choice(["0", "1", "2", ""])
            elif action == "sort":
                chance.shuffle(view)
            elif action == "filter":
                view = chance.sample(view, chance.randint(1, len(view)))
            elif action == "retype":
                as_a_spreadsheet_saves(view)
            else:
                names = chance.sample(list(view[0]), len(view[0]))
                dropped = chance.choice(["confidence", "reason", "feedback", "reference_id"])
                view = [{name: row[name] for name in names if name != dropped} for row in view]
        for row in view:
            expected.pop(key_of(row), None)
            expected |= {key_of(row): float(row["human_score"])} if row["human_score"] else {}
        saved = quiz.edit(lambda _, view=view: view).read_bytes()

        quiz.export(chance.sample(rows, len(rows)))
        if chance.random() < 0.3:
            quiz.source = quiz.source.rename(tmp_path / f"export ({step}).csv")
            quiz.output = tmp_path / f"{step}{quiz.output.suffix}"
            older = []
        else:
            older.append((saved, before, dict(expected)))
        quiz.score()
        assert quiz.grades == expected
        # A copy whose rows were written with today's grades cannot be told from an edit of today's file.
        if copies := [
            data
            for data, was, became in older
            if all(
                was.get(k) != expected.get(k)
                for k in was.keys() | became.keys()
                if was.get(k) != became.get(k)
            )
        ]:
            quiz.output.write_bytes(chance.choice(copies))
            quiz.score()
            assert human_grades(quiz.output) == expected
