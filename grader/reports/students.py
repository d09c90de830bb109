"""Which rows of a scored table are one student's, and when an id cannot be trusted to say so."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from grader.responses.columns import named_like
from grader.tables.sheet import as_text
from grader.text import fold_case, quote_name

NAME_COLUMNS = ("name", "student", "studentname", "fullname")
EMAIL_COLUMNS = ("emailaddress", "email", "studentemail")
NO_ID = "(no id)"
TWO_STUDENTS = "so it may be two students"

_ID_COLUMNS = (*EMAIL_COLUMNS, "username", "idnumber", "orgdefinedid", "sisid", "studentnumber", "userid")
_PLACEHOLDER = re.compile(r"|-+|\?+|anonymous|unknown|n/a|nan|null|none|#[a-z/]+0?[!?]?")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


def column_texts(table: pa.Table, name: str) -> list[str]:
    """A column's trimmed cells, all empty where the table has no such column."""
    if name not in table.column_names:
        return [""] * len(table)
    return pc.utf8_trim_whitespace(as_text(table[name])).to_pylist()


def find_column(table: pa.Table, *names: str) -> list[str] | None:
    """The cells of the first column that the table has among `names`, which are normalised headers."""
    found = named_like(table.column_names, names)
    return column_texts(table, table.column_names[found[0]]) if found else None


def full_names(table: pa.Table) -> list[str] | None:
    first, last = find_column(table, "firstname"), find_column(table, "lastname", "surname")
    if first is None or last is None:
        return find_column(table, *NAME_COLUMNS)
    return [" ".join(filter(None, parts)) for parts in zip(first, last, strict=True)]


def student_key(student: str) -> str:
    """Platforms ignore an id's letter case. Leading zeros count: `007` and `7` are two students."""
    return fold_case(unicodedata.normalize("NFC", student))


class Students:
    """The rows of each student, under one spelling of their id: the lower-case one, if it occurs."""

    def __init__(self, table: pa.Table, *, zeros_lost: bool) -> None:
        """`zeros_lost` says that a spreadsheet may have dropped the ids' leading zeros."""
        self._ids = column_texts(table, "student_id")
        by_spelling = defaultdict(list)
        for row, student in enumerate(self._ids):
            by_spelling[student].append(row)
        spellings = defaultdict(list)
        for student in by_spelling:
            key = student_key(student)
            spellings["" if _PLACEHOLDER.fullmatch(key) else key].append(student)
        self.rows = {
            (max(same) if key else NO_ID): [row for student in same for row in by_spelling[student]]
            for key, same in spellings.items()
        }
        self._zeros_lost = zeros_lost and not any(re.fullmatch(r"0\d+", student) for student in by_spelling)
        self._names = full_names(table)
        headers = (table.column_names[at] for at in named_like(table.column_names, _ID_COLUMNS))
        self._other_ids = {header: column_texts(table, header) for header in headers}

    def doubt(self, student: str) -> str | None:
        """Why this id may not be one student's, or may not be the one that the platform knows."""
        rows = self.rows[student]
        if student == NO_ID:
            return "answers with no student id"
        if _ROUNDED.fullmatch(student):
            return "a spreadsheet has rounded the id"
        if self._zeros_lost and student.isdigit():
            return "the id may have lost its leading zeros, and the input is not there to tell"
        for header, cells in self._other_ids.items():
            if _variants(cells, rows):
                return f"its rows differ in {quote_name(header)}, {TWO_STUDENTS}"
        # One person may type "Ann" and then "Ann Lee". Neither "Ann Lee" nor "Bo Lee" is part of the other.
        words = [set(re.findall(r"\w+", name)) for name in _variants(self._names or [], rows)]
        if any(not (a <= b or b <= a) for a, b in combinations(words, 2)):
            return f"its rows have different names, {TWO_STUDENTS}"
        return None

    def is_name(self, student: str) -> bool:
        """Whether the id is only a name, which two students can share."""
        if re.search(r"[\d@]", student):
            return False
        return " " in student or student_key(student) in _distinct(self._names or [], self.rows[student])


def _variants(cells: Sequence[str], rows: Sequence[int]) -> set[str]:
    """The distinct values in these rows, if there is more than one."""
    if not cells or len({cells[row] for row in rows}) == 1:  # Nearly always, and quick to see.
        return set()
    return found if len(found := _distinct(cells, rows)) > 1 else set()


def _distinct(cells: Sequence[str], rows: Sequence[int]) -> set[str]:
    keys = map(student_key, {cells[row] for row in rows} if cells else ())
    return {key for key in keys if not _PLACEHOLDER.fullmatch(key)}
