"""How time and memory grow with rows and questions: python benchmarks/scaling.py DATA WORK"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer
from workloads import Run, course_model, distinct_answers, print_table, run, time_score, write_csv

import grader
from grader.questions.question_file import dump_questions

API = """
import sys, grader, pyarrow.csv
scorer = grader.Scorer(sys.argv[2], device="cpu")
pyarrow.csv.write_csv(grader.score_table(pyarrow.csv.read_csv(sys.argv[1]), scorer), sys.argv[3])
"""


def with_questions(data: Path, answers: pa.Table, count: int, work: Path) -> tuple[Path, Path]:
    """The answers, dealt at random to `count` different questions with a reference for each score."""
    templates = list(grader.read_questions(data / "istudio" / "questions.yaml").values())
    bank = {}
    for number in range(count):
        template = templates[number % len(templates)]
        references = tuple(replace(r, text=f"{number}. {r.text}") for r in template.references[::4])
        bank[f"q{number}"] = replace(
            template, id=f"q{number}", question=f"{number}. {template.question}", references=references
        )
    (questions := work / f"{count}-questions.yaml").write_text(dump_questions(bank), encoding="utf-8")
    dealt = np.random.default_rng(0).choice(list(bank), len(answers))
    return write_csv(answers.set_column(0, "question_id", pa.array(dealt)), work / "dealt.csv"), questions


def main(
    data: Path, work: Path, rows: int = 100_000, question_rows: int = 100_000, many_questions: int = 2000
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model, output, table = course_model(data, "short", work), work / "api.csv", []

    def score(source: Path, *options: object) -> Run:
        return time_score(source, work, "--device", "cpu", *options)

    def report(label: str, count: int, taken: Run, base: Run, base_count: int) -> None:
        cost = (taken.seconds / count) / (base.seconds / base_count)
        memory = f"{taken.megabytes:.0f} MB ({taken.megabytes / base.megabytes:.2f}x)"
        table.append([label, f"{taken.seconds:.1f} s", f"{cost:.2f}x", memory])

    answers = distinct_answers(data, "short", 10 * rows)
    answers = answers.take(np.random.default_rng(0).permutation(len(answers)))
    source = write_csv(answers.slice(0, rows), work / "some.csv")
    base = score(source, "--model", model)
    report(f"{rows:,} short answers", rows, base, base, rows)
    report(
        "the same through `score_table`",
        rows,
        run(sys.executable, "-c", API, source, model, output),
        base,
        rows,
    )
    many = score(write_csv(answers, work / "many.csv"), "--model", model)
    report(f"{10 * rows:,} short answers", 10 * rows, many, base, rows)

    answers, runs = distinct_answers(data, "medium", question_rows), []
    for count in (6, many_questions):
        source, questions = with_questions(data, answers, count, work)
        runs.append(score(source, "--questions", questions))
        report(f"{question_rows:,} medium answers to {count:,} questions", 1, runs[-1], runs[0], 1)
    print_table(["", "Whole command", "Cost of an answer", "Peak memory"], table)


if __name__ == "__main__":
    typer.run(main)
