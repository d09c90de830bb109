"""What a review starts from: the questions, drafted if there are none, and the rows that answer them."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import Timeout

from grader.errors import GraderError
from grader.files import exclusive, locked, refuse_overwrite
from grader.jobs.file import with_a_known_question
from grader.jobs.job import STANDARD_OUTPUT, Job
from grader.jobs.question_draft import draft_questions, make_draft
from grader.questions.bank import QuestionBank
from grader.questions.matching import Matcher
from grader.records import began_as_draft
from grader.responses.reading import check_fits, open_responses
from grader.review.question_edits import save_question
from grader.scoring.scorer import Scorer
from grader.tables.formats import check_writable
from grader.tables.sheet import as_text

_IDS_LISTED = 100
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Answered:
    """The rows of known questions, and what else the file holds."""

    table: pa.Table
    unknown_questions: list[str]
    unknown_rows: int
    passed_over: list[str]
    layout: str

    @cached_property
    def with_own_grades(self) -> list[str]:
        """The questions for which the file itself has grades."""
        return (
            as_text(self.table["question_id"].filter(self.table["human_score"].is_valid()))
            .unique()
            .to_pylist()
        )

    @cached_property
    def sizes(self) -> Counter[str]:
        return Counter(as_text(self.table["question_id"]).to_pylist())


def check_output(job: Job) -> None:
    """Refuse now an output that could not be written after an hour of grading."""
    if job.output == STANDARD_OUTPUT:
        raise GraderError("A review cannot write to standard output. Give a file with -o, or leave it out.")
    check_writable(job.output)
    refuse_overwrite(job.output, [job.source, job.question_file, job.store])
    with in_turn(job.output), exclusive(job.output):
        pass


@contextmanager
def in_turn(path: Path) -> Iterator[None]:
    """Wait until no other review is writing this file. The file's own lock would refuse, not wait."""
    with ExitStack() as held:
        while True:
            try:
                held.enter_context(locked(path.with_name(f"{path.name}.review")))
                break
            except GraderError as error:
                if not isinstance(error.__context__, Timeout):
                    raise
                time.sleep(_POLL_SECONDS)
        yield


def with_questions(job: Job, scorer: Scorer) -> tuple[Job, Scorer]:
    """Draft the questions if there are none. A file that began as a draft also takes next week's."""
    path = job.question_file
    is_ours = job.questions is None or (path and began_as_draft(path))
    if not is_ours or (scorer.questions and _answers_any(job, scorer.questions)):
        return job, scorer
    if path:
        return job, scorer.with_questions(add_drafts(job, scorer.questions))
    path, _ = draft_questions(job.source, columns=job.columns)
    return replace(job, questions=path), scorer.with_questions(path)


def add_drafts(job: Job, questions: QuestionBank) -> QuestionBank:
    """Add the export's questions that the question file lacks, and return all of them."""
    if not job.question_file:
        raise GraderError(
            "These questions come from no file, so none can be added. Draft one with 'grader init'."
        )
    draft, matcher = make_draft(job.source, job.columns), Matcher(questions, str(job.source))
    bank = dict(questions)
    for key, question in draft.questions.items():
        if not matcher.by_text(question.question) and not (
            key in draft.untitled and matcher.cell(key) in questions
        ):
            # Every week's export has a Q1.
            ids = chain([key], (f"{key}-{number}" for number in count(2)))
            free = next(name for name in ids if name not in bank)
            bank[free] = replace(question, id=free)
    answered = read_answered(job, bank).sizes
    for key, question in bank.items():
        if key in answered and key not in questions:
            questions = save_question(job.question_file, question)
    return questions


def _answers_any(job: Job, questions: QuestionBank) -> bool:
    try:
        read_answered(job, questions)
    except GraderError:  # If the fault is the file's, drafting meets it again and says so.
        return False
    return True


def read_answered(job: Job, questions: QuestionBank) -> Answered:
    check_fits(job.source, job.output, questions, job.columns)
    with open_responses(job.source, questions, job.columns) as responses:
        batches = with_a_known_question(responses, job, questions)
        table = pa.concat_tables(batch.table.filter(batch.asked) for batch in batches)
    known = pc.is_in(as_text(table["question_id"]), pa.array(list(questions), pa.string()))
    unknown = as_text(table["question_id"]).filter(pc.invert(known))
    return Answered(
        table.filter(known),
        [key[:40] for key in unknown.unique()[:_IDS_LISTED].to_pylist() if key.strip()],
        len(unknown),
        responses.passed_over,
        responses.layout,
    )
