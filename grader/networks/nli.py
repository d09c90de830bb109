"""Load the public NLI model that the cross-encoder starts from, from the Hugging Face hub or a folder."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor
from torch.nn import functional

from grader.errors import GraderError
from grader.inference.manifest import CrossEncoderConfig, EncoderConfig
from grader.networks.cross_encoder import CrossModel

NLI_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_REVISIONS = {NLI_MODEL: "a150876415327c80daeff35ca6f68f5ed8cf5c24"}
_FILES = ("config.json", "tokenizer.json", "model.safetensors")

_MAX_LENGTH = 768
"""Positions are relative, so this is a limit on cost. It leaves room for what AsRRN's encoder can read."""

_NO_HALF_AND_FULL_CREDIT = ("contradiction", "neutral", "entailment")
_DEBERTA_V3 = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "pooler_hidden_act": "gelu",
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "relative_attention": True,
    "share_att_key": True,
    "type_vocab_size": 0,
}
_LAYER = {
    "query": "attention.self.query_proj",
    "key": "attention.self.key_proj",
    "value": "attention.self.value_proj",
    "output_projection": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "down_norm": "output.LayerNorm",
}
_REMEDY = f"give --cross-encoder a folder with the {', '.join(_FILES)} of a model such as {NLI_MODEL}."


def load_nli(name: str) -> CrossModel:
    local = Path(name).is_dir()
    folder = Path(name) if local else _download(name)
    source, revision = (folder.resolve().name, "local") if local else (name, folder.name)
    try:
        config, tokenizer = ((folder / file).read_text(encoding="utf-8") for file in _FILES[:2])
        settings = json.loads(config)
        labels = _label_rows(name, settings)
        model = CrossModel(_config(source, revision, settings), tokenizer)
        theirs = {key: w.float() for key, w in safetensors.torch.load_file(folder / _FILES[2]).items()}
        ours = _weights(theirs, model.config.transformer, labels)
        model.encoder.load_state_dict(model.encoder.state_dict() | ours)
    except GraderError:
        raise
    except Exception as error:  # A damaged tokenizer.json raises a plain Exception.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise GraderError(f"Cannot load the cross-encoder '{name}' ({cause}). Instead, {_REMEDY}") from error
    return model.eval()


def _download(name: str) -> Path:
    """The folder in Hugging Face's cache, which is named for the revision."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    revision = _REVISIONS.get(name)
    try:
        for file in _FILES:
            folder = Path(hf_hub_download(name, file, revision=revision)).parent
            revision = folder.name
    except Exception as error:  # The hub's and its HTTP client's exceptions share no base class.
        raise GraderError(
            f"Cannot download the cross-encoder '{name}' from huggingface.co ({type(error).__name__}), and "
            f"there is no such folder. Check the name and the connection, or {_REMEDY}"
        ) from error
    return folder


def _label_rows(name: str, settings: dict[str, Any]) -> list[int]:
    rows = {label.lower(): int(row) for row, label in settings.get("id2label", {}).items()}
    standard = all(settings.get(key) == value for key, value in _DEBERTA_V3.items())
    both_ways = all(kind in str(settings.get("pos_att_type")) for kind in ("c2p", "p2c"))
    plain = not settings.get("conv_kernel_size") and settings.get("position_buckets", 0) > 0
    if not (standard and both_ways and plain and rows.keys() == set(_NO_HALF_AND_FULL_CREDIT)):
        raise GraderError(
            f"The cross-encoder '{name}' is not a DeBERTa-v3 model with the labels "
            f"{', '.join(_NO_HALF_AND_FULL_CREDIT)}. Leave out --cross-encoder, or {_REMEDY}"
        )
    return [rows[label] for label in _NO_HALF_AND_FULL_CREDIT]


def _config(source: str, revision: str, settings: dict[str, Any]) -> CrossEncoderConfig:
    sizes = EncoderConfig(
        vocab_size=settings["vocab_size"],
        hidden_size=settings["hidden_size"],
        num_heads=settings["num_attention_heads"],
        intermediate_size=settings["intermediate_size"],
        num_layers=settings["num_hidden_layers"],
        max_length=_MAX_LENGTH,
        layer_norm_eps=settings["layer_norm_eps"],
    )
    farthest = settings.get("max_relative_positions", -1)
    farthest = farthest if farthest > 0 else settings["max_position_embeddings"]
    return CrossEncoderConfig(source, revision, sizes, settings["position_buckets"], farthest)


def _weights(theirs: dict[str, Tensor], sizes: EncoderConfig, labels: list[int]) -> dict[str, Tensor]:
    def both(name: str) -> tuple[Tensor, Tensor]:
        return theirs[f"{name}.weight"], theirs[f"{name}.bias"]

    layers = {"norm": both("deberta.embeddings.LayerNorm"), "pooler": both("pooler.dense")}
    layers["classifier"] = theirs["classifier.weight"][labels], theirs["classifier.bias"][labels]
    ours = {"embeddings.weight": theirs["deberta.embeddings.word_embeddings.weight"]}
    positions = functional.layer_norm(
        theirs["deberta.encoder.rel_embeddings.weight"],
        [sizes.hidden_size],
        *both("deberta.encoder.LayerNorm"),
        sizes.layer_norm_eps,
    )
    for i in range(sizes.num_layers):
        layers |= {f"layers.{i}.{a}": both(f"deberta.encoder.layer.{i}.{b}") for a, b in _LAYER.items()}
        for table, projection in (("position_queries", "query"), ("position_keys", "key")):
            ours[f"layers.{i}.{table}.weight"] = functional.linear(
                positions, *layers[f"layers.{i}.{projection}"]
            )
    for name, (weight, bias) in layers.items():
        ours |= {f"{name}.weight": weight, f"{name}.bias": bias}
    return ours
