"""CSV and TSV.

Reading goes through the standard library, whose strict mode notices an open quote and whose errors quote
no cell. pyarrow's reader does neither.
"""

import codecs
import csv
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import BinaryIO, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from grader.errors import GraderError
from grader.tables.archives import Source, open_as_text
from grader.tables.sheet import (
    MAX_CELL,
    HeaderTest,
    RowTest,
    Sheet,
    as_text,
    cell_too_large,
    filled,
    find_header,
    grid_sheet,
    is_number,
    read_head,
)

SEPARATORS = ",;\t|"
_MAX_LINE = 64 * MAX_CELL

# Texts that already start with apostrophes get one more, so that taking one away is exact.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"


@contextmanager
def open_delimited(
    source: Source, is_header: HeaderTest, chunk_rows: int, may_end_early: RowTest | None
) -> Iterator[Sheet]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    with source.open("rb") as raw:
        ours = raw.read(4) == codecs.BOM_UTF8 + b'"'
        size = raw.seek(0, os.SEEK_END)
    with open_as_text(source) as file:
        separator, padded = _dialect(file, is_header)
        file.seek(0)

        def total(rows: int) -> int:
            return rows * size // max(file.buffer.tell(), 1)

        rows = _rows(file, separator, padded, str(source))
        sheet = grid_sheet(str(source), "CSV", rows, is_header, chunk_rows, total, may_end_early)
        yield replace(sheet, ours=ours)


def _rows(file: TextIO, separator: str, padded: bool, name: str) -> Iterator[list[str]]:
    number = 1

    def lines() -> Iterator[str]:
        while line := file.readline(_MAX_LINE):
            if len(line) == _MAX_LINE:
                raise cell_too_large(name, number)
            yield line

    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=padded, strict=True):
            yield row
            number += 1
    except csv.Error as error:
        if "limit" in str(error):
            raise cell_too_large(name, number) from None
        raise GraderError(
            f"{name}, row {number}: a quote is left open, or text follows the closing quote. "
            'Put the whole cell in quotes, and write each quote inside it twice ("").'
        ) from None


def _dialect(file: TextIO, is_header: HeaderTest) -> tuple[str, bool]:
    """The separator that gives a known header, else the most regular table; and whether spaces follow it."""

    def rows_before_a_fault(separator: str) -> Iterator[list[str]]:
        with suppress(GraderError):
            yield from _rows(file, separator, True, "")

    def trial(separator: str) -> tuple[bool, int, int, str, bool]:
        file.seek(0)
        head = read_head(rows_before_a_fault(separator))
        if not head:
            return False, 0, 0, separator, False
        at = find_header(head, is_header)
        widths = Counter(len(row) for row in head[at:] if filled(row))
        file.seek(0)
        as_typed = next(islice(csv.reader(file, delimiter=separator), at, None), [])
        padded = 2 * sum(cell.startswith(" ") for cell in as_typed) >= max(len(as_typed), 2)
        padded = padded and not as_typed[0].startswith(" ")
        width = len(head[at])
        return is_header(head[at]), widths[width] * (width > 1), width, separator, padded

    return max(map(trial, SEPARATORS), key=lambda found: found[:3])[3:]


def guard(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(text, "^" + _FORMULA)
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def unguard(text: pa.Array) -> pa.Array:
    guarded = pc.match_substring_regex(text, "^'" + _FORMULA)
    return pc.if_else(guarded, pc.utf8_replace_slice(text, 0, 1, ""), text) if guarded.true_count else text


def write_delimited(tables: Iterable[pa.Table], file: BinaryIO, separator: str = ",") -> None:
    import pyarrow.csv

    for at, table in enumerate(tables):
        columns = []
        for column in table.columns:
            if not is_number(column.type):
                column = guard(as_text(column))
                column = pc.if_else(pc.equal(column, ""), None, column)
            columns.append(column)
        names = guard(pa.array(table.column_names, pa.string())).to_pylist()
        options = pyarrow.csv.WriteOptions(include_header=at == 0, delimiter=separator)
        pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)
