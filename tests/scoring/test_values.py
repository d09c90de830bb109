import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml
from conftest import invented_grades

import grader
from grader.inference.outlines import near_misses, outlines
from grader.questions.bank import Question, Reference
from grader.scoring.asked import NONE, Asked
from grader.scoring.values import find_values

CASES = yaml.safe_load(Path(__file__).with_name("value_cases.yaml").read_text(encoding="utf-8"))


def asking(text, reference, **more):
    return Question("q", text, (0.0, 1.0), references=(Reference("r", 1.0, reference),), **more)


def graded(scorer, question, answers):
    table = pa.table({"question_id": ["q"] * len(answers), "response": answers})
    return grader.score_table(table, scorer.with_questions({"q": question})).to_pylist()


@pytest.fixture(scope="module")
def starter():
    return grader.Scorer(threads=1)


@pytest.mark.parametrize("case", CASES, ids=[case["reference"] for case in CASES])
def test_answers_are_graded_by_value_and_only_the_same_answer_is_auto(case, starter):
    question = asking(case["question"], case["reference"])
    same, right, wrong, unsure = (case.get(kind, []) for kind in ("same", "right", "wrong", "unsure"))
    rows = {row["response"]: row for row in graded(starter, question, same + right + wrong + unsure)}
    assert [text for text, row in rows.items() if row["status"] == "auto"] == same
    assert [text for text in same + right if rows[text]["reference_id"] != "r"] == []
    assert [text for text in wrong if rows[text]["score"] != 0] == []
    # However sure of them a model were, these would be neither overruled nor left unread.
    found = find_values(Asked.one(question, len(unsure)), pa.array(unsure, pa.string()))
    overruled = found.overruled(np.tile([0, 9], (len(unsure), 1)))
    assert [
        text for text, *f in zip(unsure, overruled, found.doubted, strict=True) if f != [NONE, True]
    ] == []


def test_the_starter_grades_short_answers_of_many_kinds(starter):
    folder = Path(__file__).with_name("cases")
    answers = grader.read_responses(folder / "responses.csv")
    rows = grader.score_table(answers, starter.with_questions(folder / "questions.yaml")).to_pylist()
    assert sum(row["score"] == float(row["expected"]) for row in rows) >= 23
    assert all(row["score"] == float(row["expected"]) for row in rows if row["status"] == "auto")


def test_a_tolerance_says_how_far_a_number_may_be(starter):
    answers = ["9.9 m/s", "9.7 m/s", "9.91 m/s", "9.85 km/h", "about 990 cm/s"]
    rows = graded(starter, asking("How fast is it?", "9.8 m/s", tolerance=0.1), answers)
    assert [(row["score"], row["status"]) for row in rows] == [
        *[(1, "auto")] * 2,
        *[(0, "review")] * 2,
        (1, "review"),
    ]


def test_a_known_wrong_value_gets_its_own_references_score_and_feedback(starter):
    references = (Reference("r", 2, "x = -3"), Reference("sign", 1, "x = 3", "Mind the sign."))
    question = Question("q", "Solve 2x + 6 = 0.", (0.0, 1.0, 2.0), references=references)
    rows = graded(starter, question, ["x=3.0", "three", "-3", "x = 4"])
    assert [(row["score"], row["feedback"]) for row in rows] == [(1, "Mind the sign.")] * 2 + [
        (2, None),
        (0, None),
    ]


def test_a_review_starts_from_the_scores_that_values_decide(starter):
    inspection = starter.with_questions({"q": asking("What is 3 times 4?", "12")}).inspect(
        "q", ["twelve", "-12"]
    )
    assert inspection.prediction.logits.argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("answer", "missed"),
    [
        ("The dose is 5 mg, so CO binds and x = -3.", False),
        ("dose 5.0 milligrams CO binds and x=-3", False),
        ("The dose is five mg so CO binds, and x = -3", False),
        ("The amount is 6 mg, so CO binds and x = -3.", False),
        ("The dose is 6 mg, so CO binds and x = -3.", True),
        ("The dose is 5 g, so CO binds and x = -3.", True),
        ("The dose is 5 mg, so Co binds and x = -3.", True),
        ("The dose is 5 mg, so CO doesn't bind and x = -3.", True),
        ("The dose is 5 mg, so CO binds and x = 3.", True),
        ("Not the dose is 5 mg, so CO binds and x = -3.", True),
    ],
)
def test_a_near_miss_differs_in_only_a_decisive_term(answer, missed):
    credited = outlines(["The dose is 5 mg, so CO binds and x = -3."])
    assert near_misses(outlines(["", answer, "other words"]), credited).tolist() == [False, missed, False]


def test_a_trained_model_gives_no_unread_credit_to_a_graded_answer_that_is_denied(tiny_model):
    credited = invented_grades(300).to_pylist()
    credited = [row for row in credited if row["human_score"] > 0][:60]
    ids, texts = ([row[name] for row in credited] for name in ("question_id", "response"))
    scorer = grader.Scorer(tiny_model)
    for change, allowed in (("Not {}", False), ("{} -7", False), ("I think {}", True)):
        table = pa.table({"question_id": ids, "response": list(map(change.format, texts))})
        rows = grader.score_table(table, scorer).to_pylist()
        assert any(row["status"] == "auto" and row["score"] > 0 for row in rows) == allowed


def test_odd_texts_break_nothing_and_no_finding_depends_on_other_rows():
    rng = random.Random(0)
    pieces = [
        *"0123456789-+*/^=()[]<>.,%$ xe'",
        "1e999",
        "1/0",
        "\u0663",
        "\u00bd",
        "point ",
        "half ",
        " km",
        "not ",
        "\u0130",
    ]
    pieces += [answer for case in CASES for answer in case.get("right", [])]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(1, 7))) for _ in range(150)]
    questions = [
        *(asking(case["question"], case["reference"]) for case in CASES[::3]),
        *(asking("What?", t) for t in texts[:30]),
    ]
    indices = np.tile(np.arange(len(questions)), len(texts))
    mixed = Asked(questions, [None] * len(questions), indices)
    together = find_values(mixed, pa.array(texts).take(np.arange(len(indices)) // len(questions)))
    for index, question in enumerate(questions):
        backwards = find_values(Asked.one(question, len(texts)), pa.array(texts[::-1]))
        for name, found in vars(together).items():
            assert (vars(backwards)[name][::-1] == found[indices == index]).all()
