"""Signs that an answer looks like a right one but does not mean it. Only English is understood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from grader.arrays import Flags, Floats, Ints
from grader.inference.heads import QuestionHead
from grader.inference.meaning_tables import meaning_tables
from grader.inference.nodes import credits
from grader.inference.polarity import Claims, Usage, reversal_odds
from grader.inference.retraction import retraction_limit, retraction_odds
from grader.inference.words import as_words
from grader.outcomes import Reason
from grader.questions.bank import Question

_REVERSAL_LIMIT = -2.0
"""In log odds. It stops about 2% of real answers, and the check for retractions under 1%."""
_FOR_NO_CREDIT = 5
"""What the limit rises by as the credit falls to none. Less is then at stake, and a partly right answer
often departs from the usual wording."""
_FOR_NO_TEXTS, _HALVING_TEXTS = 1.6, 50
"""What it rises by when few texts were counted, as much that is right is then missing from the counts."""


@dataclass(frozen=True)
class MeaningSigns:
    """What the checks find in some answers to one question, whatever their scores."""

    reversal: Floats  # [N], how far the log odds are above the limit for full credit
    lenience: Floats  # [K], how far they may be at each level
    retraction: Floats  # [N], log odds
    retraction_limit: float

    def suspicions(self, labels: Ints) -> dict[Reason, Flags]:
        """If the answers were to get these levels."""
        return {
            Reason.REVERSED: self.reversal > self.lenience[labels],
            Reason.TAKEN_BACK: self.retraction > self.retraction_limit,
        }


def meaning_signs(
    texts: Sequence[str], question: Question, head: QuestionHead | None, peers: Flags | None = None
) -> MeaningSigns:
    """The texts are compared with the teacher's own, with training's credited answers, and with `peers`.

    `peers` are some of the texts themselves. Without them, a text's result does not depend on the others.
    """
    tables, words = meaning_tables(), as_words(texts)
    claims = Claims(words, tables.opposites)
    teachers, limit = _from_the_teacher(question)
    usages = [teachers, *([head.usage] if head else []), *([] if peers is None else [claims.usage(peers)])]
    odds = reversal_odds(*claims.evidence(usages, peers), tables.reversal, len(texts))
    thinness = _HALVING_TEXTS / (_HALVING_TEXTS + sum(usage.texts for usage in usages))
    return MeaningSigns(
        reversal=odds - _REVERSAL_LIMIT - _FOR_NO_TEXTS * thinness,
        lenience=_FOR_NO_CREDIT * (1 - credits(question)),
        retraction=retraction_odds(words, usages),
        retraction_limit=head.retraction_limit if head and head.usage.texts else limit,
    )


def trusted_texts(question: Question) -> list[str]:
    """The teacher's own texts that put things the right way round. The references are last."""
    credited = [reference.text for reference in question.references if reference.score > question.scores[0]]
    return [question.context, question.question, *credited]


@lru_cache(maxsize=1024)
def _from_the_teacher(question: Question) -> tuple[Usage, float]:
    words = as_words(trusted_texts(question))
    usage = Claims(words, meaning_tables().opposites).usage(fewest=1)
    return usage, retraction_limit(retraction_odds(words, [usage])[2:])
