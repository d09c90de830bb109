"""Ranking the references of one score by their similarity to an answer, after subtracting their mean."""

from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats
from grader.inference.nodes import QuestionNodes


@dataclass(frozen=True)
class Contrast:
    """An answer's cosine with each reference, after centring both on the mean of that score's references.

    The centred answer's norm is the same for all those references, so it is left out. What remains is
    linear in the plain similarities, and the vectors are not needed again.
    """

    weights: Floats  # [R, R]
    bias: Floats  # [R]

    @classmethod
    def of(cls, nodes: QuestionNodes) -> "Contrast":
        references, membership = nodes.references[0, :, :-1].astype(np.float64), nodes.membership[0]
        peers = membership @ membership.T
        mean = peers / np.maximum(peers.sum(1, keepdims=True), 1)
        centring = np.eye(len(mean)) - mean
        similarity = np.einsum("rd,sd->rs", references, references) / references.shape[1]
        weights = centring / np.sqrt((centring @ similarity * centring).sum(1, keepdims=True).clip(min=1e-6))
        return cls(weights, -(weights @ similarity * mean).sum(1))

    def closeness(self, similarity: Floats) -> Floats:
        """[B, R] to [B, R]."""
        return np.einsum("bs,rs->br", similarity, self.weights) + self.bias
