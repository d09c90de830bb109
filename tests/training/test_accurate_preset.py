"""The accurate preset, on a tiny DeBERTa with random weights."""

import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch
import transformers
from conftest import ENDINGS, EXAMPLES, OPENINGS, invented_grades, run_grader
from pyarrow.csv import read_csv, write_csv
from test_cuda_kernels import load, without_kernel

import grader
from grader.inference.bundle import CROSS_ENCODERS, open_bundle
from grader.inference.pairs import level_weights, pairs, read, second_text
from grader.inference.prediction import Predictor
from grader.inference.runtime import Graphs
from grader.networks.checkpoint import load_checkpoint
from grader.networks.nli import load_nli
from grader.questions.bank import Question, Reference
from grader.responses.labelled import LabelledAnswers
from grader.review.vectors import CachedNetwork

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")
BANK = list(QUESTIONS.values())
CLASS = invented_grades(90, seed=5)


@pytest.fixture(scope="module")
def nli(tmp_path_factory):
    """DeBERTa-v3's architecture, with so few buckets that a sentence reaches the logarithmic ones."""
    folder = tmp_path_factory.mktemp("nli")
    texts = [(EXAMPLES / "questions.yaml").read_text(), *OPENINGS, *ENDINGS]
    pieces = {f"\u2581{word}" for text in texts for word in text.split()} | set("\u2581".join(texts))
    vocabulary = [(mark, 0.0) for mark in ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]")]
    vocabulary += [(piece, -1.0) for piece in sorted(pieces)]
    transformers.DebertaV2Tokenizer(vocab=vocabulary).save_pretrained(folder)
    config = transformers.DebertaV2Config(
        vocab_size=len(vocabulary),
        hidden_size=32,
        pooler_hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=48,
        position_buckets=16,
        relative_attention=True,
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        pos_att_type=["p2c", "c2p"],
        initializer_range=0.2,
        id2label={0: "contradiction", 1: "entailment", 2: "neutral"},
    )
    torch.manual_seed(0)
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def training(nli, tiny_encoder, tmp_path_factory):
    return grader.train(
        invented_grades(300),
        EXAMPLES / "questions.yaml",
        tmp_path_factory.mktemp("accurate") / "model",
        validation=invented_grades(120, seed=1),
        preset="accurate",
        encoder=str(tiny_encoder),
        cross_encoder=str(nli),
        epochs=2,
    )


@pytest.fixture(scope="module")
def model(training):
    return training.bundle.path


def graded(scorer, table):
    return scorer.grade(table["question_id"].combine_chunks(), table["response"].combine_chunks())


def test_the_network_computes_what_transformers_does(nli):
    ours = load_nli(str(nli))
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(nli).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(nli)
    question = Question("q", "", (0, 1), references=(Reference("r", 1, ENDINGS[3]),))
    answers = ["Well,", " ".join(OPENINGS * 4), " ".join(OPENINGS)]
    inputs = tokenizer(answers, [ENDINGS[3]] * 3, padding=True, return_tensors="pt")
    expected = theirs(**inputs).logits.detach().numpy()[:, [0, 2, 1]]
    assert inputs["input_ids"].shape[1] > 48
    assert ours.run_encoder(pairs(ours, [question], np.zeros(3, int), answers)) == pytest.approx(
        expected, abs=1e-4
    )


def test_long_pairs_give_the_same_gradients_when_their_activations_are_computed_again(nli):
    network = load_nli(str(nli))
    tokens = pairs(network, BANK, np.arange(2), [" ".join(OPENINGS * 20)] * 2)
    assert tokens.lengths.min() > 256
    weight = network.encoder.layers[0].query.weight
    kept, again = (
        torch.autograd.grad(network.train(on).vectors(tokens).sum(), weight)[0] for on in (False, True)
    )
    assert kept.any()
    assert torch.allclose(kept, again, atol=1e-6)


def test_the_second_text_has_whole_written_top_references_within_its_room(nli):
    network = load_nli(str(nli))

    def text(*references, asked="I think"):
        question = Question("q", asked, (0, 1), references=tuple(Reference(*r) for r in references))
        return network.tokenizer.backend.decode(second_text(network, question).tolist())

    long = " ".join(["Probably"] * 60)
    others = ("b", 0, "I guess."), ("picked-1", 1, "I guess."), ("c", 1, long), ("d", 1, "That is why.")
    assert text(("a", 1, "I am sure."), *others) == "I think I am sure. That is why."
    assert text(("a", 1, long), asked=f"{long} I think").split() == [
        *["Probably"] * 14,
        *["I", "think"],
        *["Probably"] * 32,
    ]


