"""Load a pretrained encoder from the Hugging Face hub or a folder."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from grader.errors import GraderError
from grader.inference.manifest import EncoderConfig
from grader.inference.tokens import TextTokenizer
from grader.networks.encoder import Encoder

_BERT_LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "output_projection": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "down_norm": "output.LayerNorm",
}
_DISTILBERT_LAYER = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "output_projection": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "down_norm": "output_layer_norm",
}
_XLNET_LAYER = {
    "attention_norm": "rel_attn.layer_norm",
    "up": "ff.layer_1",
    "down": "ff.layer_2",
    "down_norm": "ff.layer_norm",
}
_XLNET_MAX_LENGTH = 512
_FAMILIES = {
    "bert": ("encoder.layer", _BERT_LAYER),
    "roberta": ("encoder.layer", _BERT_LAYER),
    "xlm-roberta": ("encoder.layer", _BERT_LAYER),
    "distilbert": ("transformer.layer", _DISTILBERT_LAYER),
    "xlnet": ("layer", _XLNET_LAYER),
}


def load_pretrained(name: str) -> tuple[Encoder, TextTokenizer, str, str]:
    """The encoder, its tokenizer, and the name and revision to credit it by."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import transformers
    from transformers.utils.hub import cached_file

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        _check_supported(name, config.to_dict())
        source = transformers.AutoModel.from_pretrained(name, use_safetensors=True, dtype=torch.float32)
        pretrained = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        revision = (
            "local" if Path(name).is_dir() else Path(cached_file(name, "config.json") or "").parent.name
        )
    except (OSError, ValueError) as error:
        raise GraderError(
            f"Cannot load the encoder '{name}': {str(error).splitlines()[0]} Give --encoder a name on "
            "huggingface.co, or a folder with config.json, tokenizer.json and model.safetensors."
        ) from error
    encoder = _convert(source)
    tokenizer = TextTokenizer(pretrained.backend_tokenizer.to_str(), encoder.config.max_length)
    return encoder, tokenizer, Path(name).resolve().name if revision == "local" else name, revision


def _check_supported(name: str, config: dict[str, object]) -> None:
    standard = (
        "gelu" in map(config.get, ("hidden_act", "activation", "ff_activation"))
        and config.get("position_embedding_type", "absolute") == "absolute"
        and (config.get("attn_type", "bi"), config.get("clamp_len", -1)) == ("bi", -1)
    )
    if config["model_type"] not in _FAMILIES or not standard:
        raise GraderError(
            f"The encoder '{name}' (type {config['model_type']}) cannot be exported. Choose one of type "
            f"{', '.join(_FAMILIES)}, with GELU and that type's usual attention."
        )


def _convert(source: torch.nn.Module) -> Encoder:
    config = source.config.to_dict()  # type: ignore[union-attr, operator]
    theirs = source.state_dict()
    prefix, parts = _FAMILIES[config["model_type"]]
    layers = len(source.get_submodule(prefix))  # type: ignore[arg-type]
    relative = config["model_type"] == "xlnet"
    ours = _xlnet_weights(theirs, layers) if relative else _bert_weights(theirs, config)
    # Moving the mean token embedding into the position embeddings leaves their sum unchanged, and centres
    # the bag of embeddings.
    embeddings, positions = ours["embeddings.weight"], ours["positions"]
    ours |= {
        "embeddings.weight": embeddings - embeddings.mean(0),
        "positions": positions + embeddings.mean(0),
    }
    for kind in ("weight", "bias"):
        for i in range(layers):
            ours |= {f"layers.{i}.{a}.{kind}": theirs[f"{prefix}.{i}.{b}.{kind}"] for a, b in parts.items()}
    encoder = Encoder(
        EncoderConfig(
            vocab_size=embeddings.shape[0],
            hidden_size=embeddings.shape[1],
            num_heads=config.get("num_attention_heads") or config.get("n_heads") or config["n_head"],
            intermediate_size=len(ours["layers.0.up.bias"]),
            num_layers=layers,
            max_length=len(positions),
            layer_norm_eps=config.get("layer_norm_eps", 1e-12),
            relative_attention=relative,
        )
    )
    encoder.load_state_dict(encoder.state_dict() | ours)
    return encoder


def _bert_weights(theirs: dict[str, Tensor], config: dict[str, Any]) -> dict[str, Tensor]:
    # RoBERTa counts positions from just after its padding id.
    first = config["pad_token_id"] + 1 if "roberta" in config["model_type"] else 0
    positions = theirs["embeddings.position_embeddings.weight"][first:]
    if (types := theirs.get("embeddings.token_type_embeddings.weight")) is not None:
        positions = positions + types[0]
    ours = {"embeddings.weight": theirs["embeddings.word_embeddings.weight"], "positions": positions}
    return ours | {f"norm.{kind}": theirs[f"embeddings.LayerNorm.{kind}"] for kind in ("weight", "bias")}


def _xlnet_weights(theirs: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """A text is one segment, so the weights that tell segments apart are left out."""
    embeddings = theirs["word_embedding.weight"]
    hidden_size = embeddings.shape[1]
    ours = {"embeddings.weight": embeddings, "positions": torch.zeros(_XLNET_MAX_LENGTH, hidden_size)}
    distances = torch.arange(_XLNET_MAX_LENGTH - 1, -_XLNET_MAX_LENGTH, -1)
    angles = distances[:, None] / 10_000 ** (torch.arange(0, hidden_size, 2) / hidden_size)
    waves = torch.cat([angles.sin(), angles.cos()], dim=1)
    for i in range(layers):
        q, k, v, o, r = (theirs[f"layer.{i}.rel_attn.{name}"].flatten(1) for name in "qkvor")
        to_content, to_distance = (theirs[f"layer.{i}.rel_attn.r_{name}_bias"].flatten() for name in "wr")
        own = {"query.weight": q.T, "key.weight": k.T, "value.weight": v.T, "output_projection.weight": o}
        own |= {f"{name}.bias": torch.zeros(hidden_size) for name in ("key", "value", "output_projection")}
        own |= {"query.bias": to_content, "distance_bias": to_distance - to_content, "distances": waves @ r}
        ours |= {f"layers.{i}.{name}": weight for name, weight in own.items()}
    return ours
