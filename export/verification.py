"""Checking that an exported graph grades as its checkpoint does."""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats
from grader.errors import GraderError
from grader.inference.manifest import Verification

CLEAR_LEAD = 0.3
"""A score is clear when its probability leads the next by this much. Rounding may decide a closer call."""


@dataclass(frozen=True)
class Tolerance:
    mean_difference: float
    """Of each answer's largest difference in a probability."""
    clear_scores_changed: float
    """As a share of the answers."""


# Most of the difference comes from rounding the weights, which int8 and fp16 share.
TOLERANCES = {"int8": Tolerance(0.03, 0.01), "fp16": Tolerance(0.03, 0.01), "fp32": Tolerance(0.0001, 0)}


def verify(expected: Floats, actual: Floats, precision: str) -> Verification:
    """Compare probabilities [N, K]. Returns what was measured, or fails."""
    differences = np.abs(expected - actual).max(1)
    changed = expected.argmax(1) != actual.argmax(1)
    second, first = np.sort(expected, axis=1)[:, -2:].T
    clear_changed = float((changed & (first - second >= CLEAR_LEAD)).mean())
    allowed = TOLERANCES[precision]
    if not (differences.mean() <= allowed.mean_difference and clear_changed <= allowed.clear_scores_changed):
        raise GraderError(
            f"The {precision} graph does not grade as the checkpoint does: probabilities differ by "
            f"{differences.mean():.4f} on average (at most {allowed.mean_difference}), and "
            f"{clear_changed:.1%} of scores changed clearly (at most {allowed.clear_scores_changed:.1%})."
            + " Export with --precision fp32."
            * (precision != "fp32")
        )
    return Verification(
        answers=len(expected),
        mean_difference=round(float(differences.mean()), 5),
        largest_difference=round(float(differences.max()), 5),
        scores_changed=int(changed.sum()),
    )
