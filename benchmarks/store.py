"""The cost of the store of grades as it grows: python benchmarks/store.py DATA WORK

The answers repeat, so that the model's share of the time is small.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import typer
from workloads import GRADER, SETS, distinct_answers, fresh_output, print_table, run, write_csv

TEXTS = 500


def main(data: Path, work: Path, grades: list[int] = [100_000, 1_000_000]) -> None:  # noqa: B006
    work.mkdir(parents=True, exist_ok=True)
    texts, rows = distinct_answers(data, "short", min(TEXTS, *grades)), []
    for count in grades:
        answers = texts.take(np.arange(count) % len(texts))
        answers = answers.add_column(0, "student_id", [[f"s{number}" for number in range(count)]])
        source, questions = write_csv(answers, work / "repeats.csv"), data / SETS["short"] / "questions.yaml"
        with fresh_output(work) as output:
            command = (*GRADER, "score", source, "-o", output, "--questions", questions, "--device", "cpu")
            runs = [run(*command)]
            scored = pyarrow.csv.read_csv(output)
            write_csv(scored.set_column(scored.num_columns - 1, "human_score", pa.repeat(0, count)), output)
            runs += [run(*command), run(*command)]
        cells = (
            f"{one.seconds:.1f} s ({one.seconds / runs[0].seconds:.1f}x), {one.megabytes:,.0f} MB"
            for one in runs
        )
        rows.append([f"{count:,}", *cells])
    print_table(["Rows", "No grades", "Taking in a grade for each", "The next run"], rows)


if __name__ == "__main__":
    typer.run(main)
