"""The model that training begins with: the starter, or a pretrained encoder under a fresh scorer."""

from dataclasses import dataclass

from msgspec.structs import replace

from grader.inference.architectures import ASRRN
from grader.inference.bundle import Bundle, open_bundle, starter_path
from grader.inference.manifest import Origin
from grader.inference.network import Architecture
from grader.networks.architectures import new_model
from grader.networks.checkpoint import load_model
from grader.networks.model import Model
from grader.networks.pretrained import load_pretrained
from grader.networks.training_state import SavedNetwork


@dataclass(frozen=True)
class Start:
    model: Model
    origin: Origin
    starter: Bundle | None


def starting_point(
    encoder: str | None = None, steps: int | None = None, architecture: Architecture = ASRRN
) -> Start:
    if encoder:
        pretrained, tokenizer, name, revision = load_pretrained(encoder)
        return Start(new_model(pretrained, tokenizer.json, architecture, steps), Origin(name, revision), None)
    starter = open_bundle(starter_path())
    config = starter.manifest.network
    if steps and config.graph:
        config = replace(config, graph=replace(config.graph, steps=steps))
    model = load_model(SavedNetwork(config, starter.files, weights_as_exported=True))
    if architecture is not starter.architecture:
        model = new_model(model.encoder, model.tokenizer.json, architecture)
    return Start(model, starter.manifest.origin, starter)
