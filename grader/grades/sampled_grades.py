"""Brings the grades typed into a sample back to the file that it was drawn from.

`sample` leaves a hidden list of its outputs beside that file, so that nobody grades an answer twice.
"""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from grader.files import write_text
from grader.grades.kept_grades import row_keys
from grader.questions.bank import QuestionBank
from grader.responses.human_scores import score_array
from grader.responses.reading import ResponseBatch, read_responses


def _list_path(source: Path) -> Path:
    return source.with_name(f".{source.name}.samples.json")


def _listed(source: Path) -> dict[str, list[str]]:
    """Each sample's path from the source's folder, with the fingerprints that its questions had."""
    try:
        return dict(json.loads(_list_path(source).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def note_sample(source: Path, sample: Path, questions: QuestionBank) -> None:
    """Remember a sample, if the source's folder can be written to."""
    if os.access(source.parent, os.W_OK):
        name = Path(os.path.relpath(sample.resolve(), source.parent.resolve())).as_posix()
        listed = _listed(source) | {name: [question.fingerprint for question in questions.values()]}
        write_text(_list_path(source), json.dumps(listed))


def samples_of(source: Path) -> dict[Path, list[str]]:
    """The samples that are still there, oldest first."""
    paths = {source.parent / name: fingerprints for name, fingerprints in _listed(source).items()}
    return {path: fingerprints for path, fingerprints in paths.items() if path.is_file()}


class SampledGrades:
    """Fills in a file's empty `human_score` cells. A grade lapses if its question has changed since."""

    def __init__(self, source: Path, questions: QuestionBank) -> None:
        self.taken = 0
        self._samples = []
        for path, fingerprints in samples_of(source).items():
            unchanged = {key: q for key, q in questions.items() if q.fingerprint in fingerprints}
            if unchanged:
                table = read_responses(path, unchanged)
                table = table.filter([key in unchanged for key in table["question_id"].to_pylist()])
                self._samples.append(table.filter(table["human_score"].is_valid()))

    def fill(self, table: pa.Table) -> pa.Table:
        if not any(map(len, self._samples)):
            return table
        given = table["human_score"].to_numpy()
        grades = given.copy()
        for sample in self._samples:
            shared = [name for name in table.column_names if name in sample.column_names]
            typed = dict(zip(row_keys(sample, shared), sample["human_score"].to_pylist(), strict=True))
            found = np.array([typed.get(key, np.nan) for key in row_keys(table, shared)])
            grades = np.where(np.isnan(given) & ~np.isnan(found), found, grades)
        self.taken += int(np.isnan(given).sum() - np.isnan(grades).sum())
        return table.set_column(table.column_names.index("human_score"), "human_score", score_array(grades))

    def apply(self, batches: Iterable[ResponseBatch]) -> Iterator[ResponseBatch]:
        return (replace(batch, table=self.fill(batch.table)) for batch in batches)
