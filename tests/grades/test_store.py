import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from course import Course, as_a_spreadsheet_saves
from quiz import ANSWERS, HEADER, QUESTION_FILE, QUESTIONS, cells, columns, human_grades, save
from quiz import grader as command

import grader
from grader.grades.history import read_standing
from grader.grades.recording import Settled, grade_texts, settle
from grader.grades.store import GradeStore
from grader.jobs.current import read_current
from grader.questions.bank import Reference
from grader.questions.question_file import dump_questions

A, B, C, D = (tuple(row[:2]) for row in ANSWERS)
OLD = Path(__file__).parents[1] / "stored" / "0.1.0"


@pytest.fixture(scope="module")
def scorer(tiny_model):
    return grader.Scorer(tiny_model, device="cpu")


@pytest.fixture
def quiz(tmp_path, scorer):
    course = Course(tmp_path / "course", scorer, ANSWERS)
    course.score()
    return course


def collect(quiz, *files, **options):
    return grader.collect_grades(files, grades=quiz.folder / "grades.sqlite", **options)


def test_copies_that_disagree_go_to_review_until_someone_decides(tmp_path, quiz):
    first = quiz.type({A: "2", B: "1"}, to=tmp_path / "first.csv")
    second = quiz.type({A: "1", B: "1", C: "0"}, to=tmp_path / "second.xlsx")
    quiz.edit(as_a_spreadsheet_saves, first)
    result = command("grades", first, second, "-o", "history.csv", cwd=quiz.folder)
    assert "Question '1a', student '007': 2 from ../first.csv" in result.stderr
    assert not any(row[2] in result.stderr for row in ANSWERS)
    states = [(row["student_id"], row["grade"], row["state"]) for row in cells(quiz.folder / "history.csv")]
    assert [state for state in states if state[2] != "stands"] == [
        ("007", "2", "conflict"),
        ("007", "1", "conflict"),
    ]
    quiz.score()
    assert (quiz.grades, quiz.column("reason")[A]) == ({B: 1, C: 0}, "conflict")

    quiz.type({A: "2"})
    quiz.score()
    sent_again = quiz.type({D: "0"}, path=second, to=tmp_path / "second (1).csv")
    assert collect(quiz, first, second, sent_again).conflicts == []
    quiz.score()
    assert quiz.grades == {A: 2, B: 1, C: 0, D: 0}


def test_an_assistant_can_correct_their_own_copy(tmp_path, quiz):
    copy = quiz.type({A: "2", B: "1"}, to=tmp_path / "copy.csv")
    collect(quiz, copy, who="Assistant")
    collect(quiz, quiz.type({A: "1", B: ""}, path=copy), who="Assistant")
    quiz.score()
    assert quiz.grades == {A: 1}
    assert [(row["who"], row["action"], row["state"]) for row in quiz.history] == [
        *[("Assistant", "grade", "replaced")] * 2,
        ("Assistant", "grade", "stands"),
        ("Assistant", "withdrawal", ""),
    ]


def test_a_copy_of_the_whole_folder_brings_the_grades_of_its_own_store(tmp_path, quiz, scorer):
    quiz.type({A: "2"})
    quiz.score()
    theirs = Course(shutil.copytree(quiz.folder, tmp_path / "theirs"), scorer, ANSWERS)
    for course, grades in ((theirs, {B: "1"}), (quiz, {C: "0"})):
        course.type(grades)
        course.score()
    collect(quiz, theirs.output)
    quiz.score()
    assert quiz.grades == {A: 2, B: 1, C: 0}


@pytest.mark.parametrize("first", [{A: "2", B: "1"}, {A: "2", B: "1", C: "0", D: "0"}])
def test_another_persons_file_under_the_same_name_withdraws_nothing(tmp_path, quiz, first):
    for grades in (first, {A: "1", C: "0"} if len(first) == 2 else {A: "1"}):
        collect(quiz, quiz.type(grades, to=tmp_path / "graded.csv"))
    quiz.score()
    assert (quiz.column("reason")[A], quiz.grades[B], quiz.grades[C]) == ("conflict", 1, 0)


