"""Spreads a folder's files, and the row groups of its Parquet files, over a Dask cluster.

Workers read and write the files themselves, so only paths and counts pass through the scheduler. Each row
group's grades go to a part of their own, and the ordinary single-file run then joins the parts.
"""

import getpass
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, Future, KilledWorker, as_completed, get_worker
from filelock import BaseFileLock, FileLock, Timeout

from grader.errors import GraderError
from grader.files import file_hash, replacing
from grader.inference.bundle import open_bundle
from grader.inference.runtime import gpu_count
from grader.jobs.engine import Engine
from grader.jobs.file import Job, describe_inputs, run, up_to_date
from grader.jobs.summary import Summary
from grader.questions.bank import bank_fingerprint
from grader.questions.question_file import read_questions
from grader.responses.reading import LONG, ResponseBatch, open_responses
from grader.scoring.pipeline import Progress, grade_batch, grade_batches
from grader.scoring.scorer import Scorer
from grader.tables.formats import PARQUET
from grader.tables.parquet import row_groups, write_parquet
from grader.text import digest

WAIT_FOR_WORKERS = 600
"""Seconds. A batch queue may take a while to start the first one."""


@dataclass(frozen=True)
class Task:
    """A job, and the model and questions that the client saw, which each worker must see too."""

    job: Job
    engine: Engine
    model_identity: str
    questions_fingerprint: str | None


@dataclass(frozen=True)
class Plan:
    """A Parquet file that is to be graded a row group at a time."""

    made_by: dict[str, Any]
    parts: list[Path]
    missing: list[int]


def run_on_cluster(
    jobs: Sequence[Job], engine: Engine, address: str, progress: Progress | None
) -> Iterator[Summary | GraderError]:
    """The result of each job, as it ends."""
    tasks = _tasks(jobs, engine)
    with _connect(address) as client:
        steps: dict[Future[Any], int] = {}
        pending = as_completed(loop=client.loop)
        plans: dict[int, Plan] = {}
        waiting: dict[int, int] = {}
        failed: set[int] = set()

        def submit(at: int, step: Callable[..., Any], *arguments: Any) -> None:
            key = f"grader{step.__name__}-{uuid4().hex}"
            future = client.submit(partial(_attempt, step, tasks[at], *arguments), key=key)
            steps[future] = at
            pending.add(future)

        for at in range(len(tasks)):
            submit(at, _begin)
        for done, future in enumerate(pending, 1):
            at = steps.pop(future)
            result = _result(future, jobs[at], address)
            if at in failed:
                continue
            if isinstance(result, GraderError):
                failed.add(at)
            if isinstance(result, Summary | GraderError):
                yield result
            elif isinstance(result, Plan):
                plans[at], waiting[at] = result, len(result.missing)
                for group in result.missing:
                    submit(at, _grade_part, group, result.parts[group])
            else:
                waiting[at] -= 1
            if waiting.get(at) == 0:
                del waiting[at]
                submit(at, _join, plans.pop(at))
            if progress:
                progress(done, done + len(steps))


def _tasks(jobs: Sequence[Job], engine: Engine) -> list[Task]:
    """Paths become absolute, because workers start in other folders."""
    bundle = open_bundle(engine.model)
    engine = replace(engine, model=bundle.path.resolve())
    fingerprint = cache(lambda path: bank_fingerprint(read_questions(path)))
    tasks = []
    for job in jobs:
        known: str | None
        job = replace(job, source=job.source.absolute(), output=job.output.absolute())
        if isinstance(job.questions, Path):
            known, job = fingerprint(job.questions), replace(job, questions=job.questions.absolute())
        else:
            known = None if job.questions is None else bank_fingerprint(job.questions)
        tasks.append(Task(job, engine, bundle.identity, known))
    return tasks


def _connect(address: str) -> Client:
    # Made in two steps so that it can be closed: a Client that failed to start hangs and then prints a
    # traceback if it is left for the interpreter's exit.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with suppress(Exception):
            client.close()
        raise GraderError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check the address, and the TLS settings."
        ) from None
    try:
        client.wait_for_workers(1, WAIT_FOR_WORKERS)
    except TimeoutError:
        client.close()
        raise GraderError(
            f"The scheduler at {address} has no workers. Start some with 'dask worker'."
        ) from None
    return client


def _result(future: Future[Any], job: Job, address: str) -> Any:
    if future.cancelled():
        raise GraderError(f"Lost the scheduler at {address}. Run again: finished parts are kept.")
    try:
        return future.result()
    except KilledWorker:
        return GraderError(f"Workers kept dying on {job.source}. Give them more memory, and run again.")
    except ModuleNotFoundError as error:
        raise GraderError(f"A worker lacks '{error.name}'. Install this version of grader on each.") from None
    finally:
        # Its work is on disk. A result that stayed in a worker would be computed again if the worker died.
        future.release()


# What follows runs on the workers.

_loading = threading.Lock()
_scorers: dict[tuple[Engine, str, str | None], Scorer] = {}


