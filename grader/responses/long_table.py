"""Reads a table that has a row per answer, chunk by chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags
from grader.errors import GraderError
from grader.outcomes import Status
from grader.questions.matching import Matcher
from grader.responses.batches import LONG, ResponseBatch, Responses
from grader.responses.columns import (
    QUESTION_TEXT,
    QUESTION_TEXT_NAMES,
    ROLES,
    STUDENT_NAMES,
    SUMMARY_LABEL,
    ReadOptions,
    flag,
    free_names,
    listing,
    locate,
    named_like,
)
from grader.responses.human_scores import read_grades, score_array
from grader.responses.labelled import SAMPLED
from grader.responses.platforms.reshape import ASKED
from grader.responses.schema import GRADE_SCHEMA
from grader.responses.scored import scoring_columns, statuses
from grader.tables.delimited import unguard
from grader.tables.sheet import MAX_CELL, Chunk, Sheet, as_text, cell_too_large, flags, is_filled
from grader.text import normalise_header

_FindQuestion = Callable[[str, str], str]
"""The bank's id for a row's question id and question text."""


@dataclass(frozen=True)
class _Columns:
    """Where a batch's columns are in the file."""

    kept: dict[str, int]
    """By their names in the batch, and in its order."""
    scoring: dict[str, int]
    """Those that an earlier scoring added."""
    question_text: int | None
    guarded: bool
    """Whether grader wrote the file, with an apostrophe before each text that looks like a formula."""


def read_long(sheet: Sheet, matcher: Matcher, options: ReadOptions, *, reshaped: bool = False) -> Responses:
    """In a sheet that was `reshaped` from an export, the questions have been matched already."""
    head, sheet = sheet.peek()
    columns = _find_columns(sheet, head, options, reshaped)

    @cache
    def find_question(key: str, text: str) -> str:
        # A word or two is a title, which need not be like the question.
        if not matcher.by_text(text) and len(text.split()) < 4:
            return matcher.cell(key)
        return matcher.item(key.strip(), text, stable=False, taken=()) or matcher.cell(key)

    batches = map(partial(_batch, sheet.name, columns, matcher, find_question), sheet.chunks)
    return Responses(
        sheet.name,
        sheet.format,
        LONG,
        bool(columns.scoring),
        batches,
        has_grades="human_score" in columns.kept,
    )


def _find_columns(sheet: Sheet, head: pa.Table, options: ReadOptions, reshaped: bool) -> _Columns:
    header = sheet.header
    roles = _find_roles(sheet, options)
    scoring = scoring_columns(header, head)
    if roles.get("human_score") in scoring.values():
        raise GraderError(
            f"{sheet.name}: that column holds the model's own scores, not a person's. "
            "Type grades in 'human_score', and leave out --human-score-column."
        )
    guarded = sheet.format == "CSV" and (bool(scoring) or (sheet.ours and "human_score" in roles))
    if guarded:
        header = unguard(pa.array(header, pa.string())).to_pylist()
    # Another column that identifies students keeps its name, and `student_id` repeats it.
    student = roles.get("student_id", next(iter(named_like(header, STUDENT_NAMES)), None))
    if student is not None and normalise_header(header[student]) != "studentid":
        roles.pop("student_id", None)
    is_view = bool(scoring) or SAMPLED in header
    # Only in a workbook for grading does `human_score` come before `question_id`.
    for_grading = is_view and roles.get("human_score", len(header)) < roles["question_id"]
    dropped = (ASKED, QUESTION_TEXT) if for_grading else (ASKED,)
    taken = {*roles.values(), *scoring.values()}
    passing = [at for at, name in enumerate(header) if at not in taken and name not in dropped]
    names = free_names(
        (header[at] for at in passing), [*GRADE_SCHEMA.names, *roles, "human_score", "student_id"]
    )
    places = roles | dict(zip(names, passing, strict=True))
    order = sorted(places, key=places.__getitem__)
    if for_grading:
        order.remove("response")
        order.insert(order.index("question_id") + 1, "response")
    copied = {"student_id": student} if student is not None and student not in roles.values() else {}
    texts = [at for at in named_like(header, QUESTION_TEXT_NAMES) if at in passing]
    question_text = texts[0] if texts and not (is_view or reshaped) else None
    return _Columns(copied | {name: places[name] for name in order}, scoring, question_text, guarded)


