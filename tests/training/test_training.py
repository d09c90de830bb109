import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from conftest import EXAMPLES, contrary_grades, invented_grades
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

import grader
from grader.inference.bundle import open_bundle
from grader.inference.manifest import CheckpointManifest, read_sealed, seal, write_sealed
from grader.inference.prediction import Predictor
from grader.models.corpus import part_of
from grader.networks.checkpoint import load_checkpoint
from grader.responses.labelled import Grades, LabelledAnswers
from grader.responses.sources import read_labelled
from grader.training import methods
from grader.training.fit_result import fair_share
from grader.training.folds import folds, held_out_part
from grader.training.options import Options
from grader.training.pruning import prune
from grader.training.run import Run
from grader.training.starting_point import starting_point

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")
BARE = {key: replace(question, references=()) for key, question in QUESTIONS.items()}


@pytest.fixture
def course(tuned_course):
    return tuned_course


def distinct(graded):
    return read_labelled([graded], QUESTIONS)[0].first_copies().sum()


def score(table, *arguments):
    return grader.score_table(table.drop_columns("human_score"), grader.Scorer(*arguments))


def accuracy(model=None, questions=QUESTIONS):
    fresh = contrary_grades(90, seed=5)
    return np.mean(score(fresh, model, questions)["score"].to_numpy() == fresh["human_score"].to_numpy())


def test_the_starter_gets_the_contrary_grades_wrong():
    assert accuracy() < 0.1


def test_few_grades_serve_both_learning_and_calibration(course):
    bundle = open_bundle(course / "model")
    assert bundle.manifest.origin.answers == 90
    assert sum(len(e.right) + len(e.wrong) for e in bundle.known.evidence.values()) == distinct(
        course / "graded.csv"
    )
    assert bundle.new.evidence == {}


def test_heads_alone_leave_the_starters_network_and_its_evidence_as_they_are(tmp_path):
    result, starter = grader.train(contrary_grades(72), QUESTIONS, tmp_path), open_bundle()
    weights = [bundle.manifest.files["weights.safetensors"] for bundle in (result.bundle, starter)]
    assert weights[0] == weights[1]
    assert result.bundle.new == starter.new
    assert (result.comparison.earlier, result.comparison.answers) == (
        "the starter",
        distinct(contrary_grades(72)),
    )
    assert (result.method, result.comparison.verdict) == ("heads", "better")
    assert accuracy(tmp_path) > 0.6


def test_a_cross_fitted_checkpoint_of_format_1_gives_back_its_out_of_fold_logits(course, tmp_path):
    checkpoint = load_checkpoint(course / "model/checkpoint")
    manifest, files = read_sealed(course / "model/checkpoint", CheckpointManifest)
    final = Predictor(checkpoint.model, checkpoint.questions, checkpoint.heads).logits(checkpoint.held_out)
    differences = np.nan_to_num(checkpoint.out_of_fold_logits, neginf=0) - np.nan_to_num(final, neginf=0)
    columns = json.loads(bytes(files["held-out.json"]))
    columns = {name: columns[name] for name in ("question_ids", "texts", "levels")}
    files = files | {"held-out.json": json.dumps(columns | {"corrections": differences.tolist()}).encode()}
    del files["grades.json"]
    write_sealed(tmp_path, seal(structs.replace(manifest, identity=""), files, version=1), files)
    assert np.abs(differences).max() > 1
    np.testing.assert_allclose(load_checkpoint(tmp_path).out_of_fold_logits, checkpoint.out_of_fold_logits)


@pytest.mark.parametrize("kind", ["one text", "one answer to each question"])
def test_the_least_that_training_takes_gives_a_model_without_auto(kind, tmp_path):
    ids = ["0"] * 10 if kind == "one text" else list("0123456789")
    questions = {key: replace(QUESTIONS["1a"], id=key, question=f"Why, in case {key}?") for key in ids}
    graded = pa.table({"question_id": ids, "response": ["It was dark."] * 10, "human_score": [0, 2] * 5})
    bundle = grader.train(graded, questions, tmp_path).bundle
    assert len(bundle.heads) == len(questions)
    assert {policy.threshold for policy in bundle.policies(questions, 0.8).values()} == {None}


