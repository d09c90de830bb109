import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pyarrow.parquet
import pytest
import torch
from conftest import EXAMPLES, contrary_grades, invented_grades, make_encoder, run_grader

import grader
from grader.export.lowering import STANDARD, lower_encoder
from grader.export.tracing import trace_encoder
from grader.export.verification import verify
from grader.inference.bundle import ENCODERS, RELATION, open_bundle
from grader.inference.runtime import Graphs
from grader.inference.sessions import ort
from grader.networks.checkpoint import load_checkpoint, save_checkpoint
from grader.networks.encoder import with_silu
from grader.networks.quantisation import _round_rows, restored_weights, stored_weights

TEXTS = grader.read_responses(EXAMPLES / "responses.csv")["response"].to_pylist()


@pytest.fixture(scope="module")
def exact(tiny_model, tmp_path_factory):
    return grader.export_bundle(tiny_model / "checkpoint", tmp_path_factory.mktemp("fp32"), precision="fp32")


def operators(path):
    return Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)


def run_on_cpu(model, tokens, lengths):
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {"tokens": tokens, "lengths": np.array(lengths, np.int32)})


def test_the_graphs_are_unrolled_and_self_attention_is_fused(tiny_model):
    """The last layer has one query, for which no fused kernel is made."""
    cpu, cuda, relation = (operators(tiny_model / name) for name in (*ENCODERS.values(), RELATION))
    assert (cpu["Attention"], cpu["MatMulIntegerToFloat"], cpu["Softmax"]) == (1, 10, 1)
    assert (cuda["MultiHeadAttention"], cuda["MatMulIntegerToFloat"], cuda["Softmax"]) == (1, 0, 1)
    assert not {"Loop", "If", "Scan"} & {*cpu, *cuda, *relation}


def test_cuda_attention_takes_each_texts_length_and_where_its_queries_and_keys_start(tiny_model):
    model = onnx.load(tiny_model / ENCODERS["cuda"])
    ((mask,),) = {tuple(n.input[4:]) for n in model.graph.node if n.op_type == "MultiHeadAttention"}
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(mask))
    found = run_on_cpu(model, np.ones((3, 5), np.int32), [5, 2, 4])[1]
    assert found.tolist() == [5, 2, 4, 0, 5, 10, 15, 0, 5, 10, 15]


def test_the_standard_graph_with_padding_rounds_as_the_int8_graph_does(tiny_model):
    model, bundle = load_checkpoint(tiny_model / "checkpoint").model, open_bundle(tiny_model)
    standard = lower_encoder(trace_encoder(model), stored_weights(model, "int8"), None, STANDARD)
    onnx.checker.check_model(standard, full_check=True)
    assert {node.domain for node in standard.graph.node} == {""}
    tokens = bundle.tokenizer.tokenise(TEXTS)
    (found,) = run_on_cpu(standard, *bundle.tokenizer.add_special_tokens(tokens, np.arange(len(TEXTS))))
    int8 = Graphs.of(bundle, "cpu").encode(tokens)
    assert abs(found - int8).mean() < abs(model.encode(tokens) - int8).mean() / 5


def test_silu_in_place_of_gelu_changes_the_vectors_little(tiny_model):
    model = load_checkpoint(tiny_model / "checkpoint").model
    for layer in model.encoder.layers:  # So that the activation matters.
        layer.up.weight.data.mul_(10)
    before = model.encode_texts(TEXTS)
    model.encoder = with_silu(model.encoder)
    assert 0 < abs(model.encode_texts(TEXTS) - before).max() < 0.02


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_devices_graph_in_fp32_equals_the_checkpoint(device, exact, tiny_model):
    model = load_checkpoint(tiny_model / "checkpoint").model
    graphs = Graphs.of(exact, device)
    tokens = exact.tokenizer.tokenise([*TEXTS, "water " * 400])
    np.testing.assert_allclose(graphs.encode(tokens), model.encode(tokens), atol=2e-4)


@pytest.mark.parametrize(("family", "steps"), [("roberta", 3), ("distilbert", 1)])
def test_other_families_and_steps_train_and_export(family, steps, tmp_path):
    encoder, questions = str(make_encoder(tmp_path, family)), EXAMPLES / "questions.yaml"
    result = grader.train(contrary_grades(150), questions, tmp_path / "model", encoder=encoder, steps=steps)
    assert result.accuracy > 0.8
    assert result.bundle.manifest.network.graph.steps == steps


