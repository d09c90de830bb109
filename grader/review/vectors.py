"""Encodes each text once in a sitting, however often a question is edited or the scored file written."""

from collections.abc import Callable

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.network import BatchDone, HeadOfEachText, Network
from grader.inference.pairs import PairGraph
from grader.inference.tokens import Tokens


class _Memory:
    """An encoder that keeps its vectors. `encoded` hears only of the texts that were new to it."""

    def __init__(
        self, encode: Callable[[Tokens, BatchDone | None], Floats], encoded: BatchDone | None
    ) -> None:
        self._encode, self._encoded = encode, encoded
        self._vectors: dict[bytes, Floats] = {}

    def __call__(self, tokens: Tokens, done: BatchDone | None) -> Floats:
        keys = [ids.tobytes() for ids in np.split(tokens.ids, tokens.offsets[1:-1])]
        if new := {key: row for row, key in enumerate(keys) if key not in self._vectors}:
            vectors = self._encode(tokens.take(np.array(list(new.values()))), self._encoded)
            self._vectors.update(zip(new, vectors, strict=True))
        if done:
            done(np.arange(len(tokens)))
        return np.array([self._vectors[key] for key in keys])


class CachedNetwork:
    """A network that keeps its vectors. `on_encoded` hears how many more texts it has encoded.

    Nothing is kept of a network that `uses_heads`, whose vectors depend on the question too.
    """

    def __init__(self, network: Network, *, uses_heads: bool) -> None:
        self._network, self.tokenizer, self._uses_heads = network, network.tokenizer, uses_heads
        self.runner, self.to_device, self.relate = network.runner, network.to_device, network.relate
        self.on_encoded: Callable[[int], None] = lambda count: None
        # A cross-encoder takes nearly all the time, so it is the one to report.
        cross = network.cross_encoder
        self._encode = _Memory(network.encode, None if cross else self._report)
        self.cross_encoder = (
            PairGraph(cross.config, cross.tokenizer, _Memory(cross.run_encoder, self._report))
            if cross
            else None
        )

    def _report(self, rows: Ints) -> None:
        self.on_encoded(len(rows))

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        if self._uses_heads or not len(tokens):
            return self._network.encode(tokens, done, heads)
        return self._encode(tokens, done)
