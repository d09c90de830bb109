"""The one reader of students' answers, for every command and every format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.errors import GraderError
from grader.files import replacing
from grader.outcomes import GRADE_SCHEMA, Status
from grader.questions.bank import QuestionBank
from grader.questions.matching import Matcher
from grader.responses.columns import (
    DEFAULTS,
    QUESTION_TEXT,
    ROLES,
    STUDENT_NAMES,
    ReadOptions,
    candidates,
    flag,
    free_names,
    listing,
    locate,
    named_like,
)
from grader.responses.human_scores import on_scale, parse_scores, score_array
from grader.responses.labelled import SAMPLED
from grader.responses.platforms.catalogue import ANY_SHEET, Platform, recognise
from grader.responses.platforms.reshape import ASKED, Prompt, reshape
from grader.responses.writing import is_for_grading, is_workbook, write_answers
from grader.responses.writing import scales as scales
from grader.tables.delimited import unguard
from grader.tables.formats import check_writable, open_sheet, write_tables
from grader.tables.sheet import (
    MAX_CELL,
    Chunk,
    Sheet,
    as_text,
    cell_too_large,
    filled,
    flags,
    is_filled,
    table_sheet,
)
from grader.tables.xlsx import check_excel_limits
from grader.text import normalise_header, parse_number

CHUNK_ROWS = 8192
LONG = "a row per answer"


@dataclass(frozen=True)
class ResponseBatch:
    """Rows with `question_id`, `response` and, last, `human_score`. The other columns pass through."""

    table: pa.Table
    rows: NDArray[np.int64]
    asked: NDArray[np.bool_]
    total: int
    earlier: pa.Table | None = None
    """The columns that scoring added, where the file is a scored one."""

    def only(self, wanted: NDArray[np.bool_]) -> "ResponseBatch":
        if wanted.all():
            return self
        earlier = None if self.earlier is None else self.earlier.filter(wanted)
        return ResponseBatch(
            self.table.filter(wanted), self.rows[wanted], self.asked[wanted], self.total, earlier
        )


@dataclass(frozen=True)
class Responses:
    """A file being read. There is at least one batch."""

    name: str
    format: str
    layout: str
    scored: bool
    batches: Iterator[ResponseBatch]
    prompts: dict[str, Prompt] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)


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


def read_scored(path: Path, questions: QuestionBank | None = None) -> pa.Table:
    """Every row of a scored file, where a `human_score` typed since has become the row's `score`."""
    with open_responses(Path(path), questions) as responses:
        if not responses.scored:
            raise GraderError(f"{path} is not a scored file. Give the file that 'grader score' wrote.")
        return pa.concat_tables(
            _reviewed(batch, responses.name, questions or {}) for batch in responses.batches
        )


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
    matcher = Matcher(questions or {}, str(path))

    def is_header(row: Sequence[str]) -> bool:
        if filled(row) < 2:
            return False
        # Bare numbers prove nothing: a row of answers has them too.
        known = sum(matcher.knows(cell) for cell in row if parse_number(cell) is None)
        known += len(named_like(row, [*STUDENT_NAMES, "questionid", "response", "humanscore"]))
        return known > 1 or _is_long(row, options) or recognise(row) is not None

    with open_sheet(path, is_header, chunk_rows, sheet=options.sheet, group=group) as sheet:
        yield _interpret(sheet, matcher, options, chunk_rows)


def table_responses(
    table: pa.Table, questions: QuestionBank | None, options: ReadOptions, chunk_rows: int = CHUNK_ROWS
) -> Responses:
    sheet = table_sheet(pa.table(table), chunk_rows)
    return _interpret(sheet, Matcher(questions or {}, sheet.name), options, chunk_rows)


def _is_long(header: Sequence[str], options: ReadOptions) -> bool:
    return all(candidates(header, role, options) for role in ("question_id", "response"))


def _platform(header: Sequence[str], options: ReadOptions) -> Platform | None:
    """None for a table with a row per answer."""
    if (
        options.question_column
        or options.response_column
        or len(named_like(header, ["questionid", "response"])) == 2
    ):
        return None
    platform = recognise(header)
    if _is_long(header, options):
        return None if platform is None or platform.form else platform
    return platform or (None if named_like(header, ["questionid"]) else ANY_SHEET)


