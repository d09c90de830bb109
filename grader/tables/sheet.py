"""What every format is read into: a header and a stream of chunks."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.errors import GraderError
from grader.tables import HEAD_ROWS

MAX_COLUMNS = 16_384
MAX_CELL = 1_000_000

_CHUNK_CELLS = 1 << 20
_CHUNK_CHARACTERS = 8 << 20

HeaderTest = Callable[[Sequence[str]], bool]
RowTest = Callable[[Sequence[str], Sequence[str]], bool]
"""Takes the header and a row."""


@dataclass(frozen=True)
class Chunk:
    """Some rows, their numbers as a spreadsheet shows them, and an estimate of the rows in the file."""

    table: pa.Table
    rows: NDArray[np.int64]
    total: int


@dataclass(frozen=True)
class Sheet:
    """A table being read. Headers may repeat, so columns go by position. There is at least one chunk."""

    name: str
    format: str
    header: list[str]
    chunks: Iterator[Chunk]
    ours: bool = False
    """Whether the file starts as the CSV files of this program do."""

    def peek(self) -> tuple[pa.Table, "Sheet"]:
        """The first chunk's rows, and a sheet to use in place of this one, which still has them."""
        first = next(self.chunks)
        return first.table, replace(self, chunks=chain([first], self.chunks))


def without_views(table: pa.Table) -> pa.Table:
    """Arrow cannot yet pick rows from the string views that Polars makes."""
    fields = [f.with_type(pa.large_string()) if pa.types.is_string_view(f.type) else f for f in table.schema]
    columns = [column.cast(field.type) for column, field in zip(table.columns, fields, strict=True)]
    return pa.table(columns, schema=pa.schema(fields))


def table_sheet(table: pa.Table, chunk_rows: int) -> Sheet:
    table = without_views(table)
    numbers = np.arange(1, table.num_rows + 1)
    chunks = (
        Chunk(table.slice(start, chunk_rows), numbers[start : start + chunk_rows], table.num_rows)
        for start in range(0, max(table.num_rows, 1), chunk_rows)
    )
    return Sheet("The table", "Arrow", table.column_names, chunks)


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise GraderError(f"{name} has {columns:,} columns, past the limit of {MAX_COLUMNS:,}. Remove some.")


def cell_too_large(name: str, row: int) -> GraderError:
    return GraderError(
        f"{name}, row {row}: a cell is longer than the limit of {MAX_CELL:,} characters. "
        "Shorten it, or close its quote."
    )


def _no_header(name: str) -> GraderError:
    return GraderError(
        f"{name} has no header in its first {HEAD_ROWS} rows. Delete the title rows above the header."
    )


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def read_head(rows: Iterator[list[str]]) -> list[list[str]]:
    """The rows among which the header is looked for. Megabytes of text are no title, so they end it early."""
    head, characters = [], 0
    for row in islice(rows, HEAD_ROWS):
        head.append(row)
        if (characters := characters + sum(map(len, row))) > 2 * MAX_CELL:
            break
    return head


def find_header(head: Sequence[Sequence[str]], is_header: HeaderTest) -> int:
    """The first row that is known for a header, else the first that is too wide to be a title."""
    widest = max(map(filled, head), default=0)
    known = (at for at, row in enumerate(head) if is_header(row))
    wide = (at for at, row in enumerate(head) if 3 * filled(row) > 2 * widest or _spans(row, head[at + 1 :]))
    return next(chain(known, wide), 0)


def _spans(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row names at least two columns, and every column that the next row uses."""
    following = next((other for other in below if filled(other)), [])
    return 1 < filled(row) >= filled(following)


def grid_sheet(
    name: str,
    format: str,
    rows: Iterator[list[str]],
    is_header: HeaderTest,
    chunk_rows: int,
    total: Callable[[int], int],
    may_end_early: RowTest | None = None,
) -> Sheet:
    """Rows of texts as a table. Titles, empty rows and repeats of the header are not part of it.

    `total` estimates the rows in the file from those read so far. A row with too few cells is taken for
    damage, unless it `may_end_early`.
    """
    head = read_head(rows)
    if not any(map(filled, head)):
        if any(map(filled, rows)):
            raise _no_header(name)
        raise GraderError(f"{name} is empty. It needs a header and one or more rows.")
    at = find_header(head, is_header)
    header = head[at]
    header = header[: max(i for i, cell in enumerate(header) if cell.strip()) + 1]
    width = len(header)
    if any("\0" in cell for cell in header):
        raise GraderError(f"{name} is not a table in a known format or encoding. Save it as UTF-8 CSV.")
    check_width(name, width)

    def chunks() -> Iterator[Chunk]:
        cells: list[str] = []
        numbers: list[int] = []

        def chunk() -> Chunk:
            flat = pa.array(cells, pa.large_string())
            columns = [flat.take(np.arange(i, len(cells), width)).cast(pa.string()) for i in range(width)]
            return Chunk(pa.table(columns, names=header), np.array(numbers, np.int64), total(number))

        number, characters = at + 1, 0
        for number, row in enumerate(chain(head[at + 1 :], rows), at + 2):
            if not any(map(str.strip, row)):
                continue
            if len(row) < width and may_end_early and may_end_early(header, row):
                row += [""] * (width - len(row))
            if len(row) != width:
                if len(row) < width or filled(row[width:]):
                    if not is_header(header) and number > HEAD_ROWS and (width == 1 or is_header(row)):
                        raise _no_header(name)
                    raise GraderError(
                        f"{name}, row {number} has {len(row)} cells, but the header has {width}. Give every "
                        "column a header and every row all its cells; a text with a separator needs quotes."
                    )
                del row[width:]
            if row == header:
                continue
            if len(numbers) == chunk_rows or len(cells) > _CHUNK_CELLS or characters > _CHUNK_CHARACTERS:
                yield chunk()
                cells, numbers, characters = [], [], 0
            characters += sum(map(len, row))
            cells += row
            numbers.append(number)
        yield chunk()

    return Sheet(name, format, header, chunks())


def is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any column as strings, with an empty one for each null."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        values = column.to_pylist()
        text = pa.array(
            [None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values],
            pa.string(),
        )
    if pa.types.is_floating(column.type):
        text = pc.if_else(pc.is_nan(column), "", text)
    return text.fill_null("") if text.null_count else text


def text_chunks(*columns: pa.ChunkedArray) -> pa.ChunkedArray:
    """`as_text` of the columns, one after another, with no copy of what is text already."""
    return pa.chunked_array([as_text(chunk) for column in columns for chunk in column.chunks], pa.string())


def flags(condition: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """An Arrow condition as a NumPy mask, with nulls false."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def is_filled(text: pa.Array) -> NDArray[np.bool_]:
    return flags(pc.not_equal(pc.utf8_trim_whitespace(text), ""))
