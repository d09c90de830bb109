import json
import random
import shutil
from dataclasses import replace

import pytest
from quiz import HEART, QUESTION_FILE, QUESTIONS, SEEDLING, cells, grader, save

from grader.errors import GraderError
from grader.jobs.file import score_file
from grader.questions.question_file import dump_questions
from grader.reports.gradebook import describe_left_out, write_feedback, write_gradebook

# Question 1a has the scale 0, 1, 2 and is worth 4 points. Question 2 has 0, 0.5, 1 and is worth 2.
LONG = ["student_id", "question_id", "response", "human_score"]
CANVAS = [
    ["name", "id", "section", "attempt", f"881: {SEEDLING}", "4", "882: Pick", "4", f"883: {HEART}", "2"],
    ["Ada Vale", "41", "Bio", "1", "It had no light at all", "0", "Red", "4", "For more of the gas", "0"],
    ["Ben Ode", "42", "Bio", "1", "It is too cold there", "0", "Blue", "0", "", "0"],
]


def whole(student, first=2, second=1, *more):
    """Both answers of a student, graded in the input."""
    return [
        [student, "1a", f"light {first}", first, *more],
        [student, "2", f"oxygen {second}", second, *more],
    ]


def edit(path, change):
    """Save the file again with the rows that `change` makes of its rows."""
    rows = change(cells(path))
    save(path, [list(rows[0]), *(list(row.values()) for row in rows)])


@pytest.fixture
def scored(tmp_path):
    """Scores some rows with the starter, which leaves them to review, and types `grades` by row position."""
    shutil.copy(QUESTION_FILE, tmp_path)

    def make(rows, grades=None):
        path = tmp_path / "quiz.scored.csv"
        score_file(save(tmp_path / "quiz.csv", rows), device="cpu")
        if grades:
            edit(
                path, lambda rows: [row | {"human_score": grades.get(at, "")} for at, row in enumerate(rows)]
            )
        return path

    return make


def book_of(path, platform="csv", **options):
    return write_gradebook(path, platform, path.with_name("g.csv"), **options)


@pytest.mark.parametrize(
    ("platform", "lines"),
    [
        ("canvas", ['"Student","ID","Section","Quiz (9)"', '"Ada Vale","41","Bio",9']),
        ("moodle", ['"ID number","Quiz (9)"', '"41",9']),
        ("brightspace", ['"OrgDefinedId","Quiz (9) Points Grade","End-of-Line Indicator"', '"41",9,"#"']),
        ("blackboard", ['"Username","Quiz (9)"', '"41",9']),
    ],
)
def test_each_upload_leaves_out_students_with_unreviewed_answers(scored, platform, lines):
    book = book_of(scored(CANVAS, {0: "2", 1: "0,5"}), platform, assignment="Quiz (9)")
    assert book.output.read_text().splitlines() == lines
    assert book.left_out == {"42": "1 to review"}


@pytest.mark.parametrize(("rule", "total"), [("highest", 4), ("latest", 2), ("first", 0)])
def test_several_attempts_follow_the_rule(scored, rule, total):
    rows = [["name", "attempt", "1a"], ["Ada", "10", "c"], ["Ada", "1", "a"], ["Ada", "2", "b"]]
    assert book_of(scored(rows, {0: "1", 1: "0", 2: "2"}), attempts=rule).totals == {"Ada": total}


@pytest.mark.parametrize("again", ["ann@x.edu", " Ann@X.edu"])
def test_a_form_sent_twice_from_one_address_is_two_attempts(scored, again):
    rows = [
        ["Timestamp", "Email Address", SEEDLING, HEART],
        ["1", "ann@x.edu", "a", "b"],
        ["2", again, "c", "d"],
    ]
    path = scored(rows, {0: "2", 1: "0", 2: "1", 3: "0.5"})
    assert book_of(path, "moodle").totals == {"ann@x.edu": 4}
    with pytest.raises(GraderError, match="does not number its attempts"):
        book_of(path, "moodle", attempts="latest")


