"""The text of an answer that a platform stores as markup, and what of an answer is not in its text."""

import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from grader.tables.sheet import flags
from grader.text.markup import ATTACHMENT, PICTURE, html_text

_EXTENSION = r"\.(pdf|docx?|odt|rtf|pages|pptx?|xlsx?|png|jpe?g|gif|heic|webp|tiff?|mp[34]|m4a|wav|mov|zip)"
_UNSEEN = "|".join(
    [
        re.escape(PICTURE),
        re.escape(ATTACHMENT),
        # Moodle ends an essay with its files and their sizes.
        r"Attachments: .+\.\w+ \(\d[^()]*\)\s*$",
        # Forms give a link to each upload, and quizzes its name.
        r"^\s*(https?://\S+[\s,;]*)+$",
        rf"(?i:^\s*([^\s,;]+( [^\s,;]+){{0,7}}{_EXTENSION}[\s,;]*)+$)",
        r"(?i:^\s*(please )?see (the |my )?attach\w+( \w+)?\W*$)",
        # What is left of an answer such as "- it needs light" once a spreadsheet has run it as a formula.
        r"^(#([A-Z/0]{3,8}[?!]|N/A)|Err:5\d\d)$",
    ]
)
_RUBY_ESCAPE = re.compile(r"\\(?:u\{(\w{1,6})\}|x(\w\w)|(.))", re.DOTALL)


def cannot_be_seen(texts: pa.Array) -> pa.Array:
    """Which answers have a part that the model cannot read: a picture, a file, or a spreadsheet's error."""
    return pc.match_substring_regex(texts, _UNSEEN).fill_null(False)


def without_html(cells: pa.Array, pattern: str) -> pa.Array:
    """Cells that match the pattern become plain text. The others stay as they are."""
    return _convert(cells, pattern, html_text) if pattern else cells


def with_line_breaks(cells: pa.Array) -> pa.Array:
    r"""Blackboard writes a line break between tags as `\n`. One inside a paragraph is the student's own."""
    blocks = r"(?:p|div|li|[ou]l|t[rdh]|table|tbody|h\d|pre|blockquote)"
    escaped = r"(?:\\[rn]\s*)+"
    cells = pc.replace_substring_regex(cells, rf"(?i)(</{blocks}>|<br\b[^<>]*>)\s*{escaped}", "\\1\n")
    return pc.replace_substring_regex(cells, rf"(?i){escaped}(<{blocks}\b)", "\n\\1")


def fields_as_text(cells: pa.Array) -> pa.Array:
    """Gradescope writes the fields of an online question as a Ruby hash. Each becomes a line."""
    return _convert(cells, r'(?s)^\s*\{\s*("\d+"\s*(=>|:).*)?\}\s*$', _fields)


def _convert(cells: pa.Array, pattern: str, convert: Callable[[str], str]) -> pa.Array:
    marked = flags(pc.match_substring_regex(cells, pattern))
    if not marked.any():
        return cells
    texts = pa.array([convert(cell) for cell in cells.filter(marked).to_pylist()], pa.string())
    return pc.replace_with_mask(cells, pa.array(marked), texts)


def _fields(ruby: str) -> str:
    def as_json(token: re.Match[str]) -> str:
        return {"=>": ":", "nil": "null"}.get(token[0]) or _RUBY_ESCAPE.sub(_json_escape, token[0])

    def lines(value: Any) -> list[str]:
        if isinstance(value, list):
            return [line for item in value for line in lines(item)]
        # A hash inside the hash describes an uploaded file.
        return [ATTACHMENT] if isinstance(value, dict) else [str(value)] if value else []

    try:
        written = re.sub(r'"(?:[^"\\]|\\.)*+"?|=>|nil', as_json, ruby, flags=re.DOTALL)
        fields = json.loads(written, strict=False, parse_int=str, parse_float=str)
        return "\n".join(lines(list(fields.values()))).encode(errors="replace").decode()
    except (ValueError, RecursionError):
        return ruby


def _json_escape(escape: re.Match[str]) -> str:
    if code := escape[1] or escape[2]:
        return json.dumps(chr(int(code, 16)))[1:-1]
    return {"#": "#", "a": r"\u0007", "e": r"\u001b", "v": r"\u000b"}.get(escape[3], escape[0])
