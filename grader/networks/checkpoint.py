"""A trained model on disk, with all that the export needs to verify and calibrate it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.torch

from grader.arrays import Floats
from grader.inference.bundle import CROSS_TOKENIZER, TOKENIZER, WEIGHTS
from grader.inference.manifest import CheckpointManifest, read_sealed
from grader.inference.prediction import Predictor
from grader.networks.architectures import model_from_weights
from grader.networks.model import Model, from_file_names, to_file_names
from grader.networks.quantisation import restored_weights
from grader.networks.training_state import HELD_OUT, SavedNetwork, TrainingState, parse_state, save_state


@dataclass(frozen=True, kw_only=True)
class Checkpoint(TrainingState):
    model: Model

    def saved_network(self) -> SavedNetwork:
        weights = safetensors.torch.save(to_file_names(self.model.state_dict()))
        return SavedNetwork(self.model.config, {WEIGHTS: weights, **tokenizer_files(self.model)})


def tokenizer_files(model: Model) -> dict[str, bytes]:
    networks = {TOKENIZER: model, CROSS_TOKENIZER: model.cross_encoder}
    return {name: network.tokenizer.json.encode() for name, network in networks.items() if network}


def load_model(network: SavedNetwork) -> Model:
    weights = safetensors.torch.load(bytes(network.files[WEIGHTS]))
    state_dict = restored_weights(weights) if network.weights_as_exported else from_file_names(weights)
    return model_from_weights(network.config, network.files, state_dict)


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    save_state(checkpoint, checkpoint.saved_network(), folder)


def load_checkpoint(folder: Path) -> Checkpoint:
    manifest, files = read_sealed(folder, CheckpointManifest)
    model = load_model(SavedNetwork(manifest.network, files, manifest.weights_as_exported))
    checkpoint = Checkpoint(**vars(parse_state(folder, manifest, files)), model=model)
    if manifest.format_version == 1:
        differences = np.array(json.loads(bytes(files[HELD_OUT]))["corrections"])
        return replace(checkpoint, out_of_fold_logits=_from_differences(checkpoint, differences))
    return checkpoint


def _from_differences(checkpoint: Checkpoint, differences: Floats) -> Floats:
    """Format 1 stored each out-of-fold logit minus the final model's, and zeros for other answers."""
    logits = np.full(differences.shape, np.nan)
    if len(rows := np.flatnonzero(differences.any(1))):
        predictor = Predictor(checkpoint.model, checkpoint.questions, checkpoint.heads)
        logits[rows] = predictor.logits(checkpoint.held_out[rows]) + differences[rows]
    return logits
