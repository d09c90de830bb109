"""Training the network that finds where an answer is taken back, denied or hedged both ways."""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import Tensor, nn
from torch.nn import functional

from grader.arrays import Ints
from grader.inference.meaning_tables import INPUT_STEP, WEIGHT_STEP, Perceptron
from grader.inference.retraction import WINDOW, embedding_rows, window_odds
from grader.inference.words import as_words

PHRASES = yaml.safe_load((Path(__file__).parent / "meaning" / "phrases.yaml").read_text(encoding="utf-8"))

_SIZE, _UNITS = 16, 48
_STEPS, _TEXTS = 2400, 96
_MINING_STEPS, _HARD = 400, 4000
_MOST_WORDS = 24
_NEIGHBOURS = 8
_SWAPPED, _DROPPED = 0.1, 0.02


def phrase(kind: str, rng: random.Random) -> str:
    text = rng.choice(PHRASES[kind])
    text = re.sub(r"\{(.*?)\}", lambda found: rng.choice(found[1].split("|")), text)
    return re.sub(r"<(\w+)>", lambda found: phrase(found[1], rng), text).strip()


def fit_retraction(
    vocabulary: Ints, vectors: Tensor, answers: Sequence[str], prose: Sequence[str]
) -> tuple[Ints, Perceptron]:
    """Embeddings for `vocabulary`, and the network over a window of them.

    The embeddings are a function of an encoder's `vectors` [V, W], and words are often swapped for their
    neighbours there, so that the network also knows the words that no phrase has.
    """
    rng = random.Random(0)
    torch.manual_seed(0)
    embed = nn.Sequential(
        nn.Dropout(0.25), nn.Linear(vectors.shape[1], 96), nn.GELU(), nn.Linear(96, _SIZE), nn.Tanh()
    )
    others = nn.Parameter(torch.zeros(2, _SIZE))
    hidden, output = nn.Linear(WINDOW * _SIZE, _UNITS), nn.Linear(_UNITS, 1)
    nn.init.constant_(output.bias, -4)
    parameters = [others, *embed.parameters(), *hidden.parameters(), *output.parameters()]
    optimiser = torch.optim.AdamW(parameters, 4e-3, weight_decay=0.1, fused=True)
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
    neighbours = _neighbours(vocabulary, vectors)

    def embeddings(places: Tensor) -> Tensor:
        known = places < len(vocabulary)
        return 2 * torch.cat([embed(vectors[places[known]]), others[places[~known] - len(vocabulary)]])

    def tables() -> tuple[Ints, Perceptron]:
        embed.eval()
        table = embeddings(torch.arange(len(vocabulary) + 2)).detach() / INPUT_STEP
        embed.train()
        return table.round().to(torch.int8).numpy(), quantised(hidden, output)

    real, _ = embedding_rows(as_words([*answers, *prose[::2]]), vocabulary)
    hard = real[: 2 * WINDOW][None]
    for step in range(_STEPS):
        if step % _MINING_STEPS == _MINING_STEPS // 2:
            # Few stretches of real answers look guilty, and random ones would hardly ever include them.
            peaks = np.argsort(-window_odds(real, *tables()))[:_HARD]
            found = real.take(peaks[:, None] + np.arange(-WINDOW, WINDOW), mode="clip")
            hard = np.concatenate([hard, found])
        texts = [_example(answers, prose, rng, guilty=row < _TEXTS // 3) for row in range(_TEXTS)]
        places, rows = map(torch.tensor, embedding_rows(as_words(texts), vocabulary))
        extra = torch.tensor(hard[rng.choices(range(len(hard)), k=_TEXTS // 2)])
        places = torch.cat([places, extra.flatten()])
        rows = torch.cat([rows, _TEXTS + torch.arange(len(extra)).repeat_interleave(2 * WINDOW)])
        chance = torch.rand(len(places))
        swapped = neighbours[places, torch.randint(_NEIGHBOURS, (len(places),))]
        places = torch.where(chance < _SWAPPED, swapped, places)
        places[(chance > 1 - _DROPPED) & (places != len(vocabulary))] = len(vocabulary) + 1
        distinct, inverse = places.unique(return_inverse=True)
        inputs = embeddings(distinct)[inverse].unfold(0, WINDOW, 1).transpose(1, 2).flatten(1)
        odds = output(hidden(inputs).relu())[:, 0]
        centres = np.s_[WINDOW // 2 : WINDOW // 2 + len(odds)]
        odds = odds.masked_fill(places[centres] == len(vocabulary), -30)
        worst = torch.full((_TEXTS + len(extra),), -30.0).scatter_reduce(0, rows[centres], odds, "amax")
        guilty = (torch.arange(len(worst)) < _TEXTS // 3).float()
        functional.binary_cross_entropy_with_logits(worst, guilty).backward()
        optimiser.step()
        optimiser.zero_grad()
        rates.step()
    return tables()


def quantised(hidden: nn.Linear, output: nn.Linear) -> Perceptron:
    layers = (torch.cat([layer.weight.T, layer.bias[None]]).detach() for layer in (hidden, output))
    first, last = ((layer / WEIGHT_STEP).round().to(torch.int16).numpy() for layer in layers)
    return Perceptron(first, last[:, 0])


def _neighbours(vocabulary: Ints, vectors: Tensor) -> Tensor:
    """[V + 2, N]: for each longer word of the phrases, those nearest to it. Any other word has itself."""
    words = as_words(re.findall(r"[a-z]{4,}", str(PHRASES)))
    own = torch.tensor(np.flatnonzero(np.isin(vocabulary, words.ids)))
    table = torch.arange(len(vocabulary) + 2)[:, None].repeat(1, _NEIGHBOURS)
    table[own] = (vectors[own] @ vectors.T).topk(_NEIGHBOURS + 1).indices[:, 1:]
    return table


def _example(answers: Sequence[str], prose: Sequence[str], rng: random.Random, guilty: bool) -> str:
    """Innocent texts are put together as guilty ones are, so that only the phrase tells them apart."""

    def stretch(most: int) -> tuple[str, str]:
        words = rng.choice(answers if rng.random() < 0.7 else prose).split()
        return " ".join(words[:most]), " ".join(words[-most:]).rstrip(".") + rng.choice("....., ")

    (opening, _), (_, ending) = stretch(WINDOW), stretch(WINDOW)
    if guilty:
        kind = rng.choices(["taken_back", "hedged", "denied", "joined"], [10, 6, 3, 1.5])[0]
        middle = phrase(kind, rng)
    elif rng.random() < 0.5:
        kind, middle = rng.choice(["harmless", "denied"]), phrase("harmless", rng)
    else:
        words = rng.choice(answers if rng.random() < 0.75 else prose).split()
        start = rng.randint(-_MOST_WORDS // 2, max(0, len(words) - _MOST_WORDS // 2))
        return f"{ending * (rng.random() < 0.3)} {' '.join(words[max(start, 0) :][:_MOST_WORDS])}"
    if kind in ("denied", "joined"):
        return f"{ending * (kind == 'joined' or rng.random() < 0.2)} {middle} {opening}"
    return f"{ending} {middle}{rng.choice('....., ')} {opening * (rng.random() < 0.3)}"
