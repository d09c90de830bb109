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
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, Ints
from grader.inference.calibration import probabilities
from grader.inference.meaning_tables import meaning_tables
from grader.inference.outlines import near_misses, outlines
from grader.inference.prediction import Predictions
from grader.inference.words import as_words, look_up
from grader.questions.bank import Question
from grader.scoring.asked import NONE, Asked, owners
from grader.scoring.quantities import Quantity, quantities
from grader.scoring.statements import Prompt, is_measure, may_be_value
from grader.scoring.value_verdicts import Verdict, judge
from grader.text import collapse_spaces
from grader.text.terms import NOT, terms_of

RULE_CONFIDENCE = 0.85
"""The confidence in a score that a rule gave against the model. benchmarks/values.py shows how it fares."""
ANY_LABEL = 1 << 30

_NO_OUTLINES = np.zeros((0, 2), np.int64)
_LONGEST_ANSWER = 2000
_MOST_LETTERS_APART = 6


@dataclass(frozen=True)
class Findings:
    """For each answer. A label is a place on its question's scale."""

    outlines: Ints
    matched: Ints
    """The reference whose value the answer gives, or NONE."""
    matched_labels: Ints
    same: Flags
    """It is that reference, written in another way."""
    below: Ints
    """A label that the answer does not reach, or ANY_LABEL."""
    doubted: Flags
    """A person should confirm any credit."""

    def overruled(self, logits: Floats) -> Ints:
        """The label that a rule gives where the model's `logits` give another, or NONE."""
        reachable = np.arange(logits.shape[1]) < self.below[:, None]
        labels = np.where(
            self.matched == NONE, np.where(reachable, logits, -np.inf).argmax(1), self.matched_labels
        )
        return np.where(labels == logits.argmax(1), NONE, labels)


def corrected(prediction: Predictions, labels: Ints, temperatures: Floats) -> Predictions:
    """With the `labels` that rules gave first, where they are not NONE."""
    rows = np.flatnonzero(labels != NONE)
    logits, chances, temperatures = (
        prediction.logits.copy(),
        prediction.probabilities.copy(),
        temperatures[rows],
    )
    logits[rows, labels[rows]] = -np.inf
    others = np.logaddexp.reduce(logits[rows] / temperatures[:, None], 1)
    logits[rows, labels[rows]] = temperatures * (others + np.log(RULE_CONFIDENCE / (1 - RULE_CONFIDENCE)))
    chances[rows] = probabilities(logits[rows] / temperatures[:, None], 1)
    return replace(prediction, logits=logits, probabilities=chances)


def find_values(asked: Asked, answers: pa.Array) -> Findings:
    """For answers without markup. A model that was trained on a question is overruled less."""
    count, own, of_references = len(answers), outlines(answers), outlines(asked.reference_texts)
    learnt = [head.credited.reshape(-1, 2) if head else _NO_OUTLINES for head in asked.heads]
    has_credit = asked.reference_labels > 0
    credited = np.concatenate([of_references[has_credit], *learnt])
    credited_under = np.append(asked.reference_owners[has_credit], owners(learnt))
    is_new = asked.find(own[:, 1], of_references[:, 1], asked.reference_owners) < 0
    missed = is_new & near_misses(own, credited, lambda a, b: asked.find(a, b, credited_under) >= 0)
    none = np.full(count, NONE)
    found = Findings(own, none, none.copy(), np.zeros(count, bool), np.full(count, ANY_LABEL), missed.copy())

    rules = [_rules(q, head is not None) for q, head in zip(asked.questions, asked.heads, strict=True)]
    credited_references = asked.by_reference(has_credit, False)
    alike = credited_references & (asked.by_reference(of_references[:, 0], 0) == own[:, :1])
    for row in np.flatnonzero(missed & alike.any(1)).tolist():
        rules[asked.indices[row]].check_near_miss(
            answers[row].as_py(), np.flatnonzero(alike[row]), found, row
        )
    untrained = asked.each([head is None for head in asked.heads])
    opposite = _opposites(asked, answers, credited_references & (is_new & untrained)[:, None])
    found.below[opposite], found.doubted[opposite] = 1, True
    rows = np.flatnonzero(asked.each([one.has_values for one in rules]))
    for row, text in zip(rows.tolist(), answers.take(rows).to_pylist(), strict=True):
        rules[asked.indices[row]].compare(collapse_spaces(text), found, row)
    return found


def _opposites(asked: Asked, answers: pa.Array, pairs: Flags) -> Ints:
    """The answers that have the opposite of one word of a reference: "it decreases" for "it increases".

    That is a change of sign too. `pairs` [N, R] are the answers and references to compare.
    """
    texts = asked.reference_texts
    lengths = asked.by_reference(pc.utf8_length(texts).to_numpy(), 0)
    rows, columns = np.nonzero(
        pairs & (abs(pc.utf8_length(answers).to_numpy()[:, None] - lengths) <= _MOST_LETTERS_APART)
    )
    references = np.searchsorted(asked.reference_owners, asked.indices[rows]) + columns
    if not len(rows):
        return rows
    sides = []
    for all_texts, chosen in ((answers, rows), (texts, references)):
        distinct, places = np.unique(chosen, return_inverse=True)
        sides.append((as_words(pc.utf8_rtrim(all_texts.take(distinct), ".")), places))
    as_long = np.flatnonzero(np.equal(*(words.lengths[places] for words, places in sides)))
    written, meant = (words.take(places[as_long]) for words, places in sides)
    changed = written.ids != meant.ids
    only = np.flatnonzero(changed & (written.sums(changed.astype(np.int64)) == 1)[written.rows])
    return rows[as_long[written.rows[only]]][_are_opposites(written.ids[only], meant.ids[only])]


class _Rules:
    """One question's. Each method records what it finds in a `row` of the findings."""

    def __init__(self, question: Question, trained: bool) -> None:
        self._question, self._trained, self._prompt = question, trained, Prompt(question)
        self._labels = np.array([question.scores.index(r.score) for r in question.references], np.int64)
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
        self.has_values = bool(self._values or self._needed)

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

    def check_near_miss(self, text: str, alike: Ints, found: Findings, row: int) -> None:
        """`alike` are the credited references whose ordinary words the answer has."""
        if all(self._contradicts(text, index) for index in alike.tolist()):
            found.below[row] = self._labels[alike].min() if self._trained else 1

    def compare(self, text: str, found: Findings, row: int) -> None:
        if len(text) > _LONGEST_ANSWER:
            found.doubted[row] = True
            return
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
            found.matched_labels[row] = self._labels[agreeing[0]]
            found.below[row], found.doubted[row] = ANY_LABEL, False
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
            found.below[row] = ANY_LABEL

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


_rules = lru_cache(maxsize=1 << 14)(_Rules)


def _are_opposites(first: Ints, second: Ints) -> Flags:
    opposites = meaning_tables().opposites
    one, other = (
        np.append(opposites.axes, [[0, 0]], 0)[look_up(ids, opposites.words)] for ids in (first, second)
    )
    return ((one[:, :, None] == -other[:, None]) & (one[:, :, None] != 0)).any((1, 2))
