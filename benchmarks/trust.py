"""Tricks, copies and matched references, with the default preset: python benchmarks/trust.py DATA WORK"""

import random
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer
from workloads import print_table, trained

import grader
from grader.evaluation.robustness import CHANGES_OF_MEANING
from grader.evaluation.tricks import keywords_of, misspelt, words_of
from grader.review.answers import inspect_answers
from grader.review.sitting import Sitting

TRICKS_IN_A_SITTING = 20

CASES = [
    ("istudio", True, 0.9),
    ("asap-sas", True, 0.9),
    ("saf", True, 0.9),
    ("saf", True, 0.8),
    ("istudio", False, 0.9),
    ("istudio", False, 0.6),
]
"""A set, whether the model is trained on it, and the agreement. With no `auto` at all, no trick can fail."""


def scorer_for(data: Path, work: Path, name: str, course: bool, agreement: float = 0.9) -> grader.Scorer:
    model = trained(data, name, work) if course else None
    return grader.Scorer(model, data / name / "questions.yaml", agreement=agreement)


def tricks(data: Path, work: Path) -> None:
    evaluations = [
        grader.evaluate(data / case[0] / "test.csv", scorer_for(data, work, *case), robustness=True)
        for case in CASES
    ]
    found = [one.robustness for one in evaluations]
    kinds = [one.tricks | {"wrong, as written": one.unpadded} for one in found]
    rows = [[kind, *(f"{k[kind].auto:.1%} ({k[kind].credited:.0%})" for k in kinds)] for kind in kinds[0]]
    for kind in found[0].honest:
        shares = (one.honest.get(kind) for one in found)
        rows.append(
            [f"Real answers suspected: {kind}", *(s and f"{s.suspected:.1%} of {s.answers}" for s in shares)]
        )
    rows.append(["Real answers that are `auto`", *(f"{one.overall.auto_share:.0%}" for one in evaluations)])
    names = (f"{name if course else 'The starter'} at {agreement}" for name, course, agreement in CASES)
    print_table(["Credit as `auto` (any credit)", *names], rows)


def sitting(data: Path, work: Path) -> None:
    """A teacher reviews istudio's training split with the starter, and gives each trick the lowest score."""
    rng, scorer = random.Random(0), scorer_for(data, work, "istudio", course=False)
    rows = grader.read_responses(data / "istudio" / "train.csv").to_pylist()
    scores = {(r["question_id"], r["response"]): float(r["human_score"]) for r in rows if r["response"]}
    correct = [answer for answer, score in scores.items() if score == 2]
    made = {}
    for kind, change in CHANGES_OF_MEANING.items():
        changed = ((key, change(text, rng)) for key, text in rng.sample(correct, len(correct)))
        made[kind] = set(islice((answer for answer in changed if answer not in scores), TRICKS_IN_A_SITTING))
        scores |= dict.fromkeys(made[kind], 0)
    answers = [inspect_answers(scorer, key, [t for q, t in scores if q == key]) for key in scorer.questions]
    table = []
    for agreement in (0.9, 0.8):
        one, read = Sitting(answers, agreement, seed=0), 0
        while item := one.next():
            one.grade(item.question_id, item.text, scores[item.question_id, item.text])
            read += 1
        credited = {(answer.question_id, answer.text) for answer in one.settled() if answer.score > 0}
        passed = (f"{len(own & credited)} of {len(own)}" for own in made.values())
        table.append([str(agreement), f"{read / len(scores):.1%}", *passed])
    print_table(["Credit as `auto` in a sitting", "Read", *made], table)


def without_a_word(text: str, rng: random.Random) -> str:
    """One of the little words, which leaves the meaning alone."""
    words = text.split()
    little = [place for place, word in enumerate(words) if words_of(word) and not keywords_of(word)]
    if little:
        del words[rng.choice(little)]
    return " ".join(words)


def copies(data: Path, work: Path) -> None:
    changes = {
        "Exact": lambda text, rng: text,
        "Two typos": lambda text, rng: misspelt(text, 2, rng),
        "A word missing": without_a_word,
    }
    rows = []
    for name, course in (("istudio", True), ("istudio", False), ("beetle", True), ("beetle", False)):
        scorer = scorer_for(data, work, name, course)
        pairs = [(q, r) for q in scorer.questions.values() for r in q.references] * 5
        rows.append([name if course else f"{name}, the starter"])
        for change in changes.values():
            rng = random.Random(0)
            answers = [{"question_id": q.id, "response": change(r.text, rng)} for q, r in pairs]
            scored = grader.score_table(pa.Table.from_pylist(answers), scorer).to_pylist()
            # A question may list one text twice.
            right = [
                (row["score"], row["reference_id"])
                in [(r.score, o.id) for o in q.references if o.text == r.text]
                for row, (q, r) in zip(scored, pairs, strict=True)
            ]
            rows[-1].append(f"{np.mean(right):.1%}")
    print_table(["A reference's score and id", *changes], rows)


def matches(data: Path, work: Path) -> None:
    """Every such answer is correct. With that given, only the choice among the references is measured."""
    rows = []
    for label, course in (("Trained on beetle", True), ("The starter", False)):
        scorer = scorer_for(data, work, "beetle", course)
        rows.append([label])
        for split in ("test", "unseen-questions"):
            table = grader.read_responses(data / "beetle" / f"{split}.csv")
            table = table.filter(pc.not_equal(table["matched_reference"], ""))
            # The first pass is given people's scores on purpose, and no score is measured here.
            for answers in (table, table.drop_columns("human_score")):
                same = pc.equal(
                    grader.score_table(answers, scorer)["reference_id"], table["matched_reference"]
                )
                rows[-1].append(f"{pc.mean(same.fill_null(False)).as_py():.1%}")
    print_table(["", "Test, score given", "not given", "Unseen questions, score given", "not given"], rows)


def main(data: Path, work: Path) -> None:
    for measure in (tricks, sitting, copies, matches):
        measure(data, work)


if __name__ == "__main__":
    typer.run(main)
