"""The tables for the checks of meaning. They ship with the package, and serve every model."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from grader.arrays import Floats, Ints

INPUT_STEP, WEIGHT_STEP = 1 / 16, 1 / 128


@dataclass(frozen=True)
class Perceptron:
    """A network with one hidden layer. Its inputs and weights are small whole numbers of their steps.

    Their products then add up exactly in any order, so a row's result does not depend on its neighbours.
    """

    hidden: Ints  # [I + 1, H], with the bias last
    output: Ints  # [H + 1]

    def log_odds(self, inputs: Floats) -> Floats:
        """[N, I], in whole `INPUT_STEP`s, to [N]."""
        weights, output = self.hidden.astype(np.float32), self.output.astype(np.float32)
        hidden = inputs @ weights[:-1]
        np.maximum(hidden, -weights[-1] / INPUT_STEP, out=hidden)
        hidden += weights[-1] / INPUT_STEP
        hidden *= WEIGHT_STEP
        return WEIGHT_STEP * (INPUT_STEP * (np.rint(hidden, out=hidden) @ output[:-1]) + output[-1])


@dataclass(frozen=True)
class Opposites:
    """Which words stand at the poles of which axes, as "more" and "less" do. A word has up to two."""

    words: Ints  # [W]
    axes: Ints  # [W, 2], a hash that is negative at one pole, or 0
    common: Ints  # [W], 1 where the first axis is one on which answers of every subject turn


@dataclass(frozen=True)
class MeaningTables:
    opposites: Opposites
    reversal: Perceptron
    vocabulary: Ints  # [V]
    embeddings: Ints  # [V + 2, D]. The last two are for what lies outside a text, and for an unknown word
    retraction: Perceptron


@cache
def meaning_tables() -> MeaningTables:
    """`models/meaning_recipe.py` makes them."""
    with (files("grader.models") / "meaning" / "tables.npz").open("rb") as file:
        stored = dict(np.load(file, allow_pickle=False))
    return MeaningTables(
        Opposites(stored["words"], stored["axes"], stored["common"]),
        Perceptron(stored["reversal_hidden"], stored["reversal_output"]),
        stored["vocabulary"],
        stored["embeddings"],
        Perceptron(stored["retraction_hidden"], stored["retraction_output"]),
    )
