"""An answer without what an editor or a keyboard added to it: tags, entities, curly quotes, bullets, emoji.

The model, the checks, training and the search for repeats all read this text. The output keeps the student's.
"""

import html
import re
import unicodedata

PICTURE, ATTACHMENT = "[image]", "[attachment]"
"""Stand for a picture or recording, and for a file, in an answer."""

MAY_HAVE_MARKUP = r"[^\x00-\x7f]|<[a-zA-Z!/]|&#?\w+;|\*\*|~~|(?:^|\n)[ \t]*[-*][ \t]"
"""`plain_text` returns any other text as it is. The pattern means the same to Arrow and to `re`."""

_BLOCKS = "p,div,br,hr,li,tr,h1,h2,h3,h4,h5,h6,pre,blockquote"
_MEDIA = "img,video,audio,iframe"
_STRUCK = "s,del,strike,[style*='line-through']"
_NAMES = (
    f"{_BLOCKS},{_MEDIA},a,abbr,b,big,body,caption,center,cite,code,col,colgroup,dd,del,dl,dt,em,figcaption,"
    "figure,font,head,html,i,ins,kbd,mark,meta,o:p,ol,q,s,samp,script,section,small,source,span,strike,strong,"
    "style,sub,sup,table,tbody,td,tfoot,th,thead,tt,u,ul,var,wbr"
)
_NEVER_CLOSED = {"br", "hr", "img", "col", "meta", "source", "wbr"}
# An attribute needs a value or a quoted one before it, so that "a<b and c>d" has no tag.
_ATTRIBUTE = r"""\s++[\w:-]++\s*+=\s*+(?:"[^"]*+"(?:\s++[\w-]++(?!\s*=))*+|'[^']*+'|[^\s"'<>]++)"""
TAG = re.compile(rf"<(/?)({_NAMES.replace(',', '|')})(?:{_ATTRIBUTE})*+\s*+/?>", re.IGNORECASE)
ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z]\w{1,30});")
_TAG_OR_BRACKET = re.compile(rf"{TAG.pattern}|<(?!!--)", re.IGNORECASE)
_FROM_AN_EDITOR = re.compile(r"\s*<(?:p|div|span|[ou]l|pre|h\d|table|html|meta)[\s>]", re.IGNORECASE)
_NAMES_TAGS = re.compile(r"\b(?:tags?|html|xml)\b(?![^<>]{0,200}>)", re.IGNORECASE)
_MOST_TAGS = 2000
"""Parsing takes time in the square of the nesting, and no answer that the model can read has more."""

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u00b4\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\u2796", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f", " ")
    | dict.fromkeys("\ufe0f\u20e3", "")  # What makes an emoji of a digit or an arrow
    | {"\u2026": "...", "\u2795": "+"}
)
_RAISED = re.compile("[\u00b2\u00b3\u00b9\u2070\u2074-\u207b\u207f]+")
_LOWERED = re.compile("[\u2080-\u2089]+")
_DOTS = (
    "\u2022\u2023\u2043\u25a0\u25aa\u25ab\u25b6\u25b8\u25ba\u25c6\u25cb\u25cf\u25e6\u27a2\u27a4\uf0a7\uf0b7"
)
_BULLET = re.compile(
    rf"^[ \t]*(?:[{_DOTS}]|[*\u00b7][ \t])[ \t]*(?=\S)|(?<=[a-z.,;:]{{3}} )[{_DOTS}] (?=[A-Za-z]{{2}}|I )",
    re.M,
)
_DASH = re.compile(r"^[ \t]*-[ \t]+(?=(\S.*))", re.MULTILINE)
_WORDS = re.compile(
    r"(?!(?:sin|cos|tan|log|exp|sqrt|inf)\b)[\"'(]?(?:[^\W\d]{3}|[^\W\d]+[ ',]+[^\W\d]{2}|[Nn]o\b)"
)
_BOLD = re.compile(r"(?<![\w*)(])\*\*(?=\w)([^*\n]+)(?<=\S)\*\*(?![\w*(])")
_WITHDRAWN = re.compile(r"~~(?:[^~]|~(?!~))++~~")
_TICKS, _CROSSES = "\u2611\u2705\u2713\u2714\U0001f44d", "\u2612\u2717\u2718\u274c\u274e\U0001f44e\U0001f6ab"
# Not arrows, coloured shapes, or the signs of music, the sexes and arithmetic, which say something.
_EMOJI = re.compile(
    f"(?:(?![{_CROSSES}])[\u231a\u231b\u23f0-\u23f3\u2600-\u2604\u2605\u2606\u260e-\u261d\u2620\u2639-\u263b"
    "\u2665\u2693-\u26a1\u26bd-\u26fd\u2702-\u2714\u2728\u2733\u2734\u2744\u2753-\u2757\u2763\u2764\u2b50"
    "\U0001f1e6-\U0001f1ff\U0001f300-\U0001f4c7\U0001f4ca-\U0001f533\U0001f536-\U0001f6ff\U0001f90c-\U0001faff]"
    "(?:\u200d[\u2640\u2642]?)?)+"
)
_ENDS_IN_A_THING = re.compile(
    f"(?i)\\b(?:an?|the|it'?s|is|was) *(?![{_TICKS}\U0001f600-\U0001f64f\U0001f910-\U0001f97a])"
    "[\u2600-\U0001faff]+[ .!]*$"
)
"""As "It is a" and a dog does. A face or a tick stands for no thing."""
_may_have_markup = re.compile(MAY_HAVE_MARKUP).search


