"""Spreads a folder's files, and the row groups of its Parquet files, over a Dask cluster.

Workers read and write the files themselves, so only paths and counts pass through the scheduler. Each row
group's grades go to a part of their own, and the ordinary single-file run then joins the parts.
"""

import getpass
import shutil
import tempfile
import threading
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
from grader.inference.bundle import open_bundle, starter_path
from grader.inference.devices import gpu_count
from grader.jobs.file import Run
from grader.jobs.job import Job
from grader.jobs.summary import Summary
from grader.questions.bank import bank_fingerprint
from grader.questions.question_file import read_questions
from grader.responses.reading import LONG, open_responses
from grader.scoring.decisions import DECISION
from grader.scoring.pipeline import Decided, Progress, Reviewed, decide_batches, own_verdicts
from grader.scoring.scorer import Scorer
from grader.scoring.status import given_scores
from grader.tables.formats import PARQUET
from grader.tables.parquet import row_groups, write_parquet
from grader.text import digest

WAIT_FOR_WORKERS = 600
"""Seconds. A batch queue may take a while to start the first one."""


@dataclass(frozen=True)
class Task:
    """A job, and the model and questions that the client saw, which each worker must see too."""

    job: Job
    model_identity: str
    questions_fingerprint: str | None


@dataclass(frozen=True)
class Plan:
    """A Parquet file that is to be graded a row group at a time."""

    made_by: dict[str, Any]
    parts: list[Path]
    missing: list[int]


def run_on_cluster(
    jobs: Sequence[Job], address: str, progress: Progress | None
) -> Iterator[Summary | GraderError]:
    """The result of each job, as it ends."""
    tasks, describe = [], _describer()
    for job in jobs:
        try:
            tasks.append(describe(job))
        except GraderError as error:
            yield error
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
            result = _result(future, tasks[at].job, address)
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


def _describer() -> Callable[[Job], Task]:
    """Reads each model and question file once. Paths become absolute, since workers start elsewhere."""
    identity = cache(lambda model: open_bundle(model or starter_path()).identity)
    fingerprint = cache(lambda path: bank_fingerprint(read_questions(path)))

    def describe(job: Job) -> Task:
        paths = {name: value.absolute() for name, value in vars(job).items() if isinstance(value, Path)}
        if isinstance(job.questions, Path):
            return Task(replace(job, **paths), identity(job.model), fingerprint(job.questions))  # type: ignore[arg-type]
        given = None if job.questions is None else bank_fingerprint(job.questions)
        return Task(replace(job, **paths), identity(job.model), given)  # type: ignore[arg-type]

    return describe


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
_scorers: dict[tuple[object, ...], Scorer] = {}


def _attempt(step: Callable[..., Any], task: Task, *arguments: Any) -> Any:
    """A user's problem comes back as a value, so that workers log no traceback for it."""
    try:
        return step(task.job, _scorer(task), *arguments)
    except GraderError as error:
        return error


def _scorer(task: Task) -> Scorer:
    job = task.job
    key = (job.device, job.agreement, task.model_identity, task.questions_fingerprint)
    with _loading:
        if key not in _scorers:
            gpus = 0 if job.device == "cpu" else gpu_count()
            gpu = _slot()[0] % gpus if gpus > 1 else 0
            scorer = job.start_scorer(get_worker().state.nthreads, gpu)
            same_questions = task.questions_fingerprint in (None, bank_fingerprint(scorer.questions))
            if scorer.bundle.identity != task.model_identity or not same_questions:
                raise GraderError(
                    f"A worker sees another model in {scorer.bundle.path}, or other questions, than this "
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
    run = Run(job, scorer)
    if summary := run.up_to_date():
        return summary
    groups = len(row_groups(job.source)) if job.source.suffix.lower() in PARQUET else 0
    if groups > 1:
        with open_responses(job.source, scorer.questions, job.columns, 1) as responses:
            groups *= responses.layout == LONG
    if groups < 2:
        return run.write(partial(decide_batches, scorer=scorer))
    parts = [_parts_folder(job) / f"{digest(run.made_by)}-{group}.parquet" for group in range(groups)]
    return Plan(run.made_by, parts, [group for group, part in enumerate(parts) if not part.exists()])


def _grade_part(job: Job, scorer: Scorer, group: int, part: Path) -> None:
    """A part holds the model's decisions, and no answers."""
    if part.exists():
        return
    with open_responses(job.source, scorer.questions, job.columns, scorer.chunk_rows, group) as responses:
        tables = (
            pa.table({name: decided[name].copy() for name in DECISION.names or ()})
            for *_, decided in decide_batches(own_verdicts(responses.batches), scorer)
        )
        with replacing(part) as draft:
            write_parquet(tables, draft)


def _join(job: Job, scorer: Scorer, plan: Plan) -> Summary:
    def deciding(batches: Iterable[Reviewed]) -> Iterator[Decided]:
        yield from _from_parts(batches, plan.parts, scorer)
        if file_hash(job.source) != plan.made_by["input_sha256"]:
            shutil.rmtree(_parts_folder(job), ignore_errors=True)
            raise _changed(job.source)

    run = Run(job, scorer, made_by=plan.made_by)
    summary = run.up_to_date() or run.write(deciding)
    shutil.rmtree(_parts_folder(job), ignore_errors=True)
    return summary


def _changed(path: Path) -> GraderError:
    return GraderError(f"{path} changed while it was being scored. Run again.")


def _from_parts(batches: Iterable[Reviewed], parts: Sequence[Path], scorer: Scorer) -> Iterator[Decided]:
    """Each batch with its stored decisions. A part knew no grade but a row's own, so some are made again."""
    stored = (
        pa.table(piece) for part in parts for piece in pq.ParquetFile(part).iter_batches(scorer.chunk_rows)
    )
    ahead = pq.read_schema(parts[0]).empty_table()
    for batch, verdicts in batches:
        rows = len(batch.rows)
        while ahead.num_rows < rows:
            if (piece := next(stored, None)) is None:
                raise _changed(parts[0].parent)
            ahead = pa.concat_tables([ahead, piece])
        decided = np.empty(rows, DECISION)
        for name in ahead.column_names:
            decided[name] = ahead[name].slice(0, rows).to_numpy()
        ahead = ahead.slice(rows)
        given, own = given_scores(verdicts), batch.table["human_score"].to_numpy()
        if (changed := ~np.isclose(given["score"], own, 0, 0, equal_nan=True)).any():
            table = batch.table.filter(changed)
            decided[changed] = scorer.decide(table["question_id"], table["response"], given[changed])
        yield batch, verdicts, decided
