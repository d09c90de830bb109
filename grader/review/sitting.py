"""One sitting of `grader review`, in memory: what to read next, and when the rest is safe to leave."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import expit

from grader.arrays import Flags, Floats, Ints
from grader.inference.outlines import near_misses
from grader.questions.plain import key_under
from grader.review.answers import Answers
from grader.review.audit import agreement_shown
from grader.review.confidence import calibrate
from grader.review.journal import Journal, Ledger, Record
from grader.review.learner import UNGRADED, Learner
from grader.review.plan import make_plan, stakes, worth

Answer = tuple[str, str]
"""A question's id, and any spelling of an answer to it."""

_FIRST_GRADES = 3
_LEAST_LIKENESS = 0.4
_STAY = 0.6
_AUDIT_FROM = 0.3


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


class _Sheet:
    """One question's answers, grades and model. `places` are the answers' rows in the ledger."""

    def __init__(self, answers: Answers, journal: Journal) -> None:
        self.answers, self.key = answers, answers.question.fingerprint
        self.places = journal.enrol(self.key, len(answers.question.scores), answers.rows)
        self.ledger: Ledger = journal.ledgers[self.key]
        self.labels: Ints = np.full(len(answers.texts), UNGRADED)
        self.learner = Learner(answers)
        self.stale = True

    def refit(self) -> None:
        self.learner.learn(self.labels)
        foreseen = np.array([(row, *seen) for row, seen in self.ledger.foreseen.items()]).reshape(-1, 3)
        labels = self.ledger.labels[foreseen[:, 0].astype(int)]
        self.history = np.column_stack([foreseen[:, 2], foreseen[:, 1] == labels])[labels != UNGRADED]
        outlines = self.answers.outlines
        self.suspected = self.answers.suspected | near_misses(outlines, outlines[self.labels > 0])
        self.stale = False

    def assess(self, slope: float, shift: float) -> None:
        answers, bets, suggestions = self.answers, self.ledger.bets, self.learner.suggestions
        self.doubts: Floats = expit(-slope * self.learner.log_odds - shift).clip(1e-3, 1)
        self.settled: Flags = (self.ledger.settled["audit"][self.places] > 0) & ~answers.doubted
        self.unread: Flags = (self.labels == UNGRADED) & ~self.settled & ~answers.covered
        self.flagged: Flags = self.unread & (answers.doubted | self.suspected & (suggestions > 0))
        self.waiting: Flags = self.unread & bets.drawn[self.places]
        self.exposure: Floats = bets.exposure[self.places, suggestions]
        self.is_new = not answers.trained and (self.labels != UNGRADED).sum() < _FIRST_GRADES

    def describe(self, row: int) -> tuple[str, str, int, float, float]:
        answers = self.answers
        score = answers.question.scores[self.learner.suggestions[row]]
        confidence = round(1 - float(self.doubts[row]), 4)
        return answers.question.id, answers.texts[row], int(answers.counts[row]), score, confidence


