"""A sequential test, by betting, of how many unread answers have a wrong score. See docs/engineers/audit.md.

Before each random draw the suggestions are frozen, and a share of the wealth, the stake, is bet that the
answer drawn has the right one. The odds are fair if the true labels are known, so under the true labels the
wealth is a martingale that starts at 1, and by Ville's inequality it ever reaches 1 / RISK with a chance of
at most RISK. Any labelling of the unread answers under which it has done so is ruled out.

Each error that could have been drawn, and was not, would have made the odds better. An answer's `exposure`
is what it adds to the log wealth if it is such an error. So no set of unread answers can all be wrong if
their exposures add up to enough. That is one confidence set for the whole sitting: looking at it again,
asking about a part, or refitting the model between draws adds nothing to the risk.
"""

import math
from dataclasses import dataclass

import numpy as np

from grader.arrays import Flags, Floats, Ints
from grader.inference.calibration import RISK
from grader.review.learner import UNGRADED


@dataclass(frozen=True)
class Draw:
    """An answer that was drawn, and what its draw adds to the evidence."""

    row: int
    suggestions: Ints
    stake: float
    exposure: Floats
    slack: float


class Bets:
    """The bets on one question's answers."""

    def __init__(self, answers: int, levels: int) -> None:
        self.exposure: Floats = np.zeros((answers, levels))  # For each label, if suggesting it is an error
        self.drawn: Flags = np.zeros(answers, bool)
        self._bet_on: Ints = np.zeros(answers, int)
        self._loss: Floats = np.zeros(answers)
        self._slack = 0.0
        self.freeze(np.zeros(answers, int), np.zeros(answers), np.zeros(answers), 0)

    def grow(self, added: int) -> None:
        """Make room for more answers, on which nothing has been bet."""
        self.exposure = np.pad(self.exposure, ((0, added), (0, 0)))
        for name in ("drawn", "_bet_on", "_loss", "suggestions", "weights", "_stakes"):
            setattr(self, name, np.pad(getattr(self, name), (0, added)))

    def freeze(self, suggestions: Ints, weights: Floats, stakes: Floats, error_rate: float) -> None:
        """Fix the terms of the next draws: each answer's chance is in proportion to its weight.

        Any `error_rate` is valid. The evidence is strongest about a rate near it.
        """
        self.suggestions, self._stakes, self._error_rate = suggestions, stakes.astype(float), error_rate
        self.weights = np.where(self.drawn, 0, weights.astype(float))
        self.draws_since_freeze = 0

    def choose(self, random: np.random.Generator) -> int:
        return int(random.choice(len(self.weights), p=self.weights / self.weights.sum()))

    def draw(self, row: int) -> Draw:
        """Take the chosen answer out of the pool.

        With x the sum of chance times stake over the pool's errors, the wealth is divided by 1 - x. The log
        of that is convex in x, so its tangent is a lower bound, and one that is a sum over the errors.
        """
        at_stake = self.weights / self.weights.sum() * self._stakes
        x = self._error_rate * at_stake.sum()
        self.weights[row], self.drawn[row] = 0, True
        self.draws_since_freeze += 1
        return Draw(
            row, self.suggestions, self._stakes[row], at_stake / (1 - x), math.log1p(-x) + x / (1 - x)
        )

    def count(self, draw: Draw) -> None:
        self.exposure[np.arange(len(draw.exposure)), draw.suggestions] += draw.exposure
        self._bet_on[draw.row], self._loss[draw.row] = draw.suggestions[draw.row], -math.log1p(-draw.stake)
        self._slack += draw.slack

    def log_wealth(self, labels: Ints) -> float:
        """A lower bound, if no unread answer is an error.

        A draw without a grade counts as lost, so that skipping the hard ones gains nothing.
        """
        rows = np.flatnonzero(labels != UNGRADED)
        found = self.exposure[rows].sum() - self.exposure[rows, labels[rows]].sum()
        return float(found - self._loss[labels != self._bet_on].sum() - self._slack)


def evidence_needed(log_wealth: float) -> float:
    """The exposure that rules a set of errors out. No luck so far vouches for an answer that had none."""
    return -math.log(RISK) - min(log_wealth, 0)


def agreement_shown(exposure: Floats, counts: Ints, needed: float) -> float:
    """The least share of these unread answers that can be right, as distinct texts and as rows."""
    if not len(exposure):
        return 1.0
    shares = []
    for weights in (np.ones_like(counts), counts):
        # The errors that are hardest to rule out have the least exposure for their weight: a knapsack.
        order = np.argsort(exposure / weights)
        spent = np.cumsum(exposure[order])
        whole = int(np.searchsorted(spent, needed))
        if whole == len(order):
            return 0.0
        last = order[whole]
        part = weights[last] * (1 - (spent[whole] - needed) / exposure[last])
        shares.append(1 - (weights[order[:whole]].sum() + math.ceil(part) - 1) / weights.sum())
    return float(min(shares))