def test_a_copy_goes_to_the_quiz_that_it_is_of(tmp_path, quiz, scorer):
    references = (Reference("r", 0, ANSWERS[0][2]),)
    other = quiz.folder / "week 2.yaml"
    other.write_text(
        dump_questions(
            {"1a": replace(QUESTIONS["1a"], question="Why is the sky blue?", references=references)}
        )
    )
    second = save(quiz.folder / "week 2.csv", [HEADER, ANSWERS[0]])
    score_second = partial(grader.score_file, second, questions=other, model=scorer.bundle.path)
    score_second()
    copy = quiz.edit(lambda rows: [rows[0] | {"human_score": "1"}], to=tmp_path / "copy.csv")
    assert collect(quiz, copy).waiting == {}
    quiz.score()
    assert (quiz.grades, score_second().statuses) == ({A: 1}, {"auto": 1})


def test_last_weeks_copy_that_comes_back_late_is_stored_under_last_weeks_question(tmp_path, quiz):
    copy = quiz.type({A: "2"}, to=tmp_path / "copy.csv")
    quiz.change("1a", question="Why is the sky blue?")
    quiz.export([["007", "1a", "Scattering."]])
    quiz.score()
    collect(quiz, copy)
    assert [row["question"] for row in quiz.history] == [QUESTIONS["1a"].question]


def test_feedback_that_was_reworded_since_is_no_comment_in_a_copy(tmp_path, quiz):
    copy = quiz.type({A: "2"}, to=tmp_path / "copy.csv")
    assert quiz.column("feedback")[A]
    quiz.change("1a", references=tuple(replace(r, feedback="New.") for r in QUESTIONS["1a"].references))
    quiz.score()
    collect(quiz, copy)
    assert [row["comment"] for row in quiz.history] == [None]


def test_a_file_saved_under_another_name_is_read_by_its_originals_record(quiz):
    quiz.type({A: "2", B: "1"})
    final = quiz.edit(lambda rows: as_a_spreadsheet_saves(rows[1:]), to=quiz.folder / "final.csv")
    quiz.output.unlink()
    quiz.change("2", scores=(0.0, 1.0, 2.0), references=())
    current = read_current(final)
    assert columns(current.table, "student_id", "status")[:2] == [("007", "review"), ("007", "human")]
    assert (current.questions["2"].scores, "until you score again" in current.notes[-1]) == (
        (0, 0.5, 1),
        True,
    )


def test_no_other_output_is_replaced_by_a_scored_file(quiz):
    quiz.output = quiz.folder / "history.csv"
    collect(quiz, output=quiz.output)
    with pytest.raises(grader.GraderError, match="not a scored file"):
        quiz.score()


def test_a_folder_run_takes_in_the_sample_beside_an_input(quiz, scorer):
    grader.write_sample(quiz.source, quiz.folder / "sample.csv", 5, model=scorer.bundle.path)
    quiz.type({C: "0"}, path=quiz.folder / "sample.csv")
    summary = grader.score_folder(quiz.folder, model=scorer.bundle.path)
    assert (len(summary.files), summary.sampled_grades) == (1, 1)


def test_after_a_change_of_scale_grades_wait_for_one_command(quiz):
    quiz.type({B: "1", D: "0.5"})
    quiz.type({B: "Good."}, "feedback")
    quiz.change("2", scores=(0.0, 1.0, 2.0), references=())
    assert (quiz.score().waiting_questions, quiz.grades) == (["2"], {})
    assert "grader grades --carry-over 2 --map 0=0,0.5=1,1=2" in command("grades", cwd=quiz.folder).stderr
    for mapping in (None, {1: 2}, {0.5: 1, 1: 3}):
        with pytest.raises(grader.GraderError, match="--map"):
            collect(quiz, carry_over=["2"], mapping=mapping)
    quiz.type({D: "0"})
    collect(quiz, carry_over=["2"], mapping={1: 0})
    assert command("grades", "--carry-over", "2", "--map", "0=0,0.5=1,1=2", cwd=quiz.folder).returncode == 0
    assert (quiz.score().waiting_questions, quiz.grades) == ([], {B: 2, D: 0})
    assert quiz.column("feedback")[B] == "Good."
    assert collect(quiz).waiting == {}


