"""The questions of an export, and which of them take written answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.questions.matching import Matcher, split_header
from grader.responses.platforms.catalogue import ANY_SHEET, Platform, Slot
from grader.responses.platforms.markup import without_html
from grader.tables.sheet import as_text, flags, is_filled
from grader.text import digest, fold_case, fold_typography, parse_number

_PERSONAL = re.compile(
    r"\b(\w*name|e-?mail|id|number|college|school|university|department|faculty|section|class|group|major|"
    r"programm?e?|year|age|gender|phone|address|tutor|teacher|instructor|course|date|time\w*|comments?|"
    r"feedback|notes?|remarks?|student|campus)\b"
)


@dataclass(frozen=True)
class Item:
    """One question in one slot, and the rows of the export that have it."""

    table: pa.Table
    platform: Platform
    slot: Slot
    key: str
    text: str
    rows: NDArray[np.intp]

    def cells(self, role: str) -> pa.Array:
        place = self.slot.get(role, "")
        if isinstance(place, str):
            return pa.repeat(place, len(self.rows))
        return as_text(self.table.column(place).take(self.rows))

    @cached_property
    def responses(self) -> pa.Array:
        cells = self.cells("response")
        if self.platform.blank:
            cells = pc.if_else(pc.equal(pc.utf8_trim_whitespace(cells), self.platform.blank), "", cells)
        return without_html(cells, self.platform.html)

    @cached_property
    def earned(self) -> NDArray[np.float64]:
        """The platform's points, or NaN where it has given none."""
        manual = self._numbers("manual", 0)
        earned = np.where(np.isnan(manual), self._numbers("earned", 0), manual)
        if "graded" in self.slot:
            pending = pc.match_substring_regex(self.cells("graded"), r"(?i)^\s*(false|no|un|need|pend|wait)")
            earned[flags(pending)] = np.nan
        return earned

    @cached_property
    def possible(self) -> NDArray[np.float64]:
        return self._numbers("possible", 0) if "possible" in self.slot else self._numbers("earned", 1)

    def _numbers(self, role: str, part: int) -> NDArray[np.float64]:
        """Google Forms writes the points and their maximum in one cell: `1.00 / 2`."""
        cells = self.cells(role).dictionary_encode()
        values = [parse_number([*cell.split("/"), ""][part]) for cell in cells.dictionary.to_pylist()]
        return np.array(values, np.float64)[cells.indices.to_numpy()]

    @cached_property
    def shown(self) -> NDArray[np.bool_]:
        """Platforms leave all of a question's cells empty for a student who was not given it."""
        places = [role for role, place in self.slot.items() if isinstance(place, int)]
        if self.platform.form or len(places) == 1:
            return np.ones(len(self.rows), bool)
        return np.logical_or.reduce([is_filled(self.cells(role)) for role in places])

    @cached_property
    def other_kind(self) -> bool:
        """Whether the export says that this is multiple choice or the like."""
        kinds = {fold_case(kind) for kind in self.cells("kind").unique().to_pylist()} - {""}
        return bool(kinds) and kinds.isdisjoint(self.platform.written)


def find_items(table: pa.Table, platform: Platform, slots: Sequence[Slot]) -> Iterator[Item]:
    """With random questions, one slot holds several."""
    for slot in slots:
        whole = Item(table, platform, slot, "", "", np.arange(table.num_rows))
        keys, texts = (whole.cells(role).dictionary_encode() for role in ("key", "text"))
        wordings = without_html(texts.dictionary, platform.html).to_pylist()
        names = keys.dictionary.to_pylist()
        groups = defaultdict(list)
        for row, (key, text) in enumerate(zip(keys.indices.tolist(), texts.indices.tolist(), strict=True)):
            groups[names[key].strip(), wordings[text].strip()].append(row)
        items = [Item(table, platform, slot, *pair, np.array(rows)) for pair, rows in groups.items()]
        shown = [item for item in items if item.shown.any()] or [item for item in items if item.key]
        yield from (
            [Item(table, platform, slot, shown[0].key, shown[0].text, whole.rows)]
            if len(shown) == 1
            else shown
        )


def identify(items: Sequence[Item], matcher: Matcher) -> Iterator[tuple[Item, str, bool]]:
    """Each item with its id, and whether that is an id of the bank."""
    texts = defaultdict(set)
    for item in items:
        texts[item.key].add(fold_typography(item.text))
    taken = {question for item in items for question in matcher.worded(item.text)}
    for item in items:
        stable = item.platform.stable_ids
        moves = len(texts[item.key]) > 1 and not stable
        key = "" if moves or (item.other_kind and not stable) else item.key
        found = matcher.item(key, item.text, stable=stable, taken=taken)
        if found and not _holds_ids(item, matcher):
            yield item, found, True
            continue
        own = split_header(item.key)[0]
        if moves or not own or len(own) > 24 or own in matcher.questions:
            own = f"q-{digest(fold_typography(item.text))[:6]}"
        # A drafted question keeps its made-up id, so it still matches once its text has been edited.
        yield item, own, own in matcher.questions


def _holds_ids(item: Item, matcher: Matcher) -> bool:
    """Whether this is the question column of a file that has lost its header."""
    if item.platform is not ANY_SHEET or not len(item.rows):
        return False
    cells = item.responses.unique().to_pylist()
    return all(cell in matcher.questions for cell in cells) and (item.key in cells or len(cells) > 1)


def needs_a_reader(item: Item, *, drafting: bool) -> bool:
    """Whether an item that is not in the bank still looks like a written question.

    Its answers then go to review, so that a mistyped question cannot drop out of a total unseen. When
    `drafting` a question file, essays count although the platform already has points for them.
    """
    if "kind" in item.slot:
        return not item.other_kind
    if flags(pc.match_substring_regex(item.cells("right"), r"[^\s-]")).any():
        return False
    answered = is_filled(item.responses)
    answers = item.responses.filter(answered)
    words = pc.mean(pc.count_substring(pc.utf8_trim_whitespace(answers), " ")).as_py()
    words = 0 if words is None else words + 1
    repeated = len(answers) >= 8 and len(answers.unique()) <= min(8, len(answers) // 2)
    earned = item.earned[answered]
    # An essay that nobody has read yet can show 0 points, like a wrong choice.
    essay = words >= 4 and not repeated and (drafting or (earned == 0).any())
    if (earned > 0).any() and not np.isnan(earned).any() and not essay:
        return False
    few_choices = words < 4 and repeated
    if not item.platform.form:
        return not few_choices
    label = fold_case((item.text or item.key).replace("_", " "))
    if _PERSONAL.search(label) and (
        len(label.split()) <= 3 or (words < 6 and re.search(r"\byour?\b", label))
    ):
        return False
    numbered = re.fullmatch(r"(q|question|response|answer) ?\d[\w.]*", label)
    asks = label.endswith("?") or len(label.split()) >= 4
    return words >= 4 or (not few_choices and bool(numbered or (asks and words >= 2)))
