"""Training the network that weighs a claim's counts. It never sees a word, so it serves for any opposites."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from grader.arrays import Floats, Ints
from grader.evaluation.tricks import negated_once, with_opposites
from grader.inference.meaning_tables import INPUT_STEP, Opposites, Perceptron
from grader.inference.polarity import LEAST_ODDS, Claims, Usages
from grader.inference.words import as_words
from grader.models.retractions import quantised
from grader.questions.bank import Question
from grader.scoring.meaning import trusted_texts

_UNITS, _STEPS = 16, 400
_FOLDS = 4
_REAL_WEIGHT = 4.0


@dataclass(frozen=True)
class Credited:
    """A question's distinct answers that got credit, and their levels."""

    question: Question
    answers: Sequence[tuple[str, int]]


def fit_reversal(questions: Sequence[Credited], opposites: Opposites) -> Perceptron:
    """On real answers against right ones with a pair of opposites swapped or a verb negated."""
    rng = random.Random(0)
    torch.manual_seed(0)
    parts = [part for one in questions for part in _folds(one, opposites, rng)]
    starts = np.cumsum([0, *(len(turned) for *_, turned in parts)])
    rows = torch.tensor(np.concatenate([part[0] + at for part, at in zip(parts, starts, strict=False)]))
    inputs = INPUT_STEP * torch.tensor(np.concatenate([part[1] for part in parts]))
    turned = torch.tensor([flag for part in parts for flag in part[2]])
    hidden, output = nn.Linear(inputs.shape[1], _UNITS), nn.Linear(_UNITS, 1)
    nn.init.constant_(output.bias, -2)
    optimiser = torch.optim.Adam([*hidden.parameters(), *output.parameters()], 0.02, weight_decay=3e-4)
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
    for _ in range(_STEPS):
        each = output(hidden(inputs).relu())[:, 0].clamp(max=20).exp()
        odds = torch.full((len(turned),), LEAST_ODDS).index_add(0, rows, each).log()
        weights = torch.where(turned, 1, _REAL_WEIGHT)
        functional.binary_cross_entropy_with_logits(odds, turned.float(), weights).backward()
        optimiser.step()
        optimiser.zero_grad()
        rates.step()
    return quantised(hidden, output)


def _folds(
    one: Credited, opposites: Opposites, rng: random.Random
) -> Iterator[tuple[Ints, Floats, list[bool]]]:
    """Each fold's evidence from the other folds' counts. The last has only the references, as on day one."""
    answers, top = rng.sample(one.answers, len(one.answers)), len(one.question.scores) - 1
    teachers = Claims(as_words(trusted_texts(one.question)), opposites).usage(fewest=1)
    for fold in range(_FOLDS):
        own = answers[fold::_FOLDS]
        others = [text for row, (text, _) in enumerate(answers) if row % _FOLDS != fold < _FOLDS - 1]
        changed = [
            new
            for text, level in own
            for change in (with_opposites, negated_once)
            if level == top and (new := change(text, rng)) != text
        ]
        claims = Claims(as_words([text for text, _ in own] + changed), opposites)
        evidence = claims.evidence(
            Usages.for_all(len(claims), teachers, Claims(as_words(others), opposites).usage())
        )
        yield *evidence, [False] * len(own) + [True] * len(changed)
