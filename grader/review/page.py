"""What the page's script may ask of a `Review`, and the JSON that it gets back."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from threading import Event
from typing import Any, Literal

from grader.errors import GraderError
from grader.outcomes import Status
from grader.questions.bank import Question, bank_fingerprint
from grader.questions.plain import shown_answer
from grader.reports.gradebook import NoTotalsError
from grader.review.downloads import Order, make
from grader.review.items import Item, is_odd
from grader.review.job import Review
from grader.text import digest

Json = dict[str, Any]

_MOST_COMMENTS = 200
_SAMPLES = 8


@dataclass(frozen=True)
class View:
    """One tab's choices. The server keeps none, so that each tab can be at another question."""

    screen: str = "grade"
    question: str | None = None
    stay: bool = True
    """Whether to go on with this question even if another is more worth reading."""
    audit: bool = False
    names: bool = False
    version: str = ""
    """Of the questions that the tab has. They are sent again only when they change."""


@dataclass(frozen=True, kw_only=True)
class Look:
    view: View = field(default_factory=View)
    key: int | None = None
    """The answer that is to stay on show, or be skipped."""


@dataclass(frozen=True, kw_only=True)
class Grade(Look):
    keys: list[int]
    revision: int
    score: float
    feedback: str | None = None
    adopt: bool = False
    row: int | None = None


@dataclass(frozen=True, kw_only=True)
class Undo(Look):
    step: int


@dataclass(frozen=True, kw_only=True)
class Accept(Look):
    agreement: float


@dataclass(frozen=True, kw_only=True)
class Edit(Look):
    question: Question
    version: str
    mapping: list[tuple[float, float]] | None = None


@dataclass(frozen=True, kw_only=True)
class Carry(Look):
    mapping: list[tuple[float, float]]


@dataclass(frozen=True)
class Search:
    text: str = ""
    question: str | None = None
    graded_by: Literal["person", "model", "nobody"] | None = None
    names: bool = False


