"""Scores every table in a folder, here or on a cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from grader.errors import GraderError, needs_extra
from grader.jobs.engine import Engine
from grader.jobs.file import (
    STANDARD_OUTPUT,
    Job,
    describe_inputs,
    find_questions,
    run,
    scored_name,
    up_to_date,
)
from grader.jobs.summary import Summary, combine
from grader.questions.bank import QuestionBank
from grader.records import kind_of
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.scoring.pipeline import Progress, grade_batches
from grader.tables.formats import READABLE

if TYPE_CHECKING:
    pass


def score_folder(
    folder: Path | str,
    output: Path | str | None = None,
    *,
    model: Path | str | None = None,
    questions: Path | str | QuestionBank | None = None,
    device: str = "auto",
    agreement: float = 0.9,
    columns: ReadOptions = DEFAULTS,
    scheduler: str | None = None,
    progress: Progress | None = None,
    finished: Callable[[Summary], None] | None = None,
) -> Summary:
    """Score each table in a folder and its subfolders into `output`, which is `<folder>.scored` unless given.

    Files whose output is up to date are skipped. A bad file does not stop the others: its error is raised
    at the end. `scheduler` is the address of a Dask cluster, and `finished` is told of each file.
    """
    started = time.perf_counter()
    source = Path(folder)
    named = source if source.name not in ("", "..") else source.resolve()
    target = Path(output) if output else named.with_name(f"{named.name}.scored")
    jobs = _jobs(source, target, questions, columns)
    engine = Engine(model, device, agreement)
    if scheduler:
        with needs_extra("cluster"):
            from grader.jobs.cluster import run_on_cluster
        results = run_on_cluster(jobs, engine, scheduler, progress)
    else:
        results = _run_here(jobs, engine, progress)
    summaries, errors = [], []
    for result in results:
        if isinstance(result, GraderError):
            errors.append(str(result))
            continue
        summaries.append(result)
        if finished:
            finished(result)
    if errors:
        listed = "\n".join(sorted(set(errors))[:10])
        raise GraderError(
            f"{len(errors)} of the {len(jobs)} files in {source} could not be scored.\n{listed}"
        )
    summaries.sort(key=lambda summary: summary.input)
    return combine(summaries, str(source), str(target), time.perf_counter() - started)


def _jobs(
    folder: Path, target: Path, questions: Path | str | QuestionBank | None, columns: ReadOptions
) -> list[Job]:
    if not folder.is_dir():
        raise GraderError(f"{folder} is not a folder. Give a folder that holds the files to score.")
    if target == STANDARD_OUTPUT or target.is_file() or (target.suffix in READABLE and not target.is_dir()):
        raise GraderError(f"A folder is scored into a folder, and {target} is none. Give a folder with -o.")
    inside = target.resolve() != folder.resolve() and target.resolve().is_relative_to(folder.resolve())
    jobs: dict[Path, Job] = {}
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if not _is_input(path, relative) or (inside and path.resolve().is_relative_to(target.resolve())):
            continue
        nearest = [*(folder / parent for parent in relative.parents), folder.resolve().parent]
        job = Job(path, target / scored_name(relative), find_questions(questions, *nearest), columns)
        if (other := jobs.setdefault(job.output, job)) is not job:
            raise GraderError(
                f"{other.source} and {path} would both be scored into {job.output}. Rename one."
            )
    if not jobs:
        raise GraderError(f"{folder} holds nothing to score. Files must end in one of {', '.join(READABLE)}.")
    return list(jobs.values())


def _is_input(path: Path, relative: Path) -> bool:
    hidden = any(
        part.startswith((".", "~$", "__MACOSX", "_temporary", "_delta_log")) for part in relative.parts
    )
    return path.suffix.lower() in READABLE and not hidden and path.is_file() and not kind_of(path)


def _run_here(
    jobs: Sequence[Job], engine: Engine, progress: Progress | None
) -> Iterator[Summary | GraderError]:
    scorer, loaded_for = None, None
    for job in jobs:
        started = time.perf_counter()
        if scorer is None or loaded_for != job.questions:
            scorer, loaded_for = engine.start(job.questions), job.questions
        try:
            made_by = describe_inputs(job, scorer)
            grading = partial(grade_batches, scorer=scorer, progress=progress)
            yield up_to_date(job, made_by) or run(job, scorer, grading, started, made_by)
        except GraderError as error:
            yield error
