"""What a person changed in a view, as decisions for the store.

A scored row carries the grade that it was written with, in `status` and `score`. So even an older copy
shows what was typed into it, and nothing else of it counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats
from grader.grades.alignment import AMBIGUOUS, loosely
from grader.grades.recording import blank_decisions
from grader.grades.rows import trimmed
from grader.grades.standing import latest_comment, revises, text_comments
from grader.grades.store import Decision, Entry, GradeStore, stands
from grader.grades.views import View
from grader.outcomes import Basis, Reason, Status
from grader.questions.bank import Question, QuestionBank
from grader.responses.human_scores import on_scale
from grader.responses.labelled import SAMPLED
from grader.tables.sheet import flags
from grader.text import collapse_spaces

_HUMAN = list(Status).index(Status.HUMAN)
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Circumstances:
    """What is known of a view beyond its cells."""

    then: QuestionBank
    """The questions that it was written with."""
    now: QuestionBank
    who: str
    origin: str
    revision: int | None
    """That of the store when it was written. None for a file that this store did not give its grades."""
    older: bool
    """Whether the file is an older copy, by its content or its date."""
    overrules_input: bool = False
    """Whether a `human` row that differs from the input's grade is known to hold a person's correction."""


class Edit(NamedTuple):
    decision: Decision
    question: Question


class Edits(NamedTuple):
    edits: list[Edit]
    unplaced: list[int]
    """The numbers of the rows with an entry that could belong to several answers, or to none."""
    fresh_copy: bool
    """Whether the file has lost every one of the grades that were taken from it. They were not withdrawn."""


class _Row(NamedTuple):
    grade: float | None
    shown: float | None
    """The grade that the row claims to have been written with."""
    written: float | None
    """The grade that the record says it was last written with."""
    in_conflict: bool
    feedback: str
    usual_feedback: frozenset[str]
    sampled: str


def find_edits(view: View, store: GradeStore, facts: Circumstances) -> Edits:
    if not len(view.table):
        return Edits([], [], False)
    ids = trimmed(view.rows, "question_id")
    grades, under_new_scale = _on_either_scale(view, ids, facts)
    shown, written, untouched = _grades_as_written(view, grades, facts)
    feedback = trimmed(view.table, "feedback")
    usual = _usual_feedback(view, ids, facts)
    noted = np.array(
        [collapse_spaces(a) not in b for a, b in zip(loosely(feedback).to_pylist(), usual, strict=True)]
    )
    entered = ~untouched | noted
    # A row that the input no longer has is stored as it stands, unless it is known to have been retyped.
    as_written = view.names_its_rows if view.written is None else view.written["status"] >= 0
    placed = (view.matches >= 0) | ((view.matches != AMBIGUOUS) & as_written)
    changed = ~_same(grades, shown) | noted

    own = _graded_here(store, facts)
    keys = np.array([key for key, _ in own], np.int64)
    commented = store.query("SELECT DISTINCT text_key FROM decisions WHERE comment != ''")
    # Rows with no entry matter only where this file, or a comment, has left something to take back.
    wanted = np.flatnonzero(placed & (entered | bool(len(keys) or commented)))
    older = facts.older or _is_another_version(view, shown, written)
    reader = _Reader(view, store, facts, older, own)
    columns = (
        *(_optional(values) for values in (grades, shown, written)),
        _in_conflict(view).tolist(),
        feedback.to_pylist(),
        usual,
        trimmed(view.table, SAMPLED).to_pylist(),
    )
    banks = [facts.now if new else facts.then for new in under_new_scale.tolist()]
    edits: list[Edit] = []
    for start in range(0, len(wanted), _ROWS_AT_ONCE):
        part = wanted[start : start + _ROWS_AT_ONCE].tolist()
        questions = [
            _question(banks[at], key) for at, key in zip(part, ids.take(part).to_pylist(), strict=True)
        ]
        rows = [_Row(*(column[at] for column in columns)) for at in part]
        edits += reader.edits(blank_decisions(view.rows.take(part)), questions, rows)
    if fresh_copy := _has_lost_all(edits, own):
        edits = [edit for edit in edits if edit.decision.score is not None or edit.decision.saw is None]
    return Edits(edits, view.cells.row_numbers[~placed & changed].tolist(), fresh_copy)


class _Reader:
    """Sets rows against their histories."""

    def __init__(
        self, view: View, store: GradeStore, facts: Circumstances, older: bool, own: set[tuple[int, int]]
    ) -> None:
        self.view, self.store, self.facts, self.older = view, store, facts, older
        self.own = {number for _, number in own}
        self.revision = store.revision
        self.stored = {number: one.question for number, one in store.stored_questions().items()}
        self.today = {id(bank): store.find_questions(bank) for bank in (facts.then, facts.now)}
        self.has_grades, self.has_feedback = view.has("human_score"), view.has("feedback")
        self.withdrawn_texts: set[tuple[str, int]] = set()

    def edits(self, blanks: list[Decision], questions: list[Question], rows: list[_Row]) -> Iterator[Edit]:
        histories = self.store.histories((blank.row_key for blank in blanks), self.revision)
        texts, then = [blank.text_key for blank in blanks], self.today[id(self.facts.then)]
        as_written = self.revision if self.facts.revision is None else self.facts.revision
        shared = text_comments(self.store, then, texts, as_written)
        for blank, question, row in zip(blanks, questions, rows, strict=True):
            past = [e for e in histories.get(blank.row_key, ()) if revises(question, self.stored[e.question])]
            entries = [entry for entry in past if self._is_under(entry.question, question)]
            comment = self._comment(row, entries, past, shared.get((question.id, blank.text_key)), as_written)
            decision = self._grade(blank, question, row, entries, past) if self.has_grades else None
            if decision or comment is not None:
                decision = decision or blank._replace(input_score=None)
                yield Edit(decision._replace(comment=comment, sampled=row.sampled), question)

    def _is_under(self, stored: int, question: Question) -> bool:
        bank = self.facts.then if self.facts.then.get(question.id) is question else self.facts.now
        known = question.id in bank
        return self.today[id(bank)].get(stored) == question.id if known else self.stored[stored] == question

    def _grade(
        self, blank: Decision, question: Question, row: _Row, entries: list[Entry], past: list[Entry]
    ) -> Decision | None:
        """`entries` are the row's decisions under this question, and `past` under any form of it."""
        grade, saw, facts = row.grade, row.shown, self.facts
        standing = [entry for entry in entries if entry.stands]
        # A file that has not been written again since still claims the grade that it started with.
        own = [e for e in entries if e.id in self.own]
        if own and not self.older:
            saw = own[-1].score
        elif grade == saw:
            known = any(entry.score == grade for entry in past)
            if grade is None or known or (blank.input_score is not None and not facts.overrules_input):
                return None
            saw = row.written  # It was typed over `score` too, or comes from a store that is not here.
        if grade == saw:
            return None
        behind = self.older or facts.revision is None or {e.score for e in standing} != {saw} - {None}
        if row.in_conflict and len({entry.score for entry in standing}) > 1:
            behind = self.older
        fills_a_gap = bool(own) and grade is not None and not standing
        taken_before = any(e.score == grade and (e.saw == saw or e.id in self.own) for e in past)
        if taken_before and behind and (self.older or not own) and not fills_a_gap:
            return None
        if row.in_conflict and grade is not None:
            seen = [e for e in standing if facts.revision is None or e.id <= facts.revision or e in own]
        elif own and own[-1].saw is None and not self.older:
            seen = [entry for entry in standing if entry in own]
        else:
            seen = [entry for entry in standing if entry.score == saw]
        replaces = [entry.id for entry in seen]
        if grade is None:
            replaces += self._anonymous_repeats(blank, question, saw)
            return blank._replace(saw=saw, input_score=None, replaces=replaces) if replaces else None
        agreed = [e for e in standing if e.score == grade and (e.origin, e.who) == (facts.origin, facts.who)]
        if (agreed and not replaces) or (grade == blank.input_score and not standing):
            return None
        return blank._replace(score=grade, saw=saw, replaces=replaces)

    def _anonymous_repeats(self, blank: Decision, question: Question, score: float | None) -> list[int]:
        """Rows without ids share a grade, so clearing any of them withdraws it."""
        if blank.response_id or blank.student_id or (question.id, blank.text_key) in self.withdrawn_texts:
            return []
        self.withdrawn_texts.add((question.id, blank.text_key))
        found = self.store.query(
            f"""SELECT id, question FROM decisions
            WHERE text_key = ? AND score = ? AND student_id = '' AND response_id = '' AND {stands()}""",
            *(blank.text_key, score),
        )
        return [number for number, stored in found if self._is_under(stored, question)]

    def _comment(
        self, row: _Row, entries: list[Entry], past: list[Entry], shared: str | None, as_written: int
    ) -> str | None:
        if not self.has_feedback:
            return None
        here = (self.facts.origin, self.facts.who)
        shown = latest_comment(e for e in entries if e.id <= as_written or (e.origin, e.who) == here)
        shown = shared if shown is None else shown
        if shown is None and not row.feedback and "" in row.usual_feedback:
            return None
        cell, *others = _comparable(
            [row.feedback, *(text or "" for text in (shown, *(e.comment for e in past)))]
        )
        unsure = self.older or self.facts.revision is None
        if unsure and (not cell or cell in others or cell in row.usual_feedback):
            return None
        unchanged = cell in row.usual_feedback if shown is None else cell == others[0]
        return None if unchanged else row.feedback


