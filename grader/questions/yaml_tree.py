"""YAML as a tree of texts with their line numbers. Nothing is retyped: `1.10` and `No` stay as typed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from grader.errors import GraderError
from grader.files import open_text, reading

MAX_BYTES = 64 << 20
MAX_DEPTH = 20
MAX_VALUES = 2_000_000
MAX_CHARACTERS = 256 << 20

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NOTHING = frozenset(["", "~", "null", "Null", "NULL"])


@dataclass(slots=True)
class Node:
    """A text, a list, or a mapping whose `items` alternate between keys and values."""

    kind: str
    line: int
    text: str = ""
    items: tuple["Node", ...] = ()
    quoted: bool = False
    values: int = 1
    characters: int = 0

    @property
    def is_nothing(self) -> bool:
        return self.kind == "text" and not self.quoted and self.text in _NOTHING


def read_tree(path: Path) -> Node:
    """The one document in a YAML file."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise GraderError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Split it.")
        with open_text(path) as file:
            text = file.read()
    try:
        documents = [node for node in _build(yaml.parse(text, _LOADER), path) if not node.is_nothing]
    except yaml.MarkedYAMLError as error:
        marks = [str(mark.line + 1) for mark in (error.context_mark, error.problem_mark) if mark]
        raise GraderError(
            f"{path}, line {' to '.join(dict.fromkeys(marks))}: not valid YAML ({error.problem}). "
            "Use plain spaces, not tabs or no-break ones, and put quotes around a text that has ': ' in it "
            "or starts with a symbol."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(max(error.character, 0)))) + 1
        raise GraderError(f"{path}, line {line}: an invisible control character. Retype the line.") from None
    if len(documents) > 1:
        raise GraderError(f"{path}, line {documents[1].line}: a second document starts. Remove the '---'.")
    return documents[0] if documents else Node("text", 1)


def _build(events: Iterator[Any], path: Path) -> list[Node]:
    """Works from events, because libyaml's own tree builder recurses with no limit."""
    anchors: dict[str, Node] = {}
    siblings: list[Node] = []
    parents: list[tuple[Any, list[Node]]] = []
    values = characters = 0
    for event in events:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            node = Node("text", line, event.value, (), bool(event.style), 1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise GraderError(
                    f"{path}, line {line}: '*' refers to nothing above it. Put quotes around the text."
                )
            node = anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            parents.append((event, siblings))
            siblings = []
            if len(parents) > MAX_DEPTH:
                raise GraderError(f"{path}, line {line}: nested past the limit of {MAX_DEPTH}. Flatten it.")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            items = tuple(siblings)
            event, siblings = parents.pop()
            kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
            size = (sum(item.values for item in items), sum(item.characters for item in items))
            node = Node(kind, event.start_mark.line + 1, "", items, False, size[0] + 1, size[1])
            values, characters = values - size[0], characters - size[1]
        else:
            continue
        values, characters = values + node.values, characters + node.characters
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            raise GraderError(
                f"{path}, line {line}: with its aliases written out, the file is past the limit of "
                f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB. Use fewer aliases, or split it."
            )
        if event.anchor:
            anchors[event.anchor] = node
        siblings.append(node)
    return siblings
