"""Scores a table or a file: take in people's edits, read, grade, and write."""

import hashlib
import json
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grader.arrays import Flags
from grader.errors import GraderError
from grader.files import drafting, exclusive, file_hash, file_state, refuse_overwrite
from grader.grades.intake import Intake, is_as_written, take_in_folder, take_in_output, take_in_samples
from grader.grades.leftovers import keep_copy, sheet_digests
from grader.grades.provenance import Link, Provenance, WrittenRows, asked_questions
from grader.grades.standing import Standing, Verdicts
from grader.grades.store import STORE_NAME, GradeStore
from grader.jobs.job import STANDARD_OUTPUT, Job, plan_job
from grader.jobs.same_quiz import check_same_quiz
from grader.jobs.summary import Summary, Tally, showable
from grader.questions.bank import QuestionBank, bank_fingerprint
from grader.records import read_record, relative_path, write_record
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.reading import ResponseBatch, Responses, check_fits, open_responses, table_responses
from grader.responses.writing import write_answers
from grader.scoring.pipeline import Deciding, Progress, decide_batches, finish_batch, scored_table
from grader.scoring.scorer import Scorer
from grader.tables.delimited import write_delimited
from grader.tables.formats import check_writable
from grader.tables.sheet import as_text

# What goes inside the output too. Together they fit the 255 characters of a workbook's property.
_EMBEDDED = ("grader", "model_identity", "questions_fingerprint", "agreement", "input_sha256")


def score_table(table: pa.Table, scorer: Scorer, columns: ReadOptions = DEFAULTS) -> pa.Table:
    """Every row of a table of responses, in order, with its columns and those that scoring adds."""
    batches = list(table_responses(table, scorer.questions, columns, scorer.chunk_rows).batches)
    standing = Standing(None, scorer.questions)
    standing.learn_file(lambda: (batch.table for batch in batches))
    decided = decide_batches(((batch, standing.about(batch.table)) for batch in batches), scorer)
    return pa.concat_tables(scored_table(step[0].table, finish_batch(*step, scorer)) for step in decided)


def score_file(
    responses: Path | str,
    output: Path | str | None = None,
    *,
    model: Path | str | None = None,
    questions: Path | str | QuestionBank | None = None,
    grades: Path | str | None = None,
    device: str = "auto",
    agreement: float | None = None,
    columns: ReadOptions = DEFAULTS,
    progress: Progress | None = None,
) -> Summary:
    """Score a file into `output`, which is `<name>.scored.<ext>` unless given, and `-` for standard output.

    What people typed into scored files and samples goes into the store `grades` first. `agreement` is 0.9
    unless given. If it is given, it also applies to the scores that a sitting settled.
    """
    started = time.perf_counter()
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
    return score_job(job, job.start_scorer(for_this_file=True), progress, started)


def score_job(
    job: Job, scorer: Scorer, progress: Progress | None = None, started: float | None = None
) -> Summary:
    """`score_file`, with a scorer that is already loaded."""
    run = Run(job, scorer, started)
    return run.write(partial(decide_batches, scorer=scorer, progress=progress), with_neighbours=True)


def gather_grades(
    job: Job, questions: QuestionBank, store: GradeStore, *, with_output: bool = True
) -> list[Intake]:
    """Take in the edits of the input's samples, and of the scored files and samples beside the output."""
    folder = (job.source if job.output == STANDARD_OUTPUT else job.output).parent
    intakes = take_in_samples(store, job.input, questions, _sample_folders(job))
    intakes += take_in_folder(store, folder, questions, job.input, skip=job.output)
    if with_output and job.output != STANDARD_OUTPUT:
        intakes.append(take_in_output(job.output, store, questions, job.input))
    return intakes


def _sample_folders(job: Job) -> list[Path]:
    """A sample of a read-only input is on no list, so it is looked for where the user is working."""
    return list({folder.resolve() for folder in (job.source.parent, job.output.parent, Path())})


def _stored_standing(job: Job, scorer: Scorer, store: GradeStore) -> Standing:
    return Standing(store, scorer.questions, scorer.bundle.identity, job.agreement or 0)


def read_with_grades(job: Job, scorer: Scorer, store: GradeStore) -> tuple[pa.Table, Flags, Verdicts]:
    """A whole input as it is read, which of its rows were asked, and what stands for each."""
    with open_responses(job.source, scorer.questions, job.columns) as responses:
        batches = list(responses.batches)
    table = pa.concat_tables(batch.table for batch in batches)
    standing = _stored_standing(job, scorer, store)
    standing.learn_file(lambda: [table])
    return table, np.concatenate([batch.asked for batch in batches]), standing.about(table)


