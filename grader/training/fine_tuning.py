"""Fine-tuning the encoder and the graph on a course's graded answers."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from grader.calibration import fitted_loss
from grader.graded import Graded
from grader.learnt import Learnt
from grader.nodes import question_nodes
from grader.prediction import Predictor
from grader.questions import QuestionBank
from grader.tokens import Ints
from grader.training.losses import objective
from grader.training.model import Model

BATCH = 16
_SORTED_TOGETHER = 32 * BATCH
_FEWEST_STEPS_BETWEEN_REFRESHES = 40
_LINEAR_SCALE = 0.25


class FineTuning:
    """The task of `loop.fit` for questions with graded answers. Each also gets a linear term of its own."""

    def __init__(self, model: Model, questions: QuestionBank, training: Graded, seed: int) -> None:
        self.model = model
        self.random = np.random.default_rng(seed)
        self.bank = questions
        numbers = {question_id: number for number, question_id in enumerate(training.by_question())}
        self.questions = [questions[question_id] for question_id in numbers]
        self.numbers = np.array([numbers[question_id] for question_id in training.question_ids])
        self.levels = training.levels
        self.tokens = model.vocabulary.tokenise(list(training.texts))
        shape = len(numbers), max(len(q.scores) for q in self.questions), 2 * model.encoder.shape.width + 2
        self.linear = nn.Parameter(torch.zeros(shape, device=model.device))
        # The questions' texts are encoded without gradients, and seldom enough to cost little.
        texts = sum(2 + len(question.references) for question in self.questions)
        self.steps_between_refreshes = max(_FEWEST_STEPS_BETWEEN_REFRESHES, 2 * texts // BATCH)
        self.steps = 0
        self.held: list[list[Tensor]] = []

    def parameters(self) -> list[nn.Parameter]:
        return [self.linear]

    def epoch(self) -> list[Ints]:
        """Batches of similar length, in random order."""
        order, lengths = self.random.permutation(len(self.tokens)), self.tokens.lengths
        order = order[np.lexsort((lengths[order], np.arange(len(order)) // _SORTED_TOGETHER))]
        starts = self.random.permutation(np.arange(0, len(order), BATCH))
        return [order[start : start + BATCH] for start in starts]

    def loss(self, batch: Ints, *, warm: bool) -> Tensor:
        model = self.model
        if self.steps % self.steps_between_refreshes == 0:
            with model.eval().mixed_precision():
                self.held = [
                    model.hold(nodes) for nodes in question_nodes(self.questions, model.encode_texts)
                ]
            model.train()
        self.steps += 1
        with model.mixed_precision():
            answers = model.vectors(self.tokens.take(batch))
        parts = zip(*(self.held[number] for number in self.numbers[batch]), strict=True)
        context, question, references, membership, levels = map(_stack_padded, parts)
        logits, similarity = model.graph(answers, context, question, references, membership, levels)
        # Not plain indexing, whose gradient is summed in whatever order the threads finish.
        own = self.linear.index_select(0, model.tensor(self.numbers[batch]))
        own = _LINEAR_SCALE * own[:, : logits.shape[1]]
        logits = logits + (own[..., :-1] @ answers[..., None])[..., 0] + own[..., -1]
        return objective(logits, similarity, membership, levels, model.tensor(self.levels[batch]), warm=warm)

    def learnt(self) -> Mapping[str, Learnt]:
        linear = _LINEAR_SCALE * self.linear.detach().cpu().numpy()
        own = {q.fingerprint: rows[: len(q.scores)] for q, rows in zip(self.questions, linear, strict=True)}
        return {key: Learnt.linear(rows[:, :-1], rows[:, -1]) for key, rows in own.items()}

    def loss_on(self, validation: Graded) -> float:
        with self.model.mixed_precision():
            logits = Predictor(self.model, self.bank, self.learnt()).logits(validation)
        return fitted_loss(logits, validation.levels)


def _stack_padded(parts: tuple[Tensor, ...]) -> Tensor:
    """Tensors with a leading axis of 1, stacked along it, with zeros where their other sizes fall short."""
    stacked = parts[0].new_zeros(len(parts), *np.max([part.shape[1:] for part in parts], axis=0))
    for row, part in zip(stacked, parts, strict=True):
        row[tuple(map(slice, part.shape[1:]))] = part[0]
    return stacked