def _interpret(sheet: Sheet, matcher: Matcher, options: ReadOptions, chunk_rows: int) -> Responses:
    platform = _platform(sheet.header, options)
    if platform is None:
        return _long(sheet, matcher, options)
    if options.human_score_column:
        raise GraderError(
            f"{sheet.name} has a column per question, so one column cannot hold its grades. "
            "Use --platform-scores in place of --human-score-column."
        )
    export = reshape(sheet, platform, matcher, options, chunk_rows)
    if not export.prompts or (
        platform is ANY_SHEET and _lacks_question_column(sheet, export.prompts, matcher)
    ):
        missing = "question_id" if candidates(sheet.header, "response", options) else "response"
        raise GraderError(
            f"{sheet.name} has no '{missing}' column, and no answers under a question's id or text. "
            f"{listing(sheet.header)} Rename a column, or name it with {flag(missing)}."
        )
    responses = _long(export.sheet, matcher, DEFAULTS)
    return replace(responses, layout=platform.name, prompts=export.prompts, passed_over=export.passed_over)


def _lacks_question_column(sheet: Sheet, prompts: dict[str, Prompt], matcher: Matcher) -> bool:
    """Whether a sheet that matched no question is no wide sheet at all, but a long one with a fault."""
    if not matcher.questions.keys().isdisjoint(prompts):
        return False
    return bool(matcher.questions) or any(candidates(sheet.header, role, DEFAULTS) for role in ROLES[:2])


def _long(sheet: Sheet, matcher: Matcher, options: ReadOptions) -> Responses:
    header = sheet.header
    places = {role: at for role in ROLES if (at := locate(header, role, options, sheet.name)) is not None}
    for role in ("question_id", "response"):
        if role not in places:
            raise GraderError(
                f"{sheet.name} has no '{role}' column. {listing(header)} "
                f"Rename one, or name it with {flag(role)}."
            )
    if len(set(places.values())) < len(places):
        raise GraderError(f"{sheet.name}: one column was given two jobs. Check the --...-column options.")
    first = next(sheet.chunks)
    earlier = _earlier_columns(header, first.table)
    if places.get("human_score") in earlier.values():
        raise GraderError(
            f"{sheet.name}: that column holds the model's own scores, not a person's. "
            "Type grades in 'human_score', and leave out --human-score-column."
        )
    guarded = sheet.format == "CSV" and (bool(earlier) or (sheet.ours and "human_score" in places))
    if guarded:
        header = unguard(pa.array(header, pa.string())).to_pylist()
    # Another column that identifies students keeps its name, and `student_id` repeats it.
    student = places.get("student_id", next(iter(named_like(header, STUDENT_NAMES)), None))
    if student is not None and normalise_header(header[student]) != "studentid":
        places.pop("student_id", None)
    roles = {at: role for role, at in places.items()}
    # Only in a workbook for grading does `human_score` come before `question_id`.
    laid_out = (earlier or SAMPLED in header) and places.get("human_score", len(header)) < places[
        "question_id"
    ]
    dropped = (ASKED, QUESTION_TEXT) if laid_out else (ASKED,)
    taken = {*roles, *earlier.values()}
    passing = [at for at in range(len(header)) if at not in taken and header[at] not in dropped]
    reserved = [*GRADE_SCHEMA.names, *places, "human_score", "student_id"]
    names = dict(
        sorted(
            [
                *roles.items(),
                *zip(passing, free_names((header[at] for at in passing), reserved), strict=True),
            ],
            key=lambda named: (
                places["question_id"] + 0.5 if laid_out and named[1] == "response" else named[0]
            ),
        )
    )
    match = cache(matcher.cell)

    def batch(chunk: Chunk) -> ResponseBatch:
        def place(at: int) -> str:
            return f"{sheet.name}, row {chunk.rows[at]}"

        cells = [unguard(as_text(c)) for c in chunk.table.columns] if guarded else chunk.table.columns
        columns = {"student_id": cells[student]} if student is not None and student not in roles else {}
        columns |= {name: cells[at] for at, name in names.items()}
        ids = as_text(columns["question_id"]).dictionary_encode()
        columns["question_id"] = pa.array(map(match, ids.dictionary.to_pylist()), pa.string()).take(
            ids.indices
        )
        columns["response"] = as_text(columns["response"])
        if (too_large := flags(pc.greater(pc.utf8_length(columns["response"]), MAX_CELL))).any():
            raise cell_too_large(sheet.name, chunk.rows[too_large][0])
        human = np.full(len(chunk.rows), np.nan)
        if "human_score" in columns:
            human = parse_scores(columns.pop("human_score"), place)
            human = on_scale(human, columns["question_id"], matcher.questions, place)
        columns["human_score"] = score_array(human)
        asked = flags(chunk.table[ASKED]) if ASKED in header else np.ones(len(human), bool)
        if earlier:
            asked = flags(pc.not_equal(_statuses(cells[earlier["status"]]), Status.NOT_ASKED.value))
            asked = asked | is_filled(columns["response"])
        scoring = pa.table({name: cells[at] for name, at in earlier.items()}) if earlier else None
        return ResponseBatch(pa.table(columns), chunk.rows, asked | ~np.isnan(human), chunk.total, scoring)

    return Responses(sheet.name, sheet.format, LONG, bool(earlier), map(batch, chain([first], sheet.chunks)))


