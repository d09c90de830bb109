"""What a review shows of an answer, and of how far the class has come."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from grader.arrays import Flags
from grader.errors import GraderError
from grader.outcomes import WHY, Basis, Reason
from grader.questions.bank import Question
from grader.questions.plain import plain_answer
from grader.review import sitting
from grader.review.roll import Roll
from grader.review.strokes import may_differ
from grader.text.markup import TAG
from grader.text.terms import terms_of

_STUDENTS_LISTED = 20
_LEAST_AGREEMENT = 0.5
_GRADES_FOR_A_FORECAST = 10
_UNSEEN = "the export does not hold this answer: look it up on your platform"
_MERE_DOUBTS = (None, Reason.LOW_CONFIDENCE, Reason.NO_EVIDENCE, Reason.NO_REFERENCES, Reason.NOT_TRAINED)


@dataclass(frozen=True)
class Item:
    """A distinct answer, as one of the `copies` students who gave it wrote it.

    `suggestion` is None while it could sway the grader: for a question's first grades, and in an `audit`.
    `flag` says in a teacher's words why it must be read.
    """

    question_id: str
    response: str = field(repr=False)
    copies: int
    students: tuple[str, ...] = field(repr=False)
    key: int
    revision: int
    suggestion: float | None = None
    confidence: float | None = None
    audit: bool = False
    flag: str | None = None
    is_unseen: bool = False
    """It is a picture or an attachment, which the export does not hold."""


@dataclass(frozen=True)
class Found:
    """A search result. One that `is_students` has a `row` if it can be graded apart from its repeats."""

    item: Item
    score: float | None
    feedback: str
    graded_by: str
    is_students: bool
    row: int | None


@dataclass(frozen=True)
class Tally:
    """Distinct answers: graded by people, left to the model, and still in review."""

    read: int
    settled: int
    unread: int


@dataclass(frozen=True)
class Progress(Tally):
    """`to_read` forecasts the reading, and `wrong` the rows in review whose suggestion is wrong.

    Both are None until there are grades to go by. `shown` is the agreement at which `Review.accept` would
    settle `acceptable` answers, and `settled_at` the least that an audit has shown of the `model_rows`.
    """

    agreement: float
    questions: Mapping[str, Tally]
    rows: int
    human_rows: int
    repeat_rows: int
    model_rows: int
    blank_rows: int
    review_rows: int
    to_read: int | None
    wrong: float | None
    too_small: bool
    shown: float | None
    acceptable: int
    settled_at: float


def describe(roll: Roll, group: int, advice: sitting.Suggestion | None = None) -> Item:
    rows = roll.members[group]
    why = advice.why if isinstance(advice, sitting.Item) else None
    troubled = [*rows[roll.contested[rows]], group][0]
    reason = roll.reasons[troubled]
    flagged = reason not in _MERE_DOUBTS and why != sitting.Why.AUDIT
    flag = _UNSEEN if roll.is_unseen[group] else WHY[Reason(reason)] if flagged else None
    visible = advice if isinstance(advice, sitting.Item) and not advice.hidden else None
    return Item(
        question_id=roll.question_ids[group],
        response=roll.texts[group],
        copies=len(rows),
        students=tuple(filter(None, roll.students.take(rows[:_STUDENTS_LISTED]).to_pylist())),
        key=group,
        revision=roll.revision,
        suggestion=visible.score if visible else None,
        confidence=visible.confidence if visible else None,
        audit=why == sitting.Why.AUDIT,
        flag=flag,
        is_unseen=bool(roll.is_unseen[group]),
    )


def check_items(roll: Roll, items: list[Item], row: int | None) -> None:
    """Refuse what a caller cannot grade at one stroke."""
    if not items or not all(
        isinstance(one, Item) and one.question_id == items[0].question_id for one in items
    ):
        raise GraderError("Grade what this review's 'next', 'like' or 'find' gave, for one question.")
    for item in items:
        rows = roll.members.get(item.key, np.zeros(0, int)).tolist()
        if not any(
            (roll.question_ids[at], roll.texts[at]) == (item.question_id, item.response) for at in rows
        ):
            raise GraderError("The file has changed since this answer was shown. Ask for the next again.")
        if row is not None and not (row in rows and may_differ(roll, row)):
            raise GraderError("This answer's repeats have no person's grade, so grade them all at once.")


def is_odd(question: Question, one: Item, other: Item) -> bool:
    """Whether two like answers differ in a negation, number, symbol or tag, which likeness hardly sees."""
    texts = [plain_answer(question, item.response) for item in (one, other)]
    ours, theirs = (
        ({term for term, decisive in terms_of(text) if decisive}, TAG.findall(text)) for text in texts
    )
    return ours != theirs


def _graders(roll: Roll) -> dict[str, Flags]:
    """Each row is under exactly one of these."""
    person = roll.by_people | ((roll.basis == Basis.PRECEDENT) & ~roll.in_review)
    model = ~(person | roll.in_review | roll.is_blank)
    return {"person": person, "model": model, "nobody": roll.in_review, "blank": roll.is_blank}


def search(
    roll: Roll, words: str, question_id: str | None, graded_by: str | None, limit: int
) -> tuple[list[Found], int]:
    """A student's own rows first, then distinct answers, the latest graded first. Also how many there are."""
    graders = _graders(roll)
    if graded_by and graded_by not in graders:
        raise GraderError("'graded_by' takes 'person', 'model' or 'nobody'.")
    wanted = graders[graded_by] if graded_by else np.ones(len(roll.texts), bool)
    if question_id is not None:
        wanted = wanted & roll.rows_of(question_id)
    in_text, in_student = roll.search(words)
    own = np.flatnonzero(wanted & in_student)
    texts = np.flatnonzero(wanted & in_text & ~roll.is_blank & ~np.isin(roll.group, roll.group[own]))
    texts = texts[np.unique(roll.group[texts], return_index=True)[1]]
    texts = texts[np.argsort(-roll.last_decision[texts], kind="stable")]
    found = []
    for at, row in enumerate(np.concatenate([own, texts])[:limit].tolist()):
        item = describe(roll, int(roll.group[row]))
        if at < len(own):
            item = replace(item, response=roll.texts[row], students=(roll.students[row].as_py(),))
        found.append(
            Found(
                item,
                # A suggestion seen here could sway the grade of an answer that the audit draws later.
                None if roll.in_review[row] else float(roll.score[row]),
                roll.verdicts.comments.get(row, ""),
                next(name for name, rows in graders.items() if rows[row]),
                at < len(own),
                row if at < len(own) and may_differ(roll, row) else None,
            )
        )
    return found, len(own) + len(texts)


