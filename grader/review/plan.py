"""The cheapest way to finish: which unread answers to read outright, and how hard to audit the others.

The plan rests on the doubts, the calibrated chances that each suggestion is wrong. If they are off it costs
more reading, but never the promise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from grader.arrays import Floats, Ints

_GROUPS = 24
_GROWTH = np.array([0.03, 0.06, 0.12, 0.22, 0.4, 0.8, 2])
"""Gains in log wealth for each draw to try, as shares of the error rate that is allowed."""

_RISES = np.geomspace(0.03, 16, 24)
"""Rises in exposure to try, as multiples of what would do if no draw found an error."""

_STAKES = np.linspace(0.05, 0.8, 31)
"""Higher stakes would save few draws, and leave no way back from two or three errors."""

_MISCALIBRATION = 0.25
"""How far the doubts may all be off together, as a share of them."""

_RECOVERY = 0.9
"""An audit stops when it is ahead and changes its plan when behind, which is worth so many standard
deviations to its chance of passing."""


@dataclass(frozen=True)
class Plan:
    """Each array has a row for each answer."""

    worth: Floats  # Of reading it outright, or 0 if it is left to the audit
    hazard: Floats  # The audit should yet draw it with a chance of 1 - exp(-hazard)
    stakes: Floats  # The share of the wealth to bet on its suggestion, if it is drawn


def _stakes(doubts: Floats, growth: float | Floats) -> Floats:
    """Kelly's stakes against errors that hide where draws are rarest: a surer answer is drawn less often,
    for a higher stake, so that all gain exposure alike."""
    return np.interp(growth / doubts, _STAKES / (1 - _STAKES) + np.log1p(-_STAKES), _STAKES)


def _chance_of_passing(spare: Floats, errors: Floats, cost: Floats) -> Floats:
    """That the `errors` expected of each group, at a `cost` each, leave some of the log wealth to `spare`.

    Their number is about Poisson, and so its square root is about normal.
    """
    lost = (errors * cost).cumsum(-1) + 1e-9
    each = (errors * cost**2).cumsum(-1) / lost + 1e-9
    expected, affordable = lost / each, np.maximum(spare, 0) / each
    spread = np.sqrt(1 + _MISCALIBRATION**2 * expected) / 2
    return ndtr((np.sqrt(affordable + 0.25) - np.sqrt(expected)) / spread + _RECOVERY) * (spare > 0)


def make_plan(
    doubts: Floats, counts: Ints, exposure: Floats, needed: float, error_rate: float, everything: bool = False
) -> Plan:
    """Try every cut, stake and exposure on groups of like answers, and take what should save most reading.

    With `everything`, all the answers are audited, whether or not that should pass.
    """
    if not len(doubts):
        return Plan(doubts, doubts, doubts)
    # The promise is of rows too, so an answer with more rows than most needs more exposure: its load.
    usual = np.sort(counts)[: -(-4 * len(counts) // 5)].mean()
    loads = np.maximum(counts / usual, 1)
    if everything:
        stakes = _stakes(doubts, np.median(_GROWTH) * error_rate)
        target = np.median(exposure / loads) + needed / len(doubts)
        return Plan(np.zeros(len(doubts)), np.maximum(target * loads - exposure, 0) / stakes, stakes)

    worth = doubts * loads
    order = np.argsort(worth, kind="stable")
    ends = np.unique(np.linspace(0, len(order), _GROUPS + 1).astype(int))
    sizes = np.diff(ends)
    doubt, count, load, had = (
        np.add.reduceat(values[order], ends[:-1]) / sizes for values in (doubts, counts, loads, exposure)
    )
    # The axes below are growth, target and group. A sum up to a group is for the cut after that group.
    stake = _stakes(doubt, error_rate * _GROWTH[:, None, None])
    reached = (had / load)[: -(-len(had) // 2)].mean()
    target = reached + _RISES[:, None] * needed / (error_rate * len(order) + 1)
    added = np.maximum(target * load - had, 0)
    left = sizes * np.exp(-added / stake * (1 - error_rate * stake))
    drawn, saved = sizes - left, left.cumsum(-1)

    # The promise fails with one error more than the rate allows, and so with half of one on average.
    ruled_out = target * (error_rate * np.minimum(saved, (left * count).cumsum(-1) / usual) + 0.5)
    # An error gives back the exposure that it had when it was found, and if drawn it loses the stake.
    cost = -np.log1p(-stake) - had - stake + left * added / np.maximum(drawn, 1e-9)
    read_outright = (sizes * doubt * had).sum() - (sizes * doubt * had).cumsum()
    gains = drawn * (doubt * np.maximum(-cost, 0) - (error_rate * stake) ** 2 / 2)
    spare = ruled_out + read_outright + gains.cumsum(-1) - needed
    value = saved * _chance_of_passing(spare, doubt * drawn, np.maximum(cost, 0))
    best_growth, best_target, last_group = np.unravel_index(value.argmax(), value.shape)

    audited = np.zeros(len(order), bool)
    audited[order[: ends[last_group + 1]]] = value.max() >= 1
    stakes = _stakes(doubts, error_rate * _GROWTH[best_growth])
    hazard = audited * np.maximum(target[best_target] * loads - exposure, 0) / stakes
    return Plan(worth * ~audited if hazard.any() else worth, hazard, stakes)
