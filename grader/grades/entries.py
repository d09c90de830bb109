"""What the cells of a view say about grades and comments, before the store is asked.

A scored row carries the grade that it was written with, in `status` and `score`. So even an older copy
shows what was typed into it.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, rows_by_value
from grader.grades.alignment import AMBIGUOUS, loosely
from grader.grades.rows import trimmed
from grader.grades.views import View
from grader.outcomes import Basis, Reason, Status
from grader.questions.bank import QuestionBank
from grader.responses.human_scores import on_scale
from grader.tables.sheet import flags
from grader.text import collapse_spaces

_HUMAN = list(Status).index(Status.HUMAN)
_PEOPLES_REASONS = pa.array([Reason.CONFLICT, Reason.QUESTION_CHANGED, Reason.DISPUTED, ""], pa.string())


@dataclass(frozen=True)
class Entries:
    """A value for each row of a view. A grade is NaN where there is none."""

    grades: Floats
    """As typed. An input's own grade counts as none."""
    shown: Floats
    """The grade that the row claims to have been written with."""
    written: Floats
    """The stored grade that it was last written with, by the record."""
    for_new_scale: Flags
    """The grade is not on the scale that the view was written with, but on today's."""
    in_conflict: Flags
    feedback: pa.Array
    commented: Flags
    """Whether `feedback` is anything but that of the matched reference."""
    placed: Flags
    """Whether it is known whose answer the row is."""
    another_version: bool
    """Whether some row was written with other values than the record has."""

    @property
    def changed(self) -> Flags:
        return ~same(self.grades, self.shown) | self.commented


def read_entries(view: View, then: QuestionBank, now: QuestionBank, *, from_this_store: bool) -> Entries:
    ids, listed = trimmed(view.rows, "question_id"), view.written
    grades = _snap(view.grades, ids, then)
    known = flags(pc.is_in(ids, pa.array(list(then), pa.string())))
    for_new_scale = ~np.isnan(view.grades) & (np.isnan(grades) | ~known)
    newer = on_scale(np.where(for_new_scale, view.grades, np.nan), ids, {**then, **now}, view.place)
    grades = np.where(for_new_scale, newer, grades)

    written = np.full(len(grades), np.nan)
    if listed is not None:
        written = _snap(
            np.where(listed["status"] == _HUMAN, listed["score"], np.nan).astype(float), ids, then
        )
    claimed = _snap(view.numbers("score"), ids, then)
    claimed = np.select([~np.isnan(claimed), ~np.isnan(written)], [claimed, written], grades)
    shown = np.select(
        [view.statuses == _HUMAN, (view.statuses < 0) & from_this_store], [claimed, written], np.nan
    )
    another_version = (
        from_this_store and listed is not None and _is_another_version(view, listed, shown, written)
    )
    if listed is not None:
        inputs_own = (listed["basis"] == Basis.INPUT) & same(grades, written)
        grades, shown = np.where(inputs_own, np.nan, [grades, shown])
    if not view.has("human_score"):
        shown[:] = np.nan

    feedback, usual = trimmed(view.table, "feedback"), _usual_feedback(view, ids, then, now)
    in_conflict = flags(pc.equal(pc.utf8_lower(trimmed(view.table, "reason")), Reason.CONFLICT.value))
    if from_this_store and listed is not None and not view.has("reason"):
        in_conflict = listed["basis"] == Basis.CONFLICT
    is_earlier = bool(view.provenance and view.provenance.questions and view.provenance.bank != then)
    # A row that the input no longer has is stored as it stands, unless it is known to have been retyped.
    intact = listed["status"] >= 0 if listed is not None and not is_earlier else view.names_its_rows
    return Entries(
        grades=grades,
        shown=shown,
        written=written if from_this_store else np.full(len(grades), np.nan),
        for_new_scale=for_new_scale,
        in_conflict=in_conflict,
        feedback=feedback,
        commented=np.array(
            [cell not in texts for cell, texts in zip(comparable(feedback), usual, strict=True)]
        ),
        placed=(view.matches >= 0) | ((view.matches != AMBIGUOUS) & intact),
        another_version=another_version,
    )


