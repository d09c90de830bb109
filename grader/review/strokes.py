"""One grade for one or more texts, as decisions in the store, and its undoing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grader.arrays import Ints
from grader.grades.recording import grade_texts
from grader.grades.store import GradeStore
from grader.outcomes import Basis
from grader.questions.bank import QuestionBank
from grader.review.roll import Roll

ORIGIN = "grader review"


class Mark(NamedTuple):
    """A score and comment for some rows of one group. With `for_text`, its other rows get them too."""

    rows: Ints
    score: float | None
    comment: str | None
    for_text: bool


@dataclass(frozen=True)
class Stroke:
    """What one key records, and what would take it back."""

    marks: list[Mark]
    undoing: list[Mark]


def for_group(roll: Roll, group: int, score: float, comment: str | None) -> Stroke:
    """One student's row gets the grade, and the repeats follow it.

    Where people disagreed, it goes to each row that lacks a grade, and the others keep theirs. Otherwise it
    replaces the grades that rows have of their own.
    """
    rows = roll.members[group]
    contested = roll.contested[rows]
    named = rows[contested if contested.any() else ~np.isnan(roll.verdicts.rows["human"][rows])]
    mark = Mark(named if len(named) else rows[:1], score, comment, bool(roll.is_text[group]))
    return Stroke([mark], _undoing(roll, mark))


def may_differ(roll: Roll, row: int) -> bool:
    """Whether a row can have another grade than its repeats: only if a person stands behind theirs."""
    rows = roll.members[int(roll.group[row])]
    return bool((roll.by_people | (roll.basis == Basis.PRECEDENT))[rows[rows != row]].all())


def for_student(roll: Roll, row: int, score: float, comment: str | None) -> Stroke:
    """An exception for one row. The text's own grade is given again, or the repeats would follow this one."""
    rows = roll.members[int(roll.group[row])]
    marks = [Mark(np.array([row]), score, comment, False)]
    if len(following := rows[(rows != row) & np.isnan(roll.verdicts.rows["human"][rows])]):
        marks.append(Mark(following[:1], float(roll.score[following[0]]), None, True))
    return Stroke(marks, [step for mark in reversed(marks) for step in _undoing(roll, mark)])


def _undoing(roll: Roll, mark: Mark) -> list[Mark]:
    verdicts = roll.verdicts
    group = roll.members[int(roll.group[mark.rows[0]])]
    was_for_text = bool(roll.is_text[group[0]]) and (
        len(group) == 1 or verdicts.rows["for_text"][group].any()
    )
    steps = [Mark(mark.rows, None, None if mark.comment is None else "", mark.for_text)]
    for row in (group if mark.for_text else mark.rows).tolist():
        score = float(verdicts.rows["human"][row]) if verdicts.rows["stored"][row] else None
        comment = verdicts.comments.get(row) if mark.comment is not None and row in mark.rows else None
        if score is not None or comment:
            is_exception = score != roll.grade_of(int(group[0]))
            steps.append(Mark(np.array([row]), score, comment, bool(was_for_text and not is_exception)))
    return [steps[0], *sorted(steps[1:], key=lambda step: step.for_text)]  # The latest for a text counts.


def record(
    marks: Sequence[Mark], roll: Roll, store: GradeStore, questions: QuestionBank, who: str, seen: int | None
) -> None:
    """Another person's grade that reached the store after the revision `seen` stays, as a conflict."""
    for rows, score, comment, for_text in marks:
        table = roll.table.take(rows)
        grade_texts(
            store, questions, table, score, comment, who=who, origin=ORIGIN, seen=seen, for_text=for_text
        )
