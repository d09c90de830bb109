"""Answers that repeat a reference, exactly or but for a few slips."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from grader.arrays import Flags, Floats, Ints
from grader.questions.bank import Question
from grader.text import answer_key, fold_case

NONE = -1

_TERM = re.compile(r"\w+(?:['\u2019]\w+)?|[^\w\s.,;:!?'\"()\u2018-\u201d]")
_NOT_A_TERM = re.compile(r"[\s.,;:!?'\"()\u2018-\u201d]+")
_DECISIVE = re.compile(
    r"no|not|never|none|nor|neither|cannot|without|only|less|more|.*n['\u2019]t|.*[\d\W].*|[^ai]"
)
"""Negations, numbers, signs and single letters, without which a sentence says something else."""

_SHORTEST_MISSPELT_WORD = 4
_FEWEST_WORDS_TO_MISS_ONE = 6
_MOST_CHARACTERS_APART = 20
_LEAST_SIMILARITY = 0.5


def find_copies(question: Question, texts: Sequence[str], similarity: Floats) -> tuple[Ints, Flags]:
    """For each answer, the reference that it repeats or NONE, and whether it is the same text.

    An answer that repeats references of different scores equally well repeats none.
    """
    references = question.references
    copied, exact = np.full(len(texts), NONE), np.zeros(len(texts), bool)
    folded = [fold_case(reference.text) for reference in references]
    answers = [fold_case(text) for text in texts] if references else []
    apart = abs(np.subtract.outer(list(map(len, answers)), list(map(len, folded))))
    alike = similarity[: len(answers)] > _LEAST_SIMILARITY
    near = (apart == 0) | (alike & (apart <= _MOST_CHARACTERS_APART))
    # The edit distance rules out nearly every pair before its words are compared one by one.
    rows = np.flatnonzero(near.any(1))
    written = [_NOT_A_TERM.sub("", answers[row]) for row in rows]
    for index, text in enumerate(folded if written else ()):
        terms = _terms(text)
        limit = _most_slips(terms) + max(map(len, terms), default=0)
        distances = cdist([_NOT_A_TERM.sub("", text)], written, scorer=OSA.distance, score_cutoff=limit)
        near[rows, index] &= distances[0] <= limit
    known = {term for text in (fold_case(question.question), *folded) for term in _terms(text)}
    for row in np.flatnonzero(near.any(1)).tolist():
        candidates = np.flatnonzero(near[row]).tolist()
        identical = []
        if same := [i for i in candidates if folded[i] == answers[row]]:
            # Letter case decides where references differ in nothing else, as "CO" and "Co" do.
            key = answer_key(texts[row], keep_tags=True)
            identical = [i for i in same if answer_key(references[i].text, keep_tags=True) == key]
            found = identical or same
        else:
            words = _TERM.findall(answers[row])
            slips = {i: _slips(words, _terms(folded[i]), known) for i in candidates}
            found = [i for i in candidates if slips[i] == min(slips.values()) < np.inf]
        if len({references[i].score for i in found}) == 1:
            copied[row], exact[row] = found[0], bool(identical)
    return copied, exact


def _most_slips(meant: list[str]) -> int:
    return 2 + len(meant) // 10


@lru_cache(maxsize=4096)
def _terms(text: str) -> list[str]:
    return _TERM.findall(text)


def _slips(written: list[str], meant: list[str], known: set[str]) -> float:
    """The typos and the one missing word that part two texts, or infinity if anything else does.

    A word that the question or a reference has is no typo: "alkene" may be the wrong answer for "alkane".
    """
    missing = len(meant) - len(written)
    if missing not in (0, len(meant) >= _FEWEST_WORDS_TO_MISS_ONE):
        return np.inf
    slips, rest = 0, iter(meant)
    for word in [*written, ""]:
        expected = next(rest, "")
        if missing and word != expected and (word in known or not _is_typo(word, expected)):
            if _DECISIVE.fullmatch(expected):
                return np.inf
            missing, slips, expected = 0, slips + 1, next(rest, "")
        if word != expected:
            if word in known or not _is_typo(word, expected):
                return np.inf
            slips += 1
    return slips if slips <= _most_slips(meant) else np.inf


def _is_typo(word: str, meant: str) -> bool:
    """One letter dropped, added, changed or swapped. A new first letter often reverses: "atypical"."""
    plausible = word[:1] == meant[:1] and len(meant) >= _SHORTEST_MISSPELT_WORD and (word + meant).isalpha()
    return plausible and OSA.distance(word, meant, score_cutoff=1) <= 1
