"""Where one core's time goes on medium answers: python benchmarks/breakdown.py DATA WORK

Linux only, since it pins itself to one core.
"""

import json
import os
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import typer
from onnx import TensorProto, helper, numpy_helper
from workloads import course_model, distinct_answers, fresh_output, print_table, write_csv

import grader
from grader.inference import runtime
from grader.inference.bundle import open_bundle

ort = runtime.ort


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


def operator_seconds(source: Path, model: Path, work: Path) -> Counter[str]:
    """Score with the runtime's profiler on."""
    sessions = []

    def profiled(graph: bytes, options: object, **settings: object) -> object:
        options.enable_profiling, options.profile_file_prefix = True, str(work / f"graph-{len(sessions)}")
        sessions.append(real(graph, options, **settings))
        return sessions[-1]

    real = ort.InferenceSession
    with mock.patch.object(ort, "InferenceSession", profiled):
        seconds_to_score(source, model, work)
    seconds: Counter[str] = Counter()
    for session, name in zip(sessions, ("Other operators", None, "The relational graph"), strict=True):
        trace = Path(session.end_profiling())
        for event in json.loads(trace.read_bytes()):
            if event["cat"] == "Node":
                seconds[name or event["args"]["op_name"]] += event["dur"] / 1e6
        trace.unlink()
    return seconds


def seconds_around_the_model(source: Path, model: Path, work: Path) -> float:
    """The whole job, with both graphs replaced by stored outputs of the right shape."""
    size = grader.Scorer(model, device="cpu").predictor.encode_texts(["An answer."]).shape[1]
    vectors = np.random.default_rng(0).normal(size=(4096, size)).astype(np.float32)

    def instant(_session: object, _outputs: None, inputs: dict) -> list[np.ndarray]:
        if "x" in inputs:
            return [np.zeros(1)]
        if "tokens" in inputs:
            return [vectors[: len(inputs["tokens"])]]
        _, references, levels = inputs["membership"].shape()
        return [vectors[: len(inputs["answers"]), :columns] / 4 for columns in (levels, references)]

    with mock.patch.object(ort.InferenceSession, "run", instant):
        return seconds_to_score(source, model, work)


def seconds_to_score(source: Path, model: Path, work: Path) -> float:
    with fresh_output(work) as output:
        start = time.perf_counter()
        grader.score_file(source, output, model=model, device="cpu")
        return time.perf_counter() - start


def main(data: Path, work: Path, rows: int = 4000, pipeline_rows: int = 100_000) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model, answers = course_model(data, "medium", work), distinct_answers(data, "medium", pipeline_rows)
    source = write_csv(answers.slice(0, rows), work / "profile.csv")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    around = seconds_around_the_model(write_csv(answers, work / "pipeline.csv"), model, work) / pipeline_rows
    seconds = operator_seconds(source, model, work)
    seconds["Reading, tokenising, deciding, writing"] = around * rows
    total, shown = seconds.total(), seconds.most_common(9)
    shown.append(("Other operators", total - sum(part for _, part in shown)))
    print_table(
        ["", "µs an answer", "Share"], [[n, f"{1e6 * s / rows:.0f}", f"{s / total:.0%}"] for n, s in shown]
    )

    bundle = open_bundle(model)
    shape = bundle.manifest.network.encoder
    tokens = bundle.tokenizer.input_lengths(
        bundle.tokenizer.tokenise(answers["response"].to_pylist()[:rows])
    ).sum()
    layer, keys_and_values = (
        shape.hidden_size * (4 * shape.hidden_size + 2 * shape.intermediate_size),
        2 * shape.hidden_size**2,
    )
    products = tokens * ((shape.num_layers - 1) * layer + keys_and_values) + rows * (layer - keys_and_values)
    rate, best = products / seconds["MatMulIntegerToFloat"], best_product_rate()
    print(
        f"Matrix products: {rate / 1e9:.0f} GMAC/s, {rate / best:.0%} of the kernel's best, {best / 1e9:.0f}"
    )
    print(f"The pipeline around the model alone: {1 / around:,.0f} answers/s on one core")


if __name__ == "__main__":
    typer.run(main)
