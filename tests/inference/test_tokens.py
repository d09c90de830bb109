from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grader.inference.bundle import open_bundle
from grader.inference.heads import QuestionHead, ngrams
from grader.inference.tokens import batches
from grader.questions.bank import Question
from grader.scoring.asked import Asked
from grader.scoring.legibility import unreadable

STARTER = open_bundle()
AWKWARD = st.text(
    st.sampled_from("ab. \t\n\x0b\x00\u00a0\u0301\u200bé中İΣ'-#[]") | st.characters(codec="utf-8")
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(AWKWARD, min_size=1, max_size=6))
def test_tokenising_word_by_word_equals_the_tokenizer(texts):
    tokenizer = STARTER.tokenizer
    tokens = tokenizer.tokenise(pa.array(["skipped", *texts]).slice(1))
    ids, lengths = tokenizer.add_special_tokens(tokens, np.arange(len(texts)))
    expected = [tokenizer.backend.encode(text).ids for text in texts]
    assert [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)] == expected


def test_a_typed_control_token_is_text():
    tokenizer = STARTER.tokenizer
    assert tokenizer.backend.token_to_id("[SEP]") not in tokenizer.tokenise(["a [SEP] b"]).ids


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 80), max_size=200), st.integers(1, 300), st.sampled_from([0, 0.25]))
def test_batches_hold_every_row_once_within_their_budget_and_padding(lengths, budget, padding):
    lengths = np.array(lengths, int)
    parts = list(batches(lengths, budget, padding))
    assert sorted(row for part in parts for row in part) == list(range(len(lengths)))
    for part in parts:
        assert len(part) == 1 or len(part) * lengths[part].max() <= budget
        assert lengths[part].min() >= (1 - padding) * lengths[part].max()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Without light the plant cannot make its food.", False),
        ("no", False),
        ("photosynthisis", False),
        ("it dosnt get enuf sunlite to make its food", False),
        ("p = 1/7 = 0.143, so reject H0 at \u03b1 = 0.05", False),
        ("Sin luz la planta no puede hacer la fotosíntesis y se queda sin alimento.", True),
        ("Ohne Licht kann die Pflanze keine Photosynthese betreiben und verhungert.", True),
        ("Sans lumière, la plante ne peut pas fabriquer sa nourriture et elle meurt de faim.", True),
        ("Без света растение не может питаться.", True),
        ("没有光植物就不能进行光合作用", True),
        ("asdkjh qwekjh zxcmnb", True),
        ("🌱🌞", True),
        ("\u200b", True),
    ],
)
def test_the_starter_knows_which_text_it_cannot_read(text, expected):
    assert is_unreadable(text) == expected


def is_unreadable(text, head=None):
    tokens, limit = STARTER.tokenizer.tokenise([text]), STARTER.fragmentation_limit
    return unreadable(
        pa.array([text]), tokens, STARTER.token_kinds, limit, Asked.one(Question("q", "?", (0, 1)), 1, head)
    )[0]


def test_a_questions_own_terms_are_readable_but_not_another_script():
    terms, russian = "prophase, metaphase, anaphase, telophase", "растение без света"
    known = np.unique(ngrams(STARTER.tokenizer.tokenise([terms, russian]))[1])
    head = replace(QuestionHead.linear(np.zeros((2, 1)), np.zeros(2)), ngrams=known)
    assert is_unreadable(terms) and not is_unreadable(terms, head)
    assert is_unreadable(russian, head) and is_unreadable("asdkjh qwekjh zxcmnb", head)
