"""Exports as platforms really write them. The students in `exports/` are invented."""

from dataclasses import replace
from pathlib import Path

import pytest
from quiz import HEART, QUESTIONS, SEEDLING, columns, grader, save

from grader.errors import GraderError
from grader.jobs.question_draft import make_draft
from grader.questions.question_file import read_questions
from grader.responses.columns import ReadOptions
from grader.responses.reading import open_responses, read_responses

CASES = Path(__file__).with_name("exports")
OSMOSIS = read_questions(CASES / "questions.yaml")
MOODLE = ["Last name", "First name", "Email address", "Status", "Grade/3.00"]
GRADESCOPE = [
    "Student ID",
    "Status",
    "Submission ID",
    "Question 1 Score",
    "Question 1 Weight",
    "Question 1 Response",
]
BRIGHTSPACE = [
    "Username",
    "Attempt #",
    "Q #",
    "Q Type",
    "Q Text",
    "Answer",
    "Answer Match",
    "Score",
    "Out Of",
]
SENTENCES = [f"Water moves across the membrane in case {n}" for n in range(10)]


def rows(path, *names, questions=OSMOSIS, **options):
    """Every row, with whether it is an answer as its last value."""
    with open_responses(path, questions, ReadOptions(**options)) as responses:
        return [
            (*row, bool(asked))
            for batch in responses.batches
            for row, asked in zip(columns(batch.table, *names), batch.asked, strict=True)
        ]


def ids(path, questions=OSMOSIS):
    return list(dict.fromkeys(read_responses(path, questions)["question_id"].to_pylist()))


def texts(path, questions=OSMOSIS):
    return read_responses(path, questions)["response"].to_pylist()


@pytest.mark.parametrize(
    ("name", "handed_in", "students"),
    [("moodle-no-attempt", 3, 6), ("moodle-no-attempt-with-text", 3, 4), ("gradescope-missing", 2, 3)],
)
def test_a_student_who_handed_nothing_in_has_a_row_and_no_answer(name, handed_in, students):
    path = CASES / f"{name}.csv"
    assert rows(path, "question_id") == [("1", at < handed_in) for at in range(students)]
    assert list(make_draft(path).questions) == ["1"]


def test_a_student_with_none_of_the_random_questions_still_has_a_row(tmp_path):
    export = [[*MOODLE, "Question 1", "Response 1"]]
    export += [["L", "F", who, "Finished", "", text, "-"] for who, text in (("a", SEEDLING), ("b", HEART))]
    path = save(tmp_path / "e.csv", [*export, ["L", "F", "c", "-", "-", "-", "-"]])
    assert rows(path, "student_id", questions=QUESTIONS) == [("a", True), ("b", True), ("c", False)]


def test_only_a_missing_students_row_may_be_short(tmp_path):
    with pytest.raises(GraderError, match="row 2 has 3 cells"):
        texts(save(tmp_path / "e.csv", [GRADESCOPE, ["1", "Graded", "9"]]))


def test_any_label_after_response_is_a_question(tmp_path):
    assert ids(CASES / "moodle-own-numbers.csv") == ["1", "2a", "2b"]
    export = [[*MOODLE, "Response A", "Response Part B"], ["L", "F", "a", "Finished", "", "x", "y"]]
    assert ids(save(tmp_path / "e.csv", export)) == ["a", "part b"]


def test_two_questions_with_one_label_both_count(tmp_path):
    header = [*MOODLE, "Question 1", "Response 1", "Question 1", "Response 1"]
    path = save(tmp_path / "e.csv", [header, ["L", "F", "a", "Finished", "", SEEDLING, "x", HEART, "y"]])
    assert ids(path, QUESTIONS) == ["1a", "2"]


def test_sentences_under_a_header_that_the_platform_never_writes_go_to_review(tmp_path):
    export = [
        ["L", "F", text, "Finished", f"Friday, {at} May 2026, 9:00 AM", "x", text]
        for at, text in enumerate(SENTENCES)
    ]
    export = [
        [*MOODLE, "Response 1", "Essay"],
        *([*row[:2], f"s{at}", *row[3:]] for at, row in enumerate(export)),
    ]
    assert ids(save(tmp_path / "e.csv", export)) == ["1", "Essay"]


@pytest.mark.parametrize("name", ["moodle-shuffled-choices", "forms-long-choice"])
def test_a_choice_is_one_question_that_is_not_graded(name):
    draft = make_draft(CASES / f"{name}.csv")
    assert (len(draft.questions), len(draft.passed_over)) == (1, 1)
    assert ids(CASES / f"{name}.csv") == ["1"]