@dataclass(frozen=True)
class _Tasks:
    """What the plan asks of one question, for each of its answers."""

    now: Flags  # To be read whatever the plan
    worth: Floats  # Of reading it outright, or 0
    weights: Floats  # The chance that the audit should yet draw it, as a hazard
    stakes: Floats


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
        self._sheets: dict[str, _Sheet] = {}
        self._current: str | None = None
        self._assessed = False
        self._planned: tuple[object, dict[str, _Tasks]] | None = None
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
            if (changed := labels != before[key]).any():
                sheet.labels[changed], sheet.stale = labels[changed], True
        self._changed()

    def update(self, answers: Answers, grades: Mapping[Answer, float]) -> None:
        """Add or replace a question, with all its grades, as when its references, text or scale change."""
        question = answers.question
        self._sheets[question.id] = sheet = _Sheet(answers, self._journal)
        for (question_id, text), score in grades.items():
            if question_id == question.id and (row := answers.find(text)) is not None:
                sheet.labels[row] = question.scores.index(score)
        ledger, places = sheet.ledger, sheet.places
        bets, recorded = ledger.bets, ledger.labels[places]
        matters = (bets.drawn | (bets.weights > 0) | bets.exposure.any(1))[places] | (recorded != UNGRADED)
        for row in np.flatnonzero(matters & (recorded != sheet.labels)).tolist():
            self._journal.grade(sheet.key, int(places[row]), int(sheet.labels[row]))
        self._changed()

    def grade(self, question_id: str, text: str, score: float | None) -> None:
        """Give, change or, with None, withdraw any answer's grade. The refit waits until it is needed."""
        sheet, row = self._find(question_id, text)
        label = UNGRADED if score is None else sheet.answers.question.scores.index(score)
        if label != sheet.labels[row]:
            learner = sheet.learner
            foreseen = int(learner.suggestions[row]), round(float(learner.log_odds[row]), 3)
            new = sheet.labels[row] == UNGRADED
            self._journal.grade(sheet.key, int(sheet.places[row]), label, foreseen if new else None)
            sheet.labels[row], sheet.stale = label, True
            self._changed()

    def next(
        self, question: str | None = None, skip: Collection[Answer] = (), *, audit: bool = False
    ) -> Item | None:
        """The answer most worth reading. Asking again gives the same one.

        None means that `question` needs nothing for now, or without one, that the sitting is over. With
        `audit` it is a random draw from all the unread answers, which raises the agreement shown.
        """
        tasks = self._tasks(skip, audit)
        question = question or self._best_question(tasks, self._current, tasks)
        if question is None or question not in tasks:
            return None
        sheet, own = self._sheets[question], tasks[question]
        self._current = question
        if (waiting := own.now & sheet.waiting).any():
            return Item(*sheet.describe(int(waiting.argmax())), Why.AUDIT)
        if own.now.any() and not audit:
            flagged = own.now & sheet.flagged
            row = int(np.where(own.now if sheet.is_new else flagged, sheet.doubts, 0).argmax())
            return Item(*sheet.describe(row), Why.FIRST if sheet.is_new else Why.FLAGGED)
        if own.weights.any() and (self._auditing(tasks) or not own.worth.any()):
            return Item(*sheet.describe(self._draw(sheet, own)), Why.AUDIT)
        return Item(*sheet.describe(int(own.worth.argmax())), Why.UNSURE) if own.worth.any() else None

    def best_question(
        self, current: str | None = None, skip: Collection[Answer] = (), avoid: Collection[str] = ()
    ) -> str | None:
        """The question to work on, other than those to `avoid`: `current` until another is clearly better."""
        tasks = self._tasks(skip)
        return self._best_question(tasks, current, [key for key in tasks if key not in avoid])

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
        tasks = self._tasks(())
        questions = {}
        for key, sheet in self._sheets.items():
            own, rows = tasks[key], sheet.answers.counts * sheet.unread
            asked = np.where(sheet.flagged | sheet.waiting | (own.worth > 0), 1, -np.expm1(-own.weights))
            questions[key] = Counts(
                len(rows),
                int((sheet.labels != UNGRADED).sum()),
                int(sheet.unread.sum()),
                int(sheet.flagged.sum()),
                int(np.ceil(asked.sum())),
                int(rows.sum()),
                float(rows @ sheet.doubts),
            )
        total = Counts(*(sum(vars(c)[name] for c in questions.values()) for name in Counts.__annotations__))
        too_small = total.answers * (1 - self.agreement) < 25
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
            per_row = self._pooled("exposure") / self._counts()
            for least in np.unique(np.quantile(per_row[chosen], np.linspace(0, 0.95, 40), method="lower")):
                if self._settle_if_shown(chosen & (per_row >= least) & (per_row > 0)):
                    break

    def settled(self) -> list[Settled]:
        """The answers without a grade that an audit has made `auto`, in this sitting or an earlier one."""
        self._tasks(())
        found = []
        for sheet in self._sheets.values():
            scores = sheet.answers.question.scores
            for row in np.flatnonzero(sheet.settled & (sheet.labels == UNGRADED)).tolist():
                _, label, confidence, shown = sheet.ledger.settled[sheet.places[row]].item()
                found.append(Settled(*sheet.describe(row)[:3], scores[label], round(confidence, 4), shown))
        return found

    def unread(self) -> list[Suggestion]:
        """The answers that would stay in review if the sitting ended now."""
        self._tasks(())
        sheets = self._sheets.values()
        return [Suggestion(*s.describe(row)) for s in sheets for row in np.flatnonzero(s.unread).tolist()]

    def _find(self, question_id: str, text: str) -> tuple[_Sheet, int]:
        sheet = self._sheets[question_id]
        return sheet, sheet.answers.rows[key_under(sheet.answers.question, text)]

    def _changed(self) -> None:
        self._assessed, self._planned = False, None

    def _assess(self) -> None:
        if self._assessed or not self._sheets:
            return
        sheets = list(self._sheets.values())
        for sheet in sheets:
            if sheet.stale:
                sheet.refit()
        slope, shifts = calibrate([sheet.history for sheet in sheets])
        for sheet, shift in zip(sheets, shifts, strict=True):
            sheet.assess(slope, shift)
        self._assessed = True

    def _pooled(self, name: str) -> np.ndarray:
        return np.concatenate(
            [getattr(sheet, name) for sheet in self._sheets.values()] or [np.zeros(0, bool)]
        )

    def _counts(self) -> Ints:
        return np.concatenate([sheet.answers.counts for sheet in self._sheets.values()] or [np.zeros(0, int)])

    def _split(self, pooled: np.ndarray) -> Iterable[tuple[_Sheet, np.ndarray]]:
        start = 0
        for sheet in self._sheets.values():
            yield sheet, pooled[start : (start := start + len(sheet.labels))]

    def _acceptable(self) -> Flags:
        return self._pooled("unread") & ~self._pooled("flagged")

    def _shown(self, chosen: Flags) -> float:
        # A draw without a grade already counts as an error, which its exposure must not excuse.
        exposure = self._pooled("exposure") * ~self._pooled("waiting")
        return agreement_shown(exposure[chosen], self._counts()[chosen], self._journal.needed)

    def _settle_if_shown(self, chosen: Flags) -> bool:
        if not chosen.any() or (shown := self._shown(chosen)) < self.agreement - 1e-9:
            return False
        self._settle(chosen, max(shown, self.agreement))
        return True

    def _settle(self, chosen: Flags, shown: float) -> None:
        if chosen.any():
            parts = [
                (sheet.key, sheet.places[own], sheet.learner.suggestions[own], 1 - sheet.doubts[own])
                for sheet, own in self._split(chosen)
            ]
            self._journal.settle(parts, self.agreement, shown)
            self._changed()
            self._assess()

    def _tasks(self, skip: Collection[Answer], audit: bool = False) -> dict[str, _Tasks]:
        """Settle the rest if the evidence allows, and otherwise plan the reading."""
        if self._planned and self._planned[0] == (frozenset(skip), audit):
            return self._planned[1]
        self._assess()
        offered = {key: sheet.unread.copy() for key, sheet in self._sheets.items()}
        for question_id, text in skip:
            offered[question_id][self._find(question_id, text)[1]] = False
        pool = np.concatenate([*offered.values(), np.zeros(0, bool)])
        pool &= ~self._pooled("flagged") & ~self._pooled("waiting")
        if self._settle_if_shown(pool):
            return self._tasks(skip, audit)

        doubts, counts, exposure = self._pooled("doubts"), self._counts(), self._pooled("exposure")
        plan = make_plan(
            doubts[pool], counts[pool], exposure[pool], self._journal.needed, 1 - self.agreement, audit
        )
        audited = pool.copy()
        audited[pool] = plan.audited
        stake = stakes(doubts, plan.growth)
        weights = audited * np.maximum(plan.exposure * counts - exposure, 0) / stake
        outright = pool & ~audited if weights.any() else pool
        columns = np.column_stack([outright * worth(doubts, counts), weights, stake])
        tasks = {}
        for (key, own), (sheet, part) in zip(offered.items(), self._split(columns), strict=True):
            tasks[key] = _Tasks(own & (sheet.flagged | sheet.waiting | sheet.is_new), *part.T)
        self._planned = (frozenset(skip), audit), tasks
        return tasks

    def _auditing(self, tasks: Mapping[str, _Tasks]) -> bool:
        outright = sum(np.count_nonzero(own.worth) for own in tasks.values())
        return bool(outright < _AUDIT_FROM * sum(-np.expm1(-own.weights).sum() for own in tasks.values()))

    def _best_question(
        self, tasks: Mapping[str, _Tasks], current: str | None, among: Iterable[str]
    ) -> str | None:
        keys = list(among)
        needs = [
            {key: float(tasks[key].now.any()) for key in keys},
            {key: min(tasks[key].worth.max(), 0.5) for key in keys},
            {key: tasks[key].weights.sum() / max(np.count_nonzero(tasks[key].weights), 1) for key in keys},
        ]
        if self._auditing(tasks):
            needs[1:] = needs[2], needs[1]
        elif needs[0].get(current or "") == 0 and any(needs[0].values()):
            needs[0][current or ""] = needs[1][current or ""] / 0.5
        for need in needs:
            if any(need.values()):
                best = max(need, key=need.__getitem__)
                return current if need.get(current or "", 0) >= _STAY * need[best] else best
        return None

    def _draw(self, sheet: _Sheet, tasks: _Tasks) -> int:
        bets, places = sheet.ledger.bets, sheet.places
        pool = bets.weights[places] > 0
        if not (pool.any() and pool.sum() == np.count_nonzero(bets.weights) and sheet.unread[pool].all()) or (
            bets.draws_since_freeze >= max(3, len(places) / 100)
        ):
            terms = np.zeros((3, len(bets.weights)))
            terms[:, places] = sheet.learner.suggestions, tasks.weights, tasks.stakes * (tasks.weights > 0)
            self._journal.freeze(sheet.key, terms[0], terms[1], terms[2], 1 - self.agreement)
        place = self._journal.draw(sheet.key)
        self._changed()
        return int(np.flatnonzero(places == place)[0])
