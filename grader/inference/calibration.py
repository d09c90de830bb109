"""From logits to honest probabilities, and from held-out evidence to the threshold for `auto`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats, Ints

RISK = 0.10
"""The chance that held-out evidence passes a threshold whose true agreement is below the one asked for."""

_VETO_RISK = 0.05
_THRESHOLDS = np.concatenate([np.arange(999, 990, -1), np.arange(990, 500, -5)]) / 1000
_TEMPERATURES = np.geomspace(0.2, 20, 93)


@dataclass(frozen=True)
class Evidence:
    """The confidences of one question's held-out answers, by whether the score agreed with the person's."""

    right: Sequence[float]
    wrong: Sequence[float]


@dataclass(frozen=True)
class Calibration:
    """How the model did on held-out answers of one kind: to questions that it knows, or to new ones."""

    temperature: float
    evidence: Mapping[str, Evidence]


@dataclass(frozen=True)
class Policy:
    """How one question's logits become grades. With no threshold, the evidence supports no `auto`."""

    temperature: float
    threshold: float | None


def log_softmax(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def probabilities(logits: Floats, temperature: float) -> Floats:
    return np.exp(log_softmax(logits / temperature))


def log_loss(logits: Floats, levels: Ints) -> float:
    """Mean negative log likelihood. Levels that pad a shorter scale have a logit of -inf."""
    return -float(log_softmax(logits)[np.arange(len(levels)), levels].mean())


def fit_temperature(logits: Floats, levels: Ints) -> float:
    """Temperature scaling (Guo et al. 2017), of the likeliest level's probability alone.

    Fitted to every level's, a few errors of several levels would leave all the confidences too low. As in
    Platt's method, a right score's target is short of 1, so that a few of them do not teach certainty.
    """
    doubt = 1 / (len(levels) + 2)
    right = np.where(logits.argmax(1) == levels, 1 - doubt, 0)
    confidences = np.array([probabilities(logits, t).max(1) for t in _TEMPERATURES]).clip(max=1 - 1e-12)
    losses = -(right * np.log(confidences) + (1 - right) * np.log1p(-confidences)).sum(1)
    return round(float(_TEMPERATURES[np.argmin(losses)]), 4)


def fitted_loss(logits: Floats, levels: Ints) -> float:
    """The log loss that is left after temperature scaling."""
    return min(log_loss(logits / t, levels) for t in _TEMPERATURES)


def _at_most(errors: int, trials: int, rate: float) -> float:
    """The binomial distribution function."""
    if errors < 0 or errors >= trials:
        return float(errors >= 0)
    k = np.arange(1, errors + 1)
    steps = np.log((trials - k + 1) / k) + math.log(rate / (1 - rate))
    return float(np.exp(trials * math.log1p(-rate) + np.concatenate([[0], np.cumsum(steps)])).sum())


def _above(confidences: Sequence[float]) -> Ints:
    """How many confidences reach each threshold."""
    return len(confidences) - np.searchsorted(np.sort(confidences), _THRESHOLDS)


def _lowest_supported(trials: Ints, errors: Ints, expected: Floats, agreement: float) -> int | None:
    """Fixed-sequence testing (Angelopoulos et al. 2021) with an exact binomial test at each threshold.

    The walk starts where the confidences alone promise the clearest pass, and stops at the first failure,
    so trying many thresholds does not add to the risk.
    """
    promise = ((1 - agreement) * trials - expected) / np.sqrt(np.maximum(trials, 1))
    lowest = None
    for place in range(int(np.argmax(np.where(trials > 0, promise, -np.inf))), len(_THRESHOLDS)):
        if _at_most(int(errors[place]), int(trials[place]), 1 - agreement) > RISK:
            break
        # A step that takes in no held-out answer says nothing about the doubtful rows that it would admit.
        if lowest is None or trials[place] > trials[lowest] or _THRESHOLDS[place] >= agreement:
            lowest = place
    return lowest


def _counts(calibration: Calibration) -> tuple[Ints, Ints, Floats]:
    """For each question and threshold: the answers that reach it, their errors, and the errors expected."""
    evidence = calibration.evidence.values()
    errors = np.array([_above(e.wrong) for e in evidence])
    trials = errors + np.array([_above(e.right) for e in evidence])
    doubts = [np.concatenate([[0], np.cumsum(np.sort(1 - np.array([*e.right, *e.wrong])))]) for e in evidence]
    return trials, errors, np.array([doubt[count] for doubt, count in zip(doubts, trials, strict=True)])


def known_thresholds(calibration: Calibration, agreement: float) -> dict[str, float]:
    """The confidence that `auto` needs, for each trained question whose evidence supports any.

    The evidence is pooled over questions. A question whose own answers clearly fall short gets none.
    """
    if not calibration.evidence:
        return {}
    trials, errors, expected = _counts(calibration)
    place = _lowest_supported(trials.sum(0), errors.sum(0), expected.sum(0), agreement)
    if place is None:
        return {}
    return {
        key: float(_THRESHOLDS[place])
        for key, count, wrong in zip(calibration.evidence, trials[:, place], errors[:, place], strict=True)
        if 1 - _at_most(int(wrong) - 1, int(count), 1 - agreement) > _VETO_RISK
    }


def new_question_threshold(calibration: Calibration, agreement: float) -> float | None:
    """The confidence that `auto` needs on a question that the model never saw, if any is supported.

    What is uncertain here is the next question, so each held-out question counts as one trial, however
    many answers it has.
    """
    if not calibration.evidence:
        return None
    trials, errors, expected = _counts(calibration)
    errors, expected = ((part / np.maximum(trials, 1)).sum(0) for part in (errors, expected))
    place = _lowest_supported((trials > 0).sum(0), np.ceil(errors).astype(int), expected, agreement)
    return None if place is None else float(_THRESHOLDS[place])


def share_to_read(calibration: Calibration, agreement: float) -> float:
    """The share of the held-out answers to trained questions that would go to review."""
    thresholds = known_thresholds(calibration, agreement)
    review = [
        confidence < thresholds.get(key, math.inf)
        for key, evidence in calibration.evidence.items()
        for confidence in (*evidence.right, *evidence.wrong)
    ]
    return float(np.mean(review)) if review else 1.0
