"""Scores a table or a file: read, keep people's grades, grade the rest, write."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from grader.errors import GraderError
from grader.files import drafting, exclusive, file_hash, refuse_overwrite
from grader.grades.kept_grades import KeptGrades
from grader.grades.sampled_grades import SampledGrades, samples_of
from grader.grades.stray_edits import keep_stray_edits
from grader.jobs.summary import Summary, Tally, showable
from grader.questions.bank import QuestionBank, bank_fingerprint
from grader.questions.question_file import questions_beside
from grader.records import read_record, write_record
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.reading import (
    ResponseBatch,
    Responses,
    open_responses,
    scales,
    table_responses,
    with_grades,
)
from grader.scoring.pipeline import Grading, Progress, grade_batches
from grader.tables.delimited import write_delimited
from grader.tables.formats import WRITABLE, check_readable, check_writable, write_tables
from grader.tables.sheet import as_text

if TYPE_CHECKING:
    from grader.scoring.scorer import Scorer

STANDARD_OUTPUT = Path("-")

# What goes inside the output too. Together they fit the 255 characters of a workbook's property.
_EMBEDDED = ("grader", "model_identity", "questions_fingerprint", "agreement", "input_sha256")


@dataclass(frozen=True)
class Job:
    """One file to score. `questions` is where they come from, and None for the model's own."""

    source: Path
    output: Path
    questions: Path | QuestionBank | None
    columns: ReadOptions

    @property
    def question_file(self) -> Path | None:
        return self.questions if isinstance(self.questions, Path) else None

    @property
    def questions_name(self) -> str:
        return str(self.question_file or ("the model's own" if self.questions is None else "given in code"))


def score_table(table: pa.Table, scorer: "Scorer", columns: ReadOptions = DEFAULTS) -> pa.Table:
    """Every row of a table of responses, in order, with its columns and those that scoring adds."""
    responses = table_responses(table, scorer.questions, columns, scorer.chunk_rows)
    return pa.concat_tables(
        with_grades(batch.table, grades) for batch, grades in grade_batches(responses.batches, scorer)
    )


def score_file(
    responses: Path | str,
    output: Path | str | None = None,
    *,
    model: Path | str | None = None,
    questions: Path | str | QuestionBank | None = None,
    device: str = "auto",
    agreement: float = 0.9,
    columns: ReadOptions = DEFAULTS,
    progress: Progress | None = None,
) -> Summary:
    """Score a file into `output`, which is `<name>.scored.<ext>` unless given, and `-` for standard output.

    Grades that people typed into an earlier `output` stay with their answers.
    """
    from grader.scoring.scorer import Scorer

    started = time.perf_counter()
    source = Path(responses)
    check_readable(source)
    job = Job(source, Path(output or scored_name(source)), find_questions(questions, source.parent), columns)
    scorer = Scorer(model, job.questions, device=device, agreement=agreement)
    return run(job, scorer, partial(grade_batches, scorer=scorer, progress=progress), started)


def scored_name(source: Path) -> Path:
    suffix = source.suffix.lower()
    if suffix not in WRITABLE:
        suffix = {".xls": ".xlsx", ".xlsm": ".xlsx", ".ods": ".xlsx", ".json": ".jsonl"}.get(suffix, ".csv")
    return source.with_name(f"{source.stem}.scored{suffix}")


def find_questions(given: Path | str | QuestionBank | None, *folders: Path) -> Path | QuestionBank | None:
    if given is None:
        return questions_beside(*folders)
    return Path(given) if isinstance(given, str) else given


def describe_inputs(job: Job, scorer: "Scorer") -> dict[str, Any]:
    """All that a file's grades depend on, but for the grades that people typed into the output."""
    return {
        "grader": version("grader"),
        "model": scorer.bundle.name,
        "model_identity": scorer.bundle.identity,
        "questions_fingerprint": bank_fingerprint(scorer.questions),
        "agreement": scorer.agreement,
        "device": scorer.device.name,
        "input_sha256": file_hash(job.source),
        "samples_sha256": [file_hash(path) for path in samples_of(job.source)],
        "options": json.loads(
            json.dumps({key: value for key, value in asdict(job.columns).items() if value})
        ),
    }


def up_to_date(job: Job, made_by: dict[str, Any]) -> Summary | None:
    """The summary of an earlier run, if this one would write the same output."""
    record = read_record(job.output)
    same = record.get("made_by") == made_by and job.output.is_file()
    if not same or record["output_sha256"] != file_hash(job.output):
        return None
    return replace(
        Summary(**record["summary"]), input=str(job.source), output=str(job.output), up_to_date=True
    )