@pytest.mark.parametrize(
    ("text", "answer", "written"),
    [
        ("Pick two:\n: It is warm: very\n; It is wet\n; It is dark", "It is wet\n; It is dark", False),
        ("Match {cat; dog} -> {bark; purr}", "cat -> purr; dog -> bark", False),
        ("Explain one of these: osmosis; diffusion", "Osmosis moves water", True),
        ("Water is wet.", "True", False),
    ],
)
def test_moodles_choices_are_told_from_an_essay_in_a_class_of_one(tmp_path, text, answer, written):
    header = [*MOODLE, "Question 1", "Response 1", "Question 2", "Response 2"]
    path = save(tmp_path / "e.csv", [header, ["L", "F", "a", "Finished", "", SEEDLING, "x", text, answer]])
    assert len(ids(path, {"1a": QUESTIONS["1a"]})) == 1 + written


@pytest.mark.parametrize(
    ("header", "answers", "written"),
    [
        ("Why is the sky blue?", ["I do not know this one"] * 7 + SENTENCES[:3], True),
        ("What is the capital of France?", ["Paris"] * 7 + ["paris", "Rome", "Rome"], True),
        ("What is the capital of France?", ["Paris"] * 8 + ["Rome", "Rome"], False),
        ("Name two gases", ["oxygen, neon"], True),
        ("Define atomic number", ["protons"], True),
        ("In your own words, what is a functional group?", ["reactive atoms"], True),
        ("Which functional group do you see?", ["an ester"], True),
        ("In your answer name the gas", ["neon"], True),
        ("Osmosis (2 marks)", ["water"], True),
        ("2b", ["water"], True),
        ("", SENTENCES, True),
        ("Diagram", ["https://drive.example.com/open?id=1"], True),
        ("浸透", ["水が半透膜を通って移動する"], True),
        ("Please type your full name", ["Ada Vale"], False),
        ("1. What is your student number?", ["41"], False),
        ("Which tutor group are you in?", ["B"], False),
    ],
)
def test_a_forms_unknown_column_goes_to_review_if_it_may_be_written(tmp_path, header, answers, written):
    export = [["Timestamp", header, SEEDLING], *(["9:00", answer, "x"] for answer in answers)]
    assert len(ids(save(tmp_path / "e.csv", export), {"1a": QUESTIONS["1a"]})) == 1 + written


def test_a_repeated_short_answer_that_nobody_has_graded_goes_to_review(tmp_path):
    header = [*GRADESCOPE, "Question 2 Score", "Question 2 Weight", "Question 2 Response"]
    export = [header, *([n, "Ungraded", n, "", "2", "x", "", "1", "osmosis"] for n in range(10))]
    assert ids(save(tmp_path / "e.csv", export)) == ["1", "2"]


def test_other_kinds_of_question_count_only_once_the_platform_has_graded_them(tmp_path):
    header = [
        "ID",
        *(
            c
            for text in (SEEDLING, "Pick", "Upload")
            for c in ("ItemID", "ItemType", text, "EarnedPoints", "Status")
        ),
    ]
    essay, upload = ["5", "essay", "x", "", ""], ["7", "file-upload", "a.pdf", "0", "Ungraded"]
    export = [
        header,
        *([who, *essay, "6", "choice", "Red", points, "", *upload] for who, points in ("a1", "b ")),
    ]
    assert rows(save(tmp_path / "e.csv", export), "question_id", "other_points", questions=QUESTIONS) == [
        ("1a", 1, True),
        ("7", 1, True),
        ("1a", None, True),
        ("7", None, True),
    ]


def test_gradescopes_fields_are_their_text():
    blank, first, *_ = texts(CASES / "gradescope-fields.csv")
    assert blank == ""
    assert first == "True\nWater moves across the membrane to the side with more solute, said student 1."


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'{"0" => "a \"=>\" nil\nb \#{c} \\# \u{1F331}", "1" => nil}', 'a "=>" nil\nb #{c} \\# \U0001f331'),
        ('{"0"=>["Red", "Blue"], "1"=>""}', "Red\nBlue"),
        ('{"0"=>[{"text_file_id"=>12}]}', "[attachment]"),
        ('{"0":"JSON"}', "JSON"),
        ('{"0"=>"cut}', '{"0"=>"cut}'),
        ("{1, 2}", "{1, 2}"),
    ],
)
def test_any_ruby_hash_of_fields_is_read(tmp_path, cell, text):
    assert texts(save(tmp_path / "e.csv", [GRADESCOPE, ["1", "Ungraded", "9", "", "2", cell]])) == [text]


