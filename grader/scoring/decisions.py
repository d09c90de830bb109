"""From a raw prediction to the model's decision on a text: its score, confidence and matched reference."""

from enum import IntEnum

import numpy as np

from grader.arrays import Flags, Floats, Ints
from grader.inference.calibration import covers
from grader.inference.heads import DISPUTED, UNSEEN
from grader.outcomes import Reason
from grader.scoring.asked import NONE
from grader.scoring.copies import find_copies
from grader.scoring.inspection import Inspection
from grader.scoring.meaning import meaning_signs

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


def decide(inspection: Inspection, given: np.ndarray) -> np.ndarray:
    """A DECISION for each answer. A GIVEN score is taken here, so that the reference is one of that score."""
    asked, prediction, trained = inspection.asked, inspection.prediction, inspection.checks.trained_labels
    decided, rows = undecided(len(given)), np.arange(len(given))
    probs, scales = prediction.probabilities.astype(np.float64), asked.scales
    reference_labels = asked.by_reference(asked.reference_labels, NONE)
    copied, exact = _repeated_references(inspection, reference_labels)

    # A near copy takes its reference's score, but only the model's confidence in it: a slip may matter.
    labels, copies = probs.argmax(1), np.flatnonzero(copied != NONE)
    labels[copies] = reference_labels[copies, copied[copies]]
    labels = np.where(~exact & (trained >= 0), trained, labels)
    has_precedent = exact | (trained >= 0)
    decided["precedent"] = np.where(has_precedent, scales[rows, labels], np.nan)
    decided["disputed"] = ~exact & (trained == DISPUTED)
    decided["reason"] = _reasons(inspection, probs[rows, labels], labels)
    # These checks come last, so that they cost time and false alarms only where they can matter.
    if len(passed := np.flatnonzero((decided["reason"] == NONE) & (labels > 0) & ~has_precedent)):
        signs = meaning_signs(inspection.checks.texts.take(passed), asked.take(passed))
        for reason, flagged in signs.suspicions(labels[passed]).items():
            decided["reason"][passed[flagged]] = REASONS.index(reason)

    needed = np.select([has_precedent, decided["reason"] == NONE], [Authority.PERSON, Authority.AUDIT])
    taken = ~np.isnan(given["score"]) & (given["authority"] >= needed)
    labels[taken] = (scales[taken] < given["score"][taken, None]).sum(1)
    confidence = probs[rows, labels]
    decided["score"], decided["confidence"] = scales[rows, labels], confidence.round(4)
    decided["novelty"] = prediction.novelty

    if reference_labels.size:
        sure = taken | has_precedent | (confidence >= MATCH_CONFIDENCE)
        repeats = np.arange(reference_labels.shape[1]) == copied[:, None]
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
    values = inspection.checks.values
    copied, exact = find_copies(inspection.asked, inspection.checks.texts, inspection.prediction.similarity)
    # What is a slip in prose is another answer in a formula.
    near = np.flatnonzero((copied != NONE) & ~exact)
    copied[near[reference_labels[near, copied[near]] >= values.below[near]]] = NONE
    same = values.same & (
        inspection.checks.trained_labels == UNSEEN
    )  # A person may have minded how it is written.
    return np.where(exact | (values.matched == NONE), copied, values.matched), exact | same


def _reasons(inspection: Inspection, confidence: Floats, labels: Ints) -> Ints:
    """Where several apply, the last one that is set is the most telling."""
    asked, policies = inspection.asked, inspection.policies
    thresholds = asked.each([np.nan if one.threshold is None else one.threshold for one in policies])
    reasons = np.where(confidence < thresholds, REASONS.index(Reason.LOW_CONFIDENCE), NONE)
    covered = covers(policies, asked.indices, labels, inspection.prediction.novelty)
    reasons[np.isnan(thresholds) | ~covered] = REASONS.index(Reason.NO_EVIDENCE)
    # The evidence is of the model's scores, and says nothing of a rule's.
    reasons[inspection.overruled] = REASONS.index(Reason.CHECK_VALUE)
    for reason, flagged in inspection.checks.suspicions.items():
        reasons[flagged & (labels > 0)] = REASONS.index(reason)
    for reason, flagged in inspection.checks.doubts.items():
        reasons[flagged] = REASONS.index(reason)
    return reasons
