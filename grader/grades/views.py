"""Reading a view (a scored file, a sample, or a copy of one) beside the rows that it was made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Floats, Ints
from grader.errors import GraderError
from grader.files import file_hash
from grader.grades.alignment import align
from grader.grades.provenance import Provenance, status_indices, written_keys
from grader.grades.rows import ID_COLUMNS, trimmed
from grader.questions.bank import QuestionBank
from grader.responses.columns import DEFAULTS, QUESTION_TEXT, ReadOptions, candidates, named_like
from grader.responses.human_scores import parse_scores, score_array
from grader.responses.labelled import SAMPLED
from grader.responses.reading import CHUNK_ROWS, open_responses
from grader.responses.schema import GRADE_SCHEMA
from grader.tables.delimited import unguard
from grader.tables.formats import open_sheet
from grader.tables.sheet import as_text, is_filled, text_chunks
from grader.text import normalise_header, parse_number

ADDED_COLUMNS = (*GRADE_SCHEMA.names, "human_score", SAMPLED, QUESTION_TEXT)
_NAMING = (*ID_COLUMNS, "question_id", "response")


class Source(NamedTuple):
    """A file of responses, and how to read it."""

    path: Path
    options: ReadOptions


class Roster(NamedTuple):
    """The rows of a view's input as it is now, and whether that is how it was when the view was written."""

    table: pa.Table
    unchanged: bool


@dataclass(frozen=True)
class Cells:
    """A view's cells as text, under their headers as they are now."""

    path: Path
    table: pa.Table
    row_numbers: Ints
    is_workbook: bool


def read_cells(path: Path) -> Cells:
    def is_header(row: Sequence[str]) -> bool:
        return len(named_like(row, map(normalise_header, (*_NAMING, "human_score", "status")))) > 1

    with open_sheet(path, is_header, CHUNK_ROWS) as sheet:
        clean = unguard if sheet.format == "CSV" else lambda cells: cells
        header = clean(pa.array(sheet.header, pa.string())).to_pylist()
        tables, numbers = [], []
        for chunk in sheet.chunks:
            tables.append(pa.table([clean(as_text(cells)) for cells in chunk.table.columns], names=header))
            numbers.append(chunk.rows)
        return Cells(path, pa.concat_tables(tables), np.concatenate(numbers), sheet.format == "xlsx")


def read_roster(
    sources: Iterable[Source], sha256: str | None, banks: Iterable[QuestionBank]
) -> Roster | None:
    """From the source that has this hash, else the first, with the first of the banks that can read it."""
    hashes = {source: file_hash(source.path) for source in sources if source.path.is_file()}
    for source in sorted(hashes, key=lambda source: hashes[source] != sha256)[:1]:
        for questions in banks:
            try:
                with open_responses(source.path, questions, source.options) as responses:
                    table = pa.concat_tables(batch.table for batch in responses.batches)
            except GraderError:  # It may be another quiz by now.
                continue
            return Roster(table, hashes[source] == sha256)
    return None


