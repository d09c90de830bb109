"""The text of an answer that a platform stores as markup, and what of an answer is not in its text."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from grader.tables.sheet import flags

PICTURE, ATTACHMENT = "[image]", "[attachment]"
"""Stand for a picture or recording, and for a file, in an answer."""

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
_BLOCKS = "p,div,br,li,tr,h1,h2,h3,h4,h5,h6,pre,blockquote"


def cannot_be_seen(texts: pa.Array) -> pa.Array:
    """Which answers have a part that the model cannot read: a picture, a file, or a spreadsheet's error."""
    return pc.match_substring_regex(texts, _UNSEEN).fill_null(False)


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
    for link in page.css("a.instructure_file_link,a[href*='/files/'],a[href*='bbcswebdav'],a[data-bbfile]"):
        link.insert_before(f"{ATTACHMENT} ")
    page.strip_tags(["script", "style"])
    text = page.body.text() if page.body else ""
    return re.sub(r"\s+", lambda gap: "\n" if "\n" in gap[0] else " ", text).strip()
