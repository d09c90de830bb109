"""The file that a platform's gradebook imports, and the sheet of feedback for a mail merge."""

import html
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from grader.errors import GraderError
from grader.files import file_hash, replacing
from grader.jobs.current import read_current
from grader.outcomes import WHY, Reason
from grader.records import Kind, check_replaceable, write_record
from grader.reports.feedback import feedback_text, mail_merge_table
from grader.reports.students import EMAIL_COLUMNS, TWO_STUDENTS, find_column, full_names, student_key
from grader.reports.totals import ATTEMPT_RULES, NO_ROW, TO_REVIEW, Totals, compute_totals
from grader.responses.platforms.reshape import OTHER_POINTS
from grader.tables.formats import check_readable, check_writable, write_tables
from grader.text import collapse_spaces, quote_name, some

_LISTED_REASONS, _LISTED_STUDENTS = 8, 5
_REMEDIES = {
    TO_REVIEW: "Run 'grader review', or fill in human_score where status is review.",
    WHY[Reason.ALTERED]: "Run 'grader score' again, which restores such rows and keeps your grades.",
    NO_ROW: "If a missing row means that the student gave no answer, add --missing-as-zero.",
    TWO_STUDENTS: "Give each student an id of their own in the input (see --student-column), and score it.",
}
"""What to do about a reason that holds these words."""


