from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import EXAMPLES, contrary_grades, invented_grades

import grader
from grader.inference.bundle import open_bundle
from grader.responses.labelled import Grades, LabelledAnswers
from grader.responses.sources import read_labelled
from grader.training import methods
from grader.training.blending import Term
from grader.training.distillation import distil
from grader.training.presets import PRESETS
from grader.training.pruning import prune
from grader.training.run import Run
from grader.training.starting_point import starting_point
from grader.training.teacher import Teacher

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")


@pytest.fixture(scope="module")
def teacher():
    graded, _ = read_labelled([invented_grades(60)], QUESTIONS)
    return Teacher.of(starting_point().model, QUESTIONS, Grades(graded[:45], graded[45:]), 0, Run())


def guesses(labels, skill, random):
    return skill * np.eye(3)[labels] + random.normal(size=(len(labels), 3))


def judge(teacher, random, copies=1):
    """A teacher with 300 validation texts, which it gets right about three times in four."""
    labels = np.tile(random.integers(3, size=300), copies)
    answers = LabelledAnswers.of(["q"] * len(labels), [f"text {n}" for n in range(300)] * copies, labels)
    logits = np.tile(guesses(labels[:300], 1.5, random), (copies, 1))
    return replace(teacher, validation=answers, validation_logits=logits)


@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize(("skill", "least", "most"), [(1.5, 0.04, 0.3), (1, 0.9, 1), (2, 0, 0.02)])
def test_noise_seldom_rejects_a_size_and_a_real_loss_does(skill, least, most, copies, teacher):
    random, rejected = np.random.default_rng(0), []
    for _ in range(50):
        rival = judge(teacher, random, copies)
        own = np.tile(guesses(rival.validation.labels[:300], skill, random), (copies, 1))
        rejected.append(rival.clearly_beats(own))
    assert least <= np.mean(rejected) <= most


def test_distilling_brings_a_cut_encoder_back_towards_the_whole_one(teacher):
    model = starting_point().model
    prune(model, teacher.tokens, *PRESETS["default"].sizes[0])

    def distance():
        return teacher.embedding_loss(np.arange(45), torch.as_tensor(model.encode(teacher.tokens)))

    before = distance()
    distil(model, teacher, 0, Run(), "Distilling")
    assert distance() < 0.6 * before


@pytest.mark.parametrize(
    ("skills", "trained", "kept"), [((2, 3), [2], 2), ((0.5, 2), [2, 3], 3), ((0.7, 0), [2, 3], 6)]
)
def test_a_larger_size_is_tried_only_if_the_small_one_falls_short_and_the_teacher_stays_if_both_do(
    skills, trained, kept, teacher
):
    random, model, sizes = np.random.default_rng(0), starting_point().model, []
    rival = replace(judge(teacher, random), tokens=teacher.tokens.take(np.arange(4)))

    def tune(stage):
        logits = guesses(rival.validation.labels, skills[len(sizes)], random)
        sizes.append(len(model.encoder.layers))
        return methods.Tuned(Term({}, logits), rival.vectors)

    tuned = methods.tune_smallest(model, PRESETS["default"].sizes, rival, tune, 0, Run())
    assert (sizes, model.config.encoder.num_layers) == (trained, kept)
    assert (tuned.blend.heads == {}) == (kept < 6)


def test_a_course_that_supports_no_cut_gets_a_whole_model_that_grades(monkeypatch, tmp_path):
    monkeypatch.setattr(Teacher, "clearly_beats", lambda self, logits: True)
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], sizes=PRESETS["default"].sizes[:1]))
    result = grader.train(contrary_grades(120), QUESTIONS, tmp_path / "course", epochs=1)
    assert result.bundle.manifest.network.encoder == open_bundle().manifest.network.encoder
    assert (
        grader.evaluate(contrary_grades(60, seed=9), grader.Scorer(tmp_path / "course")).overall.accuracy
        > 0.8
    )
