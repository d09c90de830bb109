"""From a raw prediction to a grade: the score, its confidence, the matched reference and the status."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grader.bundle import Bundle, evidence_key
from grader.calibration import known_thresholds, new_question_threshold, probabilities
from grader.learnt import Learnt
from grader.outcomes import Reason
from grader.prediction import Prediction
from grader.questions import Question, plain
from grader.tokens import Flags, Floats, Ints

CUDA_TOLERANCE = 0.02
"""How far fp16 batching may move a probability. On CUDA, `auto` needs this much above the threshold."""

MATCH_SIMILARITY = 0.5
"""An answer that is less like every reference of its score than this matches none."""

MATCH_CONFIDENCE = 0.5
"""Below this, feedback for the suggested score is too likely to be the wrong feedback."""

REASONS = list(Reason)
NONE = -1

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
        trained = question.fingerprint in bundle.learnt
        threshold = known.get(evidence_key(question)) if trained else new
        temperature = (bundle.known if trained else bundle.new).temperature
        return Policy(temperature, None if threshold is None else threshold + margin)

    return policy


def decide(
    prediction: Prediction,
    policy: Policy,
    human_scores: Floats,
    texts: list[str],
    learnt: Learnt | None,
    doubts: dict[Reason, Flags],
) -> np.ndarray:
    """Decide the prediction's rows. `human_scores` is NaN where no person has graded."""
    question, similarity = prediction.question, prediction.similarity
    decided = undecided(len(prediction.rows))
    chances = probabilities(prediction.logits, policy.temperature)
    score, confidence = np.array(question.scores)[chances.argmax(1)], chances.max(1)
    reference_scores = np.array([reference.score for reference in question.references])

    # A person has already given these texts their score: a grader, or the author of the reference.
    given = np.full(len(texts), np.nan)
    if learnt:
        earlier = learnt.earlier_levels(texts)
        given[earlier >= 0] = np.array(question.scores)[earlier[earlier >= 0]]
    copied = _copies(prediction, texts)
    given[copied != NONE] = reference_scores[copied[copied != NONE]]
    given = np.where(np.isnan(human_scores), given, human_scores)
    score, confidence = np.where(np.isnan(given), (score, confidence), (given, np.ones(len(given))))
    decided["score"], decided["confidence"] = score, confidence.round(4)
    decided["novelty"] = prediction.novelty

    if question.references:
        candidates = similarity + (np.arange(len(reference_scores)) == copied[:, None])
        candidates[reference_scores != score[:, None]] = -np.inf
        best = candidates.argmax(1)
        matched = (candidates.max(1) >= MATCH_SIMILARITY) & (confidence >= MATCH_CONFIDENCE)
        decided["reference"][matched] = best[matched]
        decided["similarity"][matched] = similarity[matched, best[matched]].astype(np.float64).round(4)

    if policy.threshold is None:
        decided["reason"] = REASONS.index(Reason.NO_EVIDENCE)
    else:
        decided["reason"][confidence < policy.threshold] = REASONS.index(Reason.LOW_CONFIDENCE)
    for reason, flagged in doubts.items():
        decided["reason"][flagged] = REASONS.index(reason)
    return decided


def _copies(prediction: Prediction, texts: list[str]) -> Ints:
    """For each answer, the reference that it repeats but for letter case and spacing, or NONE."""
    references = prediction.question.references
    copied = np.full(len(prediction.rows), NONE)
    for place in np.flatnonzero((prediction.similarity > 0.9).any(1)):
        text = texts[place]
        near = np.flatnonzero(prediction.similarity[place] > 0.9).tolist()
        # Letter case decides where references differ in nothing else, as "CO" and "Co" do.
        same = [i for i in near if references[i].text.split() == text.split()]
        same = same or [i for i in near if plain(references[i].text) == plain(text)]
        if len({references[i].score for i in same}) == 1:
            copied[place] = same[0]
    return copied
