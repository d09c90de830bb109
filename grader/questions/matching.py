"""Which question of the bank an id, a header or a question's text stands for."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from grader.errors import GraderError
from grader.questions.bank import Question, QuestionBank
from grader.text import fold_case, fold_typography, parse_number, quote_name

_AMOUNT = r"(\d{1,4}(?:[.,]\d{1,3})?) ?(?:marks?|points?|pts?\.?)"
# Without brackets the note must stand alone at the end, unlike that of "Draw a line through 2 points".
_POINTS = re.compile(
    rf"[(\[] ?{_AMOUNT} ?[)\]]|(?:(?<=[.?!]\s)|\s[-\u2013\u2014]\s|\n){_AMOUNT}\W{{0,3}}$", re.IGNORECASE
)


def id_spelling(question_id: str) -> str:
    """`01` and `1.0` are `1` as other programs write it. `1.10` and `1.1` stay apart."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", fold_case(question_id))


def split_points(text: str) -> tuple[str, float | None]:
    """A question's text without a note such as `(3 marks)`, and the points that this gives."""
    notes = list(_POINTS.finditer(text))
    if len(notes) != 1:  # Several notes are those of a question's parts.
        return text, None
    note = notes[0]
    rest = f"{text[: note.start()].rstrip()} {text[note.end() :].lstrip()}".strip()
    return rest, parse_number(note[1] or note[2])


def _number(key: str) -> str:
    """`Q1`, `Response 1` and `1 (2 marks)` are all `1`."""
    key = fold_case(split_points(key)[0])
    return id_spelling(re.sub(r"^(q|question|question id|response|answer)[\s_#.-]*(?=\d)", "", key))


def _bare_text(text: str) -> str:
    return fold_typography(split_points(text)[0])


def _index(questions: QuestionBank, names: Callable[[Question], Iterable[str]]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for question in questions.values():
        for name in set(names(question)) - {""}:
            index[name].append(question.id)
    return dict(index)


class Matcher:
    """Finds questions for the file called `name`. A match that could go two ways is an error."""

    def __init__(self, questions: QuestionBank, name: str) -> None:
        self.questions, self._name = questions, name
        self._spellings = _index(questions, lambda q: [id_spelling(q.id)])
        self._numbers = _index(questions, lambda q: [_number(q.id)])
        self._texts = _index(
            questions, lambda q: [fold_typography(q.question), fold_typography(f"{q.context} {q.question}")]
        )
        self._bare_texts = _index(questions, lambda q: [_bare_text(q.question)])

    def cell(self, value: str) -> str:
        """The bank's id for a cell of the question column, else the cell as it is."""
        if value in self.questions:
            return value
        found = self._spellings.get(id_spelling(value)) or self._texts.get(fold_typography(value), [])
        return self._only(found, value) or value

    def knows(self, header: str) -> bool:
        return bool(self._by_key(split_header(header)[0]) or self.by_text(header))

    def by_text(self, text: str) -> list[str]:
        """The questions with this text, which may have a number before it or its points after it."""
        for wording in (text, split_header(text)[1]):
            if found := self._texts.get(fold_typography(wording)) or self._bare_texts.get(
                _bare_text(wording)
            ):
                return found
        return []

    def item(self, key: str, text: str, *, stable: bool, taken: Collection[str]) -> str | None:
        """The question that an export calls `key` and words as `text`.

        The text comes first, because next term's copy of a quiz has new keys. A key cannot claim a question
        that is `taken`, which another item has by its text. A key that is not `stable` is a place in the
        quiz, which next week holds another question, so the texts must be alike too.
        """
        by_text = self.by_text(text)
        if key == text:
            key, text = split_header(split_points(key)[0])
        by_key = self._by_key(key)
        if by_text:
            return self._only(
                [question for question in by_text if question in by_key] or by_text, text or key
            )
        found = self._only(by_key, key)
        if found and text and not _alike(text, self.questions[found]):
            if found in taken:
                return None
            if not stable:
                raise GraderError(
                    f"{self._name}: question {quote_name(key)} reads {quote_name(text)}, but question "
                    f"{quote_name(found)} of the question file reads otherwise. If they are one question, "
                    "copy the export's text into the question file; if not, change its id there."
                )
        return found

    def _by_key(self, key: str) -> list[str]:
        if key in self.questions:
            return [key]
        return self._spellings.get(id_spelling(key)) or self._numbers.get(_number(key), [])

    def _only(self, found: list[str], label: str) -> str | None:
        if len(found) > 1:
            raise GraderError(
                f"{self._name}: {quote_name(label)} could be question {quote_name(found[0])} or "
                f"{quote_name(found[1])}. In the question file, give each question the id and the text that "
                "it has in this file."
            )
        return found[0] if found else None


def split_header(header: str) -> tuple[str, str]:
    """A header such as `Q1`, `Q1: Why?` or `Why?` as a key and a question's text, which may be empty."""
    match = re.fullmatch(
        r"((?i:q|question ?)?\d[\w.]*?|\w+(?=:))(?:[:.)]| -)\s+(.+)", header.strip(), re.DOTALL
    )
    return (match[1], match[2]) if match else (header.strip(), "")


def _alike(text: str, question: Question) -> bool:
    theirs, ours = fold_typography(text), fold_typography(question.question)
    if ours == fold_typography(question.id) or ours in theirs or theirs in ours:
        return True
    return difflib.SequenceMatcher(None, theirs.split(), ours.split(), autojunk=False).ratio() >= 0.6
