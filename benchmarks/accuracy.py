"""Train on each set and score its test split: python benchmarks/accuracy.py DATA WORK [SET...]

A model that is already in WORK is used again.
"""

from pathlib import Path
from typing import Annotated

import typer
from workloads import GRADER, print_table, run

import grader
from grader.graded_files import read_graded
from grader.prediction import Predictor
from grader.training.checkpoint import load_checkpoint

SETS = ["istudio", "beetle", "scientsbank", "os", "asap-sas"]


def checkpoint_accuracy(model: Path, test: Path) -> float:
    checkpoint = load_checkpoint(model / "checkpoint")
    graded, _ = read_graded([test], checkpoint.questions)
    logits = Predictor(checkpoint.model, checkpoint.questions, checkpoint.learnt).logits(graded)
    return (logits.argmax(1) == graded.levels).mean()


def main(
    data: Path, work: Path, sets: Annotated[list[str] | None, typer.Argument()] = None, seed: int = 0
) -> None:
    rows = []
    for name in sets or SETS:
        folder, model, seconds = data / name, work / f"{name}-{seed}", ""
        if not model.exists():
            validation = ["--validation", path] if (path := folder / "validation.csv").exists() else []
            inputs = [folder / "train.csv", "--questions", folder / "questions.yaml", *validation]
            seconds = f"{run(*GRADER, 'train', *inputs, '--seed', seed, '-o', model).seconds:.0f} s"
        usual, strict = (
            grader.evaluate(folder / "test.csv", grader.Scorer(model, agreement=p)) for p in (0.9, 0.95)
        )
        rows.append(
            [
                name,
                f"{100 * usual.overall.accuracy:.1f}",
                f"{100 * checkpoint_accuracy(model, folder / 'test.csv'):.1f}",
                f"{usual.mean_qwk:.3f}",
                f"{usual.overall.calibration_error:.3f}",
                *(f"{e.overall.auto_share:.0%} ({e.overall.auto_agreement:.1%})" for e in (usual, strict)),
                seconds,
            ]
        )
    header = ["Set", "Accuracy", "In torch", "Mean QWK", "Calibration error"]
    print_table([*header, "`auto` (agreed) at 0.90", "at 0.95", "Training"], rows)


if __name__ == "__main__":
    typer.run(main)
