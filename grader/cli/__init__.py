"""The `grader` command: a thin layer over the Python API, and the only part that prints."""

import sys

import typer

from grader.cli import evaluate, gradebook, info, init, report, sample, score, train
from grader.cli.console import say
from grader.errors import GraderError

app = typer.Typer(
    help="Grade students' short written answers, on this machine.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and so students' answers.
    pretty_exceptions_enable=False,
)
for command in (
    score.score,
    init.init,
    sample.sample,
    train.train,
    evaluate.evaluate,
    report.report,
    gradebook.gradebook,
    train.export,
    info.info,
):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="grader")
    except GraderError as error:
        say(f"Error: {error}")
        sys.exit(2)
