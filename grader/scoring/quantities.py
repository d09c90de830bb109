"""The numbers that a text states, with their units, and whether two of them agree."""

import math
import re
from dataclasses import dataclass
from enum import IntEnum

from grader.text.terms import DIGITS, NUMBER_WORDS, SCALE_WORDS
from grader.text.units import Unit, read_unit

_SPELT = "|".join(sorted([*NUMBER_WORDS, *SCALE_WORDS], key=len, reverse=True))
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_SCALES = SCALE_WORDS | {"": 1, "k": 10**3, "bn": 10**9}
_CURRENCY = "[$\u00a3\u20ac]?"
# The dash of "5 - 3" and of "5-3" is no sign.
_SIGN = (
    rf"(?<![\w)\]%])(?<![\d)\]] )[-+](?={_CURRENCY}[\d.])|(?:^|(?<==)|(?<== ))- "
    r"|(?<!\d )\b(?i:minus|negative) "
)
_DECIMAL_COMMA = r"(?<![\d,(\[])\d+,\d{1,2}(?![\d,.)\]]*[\d)\]])"
_SPACED_THOUSANDS = r"\d{1,3}(?: \d{3}){0,3} \d00\b"
_IN_DIGITS = (
    rf"(?<![\w.])(?P<digits>{_DECIMAL_COMMA}|{_SPACED_THOUSANDS}|{DIGITS})"
    r"(?:[eE](?P<exponent>[-+]?\d{1,3})"
    r"| ?[x\u00d7*\u00b7] ?10 ?(?:\^|\*\*) ?\(?(?P<power>[-+]?\d{1,3})\)?"
    r"|/(?P<divisor>\d{1,9})(?![\d/]|\.\d))?"
    rf"(?:st|nd|rd|th)?(?P<scale>(?: (?:{'|'.join(SCALE_WORDS)})|k|bn)\b)?"
)
_IN_WORDS = (
    rf"(?:{_SPELT})(?:(?:[ -]|(?<=red|and) and | point )(?:{_SPELT})){{0,12}}"
    rf"(?:[ -](?:and a )?(?:{'|'.join(_PARTS)})s?)?|(?:a )?(?:half|quarter)"
)
_NUMBER = re.compile(
    rf"(?P<name>\b[A-Za-z]\w? ?= ?)?(?P<sign>{_SIGN})?{_CURRENCY}"
    rf"(?:{_IN_DIGITS}|\b(?P<spelt>(?ai:{_IN_WORDS}))\b)"
)
_OPERATOR_BEFORE = re.compile(
    r"(?:[+*/^\u00d7\u00f7<>\u00b1\u221a]|[\d)] ?-|\d ?x|\w\(|\[|\b(?:times|plus|over|sqrt|root)) ?\(?$"
)
_OPERATOR_AFTER = re.compile(
    r"\)? ?(?:[+*/^\u00d7\u00f7<>\u03c0\]]|[-x] ?[\d(]"
    r"|(?:times|plus|minus|over|divided|pi|squared|cubed)\b)|[A-Za-z(]"
)
_DENIED = re.compile(
    r"(?:\b(?:not|never|cannot|isnt|wasnt|than|except|instead of)|n't|!=|\u2260)(?: [a-z]+){0,2} ?$", re.I
)
_LIMITED = re.compile(r"\b(?:before|after|under|above|below|least|most) $", re.IGNORECASE)
_ROUNDING, _ESTIMATE = 0.025, 0.1


class Agreement(IntEnum):
    DIFFERENT = 0
    CLOSE = 1  # One may be the other rounded
    UNIT_UNSTATED = 2  # The numbers are equal, and only one has a unit
    CONVERTED = 3
    EQUAL = 4


