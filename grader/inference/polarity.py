"""Which way round texts put things: "more" or "less", "is" or "is not", and in what surroundings.

An encoder gives opposites nearly the same vector. Counts tell them apart: where credited answers write
"reject" after "if more than", an "accept" in that place is suspect.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.inference.meaning_tables import INPUT_STEP, Opposites, meaning_tables
from grader.inference.tokens import Tokens
from grader.inference.words import look_up, look_up_sorted, split_words, stems, word_ids

_MARKS = ". ; ! ? , : ("
_LINKS = (". ; ! ?", "if when", "or", "otherwise else but while whereas", "and")
"""What stands between two words says whether they belong together. The first kind ends a sentence."""
_LITTLE = """a an the is are was were be been being will would can could do does did should has have had must
to of that this it they he she we you i for as at by on in with their his her its there then so than which who
because also really even just very any if when or but and"""
_NEGATIONS = """not, never, neither, nor, hardly, barely, scarcely, rarely, seldom, hardly ever, never ever,
not at all, not in the least, no longer, by no means, in no way, in no sense, under no circumstances"""
_NEGATION_IDS = [word_ids(negation.split()) for negation in _NEGATIONS.split(",")]
_AT, _LEAST, _MOST, _YES, _NO = word_ids(split_words("at least most yes no"))
_FUNCTION_WORDS = word_ids(dict.fromkeys(split_words(" ".join([_MARKS, _LITTLE, *_LINKS]))))
_IS_MARK, _IS_LITTLE = (
    np.append(np.isin(_FUNCTION_WORDS, word_ids(split_words(words))), False)
    for words in (_MARKS, _MARKS + _LITTLE)
)
# One running sum counts every kind of link, each in 12 bits of its own.
_FIELDS = 1 << 12 * np.arange(len(_LINKS))
_LINK = np.append(_FIELDS @ [np.isin(_FUNCTION_WORDS, word_ids(split_words(kind))) for kind in _LINKS], 0)

_PLAIN, _NEGATED, _COMMON, _RARE = _KINDS = range(4)
_NEAR = 3
_MIXER = 0x2545F4914F6CDD1D
_FEWEST_ANSWERS = 2
"""Surroundings that only one student wrote are not counted: they show little, and they are that student's."""
_LEAST_NEGATED_SHARE = 0.1
_SMOOTHING = 0.3
LEAST_ODDS = 0.01
_MOST_FALSE_ALARMS, _FEWEST_TO_CALIBRATE = 0.2, 10


@dataclass(frozen=True)
class Usage:
    """How many texts have each pole of an axis in each surrounding."""

    texts: int
    keys: Ints  # [N], ascending hashes of an axis and a surrounding
    counts: Ints  # [N, 2]

    def at(self, keys: Ints, poles: Ints) -> Floats:
        """For `keys` [C, F] and `poles` [C], the counts of that pole and of the other: [2, C, F]."""
        places = 2 * look_up_sorted(keys.ravel(), self.keys).reshape(keys.shape) + poles[:, None]
        return self._counts_then_zeros.take([places, places ^ 1])

    @cached_property
    def _counts_then_zeros(self) -> Floats:
        return np.append(self.counts, [0, 0]).astype(np.float32)


NO_USAGE = Usage(0, np.zeros(0, np.int32), np.zeros((0, 2), np.int32))


@dataclass(frozen=True)
class Usages:
    """What texts are compared with: text i, with the sum of `by_question[indices[i]]`."""

    by_question: Sequence[Sequence[Usage]]
    indices: Ints

    @classmethod
    def for_all(cls, texts: int, *usages: Usage) -> "Usages":
        return cls([usages], np.zeros(texts, np.int64))

    @property
    def texts(self) -> Ints:
        """For each text, how many were counted."""
        return np.array([sum(usage.texts for usage in usages) for usages in self.by_question])[self.indices]

    def at(self, keys: Ints, poles: Ints, rows: Ints) -> Floats:
        """As `Usage.at`, for claims that the texts `rows` make."""
        counts = np.zeros((2, *keys.shape), np.float32)
        for index, own in rows_by_value(self.indices[rows]):
            own_keys, own_poles = keys[own], poles[own]
            counts[:, own] = sum(usage.at(own_keys, own_poles) for usage in self.by_question[index])
        return counts


