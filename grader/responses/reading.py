"""The one reader of students' answers, for every command and every format."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from grader.files import replacing
from grader.questions.bank import QuestionBank
from grader.questions.matching import Matcher
from grader.responses.batches import LONG, ResponseBatch, Responses
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.layouts import is_header, may_end_early, read_sheet
from grader.responses.schema import GRADE_SCHEMA
from grader.responses.scored import with_grades
from grader.responses.writing import is_for_grading, is_workbook, scales, write_answers
from grader.tables.formats import check_writable, open_sheet, write_tables
from grader.tables.sheet import as_text, table_sheet
from grader.tables.xlsx import check_excel_limits

__all__ = [
    "CHUNK_ROWS",
    "LONG",
    "ResponseBatch",
    "Responses",
    "as_responses",
    "check_fits",
    "open_responses",
    "read_responses",
    "scales",
    "table_responses",
    "with_grades",
    "write_table",
]

CHUNK_ROWS = 8192


def read_responses(
    path: Path, questions: QuestionBank | None = None, columns: ReadOptions = DEFAULTS
) -> pa.Table:
    """All the answers in a file, without the rows of questions that a student was not given."""
    with open_responses(Path(path), questions, columns) as responses:
        return _answers(responses)


def as_responses(
    table: pa.Table, questions: QuestionBank | None = None, columns: ReadOptions = DEFAULTS
) -> pa.Table:
    """What `read_responses` gives, for a table in memory."""
    return _answers(table_responses(table, questions, columns))


def write_table(table: pa.Table, path: Path, questions: QuestionBank | None = None) -> None:
    """Write a table whole or not at all. In a workbook, `human_score` offers each question's scale."""
    check_writable(path)
    with replacing(path) as draft:
        if questions and is_for_grading(table):
            write_answers([table], draft, questions)
        else:
            write_tables([table], draft, scales(questions or {}))


def check_fits(
    source: Path, output: Path, questions: QuestionBank | None = None, options: ReadOptions = DEFAULTS
) -> None:
    """Refuse, before any scoring, a workbook that could not hold the scored rows of `source`.

    This reads `source` once more, which is little beside writing a workbook. Other formats cost nothing.
    """
    if is_workbook(output):
        rows = 0
        with open_responses(source, questions, options) as responses:
            for batch in responses.batches:
                check_excel_limits(batch.table, rows, str(output), more_columns=len(GRADE_SCHEMA) + 1)
                rows += batch.table.num_rows


@contextmanager
def open_responses(
    path: Path,
    questions: QuestionBank | None = None,
    options: ReadOptions = DEFAULTS,
    chunk_rows: int = CHUNK_ROWS,
    group: int | None = None,
) -> Iterator[Responses]:
    """Start reading a file in batches. `group` picks one row group of Parquet."""
    matcher = Matcher(questions or {}, str(path))
    header_test = partial(is_header, matcher=matcher, options=options)
    with open_sheet(
        path, header_test, chunk_rows, sheet=options.sheet, group=group, may_end_early=may_end_early
    ) as sheet:
        yield read_sheet(sheet, matcher, options, chunk_rows)


def table_responses(
    table: pa.Table, questions: QuestionBank | None, options: ReadOptions, chunk_rows: int = CHUNK_ROWS
) -> Responses:
    sheet = table_sheet(pa.table(table), chunk_rows)
    return read_sheet(sheet, Matcher(questions or {}, sheet.name), options, chunk_rows)


def _answers(responses: Responses) -> pa.Table:
    table = pa.concat_tables(batch.table.filter(batch.asked) for batch in responses.batches)
    if "student_id" not in table.column_names:
        return table
    students = pc.utf8_trim_whitespace(as_text(table["student_id"]))
    students = pc.if_else(pc.equal(students, ""), None, students)
    return table.set_column(table.column_names.index("student_id"), "student_id", students)
