"""The teacher of a cut encoder: the whole, untuned network with a head for each question."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from grader.arrays import Floats, Ints
from grader.inference.calibration import fit_temperature, log_softmax, probabilities
from grader.inference.heads import QuestionHead
from grader.inference.prediction import Predictor
from grader.inference.tokens import Tokens
from grader.networks.model import Model
from grader.questions.bank import QuestionBank
from grader.responses.labelled import Grades, LabelledAnswers
from grader.training.cross_fitting import CachedNetwork, cross_fit
from grader.training.losses import cross_entropy
from grader.training.run import Run

_SOFT_SHARE = 0.4
"""Of each answer's target, the share that is the teacher's probabilities and not the person's grade."""

_EMBEDDING_WEIGHT = 1.5


@dataclass(frozen=True)
class Teacher:
    tokens: Tokens
    vectors: Floats
    """Of the training answers, whose `tokens` those are."""
    soft_labels: Floats
    """Their out-of-fold probabilities, which a slip in an answer's own grade cannot sway."""
    heads: dict[str, QuestionHead]
    validation: LabelledAnswers
    validation_logits: Floats

    @classmethod
    def of(cls, model: Model, questions: QuestionBank, grades: Grades, seed: int, run: Run) -> "Teacher":
        network, training = CachedNetwork(model, model.mixed_precision), grades.training
        heads, out_of_fold = cross_fit(network, questions, training, seed=seed, progress=run.progress)
        tokens = model.tokenizer.tokenise(list(training.texts))
        return cls(
            tokens=tokens,
            vectors=network.encode(tokens),
            soft_labels=probabilities(out_of_fold, 1).astype(np.float32),
            heads=heads,
            validation=grades.validation,
            validation_logits=Predictor(network, questions, heads).logits(grades.validation),
        )

    def embedding_loss(self, rows: Ints, vectors: Tensor) -> Tensor:
        """How far the sentence embeddings in a student's `vectors` of these answers are from its own."""
        width = vectors.shape[1] // 2
        own = torch.as_tensor(self.vectors[rows, :width], device=vectors.device)
        return functional.mse_loss(vectors[:, :width], own)

    def guidance(
        self, rows: Ints, vectors: Tensor, logits: Tensor, credits: Tensor, labels: Tensor
    ) -> Tensor:
        """What to add to a student's cross-entropy on these training answers."""
        soft = torch.as_tensor(self.soft_labels[rows, : logits.shape[1]], device=logits.device)
        softening = cross_entropy(logits, credits, soft) - cross_entropy(logits, credits, labels)
        return _SOFT_SHARE * softening + _EMBEDDING_WEIGHT * self.embedding_loss(rows, vectors)

    def clearly_beats(self, logits: Floats) -> bool:
        """Whether its validation loss is below that of `logits` by over the difference's standard error.

        This is the one-standard-error rule (Breiman et al. 1984), paired. A text counts once.
        """
        counted = self.validation.first_copies()
        labels = self.validation.labels[counted]
        gaps = _losses(logits[counted], labels) - _losses(self.validation_logits[counted], labels)
        return bool(gaps.mean() > gaps.std() / np.sqrt(len(gaps)))


def _losses(logits: Floats, labels: Ints) -> Floats:
    return -log_softmax(logits / fit_temperature(logits, labels))[np.arange(len(labels)), labels]
