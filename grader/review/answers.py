"""One question's distinct answers, with all that the model has to say about them before any is graded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints
from grader.inference.tokens import Tokens
from grader.outcomes import Status
from grader.questions.bank import Question
from grader.scoring.legibility import unreadable
from grader.scoring.scorer import Scorer
from grader.scoring.suspicion import suspicions
from grader.text import answer_key


@dataclass(frozen=True)
class Answers:
    """Every array has a row for each distinct answer."""

    question: Question
    texts: Sequence[str]  # As the first student to give each answer wrote it
    counts: Ints  # How many rows have it
    tokens: Tokens
    vectors: Floats  # [N, D]
    logits: Floats  # [N, K], after temperature scaling
    doubted: Flags  # A person must read it
    suspected: Flags  # A person must read it if it would get credit
    covered: Flags  # It needs no reading: it repeats a reference, or the model's own evidence covers it
    trained: bool  # Whether the model was trained on this question

    @cached_property
    def rows(self) -> dict[str, int]:
        """By `answer_key`."""
        return {answer_key(text): row for row, text in enumerate(self.texts)}


def inspect_answers(
    scorer: Scorer,
    question_id: str,
    texts: Iterable[str],
    always_read: Iterable[str] = (),
    earlier: Answers | None = None,
) -> Answers:
    """`texts` has one entry for each row that is not blank.

    Give the same texts' `earlier` result after the question has changed, and they are not encoded again.
    """
    spelling: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text, count in Counter(texts).items():
        spelling.setdefault(key := answer_key(text), text)
        counts[key] += count
    distinct = list(spelling.values())
    column, predictor, bundle = pa.array(distinct, pa.string()), scorer.predictor, scorer.bundle
    indices = np.full(len(distinct), predictor.question_indices[question_id])
    tokens = bundle.tokenizer.tokenise(column)
    vectors = earlier.vectors if earlier and earlier.texts == distinct else predictor.encode(indices, tokens)
    (prediction,) = predictor.predict(indices, tokens, vectors)
    question, head = prediction.question, predictor.heads.get(question_id)
    logits = prediction.logits / scorer._policy(question).temperature
    limit = bundle.manifest["fragmentation_limit"]
    doubted = bundle.tokenizer.overflows(tokens) | unreadable(column, tokens, bundle.token_kinds, limit, head)
    wanted = set(map(answer_key, always_read))
    doubted |= np.array([key in wanted for key in spelling])
    signs = suspicions(column, tokens, question, bundle.tokenizer, bundle.word_order)
    covered = np.isin(list(spelling), [answer_key(reference.text) for reference in question.references])
    if head:
        statuses = scorer.grade(pa.array([question_id] * len(distinct)), column)["status"]
        covered = np.array(statuses.to_pylist()) == Status.AUTO.value
    return Answers(
        scorer.questions[question_id],
        distinct,
        np.array(list(counts.values())),
        tokens,
        vectors,
        logits if head or (question.references and bundle.grades_new_questions) else np.zeros_like(logits),
        doubted,
        np.any(list(signs.values()), 0),
        covered & ~doubted,
        head is not None,
    )