def test_the_exports_maximum_stands_in_for_points_and_must_agree_with_them(scored, tmp_path):
    path, file = scored(CANVAS, {0: "1", 1: "1"}), tmp_path / "q.yaml"
    file.write_text(dump_questions({q.id: replace(q, points=None) for q in QUESTIONS.values()}))
    assert book_of(path, questions=file).totals == {"41": 8}
    file.write_text(dump_questions({q.id: replace(q, points=5) for q in QUESTIONS.values()}))
    with pytest.raises(GraderError, match="worth 4 in the export, but has 'points: 5'"):
        book_of(path, questions=file)


@pytest.mark.parametrize(
    ("rows", "totals"),
    [
        ([["Ann@x.edu", "1a", "a", 2], ["ann@x.edu ", "2", "b", 0.5]], {"ann@x.edu": 5}),
        ([*whole("Ann@x.edu", 2, 0), *whole("ann@x.edu", 0, 1)], {"ann@x.edu": 4}),
        ([["Zoe\u0308", "1a", "a", 2], ["Zo\u00eb", "2", "b", 0]], {"Zo\u00eb": 4}),
        ([*whole("007", 1, 0), *whole("7")], {"007": 2, "7": 6}),
        ([*whole("s1"), *whole("s1")], {"s1": 6}),
        (
            [["s1", "1a", "a", 2], ["s1", "2", "b", 1], ["s2", "1b", "c", 0], ["s2", "2", "b", 1]],
            {"s1": 6, "s2": 2},
        ),
    ],
)
def test_a_students_rows_make_one_total(scored, rows, totals):
    book = book_of(scored([LONG, *rows]))
    assert (book.totals, book.left_out) == (totals, {})


@pytest.mark.parametrize(
    ("rows", "student", "reason"),
    [
        (whole("s1")[:1], "s1", "no row for question '2'"),
        ([*whole("Jo Li"), *whole("Jo Li", 0, 0)], "Jo Li", "two submissions have this name"),
        ([*whole("Jo Li"), *whole("jo li")], "jo li", "two submissions have this name"),
        ([*whole("R_aB1"), *whole("R_Ab1")], "R_aB1", "different letter case"),
        ([*whole("s1"), ["s1", "2", "other words", 1]], "s1", "two answers to question '2'"),
        ([*whole("s1"), ["s1", "1x", "a mistyped question", ""]], "s1", "1 to review"),
        ([*whole(""), ["", "1b", "c", 0]], "(no id)", "no student id"),
        (whole("1.23457E+11"), "1.23457E+11", "rounded the id"),
        (whole("#REF!"), "(no id)", "no student id"),
    ],
)
def test_a_total_that_may_be_partial_or_anothers_is_left_out(scored, rows, student, reason):
    book = book_of(scored([LONG, *whole("ok"), *rows]))
    assert (book.totals, list(book.left_out)) == ({"ok": 6}, [student])
    assert reason in book.left_out[student]


@pytest.mark.parametrize(
    ("column", "values", "is_one_student"),
    [
        ("Email", ("a@x.edu", "b@x.edu"), False),
        ("Email", ("a@x.edu", "A@x.edu"), True),
        ("Name", ("Ann Lee", "Bo Lee"), False),
        ("Name", ("Lee, Ann", "ann"), True),
    ],
)
def test_an_id_that_two_people_typed_is_left_out(scored, column, values, is_one_student):
    rows = [*whole("ok", 2, 1, 1, ""), *whole("s1", 2, 1, 1, values[0]), *whole("s1", 0, 0, 2, values[1])]
    assert ("s1" in book_of(scored([[*LONG, "attempt", column], *rows])).totals) == is_one_student


def test_two_students_of_one_name_in_an_export_are_not_merged(scored):
    rows = [["Timestamp", "Name", SEEDLING], ["1", "Jo", "a"], ["2", "Jo", "b"], ["3", "Al", "c"]]
    book = book_of(scored(rows, {0: "2", 1: "0", 2: "1"}))
    assert (book.totals, list(book.left_out)) == ({"Al": 2}, ["Jo"])


