"""Grade students' short written answers offline. docs/api.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

from grader.errors import GraderError, needs_extra

if TYPE_CHECKING:
    from grader.class_report import write_report
    from grader.columns import ReadOptions
    from grader.evaluation import evaluate
    from grader.export.bundling import export_bundle
    from grader.folders import score_folder
    from grader.platforms.gradebook import write_gradebook
    from grader.question_draft import draft_questions
    from grader.question_file import read_questions
    from grader.responses import read_responses
    from grader.sampling import sample
    from grader.scorer import Scorer
    from grader.scoring import score_file, score_table
    from grader.training.job import train

__all__ = [
    "GraderError",
    "ReadOptions",
    "Scorer",
    "draft_questions",
    "evaluate",
    "export_bundle",
    "read_questions",
    "read_responses",
    "sample",
    "score_file",
    "score_folder",
    "score_table",
    "train",
    "write_gradebook",
    "write_report",
]

# Each job is imported when it is first used, so that scoring never waits for torch.
_HOMES = {
    "ReadOptions": "columns",
    "Scorer": "scorer",
    "draft_questions": "question_draft",
    "evaluate": "evaluation",
    "export_bundle": "export.bundling",
    "read_questions": "question_file",
    "read_responses": "responses",
    "sample": "sampling",
    "score_file": "scoring",
    "score_folder": "folders",
    "score_table": "scoring",
    "train": "training.job",
    "write_gradebook": "platforms.gradebook",
    "write_report": "class_report",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'grader' has no attribute '{name}'")
    with needs_extra("train"):
        return getattr(import_module(f"grader.{_HOMES[name]}"), name)
