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
def prune(model: Model, tokens: Tokens, layers: Sequence[int], intermediate_size: int) -> None:
    """Keep these `layers` of the encoder, and in each the feed-forward units that these texts use most."""
    config = model.encoder.config
    config = replace(
        config, num_layers=len(layers), intermediate_size=min(intermediate_size, config.intermediate_size)
    )
    model.encoder.layers = nn.ModuleList(model.encoder.layers[index] for index in layers)
    weights = model.encoder.state_dict()
    for index, units in enumerate(_activations(model, tokens)):
        up, down = f"layers.{index}.up.", f"layers.{index}.down."
        kept, weights[down + "weight"], shift = _fewer_units(
            units, weights[down + "weight"], config.intermediate_size
        )
        weights[down + "bias"] = weights[down + "bias"] + shift
        weights[down + "input_range"] = weights[down + "input_range"][:, kept]
        weights |= {up + name: weights[up + name][kept] for name in ("weight", "bias")}
    model.encoder = Encoder(config).to(model.device).eval()
    model.encoder.load_state_dict(weights)


def _activations(model: Model, tokens: Tokens) -> list[Tensor]:
    """Each layer's feed-forward activations [N, I] over a sample of the texts' tokens."""
    seen: dict[nn.Module, list[Tensor]] = {
        layer: [] for name, layer in model.encoder.named_modules() if name.endswith(".down")
    }
    model.observe_inputs(
        seen, lambda layer, inputs: seen[layer].append(inputs[0].flatten(0, -2)), tokens, _MEASURED_TEXTS
    )
    return [torch.cat(parts) for parts in seen.values()]


def _fewer_units(units: Tensor, down: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The units that move the output most, their weights, and what to add to the bias.

    Ridge regression predicts the dropped units from the kept ones, and is folded into the weights.
    """
    mean, covariance = units.mean(0), units.T.cov(correction=0)
    kept = (covariance.diagonal() * down.square().sum(0)).topk(count).indices.sort().values
    lost = down.index_fill(1, kept, 0)
    among = covariance[kept][:, kept]
    among.diagonal().add_(_RIDGE * among.diagonal().mean() + 1e-8)
    weight = down[:, kept] + torch.linalg.solve(among, covariance[kept] @ lost.T).T
    return kept, weight, down @ mean - weight @ mean[kept]
