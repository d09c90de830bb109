"""Reading workbooks: xlsx, xls and ods."""

import hashlib
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from grader.errors import GraderError
from grader.files import reading
from grader.tables import HEAD_ROWS
from grader.tables.archives import MAX_UNPACKED, Source
from grader.tables.sheet import HeaderTest, Sheet, filled, grid_sheet
from grader.text import quote_name

ANSWERS_SHEET, REFERENCES_SHEET, SCALES_SHEET = "answers", "references", "scales"
"""The sheets that grader writes. The last is hidden, and feeds the drop-down."""

MAX_AREA = 50_000_000
MAX_SPARSE_AREA = 4_000_000
"""The limit for a sheet that has a value in less than one cell of a hundred."""

_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_CELL_WITH_VALUE = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)><(?!/)')
_NOTES = re.compile(r"xl/(comments|threadedComments|media/|charts/)", re.IGNORECASE)


@dataclass(frozen=True)
class Outline:
    """What a workbook holds, in a form that stays the same when a spreadsheet saves it unedited."""

    sheets: dict[str, str]
    """A digest of each sheet's cells, by the sheet's name. Hidden sheets count too."""
    has_notes: bool
    """Whether there is a cell comment or note, a picture or a chart."""


def outline(path: Path, skip: Collection[str] = ()) -> Outline:
    """The sheets in `skip` are not read, and have an empty digest."""
    with reading(path), _open(path) as book:
        readable = [sheet.name for sheet in _worksheets(book) if sheet.name not in skip]
        sheets = {name: _digest(_load(book, name)) if name in readable else "" for name in book.sheet_names}
        if not zipfile.is_zipfile(path):
            return Outline(sheets, False)
        with zipfile.ZipFile(path) as archive:
            return Outline(sheets, any(map(_NOTES.match, archive.namelist())))


def _digest(sheet: Any) -> str:
    cells = hashlib.sha256()
    for row in _rows(sheet):
        cells.update(repr([(at, cell) for at, cell in enumerate(row) if cell]).encode())
    return cells.hexdigest()[:16]


@contextmanager
def open_workbook(
    path: Source, is_header: HeaderTest, chunk_rows: int, wanted: str | None
) -> Iterator[Sheet]:
    """The sheet that is `wanted`, else the one with a known header, else the only table."""
    from python_calamine import SheetVisibleEnum

    with _open(path) as book:
        names = [
            sheet.name
            for sheet in _worksheets(book)
            if (sheet.name == wanted if wanted else sheet.visible == SheetVisibleEnum.Visible)
        ]
        if not names:
            listed = ", ".join(map(quote_name, book.sheet_names))
            raise GraderError(f"{path} has no such sheet. Give --sheet one of {listed}.")
        names = [name for name in names if name != REFERENCES_SHEET] or names
        sheet = _choose([_load(book, name) for name in names], is_header, path)
    yield grid_sheet(str(path), "xlsx", _rows(sheet), is_header, chunk_rows, lambda _: sheet.height)


def _choose(sheets: list[Any], is_header: HeaderTest, path: Source) -> Any:
    heads = [(sheet, list(islice(_rows(sheet), HEAD_ROWS))) for sheet in sheets]
    ours = [s for s, head in heads if s.name == ANSWERS_SHEET and any("human_score" in row for row in head)]
    tables = (
        ours
        or [sheet for sheet, head in heads if any(map(is_header, head))]
        or [sheet for sheet, head in heads if sum(filled(row) > 1 for row in head) > 1]
    )
    if len(tables) > 1:
        listed = ", ".join(quote_name(sheet.name) for sheet in tables)
        raise GraderError(f"{path} has a table on each of the sheets {listed}. Choose one with --sheet.")
    return (tables or sheets)[0]


@contextmanager
def _open(path: Source) -> Iterator[Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            _check_size(file, path)
            file.seek(0)
            with CalamineWorkbook.from_filelike(file) as book:
                yield book
    except (CalamineError, zipfile.BadZipFile):
        raise GraderError(
            f"{path} is not a whole workbook, or has a password. Save it again as .xlsx with no password."
        ) from None


def _worksheets(book: Any) -> list[Any]:
    from python_calamine import SheetTypeEnum

    return [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def _load(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _check_size(file: IO[bytes], path: Source) -> None:
    """calamine takes 32 bytes for each cell of a sheet's bounding box, empty or not, so that comes first."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise GraderError(f"{path} unpacks to more than the limit of 1 GB. Save the sheet as CSV.")
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with archive.open(name) as xml:
                    _check_area(xml, path)


def _check_area(xml: IO[bytes], path: Source) -> None:
    block = xml.read(4096)
    stated = _DIMENSION.search(block)
    if stated and _area(*stated.groups()) <= MAX_SPARSE_AREA:
        return
    # Some programs state no size, and Excel's includes cells that only have a format.
    column, row, count = b"A", b"1", 0
    while block := block + xml.read(1 << 20) + xml.readline(1 << 10):
        if cells := _CELL_WITH_VALUE.findall(block):
            column = max({column, *(letters for letters, _ in cells)}, key=lambda name: (len(name), name))
            row, count = cells[-1][1], count + len(cells)
        block = b""
    limit = min(MAX_AREA, max(MAX_SPARSE_AREA, 100 * count))
    if _area(column, row) > limit:
        raise GraderError(
            f"{path} has a sheet that reaches to cell {(column + row).decode()}, past the limit of {limit:,} "
            "cells. Delete the stray cells in its last row and last column, or save it as CSV."
        )


def _area(column: bytes, row: bytes) -> int:
    return int(row) * sum((letter - 64) * 26**at for at, letter in enumerate(reversed(column)))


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
