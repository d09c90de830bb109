"""Answers that people have graded, as training and calibration use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.arrays import Flags, Ints
from grader.text import answer_key, digest, fold_case

SAMPLED = "sampled"
"""The column in which `sample` says why it chose an answer: RANDOM or VARIED."""

RANDOM, VARIED = "random", "varied"

HELD_OUT_ONE_IN = 10
"""Answers whose hash is a multiple of this are the first to be kept out of any training."""


@dataclass(frozen=True)
class LabelledAnswers:
    """One entry per answer. `labels` are indices into the question's scale.

    `students` is '' where unknown, and `sampled` is how `sample` came to choose the answer, if it did.
    """

    question_ids: NDArray[Any]
    texts: NDArray[Any]
    labels: Ints
    students: NDArray[Any]
    sampled: NDArray[Any]

    @classmethod
    def of(
        cls,
        question_ids: Sequence[str],
        texts: Sequence[str],
        labels: Sequence[int],
        students: Sequence[str] = (),
        sampled: Sequence[str] = (),
    ) -> "LabelledAnswers":
        blank = [""] * len(texts)
        ids, answers, *rest = (
            np.array(c, object) for c in (question_ids, texts, students or blank, sampled or blank)
        )
        return cls(ids, answers, np.array(labels, int), *rest)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Ints | Flags | slice) -> "LabelledAnswers":
        return LabelledAnswers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "LabelledAnswers") -> "LabelledAnswers":
        return LabelledAnswers(
            *(np.concatenate([getattr(g, f.name) for g in (self, other)]) for f in fields(self))
        )

    def by_question(self) -> dict[str, Ints]:
        rows: dict[str, list[int]] = {}
        for row, question_id in enumerate(self.question_ids):
            rows.setdefault(question_id, []).append(row)
        return {question_id: np.array(indices) for question_id, indices in rows.items()}

    def with_ids(self, new_ids: Mapping[str, str]) -> "LabelledAnswers":
        """The answers to the questions in `new_ids`, under those ids."""
        kept = self[np.array([question_id in new_ids for question_id in self.question_ids], bool)]
        return replace(kept, question_ids=np.array([new_ids[key] for key in kept.question_ids], object))

    def text_keys(self) -> list[tuple[str, str]]:
        """Each answer's question id and `answer_key`. Markup was removed on reading, so tags are as typed."""
        return [
            (q, answer_key(text, keep_tags=True))
            for q, text in zip(self.question_ids, self.texts, strict=True)
        ]

    def first_copies(self) -> Flags:
        """Which answers are the first to their question with that text."""
        first: dict[tuple[str, str], int] = {}
        return np.array([first.setdefault(key, row) == row for row, key in enumerate(self.text_keys())], bool)

    def hashes(self) -> list[str]:
        """A name for each answer that is the same for equal texts, and does not reveal them."""
        return [digest([q, fold_case(text)]) for q, text in zip(self.question_ids, self.texts, strict=True)]


@dataclass(frozen=True)
class Grades:
    """What a model is trained on, and the validation answers, of which there may be none."""

    training: LabelledAnswers
    validation: LabelledAnswers

    @property
    def both(self) -> LabelledAnswers:
        return self.training + self.validation

    def __add__(self, other: "Grades") -> "Grades":
        return Grades(self.training + other.training, self.validation + other.validation)

    def with_ids(self, new_ids: Mapping[str, str]) -> "Grades":
        return Grades(self.training.with_ids(new_ids), self.validation.with_ids(new_ids))


NO_ANSWERS = LabelledAnswers.of([], [], [])
NO_GRADES = Grades(NO_ANSWERS, NO_ANSWERS)
