import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pytest
import torch
from conftest import EXAMPLES, invented_grades, make_encoder, run_grader
from tokenizers import Tokenizer

import grader
from grader.export import standalone
from grader.export.token_lookups import KnownNgrams
from grader.inference.bundle import open_bundle
from grader.inference.heads import HASH_BITS, find_ngrams, ngrams
from grader.inference.model_folder import replacing
from grader.inference.sessions import Runner
from grader.inference.tokens import TextTokenizer, Tokens
from grader.networks.checkpoint import load_checkpoint, save_checkpoint
from grader.networks.pretrained import load_pretrained
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import Question, Reference
from grader.training.pruning import prune

EXAMPLE = Path(__file__).parents[2] / "examples/standalone.py"
TRAINED = grader.read_questions(EXAMPLES / "questions.yaml")
SHORT_OF_REFERENCES = (Reference("low", 0, "It needs soil."), Reference("high", 2, "It has no light."))
QUESTIONS = TRAINED | {"fine": Question("fine", "Why?", (0, 0.5, 1, 1.5, 2), references=SHORT_OF_REFERENCES)}
ANSWERS = pa.concat_tables(
    table.select(["question_id", "response"])
    for table in (
        invented_grades(200, seed=5),
        grader.read_responses(EXAMPLES / "responses.csv"),
        pa.table({"question_id": ["fine"] * 20, "response": invented_grades(20, seed=6)["response"]}),
    )
)


@pytest.fixture(scope="module")
def checkpoint(tiny_model, tmp_path_factory):
    """With two untrained questions, and a memory of other grades than it learnt from."""
    loaded, heads = load_checkpoint(tiny_model / "checkpoint"), {}
    graded = loaded.grades.training
    for key, rows in graded.by_question().items():
        name = TRAINED[key].fingerprint
        heads[name] = loaded.heads[name].remembering(graded.texts[rows], (graded.labels[rows] + 1) % 3)
    questions = QUESTIONS | {"bare": Question("bare", "How?", (0, 1))}
    folder = tmp_path_factory.mktemp("checkpoint")
    save_checkpoint(replace(loaded, heads=heads, questions=questions), folder)
    return folder


@pytest.fixture(scope="module")
def folder(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standalone")
    said = run_grader("export", checkpoint, "-o", folder, "--standalone").stderr
    assert re.search(r"(?s)against the checkpoint.*Left out.*bare.*with 4 questions inside", said), said
    return folder


@pytest.fixture(scope="module")
def package(checkpoint, tmp_path_factory):
    return grader.Scorer(
        grader.export_bundle(checkpoint, tmp_path_factory.mktemp("bundle")).path, device="cpu"
    )


def metadata(folder):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(folder / "model.onnx").metadata_props}


def inputs_of(folder, answers):
    texts = [text or "" for text in answers["response"].to_pylist()]
    encoded = Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)
    return {
        "input_ids": np.array([text.ids for text in encoded]),
        "attention_mask": np.array([text.attention_mask for text in encoded]),
        "question": np.array(
            list(map(metadata(folder)["question_ids"].index, answers["question_id"].to_pylist()))
        ),
    }


def run(folder, answers):
    return Runner().load((folder / "model.onnx").read_bytes()).run(inputs_of(folder, answers))


def assert_grades_as_the_package(folder, package, answers, share=1.0):
    expected = grader.score_table(answers, package)
    score, confidence, reference, similarity, probabilities = run(folder, answers)
    ids = np.array([*metadata(folder)["reference_ids"], None])[reference]
    assert np.mean(score == expected["score"].to_numpy()) >= share
    assert np.mean(ids == np.array(expected["reference_id"].to_pylist())) >= share
    for own, name in ((confidence, "confidence"), (similarity, "similarity")):
        assert np.isclose(own, expected[name].to_numpy(), atol=0.01, equal_nan=True).mean() >= share
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    return score, probabilities


