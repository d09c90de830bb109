import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import EXAMPLES, run_grader

import grader
from grader.inference.bundle import open_bundle, starter_path
from grader.inference.model_folder import replacing
from grader.inference.prediction import Predictor
from grader.inference.runtime import Graphs
from grader.responses.labelled import LabelledAnswers


@pytest.fixture
def copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def test_any_file_that_is_cut_short_or_missing_is_named(copy):
    for name in ["manifest.json", *open_bundle(copy).manifest.files]:
        whole = (copy / name).read_bytes()
        (copy / name).write_bytes(whole[:-3])
        with pytest.raises(grader.GraderError, match=f"damaged: {name}"):
            grader.Scorer(copy)
        (copy / name).unlink()
        with pytest.raises(grader.GraderError, match=name):
            grader.Scorer(copy)
        (copy / name).write_bytes(whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "version 99.*Upgrade"), ({"calibration": {}}, "manifest.json was changed")],
)
def test_a_newer_or_edited_manifest_is_refused(change, message, copy):
    (copy / "manifest.json").write_text(json.dumps(json.loads((copy / "manifest.json").read_text()) | change))
    with pytest.raises(grader.GraderError, match=message):
        grader.Scorer(copy)


def test_a_damaged_bundle_gives_one_message_and_no_output(copy, tmp_path):
    (copy / "weights.safetensors").write_bytes(b"")
    done = run_grader("score", EXAMPLES / "responses.csv", "--model", copy, "-o", tmp_path / "out.csv")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert not (tmp_path / "out.csv").exists()


def test_a_checkpoint_and_a_bundle_are_told_apart(tiny_model, tmp_path):
    with pytest.raises(grader.GraderError, match="grader export"):
        grader.Scorer(tiny_model / "checkpoint")
    with pytest.raises(grader.GraderError, match="'checkpoint' folder"):
        grader.export_bundle(tiny_model, tmp_path / "out")


def test_the_model_is_the_argument_then_the_variable_then_the_starter(copy, tiny_model, monkeypatch):
    assert open_bundle().path == starter_path()
    monkeypatch.setenv("GRADER_MODEL", str(copy))
    assert (open_bundle().path, open_bundle(tiny_model).path) == (copy, tiny_model)


def test_the_starter_is_small_and_has_no_questions():
    assert sum(path.stat().st_size for path in starter_path().iterdir()) <= 30_000_000
    assert open_bundle().questions == open_bundle().heads == {}


@pytest.mark.parametrize("name", ["notes.txt", "questions.yaml", "checkpoint/grades.csv"])
def test_a_folder_with_someones_work_in_it_is_not_replaced(name, copy):
    (copy / name).write_text("mine")
    with pytest.raises(grader.GraderError, match=name), replacing(copy):
        pass
    assert (copy / name).read_text() == "mine"


def test_a_model_is_replaced_only_by_a_complete_one(copy):
    with pytest.raises(KeyboardInterrupt), replacing(copy) as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert open_bundle(copy).questions
    with replacing(copy) as draft:
        (draft / "whole").touch()
    assert [path.name for path in copy.parent.rglob("*")] == ["model", "whole"]


def test_a_model_of_format_1_knows_a_question_by_its_text_and_scale_and_not_by_its_id():
    bundle = open_bundle(EXAMPLES.parent / "stored/0.1.0/model")
    first, second, third = bundle.questions.values()
    questions = {
        second.id: replace(first, id=second.id),
        first.id: replace(second, id=first.id, scores=(*second.scores, 9)),
        "edited": replace(third, id="edited", references=third.references[1:]),
    }
    heads, policies = bundle.heads_for(questions), bundle.policies(questions, 0.8)
    assert heads.keys() == {questions[second.id].fingerprint, questions["edited"].fingerprint}
    assert heads[questions[second.id].fingerprint] is bundle.heads[first.fingerprint]
    assert policies[second.id] == bundle.policies(bundle.questions, 0.8)[first.id]
    assert [policy.threshold is None for policy in policies.values()] == [False, True, True]
    assert [policy.temperature == bundle.known.temperature for policy in policies.values()] == [
        True,
        False,
        True,
    ]


def test_of_two_questions_with_one_text_only_the_one_with_the_trained_id_is_known():
    bundle = open_bundle(EXAMPLES.parent / "stored/0.1.0/model")
    first = bundle.questions["1a"]
    assert bundle.heads_for({"copy": replace(first, id="copy"), "1a": first}).keys() == {first.fingerprint}


def test_a_bundle_that_is_overwritten_after_it_was_opened_grades_as_it_did(copy):
    def grades(bundle):
        predictor = Predictor(Graphs.of(bundle, "cpu"), bundle.questions, bundle.heads)
        answers = LabelledAnswers.of(["1a"], ["It has no light."], [0])
        return predictor.logits(answers).tolist(), bundle.word_order.tables.sum(), bundle.token_kinds.sum()

    expected, opened = grades(open_bundle(copy)), open_bundle(copy)
    shutil.copytree(starter_path(), copy, dirs_exist_ok=True)
    assert grades(opened) == expected


def test_a_bundle_that_is_replaced_while_it_is_being_opened_is_read_again(copy, monkeypatch):
    read = np.fromfile

    def replace_first(path, dtype):
        if path.name == "relation.onnx":
            monkeypatch.undo()
            shutil.copytree(starter_path(), copy, dirs_exist_ok=True)
        return read(path, dtype)

    monkeypatch.setattr(np, "fromfile", replace_first)
    assert open_bundle(copy).files == open_bundle().files
