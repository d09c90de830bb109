"""A small invented quiz, and ways to put it in files."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import xlsxwriter

from grader.jobs.current import read_current
from grader.questions.question_file import read_questions
from grader.tables.formats import open_sheet

EXAMPLES = Path(__file__).parent / "biology"
QUESTION_FILE = EXAMPLES / "questions.yaml"
QUESTIONS = read_questions(QUESTION_FILE)
SEEDLING, SOIL, HEART = (question.question for question in QUESTIONS.values())
HEADER = ["student_id", "question_id", "response"]
ANSWERS = [
    ["007", "1a", "It has no light, so it cannot make food."],
    ["007", "2", "Muscles need more oxygen."],
    ["012", "1a", "It is too cold in there."],
    ["012", "2", "Because you are scared."],
]
GRADER = [sys.executable, "-c", "from grader.cli import main; main()"]


def csv_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def save(path, rows, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        return save_workbook(path, {"Sheet1": rows})
    path.write_bytes(csv_text(rows, **dialect).encode(encoding))
    return path


def save_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


def cells(path):
    """A CSV file or workbook as a spreadsheet shows it."""
    with open_sheet(path, lambda row: True, 1000) as sheet:
        return pa.concat_tables(chunk.table for chunk in sheet.chunks).to_pylist()


def type_grades(path, grades, change=lambda row: row, **how):
    """Fill in `human_score` by row position, and save the file again."""
    rows = cells(path)
    for at, grade in grades.items():
        rows[at]["human_score"] = grade
    rows = [change(row) for row in rows]
    save(path, [list(rows[0]), *(list(row.values()) for row in rows)], **how)


def read_scored(path):
    return read_current(path).table


def human_grades(path):
    """The grades that a scored file was written with."""
    rows = (row for row in cells(path) if row["status"] == "human")
    return {(row.get("student_id"), row["question_id"]): float(row["score"]) for row in rows}


def columns(table, *names):
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def many_answers(count):
    ids = list(QUESTIONS)
    return [[f"s{at // 3}", ids[at % 3], f"the plant needs light for {at} days"] for at in range(count)]


def grader(*arguments, **how):
    return subprocess.run([*GRADER, *map(str, arguments)], capture_output=True, text=True, check=False, **how)
