"""`grader report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import grader
from grader.cli import options
from grader.cli.console import count, say

ScoredQuestions = Annotated[
    Path | None, Option("--questions", metavar="FILE", help="Else those that the file was scored with.")
]
ScoredModel = Annotated[
    Path | None, Option("--model", metavar="DIR", help="Else the one that the file was scored with.")
]


def report(
    scored: Annotated[Path, Argument(help="A file that 'grader score' wrote, with or without your grades.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML page to write.")],
    questions: ScoredQuestions = None,
    model: ScoredModel = None,
    grades: options.Grades = None,
    device: options.Device = options.DeviceChoice.AUTO,
) -> None:
    """Write a page about the class: scores, common answers, and what is left to review."""
    page = grader.write_report(
        scored, output, questions=questions, model=model, grades=grades, device=device.value
    )
    for note in page.notes:
        say(note)
    say(
        f"Wrote {page.output}: {count(page.answers, 'answer')} to {count(page.questions, 'question')}, "
        f"{page.to_review:,} to review, {count(page.new_groups, 'new group')}."
    )
    say("The page holds students' answers and ids, so keep it as you keep the scored file.")