def questions_shown(view: View, then: QuestionBank) -> QuestionBank:
    """`then`, with the earlier form of each question whose scores here date from before it changed."""
    if not (view.provenance and view.provenance.earlier_questions) or (listed := view.written) is None:
        return then
    earlier = {question.id: question.as_question() for question in view.provenance.earlier_questions}
    ids, scores, bank = (
        trimmed(view.rows, "question_id").dictionary_encode(),
        view.numbers("score"),
        dict(then),
    )
    differs = (
        (listed["status"] >= 0) & ~np.isnan(scores) & ~same(scores, listed["score"]) & (scores != view.grades)
    )
    for index, rows in rows_by_value(ids.indices.to_numpy()):
        old = earlier.get(ids.dictionary[index].as_py())
        from_before = differs[rows].any() or (listed["status"][rows] < 0).mean() > 0.5
        if old and from_before and (np.isin(scores[rows], old.scores) | np.isnan(scores[rows])).all():
            bank[old.id] = old
    return bank


def same(first: Floats, second: Floats) -> Flags:
    """Equal, but for what single precision loses."""
    return np.isclose(first, second, 1e-6, 1e-5, equal_nan=True)


def comparable(texts: pa.Array | list[str]) -> list[str]:
    """Comments without what saving can change."""
    distinct = pa.array(texts, pa.string()).dictionary_encode()
    cleaned = [collapse_spaces(text) for text in loosely(distinct.dictionary).to_pylist()]
    return [cleaned[index] for index in distinct.indices.to_pylist()]


def _snap(scores: Floats, ids: pa.Array, bank: QuestionBank) -> Floats:
    """The scores as exact levels, and NaN where one is off its question's scale."""
    names, snapped = ids.dictionary_encode(), scores.copy()
    for index, rows in rows_by_value(names.indices.to_numpy()):
        if (question := bank.get(names.dictionary[index].as_py())) and question.scores:
            scale = np.array(question.scores)
            nearest = scale[np.searchsorted((scale[1:] + scale[:-1]) / 2, scores[rows])]
            snapped[rows] = np.where(same(nearest, scores[rows]), nearest, np.nan)
    return snapped


def _is_another_version(view: View, listed: np.ndarray, shown: Floats, written: Floats) -> bool:
    other_status = (view.statuses == _HUMAN) != (listed["status"] == _HUMAN)
    other_grade = (listed["basis"] == Basis.STORE) & ~np.isnan(written) & ~same(shown, written)
    by_people = np.isin(listed["basis"], (Basis.CONFLICT, Basis.REPEAT))
    other_reason = by_people & ~flags(pc.is_in(trimmed(view.table, "reason"), _PEOPLES_REASONS))
    comparable_rows = (listed["status"] >= 0) & (view.statuses >= 0)
    return bool((comparable_rows & (other_status | other_grade | other_reason)).any())


def _usual_feedback(view: View, ids: pa.Array, *banks: QuestionBank) -> list[frozenset[str]]:
    if not view.has("feedback"):
        return [frozenset([""])] * len(ids)
    pairs = pc.binary_join_element_wise(ids, trimmed(view.table, "reference_id"), "\0").dictionary_encode()
    usual, earlier = [], view.provenance.earlier_feedback if view.provenance else []
    for key, _, matched in (pair.rpartition("\0") for pair in pairs.dictionary.to_pylist()):
        references = [reference for bank in banks if key in bank for reference in bank[key].references]
        if view.has("reference_id"):
            name, *names = comparable([matched, *(reference.id for reference in references)])
            texts = [r.feedback for r, own in zip(references, names, strict=True) if own == name] or [""]
        else:
            texts = ["", *(reference.feedback for reference in references)]
        usual.append(frozenset(comparable([*texts, *(earlier if matched or len(texts) > 1 else [])])))
    return [usual[index] for index in pairs.indices.to_pylist()]