def plain_text(text: str, keep_tags: bool = False) -> str:
    """`keep_tags` is for a question about HTML, where tags and entities are the answer."""
    if not _may_have_markup(text):
        return text
    if "<" in text or "&" in text:
        text = without_html(text, keep_tags)
    if "~~" in text and not keep_tags:
        text = re.sub(r"  +", " ", _WITHDRAWN.sub("", text)).strip()
    if not text.isascii():
        text = _RAISED.sub(lambda raised: "^" + unicodedata.normalize("NFKC", raised[0]), text)
        text = _LOWERED.sub(lambda lowered: unicodedata.normalize("NFKC", lowered[0]), text)
        text = _without_emoji(text.translate(_TYPOGRAPHY))
    text = _BULLET.sub("", _BOLD.sub(r"\1", text))
    # Before a number or a symbol a dash is a minus, unless it starts several lines.
    several = len(_DASH.findall(text)) > 1
    return _DASH.sub(lambda dash: "" if several or _is_prose(dash[1]) else dash[0], text)


def html_text(source: str) -> str:
    """What a browser shows of HTML. What was struck out stands between `~~` and `~~`."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(source)
    for node in page.css(f"{_BLOCKS},{_MEDIA},td,th,sup,sub"):
        if node.tag in _MEDIA.split(","):
            # Canvas draws a formula as a picture, and keeps its source in this attribute.
            node.insert_before(node.attributes.get("data-equation-content") or PICTURE)
        elif node.tag in ("sup", "sub"):
            before, after = _script_marks(
                node.tag, node.text().strip(), node.prev.text() if node.prev else ""
            )
            node.insert_before(before)
            node.insert_after(after)
        else:
            gap = " " if node.tag in ("td", "th") else "\n"
            node.insert_before(gap)
            node.insert_after(gap)
    for link in page.css("a.instructure_file_link,a[href*='/files/'],a[href*='bbcswebdav'],a[data-bbfile]"):
        link.insert_before(f"{ATTACHMENT} ")
    page.strip_tags(["script", "style"])
    for node in reversed(page.css(_STRUCK)):
        struck = node.text().replace("~~", "")
        node.replace_with(f"~~{struck}~~" if struck.strip() else struck)
    text = page.body.text() if page.body else ""
    return re.sub(r"\s+", lambda gap: "\n" if "\n" in gap[0] else " ", text).strip()


def _script_marks(tag: str, inside: str, before: str) -> tuple[str, str]:
    """What a person would type around a raised or lowered part: `x^2`, `e^(x+1)`, `1st`, `H2O`, `101_2`."""
    after_digit = before[-1:].isdigit()
    if tag == "sub":
        return "_" if inside and (after_digit or not inside.isdigit()) else "", ""
    if not inside or (after_digit and inside in ("st", "nd", "rd", "th")):
        return "", ""
    return ("^", "") if re.fullmatch(r"[-+\u2212]?[\w.]*|\d[-+\u2212]", inside) else ("^(", ")")


def without_html(text: str, keep_tags: bool) -> str:
    """An editor's tags and entities as a browser shows them. Nothing else is changed."""
    from_an_editor = _FROM_AN_EDITOR.match(text)
    # An editor escapes the tags that a student types, and so those that are not escaped are its own.
    if keep_tags and not (from_an_editor and ("&lt;" in text or "&amp;" in text)):
        return text
    if not from_an_editor and _NAMES_TAGS.search(text):
        return text
    tags = [(bool(slash), name.lower()) for slash, name in TAG.findall(text)]
    # "List<B>" and "the <em> element" open a tag that nothing closes.
    closed = {name for closing, name in tags if closing}
    real = closed & {name for closing, name in tags if not closing} | _NEVER_CLOSED
    if from_an_editor and closed:
        real |= {"p", "li"}
    if len(tags) > _MOST_TAGS or not any(name in real for _, name in tags):
        return ENTITY.sub(_character, text)
    escaped = _TAG_OR_BRACKET.sub(lambda t: t[0] if (t[2] or "").lower() in real else "&lt;" + t[0][1:], text)
    return html_text(escaped)


def _character(entity: re.Match[str]) -> str:
    """`html.unescape` alone would also read the start of `&notes;` as an entity."""
    character = html.unescape(entity[0])
    return character if len(character) <= 2 else entity[0]


def _without_emoji(text: str) -> str:
    """Emoji stay where they are the answer or finish its sentence, as do ticks that choose among items."""
    rest, count = _EMOJI.subn(" ", text)
    if not count or not any(map(str.isalnum, rest)) or _ENDS_IN_A_THING.search(text[-20:]):
        return text
    short = count + len(rest.split()) <= 10
    ticks_choose = any(cross in text for cross in _CROSSES)

    def kept(emoji: re.Match[str]) -> str:
        inside = short and text[: emoji.start()].strip() and text[emoji.end() :].strip()
        return emoji[0] if emoji[0][0] in _TICKS and (ticks_choose or inside) else " "

    return re.sub(r"(?<! ) +(?=[.,;!?](?:\s|$))|(?<=\S ) +", "", _EMOJI.sub(kept, text)).strip()


def _is_prose(line: str) -> bool:
    return bool(_WORDS.match(line)) or len(re.findall(r"[^\W\d]{3,}", line)) >= 4
