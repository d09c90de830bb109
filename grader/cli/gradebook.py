"""`grader gradebook`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from grader.cli import options
from grader.cli.console import count, say
from grader.cli.report import ScoredModel, ScoredQuestions


class Platform(StrEnum):
    CANVAS = "canvas"
    MOODLE = "moodle"
    BRIGHTSPACE = "brightspace"
    BLACKBOARD = "blackboard"
    CSV = "csv"


class Attempts(StrEnum):
    HIGHEST = "highest"
    LATEST = "latest"
    FIRST = "first"


def gradebook(
    scored: Annotated[Path, Argument(help="A file that 'grader score' wrote, with your grades in it.")],
    platform: Annotated[Platform, Option("--for", case_sensitive=False, help="Where it will be uploaded.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The file to upload.")],
    assignment: Annotated[
        str | None,
        Option(metavar="HEADER", help="The grade column's header, as the platform's gradebook has it."),
    ] = None,
    attempts: Annotated[Attempts, Option(help="Which of a student's attempts counts.")] = Attempts.HIGHEST,
    feedback: Annotated[
        bool, Option("--feedback", help="Also give each student's points and comments for each question.")
    ] = False,
    missing_as_zero: Annotated[
        bool, Option("--missing-as-zero", help="A question with no row for a student earns nothing.")
    ] = False,
    questions: ScoredQuestions = None,
    model: ScoredModel = None,
    grades: options.Grades = None,
) -> None:
    """Write each student's total in the file that a learning platform imports."""
    from grader.records import record_path
    from grader.reports.gradebook import describe_left_out, write_gradebook

    book = write_gradebook(
        scored,
        platform.value,
        output,
        assignment=assignment,
        attempts=attempts.value,
        feedback=feedback,
        missing_as_zero=missing_as_zero,
        questions=questions,
        model=model,
        grades=grades,
    )
    for note in book.notes:
        say(note)
    say(f"Wrote {book.output} with the totals of {count(len(book.totals), 'student')} ({attempts} attempt).")
    if book.with_platform_points:
        say("The totals include the platform's own points for the questions that were not graded here.")
    else:
        say("The totals cover the questions in the scored file, and no others.")
    if not assignment and platform != Platform.CSV:
        say("To fill a column that your gradebook already has, give its header with --assignment.")
    if book.feedback == book.output:
        say("Each student's points and comments are in its column 'Feedback'. Map that as you import.")
    elif book.feedback:
        say(f"Wrote {book.feedback} with each student's points and comments, for a mail merge.")
    if book.left_out:
        say(f"Left out {count(len(book.left_out), 'student')}, all listed in {record_path(book.output)}:")
        say("\n".join(describe_left_out(book.left_out)))
