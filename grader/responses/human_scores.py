"""Grades as people type them, checked against each question's scale."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.errors import GraderError
from grader.questions.bank import Question, QuestionBank
from grader.tables.sheet import as_text, flags
from grader.text import fold_case, number_text, parse_number, quote_name

Place = Callable[[int], str]
"""Names the file and the row for a position in a batch."""

_NO_GRADE = frozenset(["", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"])
_UNIT = r"\s*(?:points?|pts?\.?|marks?)"
_WRITTEN_OUT = rf"(?i)^\s*(-?[\d.,]+)(?:\s*(?:/|out of|of)\s*([\d.,]+)(?:{_UNIT})?|{_UNIT})\s*$"


def read_grades(
    column: pa.Array | pa.ChunkedArray, question_ids: pa.Array, questions: QuestionBank, place: Place
) -> NDArray[np.float64]:
    """A column of grades as levels of their questions' scales, with NaN for each empty cell.

    A grade may be written out: `2 / 2`, `1 out of 2`, `2 marks`.
    """
    cells = as_text(column)
    written_out = flags(pc.match_substring_regex(cells, _WRITTEN_OUT))
    scores = parse_scores(pc.if_else(written_out, "", cells), place)
    rows = np.flatnonzero(written_out)
    for row, cell, key in zip(
        rows, cells.take(rows).to_pylist(), question_ids.take(rows).to_pylist(), strict=True
    ):
        scores[row] = _written_out(cell, questions.get(key), place(int(row)))
    return on_scale(scores, question_ids, questions, place)


def _written_out(cell: str, question: Question | None, where: str) -> float:
    earned, possible = map(parse_number, re.findall(_WRITTEN_OUT, cell)[0])
    if earned is None:
        raise GraderError(f"{where}: human_score is not a number. Type a score, or leave the cell empty.")
    if question is None or possible is None or possible == (top := question.scores[-1]):
        return earned
    # On any other scale, 1/2 could be half a point or half of the points.
    if possible and (possible == question.points or top == 1):
        return earned / possible * top
    raise GraderError(
        f"{where}: the grade is out of {number_text(possible)}, but question {quote_name(question.id)} is "
        f"out of {number_text(top)}. Type one of {', '.join(map(number_text, question.scores))}."
    )


def parse_scores(column: pa.ChunkedArray, place: Place, name: str = "human_score") -> NDArray[np.float64]:
    """The numbers of a column, with NaN for each empty cell."""
    cells = as_text(column).dictionary_encode()
    texts, indices = cells.dictionary.to_pylist(), cells.indices.to_numpy()
    values = [parse_number(text) for text in texts]
    for at, text in enumerate(texts):
        if values[at] is None and fold_case(text) not in _NO_GRADE:
            row = int(np.argmax(indices == at))
            raise GraderError(f"{place(row)}: {name} is not a number. Type a score, or leave the cell empty.")
    return np.array(values, np.float64)[indices]


def on_scale(
    scores: NDArray[np.float64], question_ids: pa.Array, questions: QuestionBank, place: Place
) -> NDArray[np.float64]:
    """The scores as exact levels of their questions' scales. Those of unknown questions stay as they are."""
    given = np.flatnonzero(~np.isnan(scores))
    ids = question_ids.take(given).dictionary_encode()
    names = ids.dictionary.to_pylist()
    # A complex number lets `unique` sort pairs of a question and a score at once.
    pairs = ids.indices.to_numpy() + 1j * scores[given]
    distinct, first, inverse = np.unique(pairs, return_index=True, return_inverse=True)
    levels = distinct.imag.copy()
    for at in np.argsort(first):
        if question := questions.get(names[int(distinct[at].real)]):
            score = levels[at]
            levels[at] = min(question.scores, key=lambda level: abs(level - score))
            # The slack is for scores that were stored in single precision.
            if abs(levels[at] - score) > 1e-5:
                raise GraderError(
                    f"{place(int(given[first[at]]))}: the grade {score:g} is not on the scale of question "
                    f"{quote_name(question.id)}. Use one of {', '.join(map(number_text, question.scores))}."
                )
    exact = scores.copy()
    exact[given] = levels[inverse]
    return exact


def score_array(scores: NDArray[np.float64]) -> pa.Array:
    return pa.array(scores, pa.float64(), mask=np.isnan(scores))
