"""The terms of an answer, and which are decisive: likeness hardly sees them, but a grade turns on them."""

import re
from decimal import Decimal

from grader.text import remembering_words
from grader.text.units import UNITS

NOT = "not"
_TO_NINETEEN = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = dict(zip(f"{_TO_NINETEEN} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
SCALE_WORDS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
DIGITS = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.)])\.\d+"

_AUXILIARIES = "am is are was were do does did has have had would could should"
_NEGATIONS = frozenset(
    ["no", "not", "never", "none", "neither", "cannot", "cant", "wont"]
    + [f"{verb}nt" for verb in _AUXILIARIES.split()]
)
FILLERS = frozenset(
    f"{_AUXILIARIES} a an the be been will can it its this that thats i my think believe guess answer "
    "so just definitely really actually certainly".split()
)
"""Words that an answer can gain or lose and still say the same."""
_SHORT_WORDS = re.findall(
    r"\w+", "am an as at be by do go he if in is it me my no of oh ok on or so to up us we"
)
_SIGN_WORDS = {"minus": "-", "plus": "+", "percent": "%"}

_PIECE = re.compile(rf"\d+(?:\.\d+){{2,}}|{DIGITS}|[^\W\d]\w*(?:'[a-z]{{1,2}}\b)?|[<>=!]=|\S")
_IS_NUMBER = re.compile(r"\.?\d").match
_CODE = re.compile(r"[=\[\]{}_^*+<>]|\w\((?!s\))|\)\w|[a-z]\.[a-z]+\(")
_PUNCTUATION = frozenset(".,;:!?'\"()`")
_EDGES = ".,;:?'\"()`"
_JOINED_WORDS = re.compile(r"(?<=[^\W\d]{2})[-/](?=[^\W\d]{3})|(?<=[^\W\d]{3})-(?=[^\W\d]{2})")

Term = tuple[str, bool]
"""Its text, and whether it is decisive."""


def canonical_number(digits: str) -> str:
    """`5` for `5.0`, and `1000` for `1,000`. A code, such as `007` or `10.0.0.10`, stays as it is."""
    if (digits[0] == "0" and digits[1:2].isdigit()) or digits.count(".") > 1:
        return digits
    whole, _, fraction = f"{Decimal(digits.replace(',', '')):f}".partition(".")
    return f"{whole}.{fraction}".rstrip("0").rstrip(".")


def code_pieces(text: str) -> list[str]:
    """Names, numbers and signs, whatever the spacing."""
    return [canonical_number(piece) if _IS_NUMBER(piece) else piece for piece in _PIECE.findall(text)]


def is_symbol(word: str) -> bool:
    """Whether a word's case may carry meaning: `Co`, `CO`, `NaCl`, `mL`, `H2O`, but not `DNA` or `It`."""
    if not word.isalpha():
        return True
    if len(word) == 2:
        return not word.islower() and word.lower() not in _SHORT_WORDS
    return not (word[1:].islower() or word.isupper() or word.islower() or word.removesuffix("s").isupper())


@remembering_words
def word_terms(word: str) -> list[Term]:
    """Of what stands between two spaces. Fillers and punctuation are left out, except in code."""
    bare = word.strip(_EDGES)
    if bare.isalpha() and not _CODE.search(word):
        return _name(bare)
    if _CODE.search(word):
        return [(piece, True) for piece in code_pieces(word.rstrip(".,;"))]
    terms: list[Term] = []
    for piece in _PIECE.findall(_JOINED_WORDS.sub(" ", word)):
        if piece[0].isalpha():
            terms += _name(piece.replace("'", ""))
        elif _IS_NUMBER(piece):
            terms.append((canonical_number(piece), True))
        elif piece not in _PUNCTUATION:
            terms.append((piece, True))
    return terms


def terms_of(text: str) -> list[Term]:
    return [term for word in text.split() for term in word_terms(word)]


def _name(word: str) -> list[Term]:
    lower = word.lower()
    if lower in FILLERS:
        return []
    if lower in _NEGATIONS:
        return [(NOT, True)]
    if lower in NUMBER_WORDS or lower in SCALE_WORDS:
        return [(str(NUMBER_WORDS.get(lower, SCALE_WORDS.get(lower))), True)]
    if lower in _SIGN_WORDS:
        return [(_SIGN_WORDS[lower], True)]
    if len(word) == 1:
        return [(lower, True)]
    if unit := UNITS.get(word if len(word) <= 3 else lower):
        return [(f"{unit.size:g}{sorted(unit.dimensions)}", True)]
    if is_symbol(word):
        return [(word, True)]
    # "It stops" is "it does not stop" but for the "not".
    return [(lower.removesuffix("s").removesuffix("e"), False)]
