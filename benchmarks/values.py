"""Markup, values and loosely typed references: python benchmarks/values.py DATA WORK [--split test]"""

import html
import random
import re
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer
from workloads import print_table, trained

import grader
from grader.inference.outlines import near_misses, outlines
from grader.questions.plain import plain_answers, plain_question
from grader.scoring.asked import NONE, Asked
from grader.scoring.values import find_values

OUTCOME = ["score", "confidence", "reference_id", "status", "reason"]
ADDED_WORDS = [
    "basically",
    "really",
    "just",
    "actually",
    "also",
    "simply",
    "here",
    "obviously",
    "well",
    "like",
]


def in_an_editor(text: str, rng: random.Random) -> str:
    words = html.escape(text).split(" ")
    place, tag = rng.randrange(len(words)), rng.choice(["strong", "em", "u", "span"])
    words[place] = f'<{tag} style="color: #222;">{words[place]}</{tag}>'
    lines = " ".join(words).replace(". ", ".&nbsp;", 1).splitlines()
    return "".join(f'<p dir="ltr">{line}</p>' for line in lines) + rng.choice(["", "<p><br></p>"])


def curled(text: str, rng: random.Random) -> str:
    return re.sub(r'"([^"]*)"', "\u201c\\1\u201d", text).replace("'", "\u2019").replace("...", "\u2026")


MARKUP: dict[str, Callable[[str, random.Random], str]] = {
    "An editor's HTML": in_an_editor,
    "Entities alone": lambda text, rng: html.escape(text),
    "Curly quotes": curled,
    "Bullets": lambda text, rng: f"{rng.choice(['-', '*', chr(0x2022)])} {text}",
    "Emoji": lambda text, rng: f"{text} {chr(rng.choice([0x1F642, 0x1F44D, 0x1F914, 0x2705, 0x1F525]))}",
}


def scorer_for(data: Path, work: Path, name: str, course: bool) -> grader.Scorer:
    return grader.Scorer(trained(data, name, work) if course else None, data / name / "questions.yaml")


def scored(scorer: grader.Scorer, ids: list[str], texts: list[str]) -> pa.Table:
    return grader.score_table(pa.table({"question_id": ids, "response": texts}), scorer)


def markup(data: Path, work: Path, split: str) -> None:
    scorer, answers = (
        scorer_for(data, work, "istudio", True),
        grader.read_responses(data / "istudio" / f"{split}.csv"),
    )
    ids, texts = answers["question_id"].to_pylist(), answers["response"].to_pylist()
    plain, rows = scored(scorer, ids, texts).select(OUTCOME).to_pylist(), []
    for kind, dress in MARKUP.items():
        rng = random.Random(0)
        dressed = scored(scorer, ids, [dress(text, rng) for text in texts]).select(OUTCOME).to_pylist()
        pairs = list(zip(plain, dressed, strict=True))
        rows.append([kind, sum(a["score"] != b["score"] for a, b in pairs), sum(a != b for a, b in pairs)])
    print_table([f"Of {len(texts)} istudio answers", "Scores changed", "Any output changed"], rows)


def overruled(data: Path, work: Path) -> None:
    """The starter from references alone. Only the rows that a rule speaks on are encoded."""
    rows = []
    for name in ("practice", "istudio", "beetle", "scientsbank", "saf"):
        scorer, answers = (
            scorer_for(data, work, name, False),
            grader.read_responses(data / name / "train.csv"),
        )
        ids, predictor = np.array(answers["question_id"].to_pylist()), scorer.predictor
        texts = plain_answers(scorer.questions, answers["question_id"], answers["response"])
        counts = np.zeros(4, int)
        for key, question in scorer.questions.items():
            plain, own = plain_question(question), np.flatnonzero(ids == key)
            found = find_values(Asked.one(plain, len(own)), texts.take(own))
            own = own[(found.matched != NONE) | found.doubted]
            if len(own):
                indices, tokens = (
                    np.full(len(own), predictor.question_indices[key]),
                    scorer.bundle.tokenizer.tokenise(texts.take(own)),
                )
                logits = predictor.predict_rows(indices, tokens, predictor.encode(indices, tokens)).logits
                found, model = find_values(Asked.one(plain, len(own)), texts.take(own)), logits.argmax(1)
                labels = np.searchsorted(question.scores, answers["human_score"].to_numpy()[own])
                changed = (by_rule := found.overruled(logits)) != NONE
                kinds = (
                    changed,
                    by_rule == labels,
                    changed & (model == labels),
                    ~changed & (model > 0) & found.doubted,
                )
                counts += np.sum(kinds, 1)
        rows.append([name + " (model-labelled)" * (name == "practice"), len(ids), *counts])
    print_table(
        ["", "Answers", "Scores changed", "Right after", "Right before", "Others sent to review"], rows
    )


def false_alarms(data: Path) -> None:
    """Each half of a set's answers, against the credited answers of the other half."""
    rows = []
    for name in ("istudio", "beetle", "scientsbank", "saf"):
        questions = grader.read_questions(data / name / "questions.yaml")
        answers = grader.read_responses(data / name / "train.csv")
        found = outlines(plain_answers(questions, answers["question_id"], answers["response"]))
        ids, scores = np.array(answers["question_id"].to_pylist()), answers["human_score"].to_numpy()
        credit = scores > [questions[key].scores[0] for key in ids]
        half, missed = np.arange(len(ids)) % 2, np.zeros(len(ids), bool)
        for key, side in product(questions, (0, 1)):
            own, others = (ids == key) & (half == side), (ids == key) & (half != side)
            missed[own] = near_misses(found[own], found[others & credit])
        rows.append([name, *(f"{(missed & kind).sum()} of {kind.sum()}" for kind in (credit, ~credit))])
    print_table(["Near misses of a graded answer", "Among those with credit", "Among those without"], rows)


def loosely(text: str, rng: random.Random) -> str:
    """Without its articles, and with a word added. A capital A within a sentence is a name."""
    words = re.sub(r"\b(?:[Tt]he|[Aa]n|a|^A(?! and| is))\s+", "", text).split()
    words.insert(rng.randrange(len(words) + 1), rng.choice(ADDED_WORDS))
    return " ".join(words)


def matches(data: Path, work: Path) -> None:
    rows = []
    for name, course in (
        ("istudio", True),
        *((name, False) for name in ("istudio", "beetle", "scientsbank")),
    ):
        scorer, rng = scorer_for(data, work, name, course), random.Random(0)
        pairs = [(q, r) for q in scorer.questions.values() for r in q.references] * 3
        found = scored(scorer, [q.id for q, _ in pairs], [loosely(r.text, rng) for _, r in pairs])
        # A question may list one text twice.
        kept = [
            key in [other.id for other in q.references if other.text == r.text]
            for key, (q, r) in zip(found["reference_id"].to_pylist(), pairs, strict=True)
        ]
        rows.append([name if course else f"{name}, the starter", f"{np.mean(kept):.1%}"])
    print_table(["A reference without its articles and with a word added", "Keeps its id"], rows)


def main(data: Path, work: Path, split: str = "validation") -> None:
    markup(data, work, split)
    overruled(data, work)
    false_alarms(data)
    matches(data, work)


if __name__ == "__main__":
    typer.run(main)
