"""The whole torch model, behind the interface that the exported graphs also have."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grader.nodes import QuestionNodes
from grader.tokens import Floats, Ints, Tokens, Vocabulary, batches
from grader.training.asrrn import AsRRN, GraphShape
from grader.training.encoder import Encoder, EncoderShape


class Model(nn.Module):
    def __init__(self, encoder: Encoder, graph: GraphShape, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.encoder = encoder
        self.graph = AsRRN(encoder.shape.width, graph)
        self.vocabulary = vocabulary

    @classmethod
    def from_weights(
        cls, shapes: Mapping[str, Any], tokenizer_json: str, weights: Mapping[str, Tensor]
    ) -> "Model":
        encoder = Encoder(EncoderShape(**shapes["encoder"]))
        model = cls(encoder, GraphShape(**shapes["graph"]), Vocabulary(tokenizer_json, encoder.shape.window))
        model.load_state_dict(weights)
        return model.eval()

    @property
    def shapes(self) -> dict[str, Any]:
        return {"encoder": asdict(self.encoder.shape), "graph": asdict(self.graph.shape)}

    @property
    def device(self) -> torch.device:
        return self.encoder.positions.device

    def tensor(self, array: Floats | Ints) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def mixed_precision(self) -> AbstractContextManager[object]:
        """bf16 matrix products where the hardware has them. Emulated, they are slower than fp32."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)

    def vectors(self, tokens: Tokens, budget: int = 4096, padding: float = 1) -> Tensor:
        """The encoder's vectors [N, D], with gradients where they are on."""
        parts = list(batches(self.vocabulary.framed_lengths(tokens), budget, padding))
        vectors = [self.encoder(*map(self.tensor, self.vocabulary.frame(tokens, rows))) for rows in parts]
        return torch.cat(vectors)[self.tensor(np.argsort(np.concatenate(parts)))]

    @torch.no_grad()
    def encode(self, tokens: Tokens, done: Callable[[Ints], None] | None = None) -> Floats:
        return self.vectors(tokens, budget=1024, padding=0.3).cpu().numpy()

    def encode_texts(self, texts: list[str]) -> Floats:
        return self.encode(self.vocabulary.tokenise(texts))

    def hold(self, nodes: QuestionNodes) -> list[Tensor]:
        return [self.tensor(part) for part in nodes]

    @torch.no_grad()
    def relate(self, answers: Floats, held: list[Tensor]) -> tuple[Floats, Floats]:
        with torch.autocast(self.device.type, enabled=False):
            logits, similarity = self.graph(self.tensor(answers), *held)
        return logits.cpu().numpy(), similarity.cpu().numpy()
