"""As much of sentence-transformers as benchmarks/peer.py calls. The real one needs another environment."""

from string import ascii_lowercase

import numpy as np


class SentenceTransformer:
    def __init__(self, folder, **options):
        pass

    def encode(self, texts, batch_size=32):
        return np.array(
            [[text.count(letter) / 4 for letter in ascii_lowercase] for text in texts], np.float32
        )
