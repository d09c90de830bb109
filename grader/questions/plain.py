"""Questions and their answers without markup. Whether a tag is markup depends on what was asked."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.questions.bank import Question, QuestionBank
from grader.tables.sheet import as_text, flags
from grader.text import answer_key
from grader.text.markup import ENTITY, MAY_HAVE_MARKUP, TAG, plain_text, without_html

_LANGUAGE = re.compile(r"\b(x?html5?|xml|jsx|svg|web ?page)\b", re.IGNORECASE)
_SOURCE = re.compile(r"\b(write|tags?|elements?|code|mark ?up|attributes?|entity|snippet)\b", re.IGNORECASE)
_TYPESETTING = {"p", "div", "span", "br", "sup", "sub"}
_FEWEST_WORDS_OF_PROSE = 7


@lru_cache(maxsize=1 << 14)
def keeps_tags(question: Question) -> bool:
    """Whether the question is about HTML, so that the tags in its answers are read as typed."""
    asked = f"{plain_text(question.context)} {plain_text(question.question)}"
    about_source = bool(_SOURCE.search(asked))
    if about_source and (_LANGUAGE.search(asked) or TAG.search(asked)):
        return True
    for reference in question.references:
        names = {name.lower() for _, name in TAG.findall(reference.text)}
        if names or ENTITY.search(reference.text):
            # A reference that was itself pasted from an editor is prose, and ends up with no tag.
            rest = plain_text(reference.text)
            short = len(rest.split()) < _FEWEST_WORDS_OF_PROSE
            chosen = names - {"sup", "sub"} if about_source else names - _TYPESETTING
            if (
                not rest.strip()
                or ENTITY.fullmatch(reference.text)
                or TAG.search(rest)
                or (short and chosen)
                or _LANGUAGE.search(asked)
            ):
                return True
    return False


def plain_answer(question: Question, text: str) -> str:
    return plain_text(text, keeps_tags(question))


def shown_answer(question: Question, text: str) -> str:
    """For a person to read: without an editor's tags, but with the student's bullets and emoji."""
    # No editor adds a script, and a browser would hide what the student wrote in it.
    if ("<" not in text and "&" not in text) or "<script" in text.lower():
        return text
    return without_html(text, keeps_tags(question))


def key_under(question: Question, text: str) -> str:
    """The `answer_key` of an answer to this question."""
    return answer_key(text, keeps_tags(question))


def plain_answers(
    questions: QuestionBank, question_ids: pa.Array | pa.ChunkedArray, texts: pa.Array | pa.ChunkedArray
) -> pa.Array:
    """`plain_answer` for each row. Only the few rows that may have markup leave Arrow."""
    texts = as_text(texts)
    marked = flags(pc.match_substring_regex(texts, MAY_HAVE_MARKUP))
    if not marked.any():
        return texts
    rows = np.flatnonzero(marked)
    ids = as_text(question_ids).take(rows).to_pylist()
    about_html = {key for key in set(ids) if key in questions and keeps_tags(questions[key])}
    pairs = list(zip(texts.take(rows).to_pylist(), (key in about_html for key in ids), strict=True))
    cleaned = {pair: plain_text(*pair) for pair in set(pairs)}
    return pc.replace_with_mask(texts, pa.array(marked), pa.array([cleaned[p] for p in pairs], pa.string()))


@lru_cache(maxsize=1 << 14)
def plain_question(question: Question) -> Question:
    """The question as the model and the checks read it. Its fingerprints are not those of `question`."""
    return replace(
        question,
        context=plain_answer(question, question.context),
        question=plain_answer(question, question.question),
        references=tuple(replace(r, text=plain_answer(question, r.text)) for r in question.references),
    )
