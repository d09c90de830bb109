"""One question in a sitting: its answers, their grades, and what the model now makes of the rest."""

import numpy as np

from grader.arrays import Flags, Floats, Ints
from grader.inference.outlines import near_misses
from grader.review.answers import Answers
from grader.review.confidence import chance_wrong
from grader.review.journal import Journal, Ledger
from grader.review.learner import UNGRADED, Learner
from grader.review.plan import Plan

_FIRST_GRADES = 3
"""So many answers to a question are graded with no suggestion in view, to set the standard."""

_ANSWERS_A_DRAW, _MOST_DRAWS, _DRIFT = 50, 25, 0.2
"""Freezing the audit's terms writes a few bytes an answer, so in a large class they serve several draws."""


class Sheet:
    """Every array has a row for each of the answers, and `places` are their rows in the ledger."""

    def __init__(self, answers: Answers, labels: Ints, journal: Journal) -> None:
        self.answers, self.key, self._journal = answers, answers.question.fingerprint, journal
        self.places = journal.enrol(self.key, len(answers.question.scores), answers.rows)
        self.ledger: Ledger = journal.ledgers[self.key]
        self.counts, self.labels = answers.counts, labels
        self.learner = Learner(answers)
        self._stale = True
        bets, recorded = self.ledger.bets, self.ledger.labels[self.places]
        bet_on = (bets.drawn | (bets.weights > 0) | bets.exposure.any(1))[self.places]
        for row in np.flatnonzero((bet_on | (recorded != UNGRADED)) & (recorded != labels)).tolist():
            journal.grade(self.key, int(self.places[row]), int(labels[row]))

    def grade(self, row: int, label: int) -> None:
        foreseen = int(self.learner.suggestions[row]), round(float(self.learner.log_odds[row]), 3)
        new = self.labels[row] == UNGRADED
        self._journal.grade(self.key, int(self.places[row]), label, foreseen if new else None)
        self.relabel(np.array([row]), np.array([label]))

    def relabel(self, rows: Ints, labels: Ints) -> None:
        self.labels[rows], self._stale = labels, self._stale or bool(len(rows))

    def refit(self) -> Floats:
        """Learn from the new grades. Returns this question's part of what `calibrate` takes."""
        if self._stale:
            self.learner.learn(self.labels)
            foreseen = np.array([(row, *seen) for row, seen in self.ledger.foreseen.items()]).reshape(-1, 3)
            labels = self.ledger.labels[foreseen[:, 0].astype(int)]
            self._history = np.column_stack([foreseen[:, 2], foreseen[:, 1] == labels])[labels != UNGRADED]
            outlines = self.answers.outlines
            suspected = self.answers.suspected | near_misses(outlines, outlines[self.labels > 0])
            suspected |= self.answers.may_not_mean_it(self.learner.suggestions, self.labels)
            self._for_a_person = self.answers.doubted | suspected & (self.learner.suggestions > 0)
            self.graded, self._stale = int((self.labels != UNGRADED).sum()), False
        return self._history

    def assess(self, slope: float, shift: float) -> None:
        """After `refit`, with the calibration."""
        answers, bets = self.answers, self.ledger.bets
        self.doubts: Floats = chance_wrong(self.learner.log_odds, slope, shift)
        self.settled: Flags = (self.ledger.settled["audit"][self.places] > 0) & ~answers.doubted
        self.unread: Flags = (self.labels == UNGRADED) & ~self.settled & ~answers.covered
        self.flagged: Flags = self.unread & self._for_a_person
        self.waiting: Flags = self.unread & bets.drawn[self.places]  # Drawn, and yet to be graded
        self.exposure: Floats = bets.exposure[self.places, self.learner.suggestions]
        self.is_new = not answers.trained and self.graded < _FIRST_GRADES

    def draw(self, plan: Plan, error_rate: float) -> int:
        """Draw an answer for the audit."""
        bets = self.ledger.bets
        if not self._terms_hold(plan):
            terms = np.zeros((3, len(bets.weights)))
            terms[:, self.places] = self.learner.suggestions, plan.hazard, plan.stakes * (plan.hazard > 0)
            self._journal.freeze(self.key, terms[0], terms[1], terms[2], error_rate)
        return int(np.flatnonzero(self.places == self._journal.draw(self.key))[0])

    def _terms_hold(self, plan: Plan) -> bool:
        """Whether the frozen pool has only answers that may be drawn, and is still much like the plan's."""
        bets = self.ledger.bets
        pool, planned = bets.weights[self.places] > 0, plan.hazard > 0
        return bool(
            np.count_nonzero(plan.stakes[pool]) == np.count_nonzero(bets.weights)
            and (pool != planned).sum() < _DRIFT * planned.sum()
            and bets.draws_since_freeze < min(len(pool) / _ANSWERS_A_DRAW, _MOST_DRAWS)
        )

    def describe(self, row: int) -> tuple[str, str, int, float, float]:
        """The fields of a `Suggestion`."""
        question = self.answers.question
        score, confidence = question.scores[self.learner.suggestions[row]], 1 - float(self.doubts[row])
        return question.id, self.answers.texts[row], int(self.counts[row]), score, round(confidence, 4)
