"""The small JSON file beside each output that says what made it."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from grader.tables.atomic import drafting
from grader.tables.text import reading

RECORD_SUFFIX = ".run.json"
RECORD_FORMAT = 1


def record_path(output: Path) -> Path:
    return output.with_name(output.name + RECORD_SUFFIX)


def file_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
