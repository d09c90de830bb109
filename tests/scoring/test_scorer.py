import gc
import random
import weakref
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES, invented_grades

import grader
from grader.questions.bank import Question, Reference
from grader.responses.reading import write_table

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")


def grade(scorer, *rows):
    table = pa.Table.from_pylist(
        [dict(zip(("question_id", "response", "human_score"), r, strict=False)) for r in rows]
    )
    return grader.score_table(table, scorer).to_pylist()


def jumbled_answers(count, rng):
    words = (EXAMPLES / "responses.csv").read_text().split()
    lengths = [rng.choice([1, 2, 3, 5, 8, 8, 8, 13, 40]) for _ in range(count)]
    return [(rng.choice(list(QUESTIONS)), " ".join(rng.choices(words, k=length))) for length in lengths]


@pytest.mark.parametrize("which", ["tiny", "starter"])
def test_raw_predictions_do_not_depend_on_other_rows_their_order_batches_or_threads(which, tiny_model):
    rng = random.Random(0)
    rows = jumbled_answers(150, rng)

    def predict(subset, threads, batch_tokens):
        predictor = grader.Scorer(
            tiny_model if which == "tiny" else None, QUESTIONS, device="cpu", threads=threads
        ).predictor
        predictor.network.batch_tokens = batch_tokens
        for part in subset:
            tokens = predictor.network.tokenizer.tokenise([rows[i][1] for i in part])
            numbers = np.array([predictor.question_indices[rows[i][0]] for i in part])
            p = predictor.predict_rows(numbers, tokens, predictor.network.encode(tokens))
            for row, *outputs in zip(part, p.logits, p.similarity, p.novelty[:, None], strict=True):
                yield row, b"".join(output[output != -np.inf].tobytes() for output in outputs)

    together = dict(predict([range(150)], threads=2, batch_tokens=512))
    assert dict(predict([[i] for i in range(150)], threads=1, batch_tokens=512)) == together
    shuffled = rng.sample(range(150), 150)
    assert dict(predict([shuffled[:37], shuffled[37:]], threads=3, batch_tokens=50)) == together


def test_equal_answers_are_encoded_once_and_keep_their_own_grades(tiny_model):
    scorer = grader.Scorer(tiny_model, device="cpu")
    rows = jumbled_answers(60, random.Random(1))
    alone = grade(grader.Scorer(tiny_model, device="cpu"), *rows)
    grade(scorer, *((question, "Warm up.") for question in QUESTIONS))
    encoded, encode = [], scorer.predictor.network.encode
    scorer.predictor.network.encode = lambda tokens, *rest: (
        encoded.append(len(tokens)) or encode(tokens, *rest)
    )
    scorer.chunk_rows = 25
    assert grade(scorer, *rows, *rows[::-1], *rows) == alone + alone[::-1] + alone
    # Two chunks run at once, so an answer that both bring may be computed by each.
    assert len(set(rows)) <= sum(encoded) < len(rows) + 25


def test_a_chunks_vectors_are_freed_without_waiting_for_the_garbage_collector(tiny_model):
    graphs = grader.Scorer(tiny_model, threads=1).predictor.network
    gc.disable()
    try:
        vectors = weakref.ref(graphs.encode(graphs.tokenizer.tokenise(["First."])))
        graphs.encode(graphs.tokenizer.tokenise(["Second."]))
        assert vectors() is None
    finally:
        gc.enable()


def test_every_kind_of_row_gets_its_status(tiny_model):
    bare = Question("bare", "Why?", (0.0, 1.0))
    scorer = grader.Scorer(tiny_model, QUESTIONS | {"bare": bare})
    rows = grade(
        scorer,
        ("1a", "Well, it did not get any sunlight at all.", None),
        ("1a", " \t", None),
        ("1a", "It did not get any sunlight.", 2),
        ("1a", "water " * 300, None),
        ("1a", QUESTIONS["1a"].references[0].text + " " * 30_000 + "Or not.", None),
        ("1a", "Без света растение не может питаться.", None),
        ("bare", "Because.", None),
        ("bare", "", None),
        ("gone", "Because.", None),
    )
    assert [(row["status"], row["reason"]) for row in rows] == [
        ("auto", None),
        ("blank", None),
        ("human", None),
        ("review", "too_long"),
        ("review", "too_long"),
        ("review", "unreadable"),
        ("review", "no_references"),
        ("blank", None),
        ("review", "unknown_question"),
    ]
    assert [rows[i]["score"] for i in (0, 1, 2, 6, 7, 8)] == [1, 0, 2, None, 0, None]
    assert (rows[0]["reference_id"], rows[0]["feedback"]) == (
        "1a-light-only",
        QUESTIONS["1a"].references[2].feedback,
    )
    assert rows[2]["reference_id"] != "1a-light-only"