def test_an_exported_copy_alone_grades_parquet_as_the_trained_model_grades_csv(tiny_model, tmp_path):
    assert run_grader("export", tiny_model / "checkpoint", "-o", tmp_path / "made").returncode == 0
    other = shutil.move(tmp_path / "made", tmp_path / "moved")
    assert not (other / "checkpoint").exists()
    assert open_bundle(other).identity == open_bundle(tiny_model).identity
    pyarrow.parquet.write_table(grader.read_responses(EXAMPLES / "responses.csv"), tmp_path / "in.parquet")
    grader.score_file(tmp_path / "in.parquet", tmp_path / "a.csv", model=other)
    grader.score_file(EXAMPLES / "responses.csv", tmp_path / "b.csv", model=tiny_model)
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


def test_a_bundle_holds_no_answer_no_pickle_and_no_path(tiny_model):
    private = [
        *invented_grades(300)["response"].to_pylist(),
        *invented_grades(240, 1)["response"].to_pylist(),
    ]
    public = (tiny_model / "questions.yaml").read_text() + (EXAMPLES / "questions.yaml").read_text()
    secrets = [t for t in private if len(t) > 40 and t not in public] + [
        str(tiny_model.parent.parent),
        str(Path.cwd()),
    ]
    stored = b"".join(path.read_bytes() for path in tiny_model.iterdir() if path.is_file())
    assert [secret for secret in secrets if secret.encode() in stored] == []
    suffixes = {path.suffix for path in tiny_model.rglob("*.*")}
    assert suffixes == {".json", ".md", ".onnx", ".safetensors", ".yaml", ".arrow", ".npy"}


def test_an_export_that_differs_from_its_checkpoint_fails_and_leaves_nothing(tiny_model, tmp_path):
    checkpoint = load_checkpoint(tiny_model / "checkpoint")
    for layer in checkpoint.model.encoder.layers:  # Ranges far too narrow, in layers that matter.
        layer.up.input_range.mul_(0.001)
        layer.down.weight.data.mul_(300)
    weights = np.random.default_rng(0).normal(0, 30, (3, 65)).astype(np.float32)
    checkpoint.heads.update({key: replace(one, weights=weights) for key, one in checkpoint.heads.items()})
    save_checkpoint(checkpoint, tmp_path / "checkpoint")
    with pytest.raises(grader.GraderError, match="int8 graph does not grade as the checkpoint does"):
        grader.export_bundle(tmp_path / "checkpoint", tmp_path / "bundle")
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


def test_verification_allows_a_close_call_to_change_but_not_a_clear_one_or_a_nan():
    expected = np.array([[0.51, 0.49]] * 2 + [[0.66, 0.34]] * 48)

    def changed(rows, to):
        return np.where(np.isin(np.arange(50), rows)[:, None], to, expected)

    assert verify(expected, changed([0], [0.49, 0.51]), "int8").scores_changed == 1
    for wrong in (changed([9], [0.49, 0.51]), changed([9], np.nan), expected + np.array([0.05, -0.05])):
        with pytest.raises(grader.GraderError):
            verify(expected, wrong, "int8")


def test_weights_restored_from_int8_round_to_the_same_int8(tiny_model):
    model = load_checkpoint(tiny_model / "checkpoint").model
    stored = {key: value.clone() for key, value in stored_weights(model, "int8").items()}
    model.load_state_dict(restored_weights(stored))
    torch.testing.assert_close(stored_weights(model, "int8"), stored, atol=0, rtol=0)


@pytest.mark.parametrize("target", [".", "checkpoint"])
def test_export_does_not_overwrite_a_checkpoint(target, tiny_model):
    with pytest.raises(grader.GraderError, match="holds a checkpoint"):
        grader.export_bundle(tiny_model / "checkpoint", tiny_model / target)


@pytest.mark.parametrize("steps", [0.05, 0.2, 0.4])
def test_tuning_by_less_than_an_int8_step_survives_rounding(steps):
    def restored(matrix):
        rounded, scales = _round_rows(matrix)
        return rounded * scales[:, None]

    random = torch.Generator().manual_seed(0)
    start = restored(torch.randn(384, 384, generator=random))
    assert restored(start).equal(start)
    tuning = steps * start.abs().amax(1, keepdim=True) / 127 * torch.randn(384, 384, generator=random)
    kept = ((restored(start + tuning) - start) * tuning).sum() / tuning.square().sum()
    assert kept == pytest.approx(1, abs=0.05)
