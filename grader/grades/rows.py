"""What identifies a row: who wrote it and what they wrote, never where it stands in a file."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints
from grader.questions.bank import QuestionBank
from grader.questions.plain import plain_answers
from grader.tables.sheet import as_text, flags
from grader.text import answer_key

ID_COLUMNS = ("response_id", "student_id", "attempt")
_NOT_THE_STUDENTS = ("question_id", "response", "human_score")


def hash_texts(texts: Iterable[str]) -> Ints:
    """64 bits for each text, the same in every process."""
    return np.frombuffer(b"".join([blake2b(text.encode(), digest_size=8).digest() for text in texts]), "<i8")


def trimmed(table: pa.Table, name: str) -> pa.Array:
    """A column as text, which is all empty where the table has no such column."""
    if name not in table.column_names:
        return pa.repeat("", table.num_rows)
    return pc.utf8_trim_whitespace(as_text(table[name]))


def are_anonymous(table: pa.Table) -> Flags:
    return flags(pc.and_(*(pc.equal(trimmed(table, name), "") for name in ("response_id", "student_id"))))


def row_keys(table: pa.Table) -> Ints:
    """Each row's author and exact answer. With the question, that is the row's identity.

    The author is the `response_id`, else the student and attempt, else whatever the other columns hold.
    The store keeps these keys, so a change here needs a new format version.
    """
    response_id, student, attempt = (trimmed(table, name) for name in ID_COLUMNS)
    author = pc.if_else(pc.equal(response_id, ""), _join(student, attempt), response_id)
    if (anonymous := are_anonymous(table)).any():
        others = (
            trimmed(table, name) for name in sorted(table.column_names) if name not in _NOT_THE_STUDENTS
        )
        author = pc.if_else(pa.array(anonymous), _join(student, *others), author)
    answer = pc.replace_substring(trimmed(table, "response"), "\r\n", "\n")
    return hash_texts(_join(author, answer).to_pylist())


def text_keys(
    questions: QuestionBank, question_ids: pa.Array | pa.ChunkedArray, responses: pa.Array | pa.ChunkedArray
) -> Ints:
    """Equal for answers that are the same text. The store keeps these too."""
    distinct = plain_answers(questions, question_ids, responses).dictionary_encode()
    keys = (answer_key(text, keep_tags=True) for text in distinct.dictionary.to_pylist())
    return hash_texts(keys)[distinct.indices.to_numpy()]


def with_question(keys: Ints, question_ids: pa.Array | pa.ChunkedArray) -> Ints:
    """Keys that also tell the questions of one file apart."""
    distinct = as_text(question_ids).dictionary_encode()
    return (
        keys
        ^ hash_texts(f"\0{name}" for name in distinct.dictionary.to_pylist())[distinct.indices.to_numpy()]
    )


def _join(*columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, "\0")
