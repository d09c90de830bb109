"""The torch model of each architecture."""

from collections.abc import Mapping

from torch import Tensor

from grader.inference.architectures import ASRRN, SENTENCE_LSTM, architecture_of
from grader.inference.bundle import CROSS_TOKENIZER, TOKENIZER
from grader.inference.manifest import Files, GraphConfig, NetworkConfig, ReaderConfig
from grader.inference.network import Architecture
from grader.networks.cross_encoder import CrossModel
from grader.networks.encoder import Encoder
from grader.networks.model import GraphModel, Model
from grader.networks.sentence_lstm import SentenceModel

_MODELS = {ASRRN: GraphModel, SENTENCE_LSTM: SentenceModel}


def new_model(
    encoder: Encoder, tokenizer_json: str, architecture: Architecture = ASRRN, steps: int | None = None
) -> Model:
    """An untrained scorer on top of `encoder`."""
    graph = GraphConfig(steps=steps or GraphConfig().steps, containment=True)
    configs = {
        ASRRN: NetworkConfig(encoder.config, graph=graph),
        SENTENCE_LSTM: NetworkConfig(encoder.config, reader=ReaderConfig()),
    }
    return _MODELS[architecture](encoder, configs[architecture], tokenizer_json).eval()


def model_from_weights(config: NetworkConfig, files: Files, weights: Mapping[str, Tensor]) -> Model:
    """`files` hold the tokenizers."""
    model = _MODELS[architecture_of(config)](Encoder(config.encoder), config, str(files[TOKENIZER], "utf-8"))
    if config.cross_encoder:
        model.cross_encoder = CrossModel(config.cross_encoder, str(files[CROSS_TOKENIZER], "utf-8"))
    model.load_state_dict(weights)
    return model.eval()
