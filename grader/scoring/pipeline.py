"""Passes batches of rows through the scorer, so that reading and writing overlap its work."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from grader.grades.standing import Verdicts
from grader.responses.reading import ResponseBatch, with_grades
from grader.scoring.scorer import Scorer
from grader.scoring.status import given_scores

Progress = Callable[[int, int], None]
"""Called with the rows done and an estimate of the rows in all, from any thread."""
Reviewed = tuple[ResponseBatch, Verdicts]
Decided = tuple[ResponseBatch, Verdicts, np.ndarray]
Deciding = Callable[[Iterable[Reviewed]], Iterator[Decided]]
"""Adds the model's decisions to batches, by running it or from the parts that a cluster left."""


def own_verdicts(batches: Iterable[ResponseBatch]) -> Iterator[Reviewed]:
    """Each batch with no verdict but its rows' own `human_score`."""
    return ((batch, Verdicts.of(batch.table["human_score"].to_numpy())) for batch in batches)


def decide_batches(
    batches: Iterable[Reviewed], scorer: Scorer, progress: Progress | None = None
) -> Iterator[Decided]:
    """In order. Two batches are with the scorer while another is read or written."""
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

    def decide(batch: ResponseBatch, verdicts: Verdicts) -> Decided:
        ids, responses = batch.table["question_id"], batch.table["response"]
        return batch, verdicts, scorer.decide(ids, responses, given_scores(verdicts), advance)

    waiting: deque[Future[Decided]] = deque()
    pool = ThreadPoolExecutor(2)
    try:
        for batch, verdicts in batches:
            total = batch.total
            waiting.append(pool.submit(decide, batch, verdicts))
            if len(waiting) > 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def finish_batch(batch: ResponseBatch, verdicts: Verdicts, decided: np.ndarray, scorer: Scorer) -> pa.Table:
    return scorer.finish(batch.table["question_id"], batch.table["response"], batch.asked, verdicts, decided)


def grade_batches(
    batches: Iterable[ResponseBatch], scorer: Scorer, progress: Progress | None = None
) -> Iterator[tuple[ResponseBatch, pa.Table]]:
    """Each batch with its grades, where no row knows of any grade but its own."""
    for batch, verdicts, decided in decide_batches(own_verdicts(batches), scorer, progress):
        yield batch, finish_batch(batch, verdicts, decided, scorer)


def scored_table(answers: pa.Table, grades: pa.Table) -> pa.Table:
    """The shape of the scored output, whose `human_score` has the store's grades too."""
    return with_grades(
        answers.set_column(answers.num_columns - 1, "human_score", grades["human_score"]), grades
    )
