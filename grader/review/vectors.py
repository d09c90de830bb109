"""Encodes each text once in a sitting, however often a question is edited or the scored file written."""

from collections.abc import Callable

import numpy as np

from grader.arrays import Floats
from grader.inference.network import BatchDone, HeadOfEachText, Network
from grader.inference.tokens import Tokens


class CachedNetwork:
    """A network that keeps its vectors. `on_encoded` hears how many more texts it has encoded.

    Nothing is kept of a network that `uses_heads`, whose vectors depend on the question too.
    """

    def __init__(self, network: Network, *, uses_heads: bool) -> None:
        self._network, self.tokenizer, self._uses_heads = network, network.tokenizer, uses_heads
        self.runner, self.to_device, self.relate = network.runner, network.to_device, network.relate
        self._vectors: dict[bytes, Floats] = {}
        self.on_encoded: Callable[[int], None] = lambda count: None

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        if self._uses_heads or not len(tokens):
            return self._network.encode(tokens, done, heads)
        keys = [ids.tobytes() for ids in np.split(tokens.ids, tokens.offsets[1:-1])]
        if new := {key: row for row, key in enumerate(keys) if key not in self._vectors}:
            unseen = tokens.take(np.array(list(new.values())))
            vectors = self._network.encode(unseen, lambda rows: self.on_encoded(len(rows)))
            self._vectors.update(zip(new, vectors, strict=True))
        if done:
            done(np.arange(len(tokens)))
        return np.array([self._vectors[key] for key in keys])
