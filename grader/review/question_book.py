"""The questions of a review, as the teacher changes them in the page or in their file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from grader.errors import GraderError
from grader.files import write_text
from grader.jobs.job import Job
from grader.questions.bank import Question, QuestionBank, Reference
from grader.questions.plain import key_under, plain_answer
from grader.questions.question_file import MAX_LEVELS, dump_questions
from grader.review.opening import in_turn, read_answered
from grader.review.question_edits import save_question
from grader.text import fold_case, number_text, quote_name


def check_score(question: Question, score: object) -> float:
    if isinstance(score, bool) or score not in question.scores:
        raise GraderError(
            f"That score is not on the scale of question {quote_name(question.id)}. "
            f"Use one of {', '.join(map(number_text, question.scores))}."
        )
    return question.scores[question.scores.index(score)]


def check_edit(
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


def write_question(job: Job, questions: QuestionBank, new: Question) -> tuple[Path, QuestionBank]:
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
