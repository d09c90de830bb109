"""Splitting graded answers without leakage, and the cross-validation loop."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.responses.labelled import HELD_OUT_ONE_IN, LabelledAnswers
from grader.text import digest


def _first_occurrences(keys: Sequence[object]) -> Ints:
    first: dict[object, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)])


def groups(graded: LabelledAnswers) -> Ints:
    """A group label for each answer, shared by equal texts and by one student's answers.

    Common short answers can chain most of a class into one group. Then only equal texts stay together.
    """
    rows = np.arange(len(graded))
    texts = _first_occurrences(graded.hashes())
    students = _first_occurrences([student or row for row, student in enumerate(graded.students)])
    links = coo_array(
        (np.ones(2 * len(rows)), (np.tile(rows, 2), np.concatenate([texts, students]))), (len(rows),) * 2
    )
    joined = connected_components(links, directed=False)[1]
    return joined if np.bincount(joined).max() <= len(rows) / 2 else texts


def folds(graded: LabelledAnswers, count: int, random: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """The training and test rows of up to `count` folds, stratified by question, with whole `groups`."""
    group = groups(graded)
    count = min(count, len(np.unique(group)))
    if count < 2:  # Copies of one text are all tested at once, with nothing to train on.
        return [(np.arange(0), np.arange(len(graded)))]
    _, questions, sizes = np.unique(graded.question_ids, return_inverse=True, return_counts=True)
    # scikit-learn refuses where every stratum is smaller than `count`, so small ones are merged.
    strata = np.where(sizes[questions] < count, -1, questions)
    shuffled_groups = random.permutation(len(graded))[group]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        splits = list(StratifiedGroupKFold(count).split(strata, strata, shuffled_groups))
    return [(train, test) for train, test in splits if len(test)]


def out_of_fold_logits(
    graded: LabelledAnswers,
    count: int,
    random: np.random.Generator,
    predict: Callable[[int, Ints, Ints], Floats],
) -> Floats:
    """`predict` gets a fold's index, the rows to fit a model on, and the rows whose logits it returns."""
    splits = folds(graded, count, random)
    logits = np.concatenate([predict(fold, train, test) for fold, (train, test) in enumerate(splits)])
    return logits[np.argsort(np.concatenate([test for _, test in splits]))]


def held_out_part(graded: LabelledAnswers) -> Flags:
    """A tenth of each question's answers, in whole groups.

    They are chosen by their hashes, so that they are mostly the ones which the starter, or an earlier model
    of this course, did not learn from either.
    """
    quota = Counter(
        {
            key: (len(rows) + int(digest(key), 16) % HELD_OUT_ONE_IN) // HELD_OUT_ONE_IN
            for key, rows in graded.by_question().items()
        }
    )
    ranks = [(int(name, 16) % HELD_OUT_ONE_IN, name) for name in graded.hashes()]
    held_out = np.zeros(len(graded), bool)
    for _, rows in sorted(rows_by_value(groups(graded)), key=lambda group: ranks[group[1][0]]):
        needed = Counter(graded.question_ids[rows])
        if all(quota[key] >= count for key, count in needed.items()):
            quota.subtract(needed)
            held_out[rows] = True
    return held_out