def _comparable(texts: Sequence[str]) -> list[str]:
    return [collapse_spaces(text) for text in loosely(pa.array(texts, pa.string())).to_pylist()]


def _question(bank: QuestionBank, key: str) -> Question:
    """A grade for an unknown question is kept under its id, with no scale."""
    return bank.get(key) or Question(key, "", ())


def _optional(values: Floats) -> list[float | None]:
    return pa.array(values, mask=np.isnan(values)).to_pylist()


def _same(first: Floats, second: Floats) -> Flags:
    return np.isclose(first, second, 1e-6, 1e-5, equal_nan=True)


def _snap(scores: Floats, ids: pa.Array, bank: QuestionBank) -> Floats:
    """The scores as exact levels, and NaN where one is off its question's scale."""
    names, snapped = ids.dictionary_encode(), scores.copy()
    given = np.flatnonzero(~np.isnan(scores))
    pairs, inverse = np.unique(names.indices.to_numpy()[given] + 1j * scores[given], return_inverse=True)
    levels = []
    for pair in pairs:
        question = bank.get(names.dictionary[int(pair.real)].as_py())
        scale = question.scores if question and question.scores else (pair.imag,)
        levels.append(next((level for level in scale if np.isclose(level, pair.imag, 1e-6, 1e-5)), np.nan))
    snapped[given] = np.array(levels)[inverse]
    return snapped