@pytest.mark.parametrize("scores", [(0, 1), (0, 1, 2), (1, 2, 3, 4, 5, 6), (0, 0.5, 2, 10)])
def test_every_level_of_any_scale_can_be_the_likeliest(scores):
    weights = level_weights(Question("q", "Why?", scores))
    for level, score in enumerate(scores):
        credit = (score - scores[0]) / (scores[-1] - scores[0])
        assert (-((np.array([0, 0.5, 1]) - credit) ** 2) @ weights).argmax() == level


def test_both_networks_are_tuned_verified_and_credited(training, nli):
    assert [(epoch.stage, epoch.epoch) for epoch in training.history][:2] == [
        ("Cross-encoder", 1),
        ("Cross-encoder", 2),
    ]
    assert training.history[1].loss < training.history[0].loss
    assert len(training.history) == 4
    assert f"Cross-encoder: {nli.name} at revision `local`" in training.bundle.card


def test_a_score_is_the_blend_of_both_networks(model):
    scorer, question = grader.Scorer(model), BANK[0]
    texts = CLASS["response"].to_pylist()[:9]
    graphs = Graphs.of(scorer.bundle, "cpu")
    second = read(graphs.cross_encoder, [question], np.zeros(9, int), pa.array(texts)).logits
    answers = LabelledAnswers.of([question.id] * 9, texts, [0] * 9)
    predictor = Predictor(graphs, {question.id: question}, scorer.bundle.heads_for(QUESTIONS))
    both = predictor.logits(answers)
    graphs.cross_encoder = None
    assert np.abs(second).max() > 0.01
    assert both == pytest.approx(predictor.logits(answers) + second, abs=1e-4)
    assert scorer.inspect(question.id, texts).prediction.logits == pytest.approx(both, abs=1e-4)


def test_an_answers_logits_do_not_depend_on_its_neighbours(model):
    bundle, rng = open_bundle(model), random.Random(0)
    indices = np.array([list(QUESTIONS).index(key) for key in CLASS["question_id"].to_pylist()])
    texts = CLASS["response"].combine_chunks()
    whole = read(Graphs.of(bundle, "cpu", threads=2).cross_encoder, BANK, indices, texts).logits
    network = Graphs.of(bundle, "cpu", threads=1).cross_encoder
    for size in (1, 1, 1, 2, 7, 40, 200):
        rows = np.array(rng.choices(range(len(texts)), k=size))
        own = read(network, BANK, indices[rows], texts.take(rows)).logits
        assert np.array_equal(own, whole[rows, : own.shape[1]])


def test_an_answer_that_only_the_cross_encoder_cannot_read_whole_goes_to_review(model):
    scorer = grader.Scorer(model)
    # Its tokenizer spells out a word in capitals.
    text = " ".join(["PROBABLY"] * 140)
    assert not scorer.bundle.tokenizer.overflows(scorer.bundle.tokenizer.tokenise([text])).any()
    table = pa.table({"question_id": [BANK[0].id] * 2, "response": [text, text.title()]})
    assert [reason == "too_long" for reason in graded(scorer, table)["reason"].to_pylist()] == [True, False]


def test_edits_that_keep_the_evidence_do_not_change_what_it_reads(model):
    def logits(question):
        return (
            grader.Scorer(model, {question.id: question}).inspect(question.id, ENDINGS[1:]).prediction.logits
        )

    own = BANK[0]
    shouted = tuple(replace(r, text=r.text.upper()) for r in reversed(own.references))
    assert logits(replace(own, id="moved", references=shouted)) == pytest.approx(logits(own), abs=1e-4)
    reworded = [replace(own, references=(Reference("new", own.scores[-1], "I guess."),))]
    assert open_bundle(model).as_trained(reworded) == reworded


def test_it_reads_a_new_question_only_against_a_reference(model):
    network = Graphs.of(open_bundle(model), "cpu").cross_encoder
    new = replace(BANK[0], question="Something else?")
    heard = []
    found = read(
        network, [replace(new, references=()), new], np.arange(2), pa.array(["I guess."] * 2), heard.extend
    )
    assert found.logits.any(1).tolist() == [False, True]
    assert sorted(heard) == [0, 1]


def test_a_sitting_reads_each_pair_once(model):
    graphs, counts = Graphs.of(open_bundle(model), "cpu"), []
    cached, texts = CachedNetwork(graphs, uses_heads=False), pa.array(ENDINGS[1:])
    cached.on_encoded = counts.append
    read(cached.cross_encoder, BANK, np.zeros(2, int), texts[1:3])
    found = read(cached.cross_encoder, BANK, np.zeros(5, int), texts).logits
    assert sum(counts) == 5
    assert np.array_equal(found, read(graphs.cross_encoder, BANK, np.zeros(5, int), texts).logits)


