"""Writes scored files and samples. A workbook is laid out for the person who grades in it."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from grader.questions.bank import QuestionBank
from grader.responses.columns import QUESTION_TEXT, free_names
from grader.responses.labelled import SAMPLED
from grader.tables.formats import write_tables
from grader.tables.sheet import as_text
from grader.tables.xlsx import EXCEL_CELL, write_workbook
from grader.text import normalise_header, number_text

_IN_VIEW = (QUESTION_TEXT, "response", "score", "human_score", "status", "reason", "feedback")
_PROMPT_LENGTH = 1000
_REFERENCES = pa.schema(
    {
        "question_id": pa.string(),
        QUESTION_TEXT: pa.string(),
        "scores": pa.string(),
        "score": pa.float64(),
        "reference": pa.string(),
        "feedback": pa.string(),
        "reference_id": pa.string(),
        "context": pa.string(),
    }
)


def write_answers(tables: Iterable[pa.Table], path: Path, questions: QuestionBank, about: str = "") -> None:
    """Write one or more scored or sampled tables of one schema straight to `path`, which may be a draft."""
    if is_workbook(path):
        laid_out = (_for_grading(table, questions) for table in tables)
        write_workbook(laid_out, path, scales(questions), about, _references(questions))
    else:
        write_tables(tables, path, about=about)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def is_for_grading(table: pa.Table) -> bool:
    """Whether a table is a scored one or a sample."""
    names = set(table.column_names)
    return {"question_id", "response", "human_score"} <= names and not names.isdisjoint({"status", SAMPLED})


def scales(questions: QuestionBank) -> dict[str, tuple[float, ...]]:
    return {question.id: question.scores for question in questions.values()}


def _for_grading(table: pa.Table, questions: QuestionBank) -> pa.Table:
    if normalise_header(QUESTION_TEXT) in map(normalise_header, table.column_names):
        table = table.rename_columns(free_names(table.column_names, [QUESTION_TEXT]))
    ids = as_text(table["question_id"]).dictionary_encode()
    texts = [
        _shorten(questions[key].question, _PROMPT_LENGTH) if key in questions else key
        for key in ids.dictionary.to_pylist()
    ]
    table = table.append_column(QUESTION_TEXT, pa.array(texts, pa.string()).take(ids.indices))
    first = [name for name in _IN_VIEW if name in table.column_names]
    return table.select(first + [name for name in table.column_names if name not in first])


def _references(questions: QuestionBank) -> pa.Table:
    """A row for each reference, best score first, and one for each question that has none."""
    rows = []
    for question in questions.values():
        about = {
            "question_id": question.id,
            QUESTION_TEXT: _shorten(question.question),
            "scores": ", ".join(map(number_text, question.scores)),
        }
        examples = [
            {
                "score": r.score,
                "reference": _shorten(r.text),
                "feedback": _shorten(r.feedback),
                "reference_id": r.id,
            }
            for r in sorted(question.references, key=lambda reference: -reference.score)
        ] or [{}]
        examples[0]["context"] = _shorten(question.context)
        rows += [about | example for example in examples]
    return pa.Table.from_pylist(rows, _REFERENCES)


def _shorten(text: str, length: int = EXCEL_CELL // 2) -> str:
    """For copies of what the question file holds in full. An answer is never shortened."""
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
