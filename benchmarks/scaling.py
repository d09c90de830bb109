"""How time and memory grow with rows and questions: python benchmarks/scaling.py DATA WORK

The answers are short and the model is the default preset's, so that all but the encoder weighs most.
"""

import random
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa
import typer
from workloads import SETS, Run, best_of, mixed_answers, print_table, run, time_score, trained, write_csv

from grader.inference.bundle import HEADS, QUESTIONS, Bundle, evidence_key, open_bundle
from grader.inference.calibration import Calibration, Evidence
from grader.inference.heads import dump_heads
from grader.inference.manifest import Calibrations, seal, write_sealed
from grader.questions.question_file import dump_questions

API = """
import sys, grader, pyarrow.csv
scorer = grader.Scorer(sys.argv[2], device="cpu")
pyarrow.csv.write_csv(grader.score_table(pyarrow.csv.read_csv(sys.argv[1]), scorer), sys.argv[3])
"""
FEW_QUESTIONS, REFERENCES = 6, 3


def with_copied_questions(
    bundle: Bundle, copies: dict[str, list[str]], words: list[str], folder: Path
) -> Path:
    """A model that is only fit for timing: some of its questions, many times over under the ids in `copies`.

    Each copy has the original's head, and three references of its own. The held-out evidence is dealt out
    among them all, so that their number does not change what is `auto`, and with it which checks run.
    """
    bank, heads, rng = {}, {}, random.Random(0)
    for original, keys in copies.items():
        template = bundle.questions[original]
        # The first and the last have different scores.
        ranked = sorted(template.references, key=lambda reference: reference.score)
        kept = ranked[:1] + ranked[1:][1 - REFERENCES :]
        for key in keys:
            own = " ".join(rng.choices(words, k=2))
            references = tuple(replace(r, text=f"{r.text} {own}") for r in kept)
            bank[key] = replace(
                template, id=key, question=f"{key}. {template.question}", references=references
            )
            heads[bank[key].fingerprint] = bundle.heads[template.fingerprint]
    right, wrong = (
        [c for e in bundle.known.evidence.values() for c in getattr(e, side)] for side in ("right", "wrong")
    )
    evidence = {
        evidence_key(heads[q.fingerprint].complete(q)): Evidence(
            right[at :: len(bank)], wrong[at :: len(bank)]
        )
        for at, q in enumerate(bank.values())
    }
    calibration = Calibrations(Calibration(bundle.known.temperature, evidence), bundle.new)
    files = {**bundle.files, QUESTIONS: dump_questions(bank).encode(), HEADS: dump_heads(heads)}
    manifest = msgspec.structs.replace(bundle.manifest, calibration=calibration)
    write_sealed(folder, seal(manifest, files), files)
    return folder


def with_questions(bundle: Bundle, answers: pa.Table, count: int, work: Path) -> tuple[Path, Path]:
    """The answers, dealt at random to `count` copies of their questions, and a model that knows those."""
    ids, rng = answers["question_id"].to_pylist(), random.Random(0)
    originals = sorted(set(ids))
    copies = {key: [f"q{n}" for n in range(at, count, len(originals))] for at, key in enumerate(originals)}
    words = [
        word for text in answers["response"][:1000].to_pylist() for word in text.split() if word.isalpha()
    ]
    dealt = answers.set_column(0, "question_id", pa.array(rng.choice(copies[key]) for key in ids))
    folder = work / f"{count}-questions"
    return write_csv(dealt, folder.with_suffix(".csv")), with_copied_questions(bundle, copies, words, folder)


def main(data: Path, work: Path, rows: int = 100_000, many_questions: int = 2000, rounds: int = 2) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model, table = trained(data, SETS["short"], work), []

    def score(source: Path, model: Path = model) -> Run:
        return time_score(source, work, "--model", model, "--device", "cpu")

    def report(label: str, taken: Run, base: Run, times_the_rows: int = 1) -> None:
        cost = taken.seconds / base.seconds / times_the_rows
        table.append([label, f"{taken.seconds:.1f} s", f"{cost:.2f}x", f"{taken.megabytes:.0f} MB"])

    answers = mixed_answers(data, "short", 10 * rows)
    source = write_csv(answers.slice(0, rows), work / "some.csv")
    base = score(source)
    report(f"{rows:,} short answers", base, base)
    report(
        "The same through `score_table`",
        run(sys.executable, "-c", API, source, model, work / "api.csv"),
        base,
    )
    report(f"{10 * rows:,} short answers", score(write_csv(answers, work / "many.csv")), base, 10)

    bundle, answers = open_bundle(model), mixed_answers(data, "short", rows, FEW_QUESTIONS)
    timers = {
        count: partial(score, *with_questions(bundle, answers, count, work))
        for count in (FEW_QUESTIONS, many_questions)
    }
    runs = best_of(rounds, timers)
    for count, taken in runs.items():
        report(f"{rows:,} short answers to {count:,} questions", taken, runs[FEW_QUESTIONS])
    print_table(["", "Whole command", "Cost of an answer", "Peak memory"], table)


if __name__ == "__main__":
    typer.run(main)
