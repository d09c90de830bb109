"""Questions, their scales and their reference answers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property


def digest(value: object) -> str:
    """A short, stable name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def plain(text: str) -> str:
    """The text without the differences of letter case and spacing that leave it the same text."""
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class Reference:
    """An example answer with the score that it deserves."""

    id: str
    score: float
    text: str
    feedback: str = ""


@dataclass(frozen=True)
class Question:
    """A prompt and how it is graded. `scores` is ascending and has two or more levels."""

    id: str
    question: str
    scores: tuple[float, ...]
    context: str = ""
    points: float | None = None
    references: tuple[Reference, ...] = ()

    @cached_property
    def fingerprint(self) -> str:
        """Names the id, text and scale. What a model learnt about a question is stored under this."""
        return digest([self.id, plain(self.context), plain(self.question), [float(s) for s in self.scores]])

    @cached_property
    def references_fingerprint(self) -> str:
        """Names what the model sees of the references: their texts and scores, in any order."""
        return digest(sorted((float(r.score), plain(r.text)) for r in self.references))


QuestionBank = Mapping[str, Question]
"""Questions by id, in the order of their file."""


def bank_fingerprint(questions: QuestionBank) -> str:
    """Changes whenever anything in any question does."""
    return digest([asdict(question) for question in questions.values()])