class Page:
    """While `prepare` runs, a request is answered with how far it has come.

    After `patience` seconds, grading begins without the model.
    """

    def __init__(self, review: Review, patience: float = 1) -> None:
        self.review = review
        self.closing = Event()
        self.downloads: dict[str, tuple[str, bytes]] = {}
        self._loading: Json | None = {"done": 0, "total": 0}
        self._patience, self._opens_at, self._prepared = patience, math.inf, Event()
        self._shown: dict[int, Item] = {}
        self._version: tuple[object, str] = (None, "")

    def prepare(self, progress: Callable[[int, int], None] | None = None) -> None:
        def advance(done: int, total: int) -> None:
            self._loading = {"done": done, "total": total}
            if progress:
                progress(done, total)

        self._opens_at = time.monotonic() + self._patience
        try:
            self.review.prepare(advance)
            self._loading = None
        finally:
            self._prepared.set()

    def answer(self, action: Callable[["Page", Any], Json], arguments: object) -> Json:
        if (loading := self._loading) and time.monotonic() < self._opens_at:
            return {"loading": loading}
        if action in (Page.order, Page.close):  # They write the scored file, which needs the model.
            self._prepared.wait()
        with self.review.lock:
            return action(self, arguments)

    def state(self, look: Look) -> Json:
        return self._state(look.view, None if look.key is None else self._item(look.key))

    def grade(self, form: Grade) -> Json:
        items = [replace(self._item(key), revision=form.revision) for key in form.keys]
        step = self.review.grade(items, form.score, form.feedback, adopt=form.adopt, row=form.row)
        return self._state(form.view) | {"step": step}

    def undo(self, form: Undo) -> Json:
        item = self.review.undo(form.step)
        return self._state(replace(form.view, question=item.question_id), item)

    def skip(self, look: Look) -> Json:
        self.review.skip(self._item(look.key))
        return self._state(look.view)

    def unskip(self, look: Look) -> Json:
        self.review.unskip()
        question = look.view.question if self.review.next(look.view.question) else None
        return self._state(replace(look.view, question=question))

    def accept(self, form: Accept) -> Json:
        if (self.review.progress().shown or 0) < form.agreement:
            raise GraderError("New grades have lowered the agreement shown. Open Finish again to see it.")
        self.review.accept()
        return self._state(form.view)

    def edit(self, form: Edit) -> Json:
        self.review.progress()  # Takes in any change to the question file.
        current = self.review.questions.get(form.question.id)
        if current and _version(current) != form.version:
            raise GraderError(
                "This question was changed elsewhere meanwhile. Save again to put yours in its place."
            )
        self.review.edit_question(form.question, dict(form.mapping) if form.mapping else None)
        return self._state(form.view)

    def add(self, look: Look) -> Json:
        self.review.book.add_drafts()
        return self._state(look.view)

    def carry(self, form: Carry) -> Json:
        self.review.book.carry_over(form.view.question or "", dict(form.mapping))
        return self._state(form.view)

    def find(self, form: Search) -> Json:
        found, total = self.review.find(form.text, form.question, form.graded_by)
        # Whoever searches for a student must see which one each result belongs to.
        results = [
            vars(one) | {"item": self._describe(one.item, form.names or one.is_students)} for one in found
        ]
        self._shown = {one.item.key: one.item for one in found} | self._shown
        return {"found": results, "total": total}

    def samples(self, form: Search) -> Json:
        found, _ = self.review.find(question=form.question, limit=_SAMPLES)
        return {"samples": [self._text(one.item) for one in found]}

    def order(self, order: Order) -> Json:
        try:
            name, content, book = make(self.review, order)
        except NoTotalsError as error:
            return {"name": None, "left_out": error.left_out}
        self.downloads[order.kind] = name, content
        return {"name": name} | ({"students": len(book.totals), "left_out": book.left_out} if book else {})

    def close(self, _: Look) -> Json:
        summary = self.review.close()
        self.closing.set()
        return {"review_rows": summary.statuses.get(Status.REVIEW, 0)}

    def _item(self, key: int | None) -> Item:
        if key is None or key not in self._shown:
            raise GraderError("That answer has not been shown. Reload the page.")
        return self._shown[key]

    def _describe(self, item: Item, names: bool) -> Json:
        # A picture or an attachment can only be graded by looking it up under its student's name.
        students = item.students if names or item.is_unseen else ()
        return vars(item) | {"students": students, "response": self._text(item)}

    def _text(self, item: Item) -> str:
        return shown_answer(self.review.book.question(item.question_id), item.response)

    def _state(self, view: View, item: Item | None = None) -> Json:
        review = self.review
        progress, waiting, graded = review.progress(), review.book.waiting(), review.book.graded()
        answered = [key for key in review.questions if key in review.answered.sizes]
        question = view.question if view.question and view.question in answered else None
        question = question or review.best_question() or answered[0]
        state: Json = {"question": question, "item": None}
        if view.screen == "grade":
            # Finishing one question first would spend grades where the model has least need of them.
            moves_on = not (view.stay or progress.too_small) and review.best_question(question) != question
            if item := item or (None if moves_on else review.next(question, audit=view.audit)):
                like = review.like(item)
                self._shown |= {one.key: one for one in [*like, item]}
                others = [
                    self._describe(one, view.names) | {"odd": is_odd(review.questions[question], item, one)}
                    for one in like
                ]
                state["item"] = self._describe(item, view.names) | {"like": others}
            comments, onward = review.comments(question)[:_MOST_COMMENTS], review.best_question(question)
            state |= {"comments": comments, "onward": onward, "could_stay": moves_on}
        if self._version[0] is not review.questions:
            self._version = review.questions, bank_fingerprint(review.questions)
        if view.version != self._version[1]:
            state["questions"] = [_question(review.questions[key]) for key in answered]
        return state | {
            "version": self._version[1],
            "progress": progress,
            "reading": self._loading,
            "graded": sorted(graded),
            "graded_in_export": review.answered.with_own_grades,
            "waiting": {
                key: {"scores": old.scores, "question": old.question, "grades": n}
                for key, (old, n) in waiting.items()
            },
            "graded_elsewhere": review.graded_elsewhere(),
            "skipped": review.skipped,
            "setting_up": graded.isdisjoint(answered) and bool(review.book.without_guidance()),
            "question_file": (review.job.question_file or review.job.source.with_name("questions.yaml")).name,
            "output": str(review.job.output),
            "unknown": {"rows": review.answered.unknown_rows, "questions": review.answered.unknown_questions},
            "passed_over": review.answered.passed_over,
        }


def _version(question: Question) -> str:
    return digest(asdict(question))


def _question(question: Question) -> Json:
    untitled = re.fullmatch(f"{re.escape(question.id)} of export [0-9a-f]+", question.question)
    return asdict(question) | {"version": _version(question), "untitled": bool(untitled)}


ACTIONS: dict[str, tuple[Callable[[Page, Any], Json], type]] = {
    "state": (Page.state, Look),
    "grade": (Page.grade, Grade),
    "undo": (Page.undo, Undo),
    "skip": (Page.skip, Look),
    "unskip": (Page.unskip, Look),
    "accept": (Page.accept, Accept),
    "question": (Page.edit, Edit),
    "add": (Page.add, Look),
    "carry": (Page.carry, Carry),
    "find": (Page.find, Search),
    "samples": (Page.samples, Search),
    "order": (Page.order, Order),
    "close": (Page.close, Look),
}
"""Each request by the name in its address: what answers it, and the form that its body must have."""
