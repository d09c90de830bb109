"""Each command against `score` on the same input: python benchmarks/commands.py DATA WORK

The class answers istudio's questions, and the model is the starter unless --model names another. The CLI
is timed from start to exit, and the API in this process, which has made its imports. Only the time is
measured, so the grades are invented, but for those that `train` learns from.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import typer
from review_page import give_grades, served, wait_for_the_model
from workloads import GRADER, SETS, mixed_answers, print_table, run, write_csv

import grader
from grader.responses.reading import write_table

FIRST, READ, CLOSE = (
    "`review`, to the first answer",
    "`review`, until the model has read all",
    "`review`, closing",
)
GRADES_IN_A_SITTING, SAMPLE = 20, 50

Seconds = dict[str, float]


def a_class(data: Path, count: int) -> pa.Table:
    """Each student answers each question, and has a grade for it."""
    questions, rng = grader.read_questions(data / SETS["medium"] / "questions.yaml"), random.Random(0)
    answers = mixed_answers(data, "medium", count).sort_by("question_id")
    students = count // len(questions)
    ids = [key for key in questions for _ in range(students)]
    return pa.table(
        {
            "student_id": [f"s{number}" for _ in questions for number in range(students)],
            "question_id": ids,
            "response": answers["response"][: len(ids)],
            "human_score": [rng.choice(questions[key].scores) for key in ids],
        }
    )


class Course:
    """A folder with a class's export, and with the same rows graded."""

    def __init__(self, folder: Path, graded: pa.Table, questions: Path, model: Path | None) -> None:
        self.folder, self.questions, self.model, self._grades = (
            folder,
            questions,
            model,
            graded["human_score"],
        )
        self.graded = write_csv(graded, folder / "graded.csv")
        self.export = write_csv(graded.drop_columns("human_score"), folder / "export.csv")
        self.scored = folder / "export.scored.csv"
        (folder / "sitting").mkdir()
        self.reviewed = folder / "sitting" / "scored.csv"

    def fill_in_the_scored_file(self) -> None:
        """As a teacher does in a spreadsheet, so that `gradebook` has edits to take in."""
        table = pyarrow.csv.read_csv(
            self.scored, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True)
        )
        typed = pc.if_else(pc.equal(table["status"], "review"), self._grades, None)
        write_table(table.set_column(table.num_columns - 1, "human_score", typed), self.scored)


def by_cli(course: Course, train: bool) -> Seconds:
    folder = course.folder
    given = ["--questions", course.questions, *(["--model", course.model] if course.model else [])]

    def timed(*command: object) -> float:
        return run(*GRADER, *command).seconds

    seconds = {"`score`": timed("score", course.export, *given, "--device", "cpu")}
    if train:
        return seconds | {"`train`": timed("train", course.graded, *given[:2], "-o", folder / "model")}
    seconds["`sample`"] = timed("sample", course.export, *given, "-n", SAMPLE, "-o", folder / "sample.csv")
    seconds["`report`"] = timed("report", course.scored, "-o", folder / "report.html")
    course.fill_in_the_scored_file()
    seconds["`gradebook`"] = timed("gradebook", course.scored, "--for", "csv", "-o", folder / "totals.csv")
    seconds["`evaluate`"] = timed("evaluate", course.graded, *given)
    started = time.perf_counter()
    with served(course.export, *given, "-o", course.reviewed) as call:
        state, seconds[FIRST], seconds[READ] = wait_for_the_model(call, started)
        give_grades(call, state, GRADES_IN_A_SITTING)
        seconds[CLOSE] = call("close")[1]
    return seconds


def by_api(course: Course, train: bool) -> Seconds:
    folder, given, seconds = course.folder, {"questions": course.questions, "model": course.model}, {}

    @contextmanager
    def timing(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with timing("`score`"):
        grader.score_file(course.export, **given, device="cpu")
    if train:
        with timing("`train`"):
            grader.train(course.graded, course.questions, folder / "model")
        return seconds
    with timing("`sample`"):
        grader.write_sample(course.export, folder / "sample.csv", SAMPLE, **given)
    with timing("`report`"):
        grader.write_report(course.scored, folder / "report.html")
    course.fill_in_the_scored_file()
    with timing("`gradebook`"):
        grader.write_gradebook(course.scored, "csv", folder / "totals.csv")
    with timing("`evaluate`"):
        grader.evaluate(course.graded, grader.Scorer(**given))
    with timing(FIRST):
        review = grader.Review(course.export, course.reviewed, **given)
        review.next()
    seconds[READ] = seconds[FIRST]  # `next` waits for the model, unless another thread runs `prepare`.
    for _ in range(GRADES_IN_A_SITTING):
        if item := review.next():
            review.grade(item, review.questions[item.question_id].scores[0])
    with timing(CLOSE):
        review.close()
    return seconds


def main(
    data: Path,
    work: Path,
    answers: list[int] = [180, 18_000],  # noqa: B006
    grades: int = 450,
    model: Path | None = None,
) -> None:
    """`train` is timed on --grades real grades, and not at all with 0."""
    work.mkdir(parents=True, exist_ok=True)
    source = data / SETS["medium"]

    def timed(way: Callable[[Course, bool], Seconds], graded: pa.Table, train: bool = False) -> Seconds:
        with TemporaryDirectory(dir=work) as folder:
            return way(Course(Path(folder), graded, source / "questions.yaml", model), train)

    def report(classes: dict[str, pa.Table], train: bool = False) -> None:
        ways = {"CLI": by_cli, "API": by_api}
        columns = {
            f"{size}, {name}": timed(way, graded, train)
            for size, graded in classes.items()
            for name, way in ways.items()
        }
        rows = [
            [job, *(f"{own[job]:.2f} s ({own[job] / own['`score`']:.2f}x)" for own in columns.values())]
            for job in next(iter(columns.values()))
        ]
        print_table(["", *columns], rows)

    timed(by_api, a_class(data, min(*answers, 60)))  # Makes the imports.
    report({f"{count:,} answers": a_class(data, count) for count in answers})
    if grades:
        real = grader.read_responses(source / "train.csv").select(["question_id", "response", "human_score"])
        report(
            {f"{grades:,} grades": real.take(random.Random(0).sample(range(len(real)), grades))}, train=True
        )


if __name__ == "__main__":
    typer.run(main)
