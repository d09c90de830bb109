"""The `grader` command: a thin layer over the Python API, and the only part that prints."""

import gc
import sys
from contextlib import suppress
from typing import Annotated

import typer

from grader.cli import evaluate, export, gradebook, grades, info, init, report, review, sample, score, train
from grader.cli.console import say
from grader.cli.streams import guard_standard_streams
from grader.errors import GraderError, explaining_path_errors

app = typer.Typer(
    help="Grade students' short written answers, on this machine.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and so students' answers.
    pretty_exceptions_enable=False,
)
COMMANDS = (
    review.review,
    score.score,
    init.init,
    sample.sample,
    grades.grades,
    train.train,
    evaluate.evaluate,
    report.report,
    gradebook.gradebook,
    export.export,
    info.info,
)
for command in COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"grader {version('grader')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports and tables make many objects that live long. Searching them for cycles slows a short run.
    gc.set_threshold(100_000)
    # The encoder's threads need the GIL between batches of 2 ms, and the checks would hold it for 5.
    sys.setswitchinterval(0.0002)
    guard_standard_streams()
    try:
        with explaining_path_errors():
            app(prog_name="grader")
    except GraderError as error:
        # If standard error is what failed, the status is all that can be said.
        with suppress(GraderError):
            say(f"Error: {error}")
        sys.exit(2)
