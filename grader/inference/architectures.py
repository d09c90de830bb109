"""The architectures that a bundle may have."""

from grader.inference.manifest import NetworkConfig
from grader.inference.network import Architecture
from grader.inference.sentences import SentenceLstm

ASRRN, SENTENCE_LSTM = Architecture(), SentenceLstm()


def architecture_of(config: NetworkConfig) -> Architecture:
    return SENTENCE_LSTM if config.reader else ASRRN
