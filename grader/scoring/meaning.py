"""Signs that an answer looks like a right one but does not mean it. Only English is understood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from grader.arrays import Flags, Floats, Ints
from grader.inference.credited_wording import CreditedWording
from grader.inference.heads import QuestionHead
from grader.inference.meaning_tables import meaning_tables
from grader.inference.nodes import credits
from grader.inference.polarity import Claims, Usage, reversal_odds, usual_reversal
from grader.inference.retraction import retraction_odds, usual_retraction
from grader.inference.words import as_words
from grader.outcomes import Reason
from grader.questions.bank import Question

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
    """Each answer's log odds in the two checks, and the question's limits."""

    question: Question
    reversal: Floats
    reversal_limit: float
    retraction: Floats
    retraction_limit: float

    def suspicions(self, labels: Ints) -> dict[Reason, Flags]:
        """If the answers were to get these levels."""
        lenience = _FOR_NO_CREDIT * (1 - credits(self.question)[labels])
        return {
            Reason.REVERSED: self.reversal > self.reversal_limit + lenience,
            Reason.TAKEN_BACK: self.retraction > self.retraction_limit,
        }

    def given(self, labels: Ints) -> "MeaningSigns":
        """With limits that allow for the levels which people gave to these answers, negative where none."""
        best = labels == len(self.question.scores) - 1
        return replace(
            self,
            reversal_limit=max(self.reversal_limit, usual_reversal(self.reversal[best])),
            retraction_limit=max(self.retraction_limit, usual_retraction(self.retraction[labels > 0])),
        )


def meaning_signs(
    texts: pa.Array | Sequence[str], question: Question, head: QuestionHead | None, peers: Flags | None = None
) -> MeaningSigns:
    """The texts are compared with the teacher's own, with training's credited answers, and with `peers`.

    `peers` are some of the texts themselves. Without them, a text's result does not depend on the others.
    """
    words, learnt = as_words(texts), head.wording if head else CreditedWording()
    claims = Claims(words, meaning_tables().opposites)
    teachers, of_references = _from_the_teacher(question)
    usages = [teachers, learnt.usage, *([] if peers is None else [claims.usage(peers)])]
    thinness = _HALVING_TEXTS / (_HALVING_TEXTS + sum(usage.texts for usage in usages))
    limit = _REVERSAL_LIMIT + _FOR_NO_TEXTS * thinness + _AMONG_PEERS * (peers is not None)
    return MeaningSigns(
        question,
        reversal_odds(claims, usages, peers),
        max(limit, learnt.usual_reversal),
        retraction_odds(words, usages),
        max(_RETRACTION_LIMIT, learnt.usual_retraction if learnt.usage.texts else of_references),
    )


def trusted_texts(question: Question) -> list[str]:
    """The teacher's own texts that put things the right way round. The references are last."""
    credited = [reference.text for reference in question.references if reference.score > question.scores[0]]
    return [question.context, question.question, *credited]


@lru_cache(maxsize=1024)
def _from_the_teacher(question: Question) -> tuple[Usage, float]:
    words = as_words(trusted_texts(question))
    usage = Claims(words, meaning_tables().opposites).usage(fewest=1)
    return usage, usual_retraction(retraction_odds(words, [usage])[2:])
