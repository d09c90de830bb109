"""Each student's total. A total is whole and its student's own, or the student is left out with a reason."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from grader.errors import GraderError
from grader.jobs.current import Current
from grader.outcomes import WHY, Reason, Status
from grader.questions.bank import QuestionBank
from grader.records import read_record
from grader.reports.students import TWO_STUDENTS, Students, column_texts
from grader.responses.human_scores import parse_scores
from grader.responses.platforms.reshape import OTHER_POINTS, QUESTION_POINTS, SUBMISSION
from grader.responses.reading import LONG
from grader.tables.sheet import as_text
from grader.text import number_text, parse_number, quote_name

ATTEMPT_RULES = ("highest", "latest", "first")
TO_REVIEW, NO_ROW = "to review", "no row for"

_FINAL = (Status.AUTO, Status.HUMAN, Status.BLANK)


class Answer(NamedTuple):
    """A row of the scored table. `points` is None until its score is final."""

    row: int
    student: str  # as spelt in this row
    attempt: float | str  # its number, or else the cell as it is
    submission: str
    question_id: str
    asked: bool
    altered: bool  # deleted or typed over in the scored file
    points: float | None
    worth: float | None
    other_points: float | None
    comment: str
    text_code: int  # equal for equal texts


@dataclass(frozen=True)
class Attempt:
    """The rows of one student's one submission."""

    rows: list[Answer]

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """By question, without those that the student was not asked."""
        return {answer.question_id: answer for answer in self.rows if answer.asked}

    @cached_property
    def questions(self) -> set[str]:
        return {answer.question_id for answer in self.rows}

    @property
    def other_points(self) -> float:
        return self.rows[0].other_points or 0

    @property
    def total(self) -> float:
        return round(math.fsum([self.other_points, *(a.points or 0 for a in self.answers.values())]), 4)


@dataclass(frozen=True)
class Totals:
    """For each student, the attempt that counts or the reason why none does. Rows index into `table`."""

    table: pa.Table
    counted: dict[str, Attempt]
    left_out: dict[str, str]
    notes: list[str]

    @cached_property
    def people(self) -> pa.Table:
        """A row of `table` for each student of `counted`."""
        return self.table.take(pa.array([one.rows[0].row for one in self.counted.values()], pa.int64()))


def compute_totals(current: Current, source: Path, rule: str, missing_as_zero: bool) -> Totals:
    """`rule` is one of ATTEMPT_RULES. `missing_as_zero` gives no points where a student has no row."""
    if "student_id" not in current.table.column_names:
        raise GraderError(
            f"{source} does not say whose each answer is. Score it again with --student-column."
        )
    # A sheet's own line of totals or averages is not a student.
    status, question_ids = (as_text(current.table[name]) for name in ("status", "question_id"))
    table = current.table.filter(
        pc.or_(pc.not_equal(status, Status.NOT_ASKED.value), pc.not_equal(question_ids, ""))
    )
    record = read_record(source)
    # Where the record lists the rows as they were written, one with a retyped id is already in review.
    students = Students(table, zeros_lost=not (current.whole or record.get("view", {}).get("rows")))
    answers = list(_read_answers(table, current.questions, source))
    attempts = {key: _attempts([answers[row] for row in rows]) for key, rows in students.rows.items()}

    summary = record.get("summary", {})
    deleted = 0 if current.whole else max(0, summary.get("rows", 0) - len(current.table))
    # A platform's export gives each student every question that they were set, however many those are.
    complete = missing_as_zero or (summary.get("layout", LONG) != LONG and not deleted)
    everyone = [attempt for own in attempts.values() for attempt in own]
    doubts = {
        key: students.doubt(key) or _namesakes(own, students.is_name(key)) for key, own in attempts.items()
    }
    sound = (attempt for key, own in attempts.items() if not doubts[key] for attempt in own)
    # Only the number of its questions binds the others, who may have drawn different ones from a pool.
    fullest = (
        set()
        if complete
        else max((one.questions & current.questions.keys() for one in sound), key=len, default=set())
    )
    if deleted and not complete and deleted != sum(len(fullest) - len(one.questions) for one in everyone):
        raise GraderError(
            f"{source} has lost {deleted:,} of its rows, and its input is not there to tell whose they were. "
            "Put the input back, or add --missing-as-zero to take the file as it stands."
        )

    counted, left_out = {}, {}
    for student, own in attempts.items():
        handed_in = [attempt for attempt in own if attempt.answers]
        candidates = [] if doubts[student] else _candidates(handed_in, rule, source)
        if reason := doubts[student] or _unfinished(candidates, fullest):
            left_out[student] = reason
        else:
            counted[student] = max(candidates, key=lambda attempt: attempt.total)
    return Totals(table, counted, left_out, current.notes)


