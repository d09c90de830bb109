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
from grader.text.terms import NUMBER_WORDS

NONE = -1

_TERM = re.compile(r"\w+(?:['\u2019]\w+)?|[^\w\s.,;:!?'\"()\u2018-\u201d]")
_PUNCTUATION = re.compile(r"[.,;:!?'\"()]")
_DECISIVE = re.compile(
    r"no|not|never|none|nor|neither|cannot|cant|wont|(do|does|did|is|are|was)nt|non|without|hardly|barely|rarely"
    r"|seldom|except|unless|wrong|false|opposite|only|less|more|fewer|minus|negative|half|twice|.*[\d\W].*|[^ai]"
)
"""Negations, numbers, signs and single letters, without which a sentence says something else."""
_ARTICLE = re.compile(r"\b(?:the|an|a(?! (?:and|or|is|are|was|has|in|on|to|will|does)\b)) +(?=\w)")
"""Not the A of "vitamin A" or "A and B"."""
_ASIDE = re.compile(r"\w{3,}ly|just|also|still|then|well|so|indeed|maybe|perhaps|because|very|here|now|all")

_SHORTEST_MISSPELT_WORD = 4
_FEWEST_WORDS_TO_MISS_ONE = 5
_FEWEST_WORDS_TO_GAIN_ANY = 4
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
    longer = np.subtract.outer(list(map(len, answers)), list(map(len, folded)))
    articles = np.array([len(text) - len(_ARTICLE.sub("", text)) for text in folded])
    alike = similarity[: len(answers)] > _LEAST_SIMILARITY
    near = (longer == 0) | (
        alike & (longer <= _MOST_CHARACTERS_APART) & (-longer <= _MOST_CHARACTERS_APART + articles)
    )
    # The edit distance rules out nearly every pair before its words are compared one by one.
    rows = np.flatnonzero(near.any(1))
    written = [answers[row] for row in rows]
    for index, text in enumerate(folded if written else ()):
        limit = (
            _most_slips(_terms(text))
            + _MOST_CHARACTERS_APART
            + articles[index]
            + len(_PUNCTUATION.findall(text))
        )
        distances = cdist([text], written, scorer=OSA.distance, score_cutoff=limit)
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
            words = _TERM.findall(_ARTICLE.sub("", answers[row]))
            slips = {i: _slips(words, _terms(folded[i]), known) for i in candidates}
            found = [i for i in candidates if slips[i] == min(slips.values()) < np.inf]
        if len({references[i].score for i in found}) == 1:
            copied[row], exact[row] = found[0], bool(identical)
    return copied, exact


def _most_slips(meant: list[str]) -> int:
    return 2 + len(meant) // 10


@lru_cache(maxsize=4096)
def _terms(text: str) -> list[str]:
    return _TERM.findall(_ARTICLE.sub("", text))


def _slips(written: list[str], meant: list[str], known: set[str]) -> float:
    """The typos and the one missing or added word that part two texts, or infinity if anything else does.

    A word that the question or a reference has is no typo: "alkene" may be the wrong answer for "alkane".
    """

    def agree(word: str, expected: str) -> bool:
        return word == expected or (word not in known and _is_typo(word, expected))

    slips = len(written) - len(meant)
    if abs(slips) > 1 or not meant:
        return np.inf
    if slips:
        shared = min(len(written), len(meant))
        place = next((i for i in range(shared) if not agree(written[i], meant[i])), shared)
        if slips > 0:
            # "Carbon dioxide" is not "carbon".
            odd, written = written[place], written[:place] + written[place + 1 :]
            spare = len(meant) >= _FEWEST_WORDS_TO_GAIN_ANY or bool(_ASIDE.fullmatch(odd))
        else:
            odd, meant = meant[place], meant[:place] + meant[place + 1 :]
            spare = shared + 1 >= _FEWEST_WORDS_TO_MISS_ONE
        if not spare or _DECISIVE.fullmatch(odd) or odd in NUMBER_WORDS:
            return np.inf
    if not all(map(agree, written, meant)):
        return np.inf
    slips = abs(slips) + sum(map(str.__ne__, written, meant))
    return slips if slips <= _most_slips(meant) else np.inf


def _is_typo(word: str, meant: str) -> bool:
    """One letter dropped, added, changed or swapped. A new first letter often reverses: "atypical"."""
    plausible = word[:1] == meant[:1] and len(meant) >= _SHORTEST_MISSPELT_WORD and (word + meant).isalpha()
    return plausible and OSA.distance(word, meant, score_cutoff=1) <= 1