def measure(roll: Roll, question_ids: list[str], forecast: sitting.Progress, agreement: float) -> Progress:
    graders, total = _graders(roll), forecast.total
    unread = np.zeros(len(roll.texts), bool)
    unread[roll.group[roll.in_review]] = True
    firsts = (roll.group == np.arange(len(unread))) & ~unread
    counts = [
        np.bincount(roll.question_index[groups], minlength=len(question_ids))
        for groups in (firsts & graders["person"], firsts & graders["model"], unread)
    ]
    left = int(unread.sum())
    own = ~np.isnan(roll.verdicts.rows["human"])
    informed = total.graded >= _GRADES_FOR_A_FORECAST
    acceptable = total.unread - total.must_read
    audited = roll.verdicts.rows["agreement"][graders["model"]]
    return Progress(
        read=int(counts[0].sum()),
        settled=int(counts[1].sum()),
        unread=left,
        agreement=agreement,
        questions={key: Tally(*map(int, parts)) for key, *parts in zip(question_ids, *counts, strict=True)},
        rows=len(unread),
        human_rows=int(own.sum()),
        repeat_rows=int((graders["person"] & ~own).sum()),
        model_rows=int(graders["model"].sum()),
        blank_rows=int(roll.is_blank.sum()),
        review_rows=int(roll.in_review.sum()),
        to_read=min(left, total.to_read + max(left - total.unread, 0)) if informed else None,
        wrong=total.wrong_rows if informed else None,
        too_small=forecast.too_small and bool(forecast.questions),
        shown=forecast.shown if acceptable and forecast.shown >= _LEAST_AGREEMENT else None,
        acceptable=acceptable,
        settled_at=float(np.where(audited > 0, audited, agreement).min(initial=1)),
    )
