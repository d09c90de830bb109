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
    relative: bool = False
    """Whether attention sees how far apart tokens are, as XLNet's does."""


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


class Int8Embedding(nn.Embedding):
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
        q, k, v = (self.by_head(x, heads) for x in (query, key, value))
        # Written out, because the backward pass of torch's fused attention is several times slower on CPU.
        seen = self.weigh((q * q.shape[-1] ** -0.5) @ k.transpose(2, 3), v)
        return seen if query.dim() == 3 else self.pack(seen)

    def by_head(self, states: Tensor, heads: int) -> Tensor:
        return self.unpack(states).unflatten(-1, (heads, -1)).transpose(1, 2)

    def weigh(self, scores: Tensor, values: Tensor) -> Tensor:
        """Scores [B, heads, Q, L] and the values of each head to what the queries see [B, Q, W]."""
        scores += torch.where(self.real[:, None], 0, -torch.inf).to(scores.dtype)
        return (scores.softmax(-1) @ values).transpose(1, 2).flatten(2)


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
        seen = self.attend(self.query(queries), self.key(states), self.value(states), layout)
        queries = self.mix_norm(queries + self.mix(seen))
        return self.down_norm(queries + self.down(functional.gelu(self.up(queries))))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
        return layout.attend(query, key, value, self.heads)


class RelativeLayer(Layer):
    """XLNet's layer. Only distances count, so padding on the right gives what its own, on the left, does."""

    distances: Tensor
    """A key for each distance from a query to a token, from window - 1 before it to window - 1 after it."""

    def __init__(self, shape: EncoderShape) -> None:
        super().__init__(shape)
        self.reach = shape.window - 1
        self.distance_bias = nn.Parameter(torch.zeros(shape.width))
        self.register_buffer("distances", torch.zeros(2 * shape.window - 1, shape.width))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
        last = layout.real.shape[-1] - 1
        places = torch.arange(last + 1, device=query.device)
        near = self.distances.index_select(0, torch.arange(-last, last + 1, device=query.device) + self.reach)
        q, k, v, p, d = (
            layout.by_head(x, self.heads) for x in (query, key, value, query + self.distance_bias, near[None])
        )
        scale = q.shape[-1] ** -0.5
        scores = (q * scale) @ k.transpose(2, 3)
        apart = (places - places[:, None] + last).expand(scores.shape)
        return layout.pack(layout.weigh(scores + ((p * scale) @ d.transpose(2, 3)).gather(3, apart), v))


class Encoder(nn.Module):
    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.shape = shape
        self.words = Int8Embedding.from_pretrained(torch.zeros(shape.vocabulary, shape.width), freeze=True)
        self.positions = nn.Parameter(torch.zeros(shape.window, shape.width))
        self.norm = nn.Identity() if shape.relative else nn.LayerNorm(shape.width, shape.epsilon)
        self.layers = nn.ModuleList(
            (RelativeLayer if shape.relative else Layer)(shape) for _ in range(shape.layers)
        )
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
        mean = real / lengths[:, None, None]
        if self.shape.relative:  # A mean state is at no distance from any token.
            meaning = mean @ layout.unpack(last(states, states, layout))
        else:  # Only one vector is wanted, so the last layer runs for the mean state alone.
            meaning = last(mean @ layout.unpack(states), states, layout)

        weights = real * torch.sigmoid(self.importance(words)).transpose(1, 2)
        mass = weights @ real.transpose(1, 2)
        halves = [functional.layer_norm(x.float(), [self.shape.width]) for x in (meaning, weights @ words)]
        return torch.cat([*halves, (mass / (mass + 16)).float()], dim=-1).squeeze(1)
