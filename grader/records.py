"""Telling the files that grader wrote from the user's own, and the JSON record beside each of its tables."""

import json
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Any

from grader.errors import GraderError
from grader.files import drafting, file_hash, reading, refuse_overwrite
from grader.text import digest

RECORD_SUFFIX = ".run.json"
RECORD_FORMAT = 1
COPY_MARK = ".edited-"
UNMATCHED_SUFFIX = ".unmatched-grades.csv"
PAGE_MARK = b'<meta name="generator" content="grader">'
_DRAFT_SEAL = "# 'grader init' replaces this file only while it is unedited: "
_SUMMARY_KEYS = ({"input", "error"}, {"input", "output", "model_identity", "questions_fingerprint"})
_SMALL_FILE = 64 << 20


class Kind(Enum):
    """What grader writes. Each value ends the sentence "This file is not ..."."""

    SCORED = "a scored file"
    SAMPLE = "a sample"
    COPY = "a copy of a scored file"
    GRADEBOOK = "an unedited gradebook of an earlier run"
    HISTORY = "an unedited history of an earlier run"
    PAGE = "an earlier report"
    DRAFT = "an unedited draft of 'grader init'"
    SUMMARY = "the summary of an earlier run"


def kind_of(path: Path) -> Kind | None:
    """Which of grader's outputs a file is. None for the user's own, and for any other file."""
    if record := read_record(path):
        marked = (kind for kind in (Kind.SAMPLE, Kind.GRADEBOOK, Kind.HISTORY) if kind.name.lower() in record)
        return next(marked, Kind.SCORED)
    if COPY_MARK in path.name or path.name.endswith(UNMATCHED_SUFFIX):
        return Kind.COPY
    if path.stem.endswith(".scored"):
        return Kind.SCORED
    with reading(path), path.open("rb") as file:
        start = file.read(512)
        if start.lower().startswith(b"<!doctype html") and PAGE_MARK in start:
            return Kind.PAGE
        if not start.startswith((b"#", b'{\n  "input"', b'{\r\n  "input"')):
            return None
        text = (start + file.read(_SMALL_FILE)).decode(errors="replace").replace("\r\n", "\n")
    if text == seal_draft(text.rpartition(_DRAFT_SEAL)[0]):
        return Kind.DRAFT
    try:
        keys = json.loads(text).keys()
    except ValueError:
        return None
    return Kind.SUMMARY if keys == _SUMMARY_KEYS[0] or keys >= _SUMMARY_KEYS[1] else None


def check_replaceable(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to write a `kind` over anything but an empty file or an earlier, unedited one of that kind."""
    refuse_overwrite(path, inputs)
    with reading(path):
        if not path.is_file() or not path.stat().st_size:
            return
    if kind_of(path) != kind or (read_record(path) and is_edited(path)):
        raise GraderError(
            f"{path} exists and is not {kind.value}, so it may hold your work. Choose another name."
        )


def seal_draft(text: str) -> str:
    """The text with a last line by which `kind_of` knows that nobody has edited it."""
    return f"{text}{_DRAFT_SEAL}{digest(text)}\n"


def began_as_draft(path: Path) -> bool:
    with reading(path):
        return _DRAFT_SEAL.encode() in path.read_bytes()


def record_path(output: Path) -> Path:
    return output.with_name(output.name + RECORD_SUFFIX)


def read_record(output: Path) -> dict[str, Any]:
    """Empty where there is no usable record. An output stands without one."""
    try:
        record = json.loads(record_path(output).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.get("format") == RECORD_FORMAT else {}


def recorded_outputs(folder: Path) -> list[Path]:
    """The path of the file that each record in a folder is for. That file may have been renamed."""
    records = folder.glob(f"?*{RECORD_SUFFIX}")
    return [path.with_name(path.name.removesuffix(RECORD_SUFFIX)) for path in records]


def records_in(folder: Path) -> dict[Path, dict[str, Any]]:
    """The record of each of the `recorded_outputs`, the latest first."""
    records = {path: read_record(path) for path in recorded_outputs(folder)}
    return dict(sorted(records.items(), key=lambda item: item[1].get("finished", ""), reverse=True))


def write_record(output: Path, draft: Path, **facts: Any) -> None:
    """Record that `draft` is about to become `output`. The caller holds the output's lock.

    A table other than a scored file has its kind among the `facts`, as in `gradebook="canvas"`.
    """
    finished = datetime.now(UTC).isoformat(timespec="seconds")
    record = {"format": RECORD_FORMAT, "finished": finished, "output_sha256": file_hash(draft), **facts}
    with drafting(record_path(output)) as path:
        path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        written = draft.stat()
        os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))  # See `was_saved_since`.


def was_saved_since(output: Path) -> bool:
    """Whether anything has written to an output since its record was. This reads neither file."""
    with reading(output):
        return output.stat().st_mtime_ns != record_path(output).stat().st_mtime_ns


def is_edited(output: Path) -> bool:
    return read_record(output).get("output_sha256") != file_hash(output)


def relative_path(path: Path, output: Path) -> str:
    """How a record names another file: from the output's folder, so that a copied folder uses its own."""
    try:
        return Path(os.path.relpath(path.resolve(), output.resolve().parent)).as_posix()
    except ValueError:  # Windows has no path from one drive to another.
        return str(path.resolve())


def recorded_path(name: str, output: Path) -> Path:
    """The inverse of `relative_path`."""
    return Path(os.path.normpath(output.resolve().parent / name))
