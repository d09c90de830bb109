"""How long the review page keeps a teacher waiting: python benchmarks/review_page.py DATA WORK

The real command serves different answers to istudio's questions, and each wait is timed through HTTP.
Only the time is measured: the teacher takes the suggestion four times in five, and otherwise guesses.
"""

import http.client
import json
import random
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import typer
from workloads import GRADER, SETS, distinct_answers, print_table, write_csv

HEADER = [
    "Answers",
    "To the first answer",
    "Until the model has read all",
    "Next answer: median",
    "95th percentile",
    "Slowest",
    "Search",
    "Close",
]


Call = Callable[..., tuple[Any, float]]
"""Makes one of the page's requests. Gives the reply, and the seconds that it took."""


@contextmanager
def served(export: Path, *options: object) -> Iterator[Call]:
    """Run `grader review`, which the caller closes."""
    command = [*GRADER, "review", export, *options, "--device", "cpu", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        url = urlsplit(next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))))
        connection = http.client.HTTPConnection(url.hostname, url.port)

        def call(name: str, **body: Any) -> tuple[Any, float]:
            start = time.perf_counter()
            connection.request(
                "POST", f"{url.path}api/{name}", json.dumps(body), {"Content-Type": "application/json"}
            )
            return json.load(connection.getresponse()), time.perf_counter() - start

        try:
            yield call
            process.wait()
        finally:
            process.kill()


def wait_for_the_model(call: Call, started: float) -> tuple[Any, float, float]:
    """The page's state, and the seconds to its first answer and to the end of the model's reading."""
    while "loading" in (state := call("state")[0]):
        time.sleep(0.05)
    first = time.perf_counter() - started
    while state.get("reading"):
        time.sleep(0.25)
        state = call("state")[0]
    return state, first, time.perf_counter() - started


def give_grades(call: Call, state: Any, count: int) -> list[float]:
    """The wait after each."""
    scales, waits = {question["id"]: question["scores"] for question in state["questions"]}, []
    rng = random.Random(0)
    while len(waits) < count and (state["item"] or state["onward"]):
        view = {"question": state["question"], "version": state["version"]}
        if item := state["item"]:
            takes = item["suggestion"] is not None and rng.random() < 0.8
            score = item["suggestion"] if takes else rng.choice(scales[item["question_id"]])
            state, wait = call("grade", keys=[item["key"]], revision=item["revision"], score=score, view=view)
            waits.append(wait)
        else:
            state, _ = call("state", view=view | {"question": state["onward"]})
    return waits


def time_sitting(export: Path, questions: Path, grades: int) -> list[str]:
    started = time.perf_counter()
    with served(export, "--questions", questions) as call:
        state, first, ready = wait_for_the_model(call, started)
        waits = give_grades(call, state, grades)
        search, close = call("find", text="the mean")[1], call("close")[1]
    quick = [*np.quantile(waits, [0.5, 0.95, 1]), search]
    return [
        f"{first:.1f} s",
        f"{ready:.1f} s",
        *(f"{1000 * seconds:.0f} ms" for seconds in quick),
        f"{close:.1f} s",
    ]


def main(data: Path, work: Path, answers: list[int] = [6_000, 50_000], grades: int = 500) -> None:  # noqa: B006
    work.mkdir(parents=True, exist_ok=True)
    rows = []
    for count in answers:
        table = distinct_answers(data, "medium", count)
        table = table.append_column("student_id", pa.array(f"s{number}" for number in range(len(table))))
        with TemporaryDirectory(dir=work) as folder:
            export = write_csv(table, Path(folder, "export.csv"))
            rows.append(
                [f"{count:,}", *time_sitting(export, data / SETS["medium"] / "questions.yaml", grades)]
            )
    print_table(HEADER, rows)


if __name__ == "__main__":
    typer.run(main)
