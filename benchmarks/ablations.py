"""The first paper's comparisons, on istudio: python benchmarks/ablations.py DATA WORK

Every network tunes the same encoder for the same number of steps, and keeps its last weights. Nothing is
chosen on the validation or the test split, so both are reported. A run that is in WORK is not made again.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from baselines import GAT, SFRN, Plain, Published, ngram_regression
from workloads import print_table

import grader
from grader.inference.manifest import GraphConfig
from grader.inference.prediction import Predictor
from grader.models.recipe import ENCODER
from grader.networks.asrrn import AsRRN
from grader.responses.sources import read_labelled
from grader.training.fine_tuning import FineTuning
from grader.training.loop import Schedule, fit
from grader.training.pruning import prune
from grader.training.run import Run
from grader.training.starting_point import starting_point

SPLITS = ("test", "validation")
LAYERS, UNITS = (0, 1), 768


@dataclass(frozen=True)
class Variant:
    graph: Callable[[int], torch.nn.Module]
    contrastive_weight: float = 0.01
    references_per_score: int = 4


VARIANTS = {
    "AsRRN as published": Variant(Published),
    "without the contrastive loss": Variant(Published, 0),
    "1 step": Variant(partial(Published, steps=1)),
    "3 steps": Variant(partial(Published, steps=3)),
    "fully connected": Variant(partial(Published, wiring="full")),
    "a random graph": Variant(partial(Published, wiring="random")),
    "1 reference for each score": Variant(partial(Published, references=3), references_per_score=1),
    "Plain classifier": Variant(Plain, 0),
    "SFRN": Variant(SFRN, 0),
    "Graph attention network": Variant(GAT, 0),
    "The graph of grader, without its heads": Variant(partial(AsRRN, config=GraphConfig()), 0.1),
}


def accuracies(variant: Variant, folder: Path, encoder: str, epochs: int, seed: int) -> list[float]:
    bank = grader.read_questions(folder / "questions.yaml")
    for key, question in bank.items():
        by_score = ([r for r in question.references if r.score == score] for score in question.scores)
        kept = tuple(r for same in by_score for r in same[: variant.references_per_score])
        bank[key] = replace(question, references=kept)
    training, *splits = (read_labelled([folder / f"{name}.csv"], bank)[0] for name in ("train", *SPLITS))
    torch.manual_seed(seed)
    model = starting_point(encoder).model
    prune(
        model, model.tokenizer.tokenise(list(training.texts)), LAYERS, UNITS, model.encoder.config.num_heads
    )
    model.graph = variant.graph(model.encoder.config.hidden_size)
    task = FineTuning(
        model, bank, training, seed, batch=32, augment=False, contrastive_weight=variant.contrastive_weight
    )
    task.linear.requires_grad_(False)
    fit(model, task, Schedule(epochs, encoder_rate=3e-4), Run())
    with model.mixed_precision():
        return [float((Predictor(model, bank, {}).logits(s).argmax(1) == s.labels).mean()) for s in splits]


def main(data: Path, work: Path, seeds: list[int] = [0, 1], epochs: int = 2, encoder: str = ENCODER) -> None:  # noqa: B006
    folder, rows = data / "istudio", []
    work.mkdir(parents=True, exist_ok=True)
    for name, variant in VARIANTS.items():
        files = {seed: work / re.sub(r"\W+", "-", f"{name} {epochs} {seed}") for seed in seeds}
        for seed, file in files.items():
            if not file.exists():
                file.write_text(json.dumps(accuracies(variant, folder, encoder, epochs, seed)))
        found = 100 * np.array([json.loads(file.read_text()) for file in files.values()])
        rows.append([name, *(f"{a:.1f}" for a in found.mean(0)), ", ".join(f"{a:.1f}" for a in found[:, 0])])
    training, *splits = (grader.read_responses(folder / f"{name}.csv") for name in ("train", *SPLITS))
    rows.append(["n-gram regression", *(f"{100 * ngram_regression(training, s):.1f}" for s in splits), ""])
    print_table(["Accuracy", "Test", "Validation", "Test, by seed"], rows)


if __name__ == "__main__":
    typer.run(main)
