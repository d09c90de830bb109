import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from test_cuda_kernels import without_kernel

from grader.arrays import rows_by_value
from grader.inference.blocks import question_blocks
from grader.inference.bundle import open_bundle
from grader.inference.calibration import probabilities
from grader.inference.head_graph import cpu_runner, head_tables
from grader.inference.heads import QuestionHead, tf_idf
from grader.inference.prediction import Predictor
from grader.inference.runtime import Graphs
from grader.inference.sessions import HEADS_GRAPH
from grader.networks.heads import Heads
from grader.questions.bank import Question, Reference
from grader.training.heads import shared_ngrams

STORED = Path(__file__).parents[1] / "stored/0.1.0/model"
WORDS = [
    "the",
    "plant",
    "needs",
    "light",
    "and",
    "water",
    "to",
    "grow",
    "so",
    "a",
    "fair",
    "test",
    "keeps",
    "each",
    "of",
    "them",
    "the",
    "same",
]


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 9)))


def random_head(levels, size, tokens, seed):
    normal, (known, idf) = np.random.default_rng(seed).standard_normal, shared_ngrams(tokens)
    linear = QuestionHead.linear(normal((levels, size), "f") / size, normal(levels, "f"))
    wording = {"ngrams": known, "idf": idf, "ngram_weights": normal((levels, len(known)), "f")}
    return replace(linear, **wording, centre=normal(size, "f"), usual_distance=0.1, distance_spread=0.5)


class Course:
    """Questions of many shapes, half of them with a head, and answers dealt unevenly among them."""

    def __init__(self, folder):
        rng, self.bundle = random.Random(0), open_bundle(folder)
        tokenise, size = self.bundle.tokenizer.tokenise, self.bundle.manifest.network.encoder.vector_size
        self.questions, self.heads, self.temperatures = {}, {}, {}
        for number in range(30):
            levels, count = [(2, 0), (2, 1), (3, 3), (7, 9), (11, 21)][number % 5]
            references = tuple(Reference(f"r{i}", rng.randrange(levels), sentence(rng)) for i in range(count))
            question = Question(f"q{number}", sentence(rng), tuple(range(levels)), references=references)
            self.questions[question.id], self.temperatures[question.id] = question, rng.uniform(0.5, 2)
            if number % 2:
                graded = tokenise([sentence(rng) for _ in range(9)])
                self.heads[question.fingerprint] = random_head(levels, size, graded, number)
        self.indices = np.array([int(30 * rng.random() ** 2) for _ in range(400)])
        self.tokens = tokenise([sentence(rng) for _ in self.indices])
        self.graphs = Graphs.of(self.bundle, "cpu", threads=2)
        self.vectors = self.graphs.encode(self.tokens)

    def predictor(self, heads=True):
        return Predictor(self.graphs, self.questions, self.heads if heads else {}, self.temperatures)

    def predict(self, predictor, rows):
        return predictor.predict_rows(self.indices[rows], self.tokens.take(rows), self.vectors[rows])

    def each_row(self, predictor, rows):
        made = self.predict(predictor, np.array(rows))
        outputs = made.logits, made.similarity, made.closeness, made.novelty[:, None]
        for row, shares, *own in zip(rows, made.probabilities, *outputs, strict=True):
            yield row, tuple(part[part != -np.inf].tobytes() for part in (*own, shares[shares > 0]))


@pytest.fixture(scope="module", params=["many questions a call", "format 1"])
def course(request, tiny_model):
    return Course(STORED if request.param == "format 1" else tiny_model)


def test_a_row_gets_the_same_bits_whatever_the_other_rows_and_questions(course):
    count, rng = len(course.indices), random.Random(1)
    together = dict(course.each_row(course.predictor(), range(count)))
    for size in (1, 7, 90):
        order, predictor = rng.sample(range(count), count), course.predictor()
        for start in range(0, min(count, 100 * size), size):
            assert dict(course.each_row(predictor, order[start : start + size])).items() <= together.items()


