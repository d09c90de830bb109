from dataclasses import replace

import pytest
from quiz import HEART, QUESTIONS, SEEDLING, SOIL, cells, columns, read_scored, save, type_grades

from grader.errors import GraderError
from grader.jobs.file import score_file
from grader.jobs.question_draft import draft_questions
from grader.questions.question_file import dump_questions, read_questions
from grader.reports.gradebook import write_gradebook
from grader.responses.columns import ReadOptions
from grader.responses.reading import open_responses, read_responses

DARK, OXYGEN, COLD = "No light, so a<b in List<String>", "=Muscles need more oxygen", "It is too cold there"
DARK_HTML = "<p>No light,&nbsp;so a&lt;b in <b>List&lt;String&gt;</b></p>"


def split(text):
    return text.split("|")


# In each export Ada answers both questions, and Ben leaves the second blank.
EXPORTS = {
    "Canvas Classic Quizzes": [
        [
            *split("name|id|sis_id|section|section_id|submitted|attempt"),
            *[f"881: {SEEDLING}", "4.0", "882: Pick\none", "4.0", f"883: {HEART}", "2.0"],
            *split("n correct|n incorrect|score"),
        ],
        split(f"Ada Vale|41|A1|Bio|7|2026-03-02 09:00:00 UTC|1|{DARK}|4.0|Red|4.0|{OXYGEN}|1.0|1|0|9.0"),
        split(f"Ben Ode|42|B2|Bio|7|2026-03-02 09:05:00 UTC|1|{COLD}|0.0|Blue|0.0||0.0|0|1|0.0"),
    ],
    "Canvas New Quizzes": [
        split(
            "Name|ID|SISID|SectionNames|Submitted|Attempt|"
            + "".join(f"ItemID|ItemType|{text}|EarnedPoints|Status|" for text in (SEEDLING, "Pick", HEART))
            + "PointsPossible|OverallScore"
        ),
        split(
            f"Ada Vale|41|A1|Bio|today|1|5|essay|{DARK_HTML}|4|Graded|6|choice|Red|4|Graded|"
            f"7|essay|<p>{OXYGEN}</p>|0|Ungraded|10|8"
        ),
        split(
            f"Ben Ode|42|B2|Bio|today|1|5|essay|<p>{COLD}</p>||Ungraded|6|choice|Blue|0|Graded|"
            "7|essay|<p>&nbsp;</p>||Ungraded|10|0"
        ),
    ],
    "Moodle": [
        split(
            "Last name|First name|Email address|Status|Started|Grade/6.00|"
            "Question 1|Response 1|Question 2|Response 2"
        ),
        split(f"Vale|Ada|41|Finished|2 March|Not yet graded|{SEEDLING}|{DARK}|{HEART}|'{OXYGEN}"),
        split(f"Ode|Ben|42|Finished|2 March|Not yet graded|{HEART}|-|{SEEDLING}|{COLD}"),
    ],
    "Google Forms": [
        split(
            f"Timestamp|Username|Total score|College|{SEEDLING} |"
            f"{SEEDLING} [Score]|{SEEDLING} [Feedback]|{HEART}"
        ),
        split(f"2026/03/02|41|0 / 4|St Anne of the Hill|{DARK}|-- / 4||{OXYGEN}"),
        split(f"2026/03/02|42|0 / 4|Kings|{COLD}|-- / 4||"),
    ],
    "Microsoft Forms": [
        split(
            "ID|Start time|Completion time|Email|Name|Total points|Quiz feedback|"
            + "|".join(f"{text}|Points - {text}|Feedback - {text}" for text in (SEEDLING, HEART))
        ),
        split(f"1|9:00|9:10|41|Ada Vale|||{DARK}|||{OXYGEN}||"),
        split(f"2|9:00|9:12|42|Ben Ode|||{COLD}|||||"),
    ],
    "Blackboard": [
        split(
            "Username|Last Name|First Name"
            + "".join(
                f"|Question ID {n}|Question {n}|Answer {n}"
                f"|Possible Points {n}|Auto Score {n}|Manual Score {n}"
                for n in (1, 2)
            )
        ),
        split(
            f"41|Vale|Ada|Question ID 1|<p>{SEEDLING}</p>|{DARK_HTML}|4|||Question ID 2|{HEART}|{OXYGEN}|2||"
        ),
        split(f"42|Ode|Ben|Question ID 1|{HEART}|<Unanswered>|2|||Question ID 2|{SEEDLING}|{COLD}|4||"),
    ],
    "Qualtrics": [
        split("StartDate|EndDate|ResponseId|ExternalReference|Q1|Q7|Q8"),
        split(f"Start Date|End Date|Response ID|External Data Reference|Your name|{SEEDLING}|{HEART}"),
        [f'{{"ImportId":"QID{n}"}}' for n in range(7)],
        split(f"2026-03-02|2026-03-02|R_1|41|Ada Vale|{DARK}|{OXYGEN}"),
        split(f"2026-03-02|2026-03-02|R_2|42|Ben Ode|{COLD}|"),
    ],
    "Gradescope": [
        split(
            "First Name|Last Name|Student ID|Email|Status|Submission ID|Total Score|Max Points|"
            + "".join(
                f"Question {n} Score|Question {n} Weight|Question {n} Graded?|Question {n} Response|"
                f"Question {n} Submitted At|"
                for n in ("1.1", "2")
            )
        ),
        split(f"Ada|Vale|41|a@example.org|Ungraded|901||6||4|false|{DARK}|9:00||2|false|{OXYGEN}|9:01"),
        split(f"Ben|Ode|42|b@example.org|Ungraded|902||6||4|false|{COLD}|9:00||2|false||"),
        split("Cy|Lund|43|c@example.org|Missing|||6||4|||||2|||"),
    ],
    "Brightspace": [
        split("Org Defined ID|Username|Attempt #|Q #|Q Type|Q Title|Q Text|Answer|Answer Match|Score|Out Of"),
        split(f"41|ada|1|1|LA||{SEEDLING}|{DARK}|||4"),
        split("41|ada|1|2|MC||Pick|Red|Checked|4|4"),
        split("41|ada|1|2|MC||Pick|Blue|UnChecked|4|4"),
        split(f"41|ada|1|3|LA||{HEART}|<p>{OXYGEN}</p>|||2"),
        split(f"42|ben|1|1|LA||{SEEDLING}|{COLD}|||4"),
        split("42|ben|1|2|MC||Pick|Blue|Checked|0|4"),
        split(f"42|ben|1|3|LA||{HEART}||||2"),
    ],
    "a sheet with a column per question": [
        ["Biology quiz"],
        split("Student ID|Name|College|1A|Q2"),
        split(f"41|Ada Vale|St Anne of the Hill|{DARK}|{OXYGEN}"),
        split(f"42|Ben Ode|Kings|{COLD}|"),
    ],
}
CANVAS = EXPORTS["Canvas Classic Quizzes"]


