"""Which model and questions a scored file was made with."""

from pathlib import Path
from typing import Any

from grader.inference.bundle import open_bundle
from grader.questions.bank import QuestionBank
from grader.questions.question_file import questions_beside, read_questions
from grader.records import read_record


def questions_of(scored: Path, given: Path | str | None, model: Path | str | None) -> QuestionBank:
    """Those given, else those that the file was scored with, else those beside it, else the model's."""
    record: dict[str, Any] = {} if model else read_record(scored)
    recorded = Path(record.get("question_file") or record.get("model_folder") or scored / "none")
    if given or recorded.is_file():
        return read_questions(Path(given or recorded))
    if not recorded.is_dir() and (beside := questions_beside(scored.parent)):
        return read_questions(beside)
    return open_bundle(recorded if recorded.is_dir() else model).questions
