"""What the cross-encoder reads, an answer and then its question's references, and what its output means."""

from collections.abc import Sequence

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.nodes import credits
from grader.inference.tokens import TextTokenizer, Tokens
from grader.questions.bank import Question

_QUESTION_SHARE = 3
"""Beside references, the end of the question gets one part in this many of the second text."""


def second_text(tokenizer: TextTokenizer, question: Question, room: int) -> Ints:
    """The end of the question, and the references of the top score that fit. Only the first may be cut."""
    best = [r.text for r in question.references if r.score == question.scores[-1]]
    tokens = tokenizer.tokenise([question.question, *best])
    asked, *references = np.split(tokens.ids, tokens.offsets[1:-1])
    text = asked[-(room // _QUESTION_SHARE if references else room) :]
    for index, reference in enumerate(references):
        if index == 0 or len(text) + len(reference) <= room:
            text = np.concatenate([text, reference])
    return text[:room]


def pairs(tokenizer: TextTokenizer, answers: Tokens, second_texts: Sequence[Ints]) -> Tokens:
    """Each answer, a separator and its second text. The answer is NLI's premise: it should imply the rest."""
    separator = np.array([tokenizer.sep_id], np.int32)
    own = np.split(answers.ids, answers.offsets[1:-1])
    parts = [part for pair in zip(own, second_texts, strict=True) for part in (pair[0], separator, pair[1])]
    return Tokens.joined(np.concatenate(parts), answers.lengths + 1 + np.array([*map(len, second_texts)]))


def level_weights(question: Question) -> Floats:
    """[3, K], from the logits of no, half and full credit to those of the question's levels.

    The levels lie on the parabola through the three, so one output serves every scale, and keeps its order.
    """
    c = np.asarray(credits(question), np.float32).ravel()
    return np.stack([2 * (c - 0.5) * (c - 1), 4 * c * (1 - c), 2 * c * (c - 0.5)])
