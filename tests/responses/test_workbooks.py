import zipfile
from dataclasses import replace

import pyarrow as pa
import pytest
import xlsxwriter
from quiz import ANSWERS, HEADER, HEART, QUESTIONS, SEEDLING, cells, save, save_workbook

from grader.errors import GraderError
from grader.responses.reading import check_fits, read_responses, with_grades, write_table
from grader.responses.schema import GRADE_SCHEMA
from grader.tables.formats import open_sheet
from grader.tables.workbook import outline
from grader.tables.xlsx import EXCEL_CELL, EXCEL_COLUMNS, EXCEL_ROWS


def scored(answers):
    grades = [{"score": 0.0, "status": "review"}] * len(answers)
    return with_grades(answers, pa.Table.from_pylist(grades, GRADE_SCHEMA))


def sampled(answers):
    return answers.add_column(answers.num_columns - 1, "sampled", pa.repeat("random", len(answers)))


@pytest.fixture
def answers(tmp_path):
    return read_responses(save(tmp_path / "r.csv", [HEADER, *ANSWERS]))


def test_what_a_grader_needs_comes_first_and_review_rows_are_marked(tmp_path, answers):
    write_table(scored(answers), tmp_path / "o.xlsx", QUESTIONS)
    rows = cells(tmp_path / "o.xlsx")
    assert list(rows[0])[:5] == ["question_text", "response", "score", "human_score", "status"]
    assert [row["question_text"] for row in rows] == [SEEDLING, HEART] * 2
    with zipfile.ZipFile(tmp_path / "o.xlsx") as book:
        assert 'AND($E2="review",$D2="")' in book.read("xl/worksheets/sheet1.xml").decode()


def test_the_second_sheet_has_the_references_of_the_questions_in_the_file(tmp_path, answers):
    write_table(sampled(answers), tmp_path / "o.xlsx", QUESTIONS)
    assert list(outline(tmp_path / "o.xlsx").sheets)[:2] == ["answers", "references"]
    with open_sheet(tmp_path / "o.xlsx", lambda row: True, 100, sheet="references") as sheet:
        listed = next(sheet.chunks).table["reference"].to_pylist()
    assert sorted(listed) == sorted(r.text for key in ("1a", "2") for r in QUESTIONS[key].references)


@pytest.mark.parametrize("bank", [QUESTIONS, {"other": replace(QUESTIONS["2"], id="other", references=())}])
@pytest.mark.parametrize("view", [scored, sampled])
def test_a_workbook_reads_back_as_a_csv_file_does(tmp_path, answers, view, bank):
    for name in ("o.xlsx", "o.csv"):
        write_table(view(answers), tmp_path / name, bank)
    rows = cells(tmp_path / "o.xlsx")
    save(tmp_path / "saved.csv", [list(rows[0]), *(row.values() for row in rows)])
    for name in ("o.xlsx", "saved.csv"):
        assert read_responses(tmp_path / name, bank) == read_responses(tmp_path / "o.csv", bank)


@pytest.mark.parametrize(("name", "kept"), [("o.xlsx", "input_question_text"), ("o.csv", "question_text")])
def test_an_inputs_own_question_text_is_kept_once(tmp_path, answers, name, kept):
    table = answers.add_column(0, "question_text", pa.repeat("mine", len(answers)))
    for _ in range(3):
        write_table(scored(table), tmp_path / name, QUESTIONS)
        table = read_responses(tmp_path / name, QUESTIONS)
    assert table.column_names == [kept, *answers.column_names]
    assert set(table[kept].to_pylist()) == {"mine"}


def test_an_outline_shows_an_edited_sheet_an_added_one_and_a_note(tmp_path):
    before = outline(save_workbook(tmp_path / "a.xlsx", {"one": [["x", 1]], "two": [["y"]]}))
    after = outline(save_workbook(tmp_path / "a.xlsx", {"one": [["x", "1"]], "two": [["z"]], "new": []}))
    assert [name for name in after.sheets if after.sheets[name] != before.sheets.get(name)] == ["two", "new"]
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        book.add_worksheet().write_comment("A1", "Ask Ada")
    assert (after.has_notes, outline(tmp_path / "b.xlsx").has_notes) == (False, True)


def test_a_sheet_that_someone_added_is_not_taken_for_the_answers(tmp_path):
    sheets = {"mine": [HEADER, ANSWERS[0]], "answers": [[*HEADER, "human_score"], [*ANSWERS[1], ""]]}
    assert read_responses(save_workbook(tmp_path / "o.xlsx", sheets))["response"].to_pylist() == [
        ANSWERS[1][2]
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"question_id": pa.repeat("2", EXCEL_ROWS), "response": pa.repeat("a", EXCEL_ROWS)},
            "1,048,575 rows",
        ),
        ({"question_id": ["2"], "response": ["\N{SEEDLING}" * (EXCEL_CELL // 2 + 1)]}, "row 2.*32,767"),
        (dict.fromkeys(["question_id", "response", *map(str, range(EXCEL_COLUMNS - 10))], ("2",)), "16,385"),
    ],
)
def test_what_a_workbook_cannot_hold_is_refused_before_scoring(tmp_path, columns, message):
    write_table(pa.table({name: pa.array(cells) for name, cells in columns.items()}), tmp_path / "r.parquet")
    check_fits(tmp_path / "r.parquet", tmp_path / "o.csv")
    with pytest.raises(GraderError, match=message):
        check_fits(tmp_path / "r.parquet", tmp_path / "o.xlsx")


def test_a_cell_at_the_limit_is_written_whole(tmp_path):
    text = "\N{SEEDLING}" * (EXCEL_CELL // 2) + "x"
    write_table(pa.table({"question_id": ["2"], "response": [text]}), tmp_path / "o.xlsx")
    assert cells(tmp_path / "o.xlsx")[0]["response"] == text


@pytest.mark.parametrize("cell", ["XFD100000", "AT1000000", "XFD3000"])
def test_a_far_stray_cell_is_refused_and_a_far_format_is_not(tmp_path, cell):
    def workbook(value):
        with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER)
            sheet.write_row(1, 0, ANSWERS[0])
            sheet.write(cell, value, book.add_format({"bold": True}))
        return tmp_path / "r.xlsx"

    assert len(read_responses(workbook(None))) == 1
    with pytest.raises(GraderError, match=cell):
        read_responses(workbook("x"))
