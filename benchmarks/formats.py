"""Times `grader score` on the same answers as plain CSV, as a wide export and as a workbook.

    python benchmarks/formats.py DATA [--model DIR] [--answers 50000 500000]

DATA is a folder with `questions.yaml` and `train.csv`. Every answer is made distinct, so none is computed
once for two rows. With --memory, it measures peak memory in CSV and Parquet, also on a rerun.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

CASES = {
    "plain CSV": ("long.csv", "out.csv"),
    "wide CSV": ("wide.csv", "out.csv"),
    "xlsx in and out": ("long.xlsx", "out.xlsx"),
    "wide xlsx in and out": ("wide.xlsx", "out.xlsx"),
}


def write_inputs(data: Path, folder: Path, answers: int, names: list[str]) -> int:
    import pyarrow as pa

    from grader.question_file import read_questions
    from grader.responses import read_responses, write_table

    pools: dict[str, list[str]] = {question: [] for question in read_questions(data / "questions.yaml")}
    for row in read_responses(data / "train.csv").to_pylist():
        pools[row["question_id"]].append(row["response"])
    pools = {question: pool for question, pool in pools.items() if pool}
    students = [f"s{number}" for number in range(answers // len(pools))]
    wide = {q: [f"{pool[at % len(pool)]} {at}" for at in range(len(students))] for q, pool in pools.items()}
    long = {
        "student_id": [student for student in students for _ in wide],
        "question_id": list(wide) * len(students),
        "response": [answer for row in zip(*wide.values(), strict=True) for answer in row],
    }
    for name in names:
        table = pa.table(long if name.startswith("long") else {"student_id": students} | wide)
        write_table(table, folder / name)
    return len(long["response"])


def prepare(data: Path, folder: Path, answers: int, names: list[str]) -> int:
    """In a process of its own, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_inputs, data, folder, answers, names).result()


def score(source: Path, output: Path, arguments: argparse.Namespace) -> tuple[float, float]:
    """The seconds and the peak megabytes of one whole command."""
    command = [sys.executable, "-c", "from grader.cli import main; main()", "score", source, "-o", output]
    command += ["--questions", arguments.data / "questions.yaml"]
    command += ["--model", arguments.model] if arguments.model else []
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(log)
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def compare_times(folder: Path, answers: int, arguments: argparse.Namespace) -> None:
    rows = prepare(arguments.data, folder, answers, [source for source, _ in CASES.values()])
    runs: dict[str, list[float]] = {case: [] for case in CASES}
    for _ in range(arguments.repeats):
        for case, (source, output) in CASES.items():
            (folder / output).unlink(missing_ok=True)
            runs[case].append(score(folder / source, folder / output, arguments)[0])
    for case, seconds in runs.items():
        median = statistics.median(seconds)
        ratio = median / statistics.median(runs["plain CSV"])
        print(f"{rows:>9,} answers  {case:<22}{median:8.1f} s  {ratio:5.2f}x", flush=True)


def compare_memory(folder: Path, answers: int, arguments: argparse.Namespace) -> None:
    rows = prepare(arguments.data, folder, answers, ["long.csv", "long.parquet"])
    for suffix in ("csv", "parquet"):
        for run in ("first run", "rerun"):
            seconds, peak = score(folder / f"long.{suffix}", folder / f"out.{suffix}", arguments)
            print(f"{rows:>9,} answers  {suffix:<8}{run:<10}{seconds:8.1f} s {peak:6.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--answers", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    for answers in arguments.answers:
        with tempfile.TemporaryDirectory() as folder:
            (compare_memory if arguments.memory else compare_times)(Path(folder), answers, arguments)


if __name__ == "__main__":
    main()
