"""Writing to the store from a program: grades as they are given, and what a sitting leaves behind."""

import getpass
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from grader.grades.rows import ID_COLUMNS, row_keys, text_keys, trimmed
from grader.grades.store import Decision, GradeStore, stands
from grader.questions.bank import QuestionBank
from grader.tables.sheet import as_text


class Settled(NamedTuple):
    """A sitting's score for a text that nobody read. `agreement` is the audit's, or 0 for a suggestion."""

    text: str
    score: float
    confidence: float
    agreement: float


def user_name() -> str:
    with suppress(KeyError, OSError):  # A container may run under an id that has no name.
        return getpass.getuser()
    return ""


def blank_decisions(rows: pa.Table, questions: QuestionBank) -> list[Decision]:
    """For each row as it was read, a decision that names it and decides nothing yet."""
    columns = (
        row_keys(rows).tolist(),
        text_keys(questions, trimmed(rows, "question_id"), rows["response"]).tolist(),
        *(trimmed(rows, name).to_pylist() for name in ID_COLUMNS),
        as_text(rows["response"]).to_pylist(),
    )
    return [
        Decision(0, *cells, None, input_score=given)  # type: ignore[call-arg, misc]
        for *cells, given in zip(*columns, rows["human_score"].to_pylist(), strict=True)
    ]


def grade_texts(
    store: GradeStore,
    questions: QuestionBank,
    rows: pa.Table,
    score: float | None,
    comment: str | None = None,
    *,
    who: str,
    origin: str,
    seen: int | None = None,
    for_text: bool = True,
) -> None:
    """Give these rows a score, or withdraw theirs with None. It is on disk when this returns.

    `rows` are as they were read, with all their columns. Unless `for_text` is off, repeats of their texts get
    the score and comment too. Grades that reached the store after the revision `seen` stay, as conflicts.
    """
    ids = as_text(rows["question_id"]).to_pylist()
    with store.transaction():
        numbers, today = store.add_questions(questions, set(ids)), store.find_questions(questions)
        latest = store.revision if seen is None else seen
        decisions = []
        for key, blank in zip(ids, blank_decisions(rows, questions), strict=True):
            earlier = store.query(
                f"""SELECT id, question, score FROM decisions
                WHERE (row_key = ? OR (? AND for_text AND text_key = ?)) AND id <= ? AND {stands()}""",
                *(blank.row_key, for_text, blank.text_key, latest),
            )
            replaced = {number: saw for number, question, saw in earlier if today.get(question) == key}
            decisions.append(
                blank._replace(
                    question=numbers[key],
                    score=score,
                    comment=comment,
                    saw=replaced[max(replaced)] if replaced else None,
                    for_text=for_text,
                    replaces=list(replaced),
                )
            )
        store.append(decisions, who=who, origin=origin)


def settle(
    store: GradeStore,
    questions: QuestionBank,
    question_id: str,
    scores: Iterable[Settled],
    *,
    model: str,
    revoke: Iterable[str] = (),
) -> None:
    """Keep a sitting's scores for one question, in place of earlier ones for these texts and for `revoke`."""
    scores = list(scores)
    texts = pa.array([*(one.text for one in scores), *revoke], pa.string())
    keys = text_keys(questions, pa.repeat(question_id, len(texts)), texts).tolist()
    with store.transaction() as connection:
        number = store.add_questions(questions, [question_id])[question_id]
        same = [stored for stored, key in store.find_questions(questions).items() if key == question_id]
        connection.executemany(
            "DELETE FROM settled WHERE text_key = ? AND question = ?",
            ((key, stored) for key in keys for stored in same),
        )
        connection.executemany(
            "INSERT OR REPLACE INTO settled VALUES (NULL,?,?,?,?,?,?)",
            ((key, number, *map(float, one[1:]), model) for key, one in zip(keys, scores, strict=False)),
        )


def save_sitting(store: GradeStore, name: str, state: Any) -> None:
    with store.transaction() as connection:
        connection.execute("INSERT OR REPLACE INTO sittings VALUES (?,?)", (name, json.dumps(state)))


def load_sitting(store: GradeStore, name: str) -> Any:
    """What `save_sitting` was last given under this name, or None."""
    found = store.query("SELECT state FROM sittings WHERE name = ?", name)
    return json.loads(found[0][0]) if found else None
