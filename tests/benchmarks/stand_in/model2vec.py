"""As much of model2vec as benchmarks/peer.py calls."""

from sentence_transformers import SentenceTransformer


class StaticModel:
    from_pretrained = SentenceTransformer
