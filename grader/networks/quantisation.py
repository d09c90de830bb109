"""The encoder's weights in int8, with a fixed scale for each layer's input.

A scale taken from the batch would make an answer's grade depend on its neighbours, and one taken from each
token costs a fifth of the time. Fixed scales are accurate once outlying channels have been shrunk, with the
weights growing to match (SmoothQuant, Xiao et al. 2023).
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from grader.inference.tokens import Tokens
from grader.networks.encoder import Dense, Int8Embedding
from grader.networks.model import TextModel, from_file_names, to_file_names

SCALE = "_scale"
"""Ends the name of an int8 matrix's scales, one for each output channel or token."""

_SMOOTHING = 0.75
_LEAST_OUTLIER = 3.5
"""Smoothing gains nothing where no channel's range is this many times the median, and costs a pass."""
_CALIBRATION_TEXTS = 1500
_WIDER_GRID = 1.03


def calibrate_activations(model: TextModel, tokens: Tokens) -> None:
    """Record the range of each dense layer's input over a sample of the texts.

    A few texts would miss the extremes, so they only widen the ranges that the model had.
    """

    def widen(layer: Dense, inputs: tuple[Tensor]) -> None:
        low, high = inputs[0].flatten(0, -2).aminmax(dim=0)
        layer.input_range[0].clamp_(max=low)
        layer.input_range[1].clamp_(min=high)

    layers = [layer for layer in model.modules() if isinstance(layer, Dense)]
    for layer in layers if len(tokens) >= _CALIBRATION_TEXTS else ():
        layer.input_range.zero_()
    with model.mixed_precision():
        model.observe_inputs(layers, widen, tokens, _CALIBRATION_TEXTS)
    for ranges in (layer.input_range for layer in layers):
        magnitude = ranges.abs().amax(0)
        if magnitude.max() < _LEAST_OUTLIER * magnitude.median():
            ranges.copy_(torch.stack(ranges.aminmax())[:, None])


def smoothing_factors(input_range: Tensor) -> Tensor:
    """What each input channel is multiplied by before it is rounded."""
    magnitude = input_range.abs().amax(0).clamp(min=1e-6)
    return (magnitude.median() / magnitude).clamp(max=1) ** _SMOOTHING


def scale_and_zero_point(input_range: Tensor) -> tuple[float, int]:
    """The scale and zero point that fit the smoothed input into a uint8."""
    low, high = (float(end) for end in (input_range * smoothing_factors(input_range)).aminmax())
    scale = max(high - low, 1e-6) / 255
    return scale, round(-low / scale)


def _near_whole_numbers(steps: Tensor) -> bool:
    """Whether the values are near whole numbers without being whole, like int8 weights after brief tuning.

    The mean of cos(2 pi x) is 1 for whole numbers, and within a few standard errors of 0 for arbitrary ones.
    """
    return max(0.02, 4 / steps.numel() ** 0.5) < float((2 * torch.pi * steps).cos().mean()) < 0.9999


def _round_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    # Scales are rounded to bf16, so that quantising dequantised weights gives the same scales again.
    scales = (matrix.abs().amax(1).clamp(min=1e-12) / 127).bfloat16().float()
    if _near_whole_numbers(matrix / scales[:, None]):
        # Restored weights that were tuned by less than a step would be rounded back, and the tuning lost.
        scales = (_WIDER_GRID * scales).bfloat16().float()
    return (matrix / scales[:, None]).round().clamp(-127, 127).to(torch.int8), scales


def stored_weights(model: TextModel, precision: str) -> dict[str, Tensor]:
    """The model's weights as the graphs read them: dense matrices as [in, out], and int8 unless fp32."""
    stored = dict(model.state_dict())
    for name, layer in model.named_modules():
        key = f"{name}.weight"
        if isinstance(layer, Dense | Int8Embedding) and precision == "int8":
            smoothing = smoothing_factors(layer.input_range) if isinstance(layer, Dense) else 1
            stored[key], stored[key + SCALE] = _round_rows(stored[key] / smoothing)
        if isinstance(layer, Dense):
            stored[key] = stored[key].T.contiguous()
    return to_file_names(stored)


def restored_weights(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `stored_weights`, but for the rounding."""
    weights = {}
    for key, value in stored.items():
        input_range = (
            stored.get(key.removesuffix("weight") + "input_range") if key.endswith("weight") else None
        )
        if input_range is not None:
            value = value.T
        if key + SCALE in stored:
            value = (
                value
                * stored[key + SCALE][:, None]
                * (1 if input_range is None else smoothing_factors(input_range))
            )
        if not key.endswith(SCALE):
            weights[key] = value
    return from_file_names(weights)
