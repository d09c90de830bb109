"""People's grades, gathered from files or tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from grader.errors import GraderError
from grader.questions.bank import QuestionBank
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.labelled import SAMPLED, LabelledAnswers
from grader.responses.left_out import describe_causes, usable_rows
from grader.responses.reading import as_responses, read_responses

Source: TypeAlias = Path | str | pa.Table
"""A file of answers, or an Arrow table of them."""

_Key: TypeAlias = tuple[str, str, str]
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
    ungraded: list[tuple[str, str]]
    """The question id and text of each answer that nobody graded."""


def gather(tables: Iterable[pa.Table], questions: QuestionBank, name: str) -> Gathered:
    """Where several tables grade the same student's same answer, the last one's grade stands."""
    left_out: Counter[str] = Counter()
    kept: dict[_Key, list[tuple[str, str, int, str, str]]] = {}
    written: Counter[_Key] = Counter()
    for table in tables:
        found: dict[_Key, list[tuple[str, str, int, str, str]]] = {}
        in_table: Counter[_Key] = Counter()
        names = ("question_id", "response", "human_score", "student_id", "response_id", SAMPLED)
        for usable, question, text, score, student, row_id, how in zip(
            usable_rows(table, questions, left_out), *(cells(table, name) for name in names), strict=True
        ):
            key = str(student or row_id), question, text.strip()
            in_table[key] += 1
            if usable:
                # A scored file repeats a sample's grades, without saying how they were chosen.
                how = how or (kept[key][0][-1] if key in kept else "")
                label = questions[question].scores.index(score)
                found.setdefault(key, []).append((question, text, label, student or "", how))
        left_out["graded again in a later file"] += sum(len(kept[key]) for key in found.keys() & kept.keys())
        kept |= found
        written |= in_table
    if not kept:
        raise GraderError(
            f"No graded answer in {name}: {describe_causes(left_out)}. Fill in the human_score "
            "column, or name the column of grades with --human-score-column."
        )
    written.subtract({key: len(rows) for key, rows in kept.items()})
    answers = LabelledAnswers.of(*zip(*(row for rows in kept.values() for row in rows), strict=True))
    return Gathered(
        answers, +left_out, [(question, text) for _, question, text in written.elements() if text]
    )


def read_labelled(
    sources: Sequence[Source], questions: QuestionBank, columns: ReadOptions = DEFAULTS
) -> tuple[LabelledAnswers, Counter[str]]:
    """The graded answers, and how many rows were left out for each cause."""
    tables = (answers_in(source, questions, columns) for source in sources)
    return gather(tables, questions, ", ".join(map(name_of, sources)))[:2]
