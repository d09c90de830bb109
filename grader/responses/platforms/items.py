"""The questions of an export: their cells, and which question of the bank each one is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.questions.matching import Matcher, split_header, split_points
from grader.responses.columns import named_like
from grader.responses.platforms.catalogue import ANY_SHEET, Platform, Slot
from grader.responses.platforms.markup import without_html
from grader.tables.sheet import as_text, flags, is_filled
from grader.text import digest, fold_case, fold_typography, parse_number

_MAX_ID_LENGTH = 24
# Moodle writes "Which? : a; b; c" for a choice, and "Match {a; b} -> {x; y}" for matching.
_BETWEEN_CHOICES = re.compile(r"[:;]\s|[{}]|->")


@dataclass(frozen=True, eq=False)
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
        if "typed" in self.slot and self.kinds and self.kinds <= set(self.platform.fill_in):
            typed = self.cells("typed")
            in_blank = is_filled(typed) | flags(pc.match_substring_regex(cells, "(?i)^answer for blank"))
            cells = pc.if_else(in_blank, typed, cells)
        return _plain_text(cells, self.platform)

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
    def counts(self) -> NDArray[np.bool_]:
        """Which rows have an answer that the platform keeps points for."""
        # A form has a points column for a name too, so there it takes a maximum to show that they count.
        worth = self.possible > 0 if self.platform.form else self.possible != 0
        return is_filled(self.responses) & worth & ("earned" in self.slot)

    @property
    def ungraded(self) -> NDArray[np.bool_]:
        """Which rows have an answer that the platform still owes points."""
        return self.counts & np.isnan(self.earned)

    @cached_property
    def shown(self) -> NDArray[np.bool_]:
        """Platforms leave all of a question's cells empty for a student who was not given it."""
        places = [role for role, place in self.slot.items() if isinstance(place, int)]
        if self.platform.form or len(places) == 1:
            return np.ones(len(self.rows), bool)
        if "text" in places and self.platform.blank:
            return is_filled(_plain_text(self.cells("text"), self.platform)) | is_filled(self.responses)
        return np.logical_or.reduce([is_filled(self.cells(role)) for role in places])

    @cached_property
    def kinds(self) -> set[str]:
        """What the export calls this kind of question, if it says."""
        return {fold_case(kind) for kind in self.cells("kind").unique().to_pylist()} - {""}

    @cached_property
    def lists_its_answers(self) -> bool:
        """Whether the text ends in choices, and every answer is made of them."""
        if not self.platform.lists_choices or "; " not in self.text:
            return False
        choices = set(_parts(self.text)[1:])
        answers = [parts for answer in self.responses.unique().to_pylist() if (parts := _parts(answer))]
        return bool(answers) and all(map(choices.issuperset, answers))

    @property
    def other_kind(self) -> bool:
        """Whether the export shows that this is no essay."""
        return self.lists_its_answers or (bool(self.kinds) and self.kinds.isdisjoint(self.platform.written))


def _plain_text(cells: pa.Array, platform: Platform) -> pa.Array:
    if platform.blank:
        cells = pc.if_else(pc.equal(pc.utf8_trim_whitespace(cells), platform.blank), "", cells)
    return without_html(platform.decode(cells), platform.html)


def _parts(text: str) -> list[str]:
    return list(filter(None, map(fold_case, _BETWEEN_CHOICES.split(text))))


def absent_rows(table: pa.Table, platform: Platform) -> NDArray[np.bool_]:
    """The rows whose status says that the student has not handed in."""
    for at in named_like(table.column_names, ["status", "state"])[:1]:
        status = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(table.column(at))))
        return flags(pc.is_in(status, pa.array(platform.absent, pa.string())))
    return np.zeros(table.num_rows, bool)


def find_items(table: pa.Table, platform: Platform, slots: Sequence[Slot]) -> Iterator[Item]:
    """With random questions, one slot holds several."""
    for slot in slots:
        whole = Item(table, platform, slot, "", "", np.arange(table.num_rows))
        keys, texts = (whole.cells(role).dictionary_encode() for role in ("key", "text"))
        wordings = [text.strip() for text in _plain_text(texts.dictionary, platform).to_pylist()]
        if platform.lists_choices:
            wordings = _in_one_order(wordings)
        names = [key.strip() for key in keys.dictionary.to_pylist()]
        groups = defaultdict(list)
        for row, (key, text) in enumerate(zip(keys.indices.tolist(), texts.indices.tolist(), strict=True)):
            groups[names[key], wordings[text]].append(row)
        items = [Item(table, platform, slot, *pair, np.array(rows)) for pair, rows in groups.items()]
        shown = [item for item in items if item.shown.any()] or [item for item in items if item.key]
        if len(shown) == 1:
            yield Item(table, platform, slot, shown[0].key, shown[0].text, whole.rows)
        else:
            yield from shown


def _in_one_order(texts: list[str]) -> list[str]:
    """Texts that differ only in the order of their choices all become the same one of them."""
    first: dict[tuple[str, ...], str] = {}
    same = {}
    for text in sorted(texts):
        parts = _parts(text) if "; " in text else [text]
        same[text] = first.setdefault((*parts[:1], *sorted(parts[1:])), text)
    return [same[text] for text in texts]


def identify(items: Sequence[Item], matcher: Matcher) -> Iterator[tuple[Item, str, bool]]:
    """Each item with its id, and whether that is an id of the bank."""
    texts = defaultdict(set)
    for item in items:
        texts[item.key].add(fold_typography(item.text))
    taken = {question for item in items for question in matcher.by_text(item.text)}
    for item in items:
        stable = item.platform.stable_ids
        shuffled = len(texts[item.key]) > 1 and not stable
        key = "" if shuffled or (item.other_kind and not stable) else item.key
        found = matcher.item(key, item.text, stable=stable, taken=taken)
        if found and not _holds_ids(item, matcher):
            yield item, found, True
            continue
        own = split_header(split_points(item.key)[0])[0]
        if shuffled or not own or len(own) > _MAX_ID_LENGTH or own in matcher.questions:
            own = f"q-{digest(fold_typography(item.text))[:6]}"
        # A drafted question keeps its made-up id, so it still matches once its text has been edited.
        yield item, own, own in matcher.questions


def _holds_ids(item: Item, matcher: Matcher) -> bool:
    """Whether this is the question column of a file that has lost its header."""
    if item.platform is not ANY_SHEET or not len(item.rows):
        return False
    cells = item.responses.unique().to_pylist()
    return all(cell in matcher.questions for cell in cells) and (item.key in cells or len(cells) > 1)
