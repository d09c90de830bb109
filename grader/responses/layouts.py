"""Tells which layout a table has: a row per answer, a platform's export, or the answers to one question."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from grader.errors import GraderError
from grader.questions.matching import Matcher
from grader.responses.batches import Responses
from grader.responses.columns import (
    DEFAULTS,
    ROLES,
    STUDENT_NAMES,
    ReadOptions,
    candidates,
    flag,
    is_personal,
    listing,
    named_like,
)
from grader.responses.long_table import read_long
from grader.responses.platforms.catalogue import ANY_SHEET, Platform, recognise
from grader.responses.platforms.reshape import Export, reshape
from grader.tables.sheet import Sheet, as_text, filled, is_filled
from grader.text import fold_case, parse_number

_ABOUT_THE_QUESTION = re.compile("question|task|problem|exercise|item|part")


def is_header(row: Sequence[str], matcher: Matcher, options: ReadOptions) -> bool:
    """Whether a row is known for the header of a table of answers."""
    if filled(row) < 2:
        return False
    # Bare numbers prove nothing: a row of answers has them too.
    known = sum(matcher.knows(cell) for cell in row if parse_number(cell) is None)
    known += len(named_like(row, [*STUDENT_NAMES, "questionid", "response", "answer", "humanscore"]))
    return known > 1 or _is_long(row, options) or recognise(row) is not None


def may_end_early(header: Sequence[str], row: Sequence[str]) -> bool:
    """Gradescope stops the row of a student who handed nothing in before the questions' columns."""
    status = [fold_case(row[at]) for at in named_like(header[: len(row)], ["status"])]
    return status == ["missing"]


def read_sheet(sheet: Sheet, matcher: Matcher, options: ReadOptions, chunk_rows: int) -> Responses:
    head, sheet = sheet.peek()
    platform = _platform(sheet.header, options)
    if (platform is None or platform.form) and _is_one_question(head, matcher, options):
        return read_long(_with_question(sheet, next(iter(matcher.questions), "1")), matcher, options)
    if platform is None:
        return read_long(sheet, matcher, options)
    if options.human_score_column:
        raise GraderError(
            f"{sheet.name} has a column per question, so one column cannot hold its grades. "
            "Use --platform-scores in place of --human-score-column."
        )
    export = reshape(sheet, platform, matcher, options, chunk_rows)
    if not (export.prompts or head.num_rows or platform is ANY_SHEET):
        raise GraderError(f"{sheet.name} has a header and no answers. Export it again once there are some.")
    _check_has_questions(export, sheet, platform, matcher, options)
    return replace(
        read_long(export.sheet, matcher, DEFAULTS, reshaped=True),
        layout=platform.name,
        prompts=export.prompts,
        passed_over=export.passed_over,
        has_grades=options.platform_scores,
    )


def _is_long(header: Sequence[str], options: ReadOptions) -> bool:
    return all(candidates(header, role, options) for role in ("question_id", "response"))


def _platform(header: Sequence[str], options: ReadOptions) -> Platform | None:
    """None for a table with a row per answer."""
    named = options.question_column or options.response_column
    if named or len(named_like(header, ["questionid", "response"])) == 2:
        return None
    platform = recognise(header)
    if _is_long(header, options):
        return None if platform is None or platform.form else platform
    return platform or (None if named_like(header, ["questionid"]) else ANY_SHEET)


def _is_one_question(head: pa.Table, matcher: Matcher, options: ReadOptions) -> bool:
    """Whether a table has answers, nothing that could name their question, and only one to choose from."""
    header = head.column_names
    if len(matcher.questions) > 1 or options.question_column or candidates(header, "question_id", options):
        return False
    if len(candidates(header, "response", options)) != 1 or any(map(matcher.knows, header)):
        return False
    known = {at for role in ROLES for at in candidates(header, role, options)}
    known.update(named_like(header, [*STUDENT_NAMES, "score", "grade", "mark", "points"]))
    others = [fold_case(name) for at, name in enumerate(header) if at not in known]
    if not options.response_column and not all(map(is_personal, others)):
        return False
    if any(map(_ABOUT_THE_QUESTION.search, others)):
        return False
    # A student with two rows has answered two questions, unless something says that they are attempts.
    places = candidates(header, "student_id", options) or named_like(header, STUDENT_NAMES)
    if not places or named_like(header, ["attempt", "timestamp"]):
        return True
    students = as_text(head.column(places[0]))
    students = students.filter(is_filled(students))
    return 3 * len(students.unique()) >= 2 * len(students)


def _with_question(sheet: Sheet, question_id: str) -> Sheet:
    at = min(1, len(sheet.header) - 1)
    chunks = (
        replace(
            chunk, table=chunk.table.add_column(at, "question_id", pa.repeat(question_id, len(chunk.rows)))
        )
        for chunk in sheet.chunks
    )
    return replace(sheet, header=[*sheet.header[:at], "question_id", *sheet.header[at:]], chunks=chunks)


def _check_has_questions(
    export: Export, sheet: Sheet, platform: Platform, matcher: Matcher, options: ReadOptions
) -> None:
    if platform is not ANY_SHEET:
        if not export.prompts:
            raise GraderError(
                f"{sheet.name} is an export of {platform.name} with no written answers: its questions are "
                "choices, are graded already, or are skipped. To grade one, put its text in questions.yaml."
            )
        return
    # A sheet that matched no question may be no wide sheet at all, but a long one with a fault.
    unmatched = matcher.questions.keys().isdisjoint(export.prompts)
    half_long = any(candidates(sheet.header, role, DEFAULTS) for role in ("question_id", "response"))
    if not export.prompts or (unmatched and (matcher.questions or half_long)):
        missing = "question_id" if candidates(sheet.header, "response", options) else "response"
        raise GraderError(
            f"{sheet.name} has no '{missing}' column, and no answers under a question's id or text. "
            f"{listing(sheet.header)} Rename a column, or name it with {flag(missing)}."
        )
