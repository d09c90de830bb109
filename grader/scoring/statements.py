"""What a question gives and asks for, and what a text states beyond it: numbers, formulas and other words."""

import re
from dataclasses import dataclass
from functools import cached_property

from grader.questions.bank import Question
from grader.scoring.formulas import Formula, Pieces, formulas
from grader.scoring.quantities import Agreement, Quantity, quantities
from grader.text import collapse_spaces, remembering_words
from grader.text.terms import NOT, terms_of

_MOST_OTHER_WORDS, _MOST_WRAPPING_WORDS = 2, 6
_FORM_MATTERS = (
    r"significant|\bs\.?f\b|\bd\.?p\b|decimal place|a decimal|\bround|nearest|fraction|percentage|numeral"
    r"|in (words|figures|digits)|notation|\bform(at)?\b|simpl[ie]|lowest terms|\bspell|precis"
    r"|\boutput|\bprint|\breturn|evaluate to|\btype\b|version|binary|python|java"
)
_ESTIMATE = r"\b(about|roughly|approx\w*|around|estimate)\b|[~\u2248]"
_OPEN_ENDED = r"\b(an example|(name|suggest) an?|(name|give|state|list|suggest) (one|two|three|any))\b"
_SECOND_DEMAND = r"\b(why|explain|justify|reason|show|direction|and (what|which|how|say|give|name|state))"
_ASKS_FOR_UNIT = r"\b(the|with|correct|include|its) units?\b"
_ASKS_FOR_NUMBER = (
    r"^when (did|was|were)|\b((what|which) year|how (many|much|far|long|fast|old)"
    r"|calculate|compute|work out|solve|the (chance|probability|value))\b"
)
_LINK_TERMS = {
    term
    for term, _ in terms_of("and or of in on at to by for with about approximately around roughly equals")
}


@dataclass(frozen=True)
class Statement:
    """What a text says that its question does not."""

    text: str
    numbers: list[Quantity]
    results: list[Quantity]
    """The numbers that are neither working, nor denied, nor the question's."""
    formulas: list[Formula]
    words: frozenset[str]
    denials: int
    length: int
    """How many words of any weight it has beside its values, with those of the question."""


class Prompt:
    """Reads texts as answers to one question. Most questions have no value, so each part waits until used."""

    def __init__(self, question: Question) -> None:
        self._question, self.tolerance = question, question.tolerance
        self._text = collapse_spaces(f"{question.context} {question.question}")
        self.open_ended, self.asks_more, self.asks_for_number, self.asks_for_unit = (
            bool(re.search(cue, question.question.lower()))
            for cue in (_OPEN_ENDED, _SECOND_DEMAND, _ASKS_FOR_NUMBER, _ASKS_FOR_UNIT)
        )

    @cached_property
    def given(self) -> set[float]:
        return {quantity.value for quantity in quantities(self._text)}

    @cached_property
    def form_matters(self) -> bool:
        """Whether `5` may be wrong for `5.0`, or `1/2` for `0.5`."""
        return self.tolerance is None and bool(re.search(_FORM_MATTERS, self._text.lower()))

    @cached_property
    def _roughly(self) -> bool:
        texts = self._question.question, *(reference.text for reference in self._question.references)
        return any(re.search(_ESTIMATE, text.lower()) for text in texts)

    @cached_property
    def _given_formulas(self) -> set[tuple[Pieces, ...]]:
        return {formula.sides for formula in formulas(self._text)[0]}

    @cached_property
    def _asked(self) -> set[str]:
        return {_stem(term) for term in _LINK_TERMS.union(term for term, _ in terms_of(self._text))}

    def read(self, text: str, is_reference: bool = False) -> Statement:
        text = collapse_spaces(text)
        numbers = quantities(text)
        stated = [q for q in numbers if not (q.operand or q.denied)]
        # "One" is more often a pronoun.
        stated = [q for q in stated if text[q.start : q.end].lower() != "one"] or stated
        results = [q for q in stated if q.value not in self.given] or stated[-1:]
        rest = text
        for quantity in reversed(numbers):
            if not quantity.operand:
                rest = f"{rest[: quantity.start]}0{rest[quantity.end :]}"
        without_units, prose = formulas(rest)
        found = without_units if rest == text else formulas(text)[0]
        terms = terms_of(" ".join(prose))
        words = {_stem(term) for term, _ in terms if term != NOT} - self._asked
        if (
            is_reference
            and all(_is_arithmetic(f) or f.sides in self._given_formulas for f in without_units)
            and results
        ):
            found = []
        new = [formula for formula in found if formula.sides not in self._given_formulas] or found[-1:]
        length = sum(term not in _LINK_TERMS for term, _ in terms) + len(found) - len(new)
        denials = sum(term == NOT for term, _ in terms)
        return Statement(text, numbers, results, new, frozenset(words), denials, length)

    def is_value(self, reference: Statement) -> bool:
        """Whether a reference is a value, at most within a short phrase, and not prose that has one."""
        others, length = len(reference.words), reference.length
        if reference.formulas:
            if all(re.fullmatch(r"[A-Za-z]+(, [A-Z])*", formula.text) for formula in reference.formulas):
                # In "A and C are in one path" the letters are names.
                named = len(reference.formulas) > 1 or len(reference.formulas[0].sides[0][0]) == 1
                return length <= 1 or (not named and not others and length <= _MOST_WRAPPING_WORDS)
            return (
                others <= _MOST_OTHER_WORDS
                and length <= _MOST_WRAPPING_WORDS
                and len(reference.formulas) <= 3
            )
        new = [quantity for quantity in reference.results if quantity.value not in self.given]
        if length <= 1 and not (others and not new):
            return bool(reference.results)
        if len(new) == 1 and self.asks_for_number and not self.asks_more:
            return length <= _MOST_WRAPPING_WORDS
        return any(map(is_measure, new)) and others <= _MOST_OTHER_WORDS and length <= _MOST_WRAPPING_WORDS

    def agreement(self, meant: Quantity, stated: list[Quantity]) -> Agreement:
        """The best that any of the `stated` quantities reaches."""

        def agreement(written: Quantity) -> Agreement:
            found = meant.agreement(written, self.tolerance, self._roughly)
            misnamed = meant.name and written.name and meant.name.lower() != written.name.lower()
            return min(found, Agreement.CLOSE) if misnamed else found

        return max(map(agreement, stated), default=Agreement.DIFFERENT)


def may_be_value(text: str) -> bool:
    """A quick test that spares most prose references a full reading."""
    if sum(word.isalpha() and len(word) > 3 for word in text.split()) > 2 * _MOST_WRAPPING_WORDS:
        return False
    return len(text) <= 12 or any(decisive and term != NOT for term, decisive in terms_of(text))


def is_measure(quantity: Quantity) -> bool:
    """A small whole number without a unit is more often a name, as in "terminal 2", or a figure of speech."""
    return quantity.plain and bool(quantity.unit or quantity.name or quantity.value not in range(11))


@remembering_words
def _stem(term: str) -> str:
    return re.sub(r"(?<=\w\w\w)(ed|ing)$", "", term)[:5]


def _is_arithmetic(formula: Formula) -> bool:
    """Whether it comes to numbers, which have been replaced by 0, as `x = 0` and `(0, 0)` do."""
    last = "".join(formula.sides[-1])
    simple_name = len(formula.sides) == 1 or not any(sign in formula.sides[0] for sign in "[.")
    return simple_name and bool(re.fullmatch(r"[(0,:;)~\u2248]+", last))
