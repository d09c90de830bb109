"""How time and memory grow with rows and questions: python benchmarks/scaling.py DATA WORK

The answers are short and the model is the default preset's, so that all but the encoder weighs most.
"""

import random
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer
from workloads import SETS, Run, best_of, mixed_answers, print_table, run, time_score, trained, write_csv

import grader
from grader.questions.question_file import dump_questions

API = """
import sys, grader, pyarrow.csv
scorer = grader.Scorer(sys.argv[2], device="cpu")
pyarrow.csv.write_csv(grader.score_table(pyarrow.csv.read_csv(sys.argv[1]), scorer), sys.argv[3])
"""
FEW_QUESTIONS = 6


def with_questions(data: Path, answers: pa.Table, count: int, work: Path) -> tuple[Path, Path]:
    """The answers, dealt at random to `count` new questions with a reference for each score."""
    templates = list(grader.read_questions(data / SETS["short"] / "questions.yaml").values())[:FEW_QUESTIONS]
    words = sorted(
        {word for text in answers["response"][:1000].to_pylist() for word in text.split() if word.isalpha()}
    )
    bank, rng = {}, random.Random(0)
    for number in range(count):
        template, own = templates[number % len(templates)], " ".join(rng.choices(words, k=2))
        references = {r.score: replace(r, text=f"{r.text} {own}") for r in template.references}
        bank[f"q{number}"] = replace(
            template,
            id=f"q{number}",
            question=f"{number}. {template.question}",
            references=tuple(references.values()),
        )
    (questions := work / f"{count}-questions.yaml").write_text(dump_questions(bank), encoding="utf-8")
    dealt = pa.array(np.random.default_rng(0).choice(list(bank), len(answers)))
    return write_csv(answers.set_column(0, "question_id", dealt), work / f"{count}-questions.csv"), questions


def main(data: Path, work: Path, rows: int = 100_000, many_questions: int = 2000, rounds: int = 2) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model, table = trained(data, SETS["short"], work), []

    def score(source: Path, *options: object) -> Run:
        return time_score(source, work, "--model", model, "--device", "cpu", *options)

    def report(label: str, taken: Run, base: Run, times_the_rows: int = 1) -> None:
        cost = taken.seconds / base.seconds / times_the_rows
        table.append([label, f"{taken.seconds:.1f} s", f"{cost:.2f}x", f"{taken.megabytes:.0f} MB"])

    answers = mixed_answers(data, "short", 10 * rows)
    source = write_csv(answers.slice(0, rows), work / "some.csv")
    base = score(source)
    report(f"{rows:,} short answers", base, base)
    report(
        "The same through `score_table`",
        run(sys.executable, "-c", API, source, model, work / "api.csv"),
        base,
    )
    report(f"{10 * rows:,} short answers", score(write_csv(answers, work / "many.csv")), base, 10)

    timers = {}
    for count in (FEW_QUESTIONS, many_questions):
        source, questions = with_questions(data, answers.slice(0, rows), count, work)
        timers[count] = partial(score, source, "--questions", questions)
    runs = best_of(rounds, timers)
    for count, taken in runs.items():
        report(f"{rows:,} short answers to {count:,} new questions", taken, runs[FEW_QUESTIONS])
    print_table(["", "Whole command", "Cost of an answer", "Peak memory"], table)


if __name__ == "__main__":
    typer.run(main)