class NoTotalsError(GraderError):
    """Every student would be `left_out`, each for the reason given."""

    def __init__(self, message: str, left_out: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.left_out = left_out or {}


@dataclass(frozen=True)
class Layout:
    """How a platform's import names a student."""

    id_header: str
    """The header for `student_id`, where the scored file has none of the `keys`."""
    keys: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each header that the import knows, best first, with its normalised names in a scored file."""


_USERNAME = ("Username", ("username",))
LAYOUTS = {
    "canvas": Layout("ID"),
    "moodle": Layout("ID number", (("Email address", EMAIL_COLUMNS), _USERNAME)),
    "brightspace": Layout("OrgDefinedId", (("OrgDefinedId", ("orgdefinedid",)), _USERNAME)),
    "blackboard": Layout("Username", (_USERNAME,)),
    "csv": Layout("student_id"),
}


@dataclass(frozen=True)
class Gradebook:
    """What was written. `left_out` gives the reason for each student who has no total yet."""

    output: Path
    totals: dict[str, float]
    left_out: dict[str, str]
    with_platform_points: bool
    feedback: Path | None
    """The file that holds the comments, if they were asked for."""
    notes: list[str]
    """Edits in the scored file or a sample that could not be used."""


def write_gradebook(
    scored: Path | str,
    platform: str,
    output: Path | str,
    *,
    assignment: str | None = None,
    attempts: str = "highest",
    feedback: bool = False,
    missing_as_zero: bool = False,
    questions: Path | str | None = None,
    model: Path | str | None = None,
    grades: Path | str | None = None,
) -> Gradebook:
    """Write each student's total. A student whose total is not whole, or may not be theirs, is left out.

    `feedback` adds the points and comments for each question: in a column for Moodle, and else in a
    mail-merge sheet called `<output>.feedback.<ext>`. `missing_as_zero` gives no points for a question for
    which a student has no row, where by default that student is left out.
    """
    source, target = Path(scored), Path(output)
    _check_choice(platform, tuple(LAYOUTS))
    if platform != "csv" and target.suffix.lower() != ".csv":
        raise GraderError(f"{platform.capitalize()} imports CSV, and {target} is not. End the name in .csv.")
    totals = _read_totals(source, target, attempts, missing_as_zero, questions, model, grades)
    id_header, totals, ids = _identify(totals, LAYOUTS[platform])
    title = assignment or ("total" if platform == "csv" else source.stem.removesuffix(".scored"))
    tables = {target: _upload(totals, platform, (id_header, ids), title, feedback)}
    comments = target if feedback else None
    if feedback and platform != "moodle":
        comments = target.with_suffix(f".feedback{target.suffix}")
        tables[comments] = mail_merge_table(totals)
    return _write(tables, totals, source, platform, comments)


def write_feedback(
    scored: Path | str,
    output: Path | str,
    *,
    attempts: str = "highest",
    missing_as_zero: bool = False,
    questions: Path | str | None = None,
    model: Path | str | None = None,
    grades: Path | str | None = None,
) -> Gradebook:
    """Write the mail-merge sheet alone: each student's total, and points and comments for each question."""
    source, target = Path(scored), Path(output)
    totals = _read_totals(source, target, attempts, missing_as_zero, questions, model, grades)
    return _write({target: mail_merge_table(totals)}, totals, source, "csv", target)


def describe_left_out(left_out: Mapping[str, str]) -> list[str]:
    """A few lines that name some students for each reason, and say what to do."""
    by_reason = defaultdict(list)
    for student, reason in left_out.items():
        by_reason[f"answers {TO_REVIEW}" if reason.endswith(TO_REVIEW) else reason].append(student)
    lines = []
    for reason, students in sorted(by_reason.items(), key=lambda pair: -len(pair[1]))[:_LISTED_REASONS]:
        lines.append(f"  {reason}: {some([collapse_spaces(one)[:60] for one in students], _LISTED_STUDENTS)}")
    if len(by_reason) > _LISTED_REASONS:
        lines.append(f"  and for {len(by_reason) - _LISTED_REASONS:,} other reasons")
    return lines + [remedy for words, remedy in _REMEDIES.items() if any(words in one for one in by_reason)]


def _check_choice(value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise GraderError(f"{quote_name(value)} is not one of {', '.join(allowed)}. Choose one of those.")


def _read_totals(
    source: Path,
    target: Path,
    attempts: str,
    missing_as_zero: bool,
    questions: Path | str | None,
    model: Path | str | None,
    grades: Path | str | None,
) -> Totals:
    _check_choice(attempts, ATTEMPT_RULES)
    check_readable(source)
    check_writable(target)
    check_replaceable(target, Kind.GRADEBOOK, [source])
    current = read_current(source, questions=questions, model=model, grades=grades)
    return compute_totals(current, source, attempts, missing_as_zero)


def _identify(totals: Totals, layout: Layout) -> tuple[str, Totals, list[str]]:
    """The header that names students, the totals of those whom it tells apart, and their values under it."""
    students = list(totals.counted)
    columns = [(key, cells) for key, names in layout.keys if (cells := find_column(totals.people, *names))]
    complete = [(key, cells) for key, cells in columns if all(cells)]
    # Where `student_id` comes from a column with gaps, it holds something else, such as a name, in the gaps.
    sources = [
        (key, cells)
        for key, cells in columns
        if any(student_key(cell) == student_key(own) for cell, own in zip(cells, students, strict=True))
    ]
    header, ids = next(iter(complete + sources), (layout.id_header, students))

    # One unknown user can abort a whole import, and of two rows for one user the second would win.
    counts = Counter(map(student_key, ids))
    counted, left_out, kept = {}, dict(totals.left_out), []
    for student, value in zip(students, ids, strict=True):
        if not value:
            left_out[student] = f"no {quote_name(header)}, by which the platform knows a student"
        elif counts[student_key(value)] > 1:
            left_out[student] = f"another student has the same {quote_name(header)}"
        else:
            counted[student] = totals.counted[student]
            kept.append(value)
    return header, replace(totals, counted=counted, left_out=left_out), kept


def _upload(
    totals: Totals, platform: str, ids: tuple[str, list[str]], title: str, feedback: bool
) -> pa.Table:
    attempts = totals.counted.values()
    before, after = [ids], []
    if platform == "canvas":
        sections = find_column(totals.people, "section", "sectionnames") or [""] * len(attempts)
        before = [("Student", full_names(totals.people) or ids[1]), ids, ("Section", sections)]
    elif platform == "brightspace":
        title = title.removesuffix(" Points Grade") + " Points Grade"
        after = [("End-of-Line Indicator", ["#"] * len(attempts))]
    elif platform == "moodle" and feedback:
        # Moodle shows imported feedback as HTML, in which `a<b` would open a tag.
        after = [("Feedback", [html.escape(feedback_text(attempt), quote=False) for attempt in attempts])]
    if title in dict(before + after):
        raise GraderError(
            f"{quote_name(title)} is already a column of this gradebook. Give another --assignment."
        )
    points = pa.array([attempt.total for attempt in attempts], pa.float64())
    return pa.table(dict(before) | {title: points} | dict(after))


def _write(
    tables: dict[Path, pa.Table], totals: Totals, source: Path, platform: str, comments: Path | None
) -> Gradebook:
    """Write all of the files or none. The first is the main output."""
    output = next(iter(tables))
    if not totals.counted:
        lines = [f"No student of {source} has a whole total, so {output} was not written."]
        raise NoTotalsError("\n".join(lines + describe_left_out(totals.left_out)), totals.left_out)
    with ExitStack() as stack:
        drafts = {path: stack.enter_context(replacing(path)) for path in tables}
        for path, table in tables.items():
            check_replaceable(path, Kind.GRADEBOOK, [source])
            # An importer may take a byte-order mark for part of the first header, while Excel needs one.
            write_tables([table], drafts[path], mark=platform == "csv" or path != output)
        facts = {"gradebook": platform, "scored_sha256": file_hash(source), "left_out": totals.left_out}
        for path, draft in drafts.items():
            write_record(path, draft, **facts)
    points = {student: attempt.total for student, attempt in totals.counted.items()}
    with_platform_points = OTHER_POINTS in totals.table.column_names
    return Gradebook(output, points, totals.left_out, with_platform_points, comments, totals.notes)
