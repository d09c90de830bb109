"""`grader sample`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import grader
from grader.cli import options
from grader.cli.console import count, say
from grader.cli.reading import with_read_options
from grader.cli.train import Seed
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.text import some


@with_read_options
def sample(
    responses: Annotated[Path, Argument(help="A table of answers, a platform's export, or a scored file.")],
    number: Annotated[int, Option("-n", "--number", metavar="N", min=1, help="Answers for each question.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="The file to grade, best as .xlsx.")
    ],
    split: Annotated[
        str,
        Option(metavar="N|NAMES", help="A file for each assistant: 3, or ann,ben,cy.", show_default=False),
    ] = "1",
    model: options.Model = None,
    questions: options.Questions = None,
    grades: options.Grades = None,
    device: options.Device = options.DeviceChoice.AUTO,
    seed: Seed = 0,
    columns: ReadOptions = DEFAULTS,
) -> None:
    """Pick the answers that are most worth grading by hand."""
    written = grader.write_sample(
        responses,
        output,
        number,
        split=int(split) if split.isdecimal() else [name.strip() for name in split.split(",")],
        model=model,
        questions=questions,
        grades=grades,
        device=device.value,
        seed=seed,
        columns=columns,
    )
    for path, answers in written.files.items():
        say(f"Wrote {path} with {count(answers, 'answer')}.")
    if left := sum(written.remaining.values()):
        say(f"That leaves {count(left, 'distinct ungraded answer')}.")
        if finished := [key for key, remaining in written.remaining.items() if not remaining]:
            say(f"It picked everything for these questions: {some(finished)}.")
        say("Fill in human_score and save. Then run 'grader train' on it, and 'grader score'.")
    else:
        say("That is everything: each ungraded text is there once, so there is no need to train.")
        say("Fill in human_score and save. Then 'grader score' gives each grade to all who wrote that text.")