def bank_for(platform):
    """Gradescope's export has no texts, so its numbers must be the ids."""
    first = "1.1" if platform == "Gradescope" else "1a"
    return {first: replace(QUESTIONS["1a"], id=first), "1b": QUESTIONS["1b"], "2": QUESTIONS["2"]}


def answers(path, questions=QUESTIONS, **options):
    table = read_responses(path, questions, ReadOptions(**options))
    return sorted(columns(table, "student_id", "question_id", "response", "human_score"))


@pytest.mark.parametrize("platform", EXPORTS)
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("e.csv", {}),
        ("e.csv", {"delimiter": ";"}),
        ("e.xls", {"delimiter": "\t", "encoding": "utf-16"}),
        ("e.xlsx", {}),
    ],
)
def test_each_export_becomes_the_same_rows(tmp_path, platform, name, how):
    path, bank = save(tmp_path / name, EXPORTS[platform], **how), bank_for(platform)
    first = next(iter(bank))
    with open_responses(path, bank) as responses:
        assert responses.layout == platform
    expected = [("41", first, DARK), ("41", "2", OXYGEN), ("42", first, COLD), ("42", "2", "")]
    assert answers(path, bank) == [(*row, None) for row in expected]


@pytest.mark.parametrize("platform", EXPORTS)
def test_a_draft_has_the_written_questions_of_each_export(tmp_path, platform):
    path = save(tmp_path / "e.csv", EXPORTS[platform])
    drafted = read_questions(draft_questions(path)[0])
    rows = answers(path, drafted)
    assert {row[1] for row in rows} == set(drafted)
    assert sorted(row[2] for row in rows) == sorted(["", DARK, OXYGEN, COLD])


