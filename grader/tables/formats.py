"""Picks the format: a file's first bytes for reading, its extension for writing."""

import codecs
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from grader.errors import GraderError
from grader.files import reading
from grader.tables.delimited import open_delimited, write_delimited
from grader.tables.sheet import Chunk, HeaderTest, Sheet

JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
WRITABLE = (".csv", ".tsv", ".xlsx", *PARQUET, *JSON_LINES)
READABLE = (*WRITABLE, ".xls", ".ods")


@contextmanager
def open_sheet(
    path: Path, is_header: HeaderTest, chunk_rows: int, *, sheet: str | None = None, group: int | None = None
) -> Iterator[Sheet]:
    """Start reading a table. `sheet` names a workbook's sheet, and `group` one row group of Parquet."""

    def checked(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        with reading(path):
            yield from chunks

    with ExitStack() as stack:
        with reading(path):
            opened = stack.enter_context(_opener(path, is_header, chunk_rows, sheet, group))
        yield replace(opened, chunks=checked(opened.chunks))


def _opener(
    path: Path, is_header: HeaderTest, chunk_rows: int, sheet: str | None, group: int | None
) -> AbstractContextManager[Sheet]:
    check_readable(path)
    with path.open("rb") as file:
        magic = file.read(4)
    suffix = path.suffix.lower()
    if magic == b"PAR1" or (suffix in PARQUET):
        from grader.tables.parquet import open_parquet

        return open_parquet(path, chunk_rows, group)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from grader.tables.workbook import open_workbook

        return open_workbook(path, is_header, chunk_rows, sheet)
    if suffix in (*JSON_LINES, ".json"):
        from grader.tables.json_lines import open_json_lines

        return open_json_lines(path, chunk_rows)
    return open_delimited(path, is_header, chunk_rows)


def check_readable(path: Path) -> None:
    with reading(path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise GraderError(f"{path} is not a file. Give the name of a saved table.")


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in WRITABLE:
        raise GraderError(
            f"Cannot tell the format for {path}. End it in .csv, .tsv, .xlsx, .parquet or .jsonl."
        )


def write_tables(
    tables: Iterable[pa.Table],
    path: Path,
    scales: Mapping[str, Sequence[float]] | None = None,
    about: str = "",
    mark: bool = True,
) -> None:
    """Write one or more tables of one schema as one file. `about` goes where the format has room for it."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        from grader.tables.parquet import write_parquet

        write_parquet(tables, path, about)
    elif suffix == ".xlsx":
        from grader.tables.xlsx import write_workbook

        write_workbook(tables, path, scales or {}, about)
    elif suffix in JSON_LINES:
        from grader.tables.json_lines import write_json_lines

        with path.open("wb") as file:
            write_json_lines(tables, file)
    else:
        with path.open("wb") as file:
            # Without the mark, Excel reads UTF-8 as the system's legacy encoding.
            file.write(codecs.BOM_UTF8 if mark else b"")
            write_delimited(tables, file, "\t" if suffix == ".tsv" else ",")