@pytest.mark.parametrize("returned_as", ["copy.csv", "export.scored.csv"])
def test_a_copy_from_before_a_change_of_scale_is_read_on_its_own_scale(tmp_path, quiz, returned_as):
    quiz.export([*ANSWERS, ["013", "2", QUESTIONS["2"].references[0].text]])
    quiz.score()
    copy = quiz.type({A: "2", B: "1"}, to=tmp_path / "handed out.csv")
    doubled = tuple(replace(r, score=2 * r.score) for r in QUESTIONS["2"].references)
    quiz.change("2", scores=(0.0, 1.0, 2.0), references=doubled)
    quiz.score()
    collect(quiz, copy.replace(quiz.folder / returned_as))
    assert (quiz.score().waiting_questions, quiz.grades) == (["2"], {A: 2})


def test_a_sittings_scores_stand_at_their_own_agreement(quiz):
    quiz.change("1a", question="A question that the model never saw?")
    scores = [Settled(ANSWERS[0][2], 0, 0.9, 0.8), Settled(ANSWERS[2][2], 2, 0.4, 0)]
    with GradeStore(quiz.folder / "grades.sqlite") as store:
        settle(store, quiz.questions, "1a", scores, model=quiz.scorer.bundle.identity)
    assert quiz.score().settled == {"0.8": 1}
    found = [tuple(quiz.column(name)[key] for name in ("status", "score", "confidence")) for key in (A, C)]
    assert found == [("auto", "0", "0.9"), ("review", "2", "0.4")]
    assert "1 by a review's audit at 80% agreement" in command("score", quiz.source).stderr
    quiz.score(agreement=0.9)
    assert quiz.column("status")[A] == "review"


def test_a_grade_for_a_text_ends_a_dispute_and_shares_its_comment(quiz):
    quiz.export([[student, "1a", "Too dark"] for student in "abcd"])
    quiz.score()
    quiz.type({("a", "1a"): "0", ("b", "1a"): "2"})
    quiz.score()
    with GradeStore(quiz.folder / "grades.sqlite") as store:
        row = grader.read_responses(quiz.source).slice(2, 1)
        grade_texts(store, QUESTIONS, row, 1, "Say why.", who="Teacher", origin="review")
    quiz.score()
    quiz.edit(lambda rows: rows[::-1])
    quiz.score()
    assert [*quiz.column("score").values()] == ["0", "2", "1", "1"]
    assert (quiz.column("status")["d", "1a"], quiz.column("feedback")["d", "1a"]) == ("auto", "Say why.")
    assert len(quiz.history) == 3


WRITER = """
import sys, pyarrow as pa
from pathlib import Path
from grader.grades.recording import grade_texts
from grader.grades.store import GradeStore
from grader.questions.question_file import read_questions
questions, store = read_questions(sys.argv[1]), GradeStore(Path(sys.argv[2]))
for at in range(10**6):
    row = {"student_id": [sys.argv[3]], "question_id": ["1a"], "response": [f"{sys.argv[3]}{at}"]}
    row["human_score"] = [None]
    grade_texts(store, questions, pa.table(row), 1, who="", origin="")
    print(at, flush=True)
    sys.stdin.readline()
"""


