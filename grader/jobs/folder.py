"""Scores every table in a folder, here or on a cluster."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from grader.errors import GraderError, needs_extra
from grader.grades.intake import take_in_folder
from grader.grades.samples import listed_samples, sampled_sources
from grader.grades.store import GradeStore
from grader.inference.bundle import open_bundle
from grader.jobs.file import Run
from grader.jobs.job import STANDARD_OUTPUT, Job, find_model, find_questions, plan_job, scored_name
from grader.jobs.summary import Summary, combine
from grader.questions.bank import QuestionBank
from grader.records import kind_of
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.scoring.pipeline import Progress, decide_batches
from grader.scoring.scorer import Scorer, check_agreement
from grader.tables.formats import READABLE, may_hold_answers

_HIDDEN = (".", "~$", "__MACOSX", "_temporary", "_delta_log")


def score_folder(
    folder: Path | str,
    output: Path | str | None = None,
    *,
    model: Path | str | None = None,
    questions: Path | str | QuestionBank | None = None,
    grades: Path | str | None = None,
    device: str = "auto",
    agreement: float | None = None,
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
    errors: list[str] = []
    outputs = _find_inputs(source, target, errors)
    total = len(outputs) + len(errors)
    if agreement is not None:
        check_agreement(agreement)
    if chosen := find_model(model, None):
        open_bundle(chosen)  # A fault in it would be every file's.

    jobs = []
    for scored, path in outputs.items():
        nearest = [*(source / parent for parent in path.relative_to(source).parents), source.resolve().parent]
        try:
            job = plan_job(
                path,
                scored,
                model=model,
                questions=questions,
                grades=grades,
                device=device,
                agreement=agreement,
                columns=columns,
            )
            jobs.append(replace(job, questions=find_questions(questions, *nearest)))
        except GraderError as error:
            errors.append(str(error))
    notes = _take_in_views(jobs)

    if scheduler:
        with needs_extra("cluster"):
            from grader.jobs.cluster import run_on_cluster
        results = run_on_cluster(jobs, scheduler, progress)
    else:
        results = _run_here(jobs, progress)
    summaries = []
    for result in results:
        if isinstance(result, GraderError):
            errors.append(str(result))
            continue
        summaries.append(result)
        if finished:
            finished(result)
    if errors:
        listed = "\n".join(sorted(set(errors))[:10])
        raise GraderError(f"{len(errors)} of the {total} files in {source} could not be scored.\n{listed}")
    summaries.sort(key=lambda summary: summary.input)
    return combine(summaries, str(source), str(target), notes, time.perf_counter() - started)


def _find_inputs(folder: Path, target: Path, errors: list[str]) -> dict[Path, Path]:
    """The input of each output. What cannot be read is added to `errors`."""
    if not folder.is_dir():
        raise GraderError(f"{folder} is not a folder. Give a folder that holds the files to score.")
    if target == STANDARD_OUTPUT or target.is_file() or (target.suffix in READABLE and not target.is_dir()):
        raise GraderError(f"A folder is scored into a folder, and {target} is none. Give a folder with -o.")
    paths = sorted(_walk(folder, target, errors))
    sources = (source for parent in {path.parent for path in paths} for source in sampled_sources(parent))
    samples = {sample.resolve() for source in sources for sample in listed_samples(source)}
    inputs: dict[Path, Path] = {}
    for path in paths:
        try:
            if not may_hold_answers(path) or kind_of(path) or path.resolve() in samples:
                continue
        except GraderError as error:
            errors.append(str(error))
            continue
        output = target / scored_name(path.relative_to(folder))
        if (other := inputs.setdefault(output, path)) != path:
            raise GraderError(f"{other} and {path} would both be scored into {output}. Rename one.")
    if not inputs and not errors:
        raise GraderError(f"{folder} holds nothing to score. Files must end in one of {', '.join(READABLE)}.")
    return inputs


def _walk(folder: Path, target: Path, errors: list[str]) -> Iterator[Path]:
    """The files that are not hidden, also in linked folders. A folder that is reached twice is read once."""

    def unreadable(error: OSError) -> None:
        errors.append(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    root = folder.resolve()
    visited = {root, target.resolve()}
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        entered = []
        for name in sorted(folders):
            real = Path(parent, name).resolve()
            # A link into this tree adds nothing, and one to a folder above it would add everything.
            adds_nothing = Path(parent, name).is_symlink() and (
                real.is_relative_to(root) or root.is_relative_to(real)
            )
            if not (name.startswith(_HIDDEN) or real in visited or adds_nothing):
                visited.add(real)
                entered.append(name)
        folders[:] = entered
        for path in (Path(parent, name) for name in names if not name.startswith(_HIDDEN)):
            if path.is_file():
                yield path
            elif path.is_symlink() and not path.exists():
                errors.append(f"{path} is a link that leads nowhere. Mend it or remove it.")


def _take_in_views(jobs: Sequence[Job]) -> list[str]:
    """Once for each folder of outputs, so that every file sees the grades typed into any of the others."""
    notes: list[str] = []
    for path, folder in dict.fromkeys((job.store, job.output.parent) for job in jobs):
        with GradeStore(path) as store:
            notes += (
                note
                for intake in take_in_folder(store, folder, None)
                if not intake.error
                for note in intake.notes()
            )
    return notes


def _run_here(jobs: Sequence[Job], progress: Progress | None) -> Iterator[Summary | GraderError]:
    scorer: Scorer | None = None
    loaded: Job | None = None
    for job in jobs:
        started = time.perf_counter()
        try:
            if not (scorer and loaded and loaded.model == job.model):
                scorer = job.start_scorer()
            elif loaded.questions != job.questions:
                scorer = scorer.with_questions(job.questions)
            loaded = job
            run = Run(job, scorer, started)
            yield run.up_to_date() or run.write(partial(decide_batches, scorer=scorer, progress=progress))
        except GraderError as error:
            yield error