@pytest.mark.parametrize("which", ["tiny", "starter"])
def test_a_copy_of_a_reference_gets_its_score_and_id(which, tiny_model):
    twins = Question(
        "gas", "Which gas?", (0.0, 1.0), references=(Reference("a", 1, "CO"), Reference("b", 0, "Co"))
    )
    scorer = grader.Scorer(tiny_model if which == "tiny" else None, QUESTIONS | {"gas": twins})
    pairs = [(q.id, r) for q in scorer.questions.values() for r in q.references]
    rows = grade(scorer, *((q, f" {r.text if q == 'gas' else r.text.upper()}\n") for q, r in pairs))
    assert [(row["score"], row["reference_id"]) for row in rows] == [(r.score, r.id) for _, r in pairs]


def edited(**changes):
    return QUESTIONS | {"1b": replace(QUESTIONS["1b"], **changes)}


@pytest.mark.parametrize(
    ("questions", "vouched_for", "remembered"),
    [
        (
            edited(
                points=7,
                references=tuple(replace(r, feedback="New.") for r in QUESTIONS["1b"].references[::-1]),
            ),
            True,
            True,
        ),
        (edited(references=(*QUESTIONS["1b"].references, Reference("new", 0, "No idea."))), False, True),
        (edited(question="Why did Maya use a cupboard?"), False, False),
        (edited(context="Another experiment."), False, False),
        (edited(scores=(0.0, 1.0, 2.0, 3.0)), False, False),
    ],
)
def test_evidence_and_learning_lapse_when_a_question_is_edited(
    questions, vouched_for, remembered, tiny_model
):
    scorer = grader.Scorer(tiny_model, questions)
    rows = grader.score_table(invented_grades(60, seed=2).drop_columns("human_score"), scorer).to_pylist()
    rows = [row for row in rows if row["confidence"] < 1]  # The others repeat a text that was trained on.
    reasons = {q: {row["reason"] for row in rows if row["question_id"] == q} for q in ("1a", "1b")}
    assert None in reasons["1a"]
    assert (None in reasons["1b"], "no_evidence" in reasons["1b"]) == (vouched_for, not vouched_for)
    assert ("1b" in scorer.predictor.heads) == remembered


def test_answers_unlike_the_training_answers_are_reported_as_drift(tiny_model, tmp_path):
    rows = invented_grades(150, seed=6).drop_columns("human_score").to_pylist()
    elsewhere = iter([row["response"] for row in rows if row["question_id"] == "2"])
    rows = [row | {"response": next(elsewhere)} if row["question_id"] == "1a" else row for row in rows]
    write_table(pa.Table.from_pylist(rows), tmp_path / "in.csv")
    assert grader.score_file(tmp_path / "in.csv", model=tiny_model).drifted.keys() == {"1a"}


def test_agreement_that_the_evidence_cannot_support_gives_no_auto(tiny_model):
    answers = invented_grades(60, seed=2).drop_columns("human_score")
    trained_on = {
        row["response"] for row in invented_grades(300).to_pylist() + invented_grades(240, 1).to_pylist()
    }
    repeats = [text in trained_on for text in answers["response"].to_pylist()]
    auto = {
        p: [
            s == "auto"
            for s in grader.score_table(answers, grader.Scorer(tiny_model, agreement=p))["status"].to_pylist()
        ]
        for p in (0.9, 0.999)
    }
    assert sum(auto[0.9]) > sum(repeats) > 0
    assert auto[0.999] == repeats


@pytest.mark.parametrize("agreement", [90, 1, 0.2, float("nan")])
def test_an_agreement_that_is_no_share_is_refused(agreement):
    with pytest.raises(grader.GraderError, match="--agreement"):
        grader.Scorer(agreement=agreement)


def test_the_starter_grades_the_example_from_its_references_and_vouches_for_none():
    scored = grader.score_table(
        grader.read_responses(EXAMPLES / "responses.csv"), grader.Scorer(None, QUESTIONS)
    )
    assert scored["score"].to_pylist()[:9] == [2, 2, 1, 1, 1, 0.5, 0, 0, 0]
    assert set(scored["status"].to_pylist()) == {"review", "blank"}
