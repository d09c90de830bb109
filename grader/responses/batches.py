"""What reading a file of answers gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

LONG = "a row per answer"
"""The layout of a table that needed no reshaping."""


@dataclass(frozen=True)
class Prompt:
    """What an export tells of a question."""

    text: str
    points: float | None = None


@dataclass(frozen=True)
class ResponseBatch:
    """Rows with `question_id`, `response` and, last, `human_score`. The other columns pass through."""

    table: pa.Table
    rows: NDArray[np.int64]
    """Each row's number in the file, as a spreadsheet shows it."""
    asked: NDArray[np.bool_]
    """False for a row that is no answer, such as that of a student who was not given the question."""
    total: int
    """An estimate of the rows in all batches."""

    def only(self, wanted: NDArray[np.bool_]) -> "ResponseBatch":
        if wanted.all():
            return self
        return ResponseBatch(self.table.filter(wanted), self.rows[wanted], self.asked[wanted], self.total)


@dataclass(frozen=True)
class Responses:
    """A file being read. There is at least one batch."""

    name: str
    format: str
    layout: str
    scored: bool
    batches: Iterator[ResponseBatch]
    prompts: dict[str, Prompt] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    """An export's columns or questions that might have been graded, and are not."""
    has_grades: bool = False
    """Whether the file has a column of people's grades, filled or not."""
