import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from quiz import HEADER, QUESTIONS, cells, columns, csv_text, save, save_workbook

from grader.errors import GraderError
from grader.responses.columns import ReadOptions
from grader.responses.reading import as_responses, open_responses, read_responses, write_table
from grader.tables.sheet import MAX_CELL, MAX_COLUMNS

GRADED = [*HEADER, "human_score"]
ROWS = [
    ["00123", "1a", "None", "2"],
    ["00124", "2", 'Café “au lait”; a<b, "so"\nit costs 5 €', "0.5"],
    ["12345678901234567890", "1b", "NA", ""],
]
EXPECTED = [(*row[:3], float(row[3]) if row[3] else None) for row in ROWS]
COMMAS = [[*row[:3], row[3].replace(".", ",")] for row in ROWS]
CLEAN = csv_text([GRADED, *ROWS])


def read(path, options=None):
    return columns(read_responses(path, QUESTIONS, options or ReadOptions()), *GRADED)


SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": csv_text([GRADED, *ROWS], delimiter="\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "semicolons and decimal commas": csv_text([GRADED, *COMMAS], delimiter=";").encode(),
    "separator hint": ("sep=;\n" + csv_text([GRADED, *COMMAS], delimiter=";")).encode(),
    "title": ("Quiz 3, week 2, Biology, Year 9, spring\n\n" + CLEAN).encode(),
    "empty rows": csv_text([[], GRADED, [""] * 4, ROWS[0], [" "], *ROWS[1:], [], []]).encode(),
    "header repeated": csv_text([GRADED, ROWS[0], GRADED, *ROWS[1:]]).encode(),
    "other headers": csv_text([[" Student ID", "Question ID ", "ANSWER", "Human Score"], *ROWS]).encode(),
    "trailing separators": csv_text([[*row, "", ""] for row in [GRADED, *ROWS]]).encode(),
    "ids in capitals": CLEAN.replace(",1a,", ", 1A,").replace(",2,", ",2.0,").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, how):
    (tmp_path / "r.csv").write_bytes(SAVED[how])
    assert read(tmp_path / "r.csv") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late_in_a_file(tmp_path, encoding):
    path = save(tmp_path / "r.csv", [GRADED, *[ROWS[0]] * 9000, *[ROWS[1]] * 3000], encoding)
    assert read(path)[-1] == EXPECTED[1]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.text("ab ,;\t\"'\n<é€ß°\u2019\u2013"), min_size=1, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_answer_survives_any_separator_and_encoding(tmp_path_factory, answers, separator, encoding):
    rows = [HEADER, *(["s", "1a", answer] for answer in answers)]
    path = save(tmp_path_factory.getbasetemp() / "any.csv", rows, encoding, delimiter=separator)
    assert read_responses(path)["response"].to_pylist() == answers


TRICKY = [
    "=1+1",
    "'=x",
    "''+y",
    "-1",
    "'-1",
    "@a",
    " =b",
    "\tc",
    "<r>d</r>",
    "_x000D_",
    "a\r\nb",
    "{=1}",
    "1/2",
]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.text(), max_size=5))
def test_what_is_written_reads_back_unchanged(tmp_path_factory, suffix, answers):
    answers = TRICKY + answers
    rows = [{"=note": a or "x", "question_id": "2", "response": a, "human_score": 0.5} for a in answers]
    path = tmp_path_factory.getbasetemp() / f"back{suffix}"
    write_table(pa.Table.from_pylist(rows), path, QUESTIONS)
    assert read_responses(path, QUESTIONS).to_pylist() == rows


