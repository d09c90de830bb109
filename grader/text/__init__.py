"""Text as people type it: when two texts are the same, numbers, and names in messages."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

from grader.text.markup import plain_text

_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_CODE = re.compile(r"[=_{}\[\]<>]|\w\(")
_LITTLE_WORDS = frozenset(re.findall(r"\w+", "a i an as at be by do he if in is it my no of on or so to we"))
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_REMEMBERED_WORDS, _REMEMBERED_LENGTH = 1 << 15, 30

T = TypeVar("T")


def remembering_words(read: Callable[[str], T]) -> Callable[[str], T]:
    """A cache for a function of one word, since answers repeat their words. It keeps no long ones."""
    remembered = lru_cache(_REMEMBERED_WORDS)(read)
    return wraps(read)(lambda word: (remembered if len(word) <= _REMEMBERED_LENGTH else read)(word))


def normalise_header(name: str) -> str:
    """A header or key without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def parse_number(text: str) -> float | None:
    """The finite number that a person typed, with a decimal point or a decimal comma."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.inf
    return number if math.isfinite(number) else None


def number_text(number: float) -> str:
    """The shortest text that reads back as this number: `2`, not `2.0`."""
    return repr(float(number)).removesuffix(".0")


def quote_name(name: str) -> str:
    """A header or id, quoted and short enough for a message, with no control characters."""
    name = collapse_spaces(name)
    return repr(name if len(name) <= 60 else name[:57] + "...")


def digest(value: object) -> str:
    """A short, stable name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def collapse_spaces(text: str) -> str:
    return " ".join(text.split())


def fold_case(text: str) -> str:
    """A name, id or question without its letter case and spacing. Answers are compared by `answer_key`."""
    return collapse_spaces(text.casefold())


def fold_typography(text: str) -> str:
    """`fold_case`, and without what else changes when a question is copied from one program to another."""
    return fold_case(unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)).rstrip(" ?.:*")


def answer_key(text: str, keep_tags: bool = False) -> str:
    """Two answers are the same text if their keys are equal, and then they deserve the same grade.

    Spacing and markup never count, but see `plain_text` for `keep_tags`. Letter case counts where it can
    carry meaning: in code, and in what may be a symbol, such as `Co` and `CO`, or `mL` and `ML`.
    """
    text = plain_text(text, keep_tags)
    words = unicodedata.normalize("NFC", text).split()
    if _CODE.search(text):
        return " ".join(words)
    prose = len(words) > 3
    if prose and text.isupper():
        return " ".join(words).lower()
    return " ".join([word if word.islower() else _without_case(word, prose) for word in words])


def _without_case(word: str, prose: bool) -> str:
    letters = word.strip(".,:!?'\"")
    shouted = letters.isupper() and len(letters) > 3 and letters.isalpha()
    capitalised = letters[1:].islower() and len(letters) > 2 and not any(map(str.isdigit, letters))
    little = letters.lower() in _LITTLE_WORDS and (prose or letters == "No")
    return word.lower() if shouted or capitalised or little else word


def some(names: list[str], most: int = 8) -> str:
    """The first few, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
