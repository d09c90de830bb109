"""The small JSON file beside each output that says what made it."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from grader.bundle import open_bundle
from grader.manifest import file_hash
from grader.question_file import questions_beside, read_questions
from grader.questions import QuestionBank
from grader.tables.atomic import drafting

RECORD_SUFFIX = ".run.json"
RECORD_FORMAT = 1


def record_path(output: Path) -> Path:
    return output.with_name(output.name + RECORD_SUFFIX)


def read_record(output: Path) -> dict[str, Any]:
    """Empty where there is no usable record. An output stands without one."""
    try:
        record = json.loads(record_path(output).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.get("format") == RECORD_FORMAT else {}


def write_record(output: Path, draft: Path, **facts: Any) -> None:
    """Record that `draft` is about to become `output`. The caller holds the output's lock."""
    finished = datetime.now(UTC).isoformat(timespec="seconds")
    record = {"format": RECORD_FORMAT, "finished": finished, "output_sha256": file_hash(draft), **facts}
    with drafting(record_path(output)) as path:
        path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def questions_of(scored: Path, given: Path | str | None, model: Path | str | None) -> QuestionBank:
    """Those given, else those that the file was scored with, else those beside it, else the model's."""
    record: dict[str, Any] = {} if model else read_record(scored)
    recorded = Path(record.get("question_file") or record.get("model_folder") or scored / "none")
    if given or recorded.is_file():
        return read_questions(Path(given or recorded))
    if not recorded.is_dir() and (beside := questions_beside(scored.parent)):
        return read_questions(beside)
    return open_bundle(recorded if recorded.is_dir() else model).questions
