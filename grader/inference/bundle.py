"""A model bundle: finding it, checking it, and what it knows about a set of questions."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np

from grader.arrays import Ints
from grader.inference.architectures import architecture_of
from grader.inference.calibration import (
    Calibration,
    Policy,
    is_one_sided,
    known_thresholds,
    new_question_threshold,
)
from grader.inference.heads import QuestionHead, load_heads
from grader.inference.manifest import HEADS_ONLY, BundleManifest, Content, Files, QuestionGroup, read_sealed
from grader.inference.model_folder import CARD, GENERATED_CARD, current
from grader.inference.network import Architecture
from grader.inference.tokens import TextTokenizer
from grader.inference.word_order import WordOrder
from grader.questions.bank import Question, QuestionBank, SameQuestion, twins
from grader.questions.question_file import read_questions
from grader.text import digest

ENCODERS = {"cpu": "encoder.cpu.onnx", "cuda": "encoder.cuda.onnx"}
CROSS_ENCODERS = {"cpu": "cross-encoder.cpu.onnx", "cuda": "cross-encoder.cuda.onnx"}
RELATION = "relation.onnx"
PROBE = "probe.onnx"
WEIGHTS = "weights.safetensors"
TOKENIZER = "tokenizer.json"
CROSS_TOKENIZER = "cross-tokenizer.json"
TOKEN_KINDS = "token-kinds.npy"
WORD_ORDER = "word-order.npy"
QUESTIONS = "questions.yaml"
HEADS = "learnt.arrow"


def starter_path() -> Path:
    return Path(str(files("grader.models") / "starter"))


def evidence_key(question: Question, fingerprint: str | None = None) -> str:
    """Held-out evidence is stored under this, so it lapses when the text, scale or references change.

    `fingerprint` is the one that the model has for the question, where its id has changed since.
    """
    return digest([fingerprint or question.fingerprint, question.references_fingerprint])


def with_unique_id(question: Question) -> Question:
    """The question as a model stores it when another of its questions has the same id: `Q1 (3fa2c1)`."""
    return replace(question, id=f"{question.id} ({question.content_key[:6]})")


def with_own_id(question: Question) -> Question:
    """The inverse of `with_unique_id`."""
    return replace(question, id=question.id.removesuffix(f" ({question.content_key[:6]})"))


def read_array(content: Content) -> Ints:
    return np.load(io.BytesIO(content), allow_pickle=False)


@dataclass(frozen=True)
class Bundle:
    """A bundle whose format version and file hashes have been checked. Its files are held in memory."""

    path: Path
    name: str
    manifest: BundleManifest
    files: Files = field(repr=False)

    @property
    def identity(self) -> str:
        """A hash of everything in the bundle that can affect a grade."""
        return self.manifest.identity

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.manifest.network)

    @property
    def grades_new_questions(self) -> bool:
        """Whether the model can grade a question that it was not trained on, from its references."""
        return self.architecture.grades_new_questions

    @property
    def card(self) -> str:
        paths = (self.path / name for name in (CARD, GENERATED_CARD))
        return "\n".join(p.read_text(encoding="utf-8", errors="replace") for p in paths if p.is_file())

    @cached_property
    def questions(self) -> dict[str, Question]:
        return read_questions(self.path / QUESTIONS, str(self.files[QUESTIONS], "utf-8"))

    @cached_property
    def heads(self) -> dict[str, QuestionHead]:
        """By the fingerprints of the model's own `questions`."""
        return load_heads(bytes(self.files[HEADS]))

    @cached_property
    def tokenizer(self) -> TextTokenizer:
        max_length = self.manifest.network.encoder.max_length
        return self.architecture.tokenizer_class(str(self.files[TOKENIZER], "utf-8"), max_length)

    @cached_property
    def token_kinds(self) -> Ints:
        return read_array(self.files[TOKEN_KINDS])

    @cached_property
    def word_order(self) -> WordOrder:
        return WordOrder(read_array(self.files[WORD_ORDER]), self.manifest.word_order_limit)

    @property
    def fragmentation_limit(self) -> float:
        return self.manifest.fragmentation_limit

    @cached_property
    def known(self) -> Calibration:
        """The calibration for the questions of the latest training."""
        stored = self.manifest.calibration.known_questions
        if self.manifest.format_version > 1:
            return stored
        # Format 1 kept evidence that calibration now leaves out.
        lapsed = set()
        if one_sided := {name for name, head in self.heads.items() if is_one_sided(head.graded_levels)}:
            lapsed = {evidence_key(q) for q in self.questions.values() if q.fingerprint in one_sided}
        evidence = {
            key: found.without_copies() for key, found in stored.evidence.items() if key not in lapsed
        }
        return Calibration(stored.temperature, evidence)

    @property
    def new(self) -> Calibration:
        """The calibration for questions that the model was not trained on."""
        return self.manifest.calibration.new_questions

    @cached_property
    def groups(self) -> list[QuestionGroup]:
        """The trained questions, by the training that they came from. The latest is last."""
        earlier = self.manifest.earlier_groups
        kept = {fingerprint for group in earlier for fingerprint in group.fingerprints}
        latest = [fingerprint for fingerprint in self.heads if fingerprint not in kept]
        return [*earlier, QuestionGroup(latest, self.known, self.manifest.origin.method != HEADS_ONLY)]

    def heads_for(self, questions: QuestionBank) -> dict[str, QuestionHead]:
        """The heads of those `questions` that the model was trained on, under any id, for `Predictor`."""
        stored_as = self._stored_as(questions)
        return {questions[key].fingerprint: self.heads[stored] for key, stored in stored_as.items()}

    def as_trained(self, questions: list[Question]) -> list[Question]:
        """The completed `questions` for the cross-encoder, each in the model's own form where that is equal.

        It reads references in order, and sees letter case. Editing those keeps the evidence for `auto`, so it
        must not change what the cross-encoder reads.
        """
        if not self.manifest.network.cross_encoder:
            return questions
        by_id = {with_own_id(q).fingerprint: q for q in self.questions.values()}
        by_text = {q.content_key: q for q in self.questions.values()}
        stored = [by_id.get(q.fingerprint) or by_text.get(q.content_key, q) for q in questions]
        return [
            own if own.references_fingerprint == today.references_fingerprint else today
            for own, today in zip(stored, questions, strict=True)
        ]

    def policies(self, questions: QuestionBank, agreement: float) -> dict[str, Policy]:
        """The temperature of each of the `questions`, and the confidence that `auto` needs, by id."""
        untrained = Policy(self.new.temperature, new_question_threshold(self.new, agreement))
        policies = dict.fromkeys(questions, untrained)
        calibrated: dict[str, tuple[float, dict[str, float]]] = {}
        for group in self.groups:
            calibration = group.calibration.temperature, known_thresholds(group.calibration, agreement)
            calibrated |= dict.fromkeys(group.fingerprints, calibration)
        for key, stored in self._stored_as(questions).items():
            temperature, thresholds = calibrated[stored]
            head = self.heads[stored]
            threshold = thresholds.get(evidence_key(head.complete(questions[key]), stored))
            policies[key] = Policy(temperature, threshold, tuple(sorted(set(head.graded_levels.tolist()))))
        return policies

    def _stored_as(self, questions: QuestionBank) -> Mapping[str, str]:
        """For the id of each trained question, the fingerprint that the model has for it."""
        found = {key: q.fingerprint for key, q in questions.items() if q.fingerprint in self.heads}
        # Parsing the model's own questions is needed only where an id may have changed.
        if len(found) < min(len(questions), len(self.heads)):
            same, shared = SameQuestion(questions), twins(self.questions)
            for key, own in self.questions.items():
                if own.fingerprint in self.heads and (today := same(with_own_id(own), twin=key in shared)):
                    found.setdefault(today.id, own.fingerprint)
        return found


def open_bundle(model: Path | str | None = None) -> Bundle:
    """The bundle in the folder `model`, else in $GRADER_MODEL, else the starter."""
    model = model or os.environ.get("GRADER_MODEL")
    path = current(Path(model)) if model else starter_path()
    return Bundle(path, str(model or "starter"), *read_sealed(path, BundleManifest))
