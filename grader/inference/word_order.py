"""A small network that tells written language from a heap of words."""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.tokens import Tokens

ORDER_STEP = 1 / 32
"""The quantisation step of the int8 tables. Integer sums are the same on every machine."""
MOST_FROM_ONE_TOKEN = 3
_TOKENS_AT_ONCE = 1 << 16
_FALSE_ALARMS = 0.01
HIGHEST_LIMIT = -2
"""An answer of a few words has log odds near 0, whatever their order, and must not be flagged."""


@dataclass(frozen=True)
class WordOrder:
    """A small network that tells written language from a heap of words, by each token and its neighbours.

    `tables` [3, V, H] is what a token adds to the hidden units when it comes before, at or after a position.
    The first half of the units add to the log odds of written language, and the rest subtract.
    """

    tables: Ints
    limit: float
    """A text is jumbled when its log odds are below this."""

    @classmethod
    def calibrated(cls, tables: Ints, real: Tokens, highest: float = HIGHEST_LIMIT) -> "WordOrder":
        """With a limit that passes 99% of the `real` answers, which the tables were not trained on."""
        odds = cls(tables, 0).log_odds(real)
        limit = np.quantile(odds, _FALSE_ALARMS, method="lower") if len(odds) else highest
        return cls(tables, float(min(limit, highest)))

    def log_odds(self, tokens: Tokens) -> Floats:
        rows, totals = tokens.rows, np.zeros(len(tokens))
        joined = np.diff(rows, prepend=-1, append=-1) == 0
        signs = np.repeat(np.array([1, -1], np.int16), self.tables.shape[2] // 2)
        for start in range(0, len(rows), _TOKENS_AT_ONCE):
            positions = np.arange(start, min(start + _TOKENS_AT_ONCE, len(rows)))
            hidden = self.tables[1].take(tokens.ids[positions], axis=0).astype(np.int16)
            for table, step, there in ((0, -1, joined[positions]), (2, 1, joined[positions + 1])):
                neighbours = tokens.ids.take(positions + step, mode="clip")
                hidden += self.tables[table].take(neighbours, axis=0) * there[:, None]
            each = ORDER_STEP * np.einsum("th,h->t", hidden.clip(min=0), signs)
            totals += np.bincount(
                rows[positions], each.clip(-MOST_FROM_ONE_TOKEN, MOST_FROM_ONE_TOKEN), len(totals)
            )
        return totals
