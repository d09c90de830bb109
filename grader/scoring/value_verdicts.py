"""An answer beside one reference that is a value: the same, right, wrong, or for a person to judge."""

import re
from dataclasses import replace
from enum import IntEnum

import numpy as np

from grader.scoring.formulas import Likeness
from grader.scoring.quantities import Agreement, Quantity
from grader.scoring.statements import Prompt, Statement
from grader.text import answer_key
from grader.text.terms import code_pieces

_SIGN_IN_WORDS = re.compile(
    r"\b(below|loss|lose|decrease|down\w*|left|back\w*|fall|drop|less|deficit|south|west)s?\b"
)
_SPOKEN = re.compile(
    r"\b(minus|negative|plus|times|over|divided|squared|cubed|root|power|sine|cosine|equals)\b"
)
_TELLING_SPACE = re.compile(r"\w (?:-[-A-Za-z]|[./#*]\w|[./*]$)|\w[-/] \w|[-+<>*/&|=] [-+<>*/&|=]")
"""`ls -l` is not `ls - l`, nor `div .a` `div.a`, nor `i + +j` `i++ j`."""


class Verdict(IntEnum):
    WRONG = 0
    ABSENT = 1  # It states no such value
    UNSURE = 2
    SILENT = 3  # The values give no reason to differ from the model
    RIGHT = 4
    SAME = 5


def judge(answer: Statement, reference: Statement, prompt: Prompt, trained: bool) -> Verdict:
    """A `trained` model knows what its graders ask for beside the value, and so is left to say."""
    if _is_same(answer, reference, prompt):
        return Verdict.SAME
    verdict = (
        _by_formula(answer, reference)
        if reference.formulas
        else _by_number(answer, reference, prompt, trained)
    )
    if verdict == Verdict.WRONG and prompt.open_ended:
        return Verdict.UNSURE
    if verdict != Verdict.RIGHT:
        return verdict
    denied = sum(quantity.denied for quantity in answer.numbers)
    if max(0, answer.denials - denied) != reference.denials:
        return Verdict.UNSURE
    if prompt.form_matters and not reference.formulas and not _same_form(answer, reference):
        return Verdict.UNSURE
    # The value is right, but the model must judge what else the reference or the graders ask for.
    if trained:
        complete = answer.words == reference.words
    else:
        complete = reference.words <= answer.words or not (
            answer.words or prompt.asks_more or reference.formulas
        )
    return Verdict.RIGHT if complete else Verdict.SILENT


def _is_same(answer: Statement, reference: Statement, prompt: Prompt) -> bool:
    """Whether they differ only in spacing, in how a number is written, or within the tolerance."""
    if reference.formulas:
        typed = [one.text.removesuffix(".") for one in (answer, reference)]
        if any(quote in text for text in typed for quote in "'\""):  # Spaces count within a string.
            return False
        digits = [re.findall(r"[\d.]*\d", text) for text in typed]
        return (
            code_pieces(typed[0]) == code_pieces(typed[1])
            and digits[0] == digits[1]
            and not any(map(_TELLING_SPACE.search, typed))
        )
    if len(answer.numbers) != len(reference.numbers) or _frame(answer) != _frame(reference):
        return False
    return all(
        written.plain and meant.plain and meant.agreement(written, prompt.tolerance) == Agreement.EQUAL
        for meant, written in zip(reference.numbers, answer.numbers, strict=True)
    ) and (
        _same_form(answer, reference)
        or not (prompt.form_matters or all(q.value in prompt.given for q in reference.results))
    )


def _same_form(answer: Statement, reference: Statement) -> bool:
    def digits(one: Statement, numbers: list[Quantity]) -> set[str]:
        return {re.sub(r"[^\d./]", "", one.text[q.start : q.end]) for q in numbers}

    return digits(reference, reference.results) <= digits(answer, answer.numbers)


