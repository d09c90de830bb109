"""How well a model agrees with people's grades: overall, for each question, and for groups of students."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from grader.arrays import Floats, Ints, rows_by_value
from grader.evaluation.blind_grading import Compared
from grader.evaluation.metrics import (
    Agreement,
    Interval,
    Pairs,
    percentile_interval,
    reliability,
    wilson_interval,
)
from grader.evaluation.robustness import Robustness
from grader.questions.bank import Question

LOWEST_QWK = 0.70
LARGEST_SMD = 0.15


@dataclass(frozen=True)
class Result(Agreement):
    """The model against people, on some answers. `smd` is positive where the model is the more generous."""

    intervals: dict[str, Interval | None]
    levels: list[float]
    """The scale, or shares of full marks where the answers have different scales."""
    confusion: list[list[int]]
    """A row for each level that people gave, and a column for each that the model gave."""
    calibration_error: float
    auto: int
    auto_share: float
    auto_agreement: float | None
    between_raters: Agreement | None


@dataclass(frozen=True)
class Evaluation:
    """The figures, and what they rest on. It holds no answer."""

    input: str
    model: str
    model_identity: str
    starter_questions: list[str]
    """Those that the starter graded, because the model was fine-tuned on others."""
    starter_identity: str
    device: str
    agreement: float
    rows: int
    left_out: dict[str, int]
    from_scored_file: bool
    seen_in_training: int
    raters: list[str]
    overall: Result
    mixed_scales: bool
    mean_qwk: float | None
    mean_qwk_interval: Interval | None
    unseen: Result | None
    """The answers that the model was not trained on, where it was trained on some of the others."""
    questions: dict[str, Result]
    flags: dict[str, list[str]]
    """For each question that falls short, the measures on which it does."""
    group_column: str | None = None
    groups: dict[str, Result] = field(default_factory=dict)
    robustness: Robustness | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def find_shortfalls(found: Agreement) -> list[str]:
    short = {
        "qwk": found.qwk is not None and found.qwk < LOWEST_QWK,
        "smd": found.smd is not None and abs(found.smd) > LARGEST_SMD,
    }
    return [name for name, falls_short in short.items() if falls_short]


def compute_result(
    answers: Compared, bank: Sequence[Question], random: np.random.Generator
) -> tuple[Result, Floats]:
    """The figures, and the QWK of each bootstrap sample."""
    scores = np.column_stack([answers.human, answers.model, answers.raters])
    levels, values, indices = _on_one_scale(scores, answers.question_indices, bank)

    def pairs_of(first: Sequence[int], second: Sequence[int]) -> Pairs:
        both = ~np.isnan(scores[:, first] + scores[:, second])
        near = abs(indices[:, first] - indices[:, second]) <= 1
        # An answer's pairs share a weight of 1. Else disputed answers, which get a third rater, count triple.
        weights = both / np.maximum(both.sum(1, keepdims=True), 1)
        return Pairs.of(values[:, first][both], values[:, second][both], near[both], weights[both])

    between_raters = None
    if rater_pairs := list(combinations(range(2, scores.shape[1]), 2)):
        rated = pairs_of(*zip(*rater_pairs, strict=True))
        between_raters = rated.agreement() if len(rated.counts) else None
    pairs, right = pairs_of([0], [1]), answers.human == answers.model
    resampled = pairs.resampled(random)
    intervals = {name: percentile_interval(samples) for name, samples in resampled.items()}
    auto, agreed = int(answers.auto.sum()), int(right[answers.auto].sum())
    found = Result(
        **vars(pairs.agreement()),
        intervals=intervals | {"auto_agreement": wilson_interval(agreed, auto) if auto else None},
        levels=levels.tolist(),
        confusion=pairs.confusion(levels),
        calibration_error=reliability(answers.confidence, right).error,
        auto=auto,
        auto_share=auto / len(right),
        auto_agreement=agreed / auto if auto else None,
        between_raters=between_raters,
    )
    return found, resampled["qwk"]


def _on_one_scale(
    scores: Floats, question_indices: Ints, bank: Sequence[Question]
) -> tuple[Floats, Floats, Ints]:
    """The levels of a common scale, the scores on it, and each score's index on its own question's scale.

    Different scales become shares of full marks. Otherwise a long scale would outweigh the short ones, and
    merely knowing which question an answer belongs to would count as agreement.
    """
    parts = [(np.array(bank[index].scores, float), rows) for index, rows in rows_by_value(question_indices)]
    mixed = len({tuple(scale) for scale, _ in parts}) > 1
    values, indices, levels = np.empty_like(scores), np.empty(scores.shape, int), []
    for scale, rows in parts:
        levels.append(((scale - scale[0]) / np.ptp(scale)).round(12) if mixed else scale)
        indices[rows] = np.searchsorted(scale, scores[rows])
        values[rows] = np.append(levels[-1], np.nan)[indices[rows]]
    return np.unique(np.concatenate(levels)), values, indices