def standing_for(job: Job, scorer: Scorer, store: GradeStore, responses: Responses) -> Standing:
    """The store's grades and the input's own, ready to look up the rows of `responses`."""

    def tables() -> Iterator[pa.Table]:
        with open_responses(job.source, scorer.questions, job.columns, scorer.chunk_rows) as again:
            yield from (batch.table for batch in again.batches)

    standing = _stored_standing(job, scorer, store)
    if responses.has_grades:
        standing.learn_file(tables)
    return standing


class _VerdictHash:
    """Of all that people have decided about a file's rows."""

    def __init__(self) -> None:
        self._rows, self._comments, self._count = hashlib.sha256(), hashlib.sha256(), 0

    def add(self, verdicts: Verdicts) -> None:
        self._rows.update(verdicts.rows.tobytes())
        for row, comment in sorted(verdicts.comments.items()):
            self._comments.update(f"{self._count + row}\0{comment}\0".encode())
        self._count += len(verdicts.rows)

    def __str__(self) -> str:
        return self._rows.hexdigest()[:16] + self._comments.hexdigest()[:16]


class Run:
    """One pass of a job. Until its last step, an earlier output stands untouched."""

    def __init__(
        self, job: Job, scorer: Scorer, started: float | None = None, made_by: dict[str, Any] | None = None
    ) -> None:
        if not scorer.questions:
            raise GraderError(
                f"There are no questions for {job.source}. Give --questions, or draft a questions.yaml "
                "beside it with 'grader init'."
            )
        self.job, self.scorer = job, scorer
        self._loaded = time.perf_counter()
        self._started = started or self._loaded
        self.made_by = made_by or {
            "grader": version("grader"),
            "model": scorer.bundle.name,
            "model_identity": scorer.bundle.identity,
            **({"starter_identity": scorer.starter_identity} if scorer.starter_identity else {}),
            "questions_fingerprint": bank_fingerprint(scorer.questions),
            "agreement": scorer.agreement,
            "device": scorer.device.name,
            "input_sha256": file_hash(job.source),
            "options": json.loads(
                json.dumps({key: value for key, value in asdict(job.columns).items() if value})
            ),
        }
        """All that the output depends on, but for people's decisions."""
        self._tally, self._written, self._verdicts = Tally(scorer.questions), WrittenRows(), _VerdictHash()
        self._columns: list[str] = []
        self._intakes: list[Intake] = []

    def up_to_date(self) -> Summary | None:
        """The summary of an earlier run, if this one would write the same output."""
        job, record = self.job, read_record(self.job.output)
        if (
            record.get("made_by", {}) | {"model": ""} != self.made_by | {"model": ""}
            or not job.output.is_file()
        ):
            return None
        with GradeStore(job.store) as store:
            if not is_as_written(job.output, store, record):
                return None
            self._intakes += take_in_samples(store, job.input, self.scorer.questions, [])
            if record.get("store_state") != self._state(store) and record.get("verdicts") != self._look_up(
                store
            ):
                return None
        return replace(
            Summary(**record["summary"]),
            input=str(job.source),
            output=str(job.output),
            notes=[],
            up_to_date=True,
        )

    def write(self, deciding: Deciding, *, with_neighbours: bool = False) -> Summary:
        """`with_neighbours` also takes in the other views beside the output, which a folder run does once."""
        job, questions = self.job, self.scorer.questions
        if job.output != STANDARD_OUTPUT:
            check_writable(job.output)
            refuse_overwrite(job.output, [job.source, job.question_file, job.store])
            check_fits(job.source, job.output, questions, job.columns)
        with GradeStore(job.store) as store, self._open() as responses:
            if with_neighbours:
                self._intakes += gather_grades(job, questions, store, with_output=False)
            else:
                self._intakes += take_in_samples(store, job.input, questions, [])
            if job.output != STANDARD_OUTPUT:
                with exclusive(job.output):
                    return self._replace_output(store, responses, deciding)
            check_same_quiz(job, questions, store, needs_proof=False)
            standing = standing_for(job, self.scorer, store, responses)
            write_delimited(self._scored(responses, standing, deciding), sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return self._summary(responses)

    def _replace_output(self, store: GradeStore, responses: Responses, deciding: Deciding) -> Summary:
        job, questions = self.job, self.scorer.questions
        before = file_state(job.output)
        self._intakes.append(own := take_in_output(job.output, store, questions, job.input))
        check_same_quiz(job, questions, store, needs_proof=False)
        state, standing = self._state(store), standing_for(job, self.scorer, store, responses)

        def check_unchanged() -> None:
            if file_state(job.output) != before:
                raise GraderError(
                    f"{job.output} was saved during this run. Run again, to keep those changes."
                )

        with drafting(job.output) as draft:
            about = json.dumps({key: self.made_by[key] for key in _EMBEDDED})
            write_answers(self._scored(responses, standing, deciding), draft, questions, about)
            check_unchanged()
            unmatched = standing.unused(relative_path(job.output, store.path))
            summary = replace(
                self._summary(responses),
                unmatched_grades=unmatched,
                unmatched_file=str(store.path) if unmatched else None,
                edited_copy=str(keep_copy(job.output)) if own.leftovers else None,
            )
            write_record(
                job.output,
                draft,
                made_by=self.made_by,
                summary=asdict(summary),
                store_state=state,
                verdicts=str(self._verdicts),
                view=self._provenance(store, standing.revision, draft).as_fact(job.output),
            )
            check_unchanged()
        return summary

    def _open(self) -> AbstractContextManager[Responses]:
        return open_responses(
            self.job.source, self.scorer.questions, self.job.columns, self.scorer.chunk_rows
        )

    def _state(self, store: GradeStore) -> str:
        """Changes whenever what the store says of any row may have."""
        settled = store.query("SELECT max(id), count(*) FROM settled")
        return f"{store.identity} {store.revision} {settled} {self.job.agreement}" if store.identity else ""

    def _look_up(self, store: GradeStore) -> str:
        """The hash of today's verdicts. A grade for another file need not make this one's model run again."""
        found = _VerdictHash()
        with self._open() as responses:
            standing = standing_for(self.job, self.scorer, store, responses)
            for batch in responses.batches:
                found.add(standing.about(batch.table))
        return str(found)

    def _scored(self, responses: Responses, standing: Standing, deciding: Deciding) -> Iterator[pa.Table]:
        batches = with_a_known_question(responses, self.job, self.scorer.questions)
        for batch, verdicts, decided in deciding((batch, standing.about(batch.table)) for batch in batches):
            grades = finish_batch(batch, verdicts, decided, self.scorer)
            ids = as_text(batch.table["question_id"])
            self._tally.add(ids, grades)
            self._tally.add_verdicts(ids, grades, verdicts)
            self._written.add(batch.table, grades)
            self._verdicts.add(verdicts)
            self._columns = batch.table.column_names
            yield scored_table(batch.table, grades)

    def _summary(self, responses: Responses) -> Summary:
        job, scorer, now = self.job, self.scorer, time.perf_counter()
        seconds = {
            "loading": self._loaded - self._started,
            "grading": now - self._loaded,
            "total": now - self._started,
        }
        summary = Summary(
            input=str(job.source),
            output=str(job.output),
            layout=responses.layout,
            model=scorer.bundle.name,
            model_identity=scorer.bundle.identity,
            questions=job.questions_name,
            questions_fingerprint=self.made_by["questions_fingerprint"],
            device=scorer.device.name,
            agreement=scorer.agreement,
            starter_identity=scorer.starter_identity,
            starter_questions=sorted(scorer.starter_questions & self._tally.by_question.keys()),
            passed_over=responses.passed_over,
            notes=[note for intake in self._intakes for note in intake.notes()],
            seconds={name: round(value, 3) for name, value in seconds.items()},
        )
        return self._tally.fill(summary)

    def _provenance(self, store: GradeStore, revision: int, draft: Path) -> Provenance:
        job = self.job
        beside = store.path.resolve() == (job.output.parent / STORE_NAME).resolve()
        return Provenance(
            source=Link.to(job.source, job.output),
            source_sha256=self.made_by["input_sha256"],
            options=job.columns,
            questions=asked_questions(self.scorer.questions.values()),
            question_file=Link.to(job.question_file, job.output) if job.question_file else None,
            model=Link.to(job.model, job.output) if job.model else None,
            store=None if beside else Link.to(store.path, job.output),
            store_identity=store.identity,
            revision=revision,
            least_agreement=job.agreement or 0,
            columns=self._columns,
            sheets=sheet_digests(draft),
            rows=self._written.packed(),
        )


def with_a_known_question(responses: Responses, job: Job, questions: QuestionBank) -> Iterator[ResponseBatch]:
    """The batches, and an error at their end if no row was for a question of the bank."""
    unknown: list[str] | None = []
    rows = 0
    for batch in responses.batches:
        rows += batch.table.num_rows
        if unknown is not None:
            ids = batch.table["question_id"].filter(batch.asked).unique().to_pylist()
            unknown = (unknown or showable(ids)[:5]) if questions.keys().isdisjoint(ids) else None
        yield batch
    if not rows:
        raise GraderError(f"{job.source} has a header and no answers. Export it again once there are some.")
    if unknown is not None:
        theirs = f"It has {', '.join(unknown)}; they" if unknown else "They"
        raise GraderError(
            f"{job.source} has no answer to any known question (questions: {job.questions_name}). {theirs} "
            f"are {', '.join(list(questions)[:5])}{', ...' if len(questions) > 5 else ''}. "
            "Make the ids or texts agree, give --questions, or draft a question file with 'grader init'."
        )
