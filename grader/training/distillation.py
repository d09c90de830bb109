"""Repairing a cut encoder on the course's own texts, so that the graph can read its vectors again."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from grader.arrays import Ints
from grader.networks.model import Model
from grader.training.fine_tuning import batches_by_length
from grader.training.loop import Schedule, fit
from grader.training.run import Run
from grader.training.teacher import Teacher

_RATE = 6e-4
_BATCH = 32
_ANSWERS_SEEN = 8000
_MOST_EPOCHS = 6


@dataclass(frozen=True)
class _Distillation:
    """The task of `loop.fit` that brings a model's sentence embeddings close to the teacher's."""

    model: Model
    teacher: Teacher
    random: np.random.Generator

    def parameters(self) -> list[nn.Parameter]:
        return []

    def epoch(self) -> list[Ints]:
        return batches_by_length(self.teacher.tokens.lengths, _BATCH, self.random)[: _ANSWERS_SEEN // _BATCH]

    def loss(self, batch: Ints, *, warmed_up: bool) -> Tensor:
        with self.model.eval().mixed_precision():  # Without dropout, as the teacher's were made.
            vectors = self.model.vectors(self.teacher.tokens.take(batch), padding=0.35)
        return self.teacher.embedding_loss(batch, vectors)


def distil(model: Model, teacher: Teacher, seed: int, run: Run, stage: str) -> None:
    epochs = min(max(round(_ANSWERS_SEEN / len(teacher.tokens)), 1), _MOST_EPOCHS)
    task = _Distillation(model, teacher, np.random.default_rng(seed))
    fit(model, task, Schedule(epochs, _RATE, graph_rate=0), run, stage=stage)
