"""A scored file as it stands now, with the grades given since it was written. No model runs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints
from grader.errors import GraderError
from grader.files import file_hash
from grader.grades.alignment import UNMATCHED
from grader.grades.intake import (
    open_view,
    provenance_of,
    store_path,
    take_in,
    take_in_folder,
    take_in_samples,
)
from grader.grades.migration import recorded_bank
from grader.grades.origins import Origin, find_origin
from grader.grades.provenance import STATUSES, Provenance
from grader.grades.rows import trimmed
from grader.grades.standing import Standing
from grader.grades.store import GradeStore
from grader.grades.views import Source, View, read_cells
from grader.inference.bundle import open_bundle
from grader.outcomes import Basis, Reason, Status
from grader.questions.bank import QuestionBank
from grader.questions.plain import plain_answers
from grader.questions.question_file import questions_beside, read_questions
from grader.records import read_record
from grader.responses.human_scores import on_scale, score_array
from grader.scoring.asked import NONE
from grader.scoring.decisions import REASONS, undecided
from grader.scoring.pipeline import scored_table
from grader.scoring.status import Answers, finish
from grader.tables.formats import check_readable
from grader.tables.sheet import as_text, flags
from grader.text import some

_AUTO, _HUMAN, _REVIEW, _NOT_ASKED = (
    STATUSES.index(status).as_py() for status in (Status.AUTO, Status.HUMAN, Status.REVIEW, Status.NOT_ASKED)
)


@dataclass(frozen=True)
class Current:
    """`table` has every row of the input once, with its exact ids, unless the file is not `whole`."""

    table: pa.Table
    questions: QuestionBank
    """On the scales that the file was scored with."""
    model: Path | None
    whole: bool
    """False where rows may have been deleted or retyped, and nothing is left to check them against."""
    notes: list[str]


def read_current(
    scored: Path | str,
    *,
    questions: Path | str | None = None,
    model: Path | str | None = None,
    grades: Path | str | None = None,
) -> Current:
    """This changes no file. A row that was deleted, or whose score was typed over, needs review."""
    path = recorded = Path(scored)
    check_readable(path)
    record = own_record = read_record(path)
    origin = None if record else _origin(path)
    if origin:
        recorded, record = origin.path, origin.record
    provenance = provenance_of(record)
    made_with = provenance.model.follow(recorded) if provenance and provenance.model else None
    model = Path(model) if model else made_with if made_with and made_with.is_dir() else None
    now = _questions_now(recorded, provenance, questions, model)
    unedited = record.get("output_sha256") == file_hash(path)
    if origin:
        view, then = origin.view, origin.questions
    else:
        view, then = (unedited and _as_written(path, provenance)) or open_view(path, record, now)
    if "sample" in record or not (view.has("score") and (own_record or (view.statuses >= 0).any())):
        raise GraderError(f"{path} is not a scored file. Give the file that 'grader score' wrote.")
    if provenance and not provenance.questions and not origin and not recorded_bank(path, record, now):
        then = now  # An old record does not say what they were, and its file holds its own grades.
    if view.roster and not view.roster.unchanged:
        view = View(view.cells, provenance, None)
    bank = _as_scored(then, now)

    with GradeStore(store_path(recorded, grades), scratch=True) as store:
        intakes = take_in_folder(store, path.parent, now, skip=path)
        if provenance:
            source = Source(provenance.source.follow(recorded), provenance.options)
            intakes += take_in_samples(store, source, now, [])
        intakes.append(take_in(view, then, store, record=own_record))
        answers, places = _answers(view)
        identity = record.get("made_by", {}).get("model_identity", "")
        standing = Standing(store, bank, identity, provenance.least_agreement if provenance else 0)
        standing.learn_file(lambda: [answers])
        verdicts = standing.about(answers)

    decided, matches, asked, altered = _decisions(view, places, bank)
    ids = as_text(answers["question_id"]).dictionary_encode()
    lowest = np.array([bank[key].scores[0] if key in bank else np.nan for key in ids.dictionary.to_pylist()])
    texts = plain_answers(bank, answers["question_id"], answers["response"])
    graded = finish(
        Answers(texts, asked, lowest[ids.indices.to_numpy()]),
        verdicts,
        decided,
        matches,
    )
    for name, value in (("status", Status.REVIEW), ("reason", Reason.ALTERED)):
        graded = graded.set_column(
            graded.column_names.index(name), name, pc.if_else(altered, value.value, graded[name])
        )
    complete = view.written is not None and len(view.table) == record["summary"]["rows"]
    whole = bool(view.roster) or complete or unedited
    notes = [
        note for intake in intakes for note in replace(intake, grades=0, comments=0, withdrawn=0).notes()
    ]
    if provenance and source.path.is_file() and file_hash(source.path) != provenance.source_sha256:
        notes.append(
            f"{source.path} has changed since {path} was scored. Score again to include the changes."
        )
    if changed := [key for key, question in bank.items() if key in now and question is not now[key]]:
        notes.append(
            f"Counted as it was when {path} was scored, until you score again: question {some(changed)}."
        )
    return Current(scored_table(answers, graded), bank, model, whole, notes)


def _origin(path: Path) -> Origin | None:
    """The scored file beside it that this one was saved from, if it has most of this one's rows."""
    cells = read_cells(path)
    origin = find_origin(cells, path.parent)
    if not origin or "summary" not in origin.record:
        return None
    written = origin.view.written
    known = (origin.view.matches != UNMATCHED) | (written is not None and written["status"] >= 0)
    return origin if 2 * known.sum() > len(known) else None


