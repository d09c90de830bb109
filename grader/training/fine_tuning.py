"""Fine-tuning the encoder and the graph on a course's graded answers."""

import random
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from grader.arrays import Ints
from grader.inference.heads import QuestionHead
from grader.inference.nodes import question_nodes
from grader.inference.tokens import Tokens
from grader.networks.model import Model
from grader.questions.bank import QuestionBank
from grader.responses.labelled import LabelledAnswers
from grader.training.augmentation import augmentations, off_topic_is_lowest
from grader.training.losses import CONTRASTIVE_WEIGHT, cross_entropy, objective, ordinal_loss
from grader.training.teacher import Teacher

_SORTED_BATCHES = 64
"""Answers are sorted by length within runs of this many batches, so that there is little padding."""

_FEWEST_STEPS_BETWEEN_REFRESHES = 40
_LINEAR_SCALE = 0.25
"""Slows the learning of each question's linear term against the graph's."""

_NEGATIVES_WEIGHT = 0.2


def batches_by_length(lengths: Ints, size: int, random: np.random.Generator) -> list[Ints]:
    """The rows of batches of similar length, in random order."""
    order = random.permutation(len(lengths))
    sorted_together = np.arange(len(order)) // (_SORTED_BATCHES * size)
    order = order[np.lexsort((lengths[order], sorted_together))]
    return [order[start : start + size] for start in random.permutation(np.arange(0, len(order), size))]


class TrainingBatch(NamedTuple):
    tokens: Tokens
    question_indices: Ints
    """Each answer's question, as an index among those that have graded answers."""
    labels: Ints
    rows: Ints
    """Among the training answers. Those of augmented answers lie past their end."""
    other_questions: Ints
    """For each answer, another question to grade it under as a negative."""


class FineTuning:
    """The task of `loop.fit` for questions with graded answers. Each also gets a linear term of its own.

    `augment` adds augmented answers, and cross-question negatives: credited answers under another question.
    """

    def __init__(
        self,
        model: Model,
        questions: QuestionBank,
        training: LabelledAnswers,
        seed: int,
        *,
        batch: int,
        augment: bool,
        contrastive_weight: float = CONTRASTIVE_WEIGHT,
        ordinal_weight: float = 0,
        teacher: Teacher | None = None,
    ) -> None:
        self.model, self.teacher = model, teacher
        self.random = np.random.default_rng(seed)
        self.bank = questions
        self.training = training
        self.batch = batch
        self.augment = augment
        self.cross_question_negatives = (
            augment and len(training.by_question()) > 1 and off_topic_is_lowest(questions, training)
        )
        self.contrastive_weight, self.ordinal_weight = contrastive_weight, ordinal_weight
        self.indices = {key: index for index, key in enumerate(training.by_question())}
        self.questions = [questions[question_id] for question_id in self.indices]
        shape = (
            len(self.indices),
            max(len(q.scores) for q in self.questions),
            model.encoder.config.vector_size + 1,
        )
        self.linear = nn.Parameter(torch.zeros(shape, device=model.device))
        # The questions' texts are encoded without gradients, and seldom enough to cost little.
        texts = sum(2 + len(question.references) for question in self.questions)
        self.steps_between_refreshes = max(_FEWEST_STEPS_BETWEEN_REFRESHES, 2 * texts // batch)
        self.steps = 0
        self.question_tensors: list[list[Tensor]] = []

    def parameters(self) -> list[nn.Parameter]:
        return [self.linear]

    def epoch(self) -> list[TrainingBatch]:
        graded = self.training
        if self.augment:
            graded += augmentations(self.bank, graded, random.Random(self.random.random()))
        tokens = self.model.tokenizer.tokenise(list(graded.texts))
        question_indices = np.array([self.indices[question_id] for question_id in graded.question_ids])
        parts = batches_by_length(tokens.lengths, self.batch, self.random)
        count = len(self.questions)
        others = (question_indices + self.random.integers(1, max(count, 2), len(tokens))) % count
        self.steps = 0
        return [
            TrainingBatch(tokens.take(rows), question_indices[rows], graded.labels[rows], rows, others[rows])
            for rows in parts
        ]

    def loss(self, batch: TrainingBatch, *, warmed_up: bool) -> Tensor:
        model = self.model
        if self.steps % self.steps_between_refreshes == 0:
            with model.eval().mixed_precision():
                self.question_tensors = [
                    model.to_device(nodes) for nodes in question_nodes(self.questions, model.encode_texts)
                ]
            model.train()
        self.steps += 1
        with model.mixed_precision():
            answers = model.vectors(batch.tokens, padding=0.35)
        # The vectors are at hand, so grading the credited ones under another question too costs little.
        credited = np.flatnonzero((batch.labels > 0) & self.cross_question_negatives)
        labels, count = model.tensor(batch.labels), len(answers)
        outputs = self._forward(
            torch.cat([answers, answers.index_select(0, model.tensor(credited))]),
            np.concatenate([batch.question_indices, batch.other_questions[credited]]),
        )
        logits, similarity, membership, credits = (part[:count] for part in outputs)
        loss = objective(
            logits,
            similarity,
            membership,
            credits,
            labels,
            warmed_up=warmed_up,
            weight=self.contrastive_weight,
        )
        loss = loss + self.ordinal_weight * ordinal_loss(logits, credits, labels)
        if self.teacher and len(real := np.flatnonzero(batch.rows < len(self.training))):
            own = (part.index_select(0, model.tensor(real)) for part in (answers, logits, credits, labels))
            loss = loss + self.teacher.guidance(batch.rows[real], *own)
        if len(credited):
            logits, _, _, credits = (part[count:] for part in outputs)
            loss = loss + _NEGATIVES_WEIGHT * cross_entropy(logits, credits, 0 * labels[: len(credited)])
        return loss

    def _forward(self, answers: Tensor, question_indices: Ints) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Logits, similarity, membership and credits, for answers to these questions."""
        distinct, rows = np.unique(question_indices, return_inverse=True)
        parts = zip(*(self.question_tensors[index] for index in distinct), strict=True)
        context, question, references, membership, credits = (
            _stack_padded(part).index_select(0, self.model.tensor(rows)) for part in parts
        )
        logits, similarity = self.model.graph(answers, context, question, references, membership, credits)
        # Not plain indexing, whose gradient is summed in whatever order the threads finish.
        own = self.linear.index_select(0, self.model.tensor(question_indices))
        own = _LINEAR_SCALE * own[:, : logits.shape[1]]
        logits = logits + (own[..., :-1] @ answers[..., None])[..., 0] + own[..., -1]
        return logits, similarity, membership, credits

    def heads(self) -> Mapping[str, QuestionHead]:
        linear = _LINEAR_SCALE * self.linear.detach().cpu().numpy()
        own = {q.fingerprint: rows[: len(q.scores)] for q, rows in zip(self.questions, linear, strict=True)}
        return {key: QuestionHead.linear(rows[:, :-1], rows[:, -1]) for key, rows in own.items()}


def _stack_padded(parts: tuple[Tensor, ...]) -> Tensor:
    """Tensors with a leading axis of 1, stacked along it, with zeros where their other sizes fall short."""
    stacked = parts[0].new_zeros(len(parts), *np.max([part.shape[1:] for part in parts], axis=0))
    for row, part in zip(stacked, parts, strict=True):
        row[tuple(map(slice, part.shape[1:]))] = part[0]
    return stacked