def _by_number(answer: Statement, reference: Statement, prompt: Prompt, trained: bool) -> Verdict:
    stated = [q for q in answer.numbers if not (q.denied or q.operand)]
    agreements = [prompt.agreement(meant, stated) for meant in reference.results]
    if not answer.results:
        denied = [q for q in answer.numbers if q.denied]
        if any(prompt.agreement(meant, denied) for meant in reference.results):
            return Verdict.WRONG
        return Verdict.UNSURE if answer.numbers else Verdict.ABSENT
    # The numbers of a plain list, such as two roots, may come in any order.
    names = {quantity.name for quantity in reference.results}
    is_list = not (reference.length or len(names) > 1 or re.search(r"[:(\[<]", reference.text))
    if len(reference.results) > 1 and not is_list and _frame(answer) == _frame(reference):
        pairs = zip(reference.numbers, answer.numbers, strict=False)
        if not all(prompt.agreement(meant, [written]) for meant, written in pairs):
            return Verdict.WRONG
    if min(agreements) == Agreement.DIFFERENT:
        # With some of several numbers right, or the right one within the working, a part may be due.
        partly = max(agreements) or any(
            prompt.agreement(
                meant, [q for q in answer.numbers if q.operand and q.plain and q.value not in prompt.given]
            )
            for meant in reference.results
        )
        signed_in_words = _SIGN_IN_WORDS.search(answer.text) and any(
            prompt.agreement(replace(meant, value=-meant.value), stated) for meant in reference.results
        )
        return Verdict.UNSURE if partly or signed_in_words else Verdict.WRONG
    places = [
        max(stated, key=lambda written: prompt.agreement(meant, [written])).start
        for meant in reference.results
    ]
    ordered = places == sorted(places) or is_list or "" not in names
    rivals = [
        written
        for written in answer.results
        if written.value not in prompt.given
        and not (_counts_something(answer, written) and written.start > max(places))
        and not any(prompt.agreement(meant, [written]) for meant in reference.numbers)
    ]
    unit_due = (trained or prompt.asks_for_unit) and Agreement.UNIT_UNSTATED in agreements
    if rivals or unit_due or not ordered or Agreement.CLOSE in agreements:
        return Verdict.UNSURE
    return Verdict.RIGHT


def _by_formula(answer: Statement, reference: Statement) -> Verdict:
    if not answer.formulas:
        # It may say the same in words, but "co" is not surely "CO".
        lowered = all(formula.text.lower() in answer.text.lower().split() for formula in reference.formulas)
        symbol = all(sum(map(len, formula.sides)) == 1 for formula in reference.formulas)
        return Verdict.SILENT if symbol and not lowered else Verdict.UNSURE
    table = np.array([[meant.likeness(one) for one in answer.formulas] for meant in reference.formulas])
    found = table.max(1)
    if (found == Likeness.EQUIVALENT).all():
        rivals = (table.max(0) != Likeness.EQUIVALENT).any()
        in_order = (np.diff(table.argmax(1)) > 0).all()
        if answer.denials > reference.denials and not rivals and answer.words <= reference.words:
            return Verdict.WRONG
        return Verdict.RIGHT if in_order and not rivals else Verdict.UNSURE
    altered = (found == Likeness.ALTERED).any() and not _SPOKEN.search(answer.text)
    return Verdict.WRONG if altered else Verdict.UNSURE


def _counts_something(statement: Statement, quantity: Quantity) -> bool:
    """As in "17, over three lines", where the second number is no second guess."""
    following = statement.text[quantity.end :].split(" ")[:2]
    return not quantity.unit and following[0] == "" and bool(re.fullmatch(r"[a-z]{3,}s\W?", following[-1]))


def _frame(statement: Statement) -> list[str]:
    """The text around its quantities."""
    edges = [0, *(edge for q in statement.numbers for edge in (q.start, q.end)), len(statement.text)]
    around = "#".join(statement.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    currencies = re.findall("[$\u00a3\u20ac]", statement.text)
    return code_pieces(answer_key(around.removesuffix("."), keep_tags=True)) + currencies
