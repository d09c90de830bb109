"""What the cross-encoder reads, an answer and then its question's references, and what its output means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.inference.manifest import CrossEncoderConfig
from grader.inference.nodes import credits
from grader.inference.tokens import TextTokenizer, Tokens
from grader.questions.bank import PICKED, Question, QuestionBank
from grader.questions.plain import plain_question
from grader.responses.labelled import LabelledAnswers

CREDITS = 3
"""The cross-encoder has an output each for no, half and full credit."""

_QUESTION_SHARE = 3
"""Beside references, the end of the question gets one part in this many of the second text."""

_Done = Callable[[Ints], None]


class PairNetwork(Protocol):
    """The cross-encoder, in torch or in ONNX Runtime."""

    @property
    def config(self) -> CrossEncoderConfig: ...

    @property
    def tokenizer(self) -> TextTokenizer: ...

    def run_encoder(self, tokens: Tokens, done: _Done | None = None, /) -> Floats:
        """For each pair, the logits [N, 3] of no, half and full credit."""


@dataclass(frozen=True)
class PairGraph:
    """A `PairNetwork` whose `run_encoder` is any function."""

    config: CrossEncoderConfig
    tokenizer: TextTokenizer
    run: Callable[[Tokens, _Done | None], Floats]

    def run_encoder(self, tokens: Tokens, done: _Done | None = None) -> Floats:
        return self.run(tokens, done)


class Reading(NamedTuple):
    """What the cross-encoder makes of some answers."""

    logits: Floats | None
    """[N, K] to add to AsRRN's, weighted, and 0 past the end of a short scale. None without one."""
    overflows: Flags
    """Which pairs were longer than it can read."""


def top_references(question: Question) -> list[str]:
    """The written references of the top score. Picked ones are left out, since they change with AsRRN."""
    top = question.scores[-1]
    return [r.text for r in question.references if r.score == top and not r.id.startswith(PICKED)]


def second_text(network: PairNetwork, question: Question) -> Ints:
    """The end of the question, and the top references that fit. Only the first of them may be cut."""
    question, room = plain_question(question), network.config.reference_tokens
    tokens = network.tokenizer.tokenise([question.question, *top_references(question)])
    asked, *references = np.split(tokens.ids, tokens.offsets[1:-1])
    text = asked[-(room // _QUESTION_SHARE if references else room) :]
    for index, reference in enumerate(references):
        if index == 0 or len(text) + len(reference) <= room:
            text = np.concatenate([text, reference])
    return text[:room]


def pairs(
    network: PairNetwork, questions: Sequence[Question], indices: Ints, texts: pa.Array | Sequence[str]
) -> Tokens:
    """Each answer, a separator and its second text. The answer is NLI's premise: it should imply the rest."""
    separator = np.array([network.tokenizer.sep_id], np.int32)
    endings = {i: np.concatenate([separator, second_text(network, questions[i])]) for i in np.unique(indices)}
    answers = network.tokenizer.tokenise(texts)
    own = np.split(answers.ids, answers.offsets[1:-1])
    joined = [np.concatenate([answer, endings[i]]) for answer, i in zip(own, indices, strict=True)]
    return Tokens.joined(np.concatenate(joined), np.array([len(pair) for pair in joined]))


def level_weights(question: Question) -> Floats:
    """[3, K], from the logits of no, half and full credit to those of the question's levels.

    The levels lie on the parabola through the three, so one output serves every scale, and knows its order.
    """
    c = credits(question)
    return np.stack([2 * (c - 0.5) * (c - 1), 4 * c * (1 - c), 2 * c * (c - 0.5)])


def read(
    network: PairNetwork | None,
    questions: Sequence[Question],
    indices: Ints,
    texts: pa.Array,
    done: _Done | None = None,
) -> Reading:
    """Read each answer with the question at its index. `done` hears of the finished rows.

    Its logits stay 0 for a question that it has neither a reference for nor been trained on.
    """
    if network is None:
        return Reading(None, np.zeros(len(indices), bool))
    asked, learnt = np.unique(indices).tolist(), set(network.config.learnt_without_references)
    readable = [i for i in asked if top_references(questions[i]) or questions[i].content_key in learnt]
    is_read = np.isin(indices, readable)
    rows, report = np.flatnonzero(is_read), done or (lambda rows: None)
    levels = max(len(questions[i].scores) for i in asked)
    logits, overflows = np.zeros((len(indices), levels), np.float32), np.zeros(len(indices), bool)
    report(np.flatnonzero(~is_read))
    if len(rows):
        tokens = pairs(network, questions, indices[rows], texts.take(rows))
        overflows[rows] = network.tokenizer.overflows(tokens)
        outputs = network.config.weight * network.run_encoder(tokens, lambda own: report(rows[own]))
        for index, own in rows_by_value(indices[rows]):
            weights = level_weights(questions[index])
            # Not a matrix product, whose rounding depends on the number of rows.
            logits[rows[own], : weights.shape[1]] = (outputs[own, :, None] * weights).sum(1)
    return Reading(logits, overflows)


def indices_in(questions: QuestionBank, answers: LabelledAnswers) -> Ints:
    places = {key: place for place, key in enumerate(questions)}
    return np.array([places[key] for key in answers.question_ids], int)
