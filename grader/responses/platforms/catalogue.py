"""What each platform's export looks like. `reshape` reads them all from these descriptions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from grader.responses.columns import STUDENT_NAMES, named_like
from grader.responses.platforms.markup import fields_as_text, with_line_breaks
from grader.text import fold_case, normalise_header, parse_number

Slot = dict[str, int | str]
"""Where one question's cells are: for each role, a column's position or a text that holds for all rows.

The roles are `response`, `key` (the platform's id), `text`, `kind`, `earned`, `manual` (points that replace
`earned`), `possible`, `graded` (whether the points are final), `right` (the answer key) and `typed` (what
was typed into a blank). Any other role only marks a column as the question's own.
"""

Slots = Callable[[Sequence[str]], list[Slot]]


@dataclass(frozen=True)
class Platform:
    name: str
    marks: tuple[str, ...]
    """Patterns that each match one of the normalised headers."""
    slots: Slots
    student: tuple[str | int, ...] = STUDENT_NAMES
    """Columns that identify a student, by normalised name or position. A row's first filled one counts."""
    attempt: Callable[[Sequence[str]], list[int]] = lambda header: named_like(header, ["attempt"])
    form: bool = False
    """Whether a slot may be anything that a form asks, such as a name."""
    stable_ids: bool = False
    """Whether a key names a question, and not just a place in the quiz."""
    written: tuple[str, ...] = ()
    """The kinds of question that take a written answer."""
    fill_in: tuple[str, ...] = ()
    """The kinds that take a typed word or two, which the platform grades by comparing texts."""
    choices: tuple[str, ...] = ()
    """The kinds that take no text."""
    lists_choices: bool = False
    """Whether a multiple-choice question's text ends in its choices, in each student's own order."""
    decode: Callable[[pa.Array], pa.Array] = lambda cells: cells
    """Undoes the way in which the platform writes a text, before any HTML is taken out."""
    html: str = ""
    """A pattern that finds the cells written in HTML."""
    blank: str = ""
    """What stands in a cell for no answer."""
    absent: tuple[str, ...] = ()
    """Values of a `Status` column which say that the student has not handed in."""
    guarded: bool = False
    """Whether cells that look like formulas have a leading apostrophe."""
    label_rows: bool = False
    """Whether the questions' texts are in a row below the header."""


def _numbered(**patterns: str) -> Slots:
    """Each question has a column per role, with the question's label in place of `#` in its header.

    A label is whatever the teacher chose, such as `2a`, and two questions may have the same.
    """
    compiled = {
        role: re.compile(pattern.replace(" ", " ?").replace(" ?#", r"(?![a-z]| id$)(.*?)"))
        for role, pattern in patterns.items()
    }

    def slots(header: Sequence[str]) -> list[Slot]:
        found: list[Slot] = []
        latest: dict[str, Slot] = {}
        for at, name in enumerate(header):
            for role, pattern in compiled.items():
                if match := pattern.fullmatch(fold_case(name.replace("_", " "))):
                    label = match[1].strip()
                    if label not in latest or role in latest[label]:
                        latest[label] = {"key": label}
                        found.append(latest[label])
                    latest[label][role] = at
                    break
        answered = [slot for slot in found if "response" in slot]
        return [slot if slot["key"] else slot | {"key": slot.get("label", "")} for slot in answered]

    return slots


def columns_of(slots: Sequence[Slot]) -> set[int]:
    return {place for slot in slots for place in slot.values() if isinstance(place, int)}


def plain_column(header: Sequence[str], at: int) -> Slot:
    """A column of answers that has only its header to say what was asked."""
    name = header[at].strip() or f"column {at + 1}"
    return {"response": at, "key": name, "text": name}


def _columns(facts: str = "", **companions: str) -> Slots:
    """Every column but the `facts` may be a question, with companions whose headers hold its own."""

    def slots(header: Sequence[str]) -> list[Slot]:
        found: dict[int, Slot] = {}
        latest: dict[str, int] = {}
        patterns = {role: re.compile(pattern) for role, pattern in companions.items()}
        for at, name in enumerate(header):
            for role, pattern in patterns.items():
                match = pattern.fullmatch(fold_case(name))
                if match and (owner := match[match.lastindex or 0].strip()) in latest:
                    found[latest[owner]][role] = at
                    break
            else:
                if not name.strip() or not re.fullmatch(facts, normalise_header(name) or name):
                    found[at] = plain_column(header, at)
                    latest[fold_case(name)] = at
        return list(found.values())

    return slots


def _canvas_classic(header: Sequence[str]) -> list[Slot]:
    """Goes by shape, because Canvas translates the other headers."""
    pairs = (
        (at, re.fullmatch(r"(\d+): ?(.*)", name.strip(), re.DOTALL), header[at + 1])
        for at, name in enumerate(header[:-1])
    )
    slots: list[Slot] = [
        {"response": at, "key": match[1], "text": match[2], "earned": at + 1, "possible": points}
        for at, match, points in pairs
        if match
    ]
    return slots if any(parse_number(str(slot["possible"])) is not None for slot in slots) else []


