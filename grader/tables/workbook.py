"""Excel workbooks: any sheet in, and a sheet made for reviewing out."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from grader.errors import GraderError
from grader.tables.sheet import HEAD_ROWS, HeaderTest, Sheet, as_text, filled, grid_sheet, is_number
from grader.text import number_text, quote_name

MAX_UNPACKED = 1 << 30
MAX_AREA = 50_000_000
EXCEL_ROWS = 1_048_576
EXCEL_CELL = 32_767

_WIDTHS = {"response": 70, "feedback": 40, "question": 40, "reason": 18, "reference_id": 18}
_WRAPPED = ("response", "feedback", "question")


@contextmanager
def open_workbook(path: Path, is_header: HeaderTest, chunk_rows: int, wanted: str | None) -> Iterator[Sheet]:
    """The sheet that is `wanted`, else the one with a known header, else the only table."""
    import python_calamine as calamine

    try:
        _check_size(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
                and (sheet.name == wanted if wanted else sheet.visible == calamine.SheetVisibleEnum.Visible)
            ]
            if not names:
                listed = ", ".join(map(quote_name, book.sheet_names))
                raise GraderError(f"{path} has no such sheet. Give --sheet one of {listed}.")
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (calamine.CalamineError, zipfile.BadZipFile):
        raise GraderError(
            f"{path} is not a whole workbook, or has a password. Save it again as .xlsx with no password."
        ) from None
    known = [sheet for sheet in sheets if any(map(is_header, islice(_rows(sheet), HEAD_ROWS)))]
    tables = known or [s for s in sheets if sum(filled(row) > 1 for row in islice(_rows(s), HEAD_ROWS)) > 1]
    if len(tables) > 1:
        listed = ", ".join(quote_name(sheet.name) for sheet in tables)
        raise GraderError(f"{path} has a table on each of the sheets {listed}. Choose one with --sheet.")
    sheet = (tables or sheets)[0]
    yield grid_sheet(str(path), "xlsx", _rows(sheet), is_header, chunk_rows, lambda _: sheet.height)


def _check_size(path: Path) -> None:
    """The reader holds a sheet's whole rectangle in memory, so its size is checked first."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise GraderError(f"{path} unpacks to more than the limit of 1 GB. Save the sheet as CSV.")
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"', member.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(corner[1])))
                if columns * int(corner[2]) > MAX_AREA:
                    raise GraderError(
                        f"{path} has a sheet that reaches to cell {(corner[1] + corner[2]).decode()}, past "
                        f"the limit of {MAX_AREA:,} cells. Delete the stray cells, or save it as CSV."
                    )


def _rows(sheet: Any) -> Iterator[list[str]]:
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        yield [cell if type(cell) is str else _cell_text(cell) for cell in row]


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"
    # An error cell holds its text, such as #NAME?, as its value.
    return str(getattr(cell, "value", cell))


def write_workbook(
    tables: Iterable[pa.Table], path: Path, scales: Mapping[str, Sequence[float]], about: str = ""
) -> None:
    """Scratch files go beside `path`, so that answers are never left in a shared temporary folder."""
    import xlsxwriter

    tables = iter(tables)
    first = next(tables)
    names = first.column_names
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    sheet = book.add_worksheet("answers")
    try:
        for at, name in enumerate(names):
            # The text format keeps a cell from becoming a formula when someone edits it.
            text = name != "human_score" and not is_number(first.schema.field(at).type)
            style = {"valign": "top", "text_wrap": name in _WRAPPED, "num_format": "@" if text else "General"}
            sheet.set_column(at, at, _WIDTHS.get(name, min(len(name), 24) + 5), book.add_format(style))
            sheet.write_string(
                0, at, name, book.add_format({"bold": True, "bottom": 1, "bg_color": "#E8EDF2"})
            )
        last = 0
        asked: set[str] = set()
        for table in chain([first], tables):
            _write_rows(sheet, table, last + 1, path.name)
            last += table.num_rows
            if "question_id" in names:
                asked.update(table["question_id"].unique().to_pylist())
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, last, len(names) - 1)
        used = {question: scale for question, scale in scales.items() if question in asked}
        if used and "human_score" in names:
            at = names.index("human_score")
            rule = {"validate": "list", "source": _choices(book, used, names.index("question_id"))}
            sheet.data_validation(1, at, last, at, rule | {"error_message": "Pick a score from the list."})
        book.set_properties({"comments": about})
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
    finally:
        with suppress(OSError):
            sheet.row_data_fh.close()


def _write_rows(sheet: Any, table: pa.Table, start: int, name: str) -> None:
    if start + table.num_rows > EXCEL_ROWS:
        raise GraderError(f"{name}: a sheet holds {EXCEL_ROWS - 1:,} rows. Write .csv or .parquet instead.")
    numeric = [is_number(column.type) for column in table.columns]
    columns = [
        column.to_pylist() if number else as_text(column).to_pylist()
        for column, number in zip(table.columns, numeric, strict=True)
    ]
    for row, cells in enumerate(zip(*columns, strict=True), start):
        for at, cell in enumerate(cells):
            if cell is None or cell == "":
                continue
            if numeric[at]:
                # Excel keeps 15 digits, which would change a long id.
                if cell == cell and abs(cell) < 1e15:
                    sheet.write_number(row, at, cell)
                else:
                    sheet.write_string(row, at, str(cell))
            elif len(cell) > EXCEL_CELL:
                raise GraderError(
                    f"{name}, row {row + 1}: a cell of a workbook holds {EXCEL_CELL:,} characters, and "
                    f"{quote_name(table.column_names[at])} has more. Write .csv or .parquet instead."
                )
            elif cell.startswith("<r>") and cell.endswith("</r>"):
                # XlsxWriter would copy this into the file as its own markup.
                sheet.write_rich_string(row, at, cell[0], cell[1], cell[2:])
            else:
                sheet.write_string(row, at, cell)


def _choices(book: Any, scales: Mapping[str, Sequence[float]], id_column: int) -> list[str] | str:
    """The drop-down. Where scales differ it looks up the row's question, so it stays right after a sort."""
    from xlsxwriter.utility import xl_col_to_name

    distinct = {",".join(map(number_text, scale)) for scale in scales.values()}
    if len(distinct) == 1 and len(only := distinct.pop()) < 250:
        return only.split(",")
    lookup = book.add_worksheet("scales")
    lookup.hide()
    for row, (question, scale) in enumerate(scales.items()):
        lookup.write_string(row, 0, question)
        lookup.write_row(row, 1, [len(scale), *scale])
    found = f'MATCH(${xl_col_to_name(id_column)}2&"",scales!$A:$A,0)'
    return f"=OFFSET(scales!$C$1,{found}-1,0,1,INDEX(scales!$B:$B,{found}))"
