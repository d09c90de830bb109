"""Writing a workbook that is made for grading in."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from grader.errors import GraderError
from grader.outcomes import Status
from grader.tables.sheet import as_text, flags, is_number
from grader.tables.workbook import ANSWERS_SHEET, REFERENCES_SHEET, SCALES_SHEET
from grader.text import number_text, quote_name

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL = 32_767

_WRAPPED = {
    "question_text": 38,
    "response": 62,
    "reference": 62,
    "context": 62,
    "feedback": 40,
    "question": 40,
}
_WIDTHS = _WRAPPED | {"reason": 18, "reference_id": 18}
_HEADER = {"bold": True, "bottom": 1, "bg_color": "#E8EDF2"}
_TO_REVIEW = {"bg_color": "#FFF2CC", "bottom": 1, "bottom_color": "#E0D4A8"}  # A fill hides the grid.


def write_workbook(
    tables: Iterable[pa.Table],
    path: Path,
    scales: Mapping[str, Sequence[float]],
    about: str = "",
    references: pa.Table | None = None,
) -> None:
    """Scratch files go beside `path`, so that answers are never left in a shared temporary folder."""
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    try:
        sheet, names, rows, asked = _add_sheet(book, ANSWERS_SHEET, tables, path.name)
        used = {question: scale for question, scale in scales.items() if question in asked}
        if references is not None:
            wanted = pc.is_in(references["question_id"], pa.array(used, pa.string()))
            _add_sheet(book, REFERENCES_SHEET, [references.filter(wanted)], path.name)
        if rows and used and "human_score" in names:
            at = names.index("human_score")
            rule = {"validate": "list", "source": _choices(book, used, names.index("question_id"))}
            sheet.data_validation(1, at, rows, at, rule | {"error_message": "Pick a score from the list."})
        if rows and {"status", "human_score"} <= set(names):
            status, grade = (_second_row(names.index(name)) for name in ("status", "human_score"))
            # A rule, unlike a fixed colour, goes away as soon as the row has a grade.
            rule = {"type": "formula", "criteria": f'=AND({status}="{Status.REVIEW}",{grade}="")'}
            sheet.conditional_format(
                1, 0, rows, len(names) - 1, rule | {"format": book.add_format(_TO_REVIEW)}
            )
        book.set_properties({"comments": about})
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
    finally:
        for sheet in book.worksheets():
            with suppress(OSError):
                sheet.row_data_fh.close()


def check_excel_limits(table: pa.Table, rows_before: int, name: str, more_columns: int = 0) -> None:
    """Refuse rows that XlsxWriter would drop or cut without a word."""
    remedy = "Write .csv or .parquet instead."
    if rows_before + table.num_rows >= EXCEL_ROWS:
        raise GraderError(f"{name}: a sheet holds {EXCEL_ROWS - 1:,} rows, and there are more. {remedy}")
    if (width := table.num_columns + more_columns) > EXCEL_COLUMNS:
        raise GraderError(
            f"{name}: a sheet holds {EXCEL_COLUMNS:,} columns, and {width:,} are needed. {remedy}"
        )
    for header, column in zip(table.column_names, table.columns, strict=True):
        if is_number(column.type):
            continue
        cells = pa.concat_arrays([pa.array([header]), as_text(column)])
        for at in flags(pc.greater(pc.binary_length(cells), EXCEL_CELL)).nonzero()[0]:
            # Excel counts UTF-16 code units, of which an emoji has two.
            if len(cells[at].as_py().encode("utf-16-le")) > 2 * EXCEL_CELL:
                raise GraderError(
                    f"{name}, row {rows_before + at + 1}: a cell of a workbook holds {EXCEL_CELL:,} "
                    f"characters (an emoji counts as two), and {quote_name(header)} has more. {remedy}"
                )


def _add_sheet(
    book: Any, title: str, tables: Iterable[pa.Table], name: str
) -> tuple[Any, list[str], int, set[str]]:
    """The sheet, its headers, its number of rows, and the question ids in it."""
    tables = iter(tables)
    first = next(tables)
    sheet, header_format = book.add_worksheet(title), book.add_format(_HEADER)
    for at, field in enumerate(first.schema):
        # The text format keeps a cell from becoming a formula when someone edits it.
        text = field.name != "human_score" and not is_number(field.type)
        style = {
            "valign": "top",
            "text_wrap": field.name in _WRAPPED,
            "num_format": "@" if text else "General",
        }
        style |= {} if text else {"align": "left"}
        sheet.set_column(
            at, at, _WIDTHS.get(field.name, min(len(field.name), 24) + 5), book.add_format(style)
        )
        _write_text(sheet, 0, at, field.name, header_format)
    rows = 0
    asked: set[str] = set()
    for table in chain([first], tables):
        check_excel_limits(table, rows, name)
        _write_rows(sheet, table, rows + 1)
        rows += table.num_rows
        if "question_id" in table.column_names:
            asked.update(table["question_id"].unique().to_pylist())
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, rows, first.num_columns - 1)
    return sheet, first.column_names, rows, asked


def _write_rows(sheet: Any, table: pa.Table, start: int) -> None:
    numeric = [is_number(column.type) for column in table.columns]
    columns = [
        column.to_pylist() if number else as_text(column).to_pylist()
        for column, number in zip(table.columns, numeric, strict=True)
    ]
    for row, cells in enumerate(zip(*columns, strict=True), start):
        for at, cell in enumerate(cells):
            if cell is None or cell == "":
                continue
            # Excel keeps 15 digits, which would change a long id.
            if numeric[at] and abs(cell) < 1e15:
                sheet.write_number(row, at, cell)
            else:
                _write_text(sheet, row, at, str(cell))


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy this into the file as its own markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


def _second_row(column: int) -> str:
    """The reference by which a rule for all rows names each row's own cell in a column."""
    from xlsxwriter.utility import xl_col_to_name

    return f"${xl_col_to_name(column)}2"


def _choices(book: Any, scales: Mapping[str, Sequence[float]], id_column: int) -> list[str] | str:
    """The drop-down. Where scales differ it looks up the row's question, so it stays right after a sort."""
    distinct = {",".join(map(number_text, scale)) for scale in scales.values()}
    if len(distinct) == 1 and len(only := distinct.pop()) < 250:
        return only.split(",")
    lookup = book.add_worksheet(SCALES_SHEET)
    lookup.hide()
    for row, (question, scale) in enumerate(scales.items()):
        _write_text(lookup, row, 0, question)
        lookup.write_row(row, 1, [len(scale), *scale])
    found = f'MATCH({_second_row(id_column)}&"",{SCALES_SHEET}!$A:$A,0)'
    return f"=OFFSET({SCALES_SHEET}!$C$1,{found}-1,0,1,INDEX({SCALES_SHEET}!$B:$B,{found}))"