def test_picked_references_serve_with_the_teachers_own_question_file(course):
    fresh = contrary_grades(90, seed=5)
    scored = score(fresh, course / "model", course / "questions.yaml")
    assert scored == score(fresh, course / "model")
    assert np.mean(scored["score"].to_numpy() == fresh["human_score"].to_numpy()) > 0.9
    assert "auto" in scored["status"].to_pylist()
    for question in open_bundle(course / "model").questions.values():
        assert {reference.score for reference in question.references} == set(question.scores)
        assert len({reference.text for reference in question.references}) == len(question.references)


def test_the_model_never_overrules_a_grade_that_it_was_trained_on(course):
    graded = grader.read_responses(course / "graded.csv")
    assert score(graded, course / "model")["score"] == graded["human_score"]


def test_grades_that_mean_nothing_earn_no_auto(course, tmp_path):
    rows = invented_grades(120, seed=7).to_pylist()
    random = np.random.default_rng(0)
    noise = [row | {"human_score": random.choice(QUESTIONS[row["question_id"]].scores)} for row in rows]
    shutil.copytree(course / "model", tmp_path / "model")
    result = grader.train(pa.Table.from_pylist(noise), BARE, tmp_path / "model", method="heads")
    assert result.accuracy < 0.55
    assert result.comparison.earlier == "the model that it replaces"
    graded, fresh = {row["response"] for row in rows}, score(invented_grades(90, seed=5), tmp_path / "model")
    assert {row["status"] for row in fresh.to_pylist() if row["response"] not in graded} == {"review"}


def test_fine_tuning_is_seeded(tiny_model):
    graded, _ = read_labelled([invented_grades(60)], QUESTIONS)

    def weights(seed):
        import torch

        model = load_checkpoint(tiny_model / "checkpoint").model
        torch.manual_seed(seed)
        grades = Grades(graded[:45], graded[45:])
        methods.fine_tune(model, BARE, grades, Options(preset="accurate", epochs=1, seed=seed), Run())
        return model.encoder.layers[0].up.weight.tolist()

    assert weights(1) == weights(1) != weights(2)


def test_the_default_preset_cuts_the_starter_down_and_learns(tmp_path):
    result = grader.train(contrary_grades(150), QUESTIONS, tmp_path, epochs=3)
    encoder = result.bundle.manifest.network.encoder
    assert (encoder.num_layers, encoder.intermediate_size) in [(2, 384), (3, 768)]
    assert (result.history[0].stage, encoder.activation) == ("Distilling into 2 layers", "silu")
    assert result.accuracy > result.comparison.earlier_accuracy + 0.6
    assert accuracy(tmp_path) > 0.8


@pytest.mark.parametrize(("units", "heads"), [(768, 12), (1536, 9)])
def test_the_kept_units_and_heads_make_up_for_those_that_are_cut(units, heads):
    model = starting_point().model
    tokens = model.tokenizer.tokenise(invented_grades(60)["response"].to_pylist())
    whole = model.encode(tokens)[:, :384]
    prune(model, tokens, range(6), units, heads)
    layer = model.encoder.layers[0]
    assert (layer.up.out_features, layer.query.out_features) == (units, 32 * heads)
    assert (whole * model.encode(tokens)[:, :384]).mean() > 0.97


def test_the_held_out_part_has_a_tenth_of_each_question_and_mostly_stays_as_grades_are_added():
    graded = LabelledAnswers.of(list("ab") * 500, [f"text {row}" for row in range(1000)], [0] * 1000)
    before, after = held_out_part(graded[:600]), held_out_part(graded)
    assert (after[::2].sum(), after[1::2].sum()) == (50, 50)
    assert after[:600][before].mean() > 0.8


