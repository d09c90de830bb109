"""File to file, against the peers: python benchmarks/speed.py DATA PEERS_PYTHON WORK

A rate is without start-up: the time for 30 answers is taken off. A quicker line gets more answers of the
same kind, so that each runs for some seconds. The accurate preset is timed where WORK has its model.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import typer
from peer import CORES
from workloads import (
    GRADER,
    SETS,
    Run,
    best_of,
    fresh_output,
    mixed_answers,
    print_table,
    run,
    trained,
    write_csv,
)

import grader

ROWS = {"short": 12_000, "medium": 4000, "long": 3000}
SMALL = 30
DEFAULT, STARTER, ACCURATE = (
    "grader, default preset",
    "grader, starter (six layers, no grades)",
    "grader, accurate preset",
)
STOCK = {"torch": "sentence-transformers, torch", "openvino": "sentence-transformers, OpenVINO int8"}
BARE = {"bare-onnx": "ONNX Runtime int8, called directly", "bare-openvino": "OpenVINO int8, called directly"}
MODEL2VEC = "model2vec"
TIMES_THE_ROWS = {DEFAULT: 6, STARTER: 1.5, ACCURATE: 0.2, MODEL2VEC: 6}
# OpenVINO's tools send no usage reports where CI is set.
NO_TELEMETRY = {"CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
# A limit in the caller's environment would hold torch back, and not grader.
ALL_CORES = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(CORES))


@dataclass(frozen=True)
class Ours:
    options: dict[str, list[object]]
    """For each size of answer that this line has a model for."""

    def score(self, size: str, source: Path, output: Path) -> Run:
        return run(*GRADER, "score", source, "-o", output, *self.options[size])

    def seconds(self, taken: Run) -> float:
        return taken.seconds


@dataclass(frozen=True)
class Peer:
    python: Path
    folder: Path
    name: str
    device: str
    batches: dict[str, str]

    def call(self, job: str, *arguments: object) -> Run:
        offline = {} if job == "prepare" else {"HF_HUB_OFFLINE": "1"}
        command = self.python, Path(__file__).with_name("peer.py"), job, self.folder, self.name, self.device
        return run(*command, *arguments, environment=NO_TELEMETRY | ALL_CORES | offline)

    def score(self, size: str, source: Path, output: Path) -> Run:
        return self.call("score", source, self.batches.get(size, 16), output)

    def seconds(self, taken: Run) -> float:
        """By its own clock, which leaves out seconds of imports and their noise."""
        return float(taken.printed.split()[-1])


def our_lines(data: Path, work: Path, sizes: set[str], device: str) -> dict[str, Ours]:
    default = {size: trained(data, SETS[size], work) for size in sizes}
    accurate = {size: model for size in sizes if (model := work / f"{SETS[size]}-accurate-0").exists()}
    options = {
        DEFAULT: {size: ["--model", model] for size, model in default.items()},
        # Training has picked references for the sets that come without any.
        STARTER: {size: ["--questions", model / "questions.yaml"] for size, model in default.items()},
        ACCURATE: {size: ["--model", model] for size, model in accurate.items()},
    }
    return {
        label: Ours({size: [*own, "--device", device] for size, own in by_size.items()})
        for label, by_size in options.items()
        if "medium" in by_size
    }


def scores_in(output: Path) -> pa.ChunkedArray:
    scores = pyarrow.csv.read_csv(output, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))[
        "score"
    ]
    if scores.null_count:
        raise RuntimeError(f"{scores.null_count} answers got no score, so this run shows nothing.")
    return scores.cast(pa.float64())


def timed(line: Ours | Peer, size: str, source: Path) -> Run:
    with fresh_output(source.parent) as output:
        taken = line.score(size, source, output)
        scores_in(output)
    return taken


def accuracy(line: Ours | Peer, data: Path, work: Path) -> float:
    """On istudio's test split. A peer's scores are kept in WORK, with the heads that gave them."""
    folder = data / SETS["medium"]
    test = grader.read_responses(folder / "test.csv")
    source = write_csv(test.select(["question_id", "response"]), work / "test.csv")
    with fresh_output(work) as output:
        if isinstance(line, Ours):
            line.score("medium", source, output)
        elif not (output := line.folder / f"{line.name}.test.csv").exists():
            line.call("prepare", folder / "train.csv")
            line.score("medium", source, output)
        return pc.mean(pc.equal(scores_in(output), test["human_score"])).as_py()


def main(
    data: Path,
    peers_python: Path,
    work: Path,
    device: str = "cpu",
    rounds: int = 2,
    scale: float = 1,
    sizes: list[str] = list(ROWS),  # noqa: B006
    peer: list[str] = [*STOCK, *BARE],  # noqa: B006
) -> None:
    """WORK keeps the models between runs. On a GPU, use --scale 100 --peer torch."""
    (folder := work / "peers").mkdir(parents=True, exist_ok=True)
    peers = {(STOCK | BARE)[name]: Peer(peers_python, folder, name, device, {}) for name in peer}
    lines = our_lines(data, work, {*sizes, "medium"}, device) | peers
    lines[MODEL2VEC] = Peer(peers_python, folder, MODEL2VEC, "cpu", {})
    accuracies = {label: accuracy(line, data, work) for label, line in lines.items()}

    def rows(label: str, size: str) -> int:
        return max(2 * SMALL, int(ROWS[size] * scale * TIMES_THE_ROWS.get(label, 1)))

    answers = {size: mixed_answers(data, size, rows(DEFAULT, size)) for size in {*sizes, "medium"}}

    def file(size: str, count: int) -> Path:
        return write_csv(answers[size].slice(0, count), work / f"{size}-{count}.csv")

    for label, line in peers.items():
        found = line.call("tune", *(file(size, rows(label, size)) for size in sizes)).printed
        line.batches.update(zip(sizes, found.splitlines()[-1].split(), strict=True))
        print(f"Best batch sizes of {label}: {line.batches}", flush=True)

    # Each of our models has its own start-up. A peer has one model for all.
    cases = {
        (label, size): ((label, size, rows(label, size)), (label, size if is_ours else "medium", SMALL))
        for size in sizes
        for label, line in lines.items()
        if not (is_ours := isinstance(line, Ours)) or size in line.options
    }
    needed = [(label, "medium", SMALL) for label in lines] + [run for pair in cases.values() for run in pair]
    taken = best_of(rounds, {key: partial(timed, lines[key[0]], key[1], file(*key[1:])) for key in needed})
    rates = {
        (label, size): (large[2] - SMALL)
        / (lines[label].seconds(taken[large]) - lines[label].seconds(taken[small]))
        for (label, size), (large, small) in cases.items()
    }
    start_up = {label: taken[label, "medium", SMALL].seconds for label in lines}
    print_speeds(accuracies, start_up, rates, sizes)
    print_leads(rates, sizes, list(peers))

    if "torch" in peer:
        paper = replace(peers[STOCK["torch"]], name="paper")
        rate = SMALL / paper.seconds(timed(paper, "medium", file("medium", SMALL)))
        print(f"The paper's way (15 padded texts an answer, torch): {rate:.1f} answers/s without start-up")
    repeated = pa.concat_tables([answers["medium"].slice(0, rows(STARTER, "medium"))] * 10)
    rate = len(repeated) / timed(lines[DEFAULT], "medium", write_csv(repeated, work / "repeated.csv")).seconds
    print(f"The default preset on medium answers, each ten times over: {rate:,.0f} rows/s with start-up")


def print_speeds(
    accuracies: dict[str, float],
    start_up: dict[str, float],
    rates: dict[tuple[str, str], float],
    sizes: list[str],
) -> None:
    table = [
        [
            label,
            f"{accuracies[label]:.1%}",
            f"{seconds:.2f} s",
            *(f"{rates[label, size]:,.0f}" if (label, size) in rates else "" for size in sizes),
        ]
        for label, seconds in start_up.items()
    ]
    print_table(
        ["", "Accuracy on istudio", f"{SMALL} answers", *(f"{s.title()}, answers/s" for s in sizes)], table
    )


def print_leads(rates: dict[tuple[str, str], float], sizes: list[str], peers: list[str]) -> None:
    rivals = {
        "the fastest transformer peer": peers,
        "sentence-transformers at its fastest": [label for label in peers if label in STOCK.values()],
        MODEL2VEC: [MODEL2VEC],
    }
    table = [
        [
            f"{ours}, against {name}",
            *(f"{rates[ours, size] / max(rates[label, size] for label in labels):.2f}x" for size in sizes),
        ]
        for name, labels in rivals.items()
        for ours in (DEFAULT, STARTER)
        if labels
    ]
    print_table(["Without start-up", *map(str.title, sizes)], table)


if __name__ == "__main__":
    typer.run(main)
