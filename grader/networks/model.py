"""The whole torch model, behind the interface that the exported graphs also have."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from grader.arrays import Floats, Ints
from grader.inference.architectures import architecture_of
from grader.inference.blocks import relate_by_question
from grader.inference.head_graph import cpu_runner
from grader.inference.manifest import GraphConfig, NetworkConfig
from grader.inference.network import BatchDone, HeadOfEachText
from grader.inference.nodes import QuestionNodes
from grader.inference.pairs import PairNetwork
from grader.inference.sessions import Runner
from grader.inference.tokens import TextTokenizer, Tokens, batches
from grader.networks.asrrn import AsRRN
from grader.networks.encoder import Encoder

_NAMES_IN_FILES = {"embeddings": "words", "output_projection": "mix", "attention_norm": "mix_norm"}
_NAMES_IN_CODE = {in_file: in_code for in_code, in_file in _NAMES_IN_FILES.items()}


def name_in_files(key: str) -> str:
    """What the weights files and the graphs call an entry of the state dict."""
    return ".".join(_NAMES_IN_FILES.get(part, part) for part in key.split("."))


def to_file_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name_in_files(key): weight for key, weight in weights.items()}


def from_file_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {".".join(_NAMES_IN_CODE.get(p, p) for p in key.split(".")): w for key, w in weights.items()}


class TextModel(nn.Module):
    """A transformer with its tokenizer, which gives one vector for each text."""

    encoder: nn.Module
    tokenizer: TextTokenizer

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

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
    def run_encoder(self, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        return self.vectors(tokens, budget=1024, padding=0.3).cpu().numpy()

    def observe_inputs(
        self, layers: Iterable[nn.Module], hook: Callable[..., None], tokens: Tokens, count: int
    ) -> None:
        """Encode a fixed sample of texts, calling `hook` with each of these layers and its inputs."""
        handles = [layer.register_forward_pre_hook(hook) for layer in layers]
        self.run_encoder(tokens.take(np.random.default_rng(0).permutation(len(tokens))[:count]))
        for handle in handles:
            handle.remove()


class Model(TextModel):
    """An encoder, and a `graph` that relates its vectors. Each architecture is a subclass."""

    encoder: Encoder
    graph: nn.Module
    cross_encoder: PairNetwork | None

    def __init__(self, encoder: Encoder, config: NetworkConfig, tokenizer_json: str) -> None:
        super().__init__()
        self.encoder = encoder
        self.architecture = architecture_of(config)
        self.tokenizer = self.architecture.tokenizer_class(tokenizer_json, encoder.config.max_length)
        self._config = config
        self.cross_encoder = None

    @property
    def config(self) -> NetworkConfig:
        """Pruning replaces the encoder, and a cross-encoder is added last, so their parts are read anew."""
        cross = self.cross_encoder.config if self.cross_encoder else None
        return msgspec.structs.replace(self._config, encoder=self.encoder.config, cross_encoder=cross)

    @property
    def pooler(self) -> nn.Module:
        """The module of the architecture's `pooler_file`."""
        return nn.Identity()

    @property
    def runner(self) -> Runner:
        return cpu_runner()

    @torch.no_grad()
    def run_pooler(self, vectors: Floats) -> Floats:
        with torch.autocast(self.device.type, enabled=False):
            return self.pooler(self.tensor(vectors)).cpu().numpy()

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        return self.architecture.encode(self, tokens, done, heads)

    def encode_texts(self, texts: list[str]) -> Floats:
        return self.encode(self.tokenizer.tokenise(texts))

    def to_device(self, nodes: QuestionNodes) -> list[Tensor]:
        return [self.tensor(part) for part in nodes]

    @torch.no_grad()
    def relate(
        self, answers: Floats, questions: list[Tensor], places: Ints | None = None
    ) -> tuple[Floats, Floats]:
        def run(own: Floats, place: int) -> list[Floats]:
            with torch.autocast(self.device.type, enabled=False):
                outputs = self.graph(self.tensor(own), *(part[place : place + 1] for part in questions))
            return [part.cpu().numpy() for part in outputs]

        return relate_by_question(run, answers, places)


class GraphModel(Model):
    graph: AsRRN

    def __init__(self, encoder: Encoder, config: NetworkConfig, tokenizer_json: str) -> None:
        super().__init__(encoder, config, tokenizer_json)
        self.graph = AsRRN(encoder.config.hidden_size, config.graph or GraphConfig())