class Claims:
    """Each content word of some texts, as one pole of an axis.

    Every such word stands against its own negation, and some stand against their opposites too. A "not" is
    taken out of the text and turns the next content word round, so "not more" is "less".
    """

    def __init__(self, words: Tokens, opposites: Opposites) -> None:
        is_not = _negations(words)
        ids, self._rows = words.ids[~is_not], words.rows[~is_not]
        self._ids = ids
        self._starts = np.searchsorted(self._rows, np.arange(len(words)))
        function = look_up(ids, _FUNCTION_WORDS)
        self._links = np.cumsum(_LINK[function])
        self._content = content = np.flatnonzero(~_IS_LITTLE[function])

        nots = np.flatnonzero(is_not)
        stops = np.append(np.flatnonzero(~_IS_LITTLE[function] | _IS_MARK[function]), len(ids))
        targets = stops[np.searchsorted(stops, nots - np.arange(len(nots)))]
        negated = np.zeros(len(ids) + 1, bool)
        negated[targets[np.append(self._rows, -1)[targets] == words.rows[nots]]] = True
        negated = negated[content]
        # "At least" means more.
        bounds = np.flatnonzero((ids[content] == _LEAST) | (ids[content] == _MOST))
        turned = negated.copy()
        turned[bounds] ^= self._word(content[bounds], -1) == _AT

        entry = look_up(ids[content], opposites.words)
        axes = np.append(opposites.axes, [[0, 0]], 0)[entry] * np.where(turned, -1, 1)[:, None]
        common = np.append(opposites.common, 0)[entry] > 0
        self._stems = np.where(common, abs(axes[:, 0]), stems(ids[content]))
        self._landmarks = content[common | negated]
        self._landmark_poles = np.where(common, axes[:, 0], 1)[common | negated]

        polar, slot = np.nonzero(axes)
        self._places = np.append(np.arange(len(content)), polar)
        self._axes = np.append(stems(ids[content]), abs(axes[polar, slot]))
        self._poles = np.append(negated, axes[polar, slot] < 0).astype(np.int64)
        self._kinds = np.append(
            np.where(negated, _NEGATED, _PLAIN), np.where(common[polar] & (slot == 0), _COMMON, _RARE)
        )

    def __len__(self) -> int:
        return len(self._starts)

    def usage(self, chosen: Flags | None = None, fewest: int = _FEWEST_ANSWERS) -> Usage:
        """Of the `chosen` texts, or of all."""
        rows = self._rows[self._content[self._places]]
        which = np.arange(len(rows)) if chosen is None else np.flatnonzero(chosen[rows])
        sided = self._keys(which).astype(np.int64) << 1 | self._poles[which, None]
        each = np.sort(sided << 30 | rows[which, None], axis=None)
        sided, counts = np.unique(each[np.diff(each, prepend=-1) != 0] >> 30, return_counts=True)
        sided, counts = sided[counts >= fewest], counts[counts >= fewest]
        keys, places = np.unique(sided >> 1, return_inverse=True)
        table = np.zeros((len(keys), 2), np.int32)
        table[places, sided & 1] = counts
        return Usage(len(self) if chosen is None else int(chosen.sum()), keys.astype(np.int32), table)

    def evidence(self, usages: Usages, counted: Flags | None = None) -> tuple[Ints, Floats]:
        """For each claim whose opposite is in use: its text, and how far its surroundings favour that.

        The `counted` texts are part of the `usages`, and must not vouch for themselves.
        """
        rows = self._rows[self._content[self._places]]
        same, other = usages.at(_key(self._axes, 0)[:, None], self._poles, rows)[:, :, 0]
        which = np.flatnonzero(other > _LEAST_NEGATED_SHARE * same * (self._kinds == _PLAIN))
        rows = rows[which]
        same, other = usages.at(self._keys(which), self._poles[which], rows)
        if counted is not None:
            same -= counted[rows, None] * (same > 0)
        ratios = np.log((other + _SMOOTHING) / (same + _SMOOTHING))
        total = same[:, :1] + other[:, :1]
        share = (other[:, :1] + 0.5) / (total + 1)
        # What a surrounding adds to the odds that the pole has anywhere.
        lifts = np.log((other / share + 1) / (same / (1 - share) + 1))[:, 1:]
        ranked = [np.sort(part, 1)[:, [0, -2, -1]] for part in (ratios, lifts)]
        kinds = 2 * (self._kinds[which, None] == _KINDS)
        inputs = np.concatenate([ratios, lifts, *ranked, np.log(total + 1), kinds], 1, dtype=np.float32)
        return rows, np.rint(inputs / (2 * INPUT_STEP))

    def _keys(self, which: Ints) -> Ints:
        """[C, F]: each claim's axis alone, and then with each of its surroundings."""
        places = self._places[which]
        at = self._content[places]
        left, right = self._word(at, -1), self._word(at, 1)
        first = self._starts[self._rows[at]]
        opening = self._ids[first] * (at > first) * np.isin(self._ids[first], [_YES, _NO])
        before, after = (self._landmarks_from(at, step) for step in (-1, 1))
        surroundings: list[Ints | int] = [
            0,
            left,
            right,
            _mix(left, self._word(at, -2)),
            _mix(right, self._word(at, 2)),
            _mix(left, right),
            opening + (self._between(first, at) & _FIELDS[0] << 11),
            *before,
            *after,
            _mix(*before[:2]),
            _mix(*after[:2]),
        ]
        axes = self._axes[which]
        keys = [_key(axes + kind, surrounding) for kind, surrounding in enumerate(surroundings)]
        for step in (*range(-_NEAR, 0), *range(1, _NEAR + 1)):
            near = self._near(self._stems, self._content, places + step, at)
            keys.append(_key(axes - 1 - (step > 0), near))
        return np.stack(keys, 1)

    def _word(self, at: Ints, step: int) -> Ints:
        inside = (at + step >= 0) & (at + step < len(self._ids))
        inside &= self._rows.take(at + step, mode="clip") == self._rows[at]
        return self._ids.take(at + step, mode="clip") * inside

    def _near(self, values: Ints, positions: Ints, places: Ints, at: Ints) -> Ints:
        """`values[places]`, or 0 where those `positions` are not in the text that has `at`."""
        if not len(values):
            return np.zeros_like(at)
        inside = (places >= 0) & (places < len(values))
        inside &= self._rows[positions.take(places, mode="clip")] == self._rows[at]
        return values.take(places, mode="clip") * inside

    def _landmarks_from(self, at: Ints, step: int) -> list[Ints]:
        """The next few negations and common poles in one direction, each with the links on the way to it."""
        nearest = np.searchsorted(self._landmarks, at + (step > 0)) - (step < 0)
        found = []
        for places in nearest + step * np.arange(_NEAR)[:, None]:
            poles = self._near(self._landmark_poles, self._landmarks, places, at)
            there = np.append(self._landmarks, 0).take(places, mode="clip")
            found.append(_mix(poles, self._between(there, at) * (poles != 0)))
        return found

    def _between(self, one: Ints, other: Ints) -> Ints:
        """The top bit of each kind's field, where a link of that kind stands between the two words."""
        counts = self._links[np.maximum(one, other)] - self._links[np.minimum(one, other)]
        return counts + 0x7FF * _FIELDS.sum() & 0x800 * _FIELDS.sum()