def test_it_has_the_contracts_files_inputs_and_outputs_and_only_standard_operators(folder):
    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "model.onnx", "tokenizer.json"]
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert not {"Loop", "If", "Scan"} & {node.op_type for node in model.graph.node}
    described = [
        (one.name, one.type.tensor_type.elem_type, len(one.type.tensor_type.shape.dim))
        for one in model.graph.input
    ]
    assert described == [
        (name, onnx.TensorProto.INT64, rank)
        for name, rank in (("input_ids", 2), ("attention_mask", 2), ("question", 1))
    ]
    assert [one.name for one in model.graph.output] == [
        "score",
        "confidence",
        "reference",
        "similarity",
        "probabilities",
    ]
    assert metadata(folder)["question_ids"] == list(QUESTIONS)


def test_it_holds_no_answer_and_no_path(folder):
    content = b"".join(path.read_bytes() for path in folder.iterdir())
    private = [*invented_grades(300)["response"].to_pylist(), str(Path(grader.__file__).parent)]
    assert not [text for text in private if text.encode() in content]


def test_it_grades_as_the_package_does(folder, package):
    _, probabilities = assert_grades_as_the_package(folder, package, ANSWERS, share=0.99)
    levels = [len(QUESTIONS[key].scores) for key in ANSWERS["question_id"].to_pylist()]
    assert len(set(levels)) > 1
    assert not probabilities[np.arange(probabilities.shape[1]) >= np.array(levels)[:, None]].any()


