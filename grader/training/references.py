"""Picking references from graded answers, for the scores that have none."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from grader.arrays import Flags, Floats, Ints
from grader.inference.kmeans import kmeans_medoids
from grader.questions.bank import PICKED, Question, QuestionBank, Reference
from grader.responses.labelled import LabelledAnswers
from grader.text import digest, fold_case

_PER_SCORE = 4
_ANSWERS_PER_REFERENCE = 3
_MOST_CHARACTERS = 1000


def pick_references(
    question: Question, texts: list[str], labels: Ints, vectors: Floats
) -> tuple[Reference, ...]:
    """Up to four distinct, typical answers for each score that has graded answers but no reference."""
    # A copy of a reference always gets its score, so a text that people scored differently will not do.
    scores_of = defaultdict(set)
    for reference in question.references:
        scores_of[fold_case(reference.text)].add(reference.score)
    for text, label in zip(texts, labels, strict=True):
        scores_of[fold_case(text)].add(question.scores[label])
    usable = np.array(
        [len(scores_of[fold_case(text)]) == 1 and len(text) <= _MOST_CHARACTERS for text in texts]
    )

    picked = {}
    for label, score in enumerate(question.scores):
        rows = np.flatnonzero((labels == label) & usable)
        if len(rows) and all(reference.score != score for reference in question.references):
            count = int(np.clip(len(rows) // _ANSWERS_PER_REFERENCE, 1, _PER_SCORE))
            for row in rows[kmeans_medoids(vectors[rows], count, np.random.default_rng(0))[0]]:
                name = f"{PICKED}{digest([question.id, fold_case(texts[row])])[:8]}"
                picked[name] = Reference(name, score, texts[row].strip())
    return tuple(picked.values())


def pick_for_all(
    questions: QuestionBank, graded: LabelledAnswers, vectors: Floats
) -> dict[str, tuple[Reference, ...]]:
    return {
        key: pick_references(questions[key], list(graded.texts[rows]), graded.labels[rows], vectors[rows])
        for key, rows in graded.by_question().items()
    }


def with_picked(questions: QuestionBank, picked: Mapping[str, tuple[Reference, ...]]) -> QuestionBank:
    return {key: replace(q, references=q.references + picked.get(key, ())) for key, q in questions.items()}


def were_picked(questions: QuestionBank, graded: LabelledAnswers) -> Flags:
    """Which answers an earlier training made references. They would be evidence for themselves."""
    picked = {
        (q.id, fold_case(r.text)) for q in questions.values() for r in q.references if r.id.startswith(PICKED)
    }
    found = np.array(
        [(q, fold_case(text)) in picked for q, text in zip(graded.question_ids, graded.texts, strict=True)]
    )
    return found & ~found.all()  # The export needs some answers to verify on.