def _as_written(path: Path, provenance: Provenance | None) -> tuple[View, QuestionBank] | None:
    """An unedited file whose rows all read back as they were written needs no second look at its input."""
    if not (provenance and provenance.rows):
        return None
    view = View(read_cells(path), provenance, None)
    return (
        (view, provenance.bank) if view.written is not None and (view.written["status"] >= 0).all() else None
    )


def _questions_now(
    path: Path, provenance: Provenance | None, given: Path | str | None, model: Path | None
) -> QuestionBank:
    """Those given, else those that the file was scored with, else those beside it, else the model's."""
    recorded = provenance.question_file.follow(path) if provenance and provenance.question_file else None
    if given or (recorded and recorded.is_file()):
        return read_questions(Path(given or recorded or ""))
    if not (provenance and provenance.model and not recorded) and (beside := questions_beside(path.parent)):
        return read_questions(beside)
    return open_bundle(model).questions if model or not provenance else provenance.bank


def _as_scored(then: QuestionBank, now: QuestionBank) -> QuestionBank:
    """Today's points and references apply, but a score stays on the scale that it was given on."""
    bank = {}
    for key, old in then.items():
        new = now.get(key)
        if new and new.content_key == old.content_key:
            bank[key] = new
        else:
            same_text = new and replace(new, scores=old.scores).content_key == old.content_key
            bank[key] = replace(old, references=(), points=new.points if new and same_text else old.points)
    return bank


def _answers(view: View) -> tuple[pa.Table, Ints]:
    """The rows to report, and the index of each in the view, or -1."""
    if not view.roster:
        rows, given = view.rows, np.full(len(view.table), np.nan)
        if view.written is not None:
            from_input = (view.written["basis"] == Basis.INPUT) & np.isclose(
                view.written["score"], view.grades
            )
            given = np.where(from_input, view.grades, np.nan)
        return rows.set_column(rows.num_columns - 1, "human_score", score_array(given)), np.arange(len(rows))
    # A row that the input has twice is matched under the index of either.
    keys, matched = pa.array(view.roster_keys), np.flatnonzero(view.matches >= 0)
    found = pc.index_in(keys, keys.take(view.matches[matched])).fill_null(-1).to_numpy()
    return view.roster.table, np.append(matched, -1)[found]


def _decisions(view: View, places: Ints, bank: QuestionBank) -> tuple[np.ndarray, pa.Table, Flags, Flags]:
    """The model's part of each row as far as the file shows it: its DECISION and its match.

    Then which rows were asked, and which are not to be trusted even with a person's grade.
    """
    decided, statuses, scores = undecided(len(view.table) + 1), view.statuses, view.numbers("score")
    reasons = (
        pc.index_in(trimmed(view.table, "reason"), pa.array(REASONS, pa.string())).fill_null(NONE).to_numpy()
    )
    by_model, is_precedent = statuses != _HUMAN, np.zeros(len(statuses), bool)
    intact = foreign = np.ones(len(statuses), bool)
    if (written := view.written) is not None:
        foreign = written["status"] < 0
        statuses = np.where(statuses < 0, written["status"], statuses)
        intact = (statuses == written["status"]) & np.isclose(
            scores, written["score"], 1e-6, 1e-5, equal_nan=True
        )
        by_model, is_precedent = written["basis"] <= Basis.PRECEDENT, written["basis"] == Basis.PRECEDENT
    ids = trimmed(view.rows, "question_id")
    own = decided[:-1]
    own["score"] = on_scale(np.where(intact, scores, np.nan), ids, bank, view.place)
    own["confidence"], own["similarity"] = view.numbers("confidence"), view.numbers("similarity")
    own["precedent"] = np.where(is_precedent, own["score"], np.nan)
    vouched = intact & by_model & (statuses == _AUTO) & ~np.isnan(own["score"])
    usual = np.where(by_model & (reasons != NONE), reasons, REASONS.index(Reason.NO_EVIDENCE))
    own["reason"] = np.select([vouched, intact], [NONE, usual], REASONS.index(Reason.ALTERED))
    decided["reason"][-1] = REASONS.index(Reason.ALTERED)

    rows = pa.array(places, mask=places < 0)
    matches = {name: trimmed(view.table, name).take(rows) for name in ("reference_id", "feedback")}
    asked = np.append(statuses != _NOT_ASKED, True)[places]
    if (
        view.roster
        and view.provenance
        and (listed := view.provenance.written_rows(view.roster_keys)) is not None
    ):
        asked = listed["status"] != _NOT_ASKED
    altered = foreign[places] if written is not None and not view.roster else np.zeros(len(places), bool)
    emptied = {name: pc.if_else(flags(pc.equal(cells, "")), None, cells) for name, cells in matches.items()}
    return decided[places], pa.table(emptied), asked, altered
