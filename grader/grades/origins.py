"""Finding the view that a file without a record is a copy of."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grader.errors import GraderError
from grader.grades.alignment import UNMATCHED
from grader.grades.entries import questions_shown, same
from grader.grades.intake import provenance_of
from grader.grades.migration import recorded_bank
from grader.grades.rows import trimmed
from grader.grades.views import Cells, Source, View, read_roster
from grader.questions.bank import QuestionBank
from grader.records import records_in


class Origin(NamedTuple):
    """`view` is the copy, set beside the input of the original at `path`."""

    path: Path
    record: dict[str, Any]
    view: View
    questions: QuestionBank


def find_origin(cells: Cells, folder: Path, questions: QuestionBank | None = None) -> Origin | None:
    """The view in the folder that has most of the copy's rows, and then most of its suggestions.

    With `questions`, only a view of those questions will do.
    """
    ranked = [(_likeness(origin.view), origin) for origin in _candidates(cells, folder)]
    ranked = [(rank, origin) for rank, origin in ranked if rank[0] or _is_earlier_version(origin)]
    if questions:
        ranked = [(rank, origin) for rank, origin in ranked if _asks(origin) == _asks(origin, questions)]
    if not ranked:
        return None
    best, origin = max(ranked, key=lambda entry: entry[0])
    if rival := next((o for rank, o in ranked if rank == best and _asks(o) != _asks(origin)), None):
        raise GraderError(
            f"{cells.path} could be a copy of {origin.path} or of {rival.path}, whose questions differ. "
            "Name its questions with --questions."
        )
    return origin


def _candidates(cells: Cells, folder: Path) -> Iterator[Origin]:
    for path, record in records_in(folder).items():
        provenance = provenance_of(record)
        if provenance and (bank := provenance.bank or recorded_bank(path, record, None)):
            source = Source(provenance.source.follow(path), provenance.options)
            with suppress(GraderError):  # A fault in the copy's own cells is raised when it is taken in.
                view = View(cells, provenance, read_roster([source], provenance.source_sha256, [bank]))
                yield Origin(path, record, view, questions_shown(view, bank))


def _likeness(view: View) -> tuple[int, int]:
    found = view.matches != UNMATCHED
    if view.written is None:
        return int(found.sum()), 0
    scores = view.numbers("score")
    suggested = ~np.isnan(scores) & same(scores, view.written["score"])
    return int((found | (view.written["status"] >= 0)).sum()), int(suggested.sum())


def _is_earlier_version(origin: Origin) -> bool:
    """Whether the copy fits questions that the view once had, as last week's does under this week's name."""
    provenance = origin.view.provenance
    return bool(provenance and provenance.questions) and _asks(origin) != _asks(
        origin, provenance.bank if provenance else None
    )


def _asks(origin: Origin, questions: QuestionBank | None = None) -> set[str]:
    bank, ids = questions or origin.questions, trimmed(origin.view.rows, "question_id").unique().to_pylist()
    return {bank[key].content_key for key in ids if key in bank}
