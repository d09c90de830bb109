"""Grade students' short written answers offline. docs/api.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

from grader.errors import GraderError, checked, needs_extra

if TYPE_CHECKING:
    from grader.evaluation.job import evaluate
    from grader.export.bundling import export_bundle
    from grader.export.standalone import export_standalone
    from grader.jobs.collect import collect_grades
    from grader.jobs.file import score_file, score_table
    from grader.jobs.folder import score_folder
    from grader.jobs.question_draft import draft_questions
    from grader.jobs.sampling import sample, write_sample
    from grader.questions.question_file import read_questions
    from grader.reports.class_report import write_report
    from grader.reports.gradebook import write_feedback, write_gradebook
    from grader.responses.columns import ReadOptions
    from grader.responses.reading import read_responses
    from grader.review.job import Review
    from grader.scoring.scorer import Scorer
    from grader.training.job import train

__all__ = [
    "GraderError",
    "ReadOptions",
    "Review",
    "Scorer",
    "collect_grades",
    "draft_questions",
    "evaluate",
    "export_bundle",
    "export_standalone",
    "read_questions",
    "read_responses",
    "sample",
    "score_file",
    "score_folder",
    "score_table",
    "train",
    "write_feedback",
    "write_gradebook",
    "write_report",
    "write_sample",
]

# Each job is imported when it is first used, so that scoring never waits for torch.
_HOMES = {
    "ReadOptions": "responses.columns",
    "Review": "review.job",
    "Scorer": "scoring.scorer",
    "collect_grades": "jobs.collect",
    "draft_questions": "jobs.question_draft",
    "evaluate": "evaluation.job",
    "export_bundle": "export.bundling",
    "export_standalone": "export.standalone",
    "read_questions": "questions.question_file",
    "read_responses": "responses.reading",
    "sample": "jobs.sampling",
    "score_file": "jobs.file",
    "score_folder": "jobs.folder",
    "score_table": "jobs.file",
    "train": "training.job",
    "write_feedback": "reports.gradebook",
    "write_gradebook": "reports.gradebook",
    "write_report": "reports.class_report",
    "write_sample": "jobs.sampling",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'grader' has no attribute '{name}'")
    with needs_extra("train"):
        globals()[name] = checked(getattr(import_module(f"grader.{_HOMES[name]}"), name))
    return globals()[name]
