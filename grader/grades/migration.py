"""Views that release 0.1.0 wrote, whose records have no `view` entry and name their questions by a hash."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from grader.arrays import Ints, rows_by_value
from grader.errors import GraderError
from grader.grades.edits import Edit
from grader.grades.provenance import Link, Provenance
from grader.grades.recording import blank_decisions
from grader.grades.rows import trimmed
from grader.grades.views import View
from grader.questions.bank import Question, QuestionBank, Reference, bank_fingerprint
from grader.questions.question_file import read_questions
from grader.responses.columns import ReadOptions
from grader.tables.sheet import as_text

_WHY, _OUTRANKED = "unmatched_because", "input has another grade"


def old_provenance(record: dict[str, Any]) -> Provenance | None:
    """As much as an old record of a scored file tells. It has no `questions`."""
    try:
        summary, made_by = record["summary"], record["made_by"]
        folder = Path(summary["output"]).parent

        def link(typed: str, absolute: str) -> Link:
            """The summary has the paths as they were typed, so those that are relative share a start."""
            comparable = absolute if folder.is_absolute() else typed
            related = Path(comparable).is_absolute() == folder.is_absolute()
            return Link(os.path.relpath(comparable, folder) if related else absolute, absolute)

        return Provenance(
            source=link(summary["input"], os.path.abspath(summary["input"])),  # noqa: PTH100
            source_sha256=made_by["input_sha256"],
            options=msgspec.convert(made_by["options"], ReadOptions),
            questions=[],
            question_file=record["question_file"] and link(summary["questions"], record["question_file"]),
            model=None if made_by["model"] == "starter" else link(made_by["model"], record["model_folder"]),
            columns=record["columns"],
        )
    except (KeyError, TypeError, ValueError):
        return None


def recorded_bank(path: Path, record: dict[str, Any], now: QuestionBank | None) -> QuestionBank | None:
    """The questions of an old scored file, if they are still to be had unchanged."""
    banks = [now] if now else []
    if (provenance := old_provenance(record)) and provenance.question_file:
        with suppress(GraderError):
            banks.append(read_questions(provenance.question_file.follow(path)))
    wanted = record.get("made_by", {}).get("questions_fingerprint")
    return next((bank for bank in banks if bank_fingerprint(bank) == wanted), None)


def likely_bank(view: View, now: QuestionBank, fingerprints: Sequence[str] | None) -> QuestionBank:
    """Today's questions, with a stand-in for each that may have changed, so that its grades wait.

    A sample's list has the `fingerprints` of its questions. A scored file's question counts as unchanged if
    most of its answers are still in the input, and its scores fit the scale and reach the top.
    """
    ids = trimmed(view.rows, "question_id").dictionary_encode()
    scores, bank = np.stack([view.grades, view.numbers("score")]), dict(now)
    for index, rows in rows_by_value(ids.indices.to_numpy()):
        if question := now.get(ids.dictionary[index].as_py()):
            given = {score for score in scores[:, rows].ravel().tolist() if score == score}
            if fingerprints is None:
                fits = given <= set(question.scores) and question.scores[-1] in given
                unchanged = fits and (view.matches[rows] >= 0).mean() > 0.5
            else:
                unchanged = question.fingerprint in fingerprints
            bank[question.id] = question = replace(question, references=_as_shown(view, rows))
            if not unchanged:
                text = f"{question.question} (as it stood before the upgrade)"
                bank[question.id] = replace(question, question=text, scores=tuple(sorted(given)))
    return bank


def _as_shown(view: View, rows: Ints) -> tuple[Reference, ...]:
    """The references that these rows matched, each with the feedback that most of them show."""
    cells = (trimmed(view.table, name).take(rows).to_pylist() for name in ("reference_id", "feedback"))
    rarest_first = reversed(Counter(zip(*cells, strict=True)).most_common())
    return tuple(
        Reference(key, 0, "", text) for key, text in dict(pair for pair, _ in rarest_first).items() if key
    )


def unmatched_edits(view: View, then: QuestionBank) -> list[Edit]:
    """The grades in a `.unmatched-grades.csv`. One that gave way to the input's is kept as withdrawn."""
    ids, causes = trimmed(view.rows, "question_id").to_pylist(), as_text(view.cells.table[_WHY]).to_pylist()
    rows = zip(blank_decisions(view.rows, then), ids, view.grades.tolist(), causes, strict=True)
    edits = []
    for blank, key, grade, cause in rows:
        question = then.get(key) or Question(key, "", ())
        if grade == grade:
            decided = blank._replace(saw=grade) if cause == _OUTRANKED else blank._replace(score=grade)
            fitting = grade in question.scores or not question.scores
            edits.append(Edit(decided, question if fitting else replace(question, scores=(grade,))))
    return edits
