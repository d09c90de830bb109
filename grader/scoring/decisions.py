"""From a raw prediction to the model's decision on a text: its score, confidence and matched reference."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from grader.arrays import Flags, Floats, Ints
from grader.inference.calibration import Policy, probabilities
from grader.inference.heads import DISPUTED, UNSEEN, QuestionHead
from grader.inference.prediction import Prediction
from grader.inference.tokens import Tokens
from grader.outcomes import Reason
from grader.questions.plain import plain_question
from grader.scoring.copies import NONE, find_copies
from grader.scoring.meaning import meaning_signs
from grader.scoring.values import Findings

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
        ("confidence", np.float64),  # the model's probability of that score
        ("reference", np.int32),  # an index into the question's references, or NONE
        ("similarity", np.float64),
        ("reason", np.int8),  # why the model alone would ask for review: an index into REASONS, or NONE
        ("novelty", np.float64),
        ("precedent", np.float64),  # the score that this very text has as a reference, or had in training
        ("disputed", np.bool_),  # it had different scores in training
    ]
)


class Authority(IntEnum):
    """What a score that comes from outside the model takes the place of."""

    SUGGESTION = 0  # a score of the model's that needs review
    AUDIT = 1  # any score of the model's
    PERSON = 2  # a precedent too


GIVEN = np.dtype([("score", np.float64), ("authority", np.int8)])


def undecided(count: int) -> np.ndarray:
    return np.full(count, np.array((np.nan, np.nan, NONE, np.nan, NONE, np.nan, np.nan, False), DECISION))


def nothing_given(count: int) -> np.ndarray:
    return np.full(count, np.array((np.nan, Authority.SUGGESTION), GIVEN))


@dataclass(frozen=True)
class Inspection:
    """All that the model and the checks make of some answers to one question."""

    texts: list[str]
    """Without their markup."""
    tokens: Tokens
    outlines: Ints
    vectors: Floats
    prediction: Prediction
    head: QuestionHead | None
    values: Findings
    """The prediction's logits already have the scores that these decide."""
    trained_labels: Ints
    """Each text's label in training, as `QuestionHead.earlier_labels` gives it."""
    doubts: dict[Reason, Flags]
    """These always send an answer to review."""
    suspicions: dict[Reason, Flags]
    """These send it to review where it would get credit."""


def decide(inspection: Inspection, policy: Policy, given: np.ndarray) -> np.ndarray:
    """A DECISION for each answer. A GIVEN score is taken here, so that the reference is one of that score."""
    prediction, trained = inspection.prediction, inspection.trained_labels
    question, scale = prediction.question, np.array(prediction.question.scores)
    decided, rows = undecided(len(given)), np.arange(len(given))
    probs = probabilities(prediction.logits, policy.temperature)
    reference_labels = np.searchsorted(scale, [reference.score for reference in question.references])
    copied, exact = _repeated_references(inspection, reference_labels)

    # A near copy takes its reference's score, but only the model's confidence in it: a slip may matter.
    labels = probs.argmax(1)
    labels[copied != NONE] = reference_labels[copied[copied != NONE]]
    labels = np.where(~exact & (trained >= 0), trained, labels)
    has_precedent = exact | (trained >= 0)
    decided["precedent"][has_precedent] = scale[labels[has_precedent]]
    decided["disputed"] = ~exact & (trained == DISPUTED)
    decided["reason"] = _reasons(inspection, policy, probs[rows, labels], labels)
    # These checks come last, so that they cost time and false alarms only where they can matter.
    passed = np.flatnonzero((decided["reason"] == NONE) & (labels > 0) & ~has_precedent)
    if texts := [inspection.texts[row] for row in passed]:
        signs = meaning_signs(texts, plain_question(question), inspection.head)
        for reason, flagged in signs.suspicions(labels[passed]).items():
            decided["reason"][passed[flagged]] = REASONS.index(reason)

    needed = np.select([has_precedent, decided["reason"] == NONE], [Authority.PERSON, Authority.AUDIT])
    taken = ~np.isnan(given["score"]) & (given["authority"] >= needed)
    labels[taken] = np.searchsorted(scale, given["score"][taken])
    confidence = probs[rows, labels]
    decided["score"], decided["confidence"] = scale[labels], confidence.round(4)
    decided["novelty"] = prediction.novelty

    if question.references:
        sure = taken | has_precedent | (confidence >= MATCH_CONFIDENCE)
        repeats = np.arange(len(reference_labels)) == copied[:, None]
        resembles = (prediction.similarity >= MATCH_SIMILARITY) & sure[:, None]
        possible = (reference_labels == labels[:, None]) & (resembles | repeats)
        best = np.where(possible, np.where(repeats, np.inf, prediction.closeness), -np.inf).argmax(1)
        matched = possible.any(1)
        decided["reference"][matched] = best[matched]
        decided["similarity"][matched] = (
            prediction.similarity[rows, best][matched].astype(np.float64).round(4)
        )
    return decided


def _repeated_references(inspection: Inspection, reference_labels: Ints) -> tuple[Ints, Flags]:
    """The reference that each answer repeats in words or value, or NONE, and if it is the same answer."""
    prediction, values = inspection.prediction, inspection.values
    copied, exact = find_copies(plain_question(prediction.question), inspection.texts, prediction.similarity)
    # What is a slip in prose is another answer in a formula.
    copied[~exact & (np.append(reference_labels, 0)[copied] >= values.below)] = NONE
    same = values.same & (inspection.trained_labels == UNSEEN)  # A person may have minded how it is written.
    return np.where(exact | (values.matched == NONE), copied, values.matched), exact | same


def _reasons(inspection: Inspection, policy: Policy, confidence: Floats, labels: Ints) -> Ints:
    """Where several apply, the last one that is set is the most telling."""
    if policy.threshold is None:
        reasons = np.full(len(confidence), REASONS.index(Reason.NO_EVIDENCE))
    else:
        reasons = np.where(confidence < policy.threshold, REASONS.index(Reason.LOW_CONFIDENCE), NONE)
    reasons[~policy.covers(labels, inspection.prediction.novelty)] = REASONS.index(Reason.NO_EVIDENCE)
    # The evidence is of the model's scores, and says nothing of a rule's.
    reasons[inspection.values.overruled != NONE] = REASONS.index(Reason.CHECK_VALUE)
    for reason, flagged in inspection.suspicions.items():
        reasons[flagged & (labels > 0)] = REASONS.index(reason)
    for reason, flagged in inspection.doubts.items():
        reasons[flagged] = REASONS.index(reason)
    return reasons
