"""A trained model on disk, with all that the export needs to verify and calibrate it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from grader.arrays import Floats
from grader.inference.bundle import (
    HEADS,
    QUESTIONS,
    TOKENIZER,
    WEIGHTS,
    WORD_ORDER,
    as_calibration,
    read_word_order,
)
from grader.inference.calibration import Calibration
from grader.inference.heads import QuestionHead, dump_heads, load_heads
from grader.inference.manifest import read_manifest, write_manifest
from grader.inference.word_order import WordOrder
from grader.networks.model import Model, model_from_weights
from grader.questions.bank import QuestionBank
from grader.questions.question_file import dump_questions, read_questions
from grader.responses.labelled import LabelledAnswers

_HELD_OUT = "held-out.json"
_TRIAL_QUESTIONS = "trial-questions.yaml"


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    questions: QuestionBank
    heads: Mapping[str, QuestionHead]
    """By the questions' fingerprints."""
    held_out: LabelledAnswers
    corrections: Floats
    """Added to the logits of `held_out` [N, K]. A cross-fitted answer was learnt from in the end, and its
    correction leads back to the logits of the fold that had not seen it. Other answers have zeros."""
    trial_questions: QuestionBank
    """Questions that stay out of the bundle. Their held-out answers are the evidence on new questions."""
    new_questions: Calibration
    """The calibration for new questions, where there are no trial questions."""
    fragmentation_limit: float
    word_order: WordOrder
    origin: Mapping[str, Any]
    """The base encoder, its revision and facts about the training, for the manifest and the card."""


def write_text(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", newline="\n")


def write_shared_files(checkpoint: Checkpoint, folder: Path) -> dict[str, Any]:
    """Write the files that a checkpoint and its bundle both have, and return their manifests' common part."""
    write_text(folder / TOKENIZER, checkpoint.model.tokenizer.json)
    write_text(folder / QUESTIONS, dump_questions(checkpoint.questions))
    (folder / HEADS).write_bytes(dump_heads(checkpoint.heads))
    np.save(folder / WORD_ORDER, checkpoint.word_order.tables)
    return {
        "origin": checkpoint.origin,
        "network": checkpoint.model.shapes,
        "fragmentation_limit": checkpoint.fragmentation_limit,
        "word_order_limit": checkpoint.word_order.limit,
    }


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    folder.mkdir()
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(checkpoint.model.state_dict()))
    write_text(folder / _TRIAL_QUESTIONS, dump_questions(checkpoint.trial_questions))
    held_out = checkpoint.held_out
    columns = {"question_ids": held_out.question_ids, "texts": held_out.texts, "levels": held_out.labels}
    columns["corrections"] = checkpoint.corrections
    write_text(folder / _HELD_OUT, json.dumps({name: column.tolist() for name, column in columns.items()}))
    content = write_shared_files(checkpoint, folder) | {"new_questions": asdict(checkpoint.new_questions)}
    write_manifest(folder, "checkpoint", content)


def load_checkpoint(folder: Path) -> Checkpoint:
    manifest = read_manifest(folder, "checkpoint")
    tokenizer_json = (folder / TOKENIZER).read_text(encoding="utf-8")
    weights = safetensors.torch.load((folder / WEIGHTS).read_bytes())
    held_out = json.loads((folder / _HELD_OUT).read_bytes())
    return Checkpoint(
        model=model_from_weights(manifest["network"], tokenizer_json, weights),
        questions=read_questions(folder / QUESTIONS),
        heads=load_heads((folder / HEADS).read_bytes()),
        held_out=LabelledAnswers.of(held_out["question_ids"], held_out["texts"], held_out["levels"]),
        corrections=np.array(held_out["corrections"]),
        trial_questions=read_questions(folder / _TRIAL_QUESTIONS),
        new_questions=as_calibration(manifest["new_questions"]),
        fragmentation_limit=manifest["fragmentation_limit"],
        word_order=read_word_order(folder, manifest),
        origin=manifest["origin"],
    )