def _on_either_scale(view: View, ids: pa.Array, facts: Circumstances) -> tuple[Floats, Flags]:
    """The typed grades, and which of them can only have been meant for the question as it is now."""
    grades = _snap(view.grades, ids, facts.then)
    unknown_then = ~flags(pc.is_in(ids, pa.array(list(facts.then), pa.string())))
    newer = ~np.isnan(view.grades) & (np.isnan(grades) | unknown_then)
    bank = {**facts.then, **facts.now}
    return np.where(
        newer, on_scale(np.where(newer, view.grades, np.nan), ids, bank, view.place), grades
    ), newer


def _grades_as_written(view: View, grades: Floats, facts: Circumstances) -> tuple[Floats, Floats, Flags]:
    """The grade that each row claims to have had, the one in the record, and the rows with nothing new."""
    ids, listed = trimmed(view.rows, "question_id"), view.written
    written = np.full(len(grades), np.nan)
    if listed is not None:
        written = _snap(
            np.where(listed["status"] == _HUMAN, listed["score"], np.nan).astype(float), ids, facts.then
        )
    claimed = _snap(view.numbers("score"), ids, facts.then)
    claimed = np.where(np.isnan(claimed), np.where(np.isnan(written), grades, written), claimed)
    shown = np.select([view.statuses == _HUMAN, view.statuses < 0], [claimed, written], np.nan)
    untouched = _same(grades, shown) & np.isnan(grades)
    if listed is not None:
        kept = _same(grades, written) & _same(grades, shown)
        untouched |= kept & ((listed["basis"] == Basis.INPUT) | (facts.revision is not None))
        # The input's own grades never enter the store, even after the input has lost them.
        shown[kept & (listed["basis"] == Basis.INPUT)] = grades[kept & (listed["basis"] == Basis.INPUT)] = (
            np.nan
        )
    if not view.has("human_score"):
        untouched[:], shown[:] = True, np.nan
    return shown, written if facts.revision is not None else np.full(len(grades), np.nan), untouched