def test_two_processes_write_at_once_and_a_kill_loses_no_committed_grade(tmp_path):
    path, pipes = (
        tmp_path / "grades.sqlite",
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0},
    )
    arguments = [sys.executable, "-c", WRITER, QUESTION_FILE, path]
    with (
        subprocess.Popen([*arguments, "a"], **pipes) as first,
        subprocess.Popen([*arguments, "b"], **pipes) as second,
    ):
        for _ in range(30):
            for writer in (first, second):
                assert writer.stdout.readline()
            for writer in (first, second):
                writer.stdin.write(b"\n")
        first.kill(), second.kill()
    kept = set(columns(read_standing(path, QUESTIONS), "student_id", "response"))
    assert kept >= {(name, f"{name}{at}") for name in "ab" for at in range(30)}


@pytest.mark.parametrize("sql", ["UPDATE decisions SET score = 0", "DELETE FROM decisions"])
def test_a_decision_cannot_be_overwritten(quiz, sql):
    quiz.type({A: "2"})
    quiz.score()
    with (
        closing(sqlite3.connect(quiz.folder / "grades.sqlite")) as connection,
        pytest.raises(sqlite3.IntegrityError),
    ):
        connection.execute(sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (None, "not a whole store"),
        ("CREATE TABLE t (x)", "another program"),
        ("PRAGMA user_version = 9", "newer"),
    ],
)
def test_a_file_that_is_no_store_is_left_alone(quiz, sql, message):
    path = quiz.folder / "grades.sqlite"
    if sql:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(sql)
    else:
        path.write_text("My thesis. " * 50)
    before = path.read_bytes(), quiz.type({A: "2"}).read_bytes()
    with pytest.raises(grader.GraderError, match=message):
        quiz.score()
    assert (path.read_bytes(), quiz.output.read_bytes()) == before


@pytest.fixture
def old_course(tmp_path):
    """What release 0.1.0 left: kept, unmatched, overruled and sampled grades, and one typed since."""
    shutil.copytree(OLD / "model", tmp_path / "model")
    return shutil.copytree(OLD / "course", tmp_path / "course")


OLD_GRADES = {
    ("001", "1a"): 2,
    ("002", "1a"): 0,
    ("002", "2"): 0.5,
    ("004", "2"): 0.5,
    ("005", "1a"): 2,
    ("006", "2"): 0,
}


def test_what_the_first_release_left_is_taken_in_on_first_use(old_course):
    for _ in range(2):
        summary = grader.score_file(old_course / "export.csv")
        assert summary.model == str(old_course.parent / "model")
        assert human_grades(old_course / "export.scored.csv") == OLD_GRADES
    stored = columns(read_standing(old_course / "grades.sqlite", QUESTIONS), "student_id", "human_score")
    assert sorted(stored) == [("001", 2), ("002", 0.5), ("003", 1), ("005", 2), ("006", 0)]
    save(old_course / "export.csv", [HEADER, ["003", "1a", "No sun reaches it."]])
    grader.score_file(old_course / "export.csv")
    assert human_grades(old_course / "export.scored.csv") == {("003", "1a"): 1}


def test_old_grades_wait_where_the_scale_changed_with_the_upgrade(old_course):
    path = old_course / "questions.yaml"
    path.write_text(path.read_text().replace("[0, 0.5, 1]", "[0, 0.5, 1, 2]"))
    assert grader.score_file(old_course / "export.csv").waiting_questions == ["2"]
    grades = human_grades(old_course / "export.scored.csv")
    assert (grades["001", "1a"], ("006", "2") in grades) == (2, False)
    grader.collect_grades(grades=old_course / "grades.sqlite", carry_over=["2"], mapping={0: 0, 0.5: 1})
    grader.score_file(old_course / "export.csv")
    assert human_grades(old_course / "export.scored.csv")["006", "2"] == 0


def test_an_old_grade_stays_with_an_answer_that_is_now_read_differently(old_course):
    scored = old_course / "export.scored.csv"
    scored.write_text(
        scored.read_text().replace("Muscles need", "Muscles\\n need").replace("It gets hot", "It\\n gets hot")
    )
    grader.score_file(old_course / "export.csv")
    assert human_grades(scored) == OLD_GRADES
