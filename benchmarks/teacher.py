"""How much of a class a simulated teacher reads in `grader review`: python benchmarks/teacher.py DATA

The teacher gives each distinct answer the score that people gave its first row. The starter was trained on
none of these questions. With `--route COMMAND`, that `grader` goes by sample, train and score instead.
"""

import csv
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from sklearn.utils.parallel import Parallel, delayed
from workloads import output_of, print_table

import grader
from grader.questions.bank import QuestionBank
from grader.questions.plain import key_under
from grader.questions.question_file import dump_questions
from grader.review.answers import Answers, inspect_answers
from grader.review.sitting import Sitting, Why

AGREEMENTS = (0.9, 0.8)
SAMPLED = 50

Row = dict[str, str]


@dataclass(frozen=True)
class Class:
    questions: QuestionBank
    rows: list[Row]

    def key(self, question_id: str, text: str) -> tuple[str, str]:
        return question_id, key_under(self.questions[question_id], text)

    def scores(self) -> dict[tuple[str, str], float]:
        return {self.key(r["question_id"], r["response"]): float(r["human_score"]) for r in self.rows[::-1]}

    def inspected(self) -> list[Answers]:
        scorer = grader.Scorer(None, self.questions)
        return [
            inspect_answers(scorer, key, [row["response"] for row in self.rows if row["question_id"] == key])
            for key in self.questions
        ]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row["response"].strip()]


def write_rows(rows: list[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read_class(folder: Path, split: str, *, correct_or_not: bool = False) -> Class:
    rows, bank = read_rows(folder / f"{split}.csv"), grader.read_questions(folder / "questions.yaml")
    bank = {key: bank[key] for key in dict.fromkeys(row["question_id"] for row in rows)}
    if correct_or_not:
        for key, question in bank.items():
            references = tuple(reference for reference in question.references if reference.score != 1)
            bank[key] = replace(question, scores=(0.0, 2.0), references=references)
        rows = [row | {"human_score": "2" if float(row["human_score"]) == 2 else "0"} for row in rows]
    return Class(bank, rows)


def some_students(whole: Class, count: int, seed: int) -> Class:
    students = sorted({row["student_id"] for row in whole.rows})
    chosen = set(random.Random(seed).sample(students, min(count, len(students))))
    return replace(whole, rows=[row for row in whole.rows if row["student_id"] in chosen])


def classes(data: Path, seeds: int) -> Iterator[tuple[str, list[tuple[Class, range]]]]:
    """Each class with its audits' seeds. The whole split takes long, and varies little."""
    whole = read_class(data / "istudio", "train")
    yield "istudio, 150 students", [(some_students(whole, 150, s), range(s, s + 1)) for s in range(seeds)]
    yield "istudio, the whole training split", [(whole, range(-(-seeds // 8)))]
    for name in ("beetle", "scientsbank"):
        unseen = read_class(data / name, "unseen-questions", correct_or_not=True)
        yield f"{name}'s unseen questions, correct or not", [(unseen, range(seeds))]


def sit(taught: Class, answers: list[Answers], agreement: float, seed: int) -> tuple[float, float, float]:
    """The shares of distinct answers read and drawn for the audit, and the agreement of those left unread.

    That is the lesser of the agreements by distinct answer and by row, and NaN if none was left.
    """
    scores, sitting, reasons = taught.scores(), Sitting(answers, agreement, seed=seed), []
    while item := sitting.next():
        sitting.grade(item.question_id, item.text, scores[taught.key(item.question_id, item.text)])
        reasons.append(item.why)
    settled = sitting.settled()
    right = [one.score == scores[taught.key(one.question_id, one.text)] for one in settled]
    kept = min(np.mean(right), np.average(right, weights=[one.count for one in settled])) if right else np.nan
    return len(reasons) / len(scores), reasons.count(Why.AUDIT) / len(scores), kept


def sit_all(taught: Class, seeds: range) -> list[list[tuple[float, float, float]]]:
    answers = taught.inspected()
    return [[sit(taught, answers, agreement, seed) for agreement in AGREEMENTS] for seed in seeds]


def by_spreadsheet(taught: Class, command: str, seed: int) -> list[float]:
    """The share of distinct answers in the sample or in review, at each agreement."""
    scores = taught.scores()
    with TemporaryDirectory() as folder:
        export, sample, model = (Path(folder, name) for name in ("export.csv", "sample.csv", "course"))
        questions = Path(folder, "questions.yaml")
        questions.write_text(dump_questions(taught.questions), encoding="utf-8")
        columns = ("question_id", "response")
        write_rows(
            [{"response_id": str(n)} | {c: r[c] for c in columns} for n, r in enumerate(taught.rows)], export
        )

        def key(row: Row) -> tuple[str, str]:
            return taught.key(row["question_id"], taught.rows[int(row["response_id"])]["response"])

        output_of(command, "sample", export, "-n", SAMPLED, "--seed", seed, "-o", sample)
        picked = [row | {"human_score": f"{scores[key(row)]:g}"} for row in read_rows(sample)]
        write_rows(picked, sample)
        output_of(command, "train", sample, "--questions", questions, "--seed", seed, "-o", model)
        shares = []
        for agreement in AGREEMENTS:
            scored = Path(folder, f"scored-{agreement}.csv")
            output_of(command, "score", export, "--model", model, "--agreement", agreement, "-o", scored)
            review = [row for row in read_rows(scored) if row["status"] == "review"]
            shares.append(len(set(map(key, picked + review))) / len(scores))
    return shares


def main(data: Path, seeds: int = 34, jobs: int = 1, route: str | None = None) -> None:
    rows, kept = [], []
    for name, parts in classes(data, seeds):
        if route:
            shares = [by_spreadsheet(taught, route, seed) for taught, own in parts for seed in own]
            rows.append([name, *(f"{share:.0%}" for share in np.mean(shares, 0))])
        else:
            found = np.concatenate(Parallel(jobs)(delayed(sit_all)(*part) for part in parts))
            read, audit = found[..., 0], found[..., 1]
            error = read.std(0) / np.sqrt(len(read))
            cells = [f"{r:.0%} ± {100 * e:.0f}" for r, e in zip(read.mean(0), error, strict=True)]
            size = round(np.mean([len(taught.scores()) for taught, _ in parts]))
            rows.append([name, size, *cells, " / ".join(f"{share:.0%}" for share in audit.mean(0))])
            kept.append(found[..., 2])
        print(rows[-1], flush=True)
    read_at = [f"Read at {agreement:.2f}" for agreement in AGREEMENTS]
    if route:
        print_table(["Class", *read_at], rows)
        return
    print_table(["Class", "Distinct answers", *read_at, "In the audit"], rows)
    promises = []
    for agreement, agreed in zip(AGREEMENTS, np.concatenate(kept).T, strict=True):
        made = agreed[~np.isnan(agreed)]
        mean = f"{made.mean():.1%}" if len(made) else "-"
        promises.append(
            [f"{agreement:.2f}", len(agreed), len(made), int((made < agreement - 1e-9).sum()), mean]
        )
    print_table(["Agreement", "Sittings", "Promises made", "Not kept", "Mean agreement of `auto`"], promises)


if __name__ == "__main__":
    typer.run(main)