def test_an_upload_has_no_student_whom_the_platform_would_not_know_or_would_confuse(scored):
    header = ["Last name", "First name", "Email address", "Question 1", "Response 1"]
    rows = [header, ["Vale", "Ada", "a@x.edu", SEEDLING, "a"], ["Ode", "Ben", "", SEEDLING, "b"]]
    book = book_of(scored(rows, {0: "2", 1: "1"}), "moodle")
    assert (cells(book.output), list(book.left_out)) == (
        [{"Email address": "a@x.edu", "quiz": "4"}],
        ["Ben Ode"],
    )
    rows = [*whole("s1", 2, 1, "a@x.edu"), *whole("s2", 2, 1, "A@x.edu"), *whole("s3", 2, 1, "c@x.edu")]
    assert list(book_of(scored([[*LONG, "Email"], *rows]), "moodle").left_out) == ["s1", "s2"]


def test_a_namesake_who_handed_nothing_in_could_get_the_others_total(scored):
    header = ["Last name", "First name", "Status", "Question 1", "Response 1"]
    rows = [["Li", "Jo", "Finished", SEEDLING, "a"], ["Ode", "Ben", "Finished", SEEDLING, "b"]]
    path = scored([header, *rows, ["Li", "Jo", "Not started", "-", "-"]], {0: "2", 1: "1"})
    assert book_of(path).totals == {"Ben Ode": 2}


def test_a_student_whose_row_was_deleted_is_listed_until_the_file_is_scored_again(scored, tmp_path):
    path = scored([LONG, *whole("ok"), whole("s1")[0], ["s1", "2", "some words", ""]])
    edit(path, lambda rows: rows[:-1])
    assert "Run 'grader score' again" in describe_left_out(book_of(path).left_out)[-1]
    score_file(tmp_path / "quiz.csv", device="cpu")
    assert book_of(path).left_out == {"s1": "1 to review"}


def test_a_line_of_totals_is_no_student_and_no_missing_question(scored):
    book = book_of(scored([LONG, *whole("s1"), ["Total", "", "", 3]]))
    assert (book.totals, book.left_out) == ({"s1": 6}, {})


def test_without_its_record_an_id_that_may_have_lost_its_zeros_is_left_out(scored, tmp_path):
    path = scored([LONG, *whole("00123"), *whole("x9")])
    edit(path, lambda rows: [row | {"student_id": row["student_id"].lstrip("0")} for row in rows])
    (tmp_path / "quiz.scored.csv.run.json").unlink()
    assert book_of(path).totals == {"x9": 6}


def test_a_missing_row_earns_nothing_only_when_that_is_asked_for(scored):
    path = scored([LONG, *whole("ok"), whole("s1")[0]])
    assert book_of(path, missing_as_zero=True).totals == {"ok": 6, "s1": 4}


def test_ids_that_a_spreadsheet_retyped_are_uploaded_as_they_were_or_not_at_all(scored, tmp_path):
    path = scored([LONG, *whole("00123"), *whole("x9")])
    edit(path, lambda rows: [row | {"student_id": row["student_id"].lstrip("0")} for row in rows])
    assert [row["student_id"] for row in cells(book_of(path).output)] == ["00123", "x9"]
    (tmp_path / "quiz.csv").unlink()
    assert "123" not in book_of(path).totals


@pytest.mark.parametrize("input_is_there", [True, False])
def test_whichever_rows_are_deleted_no_total_is_wrong(scored, tmp_path, input_is_there):
    attempts = [("s1", 2, 1, 1), ("s1", 0, 0, 2), ("s2", 1, 0.5, 1), ("s3", 2, 0, 1)]
    path = scored([[*LONG, "attempt"], *(row for attempt in attempts for row in whole(*attempt))])
    right, original, rng = {"s1": 6, "s2": 3, "s3": 4}, path.read_bytes(), random.Random(0)
    if not input_is_there:
        (tmp_path / "quiz.csv").unlink()
    written = 0
    for gone in [
        {0},
        {0, 1},
        {1, 3, 5, 7},
        *(set(rng.sample(range(8), rng.randint(1, 4))) for _ in range(20)),
    ]:
        path.write_bytes(original)
        edit(path, lambda rows, gone=gone: [row for at, row in enumerate(rows) if at not in gone])
        try:
            book = book_of(path)
        except GraderError:
            continue
        written += 1
        assert book.totals.items() <= right.items()
        assert {*book.totals, *book.left_out} == right.keys()
    assert written > 5


