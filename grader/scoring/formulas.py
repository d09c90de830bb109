"""The formulas, symbols and pieces of code in a text, and how two of them compare, without algebra."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from grader.text import remembering_words
from grader.text.terms import code_pieces, is_symbol

_SIGN = re.compile(
    r"[=\[\]{}_^*+<>\\|&#%\u00d7\u00f7\u00b7\u03c0\u221a\u2264\u2265]|\w\(|\)\w|\d|^-|^/$|\w\.\w+\(|\b\w[-/](?![a-z]{3})|(?<![a-z]{3})[-/]\w\b"
)
_OPERATOR = re.compile(r"[-+*/=<>!^%&|\u00d7\u00f7\u00b7\u2264\u2265]+")
_FUNCTIONS = {"sin", "cos", "tan", "log", "ln", "exp", "sqrt", "pi"}
_CALL = re.compile(rf"(?<![.\w])(\d*(?:{'|'.join(sorted(_FUNCTIONS))})) ?\((\w+)\)")
_SPELLINGS = {"**": "^", "\u00d7": "*", "\u00b7": "*", "\u00f7": "/", "\u03c0": " pi ", "\u221a": " sqrt "}
_SPELLINGS |= {"\u2264": "<=", "\u2265": ">=", "\u2192": "->", '"': "'", "`": ""}

Pieces = tuple[str, ...]


class Likeness(IntEnum):
    ALTERED = 0  # A sign, number or symbol differs, in what is otherwise the same
    OTHER = 1  # It may or may not be equivalent
    EQUIVALENT = 2


@dataclass(frozen=True)
class Formula:
    text: str
    sides: tuple[Pieces, ...]
    """What stands between its `=` signs."""

    def likeness(self, other: "Formula") -> Likeness:
        """Of an answer's formula to this one. Either may leave out a name, such as the `y` of `y = 2x`."""
        mine, theirs = self.sides, other.sides
        if len(mine) == len(theirs) == 2 and _sorted_terms(mine[0]) == _sorted_terms(theirs[1]):
            theirs = theirs[::-1]
        if len(mine) == 1 or (len(theirs) == 1 and len(mine[0]) == 1):
            mine, theirs = mine[-1:], theirs[-1:]
        elif len(theirs) > len(mine):
            theirs = (*theirs[: len(mine) - 1], theirs[-1])
        if list(map(_sorted_terms, mine)) == list(map(_sorted_terms, theirs)):
            return Likeness.EQUIVALENT
        meant, written = ([piece for side in sides for piece in (*side, "=")] for sides in (mine, theirs))
        if _without_variables(meant) == _without_variables(written) and len(meant) > 4:
            return Likeness.OTHER  # Only a variable's name, or the brackets
        if len(meant) == len(written) == 2 and meant[0].lower() == written[0].lower():
            # "co" may be careless typing, but "Co" is another substance.
            careless = (
                len(meant[0]) == 1 or written[0].islower() or (written[0].isupper() and len(meant[0]) > 2)
            )
            return Likeness.OTHER if careless else Likeness.ALTERED
        if "".join(meant).lower() == "".join(written).lower():
            return Likeness.OTHER  # SQL and spreadsheets ignore case
        apart = min(
            Levenshtein.distance(meant, written), Levenshtein.distance("".join(meant), "".join(written))
        )
        near = apart <= max(2, len(meant) // 4)
        return Likeness.ALTERED if near else Likeness.OTHER


class _Word(NamedTuple):
    symbolic: bool | None
    """None for "a" and "I", which are words where a word follows them."""
    is_operator: bool
    opens: int
    """How many more brackets it opens than it closes."""


@remembering_words
def _read_word(word: str) -> _Word:
    bare = word.strip(".,;:!?'\"()`$")
    symbolic = bool(_SIGN.search(word)) or bare in _FUNCTIONS or (bare.isalpha() and is_symbol(bare))
    return _Word(
        symbolic if len(bare) != 1 else None if bare in "aAiI" else True,
        bool(_OPERATOR.fullmatch(word)),
        sum(map(word.count, "([{")) - sum(map(word.count, ")]}")),
    )


def formulas(text: str) -> tuple[list[Formula], list[str]]:
    """The runs of words that are not prose, and the words that are."""
    words = text.split()
    read = list(map(_read_word, words))
    joined = [False, *(word.is_operator for word in read), False]
    marks, depth = [], 0
    for place, (symbolic, _, opens) in enumerate(read):
        if symbolic is None:
            following = words[place + 1] if place + 1 < len(words) else ""
            symbolic = len(following) < 2 or not following[:2].isalpha() or following == "is"
        marks.append(symbolic or depth > 0 or joined[place] or joined[place + 1] or joined[place + 2])
        if opens and marks[-1]:
            depth = max(0, depth + opens)
    found, prose = [], []
    for symbolic, run in groupby(zip(marks, words, strict=True), lambda pair: pair[0]):
        part = [word for _, word in run]
        if not symbolic:
            prose += part
        elif formula := _formula(" ".join(part)):
            found.append(formula)
    return found, prose


@lru_cache(maxsize=4096)
def _formula(text: str) -> Formula | None:
    spelt = text = text.rstrip(".,;:?").strip("`$")
    for old, new in _SPELLINGS.items():
        spelt = spelt.replace(old, new)
    pieces = code_pieces(_CALL.sub(r"\1 \2 ", spelt))
    # A product is the same with its sign and without, except between numbers.
    pieces = [
        piece
        for place, piece in enumerate(pieces)
        if piece != "*" or not 0 < place < len(pieces) - 1 or pieces[place + 1][0].isdigit()
    ]
    sides = tuple(tuple(side) for equals, side in groupby(pieces, "=".__eq__) if not equals)
    return Formula(text, sides) if sides else None


def _sorted_terms(side: Pieces) -> list[str]:
    """A sum's terms with their signs, in an order that does not depend on how it was written."""
    if {"<", ">", "<=", ">=", "==", "!=", "'", ",", ":"} & set(side) or side[-1] in "+-":
        return [" ".join(side)]
    terms: list[list[str]] = [[]]
    depth, previous = 0, ""
    for piece in side:
        if piece in "+-" and not depth and previous not in ("^", "*", "/", "+", "-"):
            terms.append([] if piece == "+" else ["-"])
        else:
            terms[-1].append(piece)
        depth, previous = depth + (piece in "([{") - (piece in ")]}"), piece
    return sorted("".join(term) for term in terms if term)


def _without_variables(pieces: list[str]) -> list[str]:
    def is_variable(piece: str, following: str) -> bool:
        return (
            piece.isalpha()
            and (len(piece) == 1 or piece.islower())
            and following != "("
            and piece not in _FUNCTIONS
        )

    return ["x" if is_variable(*pair) else pair[0] for pair in pairwise(pieces) if pair[0] not in "()"]
