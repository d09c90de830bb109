"""The sentence-LSTM scorer (Ramesh and Sanampudi 2023).

Shapes: B answers, S sentences, R references, K score levels, D = 2W + 1 the encoder's vector, H the state.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from grader.inference.manifest import NetworkConfig, ReaderConfig
from grader.networks.encoder import Encoder
from grader.networks.model import Model

_DROPOUT = 0.5
_CENTRING = 0.8
"""This share of the question's mean answer is subtracted from each sentence, since all have about as much."""

_EMBEDDING_SCALE, _LENGTH_SCALE = 0.3, 30
"""The length feature is one input among hundreds, and is scaled up so that it has an effect."""


class Recurrence(nn.LSTM):
    """One layer, which is exported as ONNX's own operator so that the number of sentences stays free."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        # With torch's default initialisation, almost no signal passes through five layers.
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

    def __init__(self, hidden_size: int, config: ReaderConfig) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.config = config
        inputs = [2 * hidden_size + 1] + [config.state_size] * (config.num_layers - 1)
        self.layers = nn.ModuleList(Recurrence(size, config.state_size) for size in inputs)
        self.dropout = nn.Dropout(_DROPOUT)
        self.head = nn.Sequential(
            nn.Linear(config.state_size, config.state_size), nn.ReLU(), nn.Linear(config.state_size, 1)
        )

    def credit(self, sentences: Tensor, centres: Tensor) -> Tensor:
        """The estimate after each sentence: [B, S, D] and [B, 1, D] to [B, S]."""
        embeddings, length = self.dropout((sentences - _CENTRING * centres)[..., :-1]), sentences[..., -1:]
        states = torch.cat([_EMBEDDING_SCALE * embeddings, _LENGTH_SCALE * length], dim=-1).transpose(0, 1)
        for layer in self.layers:
            states = layer.states(states)  # type: ignore[operator]
        return torch.sigmoid(self.head(self.dropout(states.transpose(0, 1))))[..., 0]

    def forward(self, inputs: Tensor) -> Tensor:
        """[B, 1 + S, D] to [B, D]: the length-weighted mean of the sentences' embeddings, then the credit."""
        centres, sentences = inputs[:, :1], inputs[:, 1:]
        halves = (sentences[..., :-1] * sentences[..., -1:]).sum(1).unflatten(1, (2, self.hidden_size))
        joint = functional.layer_norm(halves, [self.hidden_size]).flatten(1)
        return torch.cat([joint, self.credit(sentences, centres)[:, -1:]], dim=1)


class Regression(nn.Module):
    """Takes AsRRN's place, with the same inputs and outputs. The references only serve for matching."""

    def forward(
        self,
        answers: Tensor,
        context: Tensor,
        question: Tensor,
        references: Tensor,
        membership: Tensor,
        credits: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Logits of a normal distribution around the estimate. The temperature sets its variance."""
        steps = (credits > 0).float().sum(-1, keepdim=True)
        errors = steps * (answers[..., -1:] - credits)
        similarity = answers[..., :-1] @ references.squeeze(-3)[..., :-1].mT / (answers.shape[-1] - 1)
        return -errors * errors, similarity


class SentenceModel(Model):
    def __init__(self, encoder: Encoder, config: NetworkConfig, tokenizer_json: str) -> None:
        super().__init__(encoder, config, tokenizer_json)
        self.reader = Reader(encoder.config.hidden_size, config.reader or ReaderConfig())
        self.graph = Regression()

    @property
    def pooler(self) -> nn.Module:
        return self.reader
