"""A smaller, faster encoder cut from a larger one."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from grader.inference.tokens import Tokens
from grader.networks.encoder import Encoder
from grader.networks.model import Model

_MEASURED_TEXTS = 600
_RIDGE = 0.01


@torch.no_grad()
def prune(model: Model, tokens: Tokens, layers: Sequence[int], units: int, heads: int) -> None:
    """Keep these `layers`, and in each the feed-forward units and attention heads that the texts use most."""
    whole = model.encoder.config
    units, heads = min(units, whole.intermediate_size), min(heads, whole.num_heads)
    config = replace(
        whole,
        num_layers=len(layers),
        intermediate_size=units,
        num_heads=heads,
        pruned_heads=whole.pruned_heads + whole.num_heads - heads,
    )
    model.encoder.layers = nn.ModuleList(model.encoder.layers[index] for index in layers)
    weights = model.encoder.state_dict()
    # The dense layer that reads the units, those that make them, and the number and size of the groups kept.
    blocks = [
        ("down", ["up"], units, 1),
        ("output_projection", ["query", "key", "value"], heads, config.attention_size // heads),
    ]
    inputs = _inputs(
        model, [f"layers.{i}.{block[0]}" for i in range(len(layers)) for block in blocks], tokens
    )
    for layer in (f"layers.{index}" for index in range(len(layers))):
        for name, makers, count, size in blocks:
            reader = f"{layer}.{name}"
            kept, weights[f"{reader}.weight"], shift = _fewer_units(
                inputs[reader], weights[f"{reader}.weight"], count, size
            )
            weights[f"{reader}.bias"] = weights[f"{reader}.bias"] + shift
            weights[f"{reader}.input_range"] = weights[f"{reader}.input_range"][:, kept]
            made = (f"{layer}.{maker}.{part}" for maker in makers for part in ("weight", "bias"))
            weights |= {key: weights[key][kept] for key in made}
    model.encoder = Encoder(config).to(model.device).eval()
    model.encoder.load_state_dict(weights)


def _inputs(model: Model, names: Sequence[str], tokens: Tokens) -> dict[str, Tensor]:
    """What each of these dense layers reads [N, I], over a sample of the texts' tokens."""
    seen: dict[nn.Module, list[Tensor]] = {model.encoder.get_submodule(name): [] for name in names}
    model.observe_inputs(
        seen, lambda layer, inputs: seen[layer].append(inputs[0].flatten(0, -2)), tokens, _MEASURED_TEXTS
    )
    return {name: torch.cat(parts) for name, parts in zip(names, seen.values(), strict=True)}


def _fewer_units(units: Tensor, down: Tensor, count: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The units of the `count` groups of `size` that move the output most, their weights, and a bias to add.

    Ridge regression predicts the dropped units from the kept ones, and is folded into the weights.
    """
    mean, covariance = units.mean(0), units.T.cov(correction=0)
    groups = torch.arange(len(mean), device=mean.device).view(-1, size)
    effect = (covariance.diagonal() * down.square().sum(0))[groups].sum(1)
    kept = groups[effect.topk(count).indices.sort().values].flatten()
    lost = down.index_fill(1, kept, 0)
    among = covariance[kept][:, kept]
    among.diagonal().add_(_RIDGE * among.diagonal().mean() + 1e-8)
    weight = down[:, kept] + torch.linalg.solve(among, covariance[kept] @ lost.T).T
    return kept, weight, down @ mean - weight @ mean[kept]
