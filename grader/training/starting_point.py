"""The model that training begins with: the starter, or a pretrained encoder under a fresh scorer."""

from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch

from grader.inference.bundle import WEIGHTS, Bundle, open_bundle, starter_path
from grader.networks.asrrn import GraphShape
from grader.networks.model import GraphModel, SentenceModel, model_from_weights
from grader.networks.pretrained import load_pretrained
from grader.networks.quantisation import restored_weights
from grader.networks.sentence_lstm import ReaderShape


@dataclass(frozen=True)
class Start:
    model: GraphModel | SentenceModel
    origin: dict[str, Any]
    starter: Bundle | None


def starting_point(
    encoder: str | None = None, steps: int | None = None, *, by_sentence: bool = False
) -> Start:
    start = _pretrained(encoder, steps) if encoder else _starter(steps)
    if by_sentence:
        model = SentenceModel(start.model.encoder, ReaderShape(), start.model.tokenizer.json)
        return replace(start, model=model.eval())
    return start


def _pretrained(encoder: str, steps: int | None) -> Start:
    network, tokenizer, name, revision = load_pretrained(encoder)
    model = GraphModel(network, GraphShape(steps=steps or GraphShape.steps), tokenizer.json)
    return Start(model.eval(), {"encoder": name, "revision": revision}, None)


def _starter(steps: int | None) -> Start:
    starter = open_bundle(starter_path())
    shapes = dict(starter.manifest["network"])
    shapes["graph"] = shapes["graph"] | ({"steps": steps} if steps else {})
    weights = restored_weights(safetensors.torch.load_file(starter.path / WEIGHTS))
    origin = {key: starter.manifest["origin"][key] for key in ("encoder", "revision", "credit")}
    return Start(model_from_weights(shapes, starter.tokenizer.json, weights), origin, starter)