def share_using(words: Tokens, usages: Usages) -> Floats:
    """The share of the counted texts that have each of these words, which is 0 for a little word."""
    keys, rows = _key(stems(words.ids), 0)[:, None], words.rows
    return (
        usages.at(keys, np.zeros_like(rows), rows)[0, :, 0]
        / np.maximum(usages.texts, 1).astype(np.float32)[rows]
    )


def reversal_odds(claims: Claims, usages: Usages, counted: Flags | None = None) -> Floats:
    """The log odds that some claim of each text was turned round. See `Claims.evidence`."""
    rows, evidence = claims.evidence(usages, counted)
    each = np.exp(meaning_tables().reversal.log_odds(evidence), dtype=float)
    return np.log(LEAST_ODDS + np.bincount(rows, each, len(claims)))


def usual_reversal(credited: Floats) -> float:
    """Odds that many credited texts reach, as long ones do, and that are therefore no sign of anything."""
    enough = len(credited) >= _FEWEST_TO_CALIBRATE
    return float(np.quantile(credited, 1 - _MOST_FALSE_ALARMS, method="lower")) if enough else -np.inf


def _negations(words: Tokens) -> Flags:
    """The words that are part of a negation."""
    found, rows = np.zeros(len(words.ids), bool), words.rows
    for negation in _NEGATION_IDS:
        starts = np.flatnonzero(words.ids == negation[0])
        starts = starts[starts + len(negation) <= words.offsets[rows[starts] + 1]]
        spans = starts[:, None] + np.arange(len(negation))
        found[spans[(words.ids[spans] == negation).all(1)]] = True
    return found


def _mix(one: Ints, other: Ints | int) -> Ints:
    return one * _MIXER + other


def _key(axes: Ints, surroundings: Ints | int) -> Ints:
    mixed = _mix(axes, surroundings)
    return ((mixed ^ mixed >> 29) * _MIXER >> 32).astype(np.int32)
