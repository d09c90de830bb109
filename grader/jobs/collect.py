"""`grader grades`: take in graded copies, carry grades over, list conflicts, and write the history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.errors import GraderError
from grader.files import replacing
from grader.grades import history
from grader.grades.intake import (
    Intake,
    open_view,
    store_path,
    take_in,
    take_in_folder,
)
from grader.grades.origins import find_origin
from grader.grades.provenance import question_files, questions_in_use
from grader.grades.recording import user_name
from grader.grades.store import STORE_NAME, GradeStore
from grader.grades.views import View, read_cells
from grader.questions.bank import QuestionBank
from grader.questions.question_file import questions_beside, read_questions
from grader.records import Kind, check_replaceable, read_record, records_in, write_record
from grader.tables.formats import check_readable, check_writable, write_tables


@dataclass(frozen=True)
class Collected:
    """The state of a store after `collect_grades`. It quotes no answer."""

    store: Path
    decisions: int
    notes: list[str]
    carried_over: dict[str, int]
    conflicts: list[str]
    waiting: dict[str, tuple[int, str, str]]
    """For each changed question: how many grades wait, its earlier text, and a `--map` for another scale."""


def collect_grades(
    files: Sequence[Path | str] = (),
    output: Path | str | None = None,
    *,
    grades: Path | str | None = None,
    questions: Path | str | None = None,
    who: str | None = None,
    carry_over: Sequence[str] = (),
    mapping: Mapping[float, float] | None = None,
) -> Collected:
    """Take the edits in `files`, and in the views beside the store, into the store `grades`.

    `carry_over` names changed questions that are to keep their grades, and `mapping` turns old scores into
    new ones. `output` gets the whole history.
    """
    paths = [Path(file) for file in files]
    for path in paths:
        check_readable(path)
        if path.suffix == Path(STORE_NAME).suffix:
            raise GraderError(
                f"{path} is a store. Give the scored file that shows its grades, or use --grades."
            )
    location = Path(grades) if grades else _find_store(paths)
    if output:
        check_writable(Path(output))
        check_replaceable(Path(output), Kind.HISTORY, [*paths, location])
    file = questions or next(iter(question_files(location.parent)), questions_beside(location.parent))
    now = read_questions(Path(file)) if file else None
    in_use = set() if questions else questions_in_use(location.parent)
    with GradeStore(location) as store:
        intakes = [_take_in_copy(path, store, now, who or "", named=bool(questions)) for path in paths]
        intakes += take_in_folder(store, location.parent, now)
        if carry_over and not now:
            raise GraderError(
                f"There is no questions.yaml in {location.parent}. Name the new one with --questions."
            )
        carried = {
            key: history.carry_over(store, now or {}, key, mapping, who=who or user_name(), in_use=in_use)
            for key in carry_over
        }
        if output:
            with replacing(Path(output)) as draft:
                write_tables(history.history(store), draft)
                write_record(Path(output), draft, history=True)
        waiting = {}
        for key, found in history.waiting_grades(store, now or {}, in_use).items():
            if now and found.grades:
                same_scale = found.earlier.scores == now[key].scores
                waiting[key] = (
                    len(found.grades),
                    found.earlier.question,
                    "" if same_scale else history.example_mapping(found.earlier, now[key]),
                )
        notes = [note for intake in intakes for note in intake.notes()]
        notes += [f"{one.path} has nothing new." for one in intakes[: len(paths)] if not any(one.notes())]
        return Collected(location, store.revision, notes, carried, history.describe_conflicts(store), waiting)


def _find_store(paths: Sequence[Path]) -> Path:
    """That of the working folder, else of a file's folder, else of the one subfolder that has any."""
    folders = [Path(), *(path.parent for path in paths)]
    if store := next(filter(None, map(_store_of, folders)), None):
        return store
    below = {_store_of(path) for path in Path().glob("[!.]*") if path.is_dir()} - {None}
    if len(below) == 1 and (store := below.pop()):
        return store
    if paths and not below and (beside := questions_beside(*folders)):
        return beside.parent / STORE_NAME
    raise GraderError(
        f"There is no {STORE_NAME} and no scored file here. Run this in the folder of the scored file, or "
        "name the store with --grades."
    )


def _store_of(folder: Path) -> Path | None:
    if (folder / STORE_NAME).exists():
        return folder / STORE_NAME
    return next(
        (store_path(path) for path, record in records_in(folder).items() if "summary" in record), None
    )


def _take_in_copy(
    path: Path, store: GradeStore, now: QuestionBank | None, who: str, *, named: bool
) -> Intake:
    """`named` says that the user gave the questions `now` for this file."""
    record, folder = read_record(path), store.path.parent
    own = "sample" in record or (bool(record) and store_path(path).resolve() == store.path.resolve())
    view, then = open_view(path, record, now) if record else (View(read_cells(path), None, None), now)
    if not view.has("human_score"):
        raise GraderError(f"{path} has no human_score column, so no grade can be taken from it.")
    if not view.roster and (origin := find_origin(view.cells, folder, then if record or named else None)):
        view, then = origin.view, then if record else origin.questions
        now = now if named else None
    elif not (then and (record or named or not records_in(folder))):
        raise GraderError(
            f"No row of {path} is in a file that was scored in {folder.resolve()}. Score its export there "
            "first, or name its questions with --questions."
        )
    return take_in(view, then or {}, store, now, record=record if own else {}, who=who)
