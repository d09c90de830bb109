"""`grader.Review`: grade a class answer by answer while the model learns. The page is a thin layer on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from grader.arrays import Flags
from grader.errors import GraderError, with_checked_methods
from grader.grades.recording import user_name
from grader.jobs.job import Job, plan_job
from grader.jobs.summary import Summary
from grader.questions.bank import Question, QuestionBank
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.review import strokes
from grader.review.items import Found, Item, Progress, check_items, describe, measure, search
from grader.review.opening import (
    Answered,
)
from grader.review.question_book import (
    QuestionBook,
    check_score,
    with_reference,
    without_reference,
)
from grader.review.roll import Roll
from grader.review.sitting import Answer
from grader.review.workspace import Workspace


@dataclass(frozen=True)
class _Step:
    """What one call of `grade` did. It can be undone while the question keeps the text and scale it had."""

    item: Item
    question: Question
    strokes: dict[int, strokes.Stroke]
    adopted: bool


@with_checked_methods
class Review:
    """A sitting on one file of responses. Each grade is in the store when `grade` returns.

    The arguments are those of `score_file`, `name` says who grades, and `seed` fixes a new sitting's random
    draws. Where there are no questions, a `questions.yaml` is drafted. Leaving the `with` block writes the
    scored file. Threads may share it.
    """

    def __init__(
        self,
        responses: Path | str,
        output: Path | str | None = None,
        *,
        questions: Path | str | QuestionBank | None = None,
        model: Path | str | None = None,
        agreement: float | None = None,
        grades: Path | str | None = None,
        device: str = "auto",
        columns: ReadOptions = DEFAULTS,
        name: str | None = None,
        seed: int | None = None,
    ) -> None:
        job = plan_job(
            responses,
            output,
            model=model,
            questions=questions,
            grades=grades,
            device=device,
            agreement=agreement,
            columns=columns,
        )
        self._workspace = workspace = Workspace(job, seed, self._forget_groups)
        self._turn, self._who = workspace.turn, name or user_name()
        self.book = QuestionBook(workspace, self._who)
        self.lock, self.notes = workspace.lock, workspace.notes
        self.summary: Summary | None = None
        """Of the scored file, once it has been written."""
        self._is_closed = False
        self._skipped: set[int] = set()
        self._steps: list[_Step | None] = []
        self._own_revision: dict[int, int] = {}  # Of this review's latest decision on each group

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Whoever interrupts the model's first reading does not want to wait for all of it.
        if kind is None or self._workspace.is_ready:
            self.close()
        with self.lock:
            self._workspace.store.close()

    @property
    def questions(self) -> QuestionBank:
        return self._workspace.questions

    @property
    def job(self) -> Job:
        return self._workspace.job

    @property
    def answered(self) -> Answered:
        return self._workspace.answered

    def prepare(self, progress: Callable[[int, int], None] | None = None) -> None:
        """Let the model read the answers now, and not at the first call that needs it.

        Meanwhile other threads can grade: they get the most repeated answers, with no suggestion.
        """
        self._workspace.prepare(progress)

    def next(self, question: str | None = None, *, audit: bool = False) -> Item | None:
        """The answer that is most worth reading, of one question or of any. Asking again gives the same.

        None means that there is nothing to read but what was skipped: in the class, or for now in `question`.
        With `audit` it is drawn at random, which raises the agreement that `accept` can promise.
        """
        with self._turn() as (sitting, roll):
            wanted = self._offered(roll, question)
            if (first := wanted & (roll.contested | ~roll.is_text)).any() and question is not None:
                return describe(roll, int(roll.group[first.argmax()]))
            if advice := sitting.next(question, self._skipped_answers(roll), audit=audit):
                return describe(roll, roll.groups_of(advice.question_id, [advice.text])[0], advice)
        # Whatever the sitting has not settled by now, a person must read.
        with self._turn() as (sitting, roll):
            wanted = self._offered(roll, question)
            if wanted.any() and (
                question is None or not sitting.best_question(None, self._skipped_answers(roll))
            ):
                return describe(roll, int(np.bincount(roll.group[wanted]).argmax()))
        return None

    def best_question(self, current: str | None = None) -> str | None:
        """The question to work on: `current` until another is clearly better. None if none needs reading."""
        with self._turn() as (sitting, roll):
            if best := sitting.best_question(current, self._skipped_answers(roll)):
                return best
        with self._turn() as (_, roll):
            offered = (self._offered(roll, key) for key in (current, None))
            return next((roll.question_ids[rows.argmax()] for rows in offered if rows.any()), None)

    def like(self, item: Item, limit: int = 8) -> list[Item]:
        """Unread answers that are like this one, nearest first. An audit's answers are read alone."""
        with self._turn() as (sitting, roll):
            if item.audit or not (roll.is_text[item.key] and self._workspace.is_ready):
                return []
            texts = [other.text for other in sitting.like(item.question_id, item.response, limit)]
            groups = roll.groups_of(item.question_id, texts)
            return [describe(roll, g) for g in groups if g not in self._skipped and not roll.contested[g]]

    def grade(
        self,
        item: Item | Sequence[Item],
        score: float,
        feedback: str | None = None,
        *,
        adopt: bool = False,
        row: int | None = None,
    ) -> int:
        """Give a score to an answer and its repeats, or to several answers. Returns a number for `undo`.

        `feedback` replaces their comment, and `adopt` makes the first answer a reference. With the `row` of
        a search result, only that student's grade changes.
        """
        items = list(item) if isinstance(item, Sequence) else [item]
        with self.lock:
            with self._turn() as (_, roll):
                check_items(roll, items, row)
            question = self.questions[items[0].question_id]
            score = check_score(question, score)
            adopt = adopt and bool(roll.is_text[items[0].key])
            if adopt:
                self.edit_question(with_reference(question, items[0].response, score, feedback or ""))
            with self._turn(writes=True) as (_, roll):
                done = {}
                for one in items:
                    comment = feedback or (None if feedback is None or not roll.has_comment(one.key) else "")
                    if row is None or one.copies == 1:
                        done[one.key] = stroke = strokes.for_group(roll, one.key, score, comment)
                    else:
                        done[one.key] = stroke = strokes.for_student(roll, row, score, comment)
                    self._record(roll, one, stroke.marks)
            self._skipped -= done.keys()
            self._steps.append(_Step(items[0], question, done, adopt))
            return len(self._steps) - 1

    def undo(self, step: int | None = None) -> Item:
        """Take back the latest call of `grade`, or the one that returned `step`. Returns its first item."""
        with self.lock:
            standing = [at for at, one in enumerate(self._steps) if one and step in (None, at)]
            last = self._steps[standing[-1]] if standing else None
            question = self.questions.get(last.item.question_id) if last else None
            if not last or not question or question.content_key != last.question.content_key:
                raise GraderError(
                    "There is no grade to undo, or its question or export has changed. Find it and change it."
                )
            if last.adopted:
                self.edit_question(without_reference(question, last.item.response, last.question))
            with self._turn(writes=True) as (_, roll):
                for group, stroke in last.strokes.items():
                    self._record(roll, replace(last.item, key=group), stroke.undoing)
            self._steps[standing[-1]] = None
            return replace(last.item, revision=roll.revision)

    def skip(self, item: Item) -> None:
        """Pass over an answer until `unskip`, or the next sitting. It stays in review."""
        with self.lock:
            self._skipped.add(item.key)

    def unskip(self) -> None:
        with self.lock:
            self._skipped.clear()

    @property
    def skipped(self) -> int:
        return len(self._skipped)

    def find(
        self, words: str = "", question: str | None = None, graded_by: str | None = None, limit: int = 50
    ) -> tuple[list[Found], int]:
        """Answers by their words or their student, and how many there are in all.

        `graded_by` is "person", "model" or "nobody".
        """
        with self._turn() as (_, roll):
            return search(roll, words, question and self.book.question(question).id, graded_by, limit)

    def comments(self, question: str) -> list[str]:
        """Comments to reuse: people's, the most used first, and then the references'."""
        with self._turn() as (_, roll):
            own = (reference.feedback for reference in self.book.question(question).references)
            return list(dict.fromkeys([*roll.comments_on(question), *filter(None, own)]))

    def progress(self) -> Progress:
        with self._turn() as (sitting, roll):
            forecast = sitting.progress()
        return measure(roll, list(self.questions), forecast, sitting.agreement)

    def accept(self) -> float:
        """Leave the unread answers to the model at the agreement shown so far, which is returned."""
        with self.lock:
            if self.progress().shown is None:
                raise GraderError("No audit has shown an agreement yet. Grade some more, or stop.")
            with self._turn(writes=True) as (sitting, _):
                return sitting.accept()

    def edit_question(self, question: Question, mapping: Mapping[float, float] | None = None) -> None:
        """Save a changed question in its file, and carry its grades over.

        Where it has grades and the scale changes, `mapping` says what each old score becomes.
        """
        self.book.edit(question, mapping)

    def graded_elsewhere(self) -> bool:
        """Whether all the grades of these questions are for another file's rows: another class, or quiz."""
        with self._turn() as (_, roll):
            is_new = not (self._steps or roll.has_own_decisions())
            return is_new and not self.book.graded().isdisjoint(self.answered.sizes)

    def write(self) -> Summary:
        """Write the scored file as things stand."""
        with self.lock:
            self.summary, self._is_closed = self._workspace.write(), False
            return self.summary

    def close(self) -> Summary:
        """Settle what the evidence so far allows, and write the scored file."""
        with self.lock, self._workspace.store:
            if not (self._is_closed and self._workspace.is_written and self.summary):
                with self._turn(needs_model=True) as (sitting, _):
                    sitting.stop()
                self.summary, self._is_closed = self.write(), True
            return self.summary

    def _forget_groups(self) -> None:
        self._steps, self._skipped, self._own_revision = [None] * len(self._steps), set(), {}

    def _offered(self, roll: Roll, question: str | None) -> Flags:
        rows = roll.in_review & ~np.isin(roll.group, list(self._skipped))
        return rows if question is None else rows & roll.rows_of(self.book.question(question).id)

    def _skipped_answers(self, roll: Roll) -> list[Answer]:
        known = self._skipped if self._workspace.is_ready else ()
        return [(roll.question_ids[group], roll.texts[group]) for group in known if roll.is_text[group]]

    def _record(self, roll: Roll, item: Item, marks: list[strokes.Mark]) -> None:
        seen = max(item.revision, self._own_revision.get(item.key, 0))
        strokes.record(marks, roll, self._workspace.store, self.questions, self._who, seen)
        self._own_revision[item.key] = self._workspace.store.revision