def _attempt(step: Callable[..., Any], task: Task, *arguments: Any) -> Any:
    """A user's problem comes back as a value, so that workers log no traceback for it."""
    try:
        return step(task.job, _scorer(task), *arguments)
    except GraderError as error:
        return error


def _scorer(task: Task) -> Scorer:
    key = (task.engine, task.model_identity, task.questions_fingerprint)
    with _loading:
        if key not in _scorers:
            gpus = 0 if task.engine.device == "cpu" else gpu_count()
            gpu = _slot()[0] % gpus if gpus > 1 else 0
            scorer = task.engine.start(task.job.questions, get_worker().state.nthreads, gpu)
            same_questions = task.questions_fingerprint in (None, bank_fingerprint(scorer.questions))
            if scorer.bundle.identity != task.model_identity or not same_questions:
                raise GraderError(
                    f"A worker sees another model in {task.engine.model}, or other questions, than this "
                    "machine does. Put them on storage that all share, and leave them alone during a run."
                )
            _scorers.clear()
            _scorers[key] = scorer
        return _scorers[key]


@cache
def _slot() -> tuple[int, BaseFileLock]:
    return claim_slot(Path(tempfile.gettempdir()))


def claim_slot(folder: Path) -> tuple[int, BaseFileLock]:
    """The lowest number that no other worker on this machine holds. A dead worker's is free again."""
    for slot in count():
        lock = FileLock(
            folder / f"grader-{getpass.getuser()}-gpu-{slot}.lock", blocking=False, thread_local=False
        )
        with suppress(Timeout):
            lock.acquire()
            return slot, lock
    raise AssertionError


def _parts_folder(job: Job) -> Path:
    return job.output.with_name(f".{job.output.name}.parts")


def _begin(job: Job, scorer: Scorer) -> Summary | Plan:
    """Score a file that cannot be split, and plan one that can."""
    started = time.perf_counter()
    made_by = describe_inputs(job, scorer)
    if summary := up_to_date(job, made_by):
        return summary
    groups = len(row_groups(job.source)) if job.source.suffix.lower() in PARQUET else 0
    if groups > 1:
        with open_responses(job.source, scorer.questions, job.columns, 1) as responses:
            groups *= responses.layout == LONG
    if groups < 2:
        return run(job, scorer, partial(grade_batches, scorer=scorer), started, made_by)
    parts = [_parts_folder(job) / f"{digest(made_by)}-{group}.parquet" for group in range(groups)]
    return Plan(made_by, parts, [group for group, part in enumerate(parts) if not part.exists()])


def _grade_part(job: Job, scorer: Scorer, group: int, part: Path) -> None:
    """A part holds grades, and no answers."""
    if part.exists():
        return
    with open_responses(job.source, scorer.questions, job.columns, scorer.chunk_rows, group) as responses:
        tables = (
            grades.append_column("human_score", batch.table["human_score"])
            for batch, grades in grade_batches(responses.batches, scorer)
        )
        with replacing(part) as draft:
            write_parquet(tables, draft)


def _join(job: Job, scorer: Scorer, plan: Plan) -> Summary:
    def grading(batches: Iterable[ResponseBatch]) -> Iterator[tuple[ResponseBatch, pa.Table]]:
        yield from _from_parts(batches, plan.parts, scorer)
        if file_hash(job.source) != plan.made_by["input_sha256"]:
            shutil.rmtree(_parts_folder(job), ignore_errors=True)
            raise _changed(job.source)

    summary = up_to_date(job, plan.made_by) or run(job, scorer, grading, time.perf_counter(), plan.made_by)
    shutil.rmtree(_parts_folder(job), ignore_errors=True)
    return summary


def _changed(path: Path) -> GraderError:
    return GraderError(f"{path} changed while it was being scored. Run again.")


def _from_parts(
    batches: Iterable[ResponseBatch], parts: Sequence[Path], scorer: Scorer
) -> Iterator[tuple[ResponseBatch, pa.Table]]:
    """Each batch with its stored grades. Rows that have gained a person's grade go to the scorer again."""
    stored = (
        pa.table(piece) for part in parts for piece in pq.ParquetFile(part).iter_batches(scorer.chunk_rows)
    )
    ahead = pq.read_schema(parts[0]).empty_table()
    for batch in batches:
        rows = len(batch.rows)
        while ahead.num_rows < rows:
            if (piece := next(stored, None)) is None:
                raise _changed(parts[0].parent)
            ahead = pa.concat_tables([ahead, piece])
        grades, ahead = ahead.slice(0, rows), ahead.slice(rows)
        before, now = grades["human_score"].to_numpy(), batch.table["human_score"].to_numpy()
        grades = grades.drop_columns("human_score")
        if (changed := ~np.isnan(now) & (before != now)).any():
            again = grade_batch(batch.only(changed), scorer)
            places = np.where(changed, rows + np.cumsum(changed) - 1, np.arange(rows))
            grades = pa.concat_tables([grades, again]).take(places)
        yield batch, grades
