"""Laying out a graph's rows so that each gets the same arithmetic, whatever the others are.

SIMD kernels round a single row, and the tail of a tensor, differently from the rest. So every input has whole
groups of rows, and the spare rows repeat a real one.
"""

from collections.abc import Callable

import numpy as np

from grader.arrays import Floats, Ints, rows_by_value

_PAIRS = {"cpu": 4096, "cuda": 1 << 18}
"""In a batch. On CPU, fewer would add to the calls' overhead, and more would gain nothing."""

_ROW_GROUP = 16
_SIDE = 4
"""Both the number of blocks and their size are multiples of this, so their rows make whole groups."""

_SIZES = np.arange(_SIDE, 257, _SIDE)
_QUESTION_COST = 4
"""The question's own part of the relational graph runs for each block, and costs about this many answers."""


def cut(rows: Ints, pairs: int, device: str) -> list[Ints]:
    """Batches of rows that each need memory for so many `pairs` of an answer and another text."""
    size = _ROW_GROUP * max(1, _PAIRS[device] // (_ROW_GROUP * pairs))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def whole_groups(rows: np.ndarray) -> np.ndarray:
    """The rows, with the last repeated to fill its group."""
    spare = -len(rows) % _ROW_GROUP
    return np.concatenate([rows, rows[-1:].repeat(spare, axis=0)]) if spare else rows


def relate_by_question(
    run: Callable[[Floats, int], list[Floats]], answers: Floats, places: Ints | None
) -> tuple[Floats, Floats]:
    """`Network.relate`, where `run` takes the answers [B, D] to one question, and its place."""
    flat = answers.reshape(-1, answers.shape[-1])
    each_place = np.zeros(len(flat), np.int64) if places is None else places.repeat(answers.shape[1])
    outputs = [
        [part[: len(rows)] for part in run(flat[whole_groups(rows)], place)]
        for place, rows in rows_by_value(each_place)
    ]
    logits, similarity = (
        np.concatenate(part).reshape(*answers.shape[:-1], -1) for part in zip(*outputs, strict=True)
    )
    return logits, similarity


def relate_in_blocks(
    run: Callable[[Floats, Ints], list[Floats]], answers: Floats, places: Ints | None
) -> tuple[Floats, Floats]:
    """`Network.relate`, where `run` takes blocks of answers [G, B, D] and each block's place."""
    if places is not None:
        logits, similarity = run(answers, places)
        return logits, similarity
    rows, cells = question_blocks(np.zeros(len(answers), np.int64))
    logits, similarity = run(answers[rows], np.zeros(len(rows), np.int64))
    return from_blocks(logits, cells), from_blocks(similarity, cells)


def from_blocks(blocks: Floats, cells: Ints) -> Floats:
    """[G, B, ...] to [N, ...], with the `cells` that `question_blocks` gave."""
    return blocks.reshape(-1, *blocks.shape[2:])[cells]


def question_blocks(places: Ints) -> tuple[Ints, Ints]:
    """Blocks of one size that each hold answers to one question, of the size that costs least.

    `places` [N], ascending, are the answers' questions. Returns each block's rows [G, B], and where each row
    is in the flattened blocks [N].
    """
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    counts = np.diff(starts, append=len(places))
    needed = -(-counts // _SIZES[:, None])
    best = np.argmin(-(-needed.sum(1) // _SIDE) * (_SIZES + _QUESTION_COST))
    size, blocks = _SIZES[best], needed[best]
    cells = np.arange(len(places)) + np.repeat(size * (np.cumsum(blocks) - blocks) - starts, counts)
    rows = np.zeros(size * (blocks.sum() + -blocks.sum() % _SIDE), np.int64)
    rows[cells] = np.arange(len(places))
    return np.maximum.accumulate(rows).reshape(-1, size), cells
