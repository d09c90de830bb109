"""From logits to honest probabilities, and from held-out evidence to the threshold for `auto`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grader.arrays import Flags, Floats, Ints

RISK = 0.10
"""The chance that held-out evidence passes a threshold whose true agreement is below the one asked for."""

MOST_NOVELTY = 4
"""The evidence does not cover an answer that is this many standard deviations further out than the graded."""

_VETO_RISK = 0.05
_OPTIMISM = 0.75
"""Scales the errors that the confidences expect, so that testing starts at a lower threshold. People's slips
fall among the surest answers too, and more trials outweigh them. The risk is the same from any start."""

_FEWEST_WITH_OTHER_SCORES = 3
_MOST_TIES_BY_CHANCE = 4
_THRESHOLDS = np.concatenate([np.arange(999, 990, -1), np.arange(990, 500, -5)]) / 1000
_TEMPERATURES = np.geomspace(0.2, 20, 93)


@dataclass(frozen=True)
class Evidence:
    """The confidences of one question's held-out answers, by whether the score agreed with the person's."""

    right: Sequence[float]
    wrong: Sequence[float]

    def without_copies(self) -> "Evidence":
        """For a bundle of format 1, which counted every copy of a text and did not record which they were.

        Copies have one confidence. So a value counts once if it is more frequent than chance explains: more
        than four times, and more often than the ten values around it together.
        """
        steps = Counter(round(10_000 * confidence) for confidence in (*self.right, *self.wrong))
        copied = {
            step
            for step, count in steps.items()
            if count > _MOST_TIES_BY_CHANCE and 2 * count > sum(steps[s] for s in range(step - 5, step + 6))
        }

        def once(confidences: Sequence[float]) -> list[float]:
            copies = {c for c in confidences if round(10_000 * c) in copied}
            return [*copies, *(c for c in confidences if c not in copies)]

        return Evidence(once(self.right), once(self.wrong)) if copied else self


@dataclass(frozen=True)
class Calibration:
    """A temperature, and by question how the model did with it on held-out answers."""

    temperature: float
    evidence: Mapping[str, Evidence]


@dataclass(frozen=True)
class Policy:
    """How one question's logits become grades. With no threshold, the evidence supports no `auto`."""

    temperature: float
    threshold: float | None
    graded_labels: tuple[int, ...] | None = None
    """Those that people gave to a trained question's answers."""


def covers(policies: Sequence[Policy], indices: Ints, labels: Ints, novelty: Floats) -> Flags:
    """Which predictions are enough like the graded answers for the evidence to speak of them.

    `indices` are their places among the `policies`.
    """
    levels = range(labels.max(initial=0) + 1)
    graded = [[one.graded_labels is None or k in one.graded_labels for k in levels] for one in policies]
    usual = ~(novelty > MOST_NOVELTY)  # It is NaN where too few answers were graded to tell.
    return usual & np.array(graded)[indices, labels]


def is_one_sided(labels: Ints) -> bool:
    """Whether a question's distinct graded texts nearly all have one score: all but two, and over 90%.

    A model that gives that score to anything would then pass, so the answers are no evidence. Negative
    labels, which mark disputed texts, are left out.
    """
    counts = np.bincount(labels[labels >= 0], minlength=1)
    others = counts.sum() - counts.max()
    return bool(others < _FEWEST_WITH_OTHER_SCORES and others < 0.1 * max(counts.sum(), 1))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def probabilities(logits: Floats, temperature: float) -> Floats:
    return np.exp(log_softmax(logits / temperature))


def log_loss(logits: Floats, labels: Ints) -> float:
    """Mean negative log likelihood. Levels that pad a shorter scale have a logit of -inf."""
    return -float(log_softmax(logits)[np.arange(len(labels)), labels].mean())


def fit_temperature(logits: Floats, labels: Ints) -> float:
    """Temperature scaling (Guo et al. 2017), fitted to the top-label confidence only.

    Under the full log loss, a few predictions that are off by several levels would lower every confidence.
    As in Platt scaling, the target for a right prediction is smoothed to just below 1, so that a small
    sample without errors does not give certainty.
    """
    smoothing = 1 / (len(labels) + 2)
    right = np.where(logits.argmax(1) == labels, 1 - smoothing, 0)
    confidences = np.array([probabilities(logits, t).max(1) for t in _TEMPERATURES]).clip(max=1 - 1e-12)
    losses = -(right * np.log(confidences) + (1 - right) * np.log1p(-confidences)).sum(1)
    return round(float(_TEMPERATURES[np.argmin(losses)]), 4)