def test_a_review_runs_to_its_end(model, tmp_path):
    write_csv(CLASS.drop_columns("human_score").slice(0, 24), tmp_path / "class.csv")
    with grader.Review(tmp_path / "class.csv", model=model) as review:
        while (item := review.next()) is not None:
            review.grade(item, 0)
    statuses = read_csv(tmp_path / "class.scored.csv")["status"].to_pylist()
    assert len(statuses) == 24
    assert "review" not in statuses


def test_the_checkpoint_exports_in_full_precision(model, tmp_path):
    exact = grader.export_bundle(model / "checkpoint", tmp_path / "exact", precision="fp32")
    assert exact.manifest.network == open_bundle(model).manifest.network
    assert max(found.largest_difference for found in exact.manifest.verification.values()) < 1e-4


def test_every_node_of_its_cuda_graph_has_a_documented_kernel(model):
    assert without_kernel(load(model / CROSS_ENCODERS["cuda"])) == set()


def test_scoring_needs_no_training_library(model, tmp_path):
    program = (
        "import sys, pyarrow as pa, grader;"
        f"grader.Scorer(sys.argv[1]).grade(pa.array([{BANK[0].id!r}]), pa.array(['I guess.']));"
        "sys.exit(bool({'torch', 'onnx', 'transformers', 'huggingface_hub'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program, model]).returncode == 0


@pytest.mark.parametrize("with_checkpoint", [True, False])
def test_a_further_quiz_keeps_the_cross_encoder_and_the_earlier_grades(model, with_checkpoint, tmp_path):
    course = shutil.copytree(model, tmp_path / "course")
    if not with_checkpoint:
        shutil.rmtree(course / "checkpoint")
    more = invented_grades(120, seed=7)
    more = more.filter(pc.equal(more["question_id"], BANK[0].id))
    quiz = {BANK[0].id: replace(BANK[0], question="And next week?")}
    added = grader.train(more, quiz, course, preset="accurate")
    assert added.method == "heads"
    assert graded(grader.Scorer(course, QUESTIONS), CLASS) == graded(grader.Scorer(model), CLASS)
    assert load_checkpoint(course / "checkpoint").model.config == open_bundle(model).manifest.network


def test_with_few_grades_both_networks_are_cross_fitted(nli, tmp_path):
    few = invented_grades(48)
    result = grader.train(few, QUESTIONS, tmp_path / "model", preset="accurate", cross_encoder=str(nli))
    stages = list(dict.fromkeys(epoch.stage for epoch in result.history))
    assert result.method == "brief"
    assert stages == [*(f"Cross-encoder, fold {fold}" for fold in (1, 2, 3)), "Cross-encoder"]
    assert result.held_out > 30
    assert result.bundle.manifest.network.cross_encoder


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", lambda text: text.replace("deberta-v2", "bert"), "not a DeBERTa-v3 model"),
        ("config.json", lambda text: text.replace("entailment", "positive"), "with the labels"),
        ("config.json", lambda text: json.dumps(json.loads(text) | {"num_hidden_layers": 3}), "it lacks"),
        ("tokenizer.json", lambda text: text[:-9], "Cannot load"),
        ("model.safetensors", lambda text: "", "Cannot load"),
    ],
)
def test_a_folder_with_another_or_a_damaged_model_is_refused(nli, name, change, message, tmp_path):
    path = shutil.copytree(nli, tmp_path / "nli") / name
    path.write_text(change(path.read_text(errors="replace")))
    with pytest.raises(grader.GraderError, match=f"{message}.*--cross-encoder"):
        load_nli(str(path.parent))


def test_offline_the_command_says_how_to_give_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    write_csv(invented_grades(48), tmp_path / "graded.csv")
    options = "--questions", EXAMPLES / "questions.yaml", "--preset", "accurate", "-o", tmp_path / "model"
    done = run_grader("train", tmp_path / "graded.csv", *options)
    assert done.returncode == 2
    assert "Cannot download the cross-encoder" in done.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("options", [{}, {"preset": "accurate", "method": "heads"}])
def test_a_cross_encoder_that_would_not_be_used_is_refused(options, tmp_path):
    with pytest.raises(grader.GraderError, match="--cross-encoder applies"):
        grader.train(invented_grades(48), QUESTIONS, tmp_path / "model", cross_encoder="nli", **options)


def test_it_has_no_standalone_export(model, tmp_path):
    with pytest.raises(grader.GraderError, match=r"second tokenizer.*default preset"):
        grader.export_standalone(model / "checkpoint", tmp_path / "out")