def _find_roles(sheet: Sheet, options: ReadOptions) -> dict[str, int]:
    header = sheet.header
    roles = {role: at for role in ROLES if (at := locate(header, role, options, sheet.name)) is not None}
    for role in ("question_id", "response"):
        if role not in roles:
            raise GraderError(
                f"{sheet.name} has no '{role}' column. {listing(header)} "
                f"Rename one, or name it with {flag(role)}."
            )
    if len(set(roles.values())) < len(roles):
        raise GraderError(f"{sheet.name}: one column was given two jobs. Check the --...-column options.")
    return roles


def _batch(
    name: str, where: _Columns, matcher: Matcher, find_question: _FindQuestion, chunk: Chunk
) -> ResponseBatch:
    def place(at: int) -> str:
        return f"{name}, row {chunk.rows[at]}"

    cells = [unguard(as_text(c)) for c in chunk.table.columns] if where.guarded else chunk.table.columns
    columns = {header: cells[at] for header, at in where.kept.items()}
    texts = None if where.question_text is None else cells[where.question_text]
    ids = _question_ids(columns["question_id"], texts, find_question)
    columns["response"] = responses = as_text(columns["response"])
    if (too_large := flags(pc.greater(pc.utf8_length(responses), MAX_CELL))).any():
        raise cell_too_large(name, chunk.rows[too_large][0])
    grades = columns.pop("human_score", None)
    summary = _summary_rows(ids, responses, list(columns.values()), matcher)
    columns["question_id"] = pc.if_else(summary, "", ids) if summary.any() else ids
    human = np.full(len(chunk.rows), np.nan)
    if grades is not None:
        human = read_grades(pc.if_else(summary, "", as_text(grades)), ids, matcher.questions, place)
    columns["human_score"] = score_array(human)

    asked = flags(chunk.table[ASKED]) if ASKED in chunk.table.column_names else ~summary
    if where.scoring:
        was_asked = flags(pc.not_equal(statuses(cells[where.scoring["status"]]), Status.NOT_ASKED.value))
        asked = asked & (was_asked | is_filled(responses))
    return ResponseBatch(pa.table(columns), chunk.rows, asked | ~np.isnan(human), chunk.total)


def _question_ids(keys: pa.ChunkedArray, texts: pa.ChunkedArray | None, find: _FindQuestion) -> pa.Array:
    coded = as_text(keys).dictionary_encode()
    names = coded.dictionary.to_pylist()
    if texts is None:
        return pa.array([find(key, "") for key in names], pa.string()).take(coded.indices)
    worded = as_text(texts).dictionary_encode()
    wordings = worded.dictionary.to_pylist()
    codes = worded.indices.to_numpy().astype(np.int64) * len(names) + coded.indices.to_numpy()
    pairs, inverse = np.unique(codes, return_inverse=True)
    found = [find(names[pair % len(names)], wordings[pair // len(names)]) for pair in pairs.tolist()]
    return pa.array(found, pa.string()).take(inverse)


def _summary_rows(ids: pa.Array, responses: pa.Array, columns: Sequence[pa.Array], matcher: Matcher) -> Flags:
    """Rows that have no question and no answer, but a label such as `Total`, or only a sum of the grades."""

    def is_label(cells: pa.Array) -> Flags:
        return flags(pc.match_substring_regex(cells, SUMMARY_LABEL))

    unknown = pa.array([key for key in ids.unique().to_pylist() if key not in matcher.questions], pa.string())
    found = flags(pc.is_in(ids, unknown.filter(is_label(unknown) | ~is_filled(unknown))))
    if found.any():
        answers = responses.filter(found)
        cells = [as_text(column.filter(found)) for column in columns]
        labelled = np.any([is_label(texts) for texts in cells], 0)
        bare = ~np.any([is_filled(texts) for texts in cells], 0)
        no_words = ~flags(pc.match_substring_regex(answers, r"\pL")) | is_label(answers)
        found[found] = (labelled & no_words) | bare
    return found