def test_csv_has_a_mark_no_formulas_and_plain_numbers(tmp_path):
    table = pa.table({"response": ["=cmd()", "-x", "-1.5", "+2"], "n": [-1.0, 2.0, 0.5, None]})
    write_table(table, tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    shown = [tuple(row.values()) for row in cells(tmp_path / "o.csv")]
    assert shown == [("'=cmd()", "-1"), ("'-x", "2"), ("-1.5", "0.5"), ("+2", "")]


def test_long_answers_come_in_small_batches(tmp_path):
    with open_responses(save(tmp_path / "r.csv", [HEADER, *[["s", "2", "x" * MAX_CELL]] * 12])) as responses:
        assert [len(batch.rows) for batch in responses.batches] == [9, 3]


def test_an_apostrophe_in_someone_elses_file_stays(tmp_path):
    assert read(save(tmp_path / "r.csv", [HEADER, ["s", "2", "'=x"]]))[0][2] == "'=x"


@pytest.mark.parametrize(("ids", "choices"), [(["1a", "1b"], '"0,1,2"'), (["1a", "2"], "OFFSET(scales!")])
def test_a_workbook_is_made_for_reviewing(tmp_path, ids, choices):
    table = pa.table(
        {"question_id": ids, "response": ["=1+1", "b"], "human_score": pa.nulls(2, pa.float64())}
    )
    write_table(table, tmp_path / "o.xlsx", QUESTIONS)
    with zipfile.ZipFile(tmp_path / "o.xlsx") as book:
        sheet, styles = book.read("xl/worksheets/sheet1.xml").decode(), book.read("xl/styles.xml").decode()
    for part in ('state="frozen"', '<autoFilter ref="A1:C3"', 'sqref="C2:C3"', f"<formula1>{choices}"):
        assert part in sheet
    assert 'wrapText="1"' in styles
    assert "<f>" not in sheet


def test_an_answer_too_long_for_a_workbook_is_not_cut(tmp_path):
    with pytest.raises(GraderError, match=r"row 2.*32,767"):
        write_table(pa.table({"response": ["x" * 40_000]}), tmp_path / "o.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_a_workbook_gives_its_table_and_its_numbers_as_typed(tmp_path):
    sheets = {"Notes": [["Read me"]], "Data": [[], ["Quiz"], ["", *GRADED], ["", 123, 2, 42, 0.5]]}
    assert read(save_workbook(tmp_path / "r.xlsx", sheets)) == [("123", "2", "42", 0.5)]


def test_an_error_cell_is_not_a_blank_answer(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write_row(1, 0, ["s", "2"])
        sheet.write_formula(1, 2, "=-light", None, "#NAME?")
    assert read(tmp_path / "r.xlsx")[0][2] == "#NAME?"


def test_two_tables_in_a_workbook_need_a_choice(tmp_path):
    path = save_workbook(tmp_path / "r.xlsx", {"A": [GRADED, ROWS[0]], "B": [GRADED, ROWS[1]]})
    with pytest.raises(GraderError, match="--sheet"):
        read(path)
    assert read(path, ReadOptions(sheet="B")) == [EXPECTED[1]]


def test_json_lines_keep_their_values(tmp_path):
    lines = [
        '{"question_id": 1.10, "response": 42, "on": "2026-03-02"}',
        "",
        '{"question_id": "a", "tags": [1]}',
    ]
    (tmp_path / "r.jsonl").write_text("\n".join(lines))
    write_table(read_responses(tmp_path / "r.jsonl"), tmp_path / "o.jsonl")
    assert [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()] == [
        {"question_id": "1.10", "response": "42", "on": "2026-03-02", "tags": None, "human_score": None},
        {"question_id": "a", "response": "", "on": None, "tags": [1], "human_score": None},
    ]


def test_typed_columns_pass_through_a_table_and_parquet(tmp_path):
    table = pa.table(
        {"question_id": [2], "answer": pa.array([None], pa.string()), "tags": [[1]], "score": [9]}
    )
    pq.write_table(table, tmp_path / "r.parquet")
    expected = [{"question_id": "2", "response": "", "tags": [1], "input_score": 9, "human_score": None}]
    assert read_responses(tmp_path / "r.parquet").to_pylist() == as_responses(table).to_pylist() == expected


def test_options_name_the_columns(tmp_path):
    path = save(tmp_path / "r.csv", [["who", "task", "said", "mark", "response"], [*ROWS[0], "other"]])
    options = ReadOptions("task", "said", "who", "mark")
    assert read(path, options) == [EXPECTED[0]]
    assert read_responses(path, QUESTIONS, options)["input_response"].to_pylist() == ["other"]


START = "student_id,question_id,response,human_score\na,1a,fine,1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (START + 'b,1a,"SECRET,1\nc,1a,x,1\n', "row 3: a quote is left open"),
        (START + 'b,1a,"SECRET,1\nc,1a,"x",1\n', "row 3: a quote is left open"),
        (START + "b,1a,SECRET, and more,1\n", "row 3 has 5 cells"),
        (START + "b,SECRET\n", "row 3 has 2 cells"),
        (START + "b,1a,x,SECRET\n", "row 3: human_score is not a number"),
        (START + "\nb,2,SECRET,2\n", "row 4: the grade 2 is not on the scale of question '2'"),
        ("student_id,question_id,said\na,1a,SECRET\n", "no 'response' column"),
        ("student_id,task,response\na,1a,SECRET is what I think here\n", "no 'question_id' column"),
        ("student_id,question_id,human_score\na,1a,2\nb,2,1\n", "no 'response' column"),
        ("a,1a,SECRET\nb,1a,SECRET\n", "no "),
        ("question_id,answer,Student Answer\n1a,SECRET,x\n", "could both be 'response'"),
        pytest.param(START + f"b,1a,{'x' * (MAX_CELL + 1)},1\n", "row 3: a cell is longer", id="cell"),
        pytest.param("question_id,response" + ",c" * MAX_COLUMNS, "columns, past the limit", id="columns"),
    ],
)
def test_a_fault_is_named_without_quoting_an_answer(tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(GraderError, match=message) as raised:
        read(tmp_path / "r.csv")
    assert "r.csv" in str(raised.value)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    path = tmp_path / f"r{suffix}"
    write_table(pa.table({"question_id": ["2"], "response": ["a"]}), path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(GraderError, match="not a whole"):
        read(path)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path):
    path = save(tmp_path / "r.xlsx", [HEADER])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/large.xml", "")
        archive.getinfo("xl/large.xml").file_size = 3 << 29
    with pytest.raises(GraderError, match="limit of 1 GB"):
        read(path)
