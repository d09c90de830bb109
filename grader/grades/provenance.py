"""What the record beside a view says: how the view stood when it was written, so that edits can be told."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Ints
from grader.errors import GraderError
from grader.grades.rows import row_keys, with_question
from grader.grades.store import GradeStore
from grader.outcomes import Status
from grader.questions.bank import Question, QuestionBank, Reference
from grader.questions.question_file import read_questions
from grader.records import read_record, recorded_path, records_in, relative_path
from grader.responses.columns import ReadOptions
from grader.responses.reading import CHUNK_ROWS
from grader.tables.sheet import as_text

WRITTEN_ROW = np.dtype([("key", "<i8"), ("score", "<f4"), ("status", "i1"), ("basis", "i1")])
"""`key` names the row and its question, `status` is an index into STATUSES, and `basis` a `Basis`."""
STATUSES = pa.array(list(Status), pa.string())
MOST_WRITTEN_ROWS = 250_000
"""Nobody edits more rows by hand. A longer view's record lists none, and any edit leaves a copy of it."""
_EARLIER_VERSIONS, _EARLIER_WORDINGS = 20, 500


class Link(msgspec.Struct):
    """Another file. A copied folder has its own at the relative path; a moved view needs the absolute one."""

    relative: str
    absolute: str

    @classmethod
    def to(cls, path: Path, view: Path) -> "Link":
        return cls(relative_path(path, view), str(path.resolve()))

    def follow(self, view: Path) -> Path:
        nearby = recorded_path(self.relative, view)
        return Path(self.absolute) if not nearby.exists() and Path(self.absolute).exists() else nearby


class AskedQuestion(msgspec.Struct, omit_defaults=True):
    """A question without its references' texts, which may be students' answers."""

    id: str
    question: str
    scores: tuple[float, ...]
    context: str = ""
    points: float | None = None
    feedback: dict[str, str] = {}

    @classmethod
    def of(cls, q: Question) -> "AskedQuestion":
        feedback = {reference.id: reference.feedback for reference in q.references if reference.feedback}
        return cls(q.id, q.question, q.scores, q.context, q.points, feedback)

    def as_question(self) -> Question:
        references = tuple(Reference(key, self.scores[-1], "", text) for key, text in self.feedback.items())
        return Question(self.id, self.question, self.scores, self.context, self.points, references)


class Provenance(msgspec.Struct, kw_only=True):
    """The `view` entry of a record."""

    source: Link
    source_sha256: str
    options: ReadOptions
    questions: list[AskedQuestion]
    earlier_questions: list[AskedQuestion] = []
    """The last form of each question whose text or scale has changed, by which an older copy is read."""
    earlier_feedback: list[str] = []
    """What the references' feedback once said, which in an older copy is no comment of a person's."""
    question_file: Link | None = None
    model: Link | None = None
    """None for the starter."""
    store: Link | None = None
    """None for the one in the view's own folder."""
    store_identity: str = ""
    revision: int = 0
    least_agreement: float = 0
    who: str = ""
    """The assistant that a sample was made for."""
    columns: list[str] = []
    sheets: dict[str, str] = {}
    earlier_sha256: list[str] = []
    rows: str = ""
    """A WRITTEN_ROW for each row, compressed. It holds no answer."""

    @property
    def bank(self) -> QuestionBank:
        return {question.id: question.as_question() for question in self.questions}

    def shows(self, store: GradeStore) -> bool:
        """Whether the store has all the decisions that the view was written with."""
        return not self.revision or (
            self.store_identity == store.identity and self.revision <= store.revision
        )

    def written_rows(self, keys: Ints) -> np.ndarray | None:
        """How the rows with these keys were written. One that was not has a status of -1."""
        if not self.rows:
            return None
        rows = np.frombuffer(zlib.decompress(b64decode(self.rows)), WRITTEN_ROW)
        found = rows[np.searchsorted(rows["key"], keys).clip(max=len(rows) - 1)]
        found[found["key"] != keys] = (0, np.nan, -1, 0)
        return found

    def as_fact(self, view: Path) -> dict[str, Any]:
        """For the new record of a view that is about to be replaced."""
        earlier = read_record(view)
        hashes = [*earlier.get("view", {}).get("earlier_sha256", []), earlier.get("output_sha256")]
        kept = list(dict.fromkeys(filter(None, hashes)))[-_EARLIER_VERSIONS:]
        today, before = self.bank, parse_provenance(earlier)
        changed = {
            old.id: old
            for old in ((*before.earlier_questions, *before.questions) if before else ())
            if old.id in today and old.as_question().content_key != today[old.id].content_key
        }
        wordings = [*before.earlier_feedback, *_feedback(before.questions)] if before else []
        dropped = set(wordings) - set(_feedback(self.questions))
        past = {
            "earlier_sha256": kept,
            "earlier_questions": list(changed.values()),
            "earlier_feedback": [text for text in dict.fromkeys(wordings) if text in dropped][
                -_EARLIER_WORDINGS:
            ],
        }
        return msgspec.to_builtins(msgspec.structs.replace(self, **past))


def _feedback(questions: list[AskedQuestion]) -> list[str]:
    return [text for question in questions for text in question.feedback.values()]


def parse_provenance(record: dict[str, Any]) -> Provenance | None:
    try:
        return msgspec.convert(record.get("view"), Provenance)
    except msgspec.ValidationError:
        return None


def question_files(folder: Path) -> list[Path]:
    """Those that the folder's views were made from, the latest first."""
    provenances = ((path, parse_provenance(record)) for path, record in records_in(folder).items())
    files = [p.question_file.follow(path) for path, p in provenances if p and p.question_file]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def questions_in_use(folder: Path) -> set[str]:
    """The content keys in those files today. A question that is still asked has not changed."""
    keys: set[str] = set()
    for file in question_files(folder):
        with suppress(GraderError):
            keys.update(question.content_key for question in read_questions(file).values())
    return keys


def asked_questions(questions: Iterable[Question]) -> list[AskedQuestion]:
    return [AskedQuestion.of(question) for question in questions]


def written_keys(answers: pa.Table) -> Ints:
    parts = (answers.slice(start, CHUNK_ROWS) for start in range(0, len(answers) or 1, CHUNK_ROWS))
    return np.concatenate([with_question(row_keys(part), part["question_id"]) for part in parts])


def status_indices(cells: pa.Array | pa.ChunkedArray) -> Ints:
    """Each cell's index into STATUSES, or -1."""
    return (
        pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells))), STATUSES).fill_null(-1).to_numpy()
    )


class WrittenRows:
    """Collects `Provenance.rows` as a view is written."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._count = 0

    def add(self, answers: pa.Table, grades: pa.Table) -> None:
        self._count += len(answers)
        if self._count <= MOST_WRITTEN_ROWS:
            rows = np.empty(len(answers), WRITTEN_ROW)
            rows["key"], rows["status"] = written_keys(answers), status_indices(grades["status"])
            rows["score"], rows["basis"] = grades["score"].to_numpy(), grades["basis"].to_numpy()
            self._parts.append(rows)

    def packed(self) -> str:
        if self._count > MOST_WRITTEN_ROWS:
            return ""
        rows = np.concatenate(self._parts)
        return b64encode(zlib.compress(rows[np.argsort(rows["key"], kind="stable")].tobytes(), 1)).decode()
