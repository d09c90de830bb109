"""A model bundle on disk: finding it, checking it and reading its parts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from grader.arrays import Ints
from grader.inference.calibration import (
    Calibration,
    Evidence,
    Policy,
    known_thresholds,
    new_question_threshold,
)
from grader.inference.heads import QuestionHead, load_heads
from grader.inference.manifest import read_manifest
from grader.inference.sentences import SentenceTokenizer
from grader.inference.tokens import TextTokenizer
from grader.inference.word_order import WordOrder
from grader.questions.bank import Question, QuestionBank, SameQuestion, twins
from grader.questions.question_file import read_questions
from grader.text import digest

ENCODERS = {"cpu": "encoder.cpu.onnx", "cuda": "encoder.cuda.onnx"}
RELATION = "relation.onnx"
READER = "reader.onnx"
PROBE = "probe.onnx"
WEIGHTS = "weights.safetensors"
TOKENIZER = "tokenizer.json"
TOKEN_KINDS = "token-kinds.npy"
WORD_ORDER = "word-order.npy"
QUESTIONS = "questions.yaml"
HEADS = "learnt.arrow"
CARD = "README.md"


def starter_path() -> Path:
    return Path(str(files("grader.models") / "starter"))


def evidence_key(question: Question) -> str:
    """Held-out evidence is stored under this, so it lapses when the text, scale or references change."""
    return digest([question.fingerprint, question.references_fingerprint])


def as_calibration(stored: Mapping[str, Any]) -> Calibration:
    return Calibration(stored["temperature"], {key: Evidence(**e) for key, e in stored["evidence"].items()})


def read_word_order(folder: Path, manifest: Mapping[str, Any]) -> WordOrder:
    return WordOrder(np.load(folder / WORD_ORDER, allow_pickle=False), manifest["word_order_limit"])


@dataclass(frozen=True)
class Bundle:
    """A bundle whose format version and file hashes have been checked."""

    path: Path
    name: str
    manifest: Mapping[str, Any]

    @property
    def identity(self) -> str:
        """A hash of everything in the bundle that can affect a grade."""
        return self.manifest["identity"]

    @property
    def by_sentence(self) -> bool:
        """Whether this is a sentence-LSTM, which grades only the questions that it was trained on."""
        return "reader" in self.manifest["network"]

    @property
    def grades_new_questions(self) -> bool:
        """Whether the model can grade a question that it was not trained on, from its references."""
        return not self.by_sentence

    @property
    def card(self) -> str:
        return (self.path / CARD).read_text(encoding="utf-8") if (self.path / CARD).is_file() else ""

    @cached_property
    def questions(self) -> dict[str, Question]:
        return read_questions(self.path / QUESTIONS)

    @cached_property
    def heads(self) -> dict[str, QuestionHead]:
        return load_heads((self.path / HEADS).read_bytes())

    @property
    def fragmentation_limit(self) -> float:
        return self.manifest["fragmentation_limit"]

    def heads_for(self, questions: QuestionBank) -> dict[str, QuestionHead]:
        """The heads of those `questions` that the model was trained on, under any id, for `Predictor`."""
        return {
            questions[key].fingerprint: self.heads[name] for key, name in self._stored_as(questions).items()
        }

    def policies(self, questions: QuestionBank, agreement: float) -> dict[str, Policy]:
        """The temperature of each of the `questions`, and the confidence that `auto` needs, by id."""
        untrained = Policy(self.new.temperature, new_question_threshold(self.new, agreement))
        policies, thresholds = dict.fromkeys(questions, untrained), known_thresholds(self.known, agreement)
        for key, name in self._stored_as(questions).items():
            references = self.heads[name].complete(questions[key]).references_fingerprint
            policies[key] = Policy(self.known.temperature, thresholds.get(digest([name, references])))
        return policies

    def _stored_as(self, questions: QuestionBank) -> dict[str, str]:
        """For the id of each trained question, the fingerprint that it had in training."""
        found = {key: q.fingerprint for key, q in questions.items() if q.fingerprint in self.heads}
        # Parsing the model's own questions is needed only where an id has changed.
        if len(found) < min(len(questions), len(self.heads)):
            same, shared = SameQuestion(questions), twins(self.questions)
            for key, earlier in self.questions.items():
                if earlier.fingerprint in self.heads and (today := same(earlier, twin=key in shared)):
                    found.setdefault(today.id, earlier.fingerprint)
        return found

    @cached_property
    def tokenizer(self) -> TextTokenizer:
        window = self.manifest["network"]["encoder"]["window"]
        kind = SentenceTokenizer if self.by_sentence else TextTokenizer
        return kind((self.path / TOKENIZER).read_text(encoding="utf-8"), window)

    @cached_property
    def token_kinds(self) -> Ints:
        return np.load(self.path / TOKEN_KINDS, allow_pickle=False)

    @cached_property
    def word_order(self) -> WordOrder:
        return read_word_order(self.path, self.manifest)

    @cached_property
    def known(self) -> Calibration:
        """The calibration for questions that the model was trained on."""
        return as_calibration(self.manifest["calibration"]["known_questions"])

    @cached_property
    def new(self) -> Calibration:
        """The calibration for all other questions."""
        return as_calibration(self.manifest["calibration"]["new_questions"])


def open_bundle(model: Path | str | None = None) -> Bundle:
    """The bundle in the folder `model`, else in $GRADER_MODEL, else the starter."""
    if model := model or os.environ.get("GRADER_MODEL"):
        return Bundle(Path(model), str(model), read_manifest(Path(model), "bundle"))
    return Bundle(starter_path(), "starter", read_manifest(starter_path(), "bundle"))