def fitted_loss(logits: Floats, labels: Ints) -> float:
    """The log loss that is left after temperature scaling."""
    return min(log_loss(logits / t, labels) for t in _TEMPERATURES)


def _binomial_cdf(errors: int, trials: int, rate: float) -> float:
    """P(at most `errors` errors). Importing scipy.stats for it would slow every scoring run."""
    if errors < 0 or errors >= trials:
        return float(errors >= 0)
    k = np.arange(1, errors + 1)
    steps = np.log((trials - k + 1) / k) + math.log(rate / (1 - rate))
    return float(np.exp(trials * math.log1p(-rate) + np.concatenate([[0], np.cumsum(steps)])).sum())


def _count_above(confidences: Sequence[float]) -> Ints:
    """How many confidences reach each threshold."""
    return len(confidences) - np.searchsorted(np.sort(confidences), _THRESHOLDS)


def _lowest_supported(trials: Ints, errors: Ints, expected: Floats, agreement: float) -> int | None:
    """Fixed-sequence testing (Angelopoulos et al. 2021) with an exact binomial test at each threshold.

    Returns an index into _THRESHOLDS. Testing starts at the threshold that the confidences, without the
    labels, expect to pass most clearly. It goes down from there and stops at the first failure, so trying
    many thresholds does not add to the risk.
    """
    margin = ((1 - agreement) * trials - expected) / np.sqrt(np.maximum(trials, 1))
    lowest = None
    for index in range(int(np.argmax(np.where(trials > 0, margin, -np.inf))), len(_THRESHOLDS)):
        if _binomial_cdf(int(errors[index]), int(trials[index]), 1 - agreement) > RISK:
            break
        # Go below the agreement only where that admits more held-out answers: otherwise nothing was tested.
        if lowest is None or trials[index] > trials[lowest] or _THRESHOLDS[index] >= agreement:
            lowest = index
    return lowest


def _counts(calibration: Calibration) -> tuple[Ints, Ints, Floats]:
    """For each question and threshold: the answers that reach it, their errors, and the errors expected."""
    evidence = calibration.evidence.values()
    errors = np.array([_count_above(e.wrong) for e in evidence])
    trials = errors + np.array([_count_above(e.right) for e in evidence])
    error_sums = [
        np.concatenate([[0], np.cumsum(np.sort(1 - np.array([*e.right, *e.wrong])))]) for e in evidence
    ]
    return trials, errors, np.array([sums[count] for sums, count in zip(error_sums, trials, strict=True)])


def known_thresholds(calibration: Calibration, agreement: float) -> dict[str, float]:
    """The confidence that `auto` needs, for each trained question whose evidence supports any.

    The evidence is pooled over questions. A question whose own answers clearly fall short is vetoed, and the
    rest must then pass without it. That may raise their threshold. It never lowers it, since the weakest were
    dropped by the same data.
    """
    if not calibration.evidence:
        return {}
    trials, errors, expected = _counts(calibration)
    remaining, lowest = np.arange(len(trials)), len(_THRESHOLDS)
    while len(remaining):
        pooled = trials[remaining].sum(0), errors[remaining].sum(0), _OPTIMISM * expected[remaining].sum(0)
        index = _lowest_supported(*pooled, agreement)
        if index is None:
            break
        lowest = min(lowest, index)
        passed = [
            1 - _binomial_cdf(int(wrong) - 1, int(count), 1 - agreement) > _VETO_RISK
            for count, wrong in zip(trials[remaining, lowest], errors[remaining, lowest], strict=True)
        ]
        if all(passed):
            keys = list(calibration.evidence)
            return {keys[question]: float(_THRESHOLDS[lowest]) for question in remaining}
        remaining = remaining[passed]
    return {}


def new_question_threshold(calibration: Calibration, agreement: float) -> float | None:
    """The confidence that `auto` needs on a question that the model never saw, if any is supported.

    What is uncertain here is the next question, so each held-out question counts as one trial, however
    many answers it has.
    """
    if not calibration.evidence:
        return None
    trials, errors, expected = _counts(calibration)
    errors, expected = ((part / np.maximum(trials, 1)).sum(0) for part in (errors, expected))
    index = _lowest_supported((trials > 0).sum(0), np.ceil(errors).astype(int), expected, agreement)
    return None if index is None else float(_THRESHOLDS[index])


def share_to_read(calibration: Calibration, agreement: float) -> float:
    """The share of the held-out answers to trained questions that would go to review."""
    thresholds = known_thresholds(calibration, agreement)
    review = [
        confidence < thresholds.get(key, math.inf)
        for key, evidence in calibration.evidence.items()
        for confidence in (*evidence.right, *evidence.wrong)
    ]
    return float(np.mean(review)) if review else 1.0