def _statuses(column: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(as_text(column)))


def _earlier_columns(header: Sequence[str], head: pa.Table) -> dict[str, int]:
    """The columns that scoring added, if this is a scored file and not one with some of the same names."""
    found = {name: at for name in GRADE_SCHEMA.names for at in named_like(header, [normalise_header(name)])}
    if len(found) < 4 or not {"score", "status"} <= found.keys() or not named_like(header, ["humanscore"]):
        return {}
    ours = flags(pc.is_in(_statuses(head.column(found["status"])), pa.array([s.value for s in Status])))
    return found if ours.any() or not len(ours) else {}


def _answers(responses: Responses) -> pa.Table:
    table = pa.concat_tables(batch.table.filter(batch.asked) for batch in responses.batches)
    if "student_id" not in table.column_names:
        return table
    students = pc.utf8_trim_whitespace(as_text(table["student_id"]))
    students = pc.if_else(pc.equal(students, ""), None, students)
    return table.set_column(table.column_names.index("student_id"), "student_id", students)


def _reviewed(batch: ResponseBatch, name: str, questions: QuestionBank) -> pa.Table:
    def place(at: int) -> str:
        return f"{name}, row {batch.rows[at]}"

    assert batch.earlier is not None
    human = batch.table["human_score"].combine_chunks()
    columns = {}
    for column in GRADE_SCHEMA:
        cells = (
            batch.earlier[column.name] if column.name in batch.earlier.column_names else pa.nulls(len(human))
        )
        if column.type == pa.float64():
            columns[column.name] = score_array(parse_scores(cells, place, column.name))
        else:
            cells = _statuses(cells) if column.name == "status" else as_text(cells)
            columns[column.name] = pc.if_else(pc.equal(cells, ""), None, cells)
    changed = pc.and_(human.is_valid(), pc.not_equal(human, columns["score"]).fill_null(True))
    for stale in ("confidence", "reference_id", "similarity", "feedback"):
        columns[stale] = pc.if_else(changed, None, columns[stale])
    # A grade that was rubbed out leaves a row that nobody stands behind.
    status = pc.if_else(
        pc.equal(columns["status"], Status.HUMAN.value), Status.REVIEW.value, columns["status"]
    )
    columns["status"] = pc.if_else(
        human.is_valid(), Status.HUMAN.value, status.fill_null(Status.REVIEW.value)
    )
    columns["reason"] = pc.if_else(human.is_valid(), None, columns["reason"])
    scores = pc.coalesce(human, columns["score"]).to_numpy(zero_copy_only=False)
    columns["score"] = score_array(on_scale(scores, as_text(batch.table["question_id"]), questions, place))
    return with_grades(batch.table, pa.table(columns))


def with_grades(answers: pa.Table, grades: pa.Table) -> pa.Table:
    """A batch's table in the shape of the scored output."""
    for column in GRADE_SCHEMA:
        answers = answers.add_column(answers.num_columns - 1, column, grades[column.name])
    return answers
