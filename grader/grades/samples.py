"""How a sample is found again: by its record, and by a hidden list beside the file that it was drawn from."""

import json
import os
from pathlib import Path

from grader.files import file_hash, write_text
from grader.grades.provenance import Link, Provenance, asked_questions
from grader.questions.bank import QuestionBank
from grader.records import recorded_path, relative_path, write_record
from grader.responses.columns import ReadOptions

_LIST_SUFFIX = ".samples.json"


def record_sample(
    sample: Path,
    draft: Path,
    source: Path,
    questions: QuestionBank,
    options: ReadOptions,
    *,
    who: str = "",
) -> None:
    """Record that `draft` is about to become `sample`, so that the grades typed into it reach the store."""
    provenance = Provenance(
        source=Link.to(source, sample),
        source_sha256=file_hash(source),
        options=options,
        questions=asked_questions(questions.values()),
        who=who,
    )
    write_record(sample, draft, sample=True, view=provenance.as_fact(sample))
    path = _list_path(source)
    if os.access(source.parent, os.W_OK):
        fingerprints = [question.fingerprint for question in questions.values()]
        write_text(path, json.dumps(_read_list(path) | {relative_path(sample, path): fingerprints}))


def listed_samples(source: Path) -> dict[Path, list[str]]:
    """Those that are still there, with the fingerprints that their questions had."""
    path = _list_path(source)
    listed = {recorded_path(name, path): fingerprints for name, fingerprints in _read_list(path).items()}
    return {sample: fingerprints for sample, fingerprints in listed.items() if sample.is_file()}


def sampled_sources(folder: Path) -> list[Path]:
    """The files in a folder that have a list of samples."""
    return [
        path.with_name(path.name[1:].removesuffix(_LIST_SUFFIX)) for path in folder.glob(f".*{_LIST_SUFFIX}")
    ]


def _list_path(source: Path) -> Path:
    return source.with_name(f".{source.name}{_LIST_SUFFIX}")


def _read_list(path: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
