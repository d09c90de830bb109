"""`grades.sqlite`: every decision of a person. A decision is never changed; a later one replaces it."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple, Self
from uuid import uuid4

from grader.errors import GraderError
from grader.questions.bank import Question, QuestionBank, SameQuestion, twins

STORE_NAME = "grades.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"grdr")
_WAIT_FOR_WRITERS = 300
"""Seconds. Taking in a million grades holds the lock for a while."""


class Decision(NamedTuple):
    """What a person decided about one row. `schema.sql` explains the fields."""

    question: int
    row_key: int
    text_key: int
    response_id: str
    student_id: str
    attempt: str
    response: str
    score: float | None
    comment: str | None = None
    saw: float | None = None
    input_score: float | None = None
    for_text: bool = False
    sampled: str = ""
    replaces: Sequence[int] = ()


class Entry(NamedTuple):
    """A stored decision, without the student's id and answer. A grade `stands` until it is replaced."""

    id: int
    question: int
    score: float | None
    comment: str | None
    saw: float | None
    input_score: float | None
    sampled: str
    who: str
    origin: str
    stands: bool


class StoredQuestion(NamedTuple):
    question: Question
    twin: bool


class GradeStore:
    """The store at `path`, which reads as empty until its first write. Threads and processes may share it.

    A `scratch` store keeps its writes in memory, and leaves the file alone.
    """

    def __init__(self, path: Path, *, scratch: bool = False) -> None:
        self.path = path
        self._scratch = scratch
        self._in_memory = False
        self._connection: sqlite3.Connection | None = None
        self._lock = RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._guarded():
            connection = self._connect()
            return connection.execute(sql, values).fetchall() if connection else []

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Be the only writer. The block's changes are on disk when it ends, or else none of them is."""
        with self._guarded():
            connection = self._connect_to_write()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    @property
    def identity(self) -> str:
        """Tells this store, and copies of it, from any other. Empty while there is no file."""
        return next(iter(self.query("SELECT identity FROM store")), [""])[0]

    @property
    def revision(self) -> int:
        """The id of the latest decision."""
        return next(iter(self.query("SELECT max(id) FROM decisions")), [0])[0] or 0

    def stored_questions(self) -> dict[int, StoredQuestion]:
        rows = self.query("SELECT id, name, text, scores, context, twin FROM questions")
        return {
            number: StoredQuestion(Question(name, text, tuple(json.loads(scores)), context), bool(twin))
            for number, name, text, scores, context, twin in rows
        }

    def find_questions(self, questions: QuestionBank) -> dict[int, str]:
        """For each stored question that is one of these, its id today."""
        find = SameQuestion(questions)
        found = ((number, find(q, twin=twin)) for number, (q, twin) in self.stored_questions().items())
        return {number: question.id for number, question in found if question}

    def add_questions(self, questions: QuestionBank, wanted: Iterable[str]) -> dict[str, int]:
        """The store's number for each of the `wanted` ids."""
        shared, numbers = twins(questions), {}
        with self.transaction() as connection:
            for key in wanted:
                q = questions[key]
                fields = (
                    q.id,
                    q.context,
                    q.question,
                    json.dumps([float(s) for s in q.scores]),
                    key in shared,
                )
                columns = "(name, context, text, scores, twin)"
                connection.execute(f"INSERT OR IGNORE INTO questions {columns} VALUES (?,?,?,?,?)", fields)
                found = connection.execute(f"SELECT id FROM questions WHERE {columns} = (?,?,?,?,?)", fields)
                numbers[key] = found.fetchone()[0]
        return numbers

    def append(self, decisions: Sequence[Decision], *, who: str, origin: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        columns = ("id", *Decision._fields[:-1], "who", "origin", "time")
        with self.transaction() as connection:
            first = self.revision + 1
            # The indexes are of hashes, so many rows touch all their pages. This is 48 MB at most.
            connection.execute("PRAGMA cache_size = -48000")
            connection.executemany(
                f"INSERT INTO decisions ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})",
                ((at, *one[:-1], who, origin, now) for at, one in enumerate(decisions, first)),
            )
            connection.executemany(
                "INSERT OR IGNORE INTO replacements VALUES (?,?)",
                ((earlier, at) for at, one in enumerate(decisions, first) for earlier in one.replaces),
            )

    def histories(self, row_keys: Iterable[int], revision: int) -> dict[int, list[Entry]]:
        """The decisions on these rows, under any question, oldest first, as they stood at a revision."""
        rows = self.query(
            f"""SELECT row_key, {",".join(Entry._fields[:-1])}, {stands("?2")}
            FROM decisions WHERE row_key IN (SELECT value FROM json_each(?1)) AND id <= ?2 ORDER BY id""",
            json.dumps(list(row_keys)),
            revision,
        )
        found = defaultdict(list)
        for row in rows:
            found[row[0]].append(Entry._make(row[1:]))
        return found

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            raise GraderError(
                f"Cannot use {self.path}: {error}. Check the free space and the folder's permissions, close "
                "other programs that have it open, or name another store with --grades."
            ) from None
        except sqlite3.DatabaseError as error:
            raise self._not_a_store(str(error)) from None

    def _not_a_store(self, cause: str) -> GraderError:
        return GraderError(
            f"{self.path} is not a whole store of grades ({cause}), and was left as it is. Put back a copy, "
            "or name another store with --grades."
        )

    def _connect(self) -> sqlite3.Connection | None:
        if not self._connection and self.path.exists():
            connection = _open(self.path)
            try:
                if self._has_tables(connection):
                    self._connection = connection
            finally:
                if not self._connection:
                    connection.close()
        return self._connection

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise self._not_a_store("another program made it")
        if version > FORMAT_VERSION:
            raise GraderError(
                f"{self.path} has format version {version}, and this grader reads up to {FORMAT_VERSION}. "
                "Upgrade to a newer grader."
            )
        return bool(tables)

    def _connect_to_write(self) -> sqlite3.Connection:
        connection = self._connect()
        if connection and self._scratch == self._in_memory:
            return connection
        if not self._scratch:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        fresh = _open(":memory:" if self._scratch else self.path)
        if connection:
            connection.backup(fresh)
            connection.close()
        else:
            # Another process may be making the same tables, so each statement allows for them.
            schema = (files("grader.grades") / "schema.sql").read_text(encoding="utf-8")
            fresh.executescript(
                f"""BEGIN IMMEDIATE; {schema}
                INSERT OR IGNORE INTO store VALUES (1, '{uuid4()}');
                PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"""
            )
        self._connection, self._in_memory = fresh, self._scratch
        return fresh


def stands(revision: str = "later") -> str:
    """An SQL condition on `decisions`: it is a grade, and nothing up to `revision` has replaced it."""
    replaced = f"SELECT 1 FROM replacements WHERE earlier = decisions.id AND later <= {revision}"
    return f"(score IS NOT NULL AND NOT EXISTS ({replaced}))"


def _open(path: Path | str) -> sqlite3.Connection:
    # The default rollback journal leaves one whole file to copy, and unlike WAL it works on shared storage.
    return sqlite3.connect(path, _WAIT_FOR_WRITERS, isolation_level=None, check_same_thread=False)
