"""What the checks of meaning keep of a question's credited answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from grader.arrays import Ints
from grader.inference.meaning_tables import meaning_tables
from grader.inference.polarity import NO_USAGE, Claims, Usage, Usages, reversal_odds, usual_reversal
from grader.inference.retraction import retraction_odds, usual_retraction
from grader.inference.words import as_words
from grader.text import answer_key

STORED = pa.struct(
    {
        "texts": pa.int64(),
        "keys": pa.list_(pa.int32()),
        "counts": pa.list_(pa.int32()),
        "usual_reversal": pa.float64(),
        "usual_retraction": pa.float64(),
    }
)


@dataclass(frozen=True)
class CreditedWording:
    """Counts, which hold no text, and the log odds that are usual for each check."""

    usage: Usage = NO_USAGE
    usual_reversal: float = -np.inf
    usual_retraction: float = -np.inf

    @classmethod
    def of(cls, texts: Sequence[str], levels: Ints) -> "CreditedWording":
        """From graded answers. A text counts once, however often it occurs."""
        rows = list({answer_key(texts[row]): row for row in np.flatnonzero(levels > 0).tolist()}.values())
        words = as_words([texts[row] for row in rows])
        claims = Claims(words, meaning_tables().opposites)
        usage = claims.usage()
        usages = Usages.for_all(len(rows), usage)
        odds = reversal_odds(claims, usages, np.ones(len(rows), bool))
        best = odds[levels[rows] == levels.max()]
        return cls(usage, usual_reversal(best), usual_retraction(retraction_odds(words, usages)))

    def to_cell(self) -> dict[str, object]:
        """A value of the type `STORED`."""
        counts = {"texts": self.usage.texts, "keys": self.usage.keys, "counts": self.usage.counts.ravel()}
        return counts | {"usual_reversal": self.usual_reversal, "usual_retraction": self.usual_retraction}

    @classmethod
    def from_cell(cls, cell: pa.StructScalar) -> "CreditedWording":
        keys, counts = (cell[name].values.to_numpy() for name in ("keys", "counts"))
        usage = Usage(cell["texts"].as_py(), keys, counts.reshape(-1, 2))
        return cls(usage, cell["usual_reversal"].as_py(), cell["usual_retraction"].as_py())