class View:
    """A view's rows, each with the row that it stands for: the roster's where it has one, else its own."""

    def __init__(self, cells: Cells, provenance: Provenance | None, roster: Roster | None) -> None:
        self.path, self.cells, self.provenance, self.roster = cells.path, cells, provenance, roster
        recorded = provenance.columns if provenance else []
        self.input_columns = recorded or (roster.table.column_names if roster else [])
        self.table, self.added_columns = _name_columns(cells, self.input_columns)

    def place(self, at: int) -> str:
        return f"{self.path}, row {self.cells.row_numbers[at]}"

    def has(self, name: str) -> bool:
        return name in self.table.column_names

    def numbers(self, name: str) -> Floats:
        """A column's numbers, with NaN for anything else."""
        cells = trimmed(self.table, name).dictionary_encode()
        return np.array(list(map(parse_number, cells.dictionary.to_pylist())), float)[
            cells.indices.to_numpy()
        ]

    @cached_property
    def grades(self) -> Floats:
        return parse_scores(trimmed(self.table, "human_score"), self.place)

    @cached_property
    def statuses(self) -> Ints:
        return status_indices(trimmed(self.table, "status"))

    @cached_property
    def roster_keys(self) -> Ints:
        assert self.roster
        return written_keys(self.roster.table)

    @cached_property
    def matches(self) -> Ints:
        """Each row's index in the roster, or UNMATCHED, or AMBIGUOUS."""
        if not self.roster:
            return np.full(len(self.table), -1)
        written = self.provenance.written_rows(self.roster_keys) if self.provenance else None
        entries = (trimmed(self.table, name) for name in ("human_score", "feedback", "status", "score"))
        return align(
            self.table.drop_columns([name for name in GRADE_SCHEMA.names if self.has(name)]),
            self.roster.table,
            self.roster_keys,
            pc.binary_join_element_wise(*entries, "\0").dictionary_encode().indices.to_numpy(),
            np.ones(len(self.roster.table), bool) if written is None else written["status"] >= 0,
            same_input=self.roster.unchanged,
            read_anew=bool(self.provenance and not self.provenance.questions),
        )

    @property
    def names_its_rows(self) -> bool:
        """Whether a row says by itself whose answer it is, to what."""
        return all(self.has(name) for name in _NAMING if name in (*self.input_columns, *_NAMING[-2:]))

    @cached_property
    def rows(self) -> pa.Table:
        """The rows as `open_responses` gave them, in text, with the input's own `human_score`."""
        own = [name for name in self.table.column_names if name not in ADDED_COLUMNS]
        names = [*(self.roster.table.column_names[:-1] if self.roster else own), "question_id", "response"]
        matched = self.matches >= 0
        theirs = self.roster.table if self.roster else None
        # Most files keep their rows and their order, and then need no copy of them.
        if theirs is not None and not np.array_equal(self.matches, np.arange(len(theirs))):
            theirs = theirs.take(pa.array(self.matches, mask=~matched))
        columns = {}
        for name in dict.fromkeys([*names, *(name for name in ID_COLUMNS if name in own)]):
            if theirs is not None and name in theirs.column_names and matched.all():
                columns[name] = text_chunks(theirs[name])
                continue
            columns[name] = as_text(self.table[name]) if self.has(name) else trimmed(self.table, name)
            if theirs is not None:
                exact = as_text(theirs[name]) if name in theirs.column_names else ""
                columns[name] = pc.if_else(matched, exact, columns[name])
        given = score_array(np.full(len(matched), np.nan)) if theirs is None else theirs["human_score"]
        return pa.table(columns | {"human_score": given})

    @cached_property
    def written(self) -> np.ndarray | None:
        """A WRITTEN_ROW for each row, where the record lists them."""
        return self.provenance.written_rows(written_keys(self.rows)) if self.provenance else None


def _name_columns(cells: Cells, input_columns: Sequence[str]) -> tuple[pa.Table, bool]:
    """The columns under the names that they were written with, and whether any others hold something."""
    header = cells.table.column_names
    found: dict[str, int] = {}
    for name in dict.fromkeys([*input_columns, *_NAMING, *ADDED_COLUMNS]):
        # An input's column made way for one of ours with the same name.
        displaced = (
            f"input_{name}" in header and f"input_{name}" not in input_columns and name in input_columns
        )
        written = f"input_{name}" if displaced else name
        places = [at for at, cell in enumerate(header) if cell == written]
        places = places or [
            at for at, cell in enumerate(header) if normalise_header(cell) == normalise_header(written)
        ]
        if not places and name in ("question_id", "response", "human_score") and not input_columns:
            places = candidates(header, name, DEFAULTS)
        if name == "human_score" and len(places) > 1:
            raise GraderError(f"{cells.path} has two human_score columns. Keep one, and rename the other.")
        if places := [at for at in places if at not in found.values()]:
            found[name] = places[0]
    others = [
        at for at, name in enumerate(header) if at not in found.values() and name not in ADDED_COLUMNS[-2:]
    ]
    if not input_columns:  # With nothing to compare them with, they are taken for the input's.
        found |= {header[at]: at for at in others if header[at] not in found}
    added = any(is_filled(as_text(cells.table.column(at))).any() for at in others)
    return pa.table({name: cells.table.column(at) for name, at in found.items()}), added
