"""Confidences, calibrated on what was suggested for each graded answer before its grade was known."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from grader.arrays import Floats

_SHIFT_SPREAD, _SLOPE_SPREAD, _QUESTION_SPREAD = 0.5, 0.25, 0.3
_FIRST_SLOPE = 1.0
_RECENCY = 1.0


_BEND = 100.0
_LEARNING = 0.25


def _bent(log_odds: Floats) -> Floats:
    """Graders slip and differ, so the surest suggestions are less sure than a straight line would say."""
    return _BEND * np.arcsinh(log_odds / _BEND)


def chance_wrong(log_odds: Floats, slope: float, shift: float) -> Floats:
    return expit(-slope * _bent(log_odds) - shift).clip(1e-3, 1)


def after_learning(doubts: Floats, graded: int, unread: int) -> Floats:
    """A forecast of the chances of an error once half the unread answers have taught the model too."""
    return doubts ** (1 + _LEARNING * np.log((graded + 10 + unread / 2) / (graded + 10)))


def calibrate(history: Sequence[Floats]) -> tuple[float, Floats]:
    """Platt scaling with one slope, and a shift for each question that is shrunk towards a shared one.

    `history` has an array [G, 2] for each question: its suggestions' log odds, and whether they were right,
    oldest first. The older ones came from a model that knew less, and weigh less.
    """
    sizes = np.array([len(part) for part in history])
    questions = np.repeat(np.arange(len(history)), sizes)
    log_odds, right = np.concatenate(history).T
    weights = np.concatenate([(np.arange(1, size + 1) / max(size, 1)) ** _RECENCY for size in sizes])
    design = np.column_stack([_bent(log_odds), np.ones(len(right))])
    mean, precision = np.array([_FIRST_SLOPE, 0]), np.array([_SLOPE_SPREAD, _SHIFT_SPREAD]) ** -2.0
    shared, shifts = mean, np.zeros(len(history))
    # Bounding the curvature from below keeps these Newton steps from overshooting.
    for _ in range(4):
        fitted = expit(design @ shared + shifts[questions])
        curvature = weights * np.maximum(fitted * (1 - fitted), 0.05)
        gradient = design.T @ (weights * (right - fitted)) - precision * (shared - mean)
        shared = shared + np.linalg.solve((design.T * curvature) @ design + np.diag(precision), gradient)
        errors = weights * (right - expit(design @ shared + shifts[questions]))
        gradient = np.bincount(questions, errors, len(history)) - shifts / _QUESTION_SPREAD**2
        shifts = shifts + gradient / (np.bincount(questions, curvature, len(history)) + _QUESTION_SPREAD**-2)
    return max(float(shared[0]), 0.1), shared[1] + shifts
