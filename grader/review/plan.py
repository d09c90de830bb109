"""The cheapest way to finish: which unread answers to read outright, and how hard to audit the others.

The plan rests on the model's confidences. If they are off it costs more reading, but never the promise.
"""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Flags, Floats, Ints

_GROUPS = 32
_REPEAT_COST = 0.02
_GROWTH = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.8])
"""Gains in log wealth for each draw to try, as shares of the error rate that is allowed."""

_STAKES = np.linspace(0.05, 0.9, 35)
_GROWTH_PER_DOUBT = _STAKES / (1 - _STAKES) + np.log1p(-_STAKES)
_TARGETS = np.geomspace(0.7, 8, 24)
_OPTIMISM = 1.0
_READ_COST = 1.0


def stakes(doubts: Floats, growth: float | Floats) -> Floats:
    """Kelly's stakes against errors that hide where draws are rarest. A doubt is an error's chance."""
    return np.interp(growth / (_OPTIMISM * doubts), _GROWTH_PER_DOUBT, _STAKES)


def worth(doubts: Floats, counts: Ints) -> Floats:
    """Of reading each answer: the wrong rows that it should put right, and the audit its repeats need."""
    return doubts * counts + _REPEAT_COST * (counts - 1)


@dataclass(frozen=True)
class Plan:
    audited: Flags  # The other answers are to be read outright
    exposure: float  # What each row of an audited answer should reach
    growth: float
    draws: float  # How many more that should take


def make_plan(
    doubts: Floats, counts: Ints, exposure: Floats, needed: float, error_rate: float, everything: bool = False
) -> Plan:
    """Try every cut, stake and target on groups of like answers, and take the least reading that should pass.

    With `everything`, all the answers are audited, whether or not that should pass.
    """
    order = np.argsort(worth(doubts, counts), kind="stable")
    if not len(order):
        return Plan(np.zeros(0, bool), 0, 0, 0)
    ends = np.unique(np.linspace(0, len(order), _GROUPS + 1).astype(int))
    sizes = np.diff(ends)
    doubt, count, had = (np.add.reduceat(v[order], ends[:-1]) / sizes for v in (doubts, counts, exposure))
    growth = _GROWTH * error_rate
    stake = stakes(doubt, growth[:, None])[:, None]  # [growth, 1, group]
    if everything:
        ahead = float((exposure / counts).max() + needed / len(order))
        return Plan(np.ones(len(order), bool), ahead, growth[2], 1)

    target = np.geomspace(0.7, 12, 40)[:, None] * needed / (error_rate * len(order) + 1)  # [target, 1]
    added = np.maximum(target * count - had, 0)
    unread = np.exp(-added / stake * (1 - error_rate * stake / 2))  # The share that no draw takes
    from_drawn = doubt * _OPTIMISM * ((1 - unread) * (had + stake + np.log1p(-stake)) - unread * added)
    from_read = sizes * doubt * had
    left = np.cumsum(sizes * unread, -1)
    # The promise fails with one error more than the rate allows, and so with half of one on average.
    ruled_out = (error_rate * np.cumsum(sizes * unread * count, -1) + 0.5) * target
    gained = ruled_out + np.cumsum(sizes * from_drawn - from_read, -1) + from_read.sum()
    draws = ends[1:] - left
    saved = np.where(gained >= needed, _READ_COST * ends[1:] - draws, -np.inf)
    best = np.unravel_index(saved.argmax(), saved.shape)
    audited = np.zeros(len(order), bool)
    if saved[best] <= 0:
        return Plan(audited, 0, 0, 0)
    audited[order[: ends[1:][best[2]]]] = True
    return Plan(audited, float(target[best[1], 0]), growth[best[0]], float(draws[best]))
