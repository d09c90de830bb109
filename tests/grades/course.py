"""A folder with an export and its questions, and a teacher's ways with the scored file."""

from dataclasses import replace
from pathlib import Path

from quiz import HEADER, QUESTIONS, cells, human_grades, save

from grader.grades.history import history
from grader.grades.store import GradeStore
from grader.jobs.file import score_job
from grader.jobs.job import plan_job
from grader.questions.question_file import dump_questions


class Course:
    def __init__(self, folder, scorer, rows, questions=QUESTIONS, header=HEADER, output="export.scored.csv"):
        self.folder, self.scorer, self.header = Path(folder), scorer, header
        self.source, self.output = self.folder / "export.csv", self.folder / output
        self.export(rows)
        self.ask(questions)

    def export(self, rows):
        save(self.source, [self.header, *rows])

    def ask(self, questions):
        self.questions = questions
        (self.folder / "questions.yaml").write_text(dump_questions(questions), encoding="utf-8")
        self.scorer = self.scorer.with_questions(questions)

    def change(self, key, **fields):
        self.ask(self.questions | {key: replace(self.questions[key], **fields)})

    def score(self, **options):
        return score_job(
            plan_job(self.source, self.output, model=self.scorer.bundle.path, **options), self.scorer
        )

    def edit(self, change, path=None, to=None):
        """`change` takes the rows as dictionaries, and returns those to save, or None for all."""
        rows = cells(path or self.output)
        rows = change(rows) or rows
        return save(to or path or self.output, [list(rows[0]), *(list(row.values()) for row in rows)])

    def type(self, entries, column="human_score", **where):
        """`entries` are by student and question."""

        def fill(rows):
            for row in rows:
                row[column] = entries.get((row["student_id"], row["question_id"]), row[column])

        return self.edit(fill, **where)

    @property
    def grades(self):
        return human_grades(self.output)

    def column(self, name):
        return {(row["student_id"], row["question_id"]): row[name] for row in cells(self.output)}

    @property
    def history(self):
        with GradeStore(self.folder / "grades.sqlite") as store:
            return [row for table in history(store) for row in table.to_pylist()]


def as_a_spreadsheet_saves(rows):
    """Ids and answers that look like numbers become numbers."""
    for row in rows:
        for name in {"student_id", "question_id", "response"} & row.keys():
            if row[name].replace(".", "", 1).isdigit():
                row[name] = f"{float(row[name]):g}"
    return rows


def without(*names):
    return lambda rows: [{key: cell for key, cell in row.items() if key not in names} for row in rows]
