"""Answers that people have graded, as training and calibration use them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.tokens import Flags, Ints


@dataclass(frozen=True)
class Graded:
    """One entry per answer. `levels` are places on the question's scale. An unknown student is ''."""

    question_ids: NDArray[Any]
    texts: NDArray[Any]
    levels: Ints
    students: NDArray[Any]

    @classmethod
    def of(
        cls,
        question_ids: Sequence[str],
        texts: Sequence[str],
        levels: Sequence[int],
        students: Sequence[str] | None = None,
    ) -> "Graded":
        students = [""] * len(texts) if students is None else students
        return cls(
            np.array(question_ids, object),
            np.array(texts, object),
            np.array(levels, int),
            np.array(students, object),
        )

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, rows: Ints | Flags) -> "Graded":
        return Graded(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Graded") -> "Graded":
        return Graded(*(np.concatenate([getattr(g, f.name) for g in (self, other)]) for f in fields(self)))

    def by_question(self) -> dict[str, Ints]:
        rows: dict[str, list[int]] = {}
        for row, question_id in enumerate(self.question_ids):
            rows.setdefault(question_id, []).append(row)
        return {question_id: np.array(numbers) for question_id, numbers in rows.items()}
