"""What a person changed in a view, as decisions for the store. Nothing else in the view counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grader.arrays import Ints
from grader.grades.entries import Entries, comparable, read_entries, same
from grader.grades.recording import blank_decisions
from grader.grades.rows import trimmed
from grader.grades.standing import latest_comment, revises, text_comments
from grader.grades.store import Decision, Entry, GradeStore, stands
from grader.grades.views import View
from grader.questions.bank import Question, QuestionBank
from grader.responses.labelled import SAMPLED

_ROWS_AT_ONCE = 10_000
MOST_CLEARED_AT_ONCE = 2
"""A file that was not written again since its grades were taken in cannot show that it ever had them. If it
lacks more of them than this, or has new grades and none of them, it is an older copy or another
person's."""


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
    """Whether a `human` row that differs from the input's or a sample's grade is known to be a correction."""


class Edit(NamedTuple):
    decision: Decision
    question: Question


class Edits(NamedTuple):
    parts: Iterable[list[Edit]]
    """They may be found only as they are asked for, so that a million need not be in memory at once."""
    unplaced: list[int]
    """The numbers of the rows with an entry that could belong to several answers, or to none."""
    older: bool
    """Whether the file was read as an older copy, which undoes nothing."""


class _Row(NamedTuple):
    """One row's `Entries`, with its history."""

    blank: Decision
    question: Question
    grade: float | None
    shown: float | None
    written: float | None
    in_conflict: bool
    history: list[Entry]
    """Its decisions under this question."""
    past: list[Entry]
    """Those under any form of the question."""


def find_edits(view: View, store: GradeStore, facts: Circumstances) -> Edits:
    if not len(view.table):
        return Edits([], [], False)
    entries = read_entries(view, facts.then, facts.now, from_this_store=facts.revision is not None)
    finder = _Finder(view, entries, store, facts, older=facts.older or entries.another_version)
    parts: Iterable[list[Edit]] = finder.all_edits()
    if finder.own:
        parts = list(parts)
        if _lacks_its_grades([edit.decision for part in parts for edit in part], finder.own):
            finder = _Finder(view, entries, store, facts, older=True)
            parts = finder.all_edits()
    return Edits(parts, view.cells.row_numbers[~entries.placed & entries.changed].tolist(), finder.older)


def _lacks_its_grades(decisions: list[Decision], own: dict[int, int]) -> bool:
    """See MOST_CLEARED_AT_ONCE."""
    lost = [one for one in decisions if one.score is None and own.keys() & one.replaces]
    touched = {own[number] for one in decisions for number in own.keys() & one.replaces}
    adds_grades = any(one.score is not None and not one.replaces for one in decisions)
    shares_none = adds_grades and len(touched) > 1 and touched == set(own.values())
    return len(lost) > MOST_CLEARED_AT_ONCE or bool(lost and shares_none)


