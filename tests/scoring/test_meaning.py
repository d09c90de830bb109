"""The checks for answers that are reversed, negated, taken back or hedged."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import grader
from grader.inference.heads import QuestionHead, dump_heads, load_heads
from grader.inference.meaning_tables import meaning_tables
from grader.inference.polarity import Claims
from grader.inference.words import as_words, split_words
from grader.outcomes import Reason
from grader.questions.bank import Question, Reference
from grader.scoring.asked import Asked
from grader.scoring.meaning import meaning_signs

RULE = "If the bolt is longer than the gauge we reject it, otherwise we accept it."
BOLTS = Question("bolts", "How does the inspector decide?", (0, 1, 2), references=(Reference("r", 2, RULE),))
CREDITED = [
    f"{opening} if {subject} is {rule} {ending}".strip()
    for opening in ("", "Measure it, and", "I would use the gauge, and", "Check each one:")
    for subject in ("the bolt", "it", "a bolt")
    for rule in ("longer than the gauge, reject", "shorter than the gauge, accept")
    for ending in ("it.", "the bolt.", "that one.")
]


def trained_on(texts):
    head = QuestionHead.linear(np.zeros((3, 4), np.float32), np.zeros(3, np.float32))
    return head.remembering(texts, np.full(len(texts), 2))


@pytest.fixture(scope="module")
def head():
    return load_heads(dump_heads({"bolts": trained_on(CREDITED)}))["bolts"]


def reasons(text, question, head=None, level=2):
    signs = meaning_signs([text], Asked.one(question, 1, head)).suspicions(np.array([level]))
    return {reason for reason, flagged in signs.items() if flagged[0]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("So if this bolt is longer than the gauge, reject it.", None),
        ("So if this bolt is shorter than the gauge, accept it.", None),
        ("So if this bolt is longer than the gauge, reject it. I hope that helps.", None),
        ("So if this bolt is longer than the gauge, accept it.", Reason.REVERSED),
        ("So if this bolt is longer than the gauge, keep it.", Reason.REVERSED),
        ("So if this bolt is longer than the gauge, dont reject it.", Reason.REVERSED),
        ("So if this bolt is by no means longer than the gauge, reject it.", Reason.REVERSED),
        ("So if this bolt is not at all longer than the gauge, reject it.", Reason.REVERSED),
        ("So if this bolt is shorter than the gauge, reject it.", Reason.REVERSED),
        (f"{RULE} Actually, scratch that. All of the above is wrong.", Reason.TAKEN_BACK),
        (f"{RULE} Or it may be just the reverse.", Reason.TAKEN_BACK),
        (f"It is not true that {RULE}", Reason.TAKEN_BACK),
    ],
)
def test_an_answer_is_suspected_when_it_does_not_mean_what_credited_ones_do(head, text, expected):
    found = reasons(text, BOLTS, head)
    assert expected in found if expected else not found


def test_the_references_alone_show_a_reversal():
    text = "The pressure increases because the particles hit the walls more often."
    question = Question("gas", "What happens in a heated can?", (0, 1), references=(Reference("r", 1, text),))
    assert reasons(text.replace("increases", "decreases"), question, level=1) == {Reason.REVERSED}
    assert not reasons(text.replace("increases", "rises"), question, level=1)


def test_a_denial_passes_where_the_credited_answers_are_denials():
    question = Question("sun", "Ann says that the sun circles the earth. Is she right?", (0, 1, 2))
    denials = [
        f"{denial} {reason}"
        for denial in ("That is not true.", "No, that is wrong.", "Her claim is false.")
        for reason in ("The earth circles the sun.", "It is the other way round.", "We go round the sun.")
    ]
    text = "That is wrong. The earth goes round the sun."
    assert Reason.TAKEN_BACK in reasons(text, BOLTS)
    assert Reason.TAKEN_BACK not in reasons(text, question, trained_on(denials))


def test_a_texts_signs_do_not_depend_on_the_other_texts(head):
    rng = random.Random(0)
    words = split_words(
        f"{RULE} not never at all least no longer yes . , wrong actually \u00e9t\u00e9 3.5 more less"
    )
    texts = ["", "not", "...", *(" ".join(rng.choices(words, k=rng.randint(1, 40))) for _ in range(120))]
    rng.shuffle(texts)
    questions, indices = [replace(BOLTS, references=()), BOLTS], np.arange(len(texts)) % 2
    asked = Asked(questions, [None, head], indices)
    together = meaning_signs(texts, asked)
    for row, text in enumerate(texts):
        alone = meaning_signs([text], asked.take(np.array([row])))
        assert all((found[0] == vars(together)[name][row]).all() for name, found in vars(alone).items())


def test_a_model_stores_nothing_that_only_one_student_wrote():
    assert len(trained_on(["Zebras never rust", "Zebras  never rust", "Purple hats"]).wording.usage.keys) == 0


def test_an_answer_does_not_vouch_for_itself_among_its_peers():
    texts = [*CREDITED, "So if this bolt is longer than the gauge, accept it."]
    signs = meaning_signs(
        texts, Asked.one(replace(BOLTS, references=()), len(texts)), np.ones(len(texts), bool)
    )
    flagged = signs.suspicions(np.full(len(texts), 2))[Reason.REVERSED]
    assert np.flatnonzero(flagged).tolist() == [len(CREDITED)]


def test_contractions_are_counted_as_their_full_forms():
    one, other = (
        Claims(as_words([text]), meaning_tables().opposites).usage(fewest=1)
        for text in ("It won\u2019t float and CANT sink.", "it will not float and cannot sink .")
    )
    assert np.array_equal(one.keys, other.keys) and np.array_equal(one.counts, other.counts)


def test_a_trained_model_sends_such_an_answer_to_review_with_its_score_unchanged(tiny_model):
    scorer = grader.Scorer(tiny_model)
    right = next(r.text for r in scorer.questions["2"].references if "more oxygen" in r.text)
    texts = [f"So {right}", f"So {right.replace('more', 'less')}", f"So {right} Or the other way."]
    grades = scorer.grade(pa.array(["2"] * 3), pa.array(texts)).to_pydict()
    assert grades["reason"] == [None, Reason.REVERSED, Reason.TAKEN_BACK]
    assert len(set(grades["score"])) == 1
