"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

_READING = "Reading the file"


class DeviceChoice(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


Model = Annotated[
    Path | None,
    Option(
        "--model",
        metavar="DIR",
        help="A model's folder. Else $GRADER_MODEL, else the one that made the output, else the starter.",
    ),
]
Questions = Annotated[
    Path | None,
    Option("--questions", metavar="FILE", help="Else questions.yaml beside the input, else the model's own."),
]
Grades = Annotated[
    Path | None,
    Option("--grades", metavar="FILE", help="The store of grades. Else grades.sqlite by the scored file."),
]
Device = Annotated[DeviceChoice, Option("--device", help="auto takes CUDA where it works, else the CPU.")]
_AGREEMENT = "The agreement with human graders that auto rows must reach."
Agreement = Annotated[float, Option("--agreement", metavar="P", help=_AGREEMENT)]
AgreementOrSettled = Annotated[
    float | None, Option("--agreement", metavar="P", help=f"{_AGREEMENT} Else 0.9, or what a review settled.")
]


def _column(flag: str, holds: str) -> object:
    return Option(flag, metavar="NAME", help=f"The column that holds {holds}.", rich_help_panel=_READING)


QuestionColumn = Annotated[str | None, _column("--question-column", "the questions' ids")]
ResponseColumn = Annotated[str | None, _column("--response-column", "the answers")]
StudentColumn = Annotated[str | None, _column("--student-column", "the students' ids")]
HumanScoreColumn = Annotated[str | None, _column("--human-score-column", "people's grades")]
PlatformScores = Annotated[
    bool,
    Option(
        "--platform-scores", help="Take an export's own points for people's grades.", rich_help_panel=_READING
    ),
]
Sheet = Annotated[
    str | None,
    Option("--sheet", metavar="NAME", help="The workbook's sheet to read.", rich_help_panel=_READING),
]
SkipQuestion = Annotated[
    list[str] | None,
    Option(
        "--skip-question",
        metavar="ID",
        help="A question of an export that is not to be graded. May be repeated.",
        rich_help_panel=_READING,
    ),
]
