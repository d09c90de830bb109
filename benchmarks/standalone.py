"""A standalone export against the package: python benchmarks/standalone.py MODEL RESPONSES WORK"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer
from tokenizers import Tokenizer
from workloads import print_table

import grader
from grader.inference.sessions import ort

BATCH = 16


def run_standalone(folder: Path, answers: pa.Table) -> list[tuple[float, float, str | None]]:
    """Each answer's score, confidence and reference."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    reference_ids, grades = [*metadata["reference_ids"], None], []
    for batch in answers.to_batches(BATCH):
        texts = tokenizer.encode_batch([text or "" for text in batch["response"].to_pylist()])
        inputs = {
            "input_ids": [text.ids for text in texts],
            "attention_mask": [text.attention_mask for text in texts],
            "question": [metadata["question_ids"].index(key) for key in batch["question_id"].to_pylist()],
        }
        score, confidence, reference = session.run(["score", "confidence", "reference"], inputs)
        grades += zip(score, confidence, (reference_ids[place] for place in reference), strict=True)
    return grades


def main(model: Path, responses: Path, work: Path) -> None:
    """MODEL is a folder that `grader train` made. The bundle is exported anew from its checkpoint too."""
    bundle = grader.export_bundle(model / "checkpoint", work / "bundle")
    made = grader.export_standalone(model / "checkpoint", work / "standalone")
    rows = grader.read_responses(responses).select(["question_id", "response"]).to_pylist()
    rows = sorted(
        (row for row in rows if row["question_id"] in made.question_ids),
        key=lambda row: len(row["response"] or ""),
    )
    answers = pa.Table.from_pylist(rows)
    scored = grader.score_table(answers, grader.Scorer(bundle.path, device="cpu")).to_pydict()
    score, confidence, reference = map(np.array, zip(*run_standalone(made.path, answers), strict=True))
    same, auto = np.isclose(score, scored["score"]), np.array(scored["status"]) == "auto"
    header = [
        "Answers",
        "Same score",
        "Of the `auto` rows",
        "Same reference",
        "Mean difference in confidence",
    ]
    shares = (same.mean(), same[auto].mean(), np.mean(reference == np.array(scored["reference_id"], object)))
    difference = np.abs(confidence - scored["confidence"]).mean()
    print_table(header, [[len(rows), *(f"{share:.1%}" for share in shares), f"{difference:.4f}"]])


if __name__ == "__main__":
    typer.run(main)
