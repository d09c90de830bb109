"""The cheapest way to finish: which unread answers to read outright, and how hard to audit the others.

The plan rests on the model's confidences. If they are off it costs more reading, but never the promise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from grader.arrays import Floats, Ints

_GROUPS = 24
_REPEAT_COST = 0.02
_GROWTH = np.array([0.03, 0.06, 0.12, 0.22, 0.4, 0.8, 2])
"""Gains in log wealth for each draw to try, as shares of the error rate that is allowed."""

_RAISES = np.geomspace(0.03, 16, 24)
"""Rises in exposure to try, as multiples of what would do if no draw found an error."""

_STAKES = np.linspace(0.05, 0.8, 31)
_GROWTH_PER_DOUBT = _STAKES / (1 - _STAKES) + np.log1p(-_STAKES)
_MISCALIBRATION = 0.25
_RECOVERY = 0.9
_OPTIMISM = 1.0
_READ_COST = 1.0


@dataclass(frozen=True)
class Plan:
    """Each array has a row for each answer."""

    worth: Floats  # Of reading it outright, or 0 if it is left to the audit
    hazard: Floats  # The audit should yet draw it with a chance of 1 - exp(-hazard)
    stakes: Floats  # The share of the wealth to bet on its suggestion, if it is drawn


def _stakes(doubts: Floats, growth: float | Floats) -> Floats:
    """Kelly's stakes against errors that hide where draws are rarest. A doubt is an error's chance."""
    return np.interp(growth / doubts, _GROWTH_PER_DOUBT, _STAKES)


def make_plan(
    doubts: Floats, counts: Ints, exposure: Floats, needed: float, error_rate: float, everything: bool = False
) -> Plan:
    """Try every cut, stake and exposure on groups of like answers, and take what should save most reading.

    With `everything`, all the answers are audited, whether or not that should pass.
    """
    if not len(doubts):
        return Plan(doubts, doubts, doubts)
    doubts = doubts * _OPTIMISM
    # The promise is of rows too, so an answer with more rows than most needs more exposure.
    usual = np.sort(counts)[: -(-4 * len(counts) // 5)].mean()
    loads = np.maximum(counts / usual, 1)
    worth = doubts * loads + _REPEAT_COST * (loads - 1)
    if everything:
        stakes = _stakes(doubts, _GROWTH[3] * error_rate)
        target = np.median(exposure / loads) + needed / len(doubts)
        return Plan(np.zeros(len(doubts)), np.maximum(target * loads - exposure, 0) / stakes, stakes)

    order = np.argsort(worth, kind="stable")
    ends = np.unique(np.linspace(0, len(order), _GROUPS + 1).astype(int))
    sizes = np.diff(ends)
    doubt, count, load, had = (
        np.add.reduceat(values[order], ends[:-1]) / sizes for values in (doubts, counts, loads, exposure)
    )
    # The axes below are growth, target and group. A sum up to a group is for the cut after that group.
    stake = _stakes(doubt, error_rate * _GROWTH[:, None, None])
    loss = -np.log1p(-stake)
    reached = (had / load)[: -(-len(had) // 2)].mean()
    target = reached + _RAISES[:, None] * needed / (error_rate * len(order) + 1)
    added = np.maximum(target * load - had, 0)
    left = sizes * np.exp(-added / stake * (1 - error_rate * stake))
    drawn = sizes - left
    saved = left.cumsum(-1)
    # The promise fails with one error more than the rate allows, and so with half of one on average.
    ruled_out = target * (error_rate * np.minimum(saved, (left * count).cumsum(-1) / usual) + 0.5)
    # An error that is drawn loses the stake, and gives back the exposure that it had by then.
    cost = loss - had - stake + left * added / np.maximum(drawn, 1e-9)
    sure = doubt * (drawn * np.maximum(-cost, 0) - sizes * had) - drawn * (error_rate * stake) ** 2 / 2
    spare = ruled_out + sure.cumsum(-1) + (sizes * doubt * had).sum() - needed
    # The errors drawn are about Poisson, and their square root about normal.
    losses = doubt * drawn * np.maximum(cost, 0)
    lost = losses.cumsum(-1) + 1e-9
    each = (losses * cost).cumsum(-1) / lost + 1e-9
    expected, affordable = lost / each, np.maximum(spare, 0) / each
    margin = 2 * (np.sqrt(affordable + 0.25) - np.sqrt(expected)) / np.sqrt(1 + _MISCALIBRATION**2 * expected)
    chance = ndtr(margin + _RECOVERY) * (spare > 0)
    value = chance * (saved - (1 - _READ_COST) * ends[1:])
    best = np.unravel_index(value.argmax(), value.shape)

    audited = np.zeros(len(order), bool)
    audited[order[: ends[1:][best[2]]]] = value[best] >= 1
    stakes = _stakes(doubts, error_rate * _GROWTH[best[0]])
    hazard = audited * np.maximum(target[best[1]] * loads - exposure, 0) / stakes
    return Plan(worth * ~audited if hazard.any() else worth, hazard, stakes)
