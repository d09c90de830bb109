"""One file to score, and the defaults for what the user left unsaid."""

import os
from dataclasses import dataclass
from pathlib import Path

from grader.errors import GraderError
from grader.grades.intake import provenance_of, store_path
from grader.grades.store import STORE_NAME
from grader.grades.views import Source
from grader.inference.devices import for_job
from grader.outcomes import DEFAULT_AGREEMENT
from grader.questions.bank import QuestionBank
from grader.questions.question_file import questions_beside
from grader.records import read_record
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.scoring.scorer import Scorer
from grader.tables.formats import WRITABLE, check_readable, table_name

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class Job:
    """`questions` is None for the model's own, and `model` is None for the starter."""

    source: Path
    output: Path
    questions: Path | QuestionBank | None
    questions_named: bool
    columns: ReadOptions
    store: Path
    model: Path | None
    device: str
    agreement: float | None
    """None takes the default for the model's scores, and keeps all that a sitting settled."""

    @property
    def input(self) -> Source:
        return Source(self.source, self.columns)

    @property
    def question_file(self) -> Path | None:
        return self.questions if isinstance(self.questions, Path) else None

    @property
    def questions_name(self) -> str:
        return str(self.question_file or ("the model's own" if self.questions is None else "given in code"))

    def start_scorer(
        self, threads: int | None = None, gpu: int = 0, *, for_this_file: bool = False
    ) -> Scorer:
        """One that is only `for_this_file` may find it too small to be worth starting a GPU."""
        device = for_job(self.device, self.source) if for_this_file else self.device
        agreement = DEFAULT_AGREEMENT if self.agreement is None else self.agreement
        return Scorer(
            self.model, self.questions, device=device, agreement=agreement, threads=threads, gpu=gpu
        )


def plan_job(
    responses: Path | str,
    output: Path | str | None = None,
    *,
    model: Path | str | None = None,
    questions: Path | str | QuestionBank | None = None,
    grades: Path | str | None = None,
    device: str = "auto",
    agreement: float | None = None,
    columns: ReadOptions = DEFAULTS,
) -> Job:
    source = Path(responses)
    check_readable(source)
    target = Path(output or scored_name(source))
    printed = target == STANDARD_OUTPUT
    return Job(
        source=source,
        output=target,
        questions=find_questions(questions, source.parent),
        questions_named=questions is not None,
        columns=columns,
        store=Path(grades or source.parent / STORE_NAME) if printed else store_path(target, grades),
        model=find_model(model, None if printed else target),
        device=device,
        agreement=agreement,
    )


def scored_name(source: Path) -> Path:
    table = table_name(source)
    suffix = table.suffix.lower()
    if suffix not in WRITABLE:
        suffix = {".xls": ".xlsx", ".xlsm": ".xlsx", ".ods": ".xlsx", ".json": ".jsonl"}.get(suffix, ".csv")
    return source.with_name(f"{table.stem}.scored{suffix}")


def find_questions(given: Path | str | QuestionBank | None, *folders: Path) -> Path | QuestionBank | None:
    if given is None:
        return questions_beside(*folders)
    return Path(given) if isinstance(given, str) else given


def find_model(given: Path | str | None, output: Path | None) -> Path | None:
    """The model that is given, else $GRADER_MODEL, else the one that made the output, else the starter."""
    if named := given or os.environ.get("GRADER_MODEL"):
        return Path(named)
    provenance = provenance_of(read_record(output)) if output and output.is_file() else None
    if not (output and provenance and provenance.model):
        return None
    if not (model := provenance.model.follow(output)).is_dir():
        raise GraderError(
            f"{output} was made with the model in {model}, which is no longer there. Name a model with "
            "--model, or choose another output."
        )
    return model
