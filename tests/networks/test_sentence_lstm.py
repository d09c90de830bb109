from dataclasses import replace

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.csv
import pytest
from conftest import EXAMPLES, invented_grades, make_encoder, run_grader
from hypothesis import given, settings
from hypothesis import strategies as st
from test_cuda_kernels import load, without_kernel

import grader
from grader.inference.bundle import ENCODERS, RELATION, open_bundle
from grader.inference.runtime import Graphs
from grader.inference.sentences import MOST_SENTENCES, SentenceLstm, SentenceTokenizer, split_sentences
from grader.networks.checkpoint import load_checkpoint

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")
READER = SentenceLstm.pooler_file
TEXTS = [*invented_grades(60, seed=4)["response"].to_pylist(), "One. Two.\nThree? " * 30]
TOKENIZER = SentenceTokenizer(open_bundle().tokenizer.json, 512)


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    """Over XLNet, and cross-validated."""
    folder = tmp_path_factory.mktemp("lstm")
    pyarrow.csv.write_csv(invented_grades(300), folder / "graded.csv")
    inputs = folder / "graded.csv", "--questions", EXAMPLES / "questions.yaml", "-o", folder / "model"
    options = "--architecture", "sentence-lstm", "--encoder", make_encoder(folder, "xlnet"), "--folds", 2
    done = run_grader("train", *inputs, *options)
    assert done.returncode == 0, done.stderr
    return folder / "model"


def sentences_of(text):
    sentences, _ = split_sentences(TOKENIZER.tokenise([text]), TOKENIZER.sep_id)
    return [
        TOKENIZER.backend.decode(ids.tolist()) for ids in np.split(sentences.ids, sentences.offsets[1:-1])
    ]


def test_sentences_end_at_stops_and_line_breaks_but_not_within_numbers_or_after_list_marks():
    assert sentences_of(" 1. Heat to 3.5 K!  Why? Light\r\n\nwater. ") == [
        "1. heat to 3. 5 k!",
        "why?",
        "light",
        "water.",
    ]
    assert len(sentences_of("Again. " * 500)) == MOST_SENTENCES


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["a", " ", ".", "\n", "?", "7", "[SEP]"])).map("".join), min_size=1))
def test_splitting_loses_no_token(texts):
    sentences, counts = split_sentences(TOKENIZER.tokenise(texts), TOKENIZER.sep_id)
    assert sentences.ids.tolist() == open_bundle().tokenizer.tokenise(texts).ids.tolist()
    assert (counts.sum(), counts.min() > 0) == (len(sentences), True)


def test_the_same_commands_run_it_with_evidence_from_every_fold(lstm):
    found = grader.evaluate(invented_grades(150, seed=5), grader.Scorer(lstm, agreement=0.8))
    assert found.unseen.accuracy > 0.75
    assert found.overall.auto_agreement > 0.8
    distinct = len(set(invented_grades(300)["response"].to_pylist()))
    assert sum(len(e.right) + len(e.wrong) for e in open_bundle(lstm).known.evidence.values()) == distinct
    assert [node.op_type for node in onnx.load(lstm / READER).graph.node].count("LSTM") == 5


def test_it_gives_no_score_on_a_question_that_it_was_not_trained_on(lstm):
    scorer = grader.Scorer(lstm, {"new": replace(QUESTIONS["1a"], id="new", question="Why else?")})
    (row,) = grader.score_table(
        pa.table({"question_id": ["new"], "response": ["Light."]}), scorer
    ).to_pylist()
    assert (row["score"], row["status"], row["reason"]) == (None, "review", "not_trained")


def test_it_has_no_standalone_export(lstm, tmp_path):
    with pytest.raises(grader.GraderError, match=r"split into sentences.*without --standalone"):
        grader.export_standalone(lstm / "checkpoint", tmp_path / "out")


def test_an_answers_vector_does_not_depend_on_its_neighbours(lstm):
    predictor = grader.Scorer(lstm, device="cpu").predictor
    alone = np.concatenate([predictor.encode_texts([text]) for text in TEXTS])
    assert predictor.encode_texts(TEXTS).tobytes() == alone.tobytes()


def test_each_devices_graphs_in_fp32_equal_the_checkpoint(lstm, tmp_path):
    bundle = grader.export_bundle(lstm / "checkpoint", tmp_path, precision="fp32")
    tokens = bundle.tokenizer.tokenise(TEXTS)
    heads = [bundle.heads[QUESTIONS["1a"].fingerprint]] * len(tokens)
    expected = load_checkpoint(lstm / "checkpoint").model.encode(tokens, heads=heads)
    for device in ENCODERS:
        np.testing.assert_allclose(Graphs.of(bundle, device).encode(tokens, heads=heads), expected, atol=2e-4)


@pytest.mark.parametrize("graph", [ENCODERS["cuda"], READER, RELATION])
def test_every_node_has_a_documented_cuda_kernel(graph, lstm):
    assert without_kernel(load(lstm / graph)) == set()


@pytest.mark.parametrize(
    "options", [{"folds": 5}, {"architecture": "sentence-lstm", "steps": 3}, {"architecture": "gru"}]
)
def test_options_of_the_other_architecture_are_refused(options, tmp_path):
    with pytest.raises(grader.GraderError, match=r"(?i)sentence-lstm"):
        grader.train(invented_grades(30), QUESTIONS, tmp_path / "model", **options)
