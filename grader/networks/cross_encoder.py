"""The cross-encoder: DeBERTa-v3 (He et al. 2021) over an answer and a reference at once."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from grader.inference.manifest import CrossEncoderConfig
from grader.inference.pairs import CREDITS
from grader.inference.tokens import TextTokenizer
from grader.networks.encoder import Dense, Int8Embedding, Layout
from grader.networks.model import TextModel

_MASKED = -30_000.0
"""Added to the attention scores of padding. It is finite in fp16."""

_LONGEST_KEPT = 256
"""The activations of longer pairs are computed again for the backward pass, as they would take gigabytes."""


def _table(rows: int, width: int) -> Int8Embedding:
    return Int8Embedding.from_pretrained(torch.zeros(rows, width), freeze=True)


def _buckets(config: CrossEncoderConfig) -> Tensor:
    """The row of the position tables for each distance from -max_length to max_length.

    Near distances have a row each, and far ones share rows on a logarithmic scale.
    """
    longest, span = config.transformer.max_length, config.position_buckets
    distances, near = torch.arange(-longest, longest + 1), span // 2
    growth = (distances.abs().clamp(min=near) / near).log() / math.log((config.max_distance - 1) / near)
    far = distances.sign() * (near + (growth * (near - 1)).ceil().long())
    return (torch.where(distances.abs() <= near, distances, far) + span).clamp(0, 2 * span - 1)


def _by_position(by_distance: Tensor) -> Tensor:
    """[..., L, 2L] to [..., L, L], whose entry (i, j) is the input's (i, L + j - i). Faster than a gather."""
    size = by_distance.shape[-2]
    return by_distance.flatten(-2)[..., size:].unflatten(-1, (size, 2 * size - 1))[..., :size]


class DisentangledLayer(nn.Module):
    """Attention scores are the sum of content to content, content to position and position to content.

    DeBERTa projects the position embeddings with each layer's query and key weights, in every step. Here
    they are projected once, when the pretrained model is loaded, and stay fixed.
    """

    def __init__(self, config: CrossEncoderConfig) -> None:
        super().__init__()
        sizes = config.transformer
        width, self.num_heads = sizes.hidden_size, sizes.num_heads
        self.query, self.key, self.value, self.output_projection = (Dense(width, width) for _ in range(4))
        self.position_queries = _table(2 * config.position_buckets, width)
        self.position_keys = _table(2 * config.position_buckets, width)
        self.attention_norm = nn.LayerNorm(width, sizes.layer_norm_eps)
        self.up = Dense(width, sizes.intermediate_size)
        self.down = Dense(sizes.intermediate_size, width)
        self.down_norm = nn.LayerNorm(width, sizes.layer_norm_eps)

    def forward(self, states: Tensor, layout: Layout, ahead: Tensor, behind: Tensor, mask: Tensor) -> Tensor:
        """`ahead` [2L] has the buckets of the distances from -L upwards, and `behind` from L downwards."""
        scale = (3 * states.shape[-1] / self.num_heads) ** -0.5
        q, k, v, position_q, position_k = (
            layout.by_head(x, self.num_heads)
            for x in (
                self.query(states) * scale,
                self.key(states),
                self.value(states),
                self.position_queries(ahead[None]) * scale,
                self.position_keys(behind[None]),
            )
        )
        scores = q @ k.transpose(2, 3) + _by_position(q @ position_k.transpose(2, 3))
        scores = scores + _by_position(k @ position_q.transpose(2, 3)).transpose(2, 3) + mask.to(scores.dtype)
        attended = layout.pack((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        states = self.attention_norm(states + self.output_projection(attended))
        return self.down_norm(states + self.down(functional.gelu(self.up(states))))


class CrossEncoder(nn.Module):
    buckets: Tensor

    def __init__(self, config: CrossEncoderConfig) -> None:
        super().__init__()
        sizes = config.transformer
        self.embeddings = _table(sizes.vocab_size, sizes.hidden_size)
        self.norm = nn.LayerNorm(sizes.hidden_size, sizes.layer_norm_eps)
        self.layers = nn.ModuleList(DisentangledLayer(config) for _ in range(sizes.num_layers))
        self.pooler = Dense(sizes.hidden_size, sizes.hidden_size)
        self.classifier = nn.Linear(sizes.hidden_size, CREDITS)
        self.register_buffer("buckets", _buckets(config), persistent=False)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Pairs' token ids [B, L] and lengths [B] to the logits [B, 3] of no, half and full credit."""
        size, middle = tokens.shape[1], len(self.buckets) // 2
        layout = Layout(lengths, size)
        mask = (1 - layout.mask[:, None].float()) * _MASKED
        distances = torch.arange(-size, size, device=tokens.device)
        ahead, behind = (self.buckets.index_select(0, middle + d) for d in (distances, -distances))
        states = self.norm(layout.pack(self.embeddings(tokens)))
        for layer in self.layers:
            inputs = states, layout, ahead, behind, mask
            recompute = self.training and size > _LONGEST_KEPT
            states = checkpoint(layer, *inputs, use_reentrant=False) if recompute else layer(*inputs)
        pooled = functional.gelu(self.pooler(layout.unpack(states)[:, :1]))
        # Not a matrix product, whose kernel, and so its rounding, depends on the number of rows.
        return (pooled.float() * self.classifier.weight).sum(-1) + self.classifier.bias


class CrossModel(TextModel):
    """The cross-encoder with its tokenizer. Its vector for a pair is the three logits."""

    encoder: CrossEncoder

    def __init__(self, config: CrossEncoderConfig, tokenizer_json: str) -> None:
        super().__init__()
        self.config = config
        self.encoder = CrossEncoder(config)
        self.tokenizer = TextTokenizer(tokenizer_json, config.transformer.max_length)
