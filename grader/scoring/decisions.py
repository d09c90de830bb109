"""From a raw prediction to a grade: the score, its confidence, the matched reference and the status."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grader.arrays import Flags, Floats
from grader.inference.bundle import Bundle, evidence_key
from grader.inference.calibration import known_thresholds, new_question_threshold, probabilities
from grader.inference.heads import QuestionHead
from grader.inference.prediction import Prediction
from grader.outcomes import Reason
from grader.questions.bank import Question
from grader.scoring.copies import NONE, find_copies

CUDA_TOLERANCE = 0.02
"""How far fp16 batching may move a probability. On CUDA, `auto` needs this much above the threshold."""

MATCH_SIMILARITY = 0.5
"""An answer that is less like every reference of its score than this matches none."""

MATCH_CONFIDENCE = 0.5
"""Below this, feedback for the suggested score is too likely to be the wrong feedback."""

REASONS = list(Reason)

DECISION = np.dtype(
    [
        ("score", np.float64),
        ("confidence", np.float64),
        ("reference", np.int32),
        ("similarity", np.float64),
        ("reason", np.int8),
        ("novelty", np.float64),
    ]
)
"""A decided row. `reference` is a place among the question's, and `reason` one in REASONS, or NONE."""


def undecided(count: int) -> np.ndarray:
    return np.full(count, np.array((np.nan, np.nan, NONE, np.nan, NONE, np.nan), DECISION))


@dataclass(frozen=True)
class Policy:
    """How one question's logits become grades. With no threshold, the evidence supports no `auto`."""

    temperature: float
    threshold: float | None


def policies(bundle: Bundle, agreement: float, device: str) -> Callable[[Question], Policy]:
    known = known_thresholds(bundle.known, agreement)
    new = new_question_threshold(bundle.new, agreement)
    margin = CUDA_TOLERANCE if device == "cuda" else 0

    def policy(question: Question) -> Policy:
        trained = question.fingerprint in bundle.heads
        threshold = known.get(evidence_key(question)) if trained else new
        temperature = (bundle.known if trained else bundle.new).temperature
        return Policy(temperature, None if threshold is None else threshold + margin)

    return policy


def decide(
    prediction: Prediction,
    policy: Policy,
    human_scores: Floats,
    texts: list[str],
    learnt: QuestionHead | None,
    suspicions: dict[Reason, Flags],
    doubts: dict[Reason, Flags],
) -> np.ndarray:
    """Decide the prediction's rows. `human_scores` is NaN where no person has graded.

    `doubts` always send a row to review. `suspicions` do so where the model would give it credit.
    """
    question, similarity = prediction.question, prediction.similarity
    decided = undecided(len(prediction.rows))
    probs = probabilities(prediction.logits, policy.temperature)
    reference_scores = np.array([reference.score for reference in question.references])
    copied, exact = find_copies(question, texts, similarity)
    # A near copy takes its reference's score, but only the model's confidence in it: a slip may matter.
    levels = probs.argmax(1)
    levels[copied != NONE] = np.searchsorted(question.scores, reference_scores[copied[copied != NONE]])
    score, confidence = np.array(question.scores)[levels], probs[np.arange(len(levels)), levels]

    # A person has already given these texts their score: a grader, or the author of the reference.
    given = np.full(len(texts), np.nan)
    if learnt:
        earlier = learnt.earlier_labels(texts)
        given[earlier >= 0] = np.array(question.scores)[earlier[earlier >= 0]]
    given[exact] = score[exact]
    given = np.where(np.isnan(human_scores), given, human_scores)
    score, confidence = np.where(np.isnan(given), (score, confidence), (given, np.ones(len(given))))
    decided["score"], decided["confidence"] = score, confidence.round(4)
    decided["novelty"] = prediction.novelty

    if question.references:
        repeats = np.arange(len(reference_scores)) == copied[:, None]
        possible = reference_scores == score[:, None]
        resembles = (similarity >= MATCH_SIMILARITY) & (confidence >= MATCH_CONFIDENCE)[:, None]
        possible &= resembles | repeats
        best = np.where(possible, np.where(repeats, np.inf, prediction.closeness), -np.inf).argmax(1)
        matched = possible.any(1)
        decided["reference"][matched] = best[matched]
        decided["similarity"][matched] = similarity[matched, best[matched]].astype(np.float64).round(4)

    if policy.threshold is None:
        decided["reason"] = REASONS.index(Reason.NO_EVIDENCE)
    else:
        decided["reason"][confidence < policy.threshold] = REASONS.index(Reason.LOW_CONFIDENCE)
    credited = np.isnan(given) & (score > question.scores[0])
    for reason, flagged in suspicions.items():
        decided["reason"][flagged & credited] = REASONS.index(reason)
    for reason, flagged in doubts.items():
        decided["reason"][flagged] = REASONS.index(reason)
    return decided
