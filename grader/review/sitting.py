"""One sitting of `grader review`, in memory: what to read next, and when the rest is safe to leave."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass
from enum import StrEnum

import numpy as np

from grader.arrays import Flags, Floats
from grader.questions.plain import key_under
from grader.review.agenda import Agenda
from grader.review.answers import Answers
from grader.review.audit import agreement_shown
from grader.review.confidence import after_learning, calibrate
from grader.review.journal import Journal, Record
from grader.review.learner import UNGRADED
from grader.review.plan import Plan, make_plan
from grader.review.sheet import Sheet

Answer = tuple[str, str]
"""A question's id, and any spelling of an answer to it."""

_LEAST_LIKENESS = 0.4

_SMALL_SHARE, _FEW_ANSWERS = 0.1, 25
"""A forecast saving below either is within the luck of an audit."""

_SMALL_ALLOWANCE = 50
"""A class in which the agreement allows fewer wrong scores than this is small: its audit takes much of it."""


class Why(StrEnum):
    """Why an answer is to be read."""

    FIRST = "first"
    FLAGGED = "flagged"
    UNSURE = "unsure"
    AUDIT = "audit"


@dataclass(frozen=True)
class Suggestion:
    """The model's score for a distinct answer, which `count` rows have."""

    question_id: str
    text: str
    count: int
    score: float
    confidence: float


@dataclass(frozen=True)
class Item(Suggestion):
    """An answer to read."""

    why: Why

    @property
    def hidden(self) -> bool:
        """Whether the grader must not see the suggestion, lest it sway them."""
        return self.why in (Why.FIRST, Why.AUDIT)


@dataclass(frozen=True)
class Settled(Suggestion):
    """An answer that needs no reading. The audit showed `agreement` of all that were settled with it."""

    agreement: float


@dataclass(frozen=True)
class Counts:
    """Of distinct answers, except for the rows."""

    answers: int
    graded: int
    unread: int  # Neither graded, settled, nor covered without an audit
    must_read: int  # The unread ones that no audit can settle
    to_read: int  # A forecast of how many more will be asked for
    unread_rows: int
    wrong_rows: float  # How many of the unread rows should have a wrong suggestion


@dataclass(frozen=True)
class Progress:
    total: Counts
    questions: Mapping[str, Counts]
    shown: float  # The agreement that `accept` would promise
    too_small: bool  # To save much reading


