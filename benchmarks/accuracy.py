"""Train on each set and score its test split: python benchmarks/accuracy.py DATA WORK [SET...]

Each figure is the mean over the seeds. A model that is already in WORK is used again.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer
from workloads import print_table, trained

import grader

SETS = ["istudio", "beetle", "scientsbank", "os", "asap-sas"]


def figures(model: Path, test: Path) -> list[float]:
    usual, strict = (grader.evaluate(test, grader.Scorer(model, agreement=p)) for p in (0.9, 0.95))
    found = [usual.overall.accuracy, usual.mean_qwk, usual.overall.calibration_error]
    return found + [x for e in (usual, strict) for x in (e.overall.auto_share, e.overall.auto_agreement or 0)]


def three_level_questions(model: Path, test: Path) -> list[float]:
    scorer, table = grader.Scorer(model), grader.read_responses(test)
    ids = pa.array([key for key, question in scorer.questions.items() if len(question.scores) == 3])
    found = grader.evaluate(table.filter(pc.is_in(table["question_id"], ids)), scorer)
    return [found.mean_qwk, found.overall.qwk]


def main(
    data: Path,
    work: Path,
    sets: Annotated[list[str] | None, typer.Argument()] = None,
    kind: Annotated[str, typer.Option(help="default, accurate or sentence-lstm")] = "default",
    seeds: int = 3,
) -> None:
    rows, notes = [], []
    for name in sets or SETS:
        models, test = (
            [trained(data, name, work, kind, seed) for seed in range(seeds)],
            data / name / "test.csv",
        )
        found = np.array([figures(model, test) for model in models])
        accuracy, qwk, error = found.mean(0)[:3]
        auto = [
            f"{share.mean():.0%} ({np.average(agreed, weights=share):.1%})" if share.any() else "None"
            for share, agreed in (found.T[3:5], found.T[5:])
        ]
        by_seed = ", ".join(f"{100 * one[0]:.1f} / {one[1]:.3f}" for one in found)
        rows.append([name, f"{100 * accuracy:.1f}", f"{qwk:.3f}", by_seed, f"{error:.3f}", *auto])
        if name == "asap-sas":
            mean, pooled = np.mean([three_level_questions(model, test) for model in models], axis=0)
            notes.append(f"QWK on the asap-sas questions scored 0 to 2: mean {mean:.3f}, pooled {pooled:.3f}")
    header = ["Set", "Accuracy", "Mean QWK", "By seed", "Calibration error"]
    print_table([*header, "`auto` (agreed) at 0.90", "at 0.95"], rows)
    print(*notes)


if __name__ == "__main__":
    typer.run(main)
