"""Text as people save and type it."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from grader.errors import GraderError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read a file into a message."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or "it is damaged"
        raise GraderError(f"Cannot read {path}: {cause}. Check the name, or copy the file again.") from None
    except UnicodeError:
        raise GraderError(
            f"{path} is not text in one encoding (UTF-8, UTF-16 or Windows-1252). Save it again as UTF-8."
        ) from None


def open_text(path: Path) -> TextIO:
    """Open a text file in its own encoding, with its line ends untouched."""
    from charset_normalizer import from_bytes

    # Answers are full of symbols, so how tidy a reading looks says nothing. The first that fits wins.
    fits = from_bytes(_sample(path), cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    names = (name for fit in fits for name in fit.could_be_from_charset)
    encoding = min(names, key=ENCODINGS.index, default="utf_8")
    return path.open(encoding=encoding.replace("utf_8", "utf_8_sig"), newline="")


def _sample(path: Path) -> bytes:
    """The first block that is more than ASCII, so that a file of any size need not be held in memory."""
    sample = b""
    with path.open("rb") as file:
        while sample.isascii() and (block := file.read(1 << 16)):
            sample = block
        while not sample[-1:].isascii() and len(sample) < 1 << 22 and (rest := file.read(2)):
            sample += rest
    return sample


def squash(name: str) -> str:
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


def brief(name: str) -> str:
    """A header or id, quoted and short enough for a message, with no control characters."""
    name = " ".join(name.split())
    return repr(name if len(name) <= 60 else name[:57] + "...")