def run(
    job: Job, scorer: "Scorer", grading: Grading, started: float, made_by: dict[str, Any] | None = None
) -> Summary:
    """Do a job. Until the last step, an earlier output stands untouched."""
    if not scorer.questions:
        raise GraderError(
            f"There are no questions for {job.source}. Give --questions, or draft a questions.yaml beside it "
            "with 'grader init'."
        )
    loaded = time.perf_counter()
    made_by = made_by or describe_inputs(job, scorer)
    tally = Tally(scorer.questions)
    sampled = SampledGrades(job.source, scorer.questions)
    columns: list[str] = []

    def checked(responses: Responses) -> Iterator[ResponseBatch]:
        return sampled.apply(_with_a_known_question(responses, job, scorer.questions))

    def scored(batches: Iterable[ResponseBatch]) -> Iterator[pa.Table]:
        for batch, grades in grading(batches):
            tally.add(as_text(batch.table["question_id"]), grades)
            columns[:] = batch.table.column_names
            yield with_grades(batch.table, grades)

    def summarise(responses: Responses) -> Summary:
        now = time.perf_counter()
        seconds = {"loading": loaded - started, "grading": now - loaded, "total": now - started}
        summary = Summary(
            input=str(job.source),
            output=str(job.output),
            layout=responses.layout,
            model=scorer.bundle.name,
            model_identity=scorer.bundle.identity,
            questions=job.questions_name,
            questions_fingerprint=made_by["questions_fingerprint"],
            device=scorer.device.name,
            agreement=scorer.agreement,
            passed_over=responses.passed_over,
            sampled_grades=sampled.taken,
            seconds={name: round(value, 3) for name, value in seconds.items()},
        )
        return tally.fill(summary)

    reader = open_responses(job.source, scorer.questions, job.columns, scorer.chunk_rows)
    if job.output == STANDARD_OUTPUT:
        with reader as responses:
            _print(scored(checked(responses)))
        return summarise(responses)

    check_writable(job.output)
    refuse_overwrite(job.output, [job.source, job.question_file, *samples_of(job.source)])
    about = {key: made_by[key] for key in _EMBEDDED}
    with reader as responses, exclusive(job.output):
        record = read_record(job.output)
        kept = KeptGrades(job.output, scorer.questions, record.get("corrections", ()))
        refuse_overwrite(kept.beside, [job.source])
        with drafting(job.output) as draft:
            batches = map(kept.apply, checked(responses))
            write_tables(scored(batches), draft, scales(scorer.questions), json.dumps(about))
            kept.check_unchanged()
            kept.secure()
            copy = keep_stray_edits(job.output, record)
            summary = replace(
                summarise(responses),
                kept_grades=kept.kept,
                overruled_grades=len(kept.corrections),
                unmatched_grades=kept.unmatched,
                unmatched_file=str(kept.beside) if kept.unmatched else None,
                edited_copy=str(copy) if copy else None,
            )
            write_record(
                job.output,
                draft,
                made_by=made_by,
                model_folder=str(scorer.bundle.path.resolve()),
                question_file=job.question_file and str(job.question_file.resolve()),
                columns=columns,
                corrections=sorted(kept.corrections),
                summary=asdict(summary),
            )
            kept.check_unchanged()
        kept.tidy()
    return summary


def _with_a_known_question(
    responses: Responses, job: Job, questions: QuestionBank
) -> Iterator[ResponseBatch]:
    """The batches, and an error at their end if no row was for a question of the bank."""
    strangers: list[str] | None = []
    rows = 0
    for batch in responses.batches:
        rows += batch.table.num_rows
        if strangers is not None:
            ids = batch.table["question_id"].filter(batch.asked).unique().to_pylist()
            strangers = (strangers or showable(ids)[:5]) if questions.keys().isdisjoint(ids) else None
        yield batch
    if not rows:
        raise GraderError(f"{job.source} has a header and no answers. Export it again once there are some.")
    if strangers is not None:
        theirs = f"It has {', '.join(strangers)}; they" if strangers else "They"
        raise GraderError(
            f"{job.source} has no answer to any known question (questions: {job.questions_name}). {theirs} "
            f"are {', '.join(list(questions)[:5])}{', ...' if len(questions) > 5 else ''}. "
            "Make the ids or texts agree, give --questions, or draft a question file with 'grader init'."
        )


def _print(tables: Iterable[pa.Table]) -> None:
    try:
        write_delimited(tables, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GraderError(
            f"Cannot write to standard output: {error.strerror}. Give a file with -o."
        ) from None
