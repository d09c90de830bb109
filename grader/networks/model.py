"""The whole torch model, behind the interface that the exported graphs also have."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grader.arrays import Floats, Ints
from grader.inference.nodes import QuestionNodes
from grader.inference.sentences import SentenceTokenizer, read_in_order
from grader.inference.tokens import TextTokenizer, Tokens, batches
from grader.networks.asrrn import AsRRN, GraphShape
from grader.networks.encoder import Encoder, EncoderShape
from grader.networks.sentence_lstm import Reader, ReaderShape, Regression


class Model(nn.Module):
    """An encoder, and a `graph` that relates its vectors. Each architecture is a subclass."""

    encoder: Encoder
    graph: nn.Module
    tokenizer: TextTokenizer

    @property
    def shapes(self) -> dict[str, Any]:
        return {name: asdict(part.shape) for name, part in self.named_children() if hasattr(part, "shape")}  # type: ignore[call-overload]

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
        parts = list(batches(self.tokenizer.input_lengths(tokens), budget, padding))
        vectors = [
            self.encoder(*map(self.tensor, self.tokenizer.add_special_tokens(tokens, rows))) for rows in parts
        ]
        return torch.cat(vectors)[self.tensor(np.argsort(np.concatenate(parts)))]

    @torch.no_grad()
    def encode_whole(self, tokens: Tokens) -> Floats:
        return self.vectors(tokens, budget=1024, padding=0.3).cpu().numpy()

    def encode(
        self, tokens: Tokens, done: Callable[[Ints], None] | None = None, centres: Floats | None = None
    ) -> Floats:
        return self.encode_whole(tokens)

    def watch(
        self, layers: Iterable[nn.Module], hook: Callable[..., None], tokens: Tokens, count: int
    ) -> None:
        """Encode a fixed sample of `count` texts, and show `hook` each of these layers with its inputs."""
        handles = [layer.register_forward_pre_hook(hook) for layer in layers]
        self.encode_whole(tokens.take(np.random.default_rng(0).permutation(len(tokens))[:count]))
        for handle in handles:
            handle.remove()

    def encode_texts(self, texts: list[str]) -> Floats:
        return self.encode(self.tokenizer.tokenise(texts))

    def to_device(self, nodes: QuestionNodes) -> list[Tensor]:
        return [self.tensor(part) for part in nodes]

    @torch.no_grad()
    def relate(self, answers: Floats, held: list[Tensor]) -> tuple[Floats, Floats]:
        with torch.autocast(self.device.type, enabled=False):
            logits, similarity = self.graph(self.tensor(answers), *held)
        return logits.cpu().numpy(), similarity.cpu().numpy()


class GraphModel(Model):
    graph: AsRRN

    def __init__(self, encoder: Encoder, shape: GraphShape, tokenizer_json: str) -> None:
        super().__init__()
        self.encoder = encoder
        self.graph = AsRRN(encoder.shape.width, shape)
        self.tokenizer = TextTokenizer(tokenizer_json, encoder.shape.window)


class SentenceModel(Model):
    tokenizer: SentenceTokenizer

    def __init__(self, encoder: Encoder, shape: ReaderShape, tokenizer_json: str) -> None:
        super().__init__()
        self.encoder = encoder
        self.reader = Reader(encoder.shape.width, shape)
        self.graph = Regression()
        self.tokenizer = SentenceTokenizer(tokenizer_json, encoder.shape.window)

    def encode(
        self, tokens: Tokens, done: Callable[[Ints], None] | None = None, centres: Floats | None = None
    ) -> Floats:
        sentences, counts = self.tokenizer.split(tokens)
        return self.read(self.encode_whole(sentences), counts, centres)

    @torch.no_grad()
    def read(self, sentences: Floats, counts: Ints, centres: Floats | None) -> Floats:
        with torch.autocast(self.device.type, enabled=False):
            return read_in_order(
                sentences, counts, centres, lambda some: self.reader(self.tensor(some)).cpu().numpy()
            )


def model_from_weights(
    shapes: Mapping[str, Any], tokenizer_json: str, weights: Mapping[str, Tensor]
) -> GraphModel | SentenceModel:
    encoder = Encoder(EncoderShape(**shapes["encoder"]))
    model = (
        SentenceModel(encoder, ReaderShape(**shapes["reader"]), tokenizer_json)
        if "reader" in shapes
        else GraphModel(encoder, GraphShape(**shapes["graph"]), tokenizer_json)
    )
    model.load_state_dict(weights)
    return model.eval()
