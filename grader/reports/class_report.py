"""A page about a class: what students wrote, what it earned, and what is left to read."""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from grader.jobs.current import read_current
from grader.outcomes import WHY, Status
from grader.questions.bank import QuestionBank
from grader.questions.plain import shown_answer
from grader.reports.answer_groups import Answer, count_students, group_answers
from grader.reports.pages import check_page_name, write_page
from grader.responses.schema import GRADE_SCHEMA
from grader.scoring.scorer import Scorer
from grader.tables.formats import check_readable
from grader.tables.sheet import as_text
from grader.text import number_text

ENCODED_ANSWERS = 2000
"""How many unmatched answers are searched for new groups, shared among the questions. It bounds the time."""

_FEWEST_ENCODED = 50


@dataclass(frozen=True)
class ClassReport:
    """What was written, in counts."""

    output: Path
    questions: int
    answers: int
    to_review: int
    new_groups: int
    notes: list[str]
    """Edits in the scored file or a sample that could not be used."""


def write_report(
    scored: Path | str,
    output: Path | str,
    *,
    questions: Path | str | None = None,
    model: Path | str | None = None,
    grades: Path | str | None = None,
    device: str = "auto",
) -> ClassReport:
    """Write one self-contained HTML page about a scored file. It shows the file's grades and gives none.

    The questions and the model, which finds the new groups, default to those that the file was scored with.
    """
    source, page = Path(scored), Path(output)
    check_readable(source)
    check_page_name(page, [source])
    current = read_current(source, questions=questions, model=model, grades=grades)
    scorer = Scorer(current.model, current.questions, device=device)

    answers = _by_question(current.table, current.questions)
    # Unlike the bank's, the predictor's questions include the references that training picked.
    known = {question.id: question for question in scorer.predictor.questions if question.id in answers}
    max_encoded = max(_FEWEST_ENCODED, ENCODED_ANSWERS // max(len(answers), 1))
    sections = [
        group_answers(
            key, known.get(key), answers[key], scorer.scorer_of(key).predictor.encode_texts, max_encoded
        )
        for key in [*known, *sorted(answers.keys() - known.keys())]
    ]
    statuses: Counter[str] = Counter()
    for section in sections:
        statuses.update(section.statuses)
    write_page(
        page,
        "class.html",
        name=source.name,
        sections=sections,
        statuses=statuses,
        count_students=count_students,
        why=WHY,
        as_reference=_as_reference,
    )
    new_groups = sum(len(section.new_groups) for section in sections)
    return ClassReport(
        page, len(sections), statuses.total(), statuses[Status.REVIEW], new_groups, current.notes
    )


def _by_question(table: pa.Table, questions: QuestionBank) -> dict[str, list[Answer]]:
    """Rows that differ only in the student become one Answer."""
    named = [name for name in ("student_id", "response_id") if name in table.column_names]
    students = as_text(table[named[0]]).to_pylist() if named else [""] * len(table)
    typed = zip(*(as_text(table[name]).to_pylist() for name in ("question_id", "response")), strict=True)
    texts = (
        (shown_answer(questions[key], text) if key in questions else text).strip() for key, text in typed
    )
    columns = [as_text(table["question_id"]), *(table[name] for name in GRADE_SCHEMA.names)]
    alike: defaultdict[tuple[Any, ...], list[str]] = defaultdict(list)
    for student, *row in zip(students, texts, *(column.to_pylist() for column in columns), strict=True):
        alike[tuple(row)].append(student)
    answers: defaultdict[str, list[Answer]] = defaultdict(list)
    for (text, question_id, *grade), who in alike.items():
        answer = Answer(text, **dict(zip(GRADE_SCHEMA.names, grade, strict=True)), students=sorted(who))
        if answer.status != Status.NOT_ASKED:
            answers[question_id].append(answer)
    return answers


def _as_reference(answer: Answer) -> str:
    """An entry for a question's `references`, on one line so that it can be pasted at any indentation."""
    score = "null" if answer.score is None else number_text(answer.score)
    text = yaml.safe_dump(
        " ".join(answer.text.split()), default_style='"', allow_unicode=True, width=sys.maxsize
    )
    return f'- {{score: {score}, text: {text.strip()}, feedback: ""}}'
