"""`train`: from graded answers to a calibrated bundle, with its checkpoint inside."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from grader.bundle import WEIGHTS, Bundle, open_bundle, starter_path
from grader.calibration import Calibration
from grader.columns import DEFAULTS, ReadOptions
from grader.errors import GraderError
from grader.export.bundling import check_precision, write_bundle
from grader.export.quantisation import restored_weights
from grader.graded import Graded
from grader.graded_files import Source, name_of, read_graded
from grader.legibility import fragmentation_limit, token_kinds
from grader.manifest import CHECKPOINT_FOLDER, replacing
from grader.prediction import Predictor
from grader.question_file import read_questions
from grader.questions import QuestionBank
from grader.training import methods
from grader.training.asrrn import GraphShape
from grader.training.checkpoint import Checkpoint, save_checkpoint
from grader.training.comparison import Comparison, compare
from grader.training.folds import folds
from grader.training.loop import Progress
from grader.training.model import Model
from grader.training.pretrained import load_pretrained

METHODS = {
    "heads": "a head for each question, cross-fitted",
    "brief": "briefly fine-tuned, cross-fitted",
    "full": "fine-tuned",
}

FULL_FROM = 1000
"""With fewer grades than this, too few can be spared for validation."""

BRIEF_FROM = 25
"""With fewer grades for each question than this, tuning the network gains nothing."""

_FEWEST_GRADES = 10
_VALIDATION_ONE_IN = 8
_UNTESTED = Calibration(temperature=2, evidence={})
"""Fine-tuning leaves no evidence on new questions, and makes the graph overconfident on them.
After fine-tuning on istudio, the best temperature for the starter's held-out questions is 1.7."""


@dataclass(frozen=True)
class Training:
    """What `train` made. `accuracy` is that of the exported model on answers that it had not learnt from."""

    bundle: Bundle
    held_out: int
    accuracy: float
    left_out: Counter[str]
    untrained_questions: list[str]
    comparison: Comparison | None


def train(
    graded: Source | Sequence[Source],
    questions: Path | str | QuestionBank,
    output: Path | str,
    *,
    validation: Source | None = None,
    seed: int = 0,
    encoder: str | None = None,
    method: str = "auto",
    epochs: int | None = None,
    steps: int | None = None,
    precision: str = "int8",
    device: str = "auto",
    columns: ReadOptions = DEFAULTS,
    progress: Progress = lambda stage, share: None,
) -> Training:
    """Train from the starter, or from the pretrained `encoder`, and write the bundle to `output`.

    `method` is one of METHODS. `auto` is `full` with 1,000 grades or more, or when `encoder`, `epochs` or
    `steps` is given, else `brief` with 25 or more for each question, else `heads`.
    """
    output = Path(output)
    check_precision(precision)
    place = _torch_device(device)
    bank = questions if isinstance(questions, Mapping) else read_questions(Path(questions))
    sources = list(graded) if isinstance(graded, list | tuple) else [graded]
    training, left_out = read_graded(sources, bank, columns)
    _require(len(training), f"{', '.join(map(name_of, sources))} has {len(training)} graded answers")
    customised = bool(encoder or epochs or steps)
    if method == "auto":
        method = "full" if customised else _usual_method(training)
    if method not in METHODS:
        raise GraderError(f"There is no method '{method}'. Choose auto or one of: {', '.join(METHODS)}.")
    full = method == "full"
    if customised and not full:
        raise GraderError("--encoder, --epochs and --steps apply to full fine-tuning. Leave out --method.")
    everything = training
    if validation is not None:
        held_out = _unseen(validation, training, bank, columns, left_out)
    else:
        last = folds(training, _VALIDATION_ONE_IN, np.random.default_rng(seed)) == _VALIDATION_ONE_IN - 1
        if full and not last.any():
            raise GraderError(
                "These answers are too alike to hold any out. Grade more, or give --validation."
            )
        training, held_out = training[~(last & full)], training[last & full]

    with replacing(output) as folder:
        torch.manual_seed(seed)
        progress("Loading the encoder", 0)
        model, origin, starter = _starting_point(encoder, steps)
        model.to(place)
        if full:
            lessons = methods.fine_tune(
                model, bank, training, held_out, epochs=epochs, seed=seed, progress=progress
            )
        else:
            lessons = methods.cross_fit(
                model, bank, training, held_out, tune=method == "brief", seed=seed, progress=progress
            )
        limit = fragmentation_limit(
            model.vocabulary.tokenise(list(training.texts)), token_kinds(model.vocabulary)
        )
        learnt = dict(lessons.learnt)
        for key, rows in everything.by_question().items():
            if (name := bank[key].fingerprint) in learnt:
                learnt[name] = learnt[name].remembering(everything.texts[rows], everything.levels[rows])
        checkpoint = Checkpoint(
            model=model.cpu(),
            questions={q.id: q for q in Predictor(model, bank, lessons.learnt).questions},
            learnt=learnt,
            held_out=lessons.held_out,
            corrections=lessons.corrections,
            trial_questions={},
            new_questions=starter.new if starter and method == "heads" else _UNTESTED,
            fragmentation_limit=limit,
            origin=origin
            | {
                "method": METHODS[method],
                "answers": len(training),
                "questions": len(lessons.learnt),
                "seed": seed,
            },
        )
        save_checkpoint(checkpoint, folder / CHECKPOINT_FOLDER)
        progress("Exporting and verifying", 0)
        right = write_bundle(checkpoint, folder, precision).argmax(1) == lessons.held_out.levels
        comparison = compare(output, bank, lessons.held_out, right)
    untrained = [q.id for q in bank.values() if q.fingerprint not in lessons.learnt]
    return Training(open_bundle(output), len(right), float(right.mean()), +left_out, untrained, comparison)


