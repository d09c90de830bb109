"""`grader sample`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import grader
from grader.cli import options
from grader.cli.console import count, say
from grader.cli.train import Seed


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
    question_column: options.QuestionColumn = None,
    response_column: options.ResponseColumn = None,
    student_column: options.StudentColumn = None,
    human_score_column: options.HumanScoreColumn = None,
    platform_scores: options.PlatformScores = False,
    sheet: options.Sheet = None,
    skip_question: options.SkipQuestion = None,
) -> None:
    """Pick the answers that are most worth grading by hand."""
    from grader.responses import write_table
    from grader.sampling import check_holds_no_grades
    from grader.scoring import find_questions
    from grader.tables.atomic import protect

    columns = grader.ReadOptions(
        question_column=question_column,
        response_column=response_column,
        student_column=student_column,
        human_score_column=human_score_column,
        platform_scores=platform_scores,
        sheet=sheet,
        skip_questions=tuple(skip_question or ()),
    )
    protect(output, [responses, questions])
    check_holds_no_grades(output)
    scorer = grader.Scorer(model, find_questions(questions, responses.parent), device=device.value)
    picked = grader.sample(responses, scorer, number, seed=seed, columns=columns)
    write_table(picked, output, scorer.questions)
    asked = len(picked["question_id"].unique())
    say(f"Wrote {output} with {count(len(picked), 'answer')} to {count(asked, 'question')}.")
    say("Fill in its human_score column, save it, and give it to 'grader train'.")
