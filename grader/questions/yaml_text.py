"""YAML with every scalar as the text that was typed, so that `1.10` is no number and `No` no boolean."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from grader.errors import GraderError
from grader.text import quote_name

MAX_DEPTH = 20
MAX_EXPANDED = 256 << 20
"""The limit on a file's size with its aliases written out, where each value also counts for 128 bytes."""

_NULLS = frozenset(["", "~", "null", "Null", "NULL"])


class LineError(Exception):
    """A fault at a node of the file, or at an event of its parser."""

    def __init__(self, at: Any, message: str) -> None:
        super().__init__(f"line {at.start_mark.line + 1}: {message}")


class _BoundedLoader(Composer, yaml.CBaseLoader):
    """The base loader with limits. It uses the composer written in Python, as the C one has no hooks."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)
        self._depth = self._size = 0
        self._anchor_sizes: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        before = self._size
        is_alias = isinstance(event, yaml.AliasEvent)
        self._size += (
            self._anchor_sizes.get(event.anchor, 0) if is_alias else 128 + len(getattr(event, "value", ""))
        )
        if self._size > MAX_EXPANDED:
            raise LineError(
                event,
                f"with its aliases written out, the file is past the limit of {MAX_EXPANDED >> 20} MB. "
                "Use fewer aliases, or split it.",
            )
        if self._depth > MAX_DEPTH:
            raise LineError(event, f"nested past the limit of {MAX_DEPTH}. Flatten it.")
        if not is_alias:
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be defined again, and PyYAML does not.
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor and not is_alias:
            self._anchor_sizes[event.anchor] = self._size - before
        return node


def compose(text: str, path: Path) -> yaml.Node:
    """The one document in a file's text."""
    try:
        documents = [node for node in yaml.compose_all(text, _BoundedLoader) if not _is_null(node)]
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
        raise LineError(documents[1], "a second document starts. Remove the '---'.")
    return documents[0] if documents else compose("''", path)


def to_builtins(node: yaml.Node) -> Any:
    """Texts, lists, and dicts with lower-case keys. What is null or left empty is left out."""
    if isinstance(node, yaml.MappingNode):
        return {key: to_builtins(value) for key, value in _entries(node).items() if _is_given(key, value)}
    return list(map(to_builtins, items(node))) if isinstance(node, yaml.SequenceNode) else node.value


def descend(node: yaml.Node, steps: Sequence[str | int]) -> yaml.Node:
    """The node behind a place in what `to_builtins` gave, or the nearest one above it."""
    for step in steps:
        node = items(node)[step] if isinstance(step, int) else _entries(node).get(step, node)
    return node


def items(node: yaml.Node) -> list[yaml.Node]:
    """A list's nodes, without the empty ones."""
    return [item for item in node.value if not _is_null(item)]


def _entries(node: yaml.Node) -> dict[str, yaml.Node]:
    """A mapping's values by key, with those that `<<` takes in."""
    own: dict[str, yaml.Node] = {}
    for key, value in node.value:
        name = key.value.strip().casefold() if isinstance(key, yaml.ScalarNode) else ""
        if name in own:
            raise LineError(
                key, f"{quote_name(name)} comes twice. Remove one, or start a new item with '- '."
            )
        own[name] = value
    if shared := own.pop("<<", None):
        for base in shared.value if isinstance(shared, yaml.SequenceNode) else [shared]:
            if not isinstance(base, yaml.MappingNode):
                raise LineError(base, "'<<' can only take in keys and values. Check what its alias names.")
            own = _entries(base) | own
    return own


def _is_given(key: str, value: yaml.Node) -> bool:
    # `null` is a right answer in a course on programming, so under these keys it is a text.
    return not _is_null(value) or (key in ("question", "text") and bool(value.value))


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS
