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


@with_read_options
def sample(
    responses: Annotated[Path, Argument(help="A table of answers, a platform's export, or a scored file.")],
    number: Annotated[int, Option("-n", "--number", metavar="N", min=1, help="Answers for each question.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="The file to grade, best as .xlsx.")
    ],
    model: options.Model = None,
    questions: options.Questions = None,
    device: options.Device = options.DeviceChoice.AUTO,
    seed: Seed = 0,
    columns: ReadOptions = DEFAULTS,
) -> None:
    """Pick the answers that are most worth grading by hand."""
    from grader.files import refuse_overwrite
    from grader.grades.sampled_grades import note_sample
    from grader.jobs.file import find_questions
    from grader.jobs.sampling import check_holds_no_grades
    from grader.responses.reading import write_table

    refuse_overwrite(output, [responses, questions])
    check_holds_no_grades(output)
    scorer = grader.Scorer(model, find_questions(questions, responses.parent), device=device.value)
    picked = grader.sample(responses, scorer, number, seed=seed, columns=columns)
    write_table(picked, output, scorer.questions)
    note_sample(responses, output, scorer.questions)
    asked = len(picked["question_id"].unique())
    say(f"Wrote {output} with {count(len(picked), 'answer')} to {count(asked, 'question')}.")
    say("Fill in its human_score column, save it, and give it to 'grader train'.")
