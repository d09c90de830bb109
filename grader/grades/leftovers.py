"""Notices work in a scored file that the store does not take in, and keeps a copy of the file."""

import math
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.files import drafting, file_hash
from grader.grades.alignment import loosely
from grader.grades.provenance import STATUSES
from grader.grades.rows import trimmed
from grader.grades.views import ADDED_COLUMNS, View
from grader.outcomes import Basis, Reason, Status
from grader.questions.bank import QuestionBank
from grader.records import COPY_MARK
from grader.responses.columns import QUESTION_TEXT
from grader.tables.sheet import as_text, flags, is_filled
from grader.tables.workbook import ANSWERS_SHEET, outline
from grader.text import parse_number


def sheet_digests(path: Path) -> dict[str, str]:
    """For `Provenance.sheets`."""
    return outline(path, [ANSWERS_SHEET]).sheets if path.suffix.lower() == ".xlsx" else {}


def has_leftovers(view: View, questions: QuestionBank) -> bool:
    """Whether the view holds anything of a person's besides grades and comments. In doubt, it does."""
    if view.written is None or view.added_columns or (view.matches < 0).any():
        return True
    has_title = len(view.table) and view.cells.row_numbers[0] > 2
    if has_title or (view.cells.is_workbook and _has_more_than_cells(view)):
        return True
    for name in view.table.column_names:
        if name not in ADDED_COLUMNS and not view.table[name].equals(view.rows[name]):
            cells, original = (loosely(as_text(table[name])) for table in (view.table, view.rows))
            differ = is_filled(cells) & flags(pc.not_equal(cells, original))
            pairs = zip(cells.filter(differ).to_pylist(), original.filter(differ).to_pylist(), strict=True)
            if not all(_is_rounded(*pair) for pair in pairs):
                return True
    return _has_typed_results(view, questions)


def _is_rounded(cell: str, original: str) -> bool:
    """A spreadsheet keeps 15 digits."""
    first, second = parse_number(cell), parse_number(original)
    return first is not None and second is not None and math.isclose(first, second, rel_tol=1e-14)


def _has_more_than_cells(view: View) -> bool:
    assert view.provenance
    found = outline(view.path, [ANSWERS_SHEET])
    return found.has_notes or not found.sheets.items() <= view.provenance.sheets.items()


def _has_typed_results(view: View, questions: QuestionBank) -> bool:
    """Whether someone typed in the columns that scoring fills. A grade typed in `score` too is no loss."""
    assert view.written is not None
    scores, statuses, written = view.numbers("score"), view.statuses, view.written
    graded = ~np.isnan(view.grades)
    # In a window that stayed open during a run, rows that people have settled since are as they were.
    from_before = (written["basis"] >= Basis.STORE) & (statuses >= 0) & (statuses != written["status"])
    expected = {
        "score": np.isclose(scores, written["score"], 1e-6, 1e-5) | (scores == view.grades) | from_before,
        "status": (statuses == written["status"])
        | from_before
        | (graded & (statuses == STATUSES.index(Status.HUMAN).as_py())),
        "reason": flags(pc.is_in(trimmed(view.table, "reason"), pa.array(list(Reason), pa.string()))),
        "confidence": ~np.isnan(view.numbers("confidence")),
        "similarity": ~np.isnan(view.numbers("similarity")),
        "reference_id": ~flags(pc.match_substring(trimmed(view.table, "reference_id"), " "))
        & (is_filled(trimmed(view.table, "similarity")) | (not view.has("similarity"))),
        QUESTION_TEXT: flags(
            pc.is_in(
                loosely(trimmed(view.table, QUESTION_TEXT)),
                loosely(pa.array([question.question for question in questions.values()], pa.string())),
            )
        ),
    }
    return any((is_filled(trimmed(view.table, name)) & ~usual).any() for name, usual in expected.items())


def keep_copy(path: Path) -> Path:
    """The caller holds the file's lock."""
    copy = path.with_name(f"{path.name}{COPY_MARK}{file_hash(path)[:8]}{path.suffix}")
    with drafting(copy) as draft:
        shutil.copy(path, draft)
    return copy
