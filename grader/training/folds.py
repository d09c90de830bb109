"""Dividing graded answers so that no part gives another away."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from grader.arrays import Flags, Ints, rows_by_value
from grader.errors import GraderError
from grader.responses.labelled import HELD_OUT_ONE_IN, LabelledAnswers
from grader.text import digest


def _first_alike(keys: Sequence[object]) -> Ints:
    first: dict[object, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)])


def groups(graded: LabelledAnswers) -> Ints:
    """A number for each answer, shared by equal texts and by one student's answers.

    Common short answers can chain most of a class into one group. Then only equal texts stay together.
    """
    rows = np.arange(len(graded))
    texts = _first_alike(graded.hashes())
    students = _first_alike([student or row for row, student in enumerate(graded.students)])
    links = coo_array(
        (np.ones(2 * len(rows)), (np.tile(rows, 2), np.concatenate([texts, students]))), (len(rows),) * 2
    )
    joined = connected_components(links, directed=False)[1]
    return joined if np.bincount(joined).max() <= len(rows) / 2 else texts


def folds(graded: LabelledAnswers, count: int, random: np.random.Generator) -> Ints:
    """Each answer's fold. Folds are about equal in size and in questions; a large group goes to the first."""
    _, first, group, sizes = np.unique(
        groups(graded), return_index=True, return_inverse=True, return_counts=True
    )
    questions = np.unique(graded.question_ids[first], return_inverse=True)[1]
    fold, filled = np.zeros(len(sizes), int), np.zeros(count, int)
    for number in np.lexsort((random.random(len(sizes)), questions, -sizes)):
        fold[number] = filled.argmin()
        filled[fold[number]] += sizes[number]
    return fold[group]


def held_out_part(graded: LabelledAnswers) -> Flags:
    """A tenth of each question's answers, in whole groups.

    They are chosen by their hashes, so that they are mostly the ones which the starter, or an earlier model
    of this course, did not learn from either.
    """
    room = Counter(
        {
            key: (len(rows) + int(digest(key), 16) % HELD_OUT_ONE_IN) // HELD_OUT_ONE_IN
            for key, rows in graded.by_question().items()
        }
    )
    ranks = [(int(name, 16) % HELD_OUT_ONE_IN, name) for name in graded.hashes()]
    held_out = np.zeros(len(graded), bool)
    for _, rows in sorted(rows_by_value(groups(graded)), key=lambda group: ranks[group[1][0]]):
        needed = Counter(graded.question_ids[rows])
        if all(room[key] >= count for key, count in needed.items()):
            room.subtract(needed)
            held_out[rows] = True
    if not held_out.any():
        raise GraderError(
            "These answers are too few or too alike to hold any out. Grade more, or give --validation."
        )
    return held_out
