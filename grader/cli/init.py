"""`grader init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from grader.cli import options
from grader.cli.console import count, say
from grader.text import some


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
    from grader.jobs.question_draft import make_draft, write_draft
    from grader.responses.columns import ReadOptions
    from grader.text import quote_name

    columns = ReadOptions(
        question_column, response_column, sheet=sheet, skip_questions=tuple(skip_question or ())
    )
    draft = make_draft(responses, columns)
    say(f"Wrote {write_draft(draft, responses, output)} with {count(len(draft.questions), 'question')}.")
    if draft.passed_over:
        say(f"Not taken for written questions: {some([quote_name(name) for name in draft.passed_over])}.")
    if not draft.has_students:
        say(
            f"{responses} has no student column, so its answers can be scored but give no gradebook. "
            "Export it with ids or email addresses, or score it with --student-column."
        )
    say("Check each question's scale and add a model answer or a few. Then run 'grader score'.")