def test_a_brightspace_blank_has_the_students_text(tmp_path):
    path = CASES / "brightspace-blanks.csv"
    assert texts(path, make_draft(path).questions) == ["osmosis", "pumping"]
    blanks = [["ada", "1", "1", "FIB", "_ and _", f"Answer for blank # {n}", n, "0", "2"] for n in "12"]
    assert texts(save(tmp_path / "e.csv", [BRIGHTSPACE, *blanks]), None) == ["1\n2"]


def test_an_attempt_that_takes_several_rows_has_its_other_points_once(tmp_path):
    blackboard = [["Username", "Question ID", "Question", "Answer", "Possible Points", "Auto Score"]]
    blackboard += [
        ["ada", "Question ID 1", SEEDLING, "x", "4", ""],
        ["ada", "Question ID 2", "Pick", "Red", "3", "3"],
    ]
    brightspace = [BRIGHTSPACE, ["ada", "1", "1", "LA", SEEDLING, "x", "", "", "4"]]
    brightspace += [
        ["ada", "1", "2", "MC", "Pick", choice, "", points, "3"] for choice, points in ("a3", "b ")
    ]
    for export in (blackboard, brightspace):
        path = save(tmp_path / "e.csv", export)
        assert rows(path, "question_id", "other_points", questions={"1a": QUESTIONS["1a"]}) == [
            ("1a", 3, True)
        ]


@pytest.mark.parametrize("header", [BRIGHTSPACE, [*MOODLE, "Question 1", "Response 1"], ["Timestamp", HEART]])
def test_an_export_from_before_anyone_answered_says_so(tmp_path, header):
    with pytest.raises(GraderError, match="no answers"):
        make_draft(save(tmp_path / "e.csv", [header]))


def test_an_export_of_choices_alone_says_so(tmp_path):
    path = save(
        tmp_path / "e.csv", [BRIGHTSPACE, ["ada", "1", "1", "MC", "Pick", "Red", "Checked", "1", "1"]]
    )
    with pytest.raises(GraderError, match="Brightspace with no written answers"):
        texts(path)


def test_blackboards_line_breaks_are_line_breaks(tmp_path):
    assert set(texts(CASES / "blackboard-line-breaks.csv")) == {"Water moves.\nSolute stays."}
    text = (CASES / "blackboard-line-breaks.csv").read_text().replace("Solute stays.", r"End it in \n")
    (tmp_path / "e.csv").write_text(text)
    assert set(texts(tmp_path / "e.csv")) == {"Water moves.\nEnd it in \\n"}


def test_with_one_question_a_file_needs_no_question_column(tmp_path):
    path = CASES / "one-question.csv"
    assert rows(path, "student_id", "question_id") == [("s0", "1", True), ("s1", "1", True)]
    assert make_draft(path).untitled == {"1"}
    graded = save(tmp_path / "g.csv", [["who", "said", "human_score"], ["a", "x", "2"]])
    assert rows(graded, "question_id", "human_score", response_column="said") == [("1", 2, True)]
    with pytest.raises(GraderError, match="no 'question_id' column"):
        texts(path, QUESTIONS)


