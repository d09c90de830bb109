"""Where one core's time goes with the default preset: python benchmarks/breakdown.py DATA WORK

Linux only, since it pins itself to one core.
"""

import json
import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import typer
from onnx import TensorProto, helper, numpy_helper
from workloads import SETS, fresh_output, mixed_answers, print_table, trained, write_csv

import grader
from grader.inference.sessions import ort
from grader.jobs.file import score_job
from grader.jobs.job import plan_job
from grader.responses.writing import write_answers

OPERATORS_SHOWN = 7
PROFILED_SHARE = 0.1
"""Of the answers. The profiler keeps an event for each node of each batch."""


def best_product_rate() -> float:
    """Multiply-adds a second of the runtime's int8 kernel at its best, on one large product."""
    weights = numpy_helper.from_array(np.ones((1024, 512), np.int8), "w")
    x, y = (
        helper.make_tensor_value_info("x", TensorProto.UINT8, None),
        helper.make_empty_tensor_value_info("y"),
    )
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])], "product", [x], [y], [weights]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    rows, times = np.ones((480, 1024), np.uint8), []
    for _ in range(200):
        start = time.perf_counter()
        session.run(None, {"x": rows})
        times.append(time.perf_counter() - start)
    return 480 * 1024 * 512 / min(times)


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def timed_score(source: Path, model: Path, work: Path) -> tuple[float, list[float]]:
    """The seconds of a whole job without loading, and of those, each graph's. The slowest comes first."""
    calls = []

    def timing(method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(session: object, *arguments: object) -> Any:
            start = time.thread_time()
            outputs = method(session, *arguments)
            calls.append((id(session), time.thread_time() - start))
            return outputs

        return timed

    methods = {name: timing(getattr(ort.InferenceSession, name)) for name in ("run", "run_with_iobinding")}
    with fresh_output(work) as output:
        job = plan_job(source, output, model=model, device="cpu")
        scorer = job.start_scorer()
        grader.score_table(
            grader.read_responses(source).slice(0, 1), scorer
        )  # Graphs load at their first use.
        with mock.patch.multiple(ort.InferenceSession, **methods):
            whole = cpu_seconds(lambda: score_job(job, scorer))
    graphs: Counter[int] = Counter()
    for graph, seconds in calls:
        graphs[graph] += seconds
    return whole, sorted(graphs.values(), reverse=True)


def encoder_events(answers: pa.Table, model: Path, work: Path) -> list[dict[str, Any]]:
    """From the runtime's profiler, each run of each node of the graph that takes longest."""
    sessions, real = [], ort.InferenceSession

    def profiled(graph: bytes, options: Any, **settings: object) -> object:
        options.enable_profiling, options.profile_file_prefix = True, str(work / f"graph-{len(sessions)}")
        sessions.append(real(graph, options, **settings))
        return sessions[-1]

    with mock.patch.object(ort, "InferenceSession", profiled):
        grader.score_table(answers, grader.Scorer(model, device="cpu"))
    graphs = []
    for session in sessions:
        trace = Path(session.end_profiling())
        graphs.append([event for event in json.loads(trace.read_bytes()) if event["cat"] == "Node"])
        trace.unlink()
    return max(graphs, key=lambda events: sum(event["dur"] for event in events))


def product_rate(events: list[dict[str, Any]]) -> float:
    """Multiply-adds a second of the nodes that are matrix products."""
    products = seconds = 0
    for event in events:
        if re.search("MatMul|Gemm", event["args"]["op_name"]):
            (left,), (output,) = (
                event["args"][f"{side}_type_shape"][0].values() for side in ("input", "output")
            )
            products, seconds = products + left[-1] * math.prod(output), seconds + event["dur"] / 1e6
    return products / seconds


def around_the_graphs(source: Path, model: Path, work: Path) -> dict[str, float]:
    """The seconds of the steps that can be timed alone."""
    scorer, table = grader.Scorer(model, device="cpu"), grader.read_responses(source)
    scored = grader.score_table(table.slice(0, 1000), scorer)
    scored = scored.take(np.arange(len(table)) % len(scored))
    with fresh_output(work) as output:
        return {
            "Reading": cpu_seconds(lambda: grader.read_responses(source, scorer.questions)),
            "Tokenising": cpu_seconds(
                lambda: scorer.bundle.tokenizer.tokenise(table["response"].combine_chunks())
            ),
            "Writing": cpu_seconds(lambda: write_answers([scored], output, scorer.questions)),
        }


def main(data: Path, work: Path, rows: int = 20_000, sizes: list[str] = ["short", "medium"]) -> None:  # noqa: B006
    work.mkdir(parents=True, exist_ok=True)
    models = {size: trained(data, SETS[size], work) for size in sizes}
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    columns, notes, operators, best = {}, [], Counter(), best_product_rate()
    for size, model in models.items():
        answers = mixed_answers(data, size, rows)
        source = write_csv(answers, work / "profile.csv")
        events = encoder_events(answers.slice(0, int(rows * PROFILED_SHARE)), model, work)
        steps = around_the_graphs(source, model, work)
        whole, (encoder, *others) = timed_score(source, model, work)
        nodes, profiled = Counter(), sum(event["dur"] for event in events)
        for event in events:
            nodes[f"Encoder: `{event['args']['op_name']}`"] += encoder * event["dur"] / profiled
        operators.update(nodes)
        around = whole - encoder - sum(others)
        steps = {
            "The other graphs": sum(others),
            **steps,
            "Checks, deciding and the rest": around - sum(steps.values()),
        }
        columns[size] = nodes, steps | {"In all": whole}
        notes.append(
            f"On {size} answers, matrix products run at {product_rate(events) / 1e9:.0f} GMAC/s, "
            f"of the kernel's best {best / 1e9:.0f}. "
            f"The pipeline around the graphs does {rows / around:,.0f} answers/s on one core."
        )

    shown, table = [name for name, _ in operators.most_common(OPERATORS_SHOWN)], {}
    for nodes, steps in columns.values():
        parts = (
            {name: nodes.pop(name, 0) for name in shown} | {"Encoder: other operators": nodes.total()} | steps
        )
        for name, seconds in parts.items():
            table.setdefault(name, []).append(f"{1e6 * seconds / rows:.1f} ({seconds / steps['In all']:.0%})")
    print_table(["µs an answer", *map(str.title, sizes)], [[name, *cells] for name, cells in table.items()])
    print(*notes, sep="\n")


if __name__ == "__main__":
    typer.run(main)
