"""A checkpoint to a bundle: trace the graphs, calibrate on them, verify them, and seal the result."""

import io
from pathlib import Path

import numpy as np
import safetensors.torch

from grader.arrays import Floats
from grader.errors import GraderError
from grader.export.calibrating import calibrate, held_out_logits, predictor_for
from grader.export.lowering import lower_encoder, saturation_probe
from grader.export.sealing import PRECISIONS, ExportedNetwork, check_precision, seal_bundle, write_bundle
from grader.export.tracing import trace_encoder, trace_pooler, trace_relation
from grader.export.verification import verify
from grader.inference.bundle import (
    CROSS_ENCODERS,
    ENCODERS,
    PROBE,
    RELATION,
    TOKEN_KINDS,
    WEIGHTS,
    Bundle,
    open_bundle,
)
from grader.inference.calibration import probabilities
from grader.inference.manifest import CHECKPOINT_FOLDER, Files, Verification
from grader.inference.model_folder import replacing
from grader.inference.network import Network
from grader.inference.runtime import Graphs
from grader.networks.checkpoint import Checkpoint, load_checkpoint, tokenizer_files
from grader.networks.cross_encoder import CrossModel
from grader.networks.model import Model
from grader.networks.quantisation import stored_weights
from grader.scoring.legibility import token_kinds

_VERIFIED_ANSWERS = {"cpu": 600, "cuda": 200}
_WITH_CROSS_ENCODER = {"cpu": 300, "cuda": 100}
"""It is many times as slow, above all in floating point."""


def export_bundle(checkpoint: Path | str, output: Path | str, *, precision: str = "int8") -> Bundle:
    """Export the checkpoint in a folder to a verified bundle, which needs nothing else to grade."""
    checkpoint, output = Path(checkpoint), Path(output)
    check_precision(precision)
    loaded = load_checkpoint(checkpoint)
    with replacing(output) as draft:
        if (output / CHECKPOINT_FOLDER).exists() or checkpoint.resolve().is_relative_to(output.resolve()):
            raise GraderError(f"{output} holds a checkpoint, which would be lost. Give -o another folder.")
        bundle, _ = make_bundle(loaded, precision)
        write_bundle(bundle, draft, replaces=output)
    return open_bundle(output)


def make_bundle(checkpoint: Checkpoint, precision: str) -> tuple[Bundle, Floats]:
    """The bundle, in memory, and the held-out logits that it was calibrated on."""
    model, precisions = checkpoint.model, PRECISIONS[precision]
    files = _network_files(model, precision)
    # Both graphs run on the CPU here, so that every machine checks and calibrates in the same way.
    graphs = {device: Graphs(files, model.config, model.tokenizer, device) for device in ENCODERS}
    logits = held_out_logits(checkpoint, graphs["cpu"])
    calibration = calibrate(checkpoint, logits)
    # The tolerances are on the probabilities that users get, so this needs the temperature.
    temperature = (calibration.known_questions if checkpoint.heads else calibration.new_questions).temperature
    verification = _verify_graphs(checkpoint, graphs, precisions, temperature)
    network = ExportedNetwork(model.config, files, precisions, verification)
    return seal_bundle(checkpoint, network, calibration, logits), logits


def _network_files(model: Model, precision: str) -> Files:
    stored, traced = stored_weights(model, precision), trace_encoder(model)
    weights = safetensors.torch.save(stored)
    graphs = {name: lower_encoder(traced, stored, weights, device) for device, name in ENCODERS.items()}
    graphs |= {RELATION: trace_relation(model), PROBE: saturation_probe()}
    if pooler := model.architecture.pooler_file:
        graphs[pooler] = trace_pooler(model)
    if isinstance(model.cross_encoder, CrossModel):
        traced = trace_encoder(model.cross_encoder)
        for device, name in CROSS_ENCODERS.items():
            graphs[name] = lower_encoder(traced, stored, weights, device, "cross_encoder.encoder.")
    np.save(kinds := io.BytesIO(), token_kinds(model.tokenizer))
    files = {WEIGHTS: weights, **tokenizer_files(model), TOKEN_KINDS: kinds.getvalue()}
    return files | {name: graph.SerializeToString() for name, graph in graphs.items()}


def _verify_graphs(
    checkpoint: Checkpoint, graphs: dict[str, Graphs], precisions: dict[str, str], temperature: float
) -> dict[str, Verification]:
    answers = checkpoint.held_out[np.random.default_rng(0).permutation(len(checkpoint.held_out))]

    def predicted(network: Network, count: int) -> Floats:
        return probabilities(predictor_for(checkpoint, network).logits(answers[:count]), temperature)

    counts = _WITH_CROSS_ENCODER if checkpoint.model.cross_encoder else _VERIFIED_ANSWERS
    expected = predicted(checkpoint.model, max(counts.values()))
    return {
        device: verify(expected[:count], predicted(graphs[device], count), precisions[device])
        for device, count in counts.items()
    }