def test_an_encoder_with_fewer_attention_heads_exports_in_both_forms(checkpoint, tmp_path):
    loaded = load_checkpoint(checkpoint)
    config, tokens = (
        loaded.model.encoder.config,
        loaded.model.tokenizer.tokenise(ANSWERS["response"][:200].to_pylist()),
    )
    prune(loaded.model, tokens, range(config.num_layers), config.intermediate_size, config.num_heads // 2)
    calibrate_activations(loaded.model, tokens)
    save_checkpoint(loaded, tmp_path / "cut")
    bundle = grader.export_bundle(tmp_path / "cut", tmp_path / "bundle")
    run_grader("export", tmp_path / "cut", "-o", tmp_path / "alone", "--standalone")
    assert bundle.manifest.network.encoder.attention_size == config.hidden_size // 2
    assert_grades_as_the_package(tmp_path / "alone", grader.Scorer(bundle.path), ANSWERS, share=0.98)


def test_blanks_references_typography_and_control_tokens_get_the_packages_grades(folder, package):
    rows = [(key, reference.text) for key, question in QUESTIONS.items() for reference in question.references]
    odd = [
        "",
        "  ",
        "It can\u2019t \u201cgrow\u201d \u2013 no light\u2026",
        "[SEP] no light [CLS]",
        "water " * 400,
    ]
    rows += [(key, text) for key in QUESTIONS for text in odd]
    answers = pa.table(dict(zip(["question_id", "response"], zip(*rows, strict=True), strict=True)))
    assert_grades_as_the_package(folder, package, answers)


def test_padding_and_neighbours_do_not_change_a_grade(folder):
    together, alone = run(folder, ANSWERS), run(folder, ANSWERS.slice(3, 1))
    for all_rows, one in zip(together, alone, strict=True):
        np.testing.assert_allclose(one[0], all_rows[3], atol=0.01)


def test_a_persons_grade_in_training_overrules_the_network(folder, package):
    graded = invented_grades(300)
    score, probabilities = assert_grades_as_the_package(
        folder, package, graded.select(["question_id", "response"])
    )
    assert np.mean(score == probabilities.argmax(1)) < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_the_graph_finds_the_n_grams_that_the_package_finds(seed):
    random, vocabulary = np.random.default_rng(seed), 30_000
    ids = random.choice(random.integers(vocabulary, size=25), (40, 30))
    in_text, heads = np.arange(30) < random.integers(31, size=(40, 1)), random.integers(4, size=40)
    rows, hashes = ngrams(Tokens.joined(ids[in_text], in_text.sum(1)))
    asked = heads[rows] << HASH_BITS | hashes
    keys = np.append(-1, np.unique(asked[(random.random(len(asked)) < 0.5) & (heads[rows] % 2 == 1)]))
    places = KnownNgrams(keys, 4, vocabulary)(*map(torch.from_numpy, (ids, in_text, heads))).numpy()
    found = zip(np.nonzero(places)[0], places[places > 0], strict=True)
    assert sorted(found) == list(zip(*find_ngrams(rows, asked, keys), strict=True))


@pytest.mark.parametrize("family", ["roberta", "xlnet"])
def test_other_families_tokenizers_give_the_packages_ids(family, tmp_path):
    own = TextTokenizer(load_pretrained(str(make_encoder(tmp_path, family)))[1].json, 16)
    texts = ["No light.", "<s> </s> <sep> water", "light and water " * 20]
    ids, lengths = own.add_special_tokens(own.tokenise(texts), np.arange(3))
    encoded = Tokenizer.from_str(standalone._tokenizer(own).to_str()).encode_batch(texts)
    assert [text.ids for text in encoded] == ids.tolist()
    assert [sum(text.attention_mask) for text in encoded] == lengths.tolist()


def test_the_example_grades_without_the_package(folder):
    script = f"import runpy, sys; sys.modules['grader'] = None; runpy.run_path({str(EXAMPLE)!r})"
    responses = (EXAMPLES / "responses.csv").read_text(encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-c", script, folder],
        input=responses,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    score, _, reference, *_ = run(folder, grader.read_responses(EXAMPLES / "responses.csv"))
    assert [float(row["score"]) for row in rows] == score.tolist()
    assert [row["reference_id"] for row in rows] == [
        [*metadata(folder)["reference_ids"], ""][at] for at in reference
    ]


IN_OPENVINO = """
import sys
import numpy as np

def refuse_connections(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("a connection was attempted")

sys.addaudithook(refuse_connections)
sys.modules["openvino_telemetry"] = None  # OpenVINO then takes a stub, which reports nothing.
import openvino

model, inputs, outputs = sys.argv[1:]
settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
compiled = openvino.Core().compile_model(model, "CPU", settings)
np.savez(outputs, *compiled(dict(np.load(inputs))).to_tuple())
"""


def test_openvino_gives_the_same_grades(folder, tmp_path):
    references = [(key, r.text) for key, question in QUESTIONS.items() for r in question.references]
    settled = pa.Table.from_pylist(
        [{"question_id": key, "response": text} for key, text in (*references, ("1a", ""))]
    )
    answers = pa.concat_tables([ANSWERS, settled, invented_grades(20).select(["question_id", "response"])])
    np.savez(tmp_path / "in.npz", **inputs_of(folder, answers))
    (home := tmp_path / "home").mkdir()
    command = [
        sys.executable,
        "-c",
        IN_OPENVINO,
        folder / "model.onnx",
        tmp_path / "in.npz",
        tmp_path / "out.npz",
    ]
    subprocess.run(command, env=os.environ | {"HOME": str(home), "CI": "true"}, check=True)
    for theirs, ours in zip(np.load(tmp_path / "out.npz").values(), run(folder, answers), strict=True):
        assert np.isclose(theirs, ours, atol=0.01, equal_nan=True).mean() >= 0.99
    assert not list(home.iterdir())


def test_only_an_unedited_export_is_replaced(folder, checkpoint, tiny_model, tmp_path):
    earlier, edited, theirs = (
        shutil.copytree(folder, tmp_path / name) for name in ("earlier", "edited", "theirs")
    )
    (edited / "README.md").write_text("My notes")
    (theirs / "model.onnx").write_bytes(open_bundle(tiny_model).files["relation.onnx"])
    for output, cause in ((edited, r"\(README.md\)"), (theirs, "model.onnx"), (tiny_model, "holds a bundle")):
        with pytest.raises(grader.GraderError, match=cause):
            grader.export_standalone(checkpoint, output)
    with replacing(earlier, ours=standalone._earlier_export(earlier)):
        pass
    assert not list(earlier.iterdir())


def test_an_export_that_misreads_the_answers_fails_its_check(folder, checkpoint, package):
    graph, tokenizer = onnx.load(folder / "model.onnx"), Tokenizer.from_file(str(folder / "tokenizer.json"))
    temperatures = np.array([package.policies[key].temperature for key in QUESTIONS])
    arguments = graph, tokenizer, load_checkpoint(checkpoint), QUESTIONS, temperatures, "int8"
    assert standalone._verify(*arguments).answers > 100
    tokenizer.enable_truncation(3)
    with pytest.raises(grader.GraderError, match="does not grade as the checkpoint does"):
        standalone._verify(*arguments)
