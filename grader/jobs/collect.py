"""`grader grades`: take in graded copies, carry grades over, list conflicts, and write the history."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from grader.errors import GraderError
from grader.files import replacing
from grader.grades import history
from grader.grades.entries import questions_shown
from grader.grades.intake import (
    Intake,
    open_view,
    provenance_of,
    recorded_views,
    store_path,
    take_in,
    take_in_folder,
)
from grader.grades.recording import user_name
from grader.grades.store import STORE_NAME, GradeStore
from grader.grades.views import Source, View, read_cells, read_roster
from grader.questions.bank import QuestionBank
from grader.questions.question_file import questions_beside, read_questions
from grader.records import Kind, check_replaceable, read_record, write_record
from grader.tables.formats import check_readable, check_writable, write_tables


@dataclass(frozen=True)
class Collected:
    """The state of a store after `collect_grades`. It quotes no answer."""

    store: Path
    decisions: int
    notes: list[str]
    carried_over: dict[str, int]
    conflicts: list[str]
    waiting: dict[str, tuple[int, str]]
    """For each changed question: how many grades wait, and a `--map` for them if its scale has changed."""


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
    now = _questions_now(questions, location.parent)
    with GradeStore(location) as store:
        intakes = [_take_in_copy(path, store, now, who or "") for path in paths]
        intakes += take_in_folder(store, location.parent, now)
        if carry_over and not now:
            raise GraderError(
                f"There is no questions.yaml in {location.parent}. Name the new one with --questions."
            )
        carried = {
            key: history.carry_over(store, now or {}, key, mapping, who=who or user_name())
            for key in carry_over
        }
        if output:
            with replacing(Path(output)) as draft:
                write_tables(history.history(store), draft)
                write_record(Path(output), draft, history=True)
        waiting = {}
        for key, found in history.waiting_grades(store, now or {}).items():
            if now and found.grades:
                same_scale = found.earlier.scores == now[key].scores
                waiting[key] = (
                    len(found.grades),
                    "" if same_scale else history.example_mapping(found.earlier, now[key]),
                )
        notes = [note for intake in intakes for note in intake.notes()]
        notes += [f"{one.path} has nothing new." for one in intakes[: len(paths)] if not any(one.notes())]
        return Collected(location, store.revision, notes, carried, history.describe_conflicts(store), waiting)


def _find_store(paths: Sequence[Path]) -> Path:
    """That of the first folder with a store or scored files: the working folder, then those of the files."""
    folders = [Path(), *(path.parent for path in paths)]
    for folder in folders:
        if (folder / STORE_NAME).exists():
            return folder / STORE_NAME
        if scored := [path for path in recorded_views(folder) if "summary" in read_record(path)]:
            return store_path(scored[0])
    if paths and (beside := questions_beside(*folders)):
        return beside.parent / STORE_NAME
    raise GraderError(
        f"There is no {STORE_NAME} and no scored file here. Run this in the folder of the scored file, or "
        "name the store with --grades."
    )


def _questions_now(given: Path | str | None, folder: Path) -> QuestionBank | None:
    """Those given, else those that the folder's latest view was made from, else those in the folder."""
    if given:
        return read_questions(Path(given))
    for path in _latest_views(folder):
        provenance = provenance_of(read_record(path))
        if (
            provenance
            and provenance.question_file
            and (file := provenance.question_file.follow(path)).is_file()
        ):
            return read_questions(file)
    return read_questions(beside) if (beside := questions_beside(folder)) else None


def _latest_views(folder: Path) -> list[Path]:
    return sorted(
        recorded_views(folder), key=lambda path: read_record(path).get("finished", ""), reverse=True
    )


def _take_in_copy(path: Path, store: GradeStore, now: QuestionBank | None, who: str) -> Intake:
    """A copy with no record is set beside the input, of those in the store's folder, that it is most like."""
    record = read_record(path)
    own = "sample" in record or (bool(record) and store_path(path).resolve() == store.path.resolve())
    view, then = open_view(path, record, now) if record else (None, now)
    if not (view and view.roster):
        cells, most = read_cells(path), 0
        view = view or View(cells, None, None)
        for other in _latest_views(store.path.parent):
            if provenance := provenance_of(read_record(other)):
                bank = provenance.bank or now or {}
                source = Source(provenance.source.follow(other), provenance.options)
                with suppress(GraderError):
                    candidate = View(cells, None, read_roster([source], None, [bank]))
                    if (found := int((candidate.matches != -1).sum())) > most:
                        view, most = candidate, found
                        then = then if record else questions_shown(View(cells, provenance, view.roster), bank)
    if not (then and view.has("human_score")):
        remedy = (
            "Name its questions with --questions"
            if view.has("human_score")
            else "It has no human_score column"
        )
        raise GraderError(f"No grade can be taken from {path}. {remedy}.")
    return take_in(view, then, store, now, record=record if own else {}, who=who)