def test_each_answer_is_related_to_its_own_question(course):
    together = course.predict(course.predictor(heads=False), np.arange(len(course.indices)))
    for index, rows in rows_by_value(course.indices):
        alone = Predictor(course.graphs, {f"q{index}": course.questions[f"q{index}"]}, {})
        expected = alone.predict_rows(0 * rows, course.tokens.take(rows), course.vectors[rows])
        assert (together.logits[rows, : expected.logits.shape[1]] == expected.logits).all()
        assert (together.similarity[rows, : expected.similarity.shape[1]] == expected.similarity).all()


def test_a_head_adds_its_terms_to_the_logits_and_the_temperature_scales_them(course):
    every = np.arange(len(course.indices))
    own, bare = (course.predict(course.predictor(heads), every) for heads in (True, False))
    for index, rows in rows_by_value(course.indices):
        question, vectors = course.questions[f"q{index}"], course.vectors[rows]
        levels = np.s_[rows, : len(question.scores)]
        expected, novelty = bare.logits[levels].astype(float), np.nan
        if head := course.heads.get(question.fingerprint):
            texts, columns, values = tf_idf(course.tokens.take(rows), head.ngrams, head.idf)
            np.add.at(expected, texts, values[:, None] * head.ngram_weights.T[columns])
            expected += vectors @ head.weights.T + head.bias
            novelty = (-vectors @ head.centre / len(head.centre) - 0.1) / 0.5
        np.testing.assert_allclose(own.logits[levels], expected, atol=1e-4)
        np.testing.assert_allclose(own.novelty[rows], novelty, atol=1e-4)
        calibrated = probabilities(expected, course.temperatures[question.id])
        np.testing.assert_allclose(own.probabilities[levels], calibrated, atol=1e-4)


def test_extra_logits_are_added_and_shorter_scales_are_padded(course):
    inputs, predictor = (course.indices, course.tokens, course.vectors), course.predictor()
    plain = predictor.predict_rows(*inputs)
    extra = np.random.default_rng(0).standard_normal(plain.logits.shape, "f")
    np.testing.assert_allclose(predictor.predict_rows(*inputs, extra).logits, plain.logits + extra, atol=1e-4)
    levels = [len(predictor.questions[index].scores) for index in course.indices]
    assert np.isfinite(plain.logits).sum(1).tolist() == levels
    np.testing.assert_allclose(plain.probabilities.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_blocks_hold_every_row_and_one_question_each(seed):
    rng = np.random.default_rng(seed)
    places = np.sort(rng.geometric(rng.uniform(0.01, 1), rng.integers(1, 600)) - 1)
    rows, cells = question_blocks(places)
    assert rows.ravel()[cells].tolist() == list(range(len(places)))
    assert (places[rows] == places[rows[:, :1]]).all()
    assert rows.shape[0] % 4 == rows.shape[1] % 4 == 0


def test_the_shipped_graph_of_the_heads_equals_its_source():
    """After a change to `Heads`, run `python -m grader.export.tracing`."""
    rng, tokens = np.random.default_rng(0), open_bundle(STORED).tokenizer.tokenise([" ".join(WORDS)] * 2)
    heads = [random_head(4, 9, tokens, 0), None, random_head(4, 9, tokens, 1)]
    contrast = rng.normal(size=(3, 5, 5)), rng.normal(size=(3, 5))
    tables, keys = head_tables(heads, [0.5, 1, 2], contrast, 4, 9)
    widths = {"graph_logits": 4, "similarity": 5, "vectors": 9}
    inputs = {name: rng.standard_normal((5, 4, width), "f") for name, width in widths.items()} | {
        "places": rng.integers(3, size=5),
        "ngram_rows": rng.integers(18, size=50),
        "ngram_places": rng.integers(len(keys), size=50),
        **tables._asdict(),
    }
    expected = Heads()(**{name: torch.from_numpy(array) for name, array in inputs.items()})
    for shipped, source in zip(cpu_runner().heads.run(inputs), expected, strict=True):
        np.testing.assert_allclose(shipped, source, atol=1e-5)


def test_every_node_of_the_heads_has_a_documented_cuda_kernel():
    assert without_kernel(onnx.load_from_string(HEADS_GRAPH.read_bytes())) == set()
