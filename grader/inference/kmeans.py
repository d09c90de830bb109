"""Grouping answers that say much the same."""

import numpy as np

from grader.arrays import Floats, Ints

_ROUNDS = 12


def kmeans_medoids(vectors: Floats, count: int, random: np.random.Generator) -> tuple[Ints, Ints]:
    """k-means: the row nearest to the centre of each of up to `count` groups, largest group first, and
    each row's group. Importing scikit-learn's would take longer than a small `report` does.
    """
    norms = (vectors * vectors).sum(1)

    def distances(centres: Floats) -> Floats:
        return np.maximum(norms[:, None] - 2 * vectors @ centres.T + (centres * centres).sum(1), 0)

    # Greedy k-means++ (Arthur and Vassilvitskii 2007), from the most central row.
    seeds = [int(distances(vectors.mean(0, keepdims=True)).argmin())]
    gaps = distances(vectors[seeds])[:, 0].astype(np.float64)
    while len(seeds) < count and gaps.max() > 1e-4 * norms.mean():
        tries = random.choice(len(vectors), 8, p=gaps / gaps.sum())
        narrowed = np.minimum(gaps[:, None], distances(vectors[tries]))
        best = narrowed.sum(0).argmin()
        seeds.append(int(tries[best]))
        gaps = narrowed[:, best]

    centres = vectors[seeds]
    for _ in range(_ROUNDS):
        kept, group = np.unique(distances(centres).argmin(1), return_inverse=True)
        members = (group == np.arange(len(kept))[:, None]).astype(vectors.dtype)
        centres = members @ vectors / members.sum(1, keepdims=True)
    order = np.argsort(-members.sum(1), kind="stable")
    nearest = np.where(members.T, distances(centres), np.inf).argmin(0)
    return nearest[order], np.argsort(order)[group]