def test_a_later_file_corrects_an_earlier_one():
    first = invented_grades(12)
    corrected = first.slice(0, 1).set_column(
        3, "human_score", [[2.0 - first["human_score"][0].as_py() // 2 * 2]]
    )
    first = first.append_column("sampled", [["varied"] * 12])
    graded, left_out = read_labelled([first, corrected, invented_grades(3, seed=1)], QUESTIONS)
    assert graded.sampled.tolist() == ["varied"] * 12 + [""] * 3
    assert graded.labels[0] == corrected["human_score"][0].as_py()
    assert left_out == {"graded again in a later file": 1}


@pytest.mark.parametrize(
    ("graded", "options", "message"),
    [
        (invented_grades(30).drop_columns("human_score"), {}, "30 without a human_score"),
        (invented_grades(6), {}, "6 graded answers.*at least 10"),
        (
            invented_grades(30),
            {"validation": invented_grades(30)},
            "0 graded answers that are not also trained on",
        ),
        (invented_grades(30), {"encoder": str(EXAMPLES)}, "Cannot load the encoder"),
        (invented_grades(30), {"device": "gpu"}, "auto, cpu, cuda"),
        (invented_grades(30), {"preset": "best"}, "default, accurate"),
        (invented_grades(30), {"epochs": 2, "method": "heads"}, "Leave out --method"),
    ],
)
def test_training_that_cannot_work_is_refused_and_leaves_nothing(graded, options, message, tmp_path):
    with pytest.raises(grader.GraderError, match=message):
        grader.train(graded, QUESTIONS, tmp_path / "model", **options)
    assert list(tmp_path.iterdir()) == []


def fold_of_each(graded):
    fold = np.full(len(graded), -1)
    for index, (train, test) in enumerate(folds(graded, 5, np.random.default_rng(0))):
        assert sorted([*train, *test]) == list(range(len(graded))) and (fold[test] == -1).all()
        fold[test] = index
    assert fold.min() == 0
    return fold


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 150), st.integers(0, 60)), min_size=1, max_size=80
    )
)
def test_folds_never_part_equal_texts(rows):
    questions, texts, students = zip(
        *((q, f"Text {t}" if s % 2 else f"text  {t}", str(s)) for q, t, s in rows), strict=True
    )
    fold = fold_of_each(LabelledAnswers.of(questions, texts, [0] * len(rows), students))
    assert len({(q, t, f) for (q, t, _), f in zip(rows, fold, strict=True)}) == len({row[:2] for row in rows})


def test_folds_keep_a_students_answers_together_and_are_even():
    students = [f"s{row // 3}" for row in range(300)]
    graded = LabelledAnswers.of(list("abc") * 100, [f"text {row}" for row in range(300)], [0] * 300, students)
    fold = fold_of_each(graded)
    assert len(set(zip(students, fold, strict=True))) == 100
    assert np.bincount(fold).tolist() == [60] * 5


@pytest.mark.parametrize(("varied_right", "kept_right"), [(76, 12), (40, 40)])
def test_picked_answers_never_make_the_model_look_better_than_random_ones_do(varied_right, kept_right):
    graded = LabelledAnswers.of(
        ["q"] * 100, ["text"] * 100, [0] * 100, sampled=["random"] * 20 + ["varied"] * 80
    )
    right = np.concatenate([np.arange(20) < 15, np.arange(80) < varied_right])
    fair = fair_share(graded, right, np.random.default_rng(0))
    assert fair[:20].all() and fair[~right].all()
    assert (fair & right)[20:].sum() == kept_right


def test_the_starters_held_out_part_is_fixed():
    parts = [part_of(f"Q{question}", f"Answer {answer}") for question in range(20) for answer in range(20)]
    assert [parts.count(part) for part in ("training", "held_out_rows", "held_out_questions")] == [
        335,
        45,
        20,
    ]
