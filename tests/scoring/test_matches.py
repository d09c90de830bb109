import random

import numpy as np
import pyarrow as pa
import pytest
from conftest import EXAMPLES

import grader
from grader.evaluation.tricks import misspelt
from grader.inference.contrast import contrast
from grader.inference.nodes import QuestionNodes
from grader.questions.bank import Question, Reference
from grader.scoring.asked import NONE, Asked
from grader.scoring.copies import find_copies

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")
BONDS = Question(
    "q",
    "Is it an alkane or an alkene?",
    (0.0, 1.0),
    references=(
        Reference("right", 1, "It is not an alkane, because bond B is a typical double bond at -5 degrees."),
        Reference("short", 0, "Single bonds."),
    ),
)


@pytest.mark.parametrize(
    ("old", "new", "copied"),
    [
        ("because", "becuase", 0),
        ("double bond", "duble bondd", 0),
        ("a typical", "typical", 0),
        (" degrees.", "", 0),
        ("not ", "", NONE),
        ("not ", "now ", NONE),
        ("alkane", "alkene", NONE),
        ("typical", "atypical", NONE),
        ("bond B", "bond C", NONE),
        ("bond B", "bond", NONE),
        ("-5", "5", NONE),
        ("-5", "-50", NONE),
        ("a typical double", "double", 0),
        ("a typical double bond", "bond", NONE),
        ("an alkane, because bond B is a typical", "alkane since because bond B is typical", 0),
        ("is a typical", "is never a typical", NONE),
        ("is a typical", "is hardly a typical", NONE),
        ("a typical", "two typical", NONE),
        ("double", "double or single", NONE),
    ],
)
def test_a_slip_leaves_a_copy_and_a_change_of_meaning_does_not(old, new, copied):
    found, exact = find_copies(
        Asked.one(BONDS, 1), pa.array([BONDS.references[0].text.replace(old, new)]), np.ones((1, 2))
    )
    assert (found[0], exact[0]) == (copied, False)


def test_a_short_reference_has_no_word_to_spare():
    answers = ["bonds", "singel bonds", "just the single bonds", "single ionic bonds"]
    assert find_copies(Asked.one(BONDS, 4), pa.array(answers), np.ones((4, 2)))[0].tolist() == [
        NONE,
        1,
        1,
        NONE,
    ]


@pytest.mark.parametrize("which", ["tiny", "starter"])
def test_misspelt_references_get_their_score_and_id_but_no_certainty(which, tiny_model):
    rng = random.Random(0)
    pairs = [(q.id, r) for q in QUESTIONS.values() for r in q.references] * 5
    table = pa.Table.from_pylist([{"question_id": q, "response": misspelt(r.text, 1, rng)} for q, r in pairs])
    rows = grader.score_table(table, grader.Scorer(tiny_model if which == "tiny" else None, QUESTIONS))
    found = zip(rows["score"].to_pylist(), rows["reference_id"].to_pylist(), strict=True)
    assert np.mean([got == (r.score, r.id) for got, (_, r) in zip(found, pairs, strict=True)]) >= 0.95
    assert min(rows["confidence"].to_pylist()) < 1


def test_an_answer_like_no_reference_gets_no_id_and_no_feedback():
    table = pa.table({"question_id": ["1a"], "response": ["Our team won the football match on Saturday."]})
    (row,) = grader.score_table(table, grader.Scorer(None, QUESTIONS)).to_pylist()
    assert (row["reference_id"], row["similarity"], row["feedback"]) == (None, None, None)


@pytest.mark.parametrize("seed", range(5))
def test_closeness_is_the_cosine_without_what_a_scores_references_share(seed):
    random = np.random.default_rng(seed)
    answer, *references = random.normal(1, 1, (7, 20))
    references, levels = np.array(references), np.array([0, 1, 1, 2, 1, 1])
    nodes = QuestionNodes(
        None, None, np.pad(references, ((0, 0), (0, 1)))[None], np.eye(3)[levels][None], None
    )
    (weights,), (bias,) = contrast(nodes)
    closeness = weights @ (references @ answer / 20) + bias
    centre = references[levels == 1].mean(0)
    own = references[levels == 1] - centre
    np.testing.assert_allclose(
        closeness[levels == 1], own @ (answer - centre) / np.linalg.norm(own, axis=1) / 20**0.5
    )
    assert np.isfinite(closeness).all()
