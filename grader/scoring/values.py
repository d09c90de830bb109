"""Grading by value, where a reference is or turns on a number, a formula, a symbol or a piece of code.

Likeness cannot tell `x = 3` from `x = -3`, nor see that `five` is `5.0`. These rules can, for the usual ways
of writing a value. Where they cannot be sure, they ask for review.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints
from grader.inference.meaning_tables import meaning_tables
from grader.inference.outlines import near_misses, outlines
from grader.inference.words import look_up, split_words, word_ids
from grader.questions.bank import Question
from grader.scoring.copies import NONE
from grader.scoring.quantities import Quantity, quantities
from grader.scoring.statements import Prompt, is_measure, may_be_value
from grader.scoring.value_verdicts import Verdict, judge
from grader.text import collapse_spaces
from grader.text.terms import NOT, terms_of

RULE_CONFIDENCE = 0.85
"""The confidence in a score that a rule gave against the model. benchmarks/values.py shows how it fares."""

_NO_OUTLINES = np.zeros((0, 2), np.int64)
_LONGEST_ANSWER = 2000
_MOST_LETTERS_APART = 6


@dataclass(frozen=True)
class Findings:
    """For answers to one question. A label is a place on its scale."""

    outlines: Ints
    matched: Ints
    """The reference whose value the answer gives, or NONE."""
    same: Flags
    """It is that reference, written in another way."""
    below: Ints
    """A label that the answer does not reach, or the length of the scale."""
    doubted: Flags
    """A person should confirm any credit."""
    overruled: Ints
    """The label that a rule gives where the model gave another, or NONE."""

    def corrected(self, logits: Floats, temperature: float) -> Floats:
        """The model's logits, with the rules' labels first."""
        labels, rows = self.overruled, np.flatnonzero(self.overruled != NONE)
        logits = logits.copy()
        logits[rows, labels[rows]] = -np.inf
        odds = np.log(RULE_CONFIDENCE / (1 - RULE_CONFIDENCE))
        logits[rows, labels[rows]] = temperature * (np.logaddexp.reduce(logits[rows] / temperature, 1) + odds)
        return logits


class ValueRules:
    """For a question without markup. A model that was `trained` on it is overruled less."""

    def __init__(self, question: Question, trained: bool) -> None:
        self._question, self._trained, self._prompt = question, trained, Prompt(question)
        self._labels = np.searchsorted(question.scores, [r.score for r in question.references])
        self._outlines = outlines([reference.text for reference in question.references])
        texts = [reference.text for reference in question.references]
        read = {
            i: self._prompt.read(text, is_reference=True)
            for i, text in enumerate(texts)
            if may_be_value(text)
        }
        self._values = {i: one for i, one in read.items() if self._prompt.is_value(one)}
        best = np.flatnonzero(self._labels == self._labels.max(initial=0)).tolist()
        self._only_values = all(i in self._values for i in best)
        self._needed = [] if self._only_values else self._shared_results([texts[i] for i in best])

    def _shared_results(self, texts: list[str]) -> list[Quantity]:
        """Longer references turn on a number if the question asks for one, and they all state it."""
        if not (self._prompt.asks_for_number and all(re.search(r"\d", text) for text in texts)):
            return []
        first, *others = (self._prompt.read(text, is_reference=True).results for text in texts)
        return [
            quantity
            for quantity in first
            if is_measure(quantity)
            and quantity.value not in self._prompt.given
            and all(self._prompt.agreement(quantity, results) for results in others)
        ]

    def find(self, answers: pa.Array, logits: Floats, credited: Ints = _NO_OUTLINES) -> Findings:
        """For answers without markup. `credited` has the outlines of other texts that earned credit."""
        texts, answer_outlines = answers.to_pylist(), outlines(answers)
        count, levels = len(texts), len(self._question.scores)
        missed = near_misses(answer_outlines, np.concatenate([self._outlines[self._labels > 0], credited]))
        missed &= ~np.isin(answer_outlines[:, 1], self._outlines[:, 1])
        none = np.full(count, NONE)
        found = Findings(
            answer_outlines, none.copy(), np.zeros(count, bool), np.full(count, levels), missed, none
        )
        for row in np.flatnonzero(missed).tolist():
            alike = np.flatnonzero(self._outlines[:, 0] == answer_outlines[row, 0])
            alike = alike[self._labels[alike] > 0]
            if len(alike) and all(self._contradicts(texts[row], index) for index in alike.tolist()):
                found.below[row] = self._labels[alike].min() if self._trained else 1
        if not self._trained:
            self._find_opposites(texts, found)
        if self._values or self._needed:
            for row, text in enumerate(texts):
                if len(text := collapse_spaces(text)) <= _LONGEST_ANSWER:
                    self._compare(text, found, row)
                else:
                    found.doubted[row] = True
        labels = np.where(np.arange(levels) < found.below[:, None], logits, -np.inf).argmax(1)
        labels[found.matched != NONE] = self._labels[found.matched[found.matched != NONE]]
        return replace(found, overruled=np.where(labels == logits.argmax(1), NONE, labels))

    def _find_opposites(self, texts: list[str], found: Findings) -> None:
        """The opposite of one word is a change of sign too: "it decreases" for "it increases"."""
        lengths = np.array(list(map(len, texts)))
        is_new = ~np.isin(found.outlines[:, 1], self._outlines[:, 1])
        for reference, label in zip(self._question.references, self._labels.tolist(), strict=True):
            close = is_new & (abs(lengths - len(reference.text)) <= _MOST_LETTERS_APART) & (label > 0)
            meant = split_words(reference.text.rstrip(".")) if close.any() else []
            for row in np.flatnonzero(close).tolist():
                written = split_words(texts[row].rstrip("."))
                changed = [pair for pair in zip(written, meant, strict=False) if pair[0] != pair[1]]
                if len(written) == len(meant) and len(changed) == 1 and _are_opposites(*changed[0]):
                    found.below[row], found.doubted[row] = 1, True

    def _compare(self, text: str, found: Findings, row: int) -> None:
        if self._needed:
            stated = [q for q in quantities(text) if not q.denied]
            others = [
                q for q in stated if is_measure(q) and not q.operand and q.value not in self._prompt.given
            ]
            if others and not any(self._prompt.agreement(needed, stated) for needed in self._needed):
                found.doubted[row] = True
        if not self._values:
            return
        answer = self._prompt.read(text)
        verdicts = {
            index: judge(answer, value, self._prompt, self._trained) for index, value in self._values.items()
        }
        best = max(verdicts.values())
        agreeing = [index for index, verdict in verdicts.items() if verdict == best]
        if best >= Verdict.RIGHT and len(set(self._labels[agreeing])) == 1:
            found.matched[row], found.same[row] = agreeing[0], best == Verdict.SAME
            found.below[row], found.doubted[row] = len(self._question.scores), False
            return
        credited = {index: verdict for index, verdict in verdicts.items() if self._labels[index] > 0}
        best = max(credited.values(), default=Verdict.SILENT)
        bare = not answer.words
        if best == Verdict.SILENT or (best == Verdict.ABSENT and not self._only_values):
            return
        found.doubted[row] = True
        if best == Verdict.WRONG and (bare or (self._only_values and not self._trained)):
            # With nothing else to earn a part of the credit, a wrong value earns none.
            all_or_nothing = not self._trained and not any(self._values[index].words for index in credited)
            found.below[row] = 1 if all_or_nothing else self._labels[list(credited)].min()
        elif best == Verdict.ABSENT and not (self._trained or bare or self._prompt.asks_more):
            found.below[row] = min(found.below[row], self._labels.max())
        elif best > Verdict.ABSENT and any(answer.denials == self._values[i].denials for i in credited):
            # A number that is only rounded otherwise contradicts nothing.
            found.below[row] = len(self._question.scores)

    def _contradicts(self, text: str, index: int) -> bool:
        """Whether an answer with a reference's ordinary words denies it, or has another number."""
        # A "No," at the start replies to the question, and denies nothing that follows.
        texts = [
            re.sub(r"(?i)^\s*no[,.]\s+(?=\w)", "", t) for t in (text, self._question.references[index].text)
        ]
        written, meant = (Counter(term for term, decisive in terms_of(t) if decisive) for t in texts)
        if (written.pop(NOT, 0) - meant.pop(NOT, 0)) % 2:
            return written == meant
        if self._trained or not (written - meant and meant - written):
            return False
        stated, numbers = (quantities(collapse_spaces(t)) for t in texts)
        return any(
            not self._prompt.agreement(number, stated)
            for number in numbers
            if number.value not in self._prompt.given
        )


@lru_cache(maxsize=4096)
def value_rules(question: Question, trained: bool) -> ValueRules:
    return ValueRules(question, trained)


def _are_opposites(first: str, second: str) -> bool:
    opposites = meaning_tables().opposites
    places = look_up(word_ids([first, second]), opposites.words)
    one, other = opposites.axes[places]
    return bool((places >= 0).all() and np.isin(-one[one != 0], other).any())
