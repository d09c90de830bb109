"""`grader score`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grader.cli import options
from grader.cli.console import count, progress_bar, say
from grader.cli.reading import with_read_options
from grader.errors import GraderError
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.text import some

if TYPE_CHECKING:
    from grader.jobs.summary import Summary


@with_read_options
def score(
    responses: Annotated[
        Path, Argument(help="A table of answers, a platform's export, or a folder of them.")
    ],
    model: options.Model = None,
    questions: options.Questions = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="OUT", help="Else <name>.scored.<ext>. With - it is standard output."
        ),
    ] = None,
    device: options.Device = options.DeviceChoice.AUTO,
    agreement: options.AgreementOrSettled = None,
    grades: options.Grades = None,
    summary: Annotated[
        Path | None, Option("--summary", metavar="FILE", help="Write counts, timings and drift as JSON.")
    ] = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Spread a folder over this Dask cluster.")
    ] = None,
    columns: ReadOptions = DEFAULTS,
) -> None:
    """Grade a file of answers, or a folder of files."""
    from grader.grades.store import STORE_NAME
    from grader.jobs.file import score_file
    from grader.jobs.folder import score_folder
    from grader.records import RECORD_SUFFIX, Kind, check_replaceable
    from grader.tables.formats import WRITABLE

    if summary:
        check_replaceable(summary, Kind.SUMMARY, [responses, questions, output, grades])
        if summary.name.lower().endswith((*WRITABLE, RECORD_SUFFIX, STORE_NAME, ".yaml", ".yml")):
            raise GraderError(
                f"--summary writes JSON, and {summary} is a name for another kind of file. Use summary.json."
            )
    folder = responses.is_dir() or scheduler
    job = partial(score_folder, scheduler=scheduler, finished=_log_file) if folder else partial(score_file)
    try:
        with progress_bar("Grading") as progress:
            result = job(
                responses,
                output,
                model=model,
                questions=questions,
                grades=grades,
                device=device.value,
                agreement=agreement,
                columns=columns,
                progress=progress,
            )
    except GraderError as error:
        # Whoever watches the file must not take last night's success for tonight's.
        _save(summary, {"input": str(responses), "error": str(error)})
        raise
    show_summary(result)
    _save(summary, result.as_json())


def _save(path: Path | None, facts: dict[str, Any]) -> None:
    from grader.files import write_text

    if path:
        write_text(path, json.dumps(facts, indent=2) + "\n")


def _log_file(summary: "Summary") -> None:
    say(f"{summary.input}: {'up to date' if summary.up_to_date else count(summary.rows, 'row')}")


def _why_auto(summary: "Summary") -> str:
    usual = f"safe to use at {summary.agreement * 100:g}% agreement"
    if not (audited := sum(summary.settled.values())):
        return usual
    least = int(100 * min(map(float, summary.settled)) + 1e-6)
    others = summary.statuses.get("auto", 0) - audited
    return f"{audited:,} by a review's audit at {least}% agreement" + f", {others:,} {usual}" * bool(others)


def show_summary(summary: "Summary") -> None:
    from grader.outcomes import Reason, Status
    from grader.text import quote_name

    files = f"{count(len(summary.files), 'file')} in " if summary.files else ""
    say(f"Read {count(summary.rows, 'row')} from {files}{summary.input} ({summary.layout}).")
    say(f"Model: {summary.model} ({summary.model_identity[:12]}) on {summary.device}")
    if summary.starter_questions:
        new = some(summary.starter_questions)
        say(f"The starter ({summary.starter_identity[:12]}) graded what is new to the model: {new}.")
    say(f"Questions: {summary.questions}")
    stored = summary.kept_grades + summary.sampled_grades
    notes = {
        Status.AUTO: _why_auto(summary),
        Status.REVIEW: ", ".join(f"{reason} {rows:,}" for reason, rows in summary.reasons.items()),
        Status.HUMAN: f"{stored:,} from the store of grades" if stored else "",
    }
    for status in Status:
        if rows := summary.statuses.get(status, 0):
            say(f"  {status:<10}{rows:>10,}{rows / summary.rows:>6.0%}  {notes.get(status, '')}".rstrip())
    if summary.unknown_questions:
        say(f"Not among the questions: {some(summary.unknown_questions)}.")
    if summary.passed_over:
        say(f"Not graded: {some([quote_name(name) for name in summary.passed_over])}.")
    if summary.drifted:
        say(f"Answers differ from those the model was trained on; check some: {some(list(summary.drifted))}.")
    for note in summary.notes:
        say(note)
    if summary.waiting_questions:
        changed = some(summary.waiting_questions)
        say(f"Grades wait, because the text or scale of their question has changed: {changed}.")
        say("'grader grades' shows how to carry them over.")
    if Reason.CONFLICT in summary.reasons:
        say("People gave some rows different grades. 'grader grades' lists them.")
    if summary.overruled_grades:
        say(f"{count(summary.overruled_grades, 'grade')} in the input gave way to one typed in the output.")
    if summary.unmatched_grades:
        say(
            f"{count(summary.unmatched_grades, 'grade')} matched no row, and stay in {summary.unmatched_file}"
        )
    if summary.edited_copy:
        say(f"Only grades and comments are carried over. Your other edits are in {summary.edited_copy}")
    place = "standard output" if summary.output == "-" else summary.output
    say(f"Wrote {place} in {summary.seconds['total']:.1f} s.")
