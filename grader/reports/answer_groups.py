"""One question's scored answers, sorted for a teacher: by reference, into new groups, and for review."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats
from grader.inference.kmeans import kmeans_medoids
from grader.outcomes import Reason, Status
from grader.questions.bank import Question, Reference
from grader.scoring.decisions import MATCH_SIMILARITY
from grader.text import digest

MOST_NEW_GROUPS = 8

Encode = Callable[[Sequence[str]], Floats]

_ONLY_UNSURE = (Reason.LOW_CONFIDENCE, Reason.NO_EVIDENCE)


@dataclass(frozen=True, slots=True)
class Answer:
    """A text with its outcome, and the students who share both. A student with no id is ''."""

    text: str
    score: float | None
    confidence: float | None
    reference_id: str | None
    similarity: float | None
    status: str
    reason: str | None
    feedback: str | None
    students: list[str]


def count_students(answers: Iterable[Answer]) -> int:
    return sum(len(answer.students) for answer in answers)


@dataclass(frozen=True)
class ScoreCount:
    """How many answers have this score as a final one, and how many only as a suggestion."""

    score: float
    settled: int
    suggested: int


@dataclass(frozen=True)
class Match:
    """The answers that matched a reference, which is None if it has since left the question file."""

    reference_id: str
    reference: Reference | None
    answers: list[Answer]


@dataclass(frozen=True)
class QuestionGroups:
    """Each written answer is in one of `matches`, `new_groups`, `others` and `unclustered`."""

    id: str
    question: Question | None
    statuses: Counter[str]
    levels: list[ScoreCount]
    matches: list[Match]
    new_groups: list[list[Answer]]
    """Largest first, each with its typical answer first."""
    others: list[Answer]
    unclustered: list[Answer]
    """Unmatched answers that were not encoded, because there were too many."""
    review: list[Answer]

    @property
    def mean(self) -> float | None:
        counts = [level.settled + level.suggested for level in self.levels]
        return (
            float(np.average([level.score for level in self.levels], weights=counts)) if any(counts) else None
        )


def group_answers(
    key: str, question: Question | None, answers: list[Answer], encode: Encode, max_encoded: int
) -> QuestionGroups:
    """Group one question's answers. Up to `max_encoded` of those that match no reference are clustered."""
    statuses: Counter[str] = Counter()
    tally: Counter[tuple[float | None, bool]] = Counter()
    matched: defaultdict[str | None, list[Answer]] = defaultdict(list)
    for answer in sorted(answers, key=lambda a: (-len(a.students), -(a.similarity or 0), a.text)):
        statuses[answer.status] += len(answer.students)
        tally[answer.score, answer.status == Status.REVIEW] += len(answer.students)
        if answer.text:
            matched[answer.reference_id].append(answer)
    scale = question.scores if question else sorted({score for score, _ in tally if score is not None})
    references = {reference.id: reference for reference in question.references} if question else {}

    unmatched = matched.pop(None, [])
    # Repeated answers first. The hash makes the rest a fair sample that ignores the order of the rows.
    readable = [answer for answer in unmatched if answer.reason != Reason.UNREADABLE]
    readable.sort(key=lambda answer: (-len(answer.students), digest(answer.text)))
    new_groups, others = _new_groups(readable[:max_encoded], encode)
    return QuestionGroups(
        id=key,
        question=question,
        statuses=statuses,
        levels=[ScoreCount(score, tally[score, False], tally[score, True]) for score in scale],
        matches=sorted(
            (Match(name, references.get(name), group) for name, group in matched.items() if name),
            key=lambda match: (-count_students(match.answers), match.reference_id),
        ),
        new_groups=new_groups,
        others=others + [answer for answer in unmatched if answer.reason == Reason.UNREADABLE],
        unclustered=readable[max_encoded:],
        review=sorted((answer for answer in answers if answer.status == Status.REVIEW), key=_review_order),
    )


def _review_order(answer: Answer) -> tuple[bool, float, str]:
    """A confidence means little where the answer could not be read or graded, so those come first."""
    return answer.reason in _ONLY_UNSURE, answer.confidence or 0, answer.text


def _new_groups(answers: list[Answer], encode: Encode) -> tuple[list[list[Answer]], list[Answer]]:
    """Groups of two or more students whose answers are like a typical one, and the answers in none."""
    if count_students(answers) < 2:
        return [], answers
    vectors = encode([answer.text for answer in answers])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    count = min(MOST_NEW_GROUPS, math.ceil(math.sqrt(len(answers))))
    medoids, labels = kmeans_medoids(vectors, count, np.random.default_rng(0))
    groups, others = [], []
    for label, medoid in enumerate(medoids):
        rows = np.flatnonzero(labels == label)
        similarity = vectors[rows] @ vectors[medoid] + (rows == medoid)
        order = np.argsort(-similarity, kind="stable")
        # k-means assigns outliers too. Keep only the answers that would match the medoid as a reference.
        members = [answers[row] for row in rows[order]]
        close = int((similarity >= MATCH_SIMILARITY).sum())
        close = close if count_students(members[:close]) > 1 else 0
        groups.append(members[:close])
        others += members[close:]
    return sorted(filter(None, groups), key=count_students, reverse=True), others
