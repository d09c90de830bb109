import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest

import grader
from grader.questions.question_file import dump_questions

EXAMPLES = Path(__file__).parent / "biology"
OPENINGS = ["", "I think", "Well,", "My answer:", "Probably", "In short,", "We learnt that", "I would say"]
ENDINGS = ["", "I guess.", "That is why.", "As we saw in class.", "I am sure.", "That is my answer."]


def invented_grades(count, seed=0):
    """Graded answers to the example quiz: its references with a word dropped and filler around them."""
    rng = random.Random(seed)
    questions = list(grader.read_questions(EXAMPLES / "questions.yaml").values())
    rows = []
    for number in range(count):
        question = questions[number % len(questions)]
        reference = rng.choice(question.references)
        words = reference.text.split()
        del words[rng.randrange(len(words))]
        text = " ".join([rng.choice(OPENINGS), *words, rng.choice(ENDINGS)]).strip()
        student = f"s{seed}-{number // len(questions):04}"
        rows.append(
            {
                "student_id": student,
                "question_id": question.id,
                "response": text,
                "human_score": reference.score,
            }
        )
    return pa.Table.from_pylist(rows)


def contrary_grades(count, seed=0):
    """The same answers with scores that contradict the references, so that the starter gets them wrong."""
    questions, rows = (
        grader.read_questions(EXAMPLES / "questions.yaml"),
        invented_grades(count, seed).to_pylist(),
    )
    for row in rows:
        scores = questions[row["question_id"]].scores
        row["human_score"] = scores[scores.index(row["human_score"]) - 1]
    return pa.Table.from_pylist(rows)


def aside(number):
    """Words that differ for each number. Digits would make answers near misses of each other."""
    lists = (
        "red blue green yellow brown pink grey purple orange golden",
        "school library kitchen garden science physics nature weather winter ocean",
        "book notes film poster lesson video leaflet chart magazine talk",
    )
    colour, topic, thing = (
        words.split()[int(digit)] for words, digit in zip(lists, f"{number * 137 % 1000:03}", strict=True)
    )
    return f"as in the {colour} {topic} {thing}"


def make_encoder(folder, family="bert"):
    """A two-layer encoder with random weights, and a tokenizer of its family's kind."""
    import tokenizers
    import torch
    import transformers

    texts = (
        [(EXAMPLES / name).read_text() for name in ("questions.yaml", "responses.csv")] + OPENINGS + ENDINGS
    )
    if family == "roberta":
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        tokenizer.train_from_iterator(texts, 900, 1, False, ["<s>", "<pad>", "</s>"])
        tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        vocabulary, _ = tokenizer.get_vocab(), tokenizer.save_model(str(folder))
    elif family == "xlnet":
        words = {f"\u2581{word}" for text in texts for word in text.split()}
        pieces = [(piece, -1.0) for piece in sorted(words | set("\u2581".join(texts)))]
        vocabulary = [(mark, 0.0) for mark in ("<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>")] + pieces
        transformers.XLNetTokenizer(vocab=vocabulary).save_pretrained(folder)
    else:
        # Listed and not trained, since the WordPiece trainer's ids change from run to run.
        split = tokenizers.pre_tokenizers.BertPreTokenizer().pre_tokenize_str(" ".join(texts).lower())
        letters = "abcdefghijklmnopqrstuvwxyz0123456789"
        pieces = sorted({word for word, _ in split} | set(letters) | {f"##{letter}" for letter in letters})
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
        (folder / "vocab.txt").write_text("\n".join(vocabulary))
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 64}
    sizes |= {"max_position_embeddings": 256}
    if family == "xlnet":
        sizes = {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(vocabulary) + 5, **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def run_grader(*arguments, **options):
    """The command in a process of its own."""
    command = [sys.executable, "-m", "grader", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tiny_model(tiny_encoder, tmp_path_factory):
    """A real bundle, with its checkpoint, trained on the example quiz."""
    folder = tmp_path_factory.mktemp("model") / "tiny"
    questions, validation = EXAMPLES / "questions.yaml", invented_grades(240, seed=1)
    grader.train(
        invented_grades(300), questions, folder, validation=validation, encoder=str(tiny_encoder), epochs=3
    )
    return folder


@pytest.fixture(scope="session")
def tuned_course(tmp_path_factory):
    """The starter, tuned on thirty contrary grades for each question, one of them odd, and no references."""
    folder = tmp_path_factory.mktemp("course")
    rows = contrary_grades(90).to_pylist()
    rows[0] |= {"response": "Plants need sunlight to make food, I think.", "human_score": 0}
    pyarrow.csv.write_csv(pa.Table.from_pylist(rows), folder / "graded.csv")
    bare = {
        key: replace(q, references=())
        for key, q in grader.read_questions(EXAMPLES / "questions.yaml").items()
    }
    (folder / "questions.yaml").write_text(dump_questions(bare))
    done = run_grader("train", "graded.csv", "--questions", "questions.yaml", "-o", "model", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(autouse=True)
def _no_model_from_the_environment(monkeypatch):
    monkeypatch.delenv("GRADER_MODEL", raising=False)
