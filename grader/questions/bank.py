"""Questions, their scales and their reference answers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

from grader.text import digest, fold_case

PICKED = "picked-"
"""Starts the id of a reference that training picked from the graded answers."""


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
    tolerance: float | None = None
    """How far a number in an answer may be from a reference's."""

    @cached_property
    def content_key(self) -> str:
        """Names the text and scale, which make a question what it is, whatever its id."""
        return digest([fold_case(self.context), fold_case(self.question), [float(s) for s in self.scores]])

    @cached_property
    def fingerprint(self) -> str:
        """Names the id, text and scale. What a model learnt about a question is stored under this."""
        return digest(
            [self.id, fold_case(self.context), fold_case(self.question), [float(s) for s in self.scores]]
        )

    @cached_property
    def references_fingerprint(self) -> str:
        """Names what the model sees of the references: their texts and scores, in any order."""
        return digest(sorted((float(r.score), fold_case(r.text)) for r in self.references))


QuestionBank = Mapping[str, Question]
"""Questions by id, in the order of their file."""


def bank_fingerprint(questions: QuestionBank) -> str:
    """Changes whenever anything in any question does."""
    described = [asdict(question) for question in questions.values()]
    for fields in described:
        if fields["tolerance"] is None:  # Fingerprints are stored, and those of 0.1.0 have no such key.
            del fields["tolerance"]
    return digest(described)


def twins(questions: QuestionBank) -> set[str]:
    """The ids of the questions that have the same text and scale as another."""
    counts = Counter(question.content_key for question in questions.values())
    return {key for key, question in questions.items() if counts[question.content_key] > 1}


class SameQuestion:
    """Finds, among today's `questions`, the one that a model or a grade knew at an earlier time."""

    def __init__(self, questions: QuestionBank) -> None:
        self._questions = questions
        shared = twins(questions)
        self._by_content = {q.content_key: q for key, q in questions.items() if key not in shared}

    def __call__(self, earlier: Question, *, twin: bool) -> Question | None:
        """`twin` says whether `earlier` was among the `twins` of its own bank."""
        namesake = self._questions.get(earlier.id)
        if namesake and namesake.content_key == earlier.content_key:
            return namesake
        return None if twin else self._by_content.get(earlier.content_key)
