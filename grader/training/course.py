"""A course's questions and grades, from any number of question files and graded files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from grader.errors import GraderError
from grader.export.forecast import count_repeats
from grader.files import file_hash
from grader.grades.history import read_standing
from grader.grades.intake import recorded_views
from grader.grades.provenance import parse_provenance
from grader.inference.bundle import with_own_id, with_unique_id
from grader.inference.manifest import Repeats
from grader.questions.bank import Question, QuestionBank, SameQuestion
from grader.questions.question_file import read_questions
from grader.records import read_record
from grader.responses.columns import ReadOptions
from grader.responses.labelled import NO_ANSWERS, Grades
from grader.responses.sources import Source, answers_in, gather, name_of, ungraded_answers
from grader.text import quote_name

QuestionSource: TypeAlias = Path | str | QuestionBank

_FEWEST_GRADES = 10


@dataclass(frozen=True)
class Course:
    questions: QuestionBank
    grades: Grades
    left_out: Counter[str]
    repeats: Repeats


def merge_banks(banks: Sequence[QuestionBank]) -> tuple[dict[str, Question], list[dict[str, str]]]:
    """One bank with each question once, as the last bank has it. And for each bank, its ids in the new one.

    Where different questions have the same id, all of them get a unique one. If one kept the id, it would be
    used to grade the answers to the others.
    """
    merged: list[Question] = []
    indices: list[dict[str, int]] = []
    for bank in banks:
        same, copies = SameQuestion(bank), Counter(question.content_key for question in merged)
        matches = (same(earlier, twin=copies[earlier.content_key] > 1) for earlier in merged)
        found = {match.id: index for index, match in enumerate(matches) if match}
        for key, question in bank.items():
            if key in found:
                merged[found[key]] = with_own_id(question)
            else:
                found[key] = len(merged)
                merged.append(with_own_id(question))
        indices.append(found)
    uses = Counter(question.id for question in merged)
    merged = [with_unique_id(question) if uses[question.id] > 1 else question for question in merged]
    return {q.id: q for q in merged}, [{key: merged[i].id for key, i in found.items()} for found in indices]


def read_course(
    graded: Sequence[Source],
    questions: Sequence[QuestionSource],
    validation: Source | None,
    columns: ReadOptions,
) -> Course:
    if not graded or not questions:
        raise GraderError("Training needs at least one file of grades and one of questions.")
    files = _QuestionFiles(questions, columns)
    paired = len(graded) == len(questions)
    positions = range(len(graded)) if paired else [None] * len(graded)
    tables = [t for source, at in zip(graded, positions, strict=True) for t in files.tables(source, at)]
    names = ", ".join(map(name_of, graded))
    found = gather(tables, files.merged, names)
    training, left_out, held_out = found.answers, found.left_out, NO_ANSWERS
    _require(len(training), f"{names} has {len(training)} graded answers")
    if validation is not None:
        # A validation answer that is also trained on would be evidence for itself.
        given = gather(files.tables(validation, None), files.merged, name_of(validation))
        seen = set(training.hashes())
        held_out = given.answers[np.array([key not in seen for key in given.answers.hashes()])]
        left_out.update(given.left_out)
        left_out["of the validation file that are also trained on"] = len(given.answers) - len(held_out)
        fact = f"{name_of(validation)} has {len(held_out)} graded answers that are not also trained on"
        _require(len(held_out), fact)
    classes = (table for source in graded for table in _whole_classes(source, files.merged))
    repeats = count_repeats(
        files.merged, training, ungraded_answers(chain(tables, classes), files.merged, found.graded)
    )
    return Course(files.merged, Grades(training, held_out), +left_out, repeats)


def _require(count: int, fact: str) -> None:
    if count < _FEWEST_GRADES:
        raise GraderError(f"{fact}, and training needs at least {_FEWEST_GRADES}. Grade some more.")


class _QuestionFiles:
    """Reads graded files so that their question ids become those of the `merged` bank."""

    def __init__(self, sources: Sequence[QuestionSource], columns: ReadOptions) -> None:
        self._columns = columns
        self._folders = [_folder(source) for source in sources]
        self._banks = [s if isinstance(s, Mapping) else read_questions(Path(s)) for s in sources]
        self.merged, self._new_ids = merge_banks(self._banks)
        self._all_ids = {key: new for ids in self._new_ids for key, new in ids.items()}
        self._ambiguous = [
            key for ids in self._new_ids for key, new in ids.items() if self._all_ids[key] != new
        ]

    def tables(self, source: Source, position: int | None) -> list[pa.Table]:
        if not self._ambiguous:
            everything = {key: question for bank in self._banks for key, question in bank.items()}
            return [self._read(source, everything, self._all_ids)]
        # The store knows each grade's question by its text. Another file has only the id.
        indices = range(len(self._banks)) if _is_store(source) else [self._own_file(source, position)]
        return [self._read(source, self._banks[index], self._new_ids[index]) for index in indices]

    def _own_file(self, source: Source, position: int | None) -> int:
        beside = [index for index, folder in enumerate(self._folders) if folder and folder == _folder(source)]
        if len(beside) == 1:
            return beside[0]
        if position is None:
            raise GraderError(
                f"The question files have different questions with the id {quote_name(self._ambiguous[0])}, "
                f"and it is not clear which {name_of(source)} answers. Put each file in a folder with its "
                "own question file, or give one --questions for each graded file, in the same order."
            )
        return position

    def _read(self, source: Source, bank: QuestionBank, new_ids: Mapping[str, str]) -> pa.Table:
        table = (
            read_standing(Path(source), bank)
            if _is_store(source)
            else answers_in(source, bank, self._columns)
        )
        return _with_ids(table, new_ids)


def _with_ids(table: pa.Table, new_ids: Mapping[str, str]) -> pa.Table:
    ids = pa.array([new_ids.get(key) for key in table["question_id"].to_pylist()], pa.string())
    return table.set_column(table.column_names.index("question_id"), "question_id", ids)


def _whole_classes(source: Source, questions: QuestionBank) -> Iterator[pa.Table]:
    """The exports behind a sample or the store, which alone would not show how often answers repeat."""
    if not isinstance(source, Path | str):
        return
    views = recorded_views(Path(source).parent) if _is_store(source) else [Path(source)]
    records = {view: parse_provenance(read_record(view)) for view in views}
    exports = {record.source.follow(view): record for view, record in records.items() if record}
    for export, record in exports.items():
        _, (ours, theirs) = merge_banks([questions, record.bank])
        ids = {merged: key for key, merged in ours.items()}
        new_ids = {key: ids[merged] for key, merged in theirs.items() if merged in ids}
        with suppress(GraderError):  # An export that has gone only makes the forecast more cautious.
            if new_ids and file_hash(export) == record.source_sha256:
                yield _with_ids(answers_in(export, record.bank, record.options), new_ids)


def _is_store(source: Source) -> bool:
    return isinstance(source, Path | str) and Path(source).suffix.lower() == ".sqlite"


def _folder(source: object) -> Path | None:
    return Path(source).absolute().parent.resolve() if isinstance(source, Path | str) else None