def _is_another_version(view: View, shown: Floats, written: Floats) -> bool:
    """Whether some row has other values than the record, which a person did not type."""
    if (listed := view.written) is None:
        return False
    known = (listed["status"] >= 0) & (view.statuses >= 0)
    human = listed["status"] == _HUMAN
    other_status = (view.statuses != listed["status"]) & (human | (view.statuses == _HUMAN))
    other_grade = human & (listed["basis"] == Basis.STORE) & ~_same(shown, written) & ~np.isnan(written)
    waits = (listed["basis"] == Basis.CONFLICT) | (listed["basis"] == Basis.REPEAT)
    reasons = (Reason.CONFLICT, Reason.QUESTION_CHANGED, Reason.DISPUTED, "")
    other_reason = waits & ~flags(pc.is_in(trimmed(view.table, "reason"), pa.array(reasons, pa.string())))
    return bool((known & (other_status | other_grade | other_reason)).any())


def _in_conflict(view: View) -> Flags:
    if view.has("reason") or view.written is None:
        return flags(pc.equal(pc.utf8_lower(trimmed(view.table, "reason")), Reason.CONFLICT.value))
    return view.written["basis"] == Basis.CONFLICT


def _usual_feedback(view: View, ids: pa.Array, facts: Circumstances) -> list[frozenset[str]]:
    """For each row, the texts in `feedback` that would be no comment of a person's."""
    references = trimmed(view.table, "reference_id")
    pairs = pc.binary_join_element_wise(ids, references, "\0").dictionary_encode()
    usual = []
    for key, _, name in (pair.rpartition("\0") for pair in pairs.dictionary.to_pylist()):
        known = [r for bank in (facts.then, facts.now) if key in bank for r in bank[key].references]
        own = (
            [
                reference.feedback
                for reference in known
                if loosely(pa.array([reference.id])) == loosely(pa.array([name]))
            ]
            if name
            else []
        )
        anything = [reference.feedback for reference in known] if not view.has("reference_id") else []
        usual.append(frozenset(_comparable(own if own and view.has("feedback") else ["", *anything])))
    return [usual[index] for index in pairs.indices.to_pylist()]


def _graded_here(store: GradeStore, facts: Circumstances) -> set[tuple[int, int]]:
    """The row keys and ids of the grades and withdrawals from this file since it was last written."""
    return set(
        store.query(
            """SELECT row_key, id FROM decisions
            WHERE id > ? AND origin = ? AND who = ? AND (score IS NOT NULL OR saw IS NOT NULL)""",
            *(facts.revision or 0, facts.origin, facts.who),
        )
    )


def _has_lost_all(edits: list[Edit], own: set[tuple[int, int]]) -> bool:
    """A file with none of its three or more grades left is a fresh copy, or another person's."""
    numbers = {number for _, number in own}
    lost = [e for e in edits if e.decision.score is None and numbers.intersection(e.decision.replaces)]
    return len({key for key, _ in own}) == len(lost) > 2
