"""A sitting that lives in the store, so that it outlasts its process and several processes can share it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from grader.arrays import Ints
from grader.grades.recording import Settled, load_sitting, save_sitting, settle
from grader.grades.store import GradeStore
from grader.outcomes import Basis
from grader.review.answers import Answers, inspect_answers
from grader.review.journal import Record
from grader.review.roll import Roll
from grader.review.sitting import Answer, Sitting
from grader.scoring.scorer import Scorer

T = TypeVar("T")


@dataclass(frozen=True)
class Inspected:
    """What a scorer makes of the answers to some questions."""

    scorer: Scorer
    rows: Ints
    decided: np.ndarray
    answers: dict[str, Answers]


def inspect_class(roll: Roll, scorer: Scorer, question_ids: Collection[str]) -> Inspected:
    """This is the slow part of opening a class. It changes nothing, so it need not wait for a turn."""
    decided, answers = roll.decide(scorer, question_ids), {}
    for key in question_ids:
        if len(rows := np.flatnonzero(roll.rows_of(key) & roll.is_text)):
            contested = (roll.texts[row] for row in rows[roll.contested[rows]])
            answers[key] = inspect_answers(scorer, key, (roll.texts[row] for row in rows), contested)
    return Inspected(scorer, *decided, answers)


class StoredSitting:
    """The store's grades and journal are the truth. `roll` and `sitting` follow them at each `turn`.

    Until it `is_ready`, the sitting has no question and leaves the journal alone. It then finds the grades
    that were given meanwhile as it finds those from a spreadsheet.
    """

    def __init__(
        self, table: pa.Table, scorer: Scorer, store: GradeStore, agreement: float | None, seed: int | None
    ) -> None:
        self._scorer, self._store, self._agreement, self._seed = scorer, store, agreement, seed
        self.roll = Roll(table, scorer, store)
        self._answers: dict[str, Answers] = {}
        self.is_ready = False
        self._sitting: Sitting | None = None
        self._name, self._is_indexed = "", False
        self._saved = 0  # How many of the journal's records are in the store

    @contextmanager
    def turn(self, *, writes: bool = False) -> Iterator[Sitting]:
        """Catch up with the others, act alone, and commit. Until a turn `writes`, no store is made."""
        stored = writes or self._store.path.exists()
        try:
            with self._store.transaction() if stored else nullcontext():
                sitting = self._catch_up()
                yield sitting
                self._follow_grades(sitting)
                if stored and self.is_ready:
                    self._save(sitting)
        except BaseException:
            # The store has rolled back, so what is in memory may be ahead of it.
            self._sitting = None
            raise

    def use(self, scorer: Scorer) -> None:
        """Let a scorer inspect all the questions at first, and later those with other references."""
        if not self.is_ready or scorer is not self._scorer:
            known = self._scorer.questions if self.is_ready else {}
            changed = [key for key, question in scorer.questions.items() if known.get(key) != question]
            self.take(inspect_class(self.roll, scorer, changed))

    def take(self, inspected: Inspected) -> None:
        self._scorer = inspected.scorer
        self.roll.use(inspected.scorer, inspected.rows, inspected.decided)
        self._answers |= inspected.answers
        if not self.is_ready:
            self.is_ready, self._sitting = True, None
        elif self._sitting:
            with self.turn() as sitting:
                for key, answers in inspected.answers.items():
                    sitting.update(answers, self._grades([key]))

    def keep_suggestions(self) -> None:
        """Store the sitting's scores for the unread answers, which are better than the model's own."""
        if self._store.path.exists():
            with self.turn() as sitting:
                taught = {self.roll.question_ids[row] for row in np.flatnonzero(self.roll.by_people)}
                unread = (one for one in sitting.unread() if one.question_id in taught)
                self._settle(((s.question_id, Settled(s.text, s.score, s.confidence, 0)) for s in unread), [])

    def _answer(self, group: int) -> Answer:
        return self.roll.question_ids[group], self.roll.texts[group]

    def _grades(self, question_ids: Collection[str]) -> dict[Answer, float]:
        roll = self.roll
        groups = np.unique(roll.group[roll.by_people & roll.is_text]).tolist()
        grades = (
            (group, roll.grade_of(group)) for group in groups if roll.question_ids[group] in question_ids
        )
        return {self._answer(group): score for group, score in grades if score is not None}

    def _catch_up(self) -> Sitting:
        sitting = self._sitting
        theirs = self._records(self._saved) if sitting and self.is_ready else []
        if not sitting or (theirs and len(sitting.journal) > self._saved):
            return self._resume()
        if theirs:
            sitting.follow(theirs)
            self._saved += len(theirs)
            if _settles(theirs):
                self.roll.look_up()
        self._follow_grades(sitting)
        return sitting

    def _follow_grades(self, sitting: Sitting) -> None:
        for group in self.roll.catch_up():
            if self.is_ready and self.roll.is_text[group]:
                sitting.grade(*self._answer(group), self.roll.grade_of(group))

    def _resume(self) -> Sitting:
        roll = self.roll
        roll.start_over()
        if not self.is_ready:
            self._sitting = Sitting([], self._agreement or self._scorer.agreement)
            return self._sitting
        # A quiz keeps its journal when a question is edited or added, and has none in common with another.
        names = (load_sitting(self._store, entry) for entry in self._index_entries())
        self._name = (
            next(filter(None, names), None) or min(self._index_entries(), default="").partition("/")[2]
        )
        records = self._records(0)
        self._saved, self._is_indexed = len(records), False
        grades = self._grades(self._answers)
        # A stricter agreement takes back what was settled, which leaving out the option must not do.
        earlier = (record["asked"] for record in reversed(records) if record["kind"] == "settle")
        agreement = self._agreement or next(earlier, self._scorer.agreement)
        self._sitting = sitting = Sitting(self._answers.values(), agreement, grades, records, self._seed)
        if not any(record["kind"] == "reopen" for record in sitting.journal[self._saved :]):
            self._cover_earlier_settlements(sitting)
        return sitting

    def _cover_earlier_settlements(self, sitting: Sitting) -> None:
        """What was settled under another id of the question is in the store, but not in this journal."""
        others = self._audited() - self._groups((one.question_id, one.text) for one in sitting.settled())
        for key in {self.roll.question_ids[group] for group in others}:
            answers = self._answers[key]
            covered = np.isin(self.roll.groups_of(key, list(answers.texts)), list(others))
            sitting.update(replace(answers, covered=answers.covered | covered), self._grades([key]))

    def _index_entries(self) -> list[str]:
        return [f"question/{answers.question.fingerprint}" for answers in self._answers.values()]

    def _records(self, start: int) -> list[Record]:
        sql = "SELECT state FROM sittings WHERE name BETWEEN ? AND ? ORDER BY name"
        found = self._store.query(sql, self._record_name(start), self._record_name(10**9 - 1))
        return [json.loads(state) for (state,) in found]

    def _record_name(self, number: int) -> str:
        return f"journal/{self._name}/{number:09}"

    def _save(self, sitting: Sitting) -> None:
        if not self._is_indexed:
            for entry in self._index_entries():
                save_sitting(self._store, entry, self._name)
            self._is_indexed = True
        if _settles(sitting.journal[self._saved :]):
            settled = [
                (s.question_id, Settled(s.text, s.score, s.confidence, s.agreement))
                for s in sitting.settled()
            ]
            revoked = self._audited() - self._groups((key, one.text) for key, one in settled)
            self._settle(settled, map(self._answer, revoked))
            self.roll.look_up()
        for number, record in enumerate(sitting.journal[self._saved :], self._saved):
            save_sitting(self._store, self._record_name(number), record)
        self._saved = len(sitting.journal)

    def _audited(self) -> set[int]:
        roll = self.roll
        return set(roll.group[(roll.basis == Basis.SITTING) & ~roll.in_review].tolist())

    def _groups(self, answers: Iterable[Answer]) -> set[int]:
        return {
            group for key, texts in _by_question(answers).items() for group in self.roll.groups_of(key, texts)
        }

    def _settle(self, scores: Iterable[tuple[str, Settled]], revoked: Iterable[Answer]) -> None:
        kept, gone, scorer = _by_question(scores), _by_question(revoked), self._scorer
        for key in kept.keys() | gone.keys():
            settle(
                self._store, scorer.questions, key, kept[key], model=scorer.bundle.identity, revoke=gone[key]
            )


def _settles(records: list[Record]) -> bool:
    return any(record["kind"] in ("settle", "reopen") for record in records)


def _by_question(pairs: Iterable[tuple[str, T]]) -> defaultdict[str, list[T]]:
    grouped = defaultdict(list)
    for key, value in pairs:
        grouped[key].append(value)
    return grouped
