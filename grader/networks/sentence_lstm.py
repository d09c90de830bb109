"""The sentence-LSTM scorer (Ramesh and Sanampudi 2023).

Shapes: B answers, S sentences, R references, K score levels, D = 2W + 1 the encoder's vector, H the state.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_DROPOUT = 0.5
_SHARED = 0.8
"""About this much of a question's mean answer is in each sentence, and would drown what sets them apart."""

_CONTENT_SCALE, _AMOUNT_SCALE = 0.3, 30
"""How much a sentence says is one input among hundreds, and would go unheard at their scale."""


@dataclass(frozen=True)
class ReaderShape:
    state: int = 128
    layers: int = 5


class Recurrence(nn.LSTM):
    """One layer, which is exported as ONNX's own operator so that the number of sentences stays free."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        # With torch's own start, next to no signal passes through five layers.
        incoming, recurrent, bias, second_bias = self.parameters()
        with torch.no_grad():
            nn.init.xavier_uniform_(incoming, gain=3 if inputs == size else 1)
            nn.init.orthogonal_(recurrent)
            bias.zero_()[size : 2 * size] = 1
            second_bias.zero_()

    def states(self, inputs: Tensor) -> Tensor:
        """[S, B, I] to [S, B, H]."""
        if not torch.onnx.is_in_onnx_export():
            return self(inputs)[0]
        # The gates are input, forget, cell and output in torch, and input, output, forget and cell in ONNX.
        gates = (weight.chunk(4) for weight in self.parameters())
        incoming, recurrent, *biases = (torch.cat([i, o, f, c])[None] for i, f, c, o in gates)
        return torch.onnx.ops.symbolic(
            "LSTM",
            [inputs, incoming, recurrent, torch.cat(biases, 1)],
            {"hidden_size": self.hidden_size},
            dtype=torch.float32,
            shape=[inputs.shape[0], 1, inputs.shape[1], self.hidden_size],
        ).squeeze(1)


class Reader(nn.Module):
    """Reads an answer's sentences in order, and estimates its share of the full credit."""

    def __init__(self, width: int, shape: ReaderShape) -> None:
        super().__init__()
        self.width = width
        self.shape = shape
        inputs = [2 * width + 1] + [shape.state] * (shape.layers - 1)
        self.layers = nn.ModuleList(Recurrence(size, shape.state) for size in inputs)
        self.dropout = nn.Dropout(_DROPOUT)
        self.head = nn.Sequential(nn.Linear(shape.state, shape.state), nn.ReLU(), nn.Linear(shape.state, 1))

    def credit(self, sentences: Tensor, centres: Tensor) -> Tensor:
        """The estimate after each sentence: [B, S, D] and [B, 1, D] to [B, S]."""
        content, amount = self.dropout((sentences - _SHARED * centres)[..., :-1]), sentences[..., -1:]
        states = torch.cat([_CONTENT_SCALE * content, _AMOUNT_SCALE * amount], dim=-1).transpose(0, 1)
        for layer in self.layers:
            states = layer.states(states)  # type: ignore[operator]
        return torch.sigmoid(self.head(self.dropout(states.transpose(0, 1))))[..., 0]

    def forward(self, inputs: Tensor) -> Tensor:
        """[B, 1 + S, D] to [B, D]: the sentences' joint meaning and wording, and then the credit."""
        centres, sentences = inputs[:, :1], inputs[:, 1:]
        halves = (sentences[..., :-1] * sentences[..., -1:]).sum(1).unflatten(1, (2, self.width))
        joint = functional.layer_norm(halves, [self.width]).flatten(1)
        return torch.cat([joint, self.credit(sentences, centres)[:, -1:]], dim=1)


class Regression(nn.Module):
    """Stands where AsRRN does, with its inputs and outputs. The references only serve for matching."""

    def forward(
        self,
        answers: Tensor,
        context: Tensor,
        question: Tensor,
        references: Tensor,
        membership: Tensor,
        levels: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The logits of a normal error around the estimate. Calibration finds its spread."""
        steps = (levels > 0).float().sum(1, keepdim=True)
        errors = steps * (answers[:, -1:] - levels)
        return -errors * errors, answers[:, :-1] @ references[0, :, :-1].T / (answers.shape[1] - 1)
