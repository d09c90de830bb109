"""All that a checkpoint holds apart from the network. Needs no torch, so that fitting heads does not."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from grader.arrays import Flags, Floats
from grader.inference.bundle import HEADS, QUESTIONS, WORD_ORDER, read_array
from grader.inference.calibration import Calibration
from grader.inference.heads import QuestionHead, dump_heads, load_heads
from grader.inference.manifest import (
    CheckpointManifest,
    Files,
    NetworkConfig,
    Origin,
    QuestionGroup,
    Repeats,
    seal,
    write_sealed,
)
from grader.inference.word_order import WordOrder
from grader.questions.bank import QuestionBank
from grader.questions.question_file import dump_questions, read_questions
from grader.responses.labelled import NO_GRADES, Grades, LabelledAnswers
from grader.text import digest

HELD_OUT = "held-out.json"
_GRADES = "grades.json"
_TRIAL_QUESTIONS = "trial-questions.yaml"


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    questions: QuestionBank
    heads: Mapping[str, QuestionHead]
    """By the questions' fingerprints."""
    held_out: LabelledAnswers
    """The answers to measure the model on."""
    fair: Flags
    """Those of them that may also be evidence for `auto`. See `fair_share`."""
    out_of_fold_logits: Floats
    """[N, K] for `held_out`, with -inf past the end of a short scale. NaN for an answer that the final model
    did not train on, and so can grade itself."""
    trial_questions: QuestionBank
    """Questions that stay out of the bundle. Their held-out answers are the evidence on new questions."""
    new_questions: Calibration
    """The calibration for new questions, where there are no trial questions."""
    fragmentation_limit: float
    word_order: WordOrder
    origin: Origin
    grades: Grades = NO_GRADES
    """What the course was trained on, so that its network can be tuned again. Format 1 has none."""
    repeats: Repeats | None = None
    earlier_groups: Sequence[QuestionGroup] = ()

    @property
    def counted(self) -> Flags:
        """The held-out answers that count as evidence: a text does so once, however often it occurs."""
        return self.fair & self.held_out.first_copies()

    def shared_files(self) -> dict[str, bytes]:
        """The files that a checkpoint and its bundle both have."""
        tables = io.BytesIO()
        np.save(tables, self.word_order.tables)
        questions = dump_questions(self.questions).encode()
        return {QUESTIONS: questions, HEADS: dump_heads(self.heads), WORD_ORDER: tables.getvalue()}

    def shared_entries(self) -> dict[str, Any]:
        """The entries that both their manifests have."""
        return {
            "origin": self.origin,
            "fragmentation_limit": self.fragmentation_limit,
            "word_order_limit": self.word_order.limit,
            "earlier_groups": list(self.earlier_groups),
        }


@dataclass(frozen=True)
class SavedNetwork:
    """A checkpoint's weights and tokenizer. See `CheckpointManifest` for `weights_as_exported`."""

    config: NetworkConfig
    files: Files
    weights_as_exported: bool = False


def save_state(state: TrainingState, network: SavedNetwork, folder: Path) -> None:
    logits = [row[np.isfinite(row)].tolist() for row in state.out_of_fold_logits]
    grades = {name: _to_columns(answers) for name, answers in vars(state.grades).items()}
    files = {
        **network.files,
        **state.shared_files(),
        _TRIAL_QUESTIONS: dump_questions(state.trial_questions).encode(),
        HELD_OUT: json.dumps(
            _to_columns(state.held_out) | {"out_of_fold_logits": logits, "fair": state.fair.tolist()}
        ).encode(),
        _GRADES: json.dumps(grades).encode(),
    }
    manifest = CheckpointManifest(
        **state.shared_entries(),
        network=network.config,
        new_questions=state.new_questions,
        weights_as_exported=network.weights_as_exported,
        repeats=state.repeats,
    )
    write_sealed(folder, seal(manifest, files), files)


def parse_state(folder: Path, manifest: CheckpointManifest, files: Files) -> TrainingState:
    """Format 1 has no out-of-fold logits as such: `load_checkpoint` recovers them."""
    columns = json.loads(bytes(files[HELD_OUT]))
    held_out, rows = _from_columns(columns), columns.get("out_of_fold_logits", [])
    logits = np.full((len(held_out), max([1, *map(len, rows)])), np.nan)
    for index, row in enumerate(rows):
        if row:
            logits[index] = np.pad(row, (0, logits.shape[1] - len(row)), constant_values=-np.inf)
    return TrainingState(
        questions=read_questions(folder / QUESTIONS, str(files[QUESTIONS], "utf-8")),
        heads=load_heads(bytes(files[HEADS])),
        held_out=held_out,
        fair=np.array(columns.get("fair", [True] * len(held_out)), bool),
        out_of_fold_logits=logits,
        trial_questions=read_questions(folder / _TRIAL_QUESTIONS, str(files[_TRIAL_QUESTIONS], "utf-8")),
        new_questions=manifest.new_questions,
        fragmentation_limit=manifest.fragmentation_limit,
        word_order=WordOrder(read_array(files[WORD_ORDER]), manifest.word_order_limit),
        origin=manifest.origin,
        grades=parse_grades(files),
        repeats=manifest.repeats,
        earlier_groups=manifest.earlier_groups,
    )


def parse_grades(files: Files) -> Grades:
    if _GRADES not in files:
        return NO_GRADES
    return Grades(
        **{name: _from_columns(columns) for name, columns in json.loads(bytes(files[_GRADES])).items()}
    )


def _to_columns(answers: LabelledAnswers) -> dict[str, list[Any]]:
    return {
        "question_ids": answers.question_ids.tolist(),
        "texts": answers.texts.tolist(),
        "levels": answers.labels.tolist(),
        # Folds only need to know which answers are one student's, and not whose.
        "students": [student and digest(student) for student in answers.students],
        "sampled": answers.sampled.tolist(),
    }


def _from_columns(columns: Mapping[str, Any]) -> LabelledAnswers:
    return LabelledAnswers.of(
        *(columns.get(name, ()) for name in ("question_ids", "texts", "levels", "students", "sampled"))
    )