@pytest.mark.parametrize(
    "table",
    [
        [["task id", "answer"], ["1", "x"], ["2", "y"]],
        [["student", "nr", "answer"], ["a", "1", "x"], ["b", "2", "y"]],
        [["student", "answer"], ["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]],
    ],
)
def test_answers_that_may_be_to_several_questions_are_not_taken_for_one(tmp_path, table):
    with pytest.raises(GraderError, match="no 'question_id' column"):
        texts(save(tmp_path / "e.csv", table))


def test_a_total_is_no_answer(tmp_path):
    assert rows(CASES / "grades-out-of.csv", "human_score") == [(2, True), (0, True), (None, False)]
    long = [["student_id", "question_id", "response", "human_score"], ["7", "1", "Mean", "1"]]
    long += [["", "Average", "", "85%"], ["", "", "", "14"], ["s7 Total", "", "", "1"], ["8", "", "", ""]]
    assert [asked for _, asked in rows(save(tmp_path / "l.csv", long), "response")] == [1, 0, 0, 0, 1]
    wide = [["Name", "Q1"], ["Sum", "osmosis"], ["Ada", "mean"], ["Class average", "1.5"]]
    assert texts(save(tmp_path / "w.csv", wide)) == ["osmosis", "mean"]


@pytest.mark.parametrize(
    ("question", "grade", "score"),
    [
        ("1a", "1 out of 2", 1),
        ("1a", "2 marks", 2),
        ("1a", "2/4", 1),
        ("2", "1/2", 0.5),
        ("2", "0,5 / 1", 0.5),
    ],
)
def test_a_grade_may_be_written_out(tmp_path, question, grade, score):
    path = save(tmp_path / "g.csv", [["question_id", "response", "human_score"], [question, "x", grade]])
    assert rows(path, "human_score", questions=QUESTIONS) == [(score, True)]


def test_a_grade_out_of_another_maximum_is_refused(tmp_path):
    with pytest.raises(GraderError, match="row 2: the grade is out of 5, but question '1' is out of 2"):
        texts(save(tmp_path / "g.csv", [["question_id", "response", "human_score"], ["1", "x", "2/5"]]))


def test_next_terms_ids_do_not_outweigh_a_questions_text(tmp_path):
    bank = {"881": replace(QUESTIONS["1a"], id="881"), "882": replace(QUESTIONS["2"], id="882")}
    header = ["name", "id", f"882: {SEEDLING}", "4", f"990: {HEART}", "2", "881: What is new here?", "1"]
    canvas = save(tmp_path / "c.csv", [header, ["Ada", "41", "x", "0", "y", "0", "z", "0"]])
    assert [key[:3] for key in ids(canvas, bank)[:2]] == ["881", "882"]
    assert ids(canvas, bank)[2] not in bank
    long = [
        ["question_id", "question", "response"],
        ["882", SEEDLING, "x"],
        ["990", HEART, "y"],
        ["881", "Plants", "z"],
    ]
    assert rows(save(tmp_path / "l.csv", long), "question_id", questions=bank) == [
        ("881", 1),
        ("882", 1),
        ("881", 1),
    ]
    with pytest.raises(GraderError, match="reads otherwise"):
        ids(save(tmp_path / "l.csv", [long[0], ["881", "What is a cell made of?", "x"]]), bank)


def test_rows_under_one_name_stay_apart_even_with_the_same_answers(tmp_path):
    path = save(tmp_path / "e.csv", [["Name", "Q1"], ["Ann Lee", "x"], ["ann lee", "x"]])
    assert len(set(rows(path, "submission"))) == 2


@pytest.mark.parametrize(
    ("header", "scores", "points"),
    [
        (f"{HEART} (3 marks)", (0, 1, 2, 3), 3),
        (f"[1 pt] {HEART}", (0, 1), 1),
        (f"{HEART} 10 points", (0, 1, 2), 10),
        ("Q2 - 4 marks", (0, 1, 2, 3, 4), 4),
    ],
)
def test_a_header_may_say_what_a_question_is_worth(tmp_path, header, scores, points):
    path = save(tmp_path / "e.csv", [["Name", header], ["Ada", SENTENCES[0]]])
    drafted = make_draft(path).questions
    assert [(question.scores, question.points) for question in drafted.values()] == [(scores, points)]
    assert (ids(path, drafted), ids(path, QUESTIONS)) == (list(drafted), ["2"])


@pytest.mark.parametrize(
    "header", ["Draw a line through 4 points", "Define it (1 mark) and explain (3 marks)"]
)
def test_other_numbers_in_a_header_are_not_its_points(tmp_path, header):
    (question,) = make_draft(save(tmp_path / "e.csv", [["Name", header], ["Ada", "x"]])).questions.values()
    assert question.points is None


@pytest.mark.parametrize(("first", "warned"), [("Timestamp", True), ("Email", False)])
def test_init_says_when_there_is_no_student_column(tmp_path, first, warned):
    run = grader("init", save(tmp_path / "e.csv", [[first, HEART], ["9", SENTENCES[0]]]))
    assert (run.returncode, "no student column" in run.stderr) == (0, warned)


@pytest.mark.parametrize(
    ("name", "asked_for", "has"),
    [
        ("grades-out-of", 0, 1),
        ("one-question", 0, 0),
        ("gradescope-fields", 0, 0),
        ("gradescope-fields", 1, 1),
    ],
)
def test_a_file_says_whether_it_has_peoples_grades(name, asked_for, has):
    with open_responses(CASES / f"{name}.csv", OSMOSIS, ReadOptions(platform_scores=asked_for)) as responses:
        assert responses.has_grades == has
