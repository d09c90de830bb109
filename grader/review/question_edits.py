"""Changes one question in a teacher's own question file, and leaves every other character as it is."""

import dataclasses
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from grader.errors import GraderError
from grader.files import open_text, reading, replacing
from grader.questions.bank import Question, QuestionBank, Reference
from grader.questions.question_file import read_questions
from grader.text import number_text, quote_name

_Splice = tuple[int, int, str]
"""Replace the characters from the first index to the second with the text."""

_Value = str | float | Question | Reference | tuple[float, ...] | tuple[Reference, ...] | None
_FIELDS = ("question", "context", "scores", "points", "tolerance", "references")


@dataclass
class _Span:
    """Where a YAML node stands in the text. An alias is a span of its own, apart from what it names."""

    event: yaml.NodeEvent
    start: int
    end: int
    items: list["_Span"] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        return isinstance(self.event, yaml.CollectionStartEvent) and not self.event.flow_style

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent)

    @property
    def anchor(self) -> str | None:
        return None if isinstance(self.event, yaml.AliasEvent) else self.event.anchor

    def inherits(self, key: str, other: "_Span") -> bool:
        """Whether this mapping's value of `key` is an alias of the other's, or is merged from it."""
        fields, theirs = self.fields(), other.fields()
        if key in fields:
            anchor = theirs[key][1].anchor if key in theirs else None
            return anchor is not None and fields[key][1].event.anchor == anchor
        bases = [fields["<<"][1], *fields["<<"][1].items] if "<<" in fields else []
        return other.anchor is not None and any(base.event.anchor == other.anchor for base in bases)

    def fields(self) -> dict[str, tuple["_Span", "_Span"]]:
        pairs = zip(self.items[::2], self.items[1::2], strict=True) if self.is_mapping else ()
        return {getattr(key.event, "value", "").strip().casefold(): (key, value) for key, value in pairs}

    def scalars(self) -> Iterator["_Span"]:
        if isinstance(self.event, yaml.ScalarEvent):
            yield self
        for item in self.items:
            yield from item.scalars()


def save_question(path: Path, question: Question) -> QuestionBank:
    """Make the file's question of this id read as `question`, or add it. Returns all its questions.

    A reference keeps its place in the file if it keeps its id. A new one needs no id.
    """
    with replacing(path) as draft:
        before = read_questions(path)
        with reading(path), open_text(path) as file:
            editor = _Editor(file.read())
        text = editor.rewrite(before, question) if question.id in before else editor.append(question)
        draft.write_text(text, encoding="utf-8", newline="")
        wanted = {**before, question.id: question}
        with suppress(GraderError):
            after = read_questions(draft)
            if list(map(_content, after.values())) == list(map(_content, wanted.values())):
                return after
        raise GraderError(
            f"Question {quote_name(question.id)} cannot be changed from here without harm to the rest of "
            f"{path}, which shares parts of it. Change it in a text editor: the page follows the file."
        )


def _content(question: Question) -> Question:
    """The question without its references' ids, which follow their texts unless they are typed."""
    return replace(question, references=tuple(replace(r, id="") for r in question.references))


def _inline(value: _Value) -> str:
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
    if isinstance(value, tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, Question | Reference):
        return f"{{{', '.join(_lines(value))}}}"
    return "null" if value is None else number_text(value)


def _lines(entry: Question | Reference) -> list[str]:
    values = {key.name: getattr(entry, key.name) for key in dataclasses.fields(entry)}
    return [f"{key}: {_inline(value)}" for key, value in values.items() if value not in ("", None, ())]


def _entries(entries: Any, indent: str) -> str:
    """Questions or references as the items of a block list."""
    return "".join(f"\n{indent}- " + f"\n{indent}  ".join(_lines(entry)) for entry in entries)


