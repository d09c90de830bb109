"""`grader init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from grader.cli import options
from grader.cli.console import count, say, some


def init(
    responses: Annotated[Path, Argument(help="A table of answers or a platform's export.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Else questions.yaml beside the responses."),
    ] = None,
    question_column: options.QuestionColumn = None,
    response_column: options.ResponseColumn = None,
    sheet: options.Sheet = None,
    skip_question: options.SkipQuestion = None,
) -> None:
    """Draft a questions.yaml from an export."""
    from grader.jobs.question_draft import draft_questions
    from grader.questions.question_file import read_questions
    from grader.responses.columns import ReadOptions
    from grader.text import quote_name

    columns = ReadOptions(
        question_column, response_column, sheet=sheet, skip_questions=tuple(skip_question or ())
    )
    path, passed_over = draft_questions(responses, output, columns=columns)
    say(f"Wrote {path} with {count(len(read_questions(path)), 'question')}.")
    if passed_over:
        say(f"Not taken for written questions: {some([quote_name(name) for name in passed_over])}.")
    say("Check each question's scale and add a model answer or a few. Then run 'grader score'.")