@dataclass(frozen=True)
class Quantity:
    value: float
    unit: Unit | None
    name: str
    """The `x` of `x = 3`."""
    start: int
    end: int
    plain: bool
    """Whether it is in decimal digits, which can be read in only one way."""
    operand: bool
    """Whether it is a part of some working or formula, and so no result."""
    denied: bool

    def agreement(self, other: "Quantity", tolerance: float | None, roughly: bool = False) -> Agreement:
        """`tolerance` is in this quantity's unit. `roughly` says that an estimate was asked for."""
        mine, theirs, best = self.unit, other.unit, Agreement.EQUAL
        value = other.value
        if mine and theirs and mine != theirs:
            # "100 degrees" does not say on which scale.
            vague = {mine.dimensions, theirs.dimensions} & {frozenset({("degree", 1)})}
            if mine.dimensions == theirs.dimensions:
                value, best = value * theirs.size / mine.size, Agreement.CONVERTED
            elif {*dict(mine.dimensions), *dict(theirs.dimensions)} == {"C", "K"}:
                return Agreement.CLOSE if 273 <= abs(value - self.value) <= 273.5 else Agreement.DIFFERENT
            elif vague:
                best = Agreement.UNIT_UNSTATED
            else:
                return Agreement.DIFFERENT
        elif unit := None if mine == theirs else mine or theirs:
            best, share = Agreement.UNIT_UNSTATED, value * unit.size ** (1 if theirs else -1)
            if not unit.dimensions and math.isclose(share, self.value):
                return Agreement.CONVERTED
        apart = abs(value - self.value)
        if apart <= (tolerance or 0) + 1e-12 * abs(self.value):
            return best
        whole = value.is_integer() and self.value.is_integer() and abs(value) < 1e4
        short_year = whole and 1000 < self.value < 2100 and value == self.value % 100
        leeway = _ESTIMATE if roughly else 0 if whole else _ROUNDING
        close = tolerance is None and (short_year or apart <= leeway * abs(self.value))
        return Agreement.CLOSE if close else Agreement.DIFFERENT


def quantities(text: str) -> list[Quantity]:
    """For a text whose words are parted by single spaces."""
    found, end = [], 0
    for number in _NUMBER.finditer(text):
        start = number.end("name") if number["name"] else number.start()
        if start < end or (value := _value(number)) is None:  # The 2 of "m/s^2" belongs to the unit.
            continue
        unit, end = read_unit(text, number.end())
        before, digits = text[max(0, start - 30) : start], number["digits"] or ""
        worked_out = number["divisor"] and text[end : end + 2].strip().startswith("=")
        found.append(
            Quantity(
                value,
                unit,
                (number["name"] or "").rstrip("= "),
                start,
                end,
                plain=bool(re.fullmatch(r"(?!0\d)[\d.]{1,12}|[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits))
                and not (number["divisor"] or number["scale"]),
                operand=bool(
                    _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(text, end) or worked_out
                ),
                denied=bool(_DENIED.search(before) or _LIMITED.search(before)),
            )
        )
    return found


def _value(number: re.Match[str]) -> float | None:
    if digits := number["digits"]:
        digits = digits.replace(" ", "").replace(",", "." if re.fullmatch(r"\d+,\d\d?", digits) else "")
        value = float(f"{digits}e{number['exponent'] or number['power'] or 0}")
        value *= _SCALES[(number["scale"] or "").strip()] / (int(number["divisor"] or 1) or math.nan)
    else:
        value = _spelt(re.findall(r"[a-z]+", number["spelt"].lower()))
    negative = (number["sign"] or "+") != "+"
    return (-value if negative else value) if math.isfinite(value) else None


def _spelt(words: list[str]) -> float:
    if parts := _PARTS.get(words[-1].removesuffix("s")):
        count = _spelt(words[:-1]) if words[:-1] else 0
        return count + 1 / parts if "and" in words[-3:] else (count or 1) / parts
    if "point" in words:
        point = words.index("point")
        decimals = "".join(str(NUMBER_WORDS.get(word, "")) for word in words[point + 1 :])
        return _spelt(words[:point]) + float(f"0.{decimals}")
    total = group = 0
    for word in words:
        if word in NUMBER_WORDS:
            number = NUMBER_WORDS[word]
            # A year is said in pairs of digits: "nineteen forty-five".
            group = group * 100 + number if number >= 10 and 10 <= group < 100 else group + number
        elif (scale := SCALE_WORDS.get(word, 0)) >= 1000:
            total, group = total + (group or 1) * scale, 0
        elif scale:
            group = (group or 1) * scale
    return float(total + group)
