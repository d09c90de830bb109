"""Confidences, calibrated on what was suggested for each graded answer before its grade was known."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from grader.arrays import Floats

_SLOPE_SPREAD, _SHIFT_SPREAD, _QUESTION_SPREAD = 0.3, 0.15, 0.2
"""The prior's standard deviations, around the model's own confidences."""

_BEND = 2.5
"""Log odds above about this count for less and less."""

_LEARNING, _FEW_GRADES = 0.2, 10
"""The log of a doubt grows by this share for each e-fold of grades, counted from a few."""


def _bent(log_odds: Floats) -> Floats:
    """Graders slip and differ, so the surest suggestions are less sure than a straight line would say.

    Grades cannot teach this in time, since the doubtful answers are read first.
    """
    return _BEND * np.arcsinh(log_odds / _BEND)


def calibrate(history: Sequence[Floats]) -> tuple[float, Floats]:
    """Platt scaling with one slope, and a shift for each question that is shrunk towards a shared one.

    `history` has an array [G, 2] for each question: its suggestions' log odds, and whether they were right.
    """
    questions = np.repeat(np.arange(len(history)), [len(part) for part in history])
    log_odds, right = np.concatenate(history).T
    design = np.column_stack([_bent(log_odds), np.ones(len(right))])
    mean, precision = np.array([1.0, 0]), np.array([_SLOPE_SPREAD, _SHIFT_SPREAD]) ** -2
    shared, shifts = mean, np.zeros(len(history))
    for _ in range(4):
        fitted = expit(design @ shared + shifts[questions])
        curvature = np.maximum(
            fitted * (1 - fitted), 0.05
        )  # The floor keeps a Newton step from overshooting.
        gradient = design.T @ (right - fitted) - precision * (shared - mean)
        shared = shared + np.linalg.solve((design.T * curvature) @ design + np.diag(precision), gradient)
        errors = right - expit(design @ shared + shifts[questions])
        gradient = np.bincount(questions, errors, len(history)) - shifts / _QUESTION_SPREAD**2
        shifts = shifts + gradient / (np.bincount(questions, curvature, len(history)) + _QUESTION_SPREAD**-2)
    return max(float(shared[0]), 0.1), shared[1] + shifts


def chance_wrong(log_odds: Floats, slope: float, shift: float) -> Floats:
    return expit(-slope * _bent(log_odds) - shift).clip(1e-3, 1)


def after_learning(doubts: Floats, graded: int, unread: int) -> Floats:
    """A forecast of the chances of an error once half the unread answers have taught the model too."""
    return doubts ** (1 + _LEARNING * np.log1p(unread / 2 / (graded + _FEW_GRADES)))
