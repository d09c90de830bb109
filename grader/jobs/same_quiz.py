"""Telling next week's export from a new download of this week's, where both have only question numbers."""

import pyarrow as pa
import pyarrow.compute as pc

from grader.errors import GraderError
from grader.grades.rows import row_keys, trimmed
from grader.grades.store import GradeStore
from grader.jobs.job import Job
from grader.jobs.question_draft import make_draft
from grader.questions.bank import QuestionBank
from grader.questions.matching import Matcher
from grader.records import began_as_draft
from grader.responses.reading import open_responses

_SAME_QUIZ_SHARE = 0.8
"""A new export of a quiz has its students' graded answers again, but for a few that they have changed."""
_FEWEST_TO_TELL = 5


def check_same_quiz(job: Job, questions: QuestionBank, store: GradeStore, *, needs_proof: bool) -> None:
    """Refuse to give drafted questions, and their grades, to an export of another quiz.

    With `needs_proof`, so is one that has too few of the graded students to tell.
    """
    if job.questions_named or not (
        job.question_file and store.revision and began_as_draft(job.question_file)
    ):
        return
    ids = store.find_questions(questions)
    decided = store.query("SELECT DISTINCT question, student_id, row_key FROM decisions")
    graded = [(ids[number], student, key) for number, student, key in decided if number in ids]
    known = pa.array({student for _, student, _ in graded}, pa.string())
    asked, students, rows = set[str](), set[str](), set[tuple[str, int]]()
    with open_responses(job.source, questions, job.columns) as responses:
        for batch in responses.batches if graded else ():
            asked.update(batch.table["question_id"].unique().to_pylist())
            table = batch.table.filter(pc.is_in(trimmed(batch.table, "student_id"), known))
            students.update(trimmed(table, "student_id").to_pylist())
            rows.update(zip(table["question_id"].to_pylist(), row_keys(table).tolist(), strict=True))
    graded = [entry for entry in graded if entry[0] in asked]
    again = [
        (key, row) in rows for key, student, row in graded if student in students and (student or needs_proof)
    ]
    if not graded or sum(again) > _SAME_QUIZ_SHARE * len(again):
        return
    if not needs_proof and (len(again) < _FEWEST_TO_TELL or 2 * sum(again) >= len(again)):
        return
    draft, matcher = make_draft(job.source, job.columns), Matcher(questions, str(job.source))
    titled = (question for key, question in draft.questions.items() if key not in draft.untitled)
    if draft.untitled and not any(matcher.by_text(question.question) for question in titled):
        raise GraderError(
            f"{job.source} does not have its questions' texts, and those in {job.question_file} were graded "
            "on other answers, so it may be another quiz. If it is, put it in a folder of its own. If it is "
            f"the same quiz, add --questions {job.question_file}"
        )
