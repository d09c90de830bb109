"""A checkpoint to a bundle: write the graphs, verify them, calibrate on them, and seal the folder."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import safetensors.torch

from grader.arrays import Floats
from grader.errors import GraderError
from grader.export.card import model_card
from grader.export.lowering import lower_encoder, saturation_probe
from grader.export.tracing import trace_encoder, trace_reader, trace_relation
from grader.export.verification import verify
from grader.inference.bundle import (
    CARD,
    ENCODERS,
    PROBE,
    READER,
    RELATION,
    TOKEN_KINDS,
    WEIGHTS,
    Bundle,
    evidence_key,
    open_bundle,
)
from grader.inference.calibration import Calibration, Evidence, fit_temperature, probabilities
from grader.inference.manifest import replacing, write_manifest
from grader.inference.prediction import Network, Predictor
from grader.inference.runtime import Graphs
from grader.networks.checkpoint import Checkpoint, load_checkpoint, write_shared_files, write_text
from grader.networks.model import SentenceModel
from grader.networks.quantisation import stored_weights
from grader.responses.labelled import LabelledAnswers
from grader.scoring.legibility import token_kinds
from grader.text import digest

PRECISIONS = {"int8": {"cpu": "int8", "cuda": "fp16"}, "fp32": {"cpu": "fp32", "cuda": "fp32"}}
"""For each precision of the stored weights, the one that each device computes in."""

_VERIFIED_ANSWERS = 600
_FEWEST_FOR_EVIDENCE = 3


def export_bundle(checkpoint: Path | str, output: Path | str, *, precision: str = "int8") -> Bundle:
    """Export the checkpoint in a folder to a verified bundle, which needs nothing else to grade."""
    checkpoint, output = Path(checkpoint), Path(output)
    check_precision(precision)
    loaded = load_checkpoint(checkpoint)
    if (output / "checkpoint").exists() or checkpoint.resolve().is_relative_to(output.resolve()):
        raise GraderError(f"{output} holds a checkpoint, which would be lost. Give -o another folder.")
    with replacing(output) as folder:
        write_bundle(loaded, folder, precision)
    return open_bundle(output)


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise GraderError(f"There is no precision '{precision}'. Choose one of: {', '.join(PRECISIONS)}.")


def write_bundle(checkpoint: Checkpoint, folder: Path, precision: str) -> Floats:
    """Fill an empty folder. Returns the CPU graph's logits for the held-out answers."""
    model, held_out = checkpoint.model, checkpoint.held_out
    stored = stored_weights(model, precision)
    weights_file = safetensors.torch.save(stored)
    (folder / WEIGHTS).write_bytes(weights_file)
    traced = trace_encoder(model)
    for device, name in ENCODERS.items():
        (folder / name).write_bytes(lower_encoder(traced, stored, weights_file, device).SerializeToString())
    (folder / RELATION).write_bytes(trace_relation(model).SerializeToString())
    if isinstance(model, SentenceModel):
        (folder / READER).write_bytes(trace_reader(model).SerializeToString())
    (folder / PROBE).write_bytes(saturation_probe().SerializeToString())
    np.save(folder / TOKEN_KINDS, token_kinds(model.tokenizer))

    def predictor(network: Network) -> Predictor:
        return Predictor(network, {**checkpoint.questions, **checkpoint.trial_questions}, checkpoint.heads)

    # Both graphs run on the CPU here, so that every machine checks and calibrates in the same way.
    cpu, cuda = (predictor(Graphs(folder, model.tokenizer, d)) for d in ENCODERS)
    logits = cpu.logits(held_out)
    held_out_logits = logits + checkpoint.corrections
    trained = np.array([question_id in cpu.heads for question_id in held_out.question_ids])
    keys = {q.id: evidence_key(q) if q.id in cpu.heads else digest(q.question) for q in cpu.questions}
    known = _calibrate(held_out[trained], held_out_logits[trained], keys) or Calibration(1, {})
    new = checkpoint.new_questions
    if checkpoint.trial_questions:
        new = _calibrate(held_out[~trained], held_out_logits[~trained], keys) or new

    rows = np.random.default_rng(0).permutation(len(held_out))[:_VERIFIED_ANSWERS]
    temperature = (known if trained.any() else new).temperature
    expected = probabilities(predictor(model).logits(held_out[rows]), temperature)
    actual = {"cpu": logits[rows], "cuda": cuda.logits(held_out[rows[: _VERIFIED_ANSWERS // 3]])}
    content = write_shared_files(checkpoint, folder) | {
        "precision": PRECISIONS[precision],
        "verification": {
            device: verify(
                expected[: len(got)], probabilities(got, temperature), PRECISIONS[precision][device]
            )
            for device, got in actual.items()
        },
        "calibration": {"known_questions": asdict(known), "new_questions": asdict(new)},
    }
    write_manifest(folder, "bundle", content)
    write_text(folder / CARD, model_card(open_bundle(folder)))
    return held_out_logits


def _calibrate(held_out: LabelledAnswers, logits: Floats, keys: dict[str, str]) -> Calibration | None:
    """`keys` says, for each question's id, what its evidence is filed under."""
    if not len(held_out):
        return None
    temperature = fit_temperature(logits, held_out.labels)
    confidence = probabilities(logits, temperature).max(1).round(4)
    right = logits.argmax(1) == held_out.labels
    filed = replace(held_out, question_ids=np.array([keys[q] for q in held_out.question_ids], object))
    evidence = {
        key: Evidence(*(sorted(confidence[rows[right[rows] == agreed]].tolist()) for agreed in (True, False)))
        for key, rows in filed.by_question().items()
        if len(rows) >= _FEWEST_FOR_EVIDENCE
    }
    return Calibration(temperature, evidence)
