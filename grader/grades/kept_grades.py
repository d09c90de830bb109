"""Carries the grades that people typed into a scored file over to the file that replaces it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.errors import GraderError
from grader.files import drafting
from grader.questions.bank import QuestionBank
from grader.responses.human_scores import on_scale, score_array
from grader.responses.reading import ResponseBatch, Responses, open_responses
from grader.tables.formats import write_tables
from grader.tables.sheet import as_text, flags
from grader.text import digest

UNMATCHED_SUFFIX = ".unmatched-grades.csv"
_WHY, _NO_ROW, _REPLACED = "unmatched_because", "answer changed or withdrawn", "input has another grade"
_IDENTITY = ("response_id", "student_id", "attempt")


def _loose(column: pa.ChunkedArray) -> pa.Array:
    """A cell without what saving can change: line ends, kinds of space and accent, zeros around a number."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(as_text(column)), "\r", "")
    foreign = pc.invert(pc.string_is_ascii(text))
    if foreign.true_count:
        same = pc.replace_substring(pc.utf8_normalize(text.filter(foreign), "NFD"), "\N{NO-BREAK SPACE}", " ")
        text = pc.replace_with_mask(text, foreign, same)
    numbers = pc.match_substring_regex(text, r"^\d+([.,]\d+)?$")
    if not numbers.true_count:
        return text
    bare = pc.utf8_ltrim(pc.replace_substring(text.filter(numbers), ",", "."), "0")
    bare = pc.if_else(pc.match_substring(bare, "."), pc.utf8_rtrim(pc.utf8_rtrim(bare, "0"), "."), bare)
    return pc.replace_with_mask(text, numbers, pc.if_else(pc.equal(bare, ""), "0", bare))


def row_keys(table: pa.Table, shared: list[str]) -> list[str]:
    """Who gave which answer to which question. The text is part of it, so a changed answer is a new row."""
    empty = pa.repeat("", table.num_rows)
    response, student, attempt = (_loose(table[name]) if name in shared else empty for name in _IDENTITY)
    who = pc.if_else(pc.equal(response, ""), pc.binary_join_element_wise(student, attempt, "\0"), response)
    question = pc.utf8_lower(_loose(table["question_id"]))
    return pc.binary_join_element_wise(who, question, _loose(table["response"]), "\0").to_pylist()


def _hashes(texts: list[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, texts), np.int64, len(texts))