class _Finder:
    """Sets a view's rows against their histories, as they were when this was made."""

    def __init__(
        self, view: View, entries: Entries, store: GradeStore, facts: Circumstances, *, older: bool
    ) -> None:
        self.view, self.entries, self.store, self.facts = view, entries, store, facts
        self.older, self.sampled = older, trimmed(view.table, SAMPLED)
        self.revision = store.revision
        self.as_written = self.revision if facts.revision is None else facts.revision
        self.stored = {number: one.question for number, one in store.stored_questions().items()}
        self.ids_then, self.ids_now = store.find_questions(facts.then), store.find_questions(facts.now)
        self.withdrawn_texts: set[tuple[str, int]] = set()
        self.own: dict[int, int] = dict(
            store.query(
                """SELECT id, row_key FROM decisions
                WHERE id > ? AND origin = ? AND who = ? AND (score IS NOT NULL OR saw IS NOT NULL)""",
                *(facts.revision or 0, facts.origin, facts.who),
            )
        )
        """The grades and withdrawals that came from this file since it was last written, with their rows."""

    def all_edits(self) -> Iterator[list[Edit]]:
        entries = self.entries
        # A row that looks untouched may still take back a comment, or a grade from an earlier save.
        may_take_back = self.own or self.store.query("SELECT 1 FROM decisions WHERE comment != '' LIMIT 1")
        edited = entries.changed | (~np.isnan(entries.grades) & ~same(entries.grades, entries.written))
        wanted = np.flatnonzero(entries.placed & (edited | bool(may_take_back)))
        parts = (wanted[start : start + _ROWS_AT_ONCE] for start in range(0, len(wanted), _ROWS_AT_ONCE))
        return filter(None, (list(self._edits(part)) for part in parts))

    def _edits(self, indices: Ints) -> Iterator[Edit]:
        # Taking from the whole table would join all its chunks each time.
        span = self.view.rows.slice(indices[0], indices[-1] + 1 - indices[0])
        entries, table = self.entries, span.take(indices - indices[0])
        blanks, ids = blank_decisions(table, self.facts.then), trimmed(table, "question_id").to_pylist()
        histories = self.store.histories((blank.row_key for blank in blanks), self.revision)
        shared = text_comments(
            self.store, self.ids_then, [blank.text_key for blank in blanks], self.as_written
        )
        sampled, feedback = (cells.take(indices).to_pylist() for cells in (self.sampled, entries.feedback))
        grades = (
            pa.array(v[indices], from_pandas=True).to_pylist()
            for v in (entries.grades, entries.shown, entries.written)
        )
        has_grades, has_feedback = self.view.has("human_score"), self.view.has("feedback")
        for at, blank, key, how, cell, grade, shown, written in zip(
            indices.tolist(), blanks, ids, sampled, feedback, *grades, strict=True
        ):
            # A grade for an unknown question is kept under its id, with no scale.
            bank = self.facts.now if entries.for_new_scale[at] else self.facts.then
            question = bank.get(key) or Question(key, "", ())
            past = [e for e in histories.get(blank.row_key, ()) if revises(question, self.stored[e.question])]
            history = [entry for entry in past if self._is_under(entry.question, question)]
            row = _Row(blank, question, grade, shown, written, entries.in_conflict[at], history, past)
            decision = self._grade(row) if has_grades else None
            for_text = shared.get((key, blank.text_key))
            comment = self._comment(row, cell, entries.commented[at], for_text) if has_feedback else None
            if decision or comment is not None:
                decision = decision or blank._replace(input_score=None)
                yield Edit(decision._replace(comment=comment, sampled=how), question)

    def _is_under(self, stored: int, question: Question) -> bool:
        for bank, ids in ((self.facts.then, self.ids_then), (self.facts.now, self.ids_now)):
            if bank.get(question.id) is question:
                return ids.get(stored) == question.id
        return self.stored[stored] == question

    def _grade(self, row: _Row) -> Decision | None:
        standing = [entry for entry in row.history if entry.stands]
        own = [entry for entry in row.history if entry.id in self.own]
        saw = self._grade_seen(row, own)
        if row.grade == saw or self._was_taken_in(row, saw, standing, own):
            return None
        # A person replaces what they saw. A grade that they did not see stays, and is a conflict.
        if row.in_conflict and row.grade is not None:
            replaces = [entry.id for entry in standing if entry.id <= self.as_written or entry in own]
        elif own and own[-1].saw is None and not self.older:
            replaces = [entry.id for entry in standing if entry in own]
        elif row.grade == row.shown and self.facts.overrules_input:
            replaces = [entry.id for entry in standing if entry.sampled]
        else:
            replaces = [entry.id for entry in standing if entry.score == saw]
        if row.grade is None:
            replaces += self._anonymous_repeats(row, saw)
            return row.blank._replace(saw=saw, input_score=None, replaces=replaces) if replaces else None
        said_before = any(e.score == row.grade and self._is_from_here(e) for e in standing)
        if (said_before and not replaces) or (row.grade == row.blank.input_score and not standing):
            return None
        return row.blank._replace(score=row.grade, saw=saw, replaces=replaces)

    def _grade_seen(self, row: _Row, own: list[Entry]) -> float | None:
        """What the cell held before the person's last edit."""
        if own and not self.older:  # The file was not written again, so it still claims its first grade.
            return own[-1].score
        unknown = row.grade is not None and all(entry.score != row.grade for entry in row.past)
        if (
            row.grade == row.shown
            and unknown
            and (row.blank.input_score is None or self.facts.overrules_input)
        ):
            return row.written  # It was typed over `score` too, or comes from a store that is not here.
        return row.shown

    def _was_taken_in(self, row: _Row, saw: float | None, standing: list[Entry], own: list[Entry]) -> bool:
        """Whether this is an old edit, in a copy that has not seen what was decided since."""
        scores = {entry.score for entry in standing}
        if self.older:
            current = bool(own) and row.grade is not None and not standing  # It can only fill a gap.
        elif own or (row.in_conflict and len(scores) > 1):
            current = True
        else:
            current = self.facts.revision is not None and scores == {saw} - {None}
        return not current and any(e.score == row.grade and (e.saw == saw or e in own) for e in row.past)

    def _is_from_here(self, entry: Entry) -> bool:
        return (entry.origin, entry.who) == (self.facts.origin, self.facts.who)

    def _anonymous_repeats(self, row: _Row, score: float | None) -> list[int]:
        """Rows without ids share a grade, so clearing any of them withdraws it."""
        blank = row.blank
        if blank.response_id or blank.student_id or (row.question.id, blank.text_key) in self.withdrawn_texts:
            return []
        self.withdrawn_texts.add((row.question.id, blank.text_key))
        found = self.store.query(
            f"""SELECT id, question FROM decisions
            WHERE text_key = ?1 AND score = ?2 AND student_id = '' AND response_id = ''
                AND id <= ?3 AND {stands("?3")}""",
            *(blank.text_key, score, self.revision),
        )
        return [number for number, stored in found if self._is_under(stored, row.question)]

    def _comment(self, row: _Row, feedback: str, commented: bool, shared: str | None) -> str | None:
        """The row's `feedback`, if a person changed it. `shared` is the comment for its text."""
        shown = latest_comment(e for e in row.history if e.id <= self.as_written or self._is_from_here(e))
        shown = shared if shown is None else shown
        if feedback == shown or (shown is None and not commented):
            return None
        cell, last, *earlier = comparable(
            [feedback, shown or "", *(entry.comment or "" for entry in row.past)]
        )
        said = [entry for entry in row.history if entry.comment is not None]
        saw_latest = self.facts.revision is not None or (said and self._is_from_here(said[-1]))
        if self.older or not saw_latest:
            return feedback if commented and cell not in ("", last, *earlier) else None
        return None if shown is not None and cell == last else feedback
