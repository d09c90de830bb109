"""Taking the edits of views into the store."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from grader.errors import GraderError
from grader.files import file_hash, reading
from grader.grades.edits import Circumstances, Edit, Edits, find_edits
from grader.grades.entries import questions_shown
from grader.grades.leftovers import has_leftovers
from grader.grades.migration import likely_bank, old_provenance, recorded_bank, unmatched_edits
from grader.grades.provenance import Link, Provenance, parse_provenance
from grader.grades.recording import user_name
from grader.grades.samples import listed_samples, sampled_sources
from grader.grades.store import STORE_NAME, GradeStore
from grader.grades.views import Source, View, read_cells, read_roster
from grader.questions.bank import QuestionBank
from grader.records import (
    UNMATCHED_SUFFIX,
    Kind,
    kind_of,
    read_record,
    record_path,
    recorded_outputs,
    relative_path,
    was_saved_since,
)
from grader.responses.columns import DEFAULTS
from grader.text import some

_NOT_SCORED = "exists and is not a scored file"


@dataclass(frozen=True)
class Intake:
    """What became of one file."""

    path: Path
    grades: int = 0
    withdrawn: int = 0
    comments: int = 0
    unplaced: list[int] = field(default_factory=list)
    """The numbers of the rows whose entry was not taken in."""
    ignored: bool = False
    """Whether it was read as an older copy, which undoes nothing."""
    error: str = ""
    leftovers: bool = False

    def notes(self) -> Iterator[str]:
        """What the user needs to know."""
        counts = {"grade": self.grades, "comment": self.comments, "withdrawal": self.withdrawn}
        if taken := [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items() if count]:
            yield f"Took in {', '.join(taken)} from {self.path}."
        if self.unplaced:
            yield (
                f"{self.path}, row {some([str(row) for row in self.unplaced])}: not taken in, because "
                "the row no longer says whose answer it is. Score again, and grade it there."
            )
        if self.ignored:
            yield (
                f"{self.path} is an older copy, so it undid nothing. To change or withdraw a grade, score "
                "again and then open the scored file."
            )
        if self.error:
            yield f"Edits were not taken in: {self.error}"


def provenance_of(record: dict[str, Any]) -> Provenance | None:
    return parse_provenance(record) or old_provenance(record)


def store_path(output: Path, given: Path | str | None = None) -> Path:
    """The store that is given, else the one that the output was made with, else the one in its folder."""
    if given:
        return Path(given)
    provenance = parse_provenance(read_record(output))
    return provenance.store.follow(output) if provenance and provenance.store else output.parent / STORE_NAME


def is_as_written(path: Path, store: GradeStore, record: dict[str, Any]) -> bool:
    """Whether nobody has edited a view, and the store has all that it shows."""
    if record.get("output_sha256") != file_hash(path):
        return False
    provenance = parse_provenance(record)
    return provenance.shows(store) if provenance else not record.get("summary", {}).get("kept_grades")


def open_view(
    path: Path, record: dict[str, Any], now: QuestionBank | None, source: Source | None = None
) -> tuple[View, QuestionBank]:
    """A view, and the questions that it was written with. `source` may be its input under a new name."""
    provenance = provenance_of(record)
    sources = [source] if source else []
    then = now
    if provenance:
        sources.insert(0, Source(provenance.source.follow(path), provenance.options))
        then = provenance.bank or recorded_bank(path, record, now)
    banks = [bank for bank in (then, now) if bank]
    view = View(
        read_cells(path),
        provenance,
        read_roster(sources, provenance.source_sha256 if provenance else None, banks),
    )
    if not then and not now:
        raise GraderError(f"The questions of {path} have changed or moved. Score its input again.")
    return view, questions_shown(view, then) if then else likely_bank(
        view, now or {}, record.get("fingerprints")
    )


def take_in(
    view: View,
    then: QuestionBank,
    store: GradeStore,
    now: QuestionBank | None = None,
    *,
    record: dict[str, Any],
    who: str = "",
) -> Intake:
    """Store a view's edits, all or none. Taking in the same file again changes nothing.

    `record` is the view's own, or empty for a copy from elsewhere.
    """
    path, provenance = view.path, parse_provenance(record)
    origin, written, sha256, saved = (
        relative_path(path, store.path),
        _version(record),
        file_hash(path),
        _saved(path),
    )
    states = store.query(
        "SELECT sha256, saved FROM intakes WHERE (origin, written) = (?,?) ORDER BY id", origin, written
    )
    hashes = [state[0] for state in states]
    older = bool(states) and sha256 != hashes[-1] and (sha256 in hashes or saved < states[-1][1])
    if provenance and sha256 != record["output_sha256"]:
        older |= sha256 in provenance.earlier_sha256 or saved < _saved(record_path(path))
    facts = Circumstances(
        then=then,
        now=now or then,
        who=who or (provenance and provenance.who) or user_name(),
        origin=origin,
        revision=provenance.revision if provenance and provenance.shows(store) else None,
        older=older,
        overrules_input=bool(record)
        and not provenance
        and bool(record.get("corrections") or (view.roster and view.roster.unchanged)),
    )
    revision, found = store.revision, _find(view, store, facts)
    parts, counts = iter(found.parts), Counter[str]()
    if (first := list(islice(parts, 1))) or store.revision:
        with store.transaction() as connection:
            if store.revision != revision:  # Another process wrote meanwhile.
                found = _find(view, store, facts)
                first, parts = [], iter(found.parts)
            for edits in chain(first, parts):
                append_edits(store, edits, facts)
                decisions = [edit.decision for edit in edits]
                counts.update(
                    grades=sum(one.score is not None for one in decisions),
                    withdrawn=sum(one.score is None and bool(one.replaces) for one in decisions),
                    comments=sum(one.comment is not None for one in decisions),
                )
            saved *= not found.unplaced  # Then every later run tries it again, and says so.
            if (sha256, saved) not in states[-1:] and not older:
                connection.execute(
                    "INSERT INTO intakes VALUES (NULL,?,?,?,?)", (origin, written, sha256, saved)
                )
    return Intake(
        path, counts["grades"], counts["withdrawn"], counts["comments"], found.unplaced, found.older
    )


def _find(view: View, store: GradeStore, facts: Circumstances) -> Edits:
    if view.path.name.endswith(UNMATCHED_SUFFIX):
        known = store.query("SELECT 1 FROM intakes WHERE origin = ?", facts.origin)
        edits = [] if known else unmatched_edits(view, facts.then)
        return Edits([edits] if edits else [], [], False)
    return find_edits(view, store, facts)


def append_edits(store: GradeStore, edits: Sequence[Edit], facts: Circumstances) -> None:
    numbers = {}
    for question in {id(edit.question): edit.question for edit in edits}.values():
        bank = next(
            (b for b in (facts.then, facts.now) if b.get(question.id) is question), {question.id: question}
        )
        numbers[id(question)] = store.add_questions(bank, [question.id])[question.id]
    decisions = [edit.decision._replace(question=numbers[id(edit.question)]) for edit in edits]
    store.append(decisions, who=facts.who, origin=facts.origin)


def take_in_output(output: Path, store: GradeStore, questions: QuestionBank, source: Source | None) -> Intake:
    """Take in a scored file that is about to be replaced, or refuse if it is something else."""
    with reading(output):
        if not output.exists() or not output.stat().st_size:
            return Intake(output)
    record = read_record(output)
    if record and kind_of(output) != Kind.SCORED:
        raise GraderError(f"{output} {_NOT_SCORED}. Choose another output.")
    unmatched = output.with_name(output.name + UNMATCHED_SUFFIX)
    if is_as_written(output, store, record) and ("view" in record or not unmatched.exists()):
        return Intake(output)
    try:
        view, then = open_view(output, record, questions, source)
        if not record and not (view.has("human_score") and (view.statuses >= 0).any()):
            raise GraderError(f"{output} {_NOT_SCORED}.")
        result = take_in(view, then, store, questions, record=record)
        if "view" not in record and unmatched.exists():
            take_in(View(read_cells(unmatched), view.provenance, None), then, store, questions, record={})
    except GraderError as error:
        raise GraderError(
            f"{error} The file may hold grades, so it stays as it is. You can also choose another output."
        ) from None
    edited = record.get("output_sha256") != file_hash(output)
    return replace(result, leftovers=edited and (bool(result.unplaced) or has_leftovers(view, then)))


def take_in_folder(
    store: GradeStore,
    folder: Path,
    questions: QuestionBank | None,
    source: Source | None = None,
    skip: Path | None = None,
) -> list[Intake]:
    """Take in every view in the folder that belongs to this store. A faulty one is reported, and left."""
    results = []
    views = {
        path: read_record(path) for path in recorded_views(folder) if path != skip and _is_new(path, store)
    }
    for sampled in sampled_sources(folder):
        views |= {path: record for path, record in _samples_of(sampled).items() if _is_new(path, store)}
    for path, record in views.items():
        belongs = "sample" in record or (
            "summary" in record and store_path(path).resolve() == store.path.resolve()
        )
        try:
            if belongs and not is_as_written(path, store, record):
                # It may be of another quiz, so a grade that is off its scale is not tried on today's.
                results.append(take_in(*open_view(path, record, questions, source), store, record=record))
        except GraderError as error:
            results.append(Intake(path, error=str(error)))
    return results


def take_in_samples(
    store: GradeStore, source: Source, questions: QuestionBank, folders: Sequence[Path]
) -> list[Intake]:
    """Take in the samples of one input: those on its list, and those in these folders."""
    samples = _samples_of(source.path)
    for path in (path for folder in folders for path in recorded_views(folder) if _is_new(path, store)):
        provenance = parse_provenance(record := read_record(path))
        if "sample" in record and provenance and provenance.source.follow(path) == source.path.resolve():
            samples[path.resolve()] = record
    return [
        take_in(*open_view(path, record, questions, source), store, questions, record=record)
        for path, record in samples.items()
        if _is_new(path, store) and not is_as_written(path, store, record)
    ]


def recorded_views(folder: Path) -> list[Path]:
    """The files in a folder that have a record."""
    return sorted(path for path in recorded_outputs(folder) if path.is_file())


def _samples_of(source: Path) -> dict[Path, dict[str, Any]]:
    """The record of each listed sample. For one that has none, the list tells enough to make one."""
    return {
        path: read_record(path) or _listed_record(path, source, fingerprints)
        for path, fingerprints in listed_samples(source).items()
    }


def _listed_record(sample: Path, source: Path, fingerprints: list[str]) -> dict[str, Any]:
    provenance = Provenance(source=Link.to(source, sample), source_sha256="", options=DEFAULTS, questions=[])
    return {
        "sample": True,
        "output_sha256": "",
        "fingerprints": fingerprints,
        "view": provenance.as_fact(sample),
    }


def _is_new(path: Path, store: GradeStore) -> bool:
    """Whether a file was saved since it was written or last taken in. This does not read it."""
    if record_path(path).exists() and not was_saved_since(path):
        return False
    sql = "SELECT saved FROM intakes WHERE origin = ? ORDER BY id DESC LIMIT 1"
    return store.query(sql, relative_path(path, store.path)) != [(_saved(path),)]


def _version(record: dict[str, Any]) -> str:
    return f"{record.get('output_sha256', '')} {record.get('view', {}).get('revision', '')}".strip()


def _saved(path: Path) -> int:
    """A file's modification time, or 0 if it is not there."""
    with reading(path):
        return path.stat().st_mtime_ns if path.exists() else 0