class _Source:
    """The grades of one earlier file, as a few numbers each, because every row may have one."""

    def __init__(self, path: Path, columns: list[str]) -> None:
        self.path = path
        parts: list[list[Any]] = [[], [], [], []]
        for batch in self._graded():
            self.shared = [name for name in columns if name in batch.table.column_names]
            grades = batch.table["human_score"].to_numpy()
            typed = np.zeros(len(grades), bool)
            if batch.earlier is not None:
                settled = pc.equal(as_text(batch.earlier["status"]), "human")
                same = pc.equal(_loose(batch.earlier["score"]), _loose(batch.table["human_score"]))
                typed = ~flags(pc.and_(settled, same))
            found = (_hashes(row_keys(batch.table, self.shared)), grades, batch.rows.astype(np.uint32), typed)
            for part, values in zip(parts, found, strict=True):
                part.append(values)
        keys = np.concatenate(parts.pop(0))
        order = np.argsort(keys, kind="stable")
        self.keys = keys[order]
        del keys
        self.grades, self.rows, self.typed = (np.concatenate(parts.pop(0))[order] for _ in range(3))
        self.used = np.zeros(len(order), bool)
        self.replaced = np.zeros(len(order), bool)
        self._find_twins()

    @contextmanager
    def _open(self) -> Iterator[Responses]:
        try:
            with open_responses(self.path) as responses:
                if not (responses.scored or self.path.name.endswith(UNMATCHED_SUFFIX)):
                    raise GraderError(f"{self.path} exists and is not a scored file.")
                yield responses
        except GraderError as error:
            raise GraderError(
                f"{error} The file may hold grades, so it stays as it is. You can also choose another output."
            ) from None

    def _graded(self) -> Iterator[ResponseBatch]:
        with self._open() as responses:
            for batch in responses.batches:
                wanted = flags(batch.table["human_score"].is_valid())
                if _WHY in batch.table.column_names:
                    wanted = wanted & flags(pc.not_equal(batch.table[_WHY], _REPLACED))
                yield batch.only(wanted)

    def _rest(self, table: pa.Table) -> list[int]:
        names = [name for name in self.shared if name not in ("question_id", "response", "human_score")]
        cells = [_loose(table[name]).to_pylist() for name in names]
        return [hash(row) for row in zip(*cells, strict=True)] if cells else [0] * table.num_rows

    def _find_twins(self) -> None:
        """Rows of one identity with different grades can only be told apart by their other columns."""
        clash = (self.keys[1:] == self.keys[:-1]) & (self.grades[1:] != self.grades[:-1])
        self.disputed = np.unique(self.keys[1:][clash])
        self.twins: dict[tuple[int, int], dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
        entries = {int(self.rows[at]): int(at) for at in np.flatnonzero(np.isin(self.keys, self.disputed))}
        rows = np.fromiter(entries, np.int64)
        for batch in self._graded() if entries else ():
            batch = batch.only(np.isin(batch.rows, rows))
            for row, rest in zip(batch.rows.tolist(), self._rest(batch.table), strict=True):
                at = entries[row]
                self.twins[int(self.keys[at]), rest][float(self.grades[at])].append(at)

    def find(self, table: pa.Table, keys: list[str], given: NDArray[np.float64]) -> NDArray[np.intp]:
        """For each row, the place of its grade here, or -1."""
        hashes = _hashes(keys)
        found = np.searchsorted(self.keys, hashes).clip(max=len(self.keys) - 1)
        found[self.keys[found] != hashes] = -1
        disputed = np.flatnonzero(np.isin(hashes, self.disputed))
        for row, rest in zip(disputed, self._rest(table.take(disputed)), strict=True):
            left = {grade: at for grade, at in self.twins.get((int(hashes[row]), rest), {}).items() if at}
            places = left.get(given[row]) or min(left.values(), default=[-1])
            found[row] = places.pop(0)
        return found

    def unmatched(self) -> Iterator[pa.Table]:
        """The rows whose grade no row has taken, with the reason."""
        first = np.searchsorted(self.keys, self.keys)
        own = np.isin(self.keys, self.disputed)
        used, replaced = (np.where(own, marks, marks[first]) for marks in (self.used, self.replaced))
        lost, outranked = self.rows[~used], self.rows[~used & replaced]
        if not len(lost) and not self.path.name.endswith(UNMATCHED_SUFFIX):
            return
        with self._open() as responses:
            for batch in responses.batches:
                table, wanted = batch.table, np.isin(batch.rows, lost)
                settled = np.zeros(len(wanted), bool)
                if _WHY in table.column_names:
                    settled = flags(pc.equal(table[_WHY], _REPLACED))
                why = np.where(settled | np.isin(batch.rows, outranked), _REPLACED, _NO_ROW)
                columns = {name: as_text(table[name]) for name in table.column_names} | {_WHY: pa.array(why)}
                yield pa.table(columns).filter(wanted | settled)


class KeptGrades:
    """The grades in an earlier output and in the file of unmatched grades beside it.

    Where the input has another grade for a row, the one that changed last stands. `corrections` names the
    input's grades that a person has overruled in the output, so that they stay overruled.
    """

    def __init__(self, output: Path, questions: QuestionBank, corrections: Iterable[str]) -> None:
        self.beside = output.with_name(output.name + UNMATCHED_SUFFIX)
        self.kept = self.unmatched = 0
        self.corrections: set[str] = set()
        self._output, self._questions, self._overruled = output, questions, set(corrections)
        self._state = self._stat()
        self._sources: list[_Source] | None = None
        self._lost: pa.Table | None = None

    def _stat(self) -> tuple[int, int] | None:
        return ((stat := self._output.stat()).st_mtime_ns, stat.st_size) if self._output.exists() else None

    def apply(self, batch: ResponseBatch) -> ResponseBatch:
        if self._sources is None:
            paths = (path for path in (self._output, self.beside) if path.exists() and path.stat().st_size)
            self._sources = [_Source(path, batch.table.column_names) for path in paths]
        for source in self._sources:
            if len(source.keys):
                batch = self._take(source, batch)
        return batch

    def _take(self, source: _Source, batch: ResponseBatch) -> ResponseBatch:
        table = batch.table
        given = table["human_score"].to_numpy()
        keys = row_keys(table, source.shared)
        found = source.find(table, keys, given)
        earlier = np.where(found >= 0, source.grades[found], np.nan)
        taken = (found >= 0) & np.isnan(given)
        for row in np.flatnonzero(np.abs(earlier - given) > 1e-5):
            correction = digest([keys[row], given[row]])
            if source.path == self._output and (source.typed[found[row]] or correction in self._overruled):
                taken[row] = True
                self.corrections.add(correction)
            else:
                source.replaced[found[row]] = True
                found[row] = -1
        source.used[found[found >= 0]] = True
        self.kept += int(taken.sum())
        grades = on_scale(
            np.where(taken, earlier, given),
            as_text(table["question_id"]),
            self._questions,
            lambda row: f"{source.path}, row {source.rows[found[row]]}",
        )
        table = table.set_column(table.num_columns - 1, "human_score", score_array(grades))
        return replace(batch, table=table, asked=batch.asked | taken)

    def secure(self) -> None:
        """Before the output is replaced: put the grades that it would lose into the file beside it."""
        lost = [table for source in self._sources or () for table in source.unmatched()]
        self._lost = _distinct(lost)
        self.unmatched = self._lost.num_rows
        if self.unmatched:
            # Grades that are on their way back stay here until the new output stands.
            sources = [source for source in self._sources or () if source.path == self.beside]
            for source in sources:
                source.used[:] = False
            self._save(_distinct([*lost, *(table for source in sources for table in source.unmatched())]))

    def check_unchanged(self) -> None:
        if self._stat() != self._state:
            raise GraderError(f"{self._output} was saved during this run. Run again, to keep those changes.")

    def tidy(self) -> None:
        """After the output is replaced: drop the grades that are back in it from the file beside it."""
        if self.unmatched:
            self._save(self._lost)
        else:
            self.beside.unlink(missing_ok=True)

    def _save(self, table: pa.Table) -> None:
        with drafting(self.beside) as draft:
            write_tables([table], draft)


def _distinct(tables: list[pa.Table]) -> pa.Table:
    if not tables:
        return pa.table({})
    table = pa.concat_tables(tables, promote_options="default")
    table = pa.table({name: as_text(table[name]) for name in table.column_names})
    return table.group_by(table.column_names, use_threads=False).aggregate([])
