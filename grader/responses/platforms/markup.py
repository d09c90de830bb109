"""The text of an answer that a platform stores as HTML."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from grader.tables.sheet import flags

PICTURE = "[image]"
"""Stands for a picture or recording in an answer. The model cannot see it, so the row goes to review."""

_BLOCKS = "p,div,br,li,tr,h1,h2,h3,h4,h5,h6,pre,blockquote"


def without_html(cells: pa.Array, pattern: str) -> pa.Array:
    """Cells that match the pattern become plain text. The others stay as they are."""
    marked = flags(pc.match_substring_regex(cells, pattern)) if pattern else None
    if marked is None or not marked.any():
        return cells
    texts = pa.array([_text(cell) for cell in cells.filter(marked).to_pylist()], pa.string())
    return pc.replace_with_mask(cells, pa.array(marked), texts)


def _text(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    for node in page.css(f"{_BLOCKS},td,th,sup,img,video,audio,iframe"):
        if node.tag in ("img", "video", "audio", "iframe"):
            # Canvas draws a formula as a picture, and keeps its source in this attribute.
            node.insert_before(node.attributes.get("data-equation-content") or PICTURE)
        elif node.tag == "sup":
            node.insert_before("^")
        else:
            gap = " " if node.tag in ("td", "th") else "\n"
            node.insert_before(gap)
            node.insert_after(gap)
    page.strip_tags(["script", "style"])
    text = page.body.text() if page.body else ""
    return re.sub(r"\s+", lambda gap: "\n" if "\n" in gap[0] else " ", text).strip()
