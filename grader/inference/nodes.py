"""A question as the relational graph takes it in."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from grader.arrays import Floats
from grader.questions.bank import Question
from grader.questions.plain import plain_question


class QuestionNodes(NamedTuple):
    """The graph's inputs other than the answers, with a leading axis of questions. See `AsRRN.forward`."""

    context: Floats
    question: Floats
    references: Floats
    membership: Floats
    credits: Floats

    @classmethod
    def stacked(cls, each: Sequence["QuestionNodes"]) -> "QuestionNodes":
        """Of questions that have the same numbers of references and of levels."""
        return cls(*map(np.concatenate, zip(*each, strict=True)))


GRAPH_INPUTS = ("context", "question", "references", "membership", "levels")
"""What the exported graph calls the fields of `QuestionNodes`."""


def credits(question: Question) -> Floats:
    """Each level's share of the full credit, from 0 to 1."""
    scores = np.array(question.scores, np.float64)
    return ((scores - scores[0]) / (scores[-1] - scores[0])).astype(np.float32)


def question_nodes(
    questions: Sequence[Question], encode: Callable[[list[str]], Floats]
) -> list[QuestionNodes]:
    """Encode the questions' texts, each distinct one once."""
    questions = [plain_question(question) for question in questions]
    texts = list(
        dict.fromkeys(
            text for q in questions for text in (q.context, q.question, *(r.text for r in q.references))
        )
    )
    vectors = dict(zip(texts, encode(texts), strict=True))
    nodes = []
    for question in questions:
        nothing = np.zeros_like(vectors[question.question])
        # With no references, one that belongs to no level keeps the shapes valid.
        references = [vectors[r.text] for r in question.references] or [nothing]
        scores = np.array([r.score for r in question.references] or [np.nan])
        parts = (
            vectors[question.context] if question.context else nothing,
            vectors[question.question],
            references,
            scores[:, None] == question.scores,
            credits(question),
        )
        nodes.append(QuestionNodes(*(np.array(part, np.float32)[None] for part in parts)))
    return nodes
