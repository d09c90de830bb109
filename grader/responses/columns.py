"""What the columns of a table of responses are called."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from grader.errors import GraderError
from grader.tables import HEAD_ROWS
from grader.text import fold_case, normalise_header, quote_name


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file that its headers do not explain."""

    question_column: str | None = None
    response_column: str | None = None
    student_column: str | None = None
    human_score_column: str | None = None
    platform_scores: bool = False
    """Take the points that a platform's export holds for a person's grades."""
    sheet: str | None = None
    skip_questions: tuple[str, ...] = ()
    """Ids or headers of an export's questions that are not to be graded."""

    def column(self, role: str) -> str | None:
        return getattr(self, _OPTIONS[role]) if role in _OPTIONS else None


DEFAULTS = ReadOptions()

QUESTION_TEXT = "question_text"
"""The column that a workbook for grading gains. It is not part of the rows that are read back."""

_OPTIONS = {
    "question_id": "question_column",
    "response": "response_column",
    "student_id": "student_column",
    "human_score": "human_score_column",
}

# Each role's names, from the surest group to the least sure.
_NAMES = {
    "question_id": (
        "questionid",
        "qid itemid promptid questionnumber questionno questionnum",
        "question item prompt q questiontext",
    ),
    "response": (
        "response",
        "answer studentanswer studentresponse answertext responsetext answers responses",
        "text essay essaytext youranswer yourresponse",
    ),
    "human_score": ("humanscore", "humangrade"),
    "student_id": ("studentid",),
    "response_id": ("responseid",),
    "attempt": ("attempt", "attemptnumber attemptno"),
}
ROLES = tuple(_NAMES)

STUDENT_NAMES = (
    *("studentid", "studentnumber", "studentno", "userid", "learnerid", "sisid", "idnumber", "orgdefinedid"),
    *("username", "email", "emailaddress", "studentemail", "student", "studentname", "fullname", "name"),
)
"""Columns that can tell students apart, best first."""


QUESTION_TEXT_NAMES = ("questiontext", "question", "prompt")
"""Columns that can hold a question's text beside its id, best first."""

_ABOUT_THE_STUDENT = (
    r"(\w*names?|e-?mail|id|number|college|school|university|department|faculty|section|class|group|major|"
    r"programm?e?|year|age|gender|phone|address|tutor|teacher|instructor|course|date|time\w*|comments?|"
    r"feedback|notes?|remarks?|student|campus)\b"
)
_INSTRUCTION = re.compile(
    r"(why|how|define|explain|describe|list|give|compare|calculate|identify)\b"
    r"|(name|state) (an?|the|one|two|three|four|some|any|\d+)\b"
)
SUMMARY_LABEL = (
    r"(?i)^\W*((class|overall|grand|group) )?(totals?|subtotal|sum|average|avg|mean|median|points possible|"
    r"summe|gesamt|mittelwert|moyenne|promedio)( \w+)?\W*$|^\S+ total$"
)
"""Matches the label of a row that sums up the others."""


def is_instruction(label: str) -> bool:
    """Whether a header tells the student to do something, however short it is: `Define osmosis`."""
    return bool(_INSTRUCTION.match(fold_case(label)))


def is_personal(label: str, *, long_answers: bool = False) -> bool:
    """Whether a form's header asks about the student, and not about the subject."""
    label = fold_case(label.replace("_", " "))
    if len(label.split()) <= 3 and not is_instruction(label):
        return bool(re.search(rf"\b{_ABOUT_THE_STUDENT}", label))
    yours = rf"\byour (?!own |answer |response )(\w+ ){{0,2}}{_ABOUT_THE_STUDENT}"
    asks = rf"{yours}|\b{_ABOUT_THE_STUDENT} (\w+ )?(are you|do you (attend|belong|go to|study))\b"
    return not long_answers and bool(re.search(asks, label))


def flag(role: str) -> str:
    return "--" + _OPTIONS[role].replace("_", "-")


def candidates(header: Sequence[str], role: str, options: ReadOptions) -> list[int]:
    """The columns with the best claim to a role."""
    named = options.column(role)
    normalised = [normalise_header(name) for name in header]
    groups = [[normalise_header(named)]] if named else [names.split() for names in _NAMES[role]]
    found = ([at for at, name in enumerate(normalised) if name in group] for group in groups)
    best = next(filter(None, found), [])
    return [at for at in best if header[at] == (named or role)] or best


def locate(header: Sequence[str], role: str, options: ReadOptions, name: str) -> int | None:
    """The one column that has a role, if any has."""
    found = candidates(header, role, options)
    if len(found) > 1 and role in _OPTIONS:
        both = " and ".join(f"{at + 1} ({quote_name(header[at])})" for at in found[:2])
        raise GraderError(
            f"{name}: columns {both} could both be '{role}'. Rename one, or choose with {flag(role)}."
        )
    if not found and (named := options.column(role)):
        raise GraderError(f"{name} has no column {quote_name(named)} for {flag(role)}. {listing(header)}")
    return found[0] if found else None


def named_like(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """The columns with these normalised names, in the order of the names."""
    normalised = [normalise_header(name) for name in header]
    return [normalised.index(name) for name in names if name in normalised]


def listing(header: Sequence[str]) -> str:
    """The headers, for a message. A file without any has answers in their place, so only labels show."""
    labels = [quote_name(name) for name in header if len(name.split()) <= 2 and len(name) <= 24]
    looks_like_header = any(named_like(header, names.split()) for g in _NAMES.values() for names in g)
    if not (looks_like_header or named_like(header, STUDENT_NAMES)):
        return f"Check that one of its first {HEAD_ROWS} rows has the headers."
    more = len(header) - len(labels[:12])
    return f"Its columns are {', '.join(labels[:12])}{f' and {more} more' if more else ''}."


def free_names(names: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """Names for columns that pass through: each its own, and none that could be taken for a reserved one."""
    clashing = {normalise_header(name) for name in reserved}
    taken: dict[str, None] = {}
    for at, name in enumerate(names, 1):
        base = name.strip() or f"column_{at}"
        base = f"input_{base}" if normalise_header(base) in clashing else base
        taken[base if base not in taken else f"{base}_{at}"] = None
        while len(taken) < at:
            base += "_"
            taken[f"{base}{at}"] = None
    return list(taken)
