"""People's grades, gathered from files or tables."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from grader.errors import GraderError
from grader.questions.bank import QuestionBank
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.labelled import SAMPLED, LabelledAnswers
from grader.responses.reading import as_responses, read_responses

Source: TypeAlias = Path | str | pa.Table
"""A file of answers, or an Arrow table of them."""


def answers_in(source: Source, questions: QuestionBank | None, columns: ReadOptions = DEFAULTS) -> pa.Table:
    if isinstance(source, Path | str):
        return read_responses(Path(source), questions, columns)
    return as_responses(source, questions, columns)


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, Path | str) else "the table"


def cells(table: pa.Table, name: str) -> list[Any]:
    """A column's values, or all None where the table has no such column."""
    return table[name].to_pylist() if name in table.column_names else [None] * len(table)


def read_labelled(
    sources: Sequence[Source], questions: QuestionBank, columns: ReadOptions = DEFAULTS
) -> tuple[LabelledAnswers, Counter[str]]:
    """The graded answers, and how many rows were left out for each cause.

    Where several files grade the same student's same answer, the last file's grade stands.
    """
    left_out: Counter[str] = Counter()
    kept: dict[tuple[object, str, str], list[tuple[str, str, int, str, str]]] = {}
    for source in sources:
        table = answers_in(source, questions, columns)
        found: dict[tuple[object, str, str], list[tuple[str, str, int, str, str]]] = {}
        names = ("question_id", "response", "human_score", "student_id", "response_id", SAMPLED)
        for question, text, score, student, row_id, how in zip(
            *(cells(table, name) for name in names), strict=True
        ):
            if score is None:
                left_out["without a human_score"] += 1
            elif question not in questions:
                left_out["to questions that are not in the question file"] += 1
            elif not text.strip():
                left_out["blank"] += 1
            else:
                key = str(student or row_id), question, text.strip()
                # A scored file repeats a sample's grades, without saying how they were chosen.
                how = how or (kept[key][0][-1] if key in kept else "")
                level = questions[question].scores.index(score)
                found.setdefault(key, []).append((question, text, level, student or "", how))
        left_out["graded again in a later file"] += sum(len(kept[key]) for key in found.keys() & kept.keys())
        kept |= found
    if not kept:
        causes = (
            ", ".join(f"{count:,} {cause}" for cause, count in (+left_out).items()) or "there are no rows"
        )
        raise GraderError(
            f"No graded answer in {', '.join(map(name_of, sources))}: {causes}. Fill in the human_score "
            "column, or name the column of grades with --human-score-column."
        )
    return LabelledAnswers.of(*zip(*(row for rows in kept.values() for row in rows), strict=True)), +left_out
