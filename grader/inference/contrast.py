"""Ranking the references of one score by their similarity to an answer, after subtracting their mean."""

import numpy as np

from grader.arrays import Floats
from grader.inference.nodes import QuestionNodes


def contrast(nodes: QuestionNodes) -> tuple[Floats, Floats]:
    """The weights [Q, R, R] and bias [Q, R] that turn an answer's similarities into its closeness.

    Closeness is its cosine with each reference, after centring both on the mean of that score's references.
    The centred answer's norm is the same for all those references, so it is left out. What remains is
    linear in the plain similarities, and the vectors are not needed again.
    """
    references, membership = nodes.references[..., :-1].astype(np.float64), nodes.membership
    peers = membership @ membership.swapaxes(1, 2)
    mean = peers / np.maximum(peers.sum(2, keepdims=True), 1)
    centring = np.eye(mean.shape[1]) - mean
    similarity = np.einsum("qrd,qsd->qrs", references, references) / references.shape[2]
    weights = centring / np.sqrt((centring @ similarity * centring).sum(2, keepdims=True).clip(min=1e-6))
    return weights, -(weights @ similarity * mean).sum(2)
