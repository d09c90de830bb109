"""Training the word-order check, on real answers against jumbles of their own words."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from grader.arrays import Ints
from grader.evaluation.tricks import keyword_list, misspelt, shuffled, words_of
from grader.inference.tokens import TextTokenizer, Tokens
from grader.inference.word_order import ORDER_STEP

_UNITS = 32
_TEXTS = 96
_MOST_WORDS = 40
_FEWEST_STEPS, _MOST_STEPS = 150, 600
_EPOCHS = 8
_MISSPELT = 0.3


def fit_tables(
    embeddings: Tensor, tokenizer: TextTokenizer, texts: Sequence[str], seed: int, start: Ints | None = None
) -> Ints:
    """The tables of `WordOrder`, as a change to `start`.

    They are a function of the token `embeddings` [V, W], so that they also serve for unseen words.
    """
    rng = random.Random(seed)
    embeddings = functional.layer_norm(embeddings.detach().cpu(), embeddings.shape[1:])
    first = torch.zeros(len(embeddings), 3, _UNITS)
    last = nn.Linear(192, 3 * _UNITS)
    if start is not None:
        first = ORDER_STEP * torch.tensor(start).transpose(0, 1)
        nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    network = nn.Sequential(nn.Dropout(0.2), nn.Linear(embeddings.shape[1], 192), nn.GELU(), last)

    def tables(ids: Tensor) -> Tensor:
        return first[ids] + network(embeddings[ids]).unflatten(1, (3, _UNITS)) / 2

    steps = min(max(_EPOCHS * len(texts) // _TEXTS, _FEWEST_STEPS), _MOST_STEPS)
    optimiser = torch.optim.AdamW(network.parameters(), 4e-3, fused=True)
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        real, fake = zip(*(_pair(text, rng) for text in rng.choices(texts, k=_TEXTS)), strict=True)
        tokens = tokenizer.tokenise(real + fake)
        distinct, inverse = torch.tensor(tokens.ids).unique(return_inverse=True)
        odds = _log_odds(tables(distinct).index_select(0, inverse), tokens)
        functional.binary_cross_entropy_with_logits(
            odds, torch.tensor(tokens.rows < _TEXTS).float()
        ).backward()
        optimiser.step()
        optimiser.zero_grad()
        rates.step()
    network.eval()
    with torch.no_grad():
        found = tables(torch.arange(len(embeddings))).transpose(0, 1) / ORDER_STEP
    return found.round().clamp(-127, 127).to(torch.int8).contiguous().numpy()


def _pair(text: str, rng: random.Random) -> tuple[str, str]:
    """A stretch of the text, and a jumble of it. Half have no punctuation, which would give a jumble away."""
    if rng.random() < _MISSPELT:
        text = misspelt(text, 1 + len(text.split()) // 15, rng)
    words = (words_of(text) if rng.random() < 0.5 else []) or text.split()
    start = rng.randint(0, max(0, len(words) - _MOST_WORDS))
    text = " ".join(words[start : start + _MOST_WORDS])
    return text, rng.choice([keyword_list, shuffled])(text, rng)


def _log_odds(parts: Tensor, tokens: Tokens) -> Tensor:
    """`WordOrder.log_odds` for each token, from its rows of the tables [T, 3, H]."""
    joined = torch.tensor(np.diff(tokens.rows) == 0)[:, None]
    before, own, after = parts.unbind(1)
    hidden = own + functional.pad(before[:-1] * joined, (0, 0, 1, 0))
    hidden = hidden + functional.pad(after[1:] * joined, (0, 0, 0, 1))
    language, jumble = hidden.relu().chunk(2, dim=1)
    return (language - jumble).sum(1)
