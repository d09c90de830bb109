"""The inputs and models that the speed benchmarks share, and the timing of a whole command."""

import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv

import grader

SETS = {"short": "beetle", "medium": "istudio", "long": "asap-sas"}
GRADER = [sys.executable, "-m", "grader"]

Key = TypeVar("Key")


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    printed: str


def run(*command: object, environment: Mapping[str, str] = {}) -> Run:
    """Time a command from start to exit, and take its peak resident memory."""
    # A child's peak starts from its parent's, so a small process in between does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    *printed, figures = output_of(
        sys.executable, "-c", measure, *command, environment=environment
    ).splitlines()
    seconds, peak = figures.split()
    return Run(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10), "\n".join(printed))


def best_of(rounds: int, timers: Mapping[Key, Callable[[], Run]]) -> dict[Key, Run]:
    """Each timer's quickest run, since noise only ever adds time. The rounds are interleaved."""
    runs = [{key: timer() for key, timer in timers.items()} for _ in range(rounds)]
    return {key: min((one[key] for one in runs), key=lambda one: one.seconds) for key in timers}


@contextmanager
def fresh_output(work: Path, suffix: str = ".csv") -> Iterator[Path]:
    """An output in an empty folder, since `score` would use any grades that it found beside one."""
    with TemporaryDirectory(dir=work) as folder:
        yield Path(folder, f"scored{suffix}")


def time_score(source: Path, work: Path, *options: object) -> Run:
    """Time `grader score`, to an output in the source's format."""
    with fresh_output(work, source.suffix) as output:
        return run(*GRADER, "score", source, "-o", output, *options)


def output_of(*command: object, environment: Mapping[str, str] = {}) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env={**os.environ, **environment}
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def distinct_answers(data: Path, size: str, count: int, questions: int | None = None) -> pa.Table:
    """`count` different answers: the set's own, then more of them with two of their words replaced.

    They answer the set's first so many `questions`, or any.
    """
    source = grader.read_responses(data / SETS[size] / "train.csv").select(["question_id", "response"])
    rows, rng = source.to_pylist(), random.Random(0)
    words = [word for row in rows for word in row["response"].split()]
    asked = set(source["question_id"].unique()[:questions].to_pylist())
    rows = [row for row in rows if row["question_id"] in asked]
    rng.shuffle(rows)
    answers = {row["response"]: row["question_id"] for row in rows if row["response"].strip()}
    while len(answers) < count:
        row = rng.choice(rows)
        changed = row["response"].split() or [""]
        for _ in range(2):
            changed[rng.randrange(len(changed))] = rng.choice(words)
        answers.setdefault(" ".join(changed), row["question_id"])
    return pa.table({"question_id": list(answers.values()), "response": list(answers)}).slice(0, count)


def mixed_answers(data: Path, size: str, count: int, questions: int | None = None) -> pa.Table:
    """`distinct_answers` in random order, so that any part of them is of the same kind as the whole."""
    return distinct_answers(data, size, count, questions).take(np.random.default_rng(0).permutation(count))


def write_csv(table: pa.Table, path: Path) -> Path:
    pyarrow.csv.write_csv(table, path)
    return path


def trained(data: Path, name: str, work: Path, kind: str = "default", seed: int = 0) -> Path:
    """A model from a set's whole training split. `kind` is a preset, or sentence-lstm."""
    model, folder = work / f"{name}-{kind}-{seed}", data / name
    if not model.exists():
        validation = ["--validation", path] if (path := folder / "validation.csv").exists() else []
        inputs = [folder / "train.csv", "--questions", folder / "questions.yaml", *validation]
        option = "--architecture" if kind == "sentence-lstm" else "--preset"
        seconds = run(*GRADER, "train", *inputs, option, kind, "--seed", seed, "-o", model).seconds
        print(f"Trained {model.name} in {seconds:.0f} s", flush=True)
    return model


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
