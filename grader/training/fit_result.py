"""What a way of training hands over: what it learnt, and the answers that can vouch for it."""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Flags, Floats
from grader.inference.heads import QuestionHead
from grader.questions.bank import QuestionBank
from grader.responses.labelled import RANDOM, VARIED, LabelledAnswers
from grader.training.references import were_picked


@dataclass(frozen=True)
class FitResult:
    """See `Checkpoint`."""

    heads: dict[str, QuestionHead]
    held_out: LabelledAnswers
    corrections: Floats


def validated(
    learnt: dict[str, QuestionHead], questions: QuestionBank, validation: LabelledAnswers
) -> FitResult:
    fair = validation[~were_picked(questions, validation)]
    return FitResult(learnt, fair, np.zeros((len(fair), max(len(q.scores) for q in questions.values()))))


def cross_fitted(
    learnt: dict[str, QuestionHead],
    questions: QuestionBank,
    training: LabelledAnswers,
    validation: LabelledAnswers,
    unseen: Floats,
    final: Floats,
    seed: int,
) -> FitResult:
    """The training answers' logits are `unseen` from the folds without them, and `final` from the model."""
    corrections = np.pad(_difference(unseen, final), ((0, len(validation)), (0, 0)))
    right = unseen.argmax(1) == training.labels
    fair = np.append(fair_share(training, right, np.random.default_rng(seed)), np.ones(len(validation), bool))
    fair &= ~were_picked(questions, training + validation)
    return FitResult(learnt, (training + validation)[fair], corrections[fair])


def fair_share(graded: LabelledAnswers, right: Flags, random: np.random.Generator) -> Flags:
    """Which answers may serve as evidence, given which of them were scored right.

    The answers that `sample` picked for their variety may be easier than a class's answers are. Where the
    model did better on them than on the random ones, successes are set aside until it did not.
    """
    varied, by_chance = graded.sampled == VARIED, graded.sampled == RANDOM
    fair = np.ones(len(graded), bool)
    if misses := (by_chance & ~right).sum():
        odds = (by_chance & right).sum() / misses
        allowed = int(odds * (varied & ~right).sum())
        fair[random.permutation(np.flatnonzero(varied & right))[allowed:]] = False
    return fair


def _difference(logits: Floats, others: Floats) -> Floats:
    """`logits - others`, with zeros past the end of a short scale."""
    return np.subtract(logits, others, out=np.zeros_like(logits), where=np.isfinite(logits))
