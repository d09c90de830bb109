"""`grader evaluate`."""

import json
import sys
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

import grader
from grader.cli import options
from grader.cli.console import progress_bar, say
from grader.cli.reading import with_read_options
from grader.outcomes import DEFAULT_AGREEMENT
from grader.responses.columns import DEFAULTS, ReadOptions

if TYPE_CHECKING:
    from grader.evaluation.results import Evaluation
    from grader.evaluation.wording import Table


@with_read_options
def evaluate(
    graded: Annotated[Path, Argument(help="Answers with a human_score, best ones not used in training.")],
    model: options.Model = None,
    questions: options.Questions = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page with plots.")] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare the groups of students in this column.")
    ] = None,
    robustness: Annotated[
        bool, Option("--robustness", help="Also try answers that are made to fool the model.")
    ] = False,
    agreement: options.Agreement = DEFAULT_AGREEMENT,
    device: options.Device = options.DeviceChoice.AUTO,
    columns: ReadOptions = DEFAULTS,
) -> None:
    """Measure how well a model agrees with people's grades."""
    from grader.evaluation.wording import basis, cautions
    from grader.jobs.job import find_questions
    from grader.tables.formats import check_readable

    check_readable(graded)
    bank = find_questions(questions, graded.parent)
    scorer = grader.Scorer(model, bank, device=device.value, agreement=agreement)
    with progress_bar("Grading") as progress:
        found = grader.evaluate(
            graded,
            scorer,
            group=group,
            report=report,
            robustness=robustness,
            columns=columns,
            progress=progress,
        )
    for line in basis(found):
        say(line)
    say("Questions: " + str(bank or "the model's own"))
    if as_json:
        echo(json.dumps(found.as_json(), indent=2, allow_nan=False))
        for line in cautions(found):
            say(line)
    else:
        echo(_as_text(found))
    if report:
        say(f"Wrote {report}.")


def _as_text(found: "Evaluation") -> str:
    from grader.evaluation import wording as text

    tables = [
        text.overall_table(found),
        text.confusion_table(found.overall, found.mixed_scales),
        text.question_table(found),
        *([text.group_table(found)] if found.groups else []),
        *([text.trick_table(found.robustness)] if found.robustness else []),
    ]
    return "\n\n".join([*map(_render, tables), "\n".join([*text.conclusions(found), *text.cautions(found)])])


def _render(cells: "Table") -> str:
    """Names and flags to the left, and figures to the right."""
    from rich.console import Console
    from rich.table import Column, Table

    headers, *rows = cells
    columns = (
        Column(header, justify="left" if not at or header == "Flags" else "right")
        for at, header in enumerate(headers)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # Cells come from files, so none is markup. The width is never reached, so none is cut or wrapped.
    text = StringIO()
    Console(file=text, width=sys.maxsize, markup=False, emoji=False, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
