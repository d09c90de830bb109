"""`grader grades`."""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

import grader
from grader.cli import options
from grader.cli.console import count, say
from grader.errors import GraderError
from grader.text import parse_number, quote_name

_MOST_LISTED = 30


def grades(
    files: Annotated[
        list[Path] | None, Argument(help="Copies of scored files or samples that people graded.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="Write every decision to this table.")
    ] = None,
    store: options.Grades = None,
    questions: Annotated[
        Path | None, Option(metavar="FILE", help="Else those that the folder was scored with.")
    ] = None,
    name: Annotated[
        str | None, Option(metavar="WHO", help="Who graded these files. Else your login name.")
    ] = None,
    carry_over: Annotated[
        list[str] | None,
        Option(metavar="ID", help="A changed question that is to keep its grades. May be repeated."),
    ] = None,
    mapping: Annotated[
        str | None, Option("--map", metavar="OLD=NEW,...", help="What each score becomes, such as 0=0,1=2.")
    ] = None,
) -> None:
    """Take in graded copies, list conflicts, and write out the history."""
    if mapping and not carry_over:
        raise GraderError("--map applies to the questions of --carry-over. Name one.")
    found = grader.collect_grades(
        files or (),
        output,
        grades=store,
        questions=questions,
        who=name,
        carry_over=carry_over or (),
        mapping=_parse_mapping(mapping) if mapping else None,
    )
    for note in found.notes:
        say(note)
    for key, carried in found.carried_over.items():
        say(f"Carried {count(carried, 'grade')} over to question {key}.")
    say(
        f"{found.store} holds {count(found.decisions, 'decision')}."
        if found.decisions
        else "There are no grades yet."
    )
    for key, (waiting, text, example) in found.waiting.items():
        say(f"Question {key} has {count(waiting, 'grade')} from when it read {quote_name(text)}")
        say("or had another scale. If it is still the same question, carry them over:")
        say(f"  grader grades --carry-over {quote(key)}" + (f" --map {example}" if example else ""))
    if found.conflicts:
        say(f"People disagree on {count(len(found.conflicts), 'answer')}. Their rows go to review:")
        for line in found.conflicts[:_MOST_LISTED]:
            say(f"  {line}")
        if len(found.conflicts) > _MOST_LISTED:
            say("  ... The history, which -o writes, has them all.")
    if output:
        say(f"Wrote {output}. It holds students' answers and ids.")


def _parse_mapping(text: str) -> dict[float, float]:
    mapping = {}
    for pair in text.split(","):
        old, new = map(parse_number, pair.replace(":", "=").partition("=")[::2])
        if old is None or new is None or old in mapping:
            raise GraderError("--map needs each old score once, with its new one, such as 0=0,0.5=1,1=2.")
        mapping[old] = new
    return mapping
