"""Whole commands, file to file, against the peers: python benchmarks/speed.py DATA PEERS_PYTHON WORK"""

import statistics
from functools import partial
from pathlib import Path

import pyarrow as pa
import typer
from workloads import (
    SETS,
    course_model,
    distinct_answers,
    fresh_output,
    output_of,
    print_table,
    run,
    time_score,
    trained,
    write_csv,
)

ROWS = {"short": 20_000, "medium": 6000, "long": 5000}
PEERS = {"cpu": ["torch", "onnx", "openvino"], "cuda": ["torch"]}
SMALL = 30
# OpenVINO's tools send no usage reports where CI is set.
NO_TELEMETRY = {"CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}


def main(
    data: Path,
    peers_python: Path,
    work: Path,
    device: str = "cpu",
    rounds: int = 2,
    scale: float = 1,
    sizes: list[str] = list(ROWS),  # noqa: B006
) -> None:
    """WORK keeps the models between runs. On a GPU, use --scale 100."""
    work.mkdir(parents=True, exist_ok=True)
    peer = [peers_python, Path(__file__).with_name("peer.py")]
    files = {
        s: write_csv(distinct_answers(data, s, int(n * scale)), work / f"{s}.csv") for s, n in ROWS.items()
    }
    models = {
        "default preset": {size: trained(data, SETS[size], work) for size in ROWS},
        "six layers": {size: course_model(data, size, work) for size in ROWS},
    }
    if not (work / "openvino" / "openvino" / "openvino_model_int8.xml").exists():
        output_of(*peer, "prepare", work, files["medium"], environment=NO_TELEMETRY)
    offline = NO_TELEMETRY | {"HF_HUB_OFFLINE": "1"}

    def seconds(tool: str, size: str, source: Path, batch: str = "32") -> float:
        if tool in models:
            return time_score(source, work, "--model", models[tool][size], "--device", device).seconds
        with fresh_output(work) as output:
            return run(*peer, "score", work, tool, device, source, batch, output, environment=offline).seconds

    def interleaved(size: str, source: Path, batches: dict[str, str]) -> dict[str, float]:
        timers = {tool: partial(seconds, tool, size, source, batches.get(tool, "32")) for tool in tools}
        times = [{tool: timer() for tool, timer in timers.items()} for _ in range(rounds)]
        return {tool: statistics.median(one[tool] for one in times) for tool in tools}

    def speed_up(rates: dict[str, float]) -> str:
        fastest = max(rates[tool] for tool in PEERS[device])
        return ", ".join(f"{rates[tool] / fastest:.1f}x" for tool in models)

    tools = [*models, *PEERS[device]]
    few = write_csv(distinct_answers(data, "medium", SMALL), work / "few.csv")
    start_up = interleaved("medium", few, {})
    table: list[list[object]] = [
        [
            f"{SMALL} rows, seconds",
            *(f"{start_up[t]:.2f}" for t in tools),
            speed_up({t: 1 / start_up[t] for t in tools}),
        ]
    ]
    for size in sizes:
        source, count = files[size], int(ROWS[size] * scale)
        tune = partial(output_of, *peer, "tune", work, environment=offline)
        batches = {tool: tune(tool, device, source).split()[-1] for tool in PEERS[device]}
        taken = interleaved(size, source, batches)
        whole = {tool: count / taken[tool] for tool in tools}
        running = {tool: (count - SMALL) / (taken[tool] - start_up[tool]) for tool in tools}
        for label, rates in ((f"{count:,} {size}, answers/s", whole), ("the same without start-up", running)):
            table.append([label, *(f"{rates[tool]:,.0f}" for tool in tools), speed_up(rates)])
        print(f"Best batch sizes on {size} answers: {batches}", flush=True)
    print_table(["", *tools, "against the fastest"], table)

    paper = seconds("paper", "medium", few) - start_up["torch"]
    print(
        f"The paper's way (15 padded texts an answer, torch): {SMALL / paper:.1f} answers/s without start-up"
    )
    distinct = distinct_answers(data, "medium", int(ROWS["medium"] * scale))
    repeated = write_csv(pa.concat_tables([distinct] * 10), work / "repeated.csv")
    rate = 10 * len(distinct) / seconds("default preset", "medium", repeated)
    print(f"The default preset on the medium answers, each ten times over: {rate:,.0f} rows/s")


if __name__ == "__main__":
    typer.run(main)
