"""The questions that a scored file was made with."""

from pathlib import Path

from grader.jobs.current import read_current
from grader.questions.bank import QuestionBank


def questions_of(scored: Path, given: Path | str | None, model: Path | str | None) -> QuestionBank:
    return read_current(scored, questions=given, model=model).questions
