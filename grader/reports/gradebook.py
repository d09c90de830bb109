"""Each student's total, in the file that a platform's gradebook imports."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from grader.errors import GraderError
from grader.files import file_hash, refuse_overwrite, replacing
from grader.jobs.provenance import questions_of
from grader.outcomes import Status
from grader.questions.bank import Question, QuestionBank
from grader.records import Kind, check_replaceable, write_record
from grader.responses.columns import named_like
from grader.responses.human_scores import parse_scores
from grader.responses.platforms.reshape import OTHER_POINTS, QUESTION_POINTS, SUBMISSION
from grader.responses.reading import read_scored
from grader.tables.formats import check_readable, check_writable, write_tables
from grader.tables.sheet import as_text
from grader.text import number_text, parse_number, quote_name

ATTEMPT_RULES = ("highest", "latest", "first")

Lookup = Callable[..., pa.Array | None]
"""The students' values in the first of some columns, by squashed name, that the scored file has."""


@dataclass(frozen=True)
class Gradebook:
    """What was written. `left_out` gives the reason for each student who has no total yet."""

    output: Path
    totals: dict[str, float]
    left_out: dict[str, str]
    with_platform_points: bool


@dataclass
class _Attempt:
    row: int
    number: float | None
    other_points: float
    points: dict[str, float] = field(default_factory=dict)
    unreviewed: int = 0

    @property
    def total(self) -> float:
        return round(self.other_points + sum(self.points.values()), 4)


def _key(find: Lookup, default: str, **names: str) -> dict[str, pa.Array]:
    """The first key that every student has, because one unknown user can abort a whole import."""
    for name, header in names.items():
        if (column := find(name)) is not None and pc.all(pc.not_equal(column, "")).as_py():
            return {header: column}
    return {default: find("studentid")}


def _canvas(find: Lookup, title: str, totals: pa.Array) -> dict[str, pa.Array]:
    sections = find("section", "sectionnames")
    return {
        "Student": find("name", "student", "studentname", "studentid"),
        "ID": find("studentid"),
        "Section": pa.repeat("", len(totals)) if sections is None else sections,
        title: totals,
    }


def _moodle(find: Lookup, title: str, totals: pa.Array) -> dict[str, pa.Array]:
    names = {"emailaddress": "Email address", "email": "Email address", "username": "Username"}
    return _key(find, "ID number", **names) | {title: totals}


def _brightspace(find: Lookup, title: str, totals: pa.Array) -> dict[str, pa.Array]:
    key = _key(find, "OrgDefinedId", orgdefinedid="OrgDefinedId", username="Username")
    header = title if title.endswith(" Points Grade") else f"{title} Points Grade"
    return key | {header: totals, "End-of-Line Indicator": pa.repeat("#", len(totals))}


def _blackboard(find: Lookup, title: str, totals: pa.Array) -> dict[str, pa.Array]:
    return _key(find, "Username", username="Username") | {title: totals}


def _plain(find: Lookup, title: str, totals: pa.Array) -> dict[str, pa.Array]:
    return {"student_id": find("studentid"), title: totals}


LAYOUTS = {
    "canvas": _canvas,
    "moodle": _moodle,
    "brightspace": _brightspace,
    "blackboard": _blackboard,
    "csv": _plain,
}


