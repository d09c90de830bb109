"""The questions of a review, as the teacher changes them in the page or in their file."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from grader.errors import GraderError
from grader.files import write_text
from grader.grades.history import carry_over, waiting_grades
from grader.jobs.job import Job
from grader.questions.bank import Question, QuestionBank, Reference
from grader.questions.plain import key_under, plain_answer
from grader.questions.question_file import MAX_LEVELS, dump_questions
from grader.review.opening import add_drafts, in_turn, read_answered
from grader.review.question_edits import save_question
from grader.review.workspace import Workspace
from grader.text import fold_case, number_text, quote_name


class QuestionBook:
    """Changes the workspace's questions, and keeps their grades with them. `who` makes the changes."""

    def __init__(self, workspace: Workspace, who: str) -> None:
        self._workspace, self._who = workspace, who

    def question(self, question_id: str) -> Question:
        questions, job = self._workspace.questions, self._workspace.job
        if question_id not in questions:
            raise GraderError(f"There is no question {quote_name(question_id)} in {job.questions_name}.")
        return questions[question_id]

    def edit(self, question: Question, mapping: Mapping[float, float] | None) -> None:
        workspace, store = self._workspace, self._workspace.store
        with workspace.lock:
            with workspace.turn():
                old = self.question(question.id)
            _check_edit(workspace.job, workspace.questions, question, mapping)
            bank = {**workspace.questions, question.id: question}
            carries = old.content_key != question.content_key and question.id in self.graded()
            if carries and old.scores != question.scores and not set(old.scores) <= set(mapping or ()):
                raise GraderError(
                    f"Question {quote_name(old.id)} has grades. Say what each old score becomes."
                )
            with store.transaction() if carries else nullcontext():
                if carries and question.id in waiting_grades(store, bank):
                    carry_over(store, bank, question.id, mapping, who=self._who)
                path, saved = _write_question(workspace.job, workspace.questions, question)
            workspace.use(saved, path)

    def add_drafts(self) -> None:
        """Add drafts of the export's unknown questions to the question file."""
        workspace = self._workspace
        with workspace.lock:
            workspace.use(add_drafts(workspace.job, workspace.questions))

    def graded(self) -> set[str]:
        """The questions for which the store holds decisions, on this file or any other."""
        return set(self._workspace.store.find_questions(self._workspace.questions).values())

    def without_guidance(self) -> list[str]:
        """The questions with answers of which the model knows nothing: no reference, and no training."""
        workspace = self._workspace
        asked, trained = workspace.answered.sizes, workspace.scorer.predictor.heads
        return [
            key
            for key, q in workspace.questions.items()
            if key in asked and not (q.references or key in trained)
        ]

    def waiting(self) -> dict[str, tuple[Question, int]]:
        """The questions that changed in their file after rows were graded: the earlier form, and how many."""
        workspace = self._workspace
        with workspace.turn() as (_, roll):
            ids = {roll.question_ids[row] for row in np.flatnonzero(roll.verdicts.rows["waiting"])}
            found = waiting_grades(workspace.store, workspace.questions) if ids else {}
            return {key: (one.earlier, len(one.grades)) for key, one in found.items() if key in ids}

    def carry_over(self, question: str, mapping: Mapping[float, float] | None = None) -> None:
        """Give a question the grades that are `waiting` for it."""
        workspace = self._workspace
        with workspace.turn():
            carry_over(workspace.store, workspace.questions, question, mapping, who=self._who)


def check_score(question: Question, score: object) -> float:
    if isinstance(score, bool) or score not in question.scores:
        raise GraderError(
            f"That score is not on the scale of question {quote_name(question.id)}. "
            f"Use one of {', '.join(map(number_text, question.scores))}."
        )
    return question.scores[question.scores.index(score)]


def _check_edit(
    job: Job, questions: QuestionBank, new: Question, mapping: Mapping[float, float] | None
) -> None:
    """Refuse a question that the file could not hold, or under which the export would lose its answers."""
    name = quote_name(new.id)
    if not 2 <= len(new.scores) <= MAX_LEVELS or list(new.scores) != sorted(set(new.scores)):
        raise GraderError(f"Question {name} needs 2 to {MAX_LEVELS} different scores, lowest first.")
    if not new.question.strip() or (new.points or 0) < 0:
        raise GraderError(f"Question {name} needs a text, and its points cannot be negative.")
    for score in [*(reference.score for reference in new.references), *(mapping or {}).values()]:
        check_score(new, score)
    texts = [fold_case(reference.text) for reference in new.references]
    if "" in texts or len(set(texts)) < len(texts) - _repeats(questions[new.id]):
        raise GraderError(f"Question {name} has a reference twice, or an empty one. Remove it.")
    if new.content_key != questions[new.id].content_key:
        before, after = (read_answered(job, bank).sizes for bank in (questions, {**questions, new.id: new}))
        if before - after:
            raise GraderError(
                f"{job.source} names question {name} by its text, so its answers would no longer be found. "
                "Keep the text as the export has it, and add to it under Scenario."
            )


def _repeats(question: Question) -> int:
    return len(question.references) - len({fold_case(reference.text) for reference in question.references})


def with_reference(question: Question, text: str, score: float, feedback: str) -> Question:
    """The question with this answer as a reference, in place of any with the same text."""
    # An editor's tags in a reference would make the question seem to be about HTML.
    reference = Reference("", score, plain_answer(question, text).strip(), feedback)
    return replace(question, references=(*_references(question, text, same=False), reference))


def without_reference(question: Question, text: str, before: Question) -> Question:
    """Take back `with_reference`, which was given the question as it was `before`."""
    restored = (*_references(question, text, same=False), *_references(before, text, same=True))
    return replace(question, references=restored)


def _references(question: Question, text: str, *, same: bool) -> list[Reference]:
    key = key_under(question, text)
    return [r for r in question.references if (key_under(question, r.text) == key) == same]


def _write_question(job: Job, questions: QuestionBank, new: Question) -> tuple[Path, QuestionBank]:
    """Save a question in its file. The model's own questions first get a file beside the responses."""
    path = job.question_file or job.source.parent / "questions.yaml"
    if not job.question_file:
        if job.questions is not None or path.exists():
            raise GraderError(
                "These questions come from no file, so a change has nowhere to go. Give a file."
            )
        write_text(path, dump_questions(questions))
    with in_turn(path):
        return path, save_question(path, new)
