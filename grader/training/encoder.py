"""The text encoder: a BERT-style transformer that turns each text into one vector."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

PLACEHOLDERS = "grader"
"""The ONNX domain of the operators whose form depends on device and precision. The export fills them in."""


@dataclass(frozen=True)
class EncoderShape:
    vocabulary: int
    width: int
    heads: int
    inner: int
    layers: int
    window: int
    epsilon: float


def _placeholder(name: str, inputs: list[Tensor], shape: list[int], **attributes: int) -> Tensor:
    return torch.onnx.ops.symbolic(
        f"{PLACEHOLDERS}::{name}", inputs, dict(attributes), dtype=torch.float32, shape=shape, version=1
    )


class Dense(nn.Linear):
    """A linear layer that is exported in int8. `input_range` [2, in] is the span of each input channel."""

    input_range: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("input_range", torch.zeros(2, inputs))

    def forward(self, input: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            shape = [*input.shape[:-1], self.out_features]
            return _placeholder("Dense", [input, self.weight], shape)
        return super().forward(input)


class Words(nn.Embedding):
    """An embedding table that is exported in int8."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return _placeholder("Words", [input, self.weight], [*input.shape, self.embedding_dim])
        return super().forward(input)


class Layout:
    """Where a batch's tokens are among its padding.

    In torch the layers work on the real tokens alone, packed as [T, W], and only attention sees them as
    [B, L, W]. The exported graph gets batches with little or no padding, and keeps them as they are.
    """

    def __init__(self, lengths: Tensor, size: int) -> None:
        self.lengths = lengths
        self.real = torch.arange(size, device=lengths.device, dtype=lengths.dtype) < lengths[:, None, None]
        self.places = None if torch.onnx.is_in_onnx_export() else self.real.flatten().nonzero()[:, 0]

    def pack(self, states: Tensor) -> Tensor:
        if self.places is None:
            return states
        # oneDNN compiles a kernel for each new shape, so T is rounded up to make shapes recur.
        return states.flatten(0, 1).index_select(0, functional.pad(self.places, (0, -len(self.places) % 32)))

    def unpack(self, states: Tensor) -> Tensor:
        if self.places is None or states.dim() == 3:
            return states
        padded = states.new_zeros(self.real.numel(), states.shape[-1])
        return padded.index_copy(0, self.places, states[: len(self.places)]).unflatten(
            0, (len(self.real), -1)
        )

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        """Multi-head attention within each text."""
        if self.places is None:
            return _placeholder("Attend", [query, key, value, self.lengths], list(query.shape), heads=heads)
        q, k, v = (self.unpack(x).unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
        # Written out, because the backward pass of torch's fused attention is several times slower on CPU.
        scores = (q * q.shape[-1] ** -0.5) @ k.transpose(2, 3)
        scores += torch.where(self.real[:, None], 0, -torch.inf).to(scores.dtype)
        seen = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        return seen if query.dim() == 3 else self.pack(seen)


class Layer(nn.Module):
    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = Dense(shape.width, shape.width)
        self.key = Dense(shape.width, shape.width)
        self.value = Dense(shape.width, shape.width)
        self.mix = Dense(shape.width, shape.width)
        self.mix_norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.up = Dense(shape.width, shape.inner)
        self.down = Dense(shape.inner, shape.width)
        self.down_norm = nn.LayerNorm(shape.width, shape.epsilon)

    def forward(self, queries: Tensor, states: Tensor, layout: Layout) -> Tensor:
        """New states for `queries`, which attend to the `states` of their own text."""
        seen = layout.attend(self.query(queries), self.key(states), self.value(states), self.heads)
        queries = self.mix_norm(queries + self.mix(seen))
        return self.down_norm(queries + self.down(functional.gelu(self.up(queries))))


class Encoder(nn.Module):
    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.shape = shape
        self.words = Words.from_pretrained(torch.zeros(shape.vocabulary, shape.width), freeze=True)
        self.positions = nn.Parameter(torch.zeros(shape.window, shape.width))
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.importance = nn.Linear(shape.width, 1)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Token ids [B, L] and lengths [B] to vectors [B, 2W + 1].

        A vector is the text's meaning (W), its wording (W: a weighted bag of its words), and how much it
        says (between 0 and 1). Meaning and wording have a norm of sqrt(W).
        """
        layout = Layout(lengths, tokens.shape[1])
        real = layout.real.float()
        words = self.words(tokens)
        states = self.dropout(self.norm(layout.pack(words + self.positions[: tokens.shape[1]])))
        *layers, last = self.layers
        for layer in layers:
            states = layer(states, states, layout)
        # Only one vector is wanted, so the last layer runs for the mean state alone.
        meaning = last((real / lengths[:, None, None]) @ layout.unpack(states), states, layout)

        weights = real * torch.sigmoid(self.importance(words)).transpose(1, 2)
        mass = weights @ real.transpose(1, 2)
        halves = [functional.layer_norm(x.float(), [self.shape.width]) for x in (meaning, weights @ words)]
        return torch.cat([*halves, (mass / (mass + 16)).float()], dim=-1).squeeze(1)