def test_no_file_is_written_without_a_student_and_the_list_is_brief(scored, tmp_path):
    path = scored([LONG, *([f"s{n}", "1a", f"some words {n}", ""] for n in range(300))])
    done = grader("gradebook", path, "--for", "canvas", "-o", tmp_path / "g.csv", "--feedback")
    assert (done.returncode, list(tmp_path.glob("*g.*"))) == (2, [])
    assert "answers to review: s0, s1, s2, s3, s4 and 295 more" in done.stderr
    assert len(done.stderr.splitlines()) == 3


def test_the_command_names_the_file_that_lists_everyone_left_out(scored, tmp_path):
    path = scored([LONG, *whole("ok"), *(whole(f"s{n}")[0] for n in range(9))])
    done = grader("gradebook", path, "--for", "csv", "-o", tmp_path / "g.csv")
    assert all(
        part in done.stderr for part in ("9 students", "g.csv.run.json", "4 more", "--missing-as-zero")
    )
    assert len(json.loads((tmp_path / "g.csv.run.json").read_text())["left_out"]) == 9


def test_a_gradebook_overwrites_no_other_file(scored, tmp_path):
    path = scored([LONG, *whole("s1")])
    (tmp_path / "g.feedback.csv").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for output in (path, tmp_path / "quiz.csv", tmp_path / "g.csv"):
        with pytest.raises(GraderError, match="another name"):
            write_gradebook(path, "csv", output, feedback=True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.fixture
def commented(scored):
    """Ada has grades and a typed comment, and Ben still has an answer to review."""
    path = scored(CANVAS, {0: "1", 1: "1"})
    comments = ["=Say why a<b.", "", "", ""]
    edit(path, lambda rows: [row | {"feedback": text} for row, text in zip(rows, comments, strict=True)])
    return path


TOLD = "Question 1a: 2 of 4. =Say why a<b.\nQuestion 2: 2 of 2.\nOther questions: 4.\nTotal: 8."


def test_moodle_gets_the_feedback_in_its_own_column_as_text(commented, tmp_path):
    book = book_of(commented, "moodle", feedback=True)
    assert cells(book.output) == [{"ID number": "41", "quiz": "8", "Feedback": TOLD.replace("<", "&lt;")}]
    assert (book.feedback, list(tmp_path.glob("*feedback*"))) == (book.output, [])


def test_other_platforms_get_a_mail_merge_sheet_and_the_same_upload(commented, tmp_path):
    plain = book_of(commented, "canvas").output.read_bytes()
    book = book_of(commented, "canvas", feedback=True)
    assert (book.output.read_bytes(), book.feedback) == (plain, tmp_path / "g.feedback.csv")
    assert cells(book.feedback) == [
        {"student_id": "41", "name": "Ada Vale", "total": "8", "feedback": TOLD}
        | {"points_1a": "2", "comment_1a": "'=Say why a<b.", "points_2": "2", "comment_2": ""}
    ]
    assert write_feedback(commented, tmp_path / "f.csv").output.read_bytes() == book.feedback.read_bytes()


def test_feedback_is_that_of_the_attempt_that_counts_and_of_the_matched_reference(scored, tmp_path):
    reference = next(r for r in QUESTIONS["1a"].references if r.score == 1 and r.feedback)
    rows = [["a@x.edu", "1a", reference.text, 1, 1], ["a@x.edu", "1a", "", "", 2]]
    (row,) = cells(write_feedback(scored([[*LONG, "attempt"], *rows]), tmp_path / "f.xlsx").output)
    assert (row["email"], row["comment_1a"]) == ("a@x.edu", reference.feedback)
