"""Measures of agreement between two sets of scores, and of how honest a confidence is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grader.arrays import Flags, Floats

MEASURES = ("accuracy", "adjacent", "macro_f1", "qwk", "pearson_r", "smd")
RESAMPLES = 1000
CALIBRATION_BINS = 10

Interval = tuple[float, float]

_Z_95 = 1.96
_EPSILON = 1e-12


@dataclass(frozen=True)
class Agreement:
    """How a second set of scores agrees with a first. A measure is None where it is undefined."""

    count: int
    accuracy: float | None
    adjacent: float | None
    macro_f1: float | None
    qwk: float | None
    pearson_r: float | None
    smd: float | None


@dataclass(frozen=True)
class Pairs:
    """The distinct pairs of scores, how often each occurs, and whether it is at most one level apart.

    Every measure is a sum over these, so a resample costs the same for any number of answers.
    """

    first: Floats
    second: Floats
    near: Flags
    counts: Floats

    @classmethod
    def of(cls, first: Floats, second: Floats, near: Flags, weights: Floats | None = None) -> "Pairs":
        distinct, kinds = np.unique(np.stack([first, second, near]), axis=1, return_inverse=True)
        counts = np.bincount(kinds.ravel(), weights).astype(np.float64)
        return cls(distinct[0], distinct[1], distinct[2] > 0, counts)

    def agreement(self) -> Agreement:
        found = self._measures(self.counts[None])
        return Agreement(round(self.counts.sum()), *(reported(found[name][0]) for name in MEASURES))

    def resampled(self, random: np.random.Generator) -> dict[str, Floats]:
        """Each measure on RESAMPLES bootstrap samples, in which answers are drawn with replacement."""
        total = int(self.counts.sum())
        return self._measures(random.multinomial(total, self.counts / total, RESAMPLES).astype(np.float64))

    def confusion(self, levels: Floats) -> list[list[int]]:
        """Counts with a row for each level of the first score, and a column for each of the second."""
        matrix = np.zeros((len(levels), len(levels)), int)
        indices = np.searchsorted(levels, self.first), np.searchsorted(levels, self.second)
        np.add.at(matrix, indices, self.counts.astype(int))
        return matrix.tolist()

    def _measures(self, counts: Floats) -> dict[str, Floats]:
        """Each measure [S], from the counts [S, P] of the P pairs in S samples. NaN is undefined."""
        a, b, total = self.first, self.second, self.counts.sum()
        weights = counts / total
        mean_a, mean_b = weights @ a, weights @ b
        from_a, from_b = a - mean_a[:, None], b - mean_b[:, None]
        var_a, var_b, covariance = ((weights * x).sum(1) for x in (from_a**2, from_b**2, from_a * from_b))
        shift = mean_b - mean_a

        levels = np.union1d(a, b)
        in_a, in_b = a[:, None] == levels, b[:, None] == levels
        f1 = _ratio(2 * weights @ (in_a & in_b), weights @ in_a + weights @ in_b)
        pooled_deviation = np.sqrt((var_a + var_b) / 2 * total / max(total - 1, 1))
        return {
            "accuracy": counts @ (a == b) / total,
            "adjacent": counts @ self.near / total,
            # The unweighted mean of each level's F1, over the levels that either side gave.
            "macro_f1": np.nanmean(f1, axis=1),
            # Cohen's (1968) weighted kappa: 1 - mean squared difference / the same expected by chance.
            # It uses the scores' values, so a level that nobody gave changes nothing.
            "qwk": 1 - _ratio(weights @ (a - b) ** 2, var_a + var_b + shift**2),
            "pearson_r": _ratio(covariance, np.sqrt(var_a * var_b)),
            # Cohen's d: (second mean - first mean) / pooled standard deviation.
            "smd": _ratio(shift, pooled_deviation),
        }


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > _EPSILON, below, np.nan)


def reported(value: float) -> float | None:
    """None for NaN. Rounded, so that floating-point error cannot push a figure across a limit."""
    return None if np.isnan(value) else round(float(value), 10) + 0.0


def nanmean(values: Floats) -> Floats:
    """`np.nanmean` over the first axis, without its warning where all values are NaN."""
    return _ratio(np.nansum(values, 0), np.isfinite(values).sum(0))


def percentile_interval(resampled: Floats) -> Interval | None:
    """The middle 95% of the bootstrap samples in which the measure is defined (Efron's percentile method)."""
    values = resampled[np.isfinite(resampled)]
    if len(values) < len(resampled) / 2:
        return None
    low, high = np.percentile(values, [2.5, 97.5]).round(10).tolist()
    return low, high


def wilson_interval(hits: int, trials: int) -> Interval:
    """Wilson's 95% score interval for a share. Unlike the bootstrap, it allows for misses not yet seen."""
    centre = hits + _Z_95**2 / 2
    spread = _Z_95 * (hits * (trials - hits) / trials + _Z_95**2 / 4) ** 0.5
    return max(0, (centre - spread) / (trials + _Z_95**2)), min(1, (centre + spread) / (trials + _Z_95**2))


class Reliability(NamedTuple):
    """For each occupied bin of confidence: its answers, their mean confidence, and the share right."""

    counts: Floats
    confidence: Floats
    accuracy: Floats

    @property
    def error(self) -> float:
        """Expected calibration error (Naeini et al. 2015): the bins' mean gap, weighted by their answers."""
        return round(float(np.average(abs(self.accuracy - self.confidence), weights=self.counts)), 10)


def reliability(confidence: Floats, right: Flags) -> Reliability:
    """Bins of equal width, each with its upper edge."""
    bins = np.searchsorted(np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS, confidence)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    means = (np.bincount(bins, values) / counts for values in (confidence, right))
    return Reliability(counts.astype(np.float64), *means)
