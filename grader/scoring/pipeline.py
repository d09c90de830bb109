"""Passes batches of rows through the scorer, so that reading and writing overlap its work."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.outcomes import Reason, Status
from grader.responses.platforms.markup import PICTURE
from grader.responses.reading import ResponseBatch
from grader.tables.sheet import as_text

if TYPE_CHECKING:
    from grader.scoring.scorer import Scorer

Progress = Callable[[int, int], None]
"""Called with the rows done and an estimate of the rows in all, from any thread."""

Grading = Callable[[Iterable[ResponseBatch]], Iterator[tuple[ResponseBatch, pa.Table]]]

# What is left of an answer such as "- it needs light" once a spreadsheet has run it as a formula.
_SHEET_ERROR = r"^#([A-Z/0]{3,8}[?!]|N/A)$"
_DOUBTS = [Reason.LOW_CONFIDENCE.value, Reason.NO_EVIDENCE.value]


def grade_batch(
    batch: ResponseBatch, scorer: "Scorer", advance: Callable[[int], None] | None = None
) -> pa.Table:
    """A row of grades for each row of the batch."""
    asked = batch.only(batch.asked).table
    responses = as_text(asked["response"])
    grades = scorer.grade(
        as_text(asked["question_id"]), responses, asked["human_score"].combine_chunks(), advance
    )
    unseen = pc.or_(pc.match_substring(responses, PICTURE), pc.match_substring_regex(responses, _SHEET_ERROR))
    decided = pc.equal(grades["status"], Status.AUTO.value)
    unseen = pc.and_(unseen, pc.or_(decided, pc.is_in(grades["reason"], pa.array(_DOUBTS))))
    grades = _set(_set(grades, unseen, "status", Status.REVIEW), unseen, "reason", Reason.UNREADABLE)
    if batch.asked.all():
        return grades
    if advance:
        advance(int((~batch.asked).sum()))
    grades = grades.take(pa.array(np.cumsum(batch.asked) - 1, mask=~batch.asked))
    return _set(grades, pa.array(~batch.asked), "status", Status.NOT_ASKED)


def _set(grades: pa.Table, where: pa.Array, name: str, value: str) -> pa.Table:
    return grades.set_column(
        grades.column_names.index(name), name, pc.if_else(where, str(value), grades[name])
    )


def grade_batches(
    batches: Iterable[ResponseBatch], scorer: "Scorer", progress: Progress | None = None
) -> Iterator[tuple[ResponseBatch, pa.Table]]:
    """Each batch with its grades, in order. Two are with the scorer while another is read or written."""
    done = total = 0
    lock, abandoned = threading.Lock(), threading.Event()

    def advance(rows: int) -> None:
        nonlocal done
        if abandoned.is_set():  # So that Ctrl-C, or a bad row further on, need not wait for whole batches.
            raise CancelledError
        with lock:
            done += rows
            if progress:
                progress(done, max(total, done))

    waiting: deque[tuple[ResponseBatch, Future[pa.Table]]] = deque()
    pool = ThreadPoolExecutor(2)
    try:
        for batch in batches:
            total = batch.total
            waiting.append((batch, pool.submit(grade_batch, batch, scorer, advance)))
            if len(waiting) > 2:
                yield waiting[0][0], waiting.popleft()[1].result()
        while waiting:
            yield waiting[0][0], waiting.popleft()[1].result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
