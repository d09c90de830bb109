"""What each student is told: their points, and the comment on each answer."""

from collections.abc import Iterator

import pyarrow as pa

from grader.reports.students import EMAIL_COLUMNS, find_column, full_names
from grader.reports.totals import Attempt, Totals
from grader.text import number_text

MAX_QUESTION_COLUMNS = 120
"""Each question takes two columns, and Word's mail merge reads at most 255."""


def feedback_text(attempt: Attempt) -> str:
    """A line for each question of the attempt, and one for the total."""
    return "\n".join(_lines(attempt))


def _lines(attempt: Attempt) -> Iterator[str]:
    def shown(points: float | None) -> str:
        return number_text(round(points or 0, 4))

    for key, answer in attempt.answers.items():
        yield f"Question {key}: {shown(answer.points)} of {shown(answer.worth)}. {answer.comment}".rstrip()
    if attempt.other_points:
        yield f"Other questions: {shown(attempt.other_points)}."
    yield f"Total: {shown(attempt.total)}."


def mail_merge_table(totals: Totals) -> pa.Table:
    """A row for each student: who they are, the whole text, and each question's part of it."""
    students, attempts = list(totals.counted), list(totals.counted.values())
    addresses = [student if "@" in student else "" for student in students]
    known = {
        "name": full_names(totals.people),
        "email": find_column(totals.people, *EMAIL_COLUMNS) or (addresses if any(addresses) else None),
    }
    columns: dict[str, object] = {"student_id": students}
    columns |= {name: cells for name, cells in known.items() if cells}
    columns["total"] = pa.array([attempt.total for attempt in attempts], pa.float64())
    columns["feedback"] = [feedback_text(attempt) for attempt in attempts]
    questions = dict.fromkeys(key for attempt in attempts for key in attempt.answers)
    for key in questions if len(questions) <= MAX_QUESTION_COLUMNS else ():
        answers = [attempt.answers.get(key) for attempt in attempts]
        columns[f"points_{key}"] = pa.array([a and round(a.points or 0, 4) for a in answers], pa.float64())
        columns[f"comment_{key}"] = [a.comment if a else "" for a in answers]
    return pa.table(columns)
