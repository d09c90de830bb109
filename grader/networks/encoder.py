"""The text encoder: a BERT-style transformer that turns each text into one vector."""

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from grader.inference.manifest import EncoderConfig

PLACEHOLDERS = "grader"
"""The ONNX domain of the operators whose form depends on device and precision. The export fills them in."""

_GELU_SLOPE = 1.702
"""x * sigmoid(1.702 x) is within 0.02 of GELU (Hendrycks and Gimpel 2016)."""


def _placeholder(name: str, inputs: list[Tensor], shape: list[int], **attributes: int) -> Tensor:
    return torch.onnx.ops.symbolic(
        f"{PLACEHOLDERS}::{name}", inputs, dict(attributes), dtype=torch.float32, shape=shape, version=1
    )


class Dense(nn.Linear):
    """A linear layer that is exported in int8. `input_range` [2, in] is each input's min and max."""

    input_range: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("input_range", torch.zeros(2, inputs))

    def forward(self, input: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            shape = [*input.shape[:-1], self.out_features]
            return _placeholder("Dense", [input, self.weight], shape)
        return super().forward(input)

    def matrix(self) -> Tensor:
        """The weights [in, out], for a product that stays in floating point."""
        if torch.onnx.is_in_onnx_export():
            return _placeholder("Matrix", [self.weight], [self.in_features, self.out_features])
        return self.weight.T


class Int8Embedding(nn.Embedding):
    """An embedding table that is exported in int8."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return _placeholder("Embedding", [input, self.weight], [*input.shape, self.embedding_dim])
        return super().forward(input)


class Layout:
    """Where a batch's tokens are among its padding.

    In torch the layers work on the real tokens alone, packed as [T, W], and only attention sees them as
    [B, L, W]. The exported graph gets batches with little or no padding, and keeps them as they are.
    """

    def __init__(self, lengths: Tensor, size: int) -> None:
        self.lengths = lengths
        self.mask = torch.arange(size, device=lengths.device, dtype=lengths.dtype) < lengths[:, None, None]
        self.packed_indices = None if torch.onnx.is_in_onnx_export() else self.mask.flatten().nonzero()[:, 0]

    def pack(self, states: Tensor) -> Tensor:
        if self.packed_indices is None:
            return states
        # oneDNN compiles a kernel for each new shape, so T is rounded up to make shapes recur.
        return states.flatten(0, 1).index_select(
            0, functional.pad(self.packed_indices, (0, -len(self.packed_indices) % 32))
        )

    def unpack(self, states: Tensor) -> Tensor:
        if self.packed_indices is None or states.dim() == 3:
            return states
        padded = states.new_zeros(self.mask.numel(), states.shape[-1])
        return padded.index_copy(0, self.packed_indices, states[: len(self.packed_indices)]).unflatten(
            0, (len(self.mask), -1)
        )

    def attend(self, query: Tensor, key: Tensor, value: Tensor, num_heads: int) -> Tensor:
        """Multi-head attention within each text."""
        if self.packed_indices is None:
            inputs, size = [query, key, value, self.lengths], query.shape[-1] // num_heads
            return _placeholder("Attend", inputs, list(query.shape), heads=num_heads, size=size)
        q, k, v = (self.by_head(x, num_heads) for x in (query, key, value))
        # Written out, because the backward pass of torch's fused attention is several times slower on CPU.
        return self.pack(self.weighted_values((q * q.shape[-1] ** -0.5) @ k.transpose(2, 3), v))

    def by_head(self, states: Tensor, num_heads: int) -> Tensor:
        return self.unpack(states).unflatten(-1, (num_heads, -1)).transpose(1, 2)

    def weighted_values(self, scores: Tensor, values: Tensor) -> Tensor:
        """Scores [B, heads, Q, L] and the values of each head to the attention output [B, Q, W]."""
        scores += self.padding_bias(scores)[:, None]
        return (scores.softmax(-1) @ values).transpose(1, 2).flatten(2)

    def padding_bias(self, scores: Tensor) -> Tensor:
        """[B, 1, L], which leaves the padding out of a softmax over the `scores`."""
        return torch.where(self.mask, 0, -torch.inf).to(scores.dtype)


class Layer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.num_heads = config.num_heads
        self.query = Dense(config.hidden_size, config.attention_size)
        self.key = Dense(config.hidden_size, config.attention_size)
        self.value = Dense(config.hidden_size, config.attention_size)
        self.output_projection = Dense(config.attention_size, config.hidden_size)
        self.attention_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.up = Dense(config.hidden_size, config.intermediate_size)
        self.down = Dense(config.intermediate_size, config.hidden_size)
        self.down_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.activation = functional.silu if config.activation == "silu" else functional.gelu

    def forward(self, states: Tensor, layout: Layout) -> Tensor:
        attended = self.attend(self.query(states), self.key(states), self.value(states), layout)
        return self._feed_forward(states, attended)

    def pooled(self, state: Tensor, states: Tensor, layout: Layout) -> Tensor:
        """What the layer makes of one `state` [B, 1, W] that attends to its text's `states` [B, L, W].

        With one query, no token needs a key or a value. Each head's query goes back through the key matrix,
        and the weighted mean of the states goes through the value matrix. The key's bias cancels out.
        """
        by_head = (self.num_heads, -1)
        query = self.query(state)[:, 0].unflatten(1, by_head)
        keys = self.key.matrix().unflatten(1, by_head).permute(1, 2, 0)
        scores = _each_head(query * query.shape[-1] ** -0.5, keys) @ states.transpose(1, 2)
        means = (scores + layout.padding_bias(scores)).softmax(-1) @ states
        attended = _each_head(means, self.value.matrix().unflatten(1, by_head).transpose(0, 1))
        return self._feed_forward(state, attended.flatten(1)[:, None] + self.value.bias)

    def _feed_forward(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self.attention_norm(states + self.output_projection(attended))
        return self.down_norm(states + self.down(self.activation(self.up(states))))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
        return layout.attend(query, key, value, self.num_heads)


def _each_head(rows: Tensor, matrices: Tensor) -> Tensor:
    """[B, heads, I] times each head's matrix [heads, I, O] to [B, heads, O]."""
    # ONNX Runtime has another kernel for a single row, which rounds differently, so there is always a spare.
    with_spare = torch.cat([rows[:1], rows])
    return (with_spare.transpose(0, 1) @ matrices).transpose(0, 1)[1:]


class RelativeLayer(Layer):
    """XLNet's layer. Only distances count, so right padding gives the same as XLNet's left padding."""

    distances: Tensor
    """A key for each distance from a query to a token, from -(max_length - 1) to max_length - 1."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.max_distance = config.max_length - 1
        self.distance_bias = nn.Parameter(torch.zeros(config.hidden_size))
        self.register_buffer("distances", torch.zeros(2 * config.max_length - 1, config.hidden_size))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
        last = layout.mask.shape[-1] - 1
        positions = torch.arange(last + 1, device=query.device)
        near = self.distances.index_select(
            0, torch.arange(-last, last + 1, device=query.device) + self.max_distance
        )
        q, k, v, p, d = (
            layout.by_head(x, self.num_heads)
            for x in (query, key, value, query + self.distance_bias, near[None])
        )
        scale = q.shape[-1] ** -0.5
        scores = (q * scale) @ k.transpose(2, 3)
        apart = (positions - positions[:, None] + last).expand(scores.shape)
        return layout.pack(
            layout.weighted_values(scores + ((p * scale) @ d.transpose(2, 3)).gather(3, apart), v)
        )


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Int8Embedding.from_pretrained(
            torch.zeros(config.vocab_size, config.hidden_size), freeze=True
        )
        self.positions = nn.Parameter(torch.zeros(config.max_length, config.hidden_size))
        self.norm = (
            nn.Identity()
            if config.relative_attention
            else nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        )
        self.layers = nn.ModuleList(
            (RelativeLayer if config.relative_attention else Layer)(config) for _ in range(config.num_layers)
        )
        self.importance = nn.Linear(config.hidden_size, 1)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Token ids [B, L] and lengths [B] to vectors [B, 2W + 1].

        A vector is a sentence embedding (W), a weighted bag of the token embeddings (W), and a length
        feature between 0 and 1. The first two each have a norm of sqrt(W).
        """
        layout = Layout(lengths, tokens.shape[1])
        mask = layout.mask.float()
        embedded = self.embeddings(tokens)
        states = self.dropout(self.norm(layout.pack(embedded + self.positions[: tokens.shape[1]])))
        *layers, last = self.layers
        assert isinstance(last, Layer)
        for layer in layers:
            states = layer(states, layout)
        mean = mask / lengths[:, None, None]
        if self.config.relative_attention:  # This needs positions, which the mean state lacks.
            sentence = mean @ layout.unpack(last(states, layout))
        else:  # Only one vector is wanted, so the last layer runs for the mean state alone.
            states = layout.unpack(states)
            sentence = last.pooled(mean @ states, states, layout)

        weights = mask * torch.sigmoid(self.importance(embedded)).transpose(1, 2)
        mass = weights @ mask.transpose(1, 2)
        halves = [
            functional.layer_norm(x.float(), [self.config.hidden_size])
            for x in (sentence, weights @ embedded)
        ]
        return torch.cat([*halves, (mass / (mass + 16)).float()], dim=-1).squeeze(1)


@torch.no_grad()
def with_silu(encoder: Encoder) -> Encoder:
    """A GELU encoder with SiLU in its place, which the CPU runs over twice as fast. Train it after this."""
    changed = Encoder(replace(encoder.config, activation="silu")).train(encoder.training)
    changed.load_state_dict(encoder.state_dict())
    for layer in changed.layers:
        assert isinstance(layer, Layer)
        layer.up.weight.mul_(_GELU_SLOPE)
        layer.up.bias.mul_(_GELU_SLOPE)
        layer.down.weight.div_(_GELU_SLOPE)
        layer.down.input_range.mul_(_GELU_SLOPE)
    return changed
