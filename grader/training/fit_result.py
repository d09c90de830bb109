"""What a method of training returns: the heads, and the answers that may serve as evidence for them."""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Flags, Floats
from grader.inference.heads import QuestionHead
from grader.questions.bank import QuestionBank
from grader.responses.labelled import RANDOM, VARIED, Grades, LabelledAnswers
from grader.training.references import were_picked


@dataclass(frozen=True)
class FitResult:
    """See `TrainingState`."""

    heads: dict[str, QuestionHead]
    held_out: LabelledAnswers
    fair: Flags
    out_of_fold_logits: Floats


def validated(heads: dict[str, QuestionHead], questions: QuestionBank, grades: Grades) -> FitResult:
    """The evidence is the validation answers."""
    held_out = grades.validation[~were_picked(questions, grades.validation)]
    return FitResult(heads, held_out, np.ones(len(held_out), bool), np.full((len(held_out), 1), np.nan))


def cross_fitted(
    heads: dict[str, QuestionHead],
    questions: QuestionBank,
    grades: Grades,
    out_of_fold: Floats,
    seed: int,
    excluded: Flags | None = None,
) -> FitResult:
    """The evidence is the training answers by their `out_of_fold` logits, and any validation answers."""
    extra = (0, len(grades.validation))
    right = out_of_fold.argmax(1) == grades.training.labels
    fair = np.pad(
        fair_share(grades.training, right, np.random.default_rng(seed)), extra, constant_values=True
    )
    unseen = ~were_picked(questions, grades.both)
    if excluded is not None:
        unseen &= ~excluded
    logits = np.pad(out_of_fold, (extra, (0, 0)), constant_values=np.nan)
    return FitResult(heads, grades.both[unseen], fair[unseen], logits[unseen])


def fair_share(graded: LabelledAnswers, right: Flags, random: np.random.Generator) -> Flags:
    """Which answers may serve as evidence, given which of them were scored right.

    The answers that `sample` picked for their variety may be easier than a class's answers are. Where the
    model did better on them than on the random ones, successes are dropped until the accuracies are equal.
    """
    varied, by_chance = graded.sampled == VARIED, graded.sampled == RANDOM
    fair = np.ones(len(graded), bool)
    if misses := (by_chance & ~right).sum():
        odds = (by_chance & right).sum() / misses
        allowed = int(odds * (varied & ~right).sum())
        fair[random.permutation(np.flatnonzero(varied & right))[allowed:]] = False
    return fair
