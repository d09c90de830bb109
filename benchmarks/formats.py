"""Wide and xlsx files against plain CSV: python benchmarks/formats.py DATA WORK

The answers are short and the model is the default preset's, where the format matters most.
"""

from pathlib import Path

import pyarrow as pa
import typer
from workloads import SETS, distinct_answers, print_table, time_score, trained

import grader
from grader.responses.reading import write_table

QUESTIONS = 10
CASES = {"Plain CSV": "long.csv", "Wide CSV": "wide.csv", "Wide xlsx, in and out": "wide.xlsx"}


def main(data: Path, work: Path, answers: list[int] = [20_000, 200_000]) -> None:  # noqa: B006
    work.mkdir(parents=True, exist_ok=True)
    model, rows = trained(data, SETS["short"], work), []
    questions = list(grader.Scorer(model).questions)[:QUESTIONS]
    for count in answers:
        students = [f"s{number}" for number in range(count // len(questions))]
        texts = distinct_answers(data, "short", len(students) * len(questions))["response"].to_pylist()
        long = {
            "student_id": [student for student in students for _ in questions],
            "question_id": questions * len(students),
            "response": texts,
        }
        wide = {"student_id": students} | {
            key: texts[at :: len(questions)] for at, key in enumerate(questions)
        }
        seconds = []
        for name in CASES.values():
            source = work / name
            write_table(pa.table(long if source.stem == "long" else wide), source)
            seconds.append(time_score(source, work, "--model", model, "--device", "cpu").seconds)
        rows.append([f"{count:,}", *(f"{taken:.1f} s ({taken / seconds[0]:.2f}x)" for taken in seconds)])
    print_table(["Answers", *CASES], rows)


if __name__ == "__main__":
    typer.run(main)