def _parse(text: str) -> _Span:
    """The file's one document."""
    documents: list[_Span] = []
    parents: list[_Span] = []
    for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        assert event.start_mark and event.end_mark
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            span = parents.pop()
            # A block ends with its last value, so that the comments after it are no part of it.
            span.end = span.items[-1].end if span.is_block else end
        elif isinstance(event, yaml.NodeEvent):
            span = _Span(event, start, start + len(text[start:end].rstrip()))
            (parents[-1].items if parents else documents).append(span)
            if isinstance(event, yaml.CollectionStartEvent):
                parents.append(span)
    return next(span for span in documents if span.items)


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        root = _parse(text)
        self._listed = root.fields()["questions"][1] if root.is_mapping else root

    def append(self, new: Question) -> str:
        listed = self._listed
        if not listed.is_block:
            return self._spliced([(listed.items[-1].end, listed.items[-1].end, f", {_inline(new)}")])
        # The indented comments after the last question belong to it.
        end = self._after(listed, "")[0]
        end += len(re.split(r"\r?\n(?! +#)|\Z", self._text[end:], maxsplit=1)[0])
        return self._spliced([(end, end, "\n" + _entries([new], self._indent(self._dash(listed.items[0]))))])

    def rewrite(self, questions: QuestionBank, new: Question) -> str:
        spans = dict(zip(questions, (item for item in self._listed.items if item.items), strict=False))
        own, old = spans[new.id], questions[new.id]
        splices: list[_Splice] = []
        for key in _FIELDS:
            if getattr(_content(old), key) == getattr(_content(new), key):
                continue
            if key == "references":
                splices += self._edit_references(own, old.references, new.references)
            else:
                splices += self._set(own, key, getattr(new, key))
            # The questions that took the old value through an alias get it written out.
            for other, span in spans.items():
                if span is not own and span.inherits(key, own):
                    splices += self._set(span, key, getattr(questions[other], key))
        return self._spliced(splices)

    def _spliced(self, splices: list[_Splice]) -> str:
        text = self._text
        # From the end, so that indices hold. Splices at one place come out in the order of the list.
        for start, end, written in sorted(splices, key=lambda splice: splice[:2])[::-1]:
            text = text[:start] + written.replace("\n", self._newline) + text[end:]
        return text

    def _set(self, mapping: _Span, key: str, value: _Value) -> list[_Splice]:
        """Give a key of a mapping this value, whether or not the key is there."""
        fields = mapping.fields()
        inline, block = f" {_inline(value)}", ""
        if key == "references" and value and mapping.is_block:
            inline, block = "", _entries(value, self._indent(mapping.items[0].start) + "  ")
        if key in fields:
            name, old = fields[key]
            anchor = f" &{old.anchor}" if old.anchor else ""
            return [*self._replace(name.end, old, f":{anchor}{inline}"), self._after(old, block)]
        if not mapping.is_block:
            return [(mapping.items[-1].end, mapping.items[-1].end, f", {key}:{inline}")]
        last = [span for name, (_, span) in fields.items() if name != "references"][-1]
        return [self._after(last, f"\n{self._indent(mapping.items[0].start)}{key}:{inline}{block}")]

    def _edit_references(
        self, question: _Span, old: tuple[Reference, ...], new: tuple[Reference, ...]
    ) -> list[_Splice]:
        _, listed = question.fields().get("references", (None, None))
        if not (listed and listed.is_block and [i.is_mapping for i in listed.items] == [True] * len(old)):
            return self._set(question, "references", new)
        kept = {reference.id: reference for reference in new}
        splices: list[_Splice] = []
        for item, was in zip(listed.items, old, strict=True):
            if was.id not in kept:
                splices += self._replace(self._line_start(self._dash(item)) - len(self._newline), item, "")
                continue
            for key in ("score", "text", "feedback"):
                if (value := getattr(kept[was.id], key)) != getattr(was, key):
                    splices += self._set(item, key, value)
        known = {reference.id for reference in old}
        added = tuple(reference for reference in new if reference.id not in known)
        return [*splices, self._after(listed, _entries(added, self._indent(self._dash(listed.items[0]))))]

    def _replace(self, start: int, span: _Span, written: str) -> list[_Splice]:
        """Replace from `start` to the span's end. The comments in between follow the new text."""
        gaps, at = [], start
        for scalar in span.scalars():
            header = re.match(r"(&\S+\s+)?[|>].*", self._text[scalar.start : scalar.end])
            gaps += [self._text[at : scalar.start], header[0] if header else ""]
            at = scalar.end
        gaps.append(self._text[at : span.end])
        comments = [comment for gap in gaps for comment in re.findall(r"#[^\r\n]*", gap)]
        line = self._line_start(span.start)
        margin = re.split(r"[^ ]", self._text[line : span.start])[0]
        return [(start, span.end, written), self._after(span, "".join(f"\n{margin}{c}" for c in comments))]

    def _after(self, span: _Span, lines: str) -> _Splice:
        """Insert lines after the one on which the span ends."""
        found = re.compile(r"\r?\n").search(self._text, span.end)
        end = found.start() if found else len(self._text)
        return end, end, lines

    def _dash(self, item: _Span) -> int:
        """Where the dash before an item of a block list stands."""
        line = self._line_start(item.start)
        while line and not self._text[line : item.start].lstrip(" ").startswith("-"):
            line = self._line_start(line - 1)
        return self._text.index("-", line)

    def _line_start(self, index: int) -> int:
        return self._text.rfind("\n", 0, index) + 1

    def _indent(self, index: int) -> str:
        return " " * (index - self._line_start(index))