def _canvas_classic_attempt(header: Sequence[str]) -> list[int]:
    return named_like(header, ["attempt", "intento", "versuch", "tentative", "tentativa", "poging"])


def _canvas_new(header: Sequence[str]) -> list[Slot]:
    return [
        {
            "key": at,
            "kind": at + 1,
            "response": at + 2,
            "text": header[at + 2],
            "earned": at + 3,
            "graded": at + 4,
        }
        for at, name in enumerate(header[:-4])
        if normalise_header(name).startswith("itemid")
        and normalise_header(header[at + 1]).startswith("itemtype")
    ]


def _brightspace(header: Sequence[str]) -> list[Slot]:
    roles = {"response": "answer", "key": "q", "kind": "qtype", "text": "qtext", "title": "qtitle"}
    roles |= {"earned": "score", "possible": "outof", "typed": "answermatch"}
    return [{role: at for role, name in roles.items() for at in named_like(header, [name])}]


_TAGS = r"(?i)</(p|div|span|li|b|i|u|em|strong|su[bp]|a|td|h\d|pre|code)>|<(p|br|img)\b[^<>]*>|&(\w+|#\w+);"
_FORM_SCORES = {"earned": r"(.*)\[score\]|points - (.*)|(.*?)[ _](?:human[ _])?(?:score|points)"}
_FORM = _FORM_SCORES | {"comment": r"(.*)\[feedback\]|feedback - (.*)"}

_MOODLE = Platform(
    "Moodle",
    ("lastname|surname|firstname.*", r"response\d.*"),
    _numbered(response="response #", text="question #", right="right answer #"),
    student=("emailaddress", "username", "idnumber"),
    lists_choices=True,
    blank="-",
    absent=("-", "in progress", "never submitted", "overdue", "not started", "not yet started"),
    guarded=True,
)

PLATFORMS = (
    Platform(
        "Canvas New Quizzes",
        ("itemid", "itemtype"),
        _canvas_new,
        student=("id",),
        stable_ids=True,
        written=("essay",),
        fill_in=("rich-fill-blank", "fill-blank"),
        choices=(
            "choice",
            "true-false",
            "multi-answer",
            "matching",
            "ordering",
            "categorization",
            "hot-spot",
        ),
        html=_TAGS,
    ),
    Platform(
        "Canvas Classic Quizzes",
        (),
        _canvas_classic,
        student=("id", 1),
        attempt=_canvas_classic_attempt,
        stable_ids=True,
    ),
    _MOODLE,
    # Where no label starts with a digit, it takes more headers to tell Moodle from any other sheet.
    replace(_MOODLE, marks=(_MOODLE.marks[0], "status|state", r"grade\d+", "response.+")),
    Platform(
        "Blackboard",
        ("username", r"questionid\d*", r"possiblepoints\d*"),
        _numbered(
            response="answer #",
            label="question id #",
            text="question #",
            possible="possible points #",
            earned="auto score #",
            manual="manual score #",
        ),
        student=("username",),
        decode=with_line_breaks,
        html=_TAGS,
        blank="<Unanswered>",
    ),
    Platform(
        "Gradescope",
        ("submissionid", r"question\d.*response"),
        _numbered(
            response="question # response",
            earned="question # score",
            possible="question # weight",
            graded=r"question # graded\??",
            time="question # submitted at",
        ),
        student=("studentid", "sid", "email"),
        decode=fields_as_text,
        absent=("missing",),
    ),
    Platform(
        "Brightspace",
        ("q", "qtype", "qtext", "answer"),
        _brightspace,
        student=("orgdefinedid", "username"),
        written=("la", "wr"),
        fill_in=("fib", "sa", "msa"),
        choices=("mc", "t/f", "tf", "m-s", "ms", "mat", "ord"),
        html=r"(?is)^\s*<(p|div|ul|ol)\b.*</\w+>\s*$",
    ),
    Platform(
        "Qualtrics",
        ("startdate", "enddate", "responseid"),
        _columns(
            "(start|end|recorded)date|status|ipaddress|progress|durationinseconds|finished|responseid|"
            "recipient.*|externalreference|location.*|distributionchannel|userlanguage"
        ),
        student=("externalreference", "recipientemail", *STUDENT_NAMES, "responseid"),
        form=True,
        label_rows=True,
    ),
    Platform(
        "Microsoft Forms",
        ("starttime", "completiontime"),
        _columns(
            "id|(start|completion|lastmodified|gradeposted)time|email|name|totalpoints|quizfeedback", **_FORM
        ),
        form=True,
    ),
    Platform(
        "Google Forms",
        ("timestamp",),
        _columns("timestamp|emailaddress|username|(total)?score", **_FORM),
        form=True,
    ),
)

ANY_SHEET = Platform(
    "a sheet with a column per question", (), _columns(**_FORM), student=(*STUDENT_NAMES, "id"), form=True
)


def recognise(header: Sequence[str]) -> Platform | None:
    normalised = [normalise_header(name) for name in header]
    for platform in PLATFORMS:
        marked = all(any(re.fullmatch(mark, name) for name in normalised) for mark in platform.marks)
        if marked and platform.slots(header):
            return platform
    return None
