"""The question of each answer, arranged so that one NumPy call serves the answers to any number of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.inference.heads import QuestionHead
from grader.inference.words import look_up
from grader.questions.bank import Question

NONE = -1
"""No reference, label or reason."""

_MIXER = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Asked:
    """Answer i is to `questions[indices[i]]`. The questions have no markup, and the trained ones have a head.

    N is the number of answers, K the most levels of a question, and R its most references.
    """

    questions: Sequence[Question]
    heads: Sequence[QuestionHead | None]
    indices: Ints

    @classmethod
    def one(cls, question: Question, answers: int, head: QuestionHead | None = None) -> "Asked":
        return cls([question], [head], np.zeros(answers, np.int64))

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def reference_texts(self) -> pa.Array:
        """Those of all the questions, end to end."""
        return pa.array([r.text for q in self.questions for r in q.references], pa.string())

    @cached_property
    def reference_owners(self) -> Ints:
        """The index of each one's question."""
        return owners([q.references for q in self.questions])

    @cached_property
    def reference_labels(self) -> Ints:
        return np.array([q.scores.index(r.score) for q in self.questions for r in q.references], np.int64)

    @cached_property
    def scales(self) -> Floats:
        """[N, K], with NaN past the end of a shorter scale."""
        scales = [question.scores for question in self.questions]
        return self._padded(np.concatenate(scales), owners(scales), np.nan)

    def each(self, values: Sequence[Any]) -> np.ndarray:
        """A value for each question to one for each answer."""
        return np.array(values)[self.indices]

    def by_reference(self, values: np.ndarray, fill: float) -> np.ndarray:
        """A value for each of the `reference_texts` to [N, R]."""
        return self._padded(values, self.reference_owners, fill)

    def find(self, hashes: Ints, known: Ints, known_owners: Ints, rows: Ints | slice = slice(None)) -> Ints:
        """The place of each hash of these `rows` among the `known` ones of its own question, or -1."""
        return look_up(hashes + _MIXER * self.indices[rows], known + _MIXER * known_owners)

    def take(self, rows: Ints) -> "Asked":
        present, indices = np.unique(self.indices[rows], return_inverse=True)
        return Asked([self.questions[i] for i in present], [self.heads[i] for i in present], indices)

    def among(self, chosen: Flags) -> Iterator[tuple[int, Ints]]:
        """The index of each question that the `chosen` answers are to, with those of its rows."""
        rows = np.flatnonzero(chosen)
        return ((index, rows[own]) for index, own in rows_by_value(self.indices[rows]))

    def _padded(self, values: np.ndarray, of: Ints, fill: float) -> np.ndarray:
        counts = np.bincount(of, minlength=len(self.questions))
        present = np.arange(counts.max()) < counts[:, None]
        table = np.full(present.shape, fill, np.result_type(values, fill))
        table[present] = values
        return table[self.indices]


def owners(parts: Sequence[Any]) -> Ints:
    """For the entries of all the `parts`, end to end, the index of each one's part."""
    return np.repeat(np.arange(len(parts)), list(map(len, parts)))