@pytest.mark.parametrize("platform", EXPORTS)
def test_each_export_reaches_a_gradebook(tmp_path, tiny_model, platform):
    (tmp_path / "questions.yaml").write_text(dump_questions(bank_for(platform)))
    export, scored = save(tmp_path / "e.csv", EXPORTS[platform]), tmp_path / "e.scored.csv"
    score_file(export, model=tiny_model)
    grades = {DARK: "2", "'" + OXYGEN: "0.5", COLD: "1"}
    type_grades(scored, {at: grades.get(row["response"], "") for at, row in enumerate(cells(scored))})
    assert score_file(export, model=tiny_model).kept_grades == 3
    multiple_choice = 4 if platform.startswith(("Canvas", "Brightspace")) else 0
    assert write_gradebook(scored, "csv", tmp_path / "g.csv").totals == {"41": 5 + multiple_choice, "42": 2}


def test_a_platforms_points_are_grades_only_when_asked_for(tmp_path):
    classic, new = save(tmp_path / "c.csv", CANVAS), save(tmp_path / "n.csv", EXPORTS["Canvas New Quizzes"])
    assert [row[3] for row in answers(classic, platform_scores=True)] == [2, 0.5, 0, 0]
    assert [row[3] for row in answers(new, platform_scores=True)] == [2, None, None, None]


def test_blank_not_asked_and_unknown_stay_distinct(tmp_path, tiny_model):
    rows = [["name", "id", f"1: {SEEDLING}", "4", f"2: {HEART}", "2", "3: What is new here?", "1"]]
    rows.append(["Ada", "41", "", "0", "", "", "An essay that nobody has graded", "0"])
    score_file(save(tmp_path / "e.csv", rows), model=tiny_model)
    assert columns(read_scored(tmp_path / "e.scored.csv"), "status", "score", "reason") == [
        ("blank", 0, None),
        ("not_asked", None, None),
        ("review", None, "unknown_question"),
    ]
    assert [row[1] for row in answers(tmp_path / "e.csv", skip_questions=("3",))] == ["1a"]
    assert [row[1] for row in answers(tmp_path / "e.scored.csv")] == ["1a", "3"]


def test_a_mistyped_essay_goes_to_review_although_some_have_points(tmp_path):
    bank = QUESTIONS | {"1a": replace(QUESTIONS["1a"], question="Another wording")}
    assert {row[1] for row in answers(save(tmp_path / "e.csv", CANVAS), bank)} == {"881", "2"}


def test_a_picture_is_not_a_blank_answer(tmp_path):
    rows = [split(f"ID|ItemID|ItemType|{HEART}|EarnedPoints|Status")]
    rows.append(["41", "7", "essay", '<p><img src="a.png"></p><p>O<sub>2</sub> x<sup>2</sup></p>', "", ""])
    assert answers(save(tmp_path / "e.csv", rows))[0][2] == "[image]\nO2 x^2"


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (["name", "1a", SEEDLING], "columns 2 and 3 both match question '1a'"),
        (["name", "1a", SOIL], "could be question '1b' or 'again'"),
        (["name", "1a", "Q2: What is a cell made of?"], "reads otherwise"),
    ],
)
def test_an_ambiguous_match_is_a_message(tmp_path, header, message):
    bank = QUESTIONS | {"again": replace(QUESTIONS["1b"], id="again")}
    with pytest.raises(GraderError, match=message):
        read_responses(save(tmp_path / "e.csv", [header, ["Ada", DARK, COLD]]), bank)


def test_a_place_in_the_quiz_does_not_claim_a_question_that_is_elsewhere(tmp_path):
    rows = [["name", "Q1: " + HEART, "Q2: Your college"], ["Ada", OXYGEN, "Kings"]]
    assert answers(save(tmp_path / "e.csv", rows)) == [("Ada", "2", OXYGEN, None)]
