"""As much of sentence-transformers as benchmarks/peer.py calls. The real one needs another environment."""

import numpy as np


class Batch(dict):
    def to(self, device):
        return self


class SentenceTransformer:
    def __init__(self, folder, *, device, model_kwargs, backend="torch"):
        self.device = device

    def encode(self, texts, batch_size=32):
        return np.array([[text.count(vowel) / 10 for vowel in "aeiou"] for text in texts], np.float32)

    def tokenizer(self, texts, **options):
        return Batch(texts=texts)

    def __call__(self, features):
        import torch

        return {"sentence_embedding": torch.from_numpy(self.encode(features["texts"]))}