def _read_answers(table: pa.Table, bank: QuestionBank, source: Path) -> Iterator[Answer]:
    def numbers(name: str) -> list[float | None]:
        found = parse_scores(pa.array(column_texts(table, name), pa.string()), lambda _: str(source), name)
        return [None if math.isnan(number) else number for number in found.tolist()]

    students, attempts, submissions, question_ids, statuses, comments = (
        column_texts(table, name)
        for name in ("student_id", "attempt", SUBMISSION, "question_id", "status", "feedback")
    )
    reasons = column_texts(table, "reason")
    scores, maxima = numbers("score"), numbers(QUESTION_POINTS)
    others = numbers(OTHER_POINTS) if OTHER_POINTS in table.column_names else [0.0] * len(table)
    codes = pc.utf8_trim_whitespace(as_text(table["response"])).dictionary_encode().indices.to_pylist()
    attempt_numbers = {cell: parse_number(cell) for cell in set(attempts)}
    for row, (question_id, score) in enumerate(zip(question_ids, scores, strict=True)):
        points = worth = None
        if statuses[row] in _FINAL and score is not None:
            points, worth = _points(bank, question_id, score, maxima[row], source)
        number = attempt_numbers[attempts[row]]
        yield Answer(
            row=row,
            student=students[row],
            attempt=attempts[row] if number is None else number,
            submission=submissions[row],
            question_id=question_id,
            asked=statuses[row] != Status.NOT_ASKED,
            altered=reasons[row] == Reason.ALTERED,
            points=points,
            worth=worth,
            other_points=others[row],
            comment=comments[row],
            text_code=codes[row],
        )


def _points(
    bank: QuestionBank, question_id: str, score: float, maximum: float | None, source: Path
) -> tuple[float, float]:
    """What a score earns, and what the top score would. `maximum` is the export's."""
    if question_id not in bank:
        raise GraderError(
            f"{source} has grades for question {quote_name(question_id)}, whose scale is unknown. "
            "Give a question file that has it with --questions."
        )
    question = bank[question_id]
    if question.points is not None and maximum is not None and abs(question.points - maximum) > 0.005:
        raise GraderError(
            f"{source}: question {quote_name(question.id)} is worth {number_text(maximum)} in the "
            f"export, but has 'points: {number_text(question.points)}' in the question file. Change or "
            "remove 'points'."
        )
    top, worth = question.scores[-1], maximum if question.points is None else question.points
    return (score * worth / top, worth) if worth is not None and top else (score, top)


def _attempts(answers: list[Answer]) -> list[Attempt]:
    """Two spellings of an id are two attempts if they answer the same question, and else parts of one."""
    spelling: dict[tuple[object, ...], str] = {}
    apart = {
        (a.attempt, a.submission)
        for a in answers
        if spelling.setdefault((a.attempt, a.submission, a.question_id), a.student) != a.student
    }
    attempts = defaultdict(list)
    for answer in answers:
        key = answer.attempt, answer.submission
        attempts[key, answer.student if key in apart else ""].append(answer)
    return [Attempt(rows) for rows in attempts.values()]


def _namesakes(attempts: list[Attempt], is_name: bool) -> str | None:
    """Why these attempts may be the work of more than one student."""
    rows = [answer for attempt in attempts for answer in attempt.rows]
    unnumbered = len({attempt.rows[0].attempt for attempt in attempts}) < len(attempts)
    repeats = any(len(attempt.questions) < len(attempt.rows) for attempt in attempts)
    if is_name and (unnumbered or repeats):
        return f"two submissions have this name, {TWO_STUDENTS}"
    if unnumbered and len({answer.student for answer in rows}) > 1 and "@" not in rows[0].student:
        return f"two submissions have this id in different letter case, {TWO_STUDENTS}"
    return None


def _candidates(attempts: list[Attempt], rule: str, source: Path) -> list[Attempt]:
    """The attempts that can decide the total."""
    if rule == "highest" or len(attempts) < 2:
        return attempts
    numbered = {n: attempt for attempt in attempts if isinstance(n := attempt.rows[0].attempt, float)}
    if len(numbered) < len(attempts):
        raise GraderError(
            f"{source} does not number its attempts, so none is the {rule}. Use --attempts highest."
        )
    return [numbered[max(numbered) if rule == "latest" else min(numbered)]]


def _unfinished(attempts: list[Attempt], fullest: set[str]) -> str | None:
    """Why the best of these attempts is not yet known."""
    if not attempts:
        return "nothing handed in"
    if any(answer.altered for attempt in attempts for answer in attempt.rows):
        return WHY[Reason.ALTERED]
    if waiting := sum(a.asked and a.points is None for attempt in attempts for a in attempt.rows):
        return f"{waiting} {TO_REVIEW}"
    for attempt in attempts:
        if len(attempt.questions) < len(fullest):
            return f"{NO_ROW} question {quote_name(min(fullest - attempt.questions))}"
        for answer in attempt.rows:
            kept = attempt.answers.get(answer.question_id)
            if kept and answer.asked and (kept.text_code, kept.points) != (answer.text_code, answer.points):
                return f"two answers to question {quote_name(answer.question_id)}, and no attempt numbers"
        others = {answer.other_points for answer in attempt.rows}
        if len(others) > 1 or None in others:
            return f"the platform's points for its other questions ({OTHER_POINTS}) are missing or disagree"
    return None
