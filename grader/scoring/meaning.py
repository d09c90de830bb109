"""Signs that an answer looks like a right one but does not mean it. Only English is understood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints
from grader.inference.credited_wording import CreditedWording
from grader.inference.meaning_tables import meaning_tables
from grader.inference.polarity import Claims, Usage, Usages, reversal_odds, usual_reversal
from grader.inference.retraction import retraction_odds, usual_retraction
from grader.inference.words import as_words
from grader.outcomes import Reason
from grader.questions.bank import Question
from grader.scoring.asked import Asked

_REVERSAL_LIMIT, _RETRACTION_LIMIT = -2.0, -0.7
"""The lowest limits, in log odds. The first stops about 2% of real answers, and the second under 1%."""
_FOR_NO_CREDIT = 5
"""What the limit for reversal rises by as the credit falls to none. Less is then at stake, and a partly right
answer often departs from the usual wording."""
_FOR_NO_TEXTS, _HALVING_TEXTS = 1.6, 50
"""What it rises by when few texts were counted, as much that is right is then missing from the counts."""
_AMONG_PEERS = 0.8
"""What it rises by in a sitting, where every answer is checked, and not only the model's surest."""


@dataclass(frozen=True)
class MeaningSigns:
    """Each answer's log odds in the two checks, and its question's limits."""

    scales: Floats  # [N, K], as `Asked` has them
    reversal: Floats
    reversal_limit: Floats
    retraction: Floats
    retraction_limit: Floats

    def suspicions(self, labels: Ints) -> dict[Reason, Flags]:
        """If the answers were to get these levels."""
        lowest, top = self.scales[:, 0], np.nanmax(self.scales, 1)
        lacking = (top - self.scales[np.arange(len(labels)), labels]) / (top - lowest)
        return {
            Reason.REVERSED: self.reversal > self.reversal_limit + _FOR_NO_CREDIT * lacking,
            Reason.TAKEN_BACK: self.retraction > self.retraction_limit,
        }

    def given(self, labels: Ints) -> "MeaningSigns":
        """With limits that allow for people's levels for these answers to one question, negative if none."""
        best = labels == self.scales.shape[1] - 1
        return replace(
            self,
            reversal_limit=np.maximum(self.reversal_limit, usual_reversal(self.reversal[best])),
            retraction_limit=np.maximum(self.retraction_limit, usual_retraction(self.retraction[labels > 0])),
        )


def meaning_signs(texts: pa.Array | Sequence[str], asked: Asked, peers: Flags | None = None) -> MeaningSigns:
    """The texts are compared with the teacher's own, with training's credited answers, and with `peers`.

    `peers` are some of the texts themselves, which are then all to one question. Without them, a text's
    result does not depend on the others.
    """
    words, learnt = as_words(texts), [head.wording if head else CreditedWording() for head in asked.heads]
    claims, pairs = Claims(words, meaning_tables().opposites), list(zip(asked.questions, learnt, strict=True))
    of_peers = [] if peers is None else [claims.usage(peers)]
    usages = Usages([[_teachers_usage(q), own.usage, *of_peers] for q, own in pairs], asked.indices)
    thinness = _HALVING_TEXTS / (_HALVING_TEXTS + usages.texts)
    limit = _REVERSAL_LIMIT + _FOR_NO_TEXTS * thinness + _AMONG_PEERS * (peers is not None)
    usual = [own.usual_retraction if own.usage.texts else _references_retraction(q) for q, own in pairs]
    return MeaningSigns(
        asked.scales,
        reversal_odds(claims, usages, peers),
        np.maximum(limit, asked.each([own.usual_reversal for own in learnt])),
        retraction_odds(words, usages),
        np.maximum(_RETRACTION_LIMIT, asked.each(usual)),
    )


def trusted_texts(question: Question) -> list[str]:
    """The teacher's own texts that put things the right way round. The references are last."""
    credited = [reference.text for reference in question.references if reference.score > question.scores[0]]
    return [question.context, question.question, *credited]


@lru_cache(maxsize=1 << 14)
def _teachers_usage(question: Question) -> Usage:
    return Claims(as_words(trusted_texts(question)), meaning_tables().opposites).usage(fewest=1)


@lru_cache(maxsize=1 << 14)
def _references_retraction(question: Question) -> float:
    words = as_words(trusted_texts(question))
    return usual_retraction(retraction_odds(words, Usages.for_all(len(words), _teachers_usage(question)))[2:])