def _usual_method(training: Graded) -> str:
    if len(training) >= FULL_FROM:
        return "full"
    return "brief" if len(training) >= BRIEF_FROM * len(training.by_question()) else "heads"


def _require(count: int, fact: str) -> None:
    if count < _FEWEST_GRADES:
        raise GraderError(f"{fact}, and training needs at least {_FEWEST_GRADES}. Grade some more.")


def _unseen(
    validation: Source, training: Graded, bank: QuestionBank, columns: ReadOptions, left_out: Counter[str]
) -> Graded:
    """The validation answers that are not also training answers, which would vouch for themselves."""
    graded, unused = read_graded([validation], bank, columns)
    seen = set(training.hashes())
    unseen = graded[np.array([key not in seen for key in graded.hashes()])]
    left_out.update(
        unused + Counter({"of the validation file that are also trained on": len(graded) - len(unseen)})
    )
    _require(
        len(unseen), f"{name_of(validation)} has {len(unseen)} graded answers that are not also trained on"
    )
    return unseen


def _torch_device(device: str) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        lacking = (
            "no GPU with a working driver was found" if torch.version.cuda else "this torch is a CPU build"
        )
        raise GraderError(f"Cannot use --device cuda: {lacking}. Use --device cpu to train without a GPU.")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def _starting_point(encoder: str | None, steps: int | None) -> tuple[Model, dict[str, Any], Bundle | None]:
    if encoder:
        network, vocabulary, name, revision = load_pretrained(encoder)
        model = Model(network, GraphShape(steps=steps or GraphShape.steps), vocabulary)
        return model.eval(), {"encoder": name, "revision": revision}, None
    starter = open_bundle(starter_path())
    shapes = dict(starter.manifest["network"])
    shapes["graph"] = shapes["graph"] | ({"steps": steps} if steps else {})
    weights = restored_weights(safetensors.torch.load_file(starter.path / WEIGHTS))
    origin = {key: starter.manifest["origin"][key] for key in ("encoder", "revision", "credit")}
    return Model.from_weights(shapes, starter.vocabulary.json, weights), origin, starter
