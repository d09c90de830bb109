"""From no grades to a hundred, against two baselines: python benchmarks/day_one.py DATA WORK

The starter never saw istudio, so it stands for a new course. Grades are drawn from its training split, and
accuracy is on its test split. `--draws 0` gives only the figures with no training.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import typer
from baselines import ngram_regression, per_question
from sklearn.linear_model import LogisticRegression
from workloads import print_table

import grader
from grader.models.corpus import PRACTICE, part_of
from grader.models.recipe import ENCODER
from grader.networks.architectures import new_model
from grader.networks.pretrained import load_pretrained
from grader.questions.bank import Question


def scored(test: pa.Table, scorer: grader.Scorer) -> pa.Table:
    """The model's own scores: a table has no store of grades, and people's column is dropped."""
    return grader.score_table(test.drop_columns("human_score"), scorer)


def correct_or_not(question: Question) -> Question:
    """A scale of two levels is how a user asks for that, so the threshold is one half."""
    references = tuple(reference for reference in question.references if reference.score == 2)
    return replace(question, scores=(0.0, 2.0), references=references)


def from_references(data: Path) -> None:
    """The starter with no training, on questions that it never saw."""
    rows = []
    for title, name, split in (
        ("istudio test, from its 12 references", "istudio", "test"),
        ("beetle unseen questions, correct or not", "beetle", "unseen-questions"),
        ("scientsbank unseen questions, correct or not", "scientsbank", "unseen-questions"),
        ("saf unseen questions", "saf", "unseen-questions"),
    ):
        bank = grader.read_questions(data / name / "questions.yaml")
        test = grader.read_responses(data / name / f"{split}.csv")
        truth = test["human_score"].to_numpy()
        if title.endswith("correct or not"):
            bank = {key: correct_or_not(question) for key, question in bank.items()}
            truth = 2 * (truth == 2)
        rows.append([title, *outcome(scored(test, grader.Scorer(None, bank)), truth)])

    test = grader.read_responses(PRACTICE / "train.csv")
    test = test.filter([part_of(key, "") == "held_out_questions" for key in test["question_id"].to_pylist()])
    found = scored(test, grader.Scorer(None, PRACTICE / "questions.yaml"))
    truth, full = test["human_score"].to_numpy(), found["score"].to_numpy() == 2
    rows.append(["practice held-out questions, model-labelled", *outcome(found, truth)])
    print_table(
        ["The starter", "Accuracy", "auto", "auto that agreed"], [[r[0], *map(per_cent, r[1:])] for r in rows]
    )
    edited = test["minimal_edit"].cast(pa.int64()).to_numpy() == 1
    print_table(
        ["Practice held-out questions", "Given full credit"],
        [
            ["Correct answers", per_cent(full[truth == 2].mean())],
            ["Made wrong by a small edit", per_cent(full[edited].mean())],
        ],
    )


def outcome(found: pa.Table, truth: np.ndarray) -> tuple[float, float, float]:
    right, auto = found["score"].to_numpy() == truth, pc.equal(found["status"], "auto").to_numpy()
    return right.mean(), auto.mean(), right[auto].mean() if auto.any() else np.nan


def per_cent(share: float) -> str:
    return "" if np.isnan(share) else f"{100 * share:.1f}"


def setfit_style(graded: pa.Table, test: pa.Table, encoder_name: str, seed: int) -> float:
    """As in SetFit (Tunstall et al. 2022): pull answers of one score together, then a regression on top.

    All pairs of a batch are used, which gives SetFit's number of pairs in three passes over the answers.
    """
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    encoder, tokenizer, _, _ = load_pretrained(encoder_name)
    model, width = new_model(encoder, tokenizer.json), encoder.config.hidden_size
    tokens, scores = (
        tokenizer.tokenise(graded["response"].to_pylist()),
        torch.tensor(graded["human_score"].to_pylist()),
    )
    ids = np.array(graded["question_id"].to_pylist())
    optimiser = torch.optim.AdamW(encoder.layers.parameters(), 5e-5, fused=True)
    for _ in range(3):
        groups = [random.permutation(np.flatnonzero(ids == question)) for question in np.unique(ids)]
        parts = [part for rows in groups for part in np.array_split(rows, max(1, len(rows) // 14))]
        for number in random.permutation(len(parts)):
            rows = parts[number]
            with model.mixed_precision():
                vectors = model.vectors(tokens.take(rows))[:, :width]
            same_score = (scores[rows, None] == scores[rows]).float()
            torch.nn.functional.mse_loss((vectors @ vectors.T / width).float(), same_score).backward()
            optimiser.step()
            optimiser.zero_grad()
    with model.eval().mixed_precision():
        return per_question(
            graded,
            test,
            lambda: LogisticRegression(C=10),
            lambda texts: model.encode_texts(texts)[:, :width] / width**0.5,
        )


def main(
    data: Path,
    work: Path,
    draws: int = 3,
    grades: list[int] = [10, 37, 50, 100],  # noqa: B006
    encoder: str = ENCODER,
) -> None:
    """`encoder` is the one that the SetFit-style baseline tunes."""
    from_references(data)
    if not draws:
        return
    bank = grader.read_questions(data / "istudio" / "questions.yaml")
    pool, test = (grader.read_responses(data / "istudio" / f"{split}.csv") for split in ("train", "test"))
    pool = pool.append_column("row", [np.arange(len(pool))])
    ids, starter = np.array(pool["question_id"].to_pylist()), grader.Scorer(None, bank)
    rows = []
    for count in grades:
        found = defaultdict(list)
        for seed in range(draws):
            random = np.random.default_rng(seed)
            drawn = pool.take(
                np.concatenate([random.choice(np.flatnonzero(ids == q), count, False) for q in bank])
            )
            picked = grader.sample(pool.drop_columns("human_score"), starter, count, seed=seed)
            picked = picked.drop_columns("human_score").append_column(
                "human_score", pool["human_score"].take(picked["row"])
            )
            for name, graded in (("random", drawn), ("picked", picked)):
                model = grader.train(graded, bank, work / f"day-one-{count}", seed=seed).bundle.path
                found[name].append(
                    outcome(scored(test, grader.Scorer(model)), test["human_score"].to_numpy())
                )
            found["baselines"].append(
                (ngram_regression(drawn, test), setfit_style(drawn, test, encoder, seed))
            )
        cells = []
        for name in ("random", "picked"):
            accuracy, auto, agreed = np.array(found[name]).T
            cells += [
                accuracy.mean(),
                auto.mean(),
                np.nansum(auto * agreed) / auto.sum() if auto.any() else np.nan,
            ]
        rows.append([count, *map(per_cent, (*cells, *np.mean(found["baselines"], 0)))])
        print(rows[-1], flush=True)
    header = [
        "Grades a question",
        "Random: accuracy",
        "auto",
        "agreed",
        "`sample`: accuracy",
        "auto",
        "agreed",
    ]
    print_table([*header, "n-grams", "SetFit-style"], rows)


if __name__ == "__main__":
    typer.run(main)
