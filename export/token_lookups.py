"""What the package looks up by an answer's tokens, as parts of a standalone graph.

Every integer here is below 2^24, because some runtimes compute int64 in int32 or float32.
Shapes: B answers, L tokens, V the vocabulary.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from grader.arrays import Ints
from grader.inference.heads import HASH_BITS, hash_parts, top_bits
from grader.inference.tokens import TextTokenizer, Tokens, batches

_DIGEST_PARTS = 4
_EXACT = 1 << 24


def table(array: np.ndarray) -> nn.Buffer:
    """A constant of the graph."""
    return nn.Buffer(torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else np.int64)))


class KnownNgrams(nn.Module):
    """`find_ngrams` over `ngrams`, for the heads whose n-grams have these `keys` (see `head_tables`)."""

    def __init__(self, keys: Ints, heads: int, vocab_size: int) -> None:
        super().__init__()
        single, first, second = hash_parts(np.arange(vocab_size))
        # A pair's hash is the top of a 64-bit sum. The lower bits carry into it where one token's exceed the
        # room that the other's leave, and their ranks tell that as well as they do.
        lower = np.uint64((1 << (64 - HASH_BITS)) - 1)
        ranks = np.unique([first & lower, lower - (second & lower)], return_inverse=True)[1].reshape(2, -1)
        self.by_token = table(np.stack([*map(top_bits, (single, first, second)), *ranks], axis=1))
        self.hashes = table(np.where(keys < 0, -1, keys % (1 << HASH_BITS)))
        starts = np.searchsorted(keys, np.arange(heads + 1) << HASH_BITS)
        self.spans = table(np.stack([starts[:-1], starts[1:]], axis=1) - 1)
        self.steps = [1 << bit for bit in reversed(range(int(np.diff(starts).max()).bit_length()))]

    def forward(self, ids: Tensor, in_text: Tensor, heads: Tensor) -> Tensor:
        """The place [B, 2L - 1] of each token and token pair, or 0 where it is unknown or a repeat."""
        single, first, second, used, room = self.by_token[ids].unbind(-1)
        pairs = first[:, :-1] + second[:, 1:] + (used[:, :-1] > room[:, 1:]).long()
        hashes = torch.cat([single, torch.where(pairs < 1 << HASH_BITS, pairs, pairs - (1 << HASH_BITS))], 1)
        real = torch.cat([in_text, in_text[:, :-1] & in_text[:, 1:]], 1)

        # A binary search within the head's own n-grams, from the place before them up to the last.
        before, last = self.spans[heads].split(1, dim=1)
        places = before.expand_as(hashes)
        for step in self.steps:
            further = torch.minimum(places + step, last)
            places = torch.where(self.hashes[further] <= hashes, further, places)
        places = places * (real & (places > before) & (self.hashes[places] == hashes)).long()

        slots = torch.arange(places.shape[1])
        repeats = ((places[:, :, None] == places[:, None]) & (slots[:, None] > slots)).float().amax(2)
        return places * (repeats == 0).long()


class TokenDigest(nn.Module):
    """A hash of a text's tokens: sums of random numbers, which each token and its position pick."""

    def __init__(self, vocab_size: int, max_length: int) -> None:
        super().__init__()
        random = np.random.default_rng(0)
        shifts = random.choice(vocab_size + max_length, max_length, replace=False)
        self.shifts = table(shifts)
        self.numbers = table(
            random.integers(_EXACT // max_length, size=(vocab_size + shifts.max(), _DIGEST_PARTS))
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        numbers = self.numbers[ids + self.shifts[: ids.shape[1]]]
        return (numbers * mask[..., None]).float().sum(1).long()

    def of(self, tokenizer: TextTokenizer, tokens: Tokens) -> Ints:
        digests = np.zeros((len(tokens), _DIGEST_PARTS), np.int64)
        for rows in batches(tokenizer.input_lengths(tokens), 1 << 16):
            ids = torch.from_numpy(tokenizer.add_special_tokens(tokens, rows)[0]).long()
            digests[rows] = self(ids, torch.ones_like(ids)).numpy()
        return digests


class Precedents(nn.Module):
    """The texts whose score is settled, by their digests.

    `entries` has for each question the rows (digest, label, index of the reference or -1).
    """

    def __init__(self, digest: TokenDigest, entries: Sequence[Ints]) -> None:
        super().__init__()
        self.digest = digest
        counts = np.array([len(own) for own in entries])
        self.starts, self.counts = table(np.cumsum(counts) - counts), table(counts)
        self.window = table(np.arange(max(counts.max(), 1)))
        self.entries = table(np.concatenate([*entries, np.zeros((len(self.window), _DIGEST_PARTS + 2), int)]))

    def forward(self, ids: Tensor, mask: Tensor, question: Tensor) -> tuple[Tensor, Tensor]:
        """Each answer's label [B] and the reference that it repeats [B], or -1 for none."""
        entries = self.entries[self.starts[question][:, None] + self.window]
        apart = (entries[..., :-2] - self.digest(ids, mask)[:, None]).float().abs().amax(-1)
        same = (apart == 0) & (self.window < self.counts[question][:, None])
        label, reference = (
            torch.where(same[..., None], entries[..., -2:], -1).float().amax(1).long().unbind(1)
        )
        return label, reference
