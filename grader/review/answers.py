"""One question's distinct answers, with all that the model has to say about them before any is graded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grader.arrays import Flags, Floats, Ints
from grader.inference.tokens import Tokens
from grader.questions.bank import Question
from grader.questions.plain import key_under
from grader.responses.platforms.markup import cannot_be_seen
from grader.scoring.asked import NONE
from grader.scoring.decisions import decide, nothing_given
from grader.scoring.meaning import MeaningSigns, meaning_signs
from grader.scoring.scorer import Scorer


@dataclass(frozen=True)
class Examples:
    """A question's references, which its head learns from as it does from graded answers."""

    tokens: Tokens
    vectors: Floats
    logits: Floats
    labels: Ints


@dataclass(frozen=True)
class Answers:
    """Every array has a row for each distinct answer."""

    question: Question
    texts: Sequence[str]  # As the first student to give each answer wrote it
    counts: Ints  # How many rows have it
    tokens: Tokens
    outlines: Ints
    vectors: Floats  # [N, D]
    logits: Floats  # [N, K], after temperature scaling
    doubted: Flags  # A person must read it
    suspected: Flags  # A person must read it if it would get credit
    meaning: MeaningSigns
    covered: Flags  # It needs no reading: it repeats a reference, or the model's own evidence covers it
    trained: bool  # Whether the model was trained on this question
    examples: Examples | None

    @cached_property
    def rows(self) -> dict[str, int]:
        """By `answer_key`."""
        return {key_under(self.question, text): row for row, text in enumerate(self.texts)}

    def find(self, text: str) -> int | None:
        return self.rows.get(key_under(self.question, text))

    def may_not_mean_it(self, suggestions: Ints, labels: Ints) -> Flags:
        """Which seem reversed or taken back, given the suggested levels and people's grades."""
        return np.any(list(self.meaning.given(labels).suspicions(suggestions).values()), 0)


def inspect_answers(
    scorer: Scorer, question_id: str, texts: Iterable[str], always_read: Iterable[str] = ()
) -> Answers:
    """`texts` has one entry for each row that is not blank."""
    scorer = scorer.scorer_of(question_id)
    question, predictor = scorer.questions[question_id], scorer.predictor
    spelling: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text, count in Counter(texts).items():
        spelling.setdefault(key := key_under(question, text), text)
        counts[key] += count
    distinct = list(spelling.values())
    seen, policy = scorer.inspect(question_id, distinct), scorer.policies[question_id]
    decided = decide(seen, nothing_given(len(distinct)))
    trained = question_id in predictor.heads
    logits = seen.prediction.logits / policy.temperature
    examples = None
    if not trained and question.references and scorer.bundle.grades_new_questions:
        own = scorer.inspect(question_id, [reference.text for reference in question.references])
        labels = np.searchsorted(question.scores, [reference.score for reference in question.references])
        examples = Examples(
            own.checks.tokens, own.vectors, own.prediction.logits / policy.temperature, labels
        )
    elif not trained:
        logits = np.zeros_like(logits)
    wanted = {key_under(question, text) for text in always_read}
    for_a_person = np.array([key in wanted for key in spelling]) | decided["disputed"]
    for_a_person |= np.asarray(cannot_be_seen(seen.checks.texts))
    covered = ~for_a_person & (~np.isnan(decided["precedent"]) | trained & (decided["reason"] == NONE))
    return Answers(
        question=question,
        texts=distinct,
        counts=np.array(list(counts.values())),
        tokens=seen.checks.tokens,
        outlines=seen.checks.values.outlines,
        vectors=seen.vectors,
        logits=logits,
        doubted=for_a_person | np.any(list(seen.checks.doubts.values()), 0),
        suspected=np.any(list(seen.checks.suspicions.values()), 0),
        meaning=meaning_signs(seen.checks.texts, seen.asked, np.ones(len(distinct), bool)),
        covered=covered,
        trained=trained,
        examples=examples,
    )
