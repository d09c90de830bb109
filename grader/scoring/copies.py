"""Answers that repeat a reference, exactly or but for a few slips."""

import re
from functools import lru_cache
from itertools import compress, count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA

from grader.arrays import Flags, Floats, Ints
from grader.inference.tokens import distinct_words
from grader.questions.bank import Question
from grader.scoring.asked import NONE, Asked
from grader.text import answer_key, fold_case, remembering_words
from grader.text.terms import NUMBER_WORDS

_TERM = re.compile(r"\w+(?:['\u2019]\w+)?|[^\w\s.,;:!?'\"()\u2018-\u201d]")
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


def find_copies(asked: Asked, texts: pa.Array, similarity: Floats) -> tuple[Ints, Flags]:
    """For each answer, the reference that it repeats or NONE, and whether it is the same text.

    An answer that repeats references of different scores equally well repeats none.
    """
    copied, exact = np.full(len(texts), NONE), np.zeros(len(texts), bool)
    # This rules out nearly every pair before its words are compared one by one.
    apart = abs(_initials(texts)[:, None] - asked.by_reference(_initials(asked.reference_texts), 0))
    near = (apart & (apart - 1) == 0) & (similarity > np.where(apart, _LEAST_SIMILARITY, -np.inf))
    rows = np.flatnonzero(near.any(1))
    pairs = zip(rows.tolist(), texts.take(rows).to_pylist(), near[rows].tolist(), strict=True)
    for row, text, candidates in pairs:
        question = asked.questions[asked.indices[row]]
        copied[row], exact[row] = _copy_of(
            text, question, list(compress(count(), candidates)), similarity[row]
        )
    return copied, exact


def _initials(texts: pa.Array) -> Ints:
    """A sum over each text's terms of a power of 4 for the first letter.

    A typo keeps the first letter, and so a near copy's sum is the reference's, or one power of 4 from it.
    """
    distinct, words = distinct_words(pc.utf8_split_whitespace(texts))
    return words.sums(np.fromiter(map(_initials_of_word, distinct), np.int64, len(distinct))[words.ids])


@remembering_words
def _initials_of_word(word: str) -> int:
    """Articles come and go, so the letters that they start with do not count."""
    letters = (term[0] for term in _TERM.findall(word.casefold()))
    return sum(4 ** (ord(letter) % 24) for letter in letters if letter not in "at")


def _copy_of(text: str, question: Question, candidates: list[int], similarity: Floats) -> tuple[int, bool]:
    references, answer = question.references, fold_case(text)
    folded, known = _wording(question)
    identical = []
    if same := [i for i in candidates if folded[i] == answer]:
        # Letter case decides where references differ in nothing else, as "CO" and "Co" do.
        key = answer_key(text, keep_tags=True)
        identical = [i for i in same if answer_key(references[i].text, keep_tags=True) == key]
        found = identical or same
    else:
        words = _TERM.findall(_ARTICLE.sub("", answer))
        slips = {
            i: _slips(words, _terms(folded[i]), known)
            for i in candidates
            if _is_as_long(answer, folded[i])
            and (similarity[i] > _LEAST_SIMILARITY or len(answer) == len(folded[i]))
        }
        found = [i for i in slips if slips[i] == min(slips.values()) < np.inf]
    return (found[0], bool(identical)) if len({references[i].score for i in found}) == 1 else (NONE, False)


@lru_cache(maxsize=4096)
def _wording(question: Question) -> tuple[list[str], set[str]]:
    """The references without their letter case, and the terms that they and the question have."""
    folded = [fold_case(reference.text) for reference in question.references]
    return folded, {term for text in (fold_case(question.question), *folded) for term in _terms(text)}


def _is_as_long(answer: str, reference: str) -> bool:
    """Roughly, and with or without the reference's articles."""
    longest = len(reference) + _MOST_CHARACTERS_APART
    return len(answer) <= longest and len(answer) >= len(_ARTICLE.sub("", reference)) - _MOST_CHARACTERS_APART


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
