"""People's grades, gathered from files or tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from grader.errors import GraderError
from grader.questions.bank import QuestionBank
from grader.questions.plain import plain_answers
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.labelled import SAMPLED, LabelledAnswers
from grader.responses.left_out import describe_causes, usable_rows
from grader.responses.reading import as_responses, read_responses

Source: TypeAlias = Path | str | pa.Table
"""A file of answers, or an Arrow table of them."""

RowKey: TypeAlias = tuple[str, str, str]
"""Who wrote an answer, the question's id, and the text."""


def answers_in(source: Source, questions: QuestionBank | None, columns: ReadOptions = DEFAULTS) -> pa.Table:
    if isinstance(source, Path | str):
        return read_responses(Path(source), questions, columns)
    return as_responses(source, questions, columns)


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, Path | str) else "the table"


def cells(table: pa.Table, name: str) -> list[Any]:
    """A column's values, or all None where the table has no such column."""
    return table[name].to_pylist() if name in table.column_names else [None] * len(table)


class Gathered(NamedTuple):
    answers: LabelledAnswers
    left_out: Counter[str]
    """How many rows were left out for each cause."""
    graded: Counter[RowKey]


def gather(tables: Iterable[pa.Table], questions: QuestionBank, name: str) -> Gathered:
    """Where several tables grade the same student's same answer, the last one's grade stands."""
    left_out: Counter[str] = Counter()
    kept: dict[RowKey, list[tuple[str, str, int, str, str]]] = {}
    for table in (_without_markup(table, questions) for table in tables):
        found: dict[RowKey, list[tuple[str, str, int, str, str]]] = {}
        usable_flags = usable_rows(table, questions, left_out)
        columns = (cells(table, name) for name in ("response", "human_score", "student_id", SAMPLED))
        for usable, key, text, score, student, how in zip(usable_flags, _keys(table), *columns, strict=True):
            question = key[1]
            if usable:
                # A scored file repeats a sample's grades, without saying how they were chosen.
                how = how or (kept[key][0][-1] if key in kept else "")
                label = questions[question].scores.index(score)
                found.setdefault(key, []).append((question, text, label, student or "", how))
        left_out["graded again in a later file"] += sum(len(kept[key]) for key in found.keys() & kept.keys())
        kept |= found
    if not kept:
        raise GraderError(
            f"No graded answer in {name}: {describe_causes(left_out)}. Fill in the human_score "
            "column, or name the column of grades with --human-score-column."
        )
    answers = LabelledAnswers.of(*zip(*(row for rows in kept.values() for row in rows), strict=True))
    return Gathered(answers, +left_out, Counter({key: len(rows) for key, rows in kept.items()}))


def ungraded_answers(
    tables: Iterable[pa.Table], questions: QuestionBank, graded: Counter[RowKey]
) -> list[tuple[str, str]]:
    """The question id and text of each answer that is not `graded`, once however many tables have it."""
    written: Counter[RowKey] = Counter()
    for table in tables:
        written |= Counter(_keys(_without_markup(table, questions)))
    return [(question, text) for _, question, text in (written - graded).elements() if text]


def _without_markup(table: pa.Table, questions: QuestionBank) -> pa.Table:
    """With the answers as the model reads them when it scores."""
    texts = plain_answers(questions, table["question_id"], table["response"])
    return table.set_column(table.column_names.index("response"), "response", texts)


def _keys(table: pa.Table) -> list[RowKey]:
    columns = (cells(table, name) for name in ("student_id", "response_id", "question_id", "response"))
    return [(str(s or r), question, text.strip()) for s, r, question, text in zip(*columns, strict=True)]


def read_labelled(
    sources: Sequence[Source], questions: QuestionBank, columns: ReadOptions = DEFAULTS
) -> tuple[LabelledAnswers, Counter[str]]:
    """The graded answers, and how many rows were left out for each cause."""
    tables = (answers_in(source, questions, columns) for source in sources)
    return gather(tables, questions, ", ".join(map(name_of, sources)))[:2]
