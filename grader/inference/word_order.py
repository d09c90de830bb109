"""A small network that tells written language from a heap of words."""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.tokens import Tokens

ORDER_STEP = 1 / 32
"""What one unit of the word-order tables is worth. Integers add up alike on every machine."""
MOST_FROM_ONE_TOKEN = 3
_TOKENS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class WordOrder:
    """A small network that tells written language from a heap of words, by each token and its neighbours.

    `tables` [3, V, H] is what a token adds to the hidden units when it comes before, at or after a place.
    The first half of the units speak for language, and the rest against.
    """

    tables: Ints
    limit: float
    """A text is jumbled when its log odds are below this."""

    def log_odds(self, tokens: Tokens) -> Floats:
        rows, totals = tokens.rows, np.zeros(len(tokens))
        joined = np.diff(rows, prepend=-1, append=-1) == 0
        signs = np.repeat(np.array([1, -1], np.int16), self.tables.shape[2] // 2)
        for start in range(0, len(rows), _TOKENS_AT_ONCE):
            places = np.arange(start, min(start + _TOKENS_AT_ONCE, len(rows)))
            hidden = self.tables[1].take(tokens.ids[places], axis=0).astype(np.int16)
            for table, step, there in ((0, -1, joined[places]), (2, 1, joined[places + 1])):
                neighbours = tokens.ids.take(places + step, mode="clip")
                hidden += self.tables[table].take(neighbours, axis=0) * there[:, None]
            each = ORDER_STEP * np.einsum("th,h->t", hidden.clip(min=0), signs)
            totals += np.bincount(
                rows[places], each.clip(-MOST_FROM_ONE_TOKEN, MOST_FROM_ONE_TOKEN), len(totals)
            )
        return totals
