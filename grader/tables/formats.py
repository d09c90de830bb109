"""Picks the format: a file's first bytes for reading, its extension for writing."""

import codecs
import re
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from grader.errors import GraderError
from grader.files import reading
from grader.tables.archives import ARCHIVES, ZIP_MAGIC, Source, members, unpack
from grader.tables.delimited import open_delimited, write_delimited
from grader.tables.json_lines import open_json, write_json_lines
from grader.tables.sheet import Chunk, HeaderTest, RowTest, Sheet
from grader.tables.workbook import open_workbook
from grader.tables.xlsx import write_workbook

JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
WRITABLE = (".csv", ".tsv", ".xlsx", *PARQUET, *JSON_LINES)
_TABLES = (*WRITABLE, ".xls", ".ods", ".json")
READABLE = (*_TABLES, *ARCHIVES)

_JSON_TABLE = re.compile(rb"\W*?(\[\s*\{|\{.*\}\s*\n\s*\{)")


@contextmanager
def open_sheet(
    path: Path,
    is_header: HeaderTest,
    chunk_rows: int,
    *,
    sheet: str | None = None,
    group: int | None = None,
    may_end_early: RowTest | None = None,
) -> Iterator[Sheet]:
    """Start reading a table. `sheet` names a workbook's sheet, and `group` one row group of Parquet."""

    def opener(source: Source) -> AbstractContextManager[Sheet]:
        with source.open("rb") as file:
            magic = file.read(4)
        suffix = source.suffix.lower()
        if magic == b"PAR1" or suffix in PARQUET:
            from grader.tables.parquet import open_parquet

            return open_parquet(source, chunk_rows, group)
        if magic in (ZIP_MAGIC, b"\xd0\xcf\x11\xe0"):
            return open_workbook(source, is_header, chunk_rows, sheet)
        if suffix in (*JSON_LINES, ".json"):
            return open_json(source, chunk_rows)
        return open_delimited(source, is_header, chunk_rows, may_end_early)

    def checked(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        with reading(path):
            yield from chunks

    check_readable(path)
    with ExitStack() as stack:
        with reading(path):
            opened = stack.enter_context(opener(unpack(path, _TABLES)))
        yield replace(opened, chunks=checked(opened.chunks))


def table_name(path: Path) -> Path:
    """The path without an archive's extension: `quiz.csv` for `quiz.csv.gz` and for `quiz.zip`."""
    if path.suffix.lower() not in ARCHIVES:
        return path
    inner = path.with_suffix("")
    return inner if inner.suffix.lower() in _TABLES else path.with_suffix(".csv")


def may_hold_answers(path: Path) -> bool:
    """Whether a file that was found in a folder is worth opening as a table.

    JSON is also used for settings and archives for anything, so there the extension is not enough. An
    archive that has been unpacked beside itself would be scored twice.
    """
    suffix = path.suffix.lower()
    if suffix in ARCHIVES and table_name(path).exists():
        return False
    try:
        if suffix == ".json":
            with path.open("rb") as file:
                return bool(_JSON_TABLE.match(file.read(1 << 20).replace(b"\0", b"")))
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                names = [Path(member.filename).name for member in members(archive, _TABLES)]
            return any(not path.with_name(name).exists() for name in names)
    except (OSError, zipfile.BadZipFile):
        return True  # Reading it will name the cause.
    return (path.with_suffix("").suffix.lower() if suffix == ".gz" else suffix) in _TABLES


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
        write_workbook(tables, path, scales or {}, about)
    elif suffix in JSON_LINES:
        with path.open("wb") as file:
            write_json_lines(tables, file)
    else:
        with path.open("wb") as file:
            # Without the mark, Excel reads UTF-8 as the system's legacy encoding.
            file.write(codecs.BOM_UTF8 if mark else b"")
            write_delimited(tables, file, "\t" if suffix == ".tsv" else ",")