class Sitting:
    """Not safe for several threads at once. `journal` is what an earlier sitting's `journal` held."""

    def __init__(
        self,
        answers: Iterable[Answers],
        agreement: float,
        grades: Mapping[Answer, float] | None = None,
        journal: Iterable[Record] = (),
        seed: int | None = None,
    ) -> None:
        self.agreement = agreement
        self._journal = Journal(journal, secrets.randbits(48) if seed is None else seed)
        if agreement > (self._journal.settled_for or agreement):
            self._journal.reopen()
        self._sheets: dict[str, Sheet] = {}
        self._current: str | None = None
        self._assessed = False
        self._agendas: dict[object, Agenda] = {}
        own: dict[str, dict[Answer, float]] = {}
        for answer, score in (grades or {}).items():
            own.setdefault(answer[0], {})[answer] = score
        for one in answers:
            self.update(one, own.get(one.question.id, {}))

    @property
    def journal(self) -> list[Record]:
        """JSON records, which are only ever appended to. Store the new ones after each call."""
        return self._journal.records

    def follow(self, records: Iterable[Record]) -> None:
        """Take in what another process has appended to the same journal, its grades included."""
        before = {key: sheet.ledger.labels[sheet.places] for key, sheet in self._sheets.items()}
        self._journal.replay(records)
        for key, sheet in self._sheets.items():
            labels = sheet.ledger.labels[sheet.places]
            rows = np.flatnonzero(labels != before[key])
            sheet.relabel(rows, labels[rows])
        self._changed()

    def update(self, answers: Answers, grades: Mapping[Answer, float]) -> None:
        """Add or replace a question, with all its grades, as when its references, text or scale change."""
        question, labels = answers.question, np.full(len(answers.texts), UNGRADED)
        for (question_id, text), score in grades.items():
            if question_id == question.id and (row := answers.find(text)) is not None:
                labels[row] = question.scores.index(score)
        self._sheets[question.id] = Sheet(answers, labels, self._journal)
        self._changed()

    def grade(self, question_id: str, text: str, score: float | None) -> None:
        """Give, change or, with None, withdraw any answer's grade. The refit waits until it is needed."""
        sheet, row = self._find(question_id, text)
        label = UNGRADED if score is None else sheet.answers.question.scores.index(score)
        if label != sheet.labels[row]:
            sheet.grade(row, label)
            self._changed()

    def next(
        self, question: str | None = None, skip: Collection[Answer] = (), *, audit: bool = False
    ) -> Item | None:
        """The answer most worth reading. Asking again gives the same one.

        None means that `question` needs nothing for now, or without one, that the sitting is over. With
        `audit` it is a random draw from all the unread answers, which raises the agreement shown.
        """
        agenda = self._agenda(skip, audit)
        question = question or agenda.best_question(self._current)
        if question is None or question not in self._sheets:
            return None
        sheet, urgent, plan = self._sheets[question], agenda.urgent[question], agenda.plans[question]
        self._current = question
        if (waiting := urgent & sheet.waiting).any():
            row, why = int(waiting.argmax()), Why.AUDIT
        elif urgent.any():
            row, why = int((urgent * sheet.doubts).argmax()), Why.FIRST if sheet.is_new else Why.FLAGGED
        elif agenda.wants_reading(question):
            row, why = int(plan.worth.argmax()), Why.UNSURE
        elif agenda.wants_audit(question):
            row, why = sheet.draw(plan, 1 - self.agreement), Why.AUDIT
            self._changed()
        else:
            return None
        return Item(*sheet.describe(row), why)

    def best_question(
        self, current: str | None = None, skip: Collection[Answer] = (), avoid: Collection[str] = ()
    ) -> str | None:
        """The question to work on, other than those to `avoid`: `current` until another is clearly better."""
        return self._agenda(skip).best_question(current, avoid)

    def like(self, question_id: str, text: str, limit: int = 8) -> list[Suggestion]:
        """The unread answers most like this one that have its suggestion, nearest first."""
        self._assess()
        sheet, row = self._find(question_id, text)
        suggestions = sheet.learner.suggestions
        possible = sheet.unread & ~sheet.flagged & ~sheet.waiting & (suggestions == suggestions[row])
        likeness = np.where(possible, sheet.learner.likeness(row), 0)
        likeness[row] = 0
        nearest = np.argsort(-likeness, kind="stable")[:limit].tolist()
        return [Suggestion(*sheet.describe(other)) for other in nearest if likeness[other] >= _LEAST_LIKENESS]

    def progress(self) -> Progress:
        self._agenda(())
        sheets = self._sheets.values()
        pool = self._acceptable() & ~self._pooled("waiting")
        doubts = [after_learning(s.doubts, s.graded, int(s.unread.sum())) for s in sheets]
        plans = self._plans(pool, np.concatenate([*doubts, []]))
        questions = {}
        for key, sheet in self._sheets.items():
            rows, outright = (
                sheet.counts * sheet.unread,
                sheet.flagged | sheet.waiting | (plans[key].worth > 0),
            )
            questions[key] = Counts(
                answers=len(rows),
                graded=sheet.graded,
                unread=int(sheet.unread.sum()),
                must_read=int(sheet.flagged.sum()),
                to_read=int(np.ceil(outright.sum() - np.expm1(-plans[key].hazard).sum())),
                unread_rows=int(rows.sum()),
                wrong_rows=float(rows @ sheet.doubts),
            )
        total = Counts(*map(sum, zip((0,) * 7, *map(astuple, questions.values()), strict=True)))
        size = total.graded + total.unread
        saves_little = total.unread - total.to_read < max(_SMALL_SHARE * size, _FEW_ANSWERS)
        is_small = size * (1 - self.agreement) < _SMALL_ALLOWANCE
        too_small = saves_little and is_small and not self._pooled("settled").any()
        return Progress(total, questions, self._shown(self._acceptable()), too_small)

    def accept(self) -> float:
        """Settle every unread answer that is not flagged, at the agreement shown so far, and return it."""
        self._assess()
        chosen = self._acceptable()
        self._settle(chosen, shown := self._shown(chosen))
        return shown

    def stop(self) -> None:
        """Settle the largest part, if any, of which the evidence so far shows the agreement."""
        self._assess()
        chosen = self._acceptable()
        if not self._settle_if_shown(chosen) and chosen.any():
            per_row = self._pooled("exposure") / self._pooled("counts")
            for least in np.unique(np.quantile(per_row[chosen], np.linspace(0, 0.95, 40), method="lower")):
                if self._settle_if_shown(chosen & (per_row >= least) & (per_row > 0)):
                    break

    def settled(self) -> list[Settled]:
        """The answers without a grade that an audit has made `auto`, in this sitting or an earlier one."""
        self._agenda(())
        found = []
        for sheet in self._sheets.values():
            scores = sheet.answers.question.scores
            for row in np.flatnonzero(sheet.settled & (sheet.labels == UNGRADED)).tolist():
                _, label, confidence, shown = sheet.ledger.settled[sheet.places[row]].item()
                found.append(Settled(*sheet.describe(row)[:3], scores[label], round(confidence, 4), shown))
        return found

    def unread(self) -> list[Suggestion]:
        """The answers that would stay in review if the sitting ended now."""
        self._agenda(())
        sheets = self._sheets.values()
        return [Suggestion(*s.describe(row)) for s in sheets for row in np.flatnonzero(s.unread).tolist()]

    def _find(self, question_id: str, text: str) -> tuple[Sheet, int]:
        sheet = self._sheets[question_id]
        return sheet, sheet.answers.rows[key_under(sheet.answers.question, text)]

    def _changed(self) -> None:
        self._assessed, self._agendas = False, {}

    def _assess(self) -> None:
        if self._assessed or not self._sheets:
            return
        sheets = list(self._sheets.values())
        slope, shifts = calibrate([sheet.refit() for sheet in sheets])
        for sheet, shift in zip(sheets, shifts, strict=True):
            sheet.assess(slope, shift)
        self._assessed = True

    def _pooled(self, name: str) -> np.ndarray:
        return np.concatenate(
            [getattr(sheet, name) for sheet in self._sheets.values()] or [np.zeros(0, bool)]
        )

    def _parts(self) -> Iterator[tuple[str, Sheet, slice]]:
        """Where each question's answers are in a pooled array."""
        start = 0
        for key, sheet in self._sheets.items():
            yield key, sheet, slice(start, start := start + len(sheet.labels))

    def _acceptable(self) -> Flags:
        return self._pooled("unread") & ~self._pooled("flagged")

    def _shown(self, chosen: Flags) -> float:
        # A draw without a grade already counts as an error, which its exposure must not excuse.
        exposure = self._pooled("exposure") * ~self._pooled("waiting")
        return agreement_shown(exposure[chosen], self._pooled("counts")[chosen], self._journal.needed)

    def _settle_if_shown(self, chosen: Flags) -> bool:
        if not chosen.any() or (shown := self._shown(chosen)) < self.agreement - 1e-9:
            return False
        self._settle(chosen, max(shown, self.agreement))
        return True

    def _settle(self, chosen: Flags, shown: float) -> None:
        if chosen.any():
            own = ((sheet, chosen[part]) for _, sheet, part in self._parts())
            parts = [
                (s.key, s.places[rows], s.learner.suggestions[rows], 1 - s.doubts[rows]) for s, rows in own
            ]
            self._journal.settle(parts, self.agreement, shown)
            self._changed()
            self._assess()

    def _agenda(self, skip: Collection[Answer], audit: bool = False) -> Agenda:
        """Settle the rest if the evidence allows, and plan the reading of what is left."""
        if known := self._agendas.get((frozenset(skip), audit)):
            return known
        self._assess()
        offered = self._pooled("unread")
        starts = {key: part.start for key, _, part in self._parts()}
        for question_id, text in skip:
            offered[starts[question_id] + self._find(question_id, text)[1]] = False
        pool = offered & ~self._pooled("flagged") & ~self._pooled("waiting")
        if self._settle_if_shown(pool):
            return self._agenda(skip, audit)
        urgent = {
            key: offered[part] & (sheet.waiting if audit else sheet.waiting | sheet.flagged | sheet.is_new)
            for key, sheet, part in self._parts()
        }
        agenda = Agenda(urgent, self._plans(pool, self._pooled("doubts"), audit), 1 - self.agreement)
        self._agendas[frozenset(skip), audit] = agenda
        return agenda

    def _plans(self, pool: Flags, doubts: Floats, audit: bool = False) -> dict[str, Plan]:
        counts, exposure = self._pooled("counts")[pool], self._pooled("exposure")[pool]
        plan = make_plan(doubts[pool], counts, exposure, self._journal.needed, 1 - self.agreement, audit)
        columns = np.zeros((3, len(pool)))
        columns[:, pool] = plan.worth, plan.hazard, plan.stakes
        return {key: Plan(*columns[:, part]) for key, _, part in self._parts()}
