"""The files that a teacher takes away from a review."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from grader.files import reading
from grader.reports.class_report import write_report
from grader.reports.gradebook import Gradebook, write_feedback, write_gradebook
from grader.review.job import Review
from grader.tables.formats import table_name


@dataclass(frozen=True)
class Order:
    """The options are those of `write_gradebook`."""

    kind: Literal["gradebook", "feedback", "report", "scored"]
    platform: Literal["canvas", "moodle", "brightspace", "blackboard", "csv"] = "csv"
    attempts: str = "highest"
    assignment: str | None = None
    missing_as_zero: bool = False


def make(review: Review, order: Order) -> tuple[str, bytes, Gradebook | None]:
    """A file's name and content, and whom it covers. It is made from a scored file that is written first."""
    review.write()
    job, book = review.job, None
    stem = table_name(job.source).stem
    # Beside the scored file, so that students' work stays in the folder that the teacher chose for it.
    with TemporaryDirectory(prefix=".download-", dir=job.output.parent) as folder:
        match order.kind:
            case "scored":
                path = job.output
            case "report":
                write_report(job.output, path := Path(folder, f"{stem}.report.html"), device=job.device)
            case "feedback":
                path = Path(folder, f"{stem}.feedback.csv")
                book = write_feedback(
                    job.output, path, attempts=order.attempts, missing_as_zero=order.missing_as_zero
                )
            case "gradebook":
                book = write_gradebook(
                    job.output,
                    order.platform,
                    path := Path(folder, f"{stem}.{order.platform}.csv".replace(".csv.csv", ".totals.csv")),
                    assignment=order.assignment,
                    attempts=order.attempts,
                    feedback=order.platform == "moodle",  # The only import with a column for comments.
                    missing_as_zero=order.missing_as_zero,
                )
        with reading(path):
            return path.name, path.read_bytes(), book