def write_gradebook(
    scored: Path | str,
    platform: str,
    output: Path | str,
    *,
    assignment: str | None = None,
    attempts: str = "highest",
    questions: Path | str | None = None,
    model: Path | str | None = None,
) -> Gradebook:
    """Write each student's total. Students with an answer that still needs review are left out."""
    source, target = Path(scored), Path(output)
    for value, allowed in ((platform, tuple(LAYOUTS)), (attempts, ATTEMPT_RULES)):
        if value not in allowed:
            raise GraderError(f"{quote_name(value)} is not one of {', '.join(allowed)}. Choose one of those.")
    check_readable(source)
    check_writable(target)
    refuse_overwrite(target, [source])
    if platform != "csv" and target.suffix.lower() != ".csv":
        raise GraderError(f"{platform.capitalize()} imports CSV, and {target} is not. End the name in .csv.")
    bank = questions_of(source, questions, model)
    table = read_scored(source, bank)
    if "student_id" not in table.column_names:
        raise GraderError(
            f"{source} does not say whose each answer is. Score it again with --student-column."
        )

    chosen: dict[str, _Attempt] = {}
    left_out = {}
    for student, tries in _attempts(table, bank, source).items():
        counted = _counted(
            [attempt for attempt in tries if attempt.points or attempt.unreviewed], attempts, source
        )
        if waiting := sum(attempt.unreviewed for attempt in counted):
            left_out[student] = f"{waiting} to review"
        elif not counted:
            left_out[student] = "nothing handed in"
        else:
            chosen[student] = max(counted, key=lambda attempt: attempt.total)
    students = table.take(pa.array([attempt.row for attempt in chosen.values()], pa.int64()))

    def find(*names: str) -> pa.Array | None:
        places = named_like(students.column_names, names)
        return pc.utf8_trim_whitespace(as_text(students.column(places[0]))) if places else None

    totals = {student: attempt.total for student, attempt in chosen.items()}
    title = assignment or ("total" if platform == "csv" else source.stem.removesuffix(".scored"))
    columns = LAYOUTS[platform](find, title, pa.array(totals.values(), pa.float64()))
    if len(columns) < len(LAYOUTS[platform](find, "", columns[next(iter(columns))])):
        raise GraderError(
            f"{quote_name(title)} is already a column of this gradebook. Give another --assignment."
        )
    with replacing(target) as draft:
        check_replaceable(target, Kind.GRADEBOOK)
        # An importer may take a byte-order mark for part of the first header.
        write_tables([pa.table(columns)], draft, mark=platform == "csv")
        write_record(target, draft, gradebook=platform, scored_sha256=file_hash(source), left_out=left_out)
    return Gradebook(target, totals, left_out, OTHER_POINTS in table.column_names)


def _attempts(table: pa.Table, bank: QuestionBank, source: Path) -> dict[str, list[_Attempt]]:
    def texts(name: str) -> list[str]:
        found = name in table.column_names
        return pc.utf8_trim_whitespace(as_text(table[name])).to_pylist() if found else [""] * table.num_rows

    def numbers(name: str) -> list[float]:
        return parse_scores(pa.array(texts(name), pa.string()), lambda _: str(source), name).tolist()

    students: dict[str, dict[tuple[str, str], _Attempt]] = defaultdict(dict)
    who = zip(texts("student_id"), texts("attempt"), texts(SUBMISSION), numbers(OTHER_POINTS), strict=True)
    what = zip(texts("question_id"), texts("status"), numbers("score"), numbers(QUESTION_POINTS), strict=True)
    for row, ((student, number, submission, other), (question_id, status, score, maximum)) in enumerate(
        zip(who, what, strict=True)
    ):
        if not student:
            raise GraderError(f"{source}: answer {row + 1} has no student_id. Fill it in, or delete the row.")
        blank = _Attempt(row, parse_number(number), other if other == other else 0)
        attempt = students[student].setdefault((number, submission), blank)
        if status == Status.NOT_ASKED:
            continue
        if status not in (Status.AUTO, Status.HUMAN, Status.BLANK) or score != score:
            attempt.unreviewed += 1
            continue
        if question_id not in bank:
            raise GraderError(
                f"{source} has grades for question {quote_name(question_id)}, whose scale is unknown. "
                "Give a question file that has it with --questions."
            )
        points = _points(bank[question_id], score, maximum, source)
        if attempt.points.setdefault(question_id, points) != points:
            raise GraderError(
                f"{source}: student {quote_name(student)} has two scores for question "
                f"{quote_name(question_id)}. Tell them apart with an 'attempt' column or a better "
                "--student-column, or delete one."
            )
    return {student: list(attempts.values()) for student, attempts in students.items()}


def _points(question: Question, score: float, maximum: float, source: Path) -> float:
    """`maximum` is the export's, and NaN where it has none."""
    top = question.scores[-1]
    if question.points is not None and abs(question.points - maximum) > 0.005:
        raise GraderError(
            f"{source}: question {quote_name(question.id)} is worth {number_text(maximum)} in the "
            f"export, but has 'points: {number_text(question.points)}' in the question file. Change or "
            "remove 'points'."
        )
    worth = question.points if question.points is not None else maximum
    return score * worth / top if worth == worth and top else score


def _counted(attempts: list[_Attempt], rule: str, source: Path) -> list[_Attempt]:
    """The attempts that can decide the total."""
    if rule == "highest" or len(attempts) < 2:
        return attempts
    numbers = [attempt.number for attempt in attempts if attempt.number is not None]
    if len(set(numbers)) < len(attempts):
        raise GraderError(
            f"{source} does not number its attempts, so none is the {rule}. Use --attempts highest."
        )
    return [attempts[numbers.index(max(numbers) if rule == "latest" else min(numbers))]]
