"""`train`: from graded answers to a calibrated bundle, with its checkpoint inside."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from grader.errors import GraderError
from grader.export.bundling import check_precision, write_bundle
from grader.inference.bundle import Bundle, open_bundle
from grader.inference.calibration import Calibration
from grader.inference.manifest import CHECKPOINT_FOLDER, replacing
from grader.inference.prediction import Predictor
from grader.inference.tokens import Tokens
from grader.inference.word_order import WordOrder
from grader.networks.checkpoint import Checkpoint, save_checkpoint
from grader.networks.model import Model, SentenceModel
from grader.questions.bank import QuestionBank
from grader.questions.question_file import read_questions
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.labelled import LabelledAnswers
from grader.responses.sources import Source, name_of, read_labelled
from grader.scoring.legibility import fragmentation_limit, token_kinds
from grader.training import methods
from grader.training.comparison import Comparison, compare
from grader.training.folds import held_out_part
from grader.training.loop import Progress
from grader.training.presets import find_preset
from grader.training.regression import regress
from grader.training.starting_point import starting_point
from grader.training.word_order import calibrated, fit_tables

METHODS = {
    "heads": "a head for each question, cross-fitted",
    "brief": "briefly fine-tuned, cross-fitted",
    "full": "fine-tuned",
}
ARCHITECTURES = ("asrrn", "sentence-lstm")

FULL_FROM = 1000
"""With fewer grades than this, too few can be spared for validation."""

BRIEF_FROM = 25
"""With fewer grades for each question than this, tuning the network gains nothing."""

_FEWEST_GRADES = 10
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
    preset: str = "default",
    architecture: str = "asrrn",
    folds: int | None = None,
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
    `steps` is given, else `brief` with 25 or more for each question, else `heads`. The sentence-LSTM has
    one way to train, which `folds` cross-validates.
    """
    output = Path(output)
    check_precision(precision)
    settings = find_preset(preset, own_encoder=bool(encoder))
    place = _torch_device(device)
    bank = questions if isinstance(questions, Mapping) else read_questions(Path(questions))
    sources = list(graded) if isinstance(graded, list | tuple) else [graded]
    training, left_out = read_labelled(sources, bank, columns)
    _require(len(training), f"{', '.join(map(name_of, sources))} has {len(training)} graded answers")
    by_sentence = _is_by_sentence(architecture, method, steps, folds)
    method = "full" if by_sentence else _method(method, training, customised=bool(encoder or epochs or steps))
    everything, held_out = training, training[:0]
    if validation is not None:
        held_out = _unseen(validation, training, bank, columns, left_out)
    elif method == "full" and not folds:
        spared = held_out_part(training)
        training, held_out = training[~spared], training[spared]

    with replacing(output) as folder:
        torch.manual_seed(seed)
        progress("Loading the encoder", 0)
        start = starting_point(encoder, steps, by_sentence=by_sentence)
        model, starter = start.model.to(place), start.starter
        if isinstance(model, SentenceModel):
            fitted = regress(
                model, bank, training, held_out, fold_count=folds, epochs=epochs, seed=seed, progress=progress
            )
        elif method == "full":
            fitted = methods.fine_tune(
                model, bank, training, held_out, preset=settings, epochs=epochs, seed=seed, progress=progress
            )
        else:
            fitted = methods.cross_fit(
                model, bank, training, held_out, tune=method == "brief", seed=seed, progress=progress
            )
        limit = fragmentation_limit(
            model.tokenizer.tokenise(list(training.texts)), token_kinds(model.tokenizer)
        )
        learnt = dict(fitted.heads)
        for key, rows in everything.by_question().items():
            if (name := bank[key].fingerprint) in learnt:
                learnt[name] = learnt[name].remembering(everything.texts[rows], everything.labels[rows])
        checkpoint = Checkpoint(
            model=model.cpu(),
            questions={q.id: q for q in Predictor(model, bank, fitted.heads).questions},
            heads=learnt,
            held_out=fitted.held_out,
            corrections=fitted.corrections,
            trial_questions={},
            new_questions=starter.new if starter and method == "heads" else _UNTESTED,
            fragmentation_limit=limit,
            word_order=_word_order(model, starter, training, held_out, seed, tune=method == "full"),
            origin=start.origin
            | {
                "method": "regression over a fixed encoder" if by_sentence else METHODS[method],
                "answers": len(training),
                "questions": len(fitted.heads),
                "seed": seed,
            },
        )
        save_checkpoint(checkpoint, folder / CHECKPOINT_FOLDER)
        progress("Exporting and verifying", 0)
        right = write_bundle(checkpoint, folder, precision).argmax(1) == fitted.held_out.labels
        comparison = compare(output, bank, fitted.held_out, right)
    untrained = [q.id for q in bank.values() if q.fingerprint not in fitted.heads]
    return Training(open_bundle(output), len(right), float(right.mean()), +left_out, untrained, comparison)


def _word_order(
    model: Model,
    starter: Bundle | None,
    training: LabelledAnswers,
    held_out: LabelledAnswers,
    seed: int,
    *,
    tune: bool,
) -> WordOrder:
    """The check that suits this course's writing. It only ever stops an answer that would earn credit."""

    def credited(graded: LabelledAnswers) -> Tokens:
        return model.tokenizer.tokenise(list(graded.texts[graded.labels > 0]))

    if starter and not tune:
        return calibrated(starter.word_order.tables, credited(training + held_out), starter.word_order.limit)
    if not len(held_out):
        spared = held_out_part(training)
        training, held_out = training[~spared], training[spared]
    start = starter.word_order.tables if starter else None
    tables = fit_tables(model.encoder.words.weight, model.tokenizer, list(training.texts), seed, start)
    return calibrated(tables, credited(held_out))


def _is_by_sentence(architecture: str, method: str, steps: int | None, folds: int | None) -> bool:
    if architecture not in ARCHITECTURES:
        raise GraderError(
            f"There is no architecture '{architecture}'. Choose one of: {', '.join(ARCHITECTURES)}."
        )
    by_sentence = architecture == "sentence-lstm"
    if by_sentence and (method != "auto" or steps):
        raise GraderError("--method and --steps do not apply to the sentence-LSTM. Leave them out.")
    if folds is not None and not (by_sentence and folds >= 2):
        raise GraderError("--folds takes 2 or more, and applies to --architecture sentence-lstm alone.")
    return by_sentence


def _method(method: str, training: LabelledAnswers, *, customised: bool) -> str:
    if method not in ("auto", *METHODS):
        raise GraderError(f"There is no method '{method}'. Choose auto or one of: {', '.join(METHODS)}.")
    if customised and method not in ("auto", "full"):
        raise GraderError("--encoder, --epochs and --steps apply to full fine-tuning. Leave out --method.")
    if method != "auto":
        return method
    if customised or len(training) >= FULL_FROM:
        return "full"
    return "brief" if len(training) >= BRIEF_FROM * len(training.by_question()) else "heads"


def _require(count: int, fact: str) -> None:
    if count < _FEWEST_GRADES:
        raise GraderError(f"{fact}, and training needs at least {_FEWEST_GRADES}. Grade some more.")


def _unseen(
    validation: Source,
    training: LabelledAnswers,
    bank: QuestionBank,
    columns: ReadOptions,
    left_out: Counter[str],
) -> LabelledAnswers:
    """The validation answers that are not also training answers, which would vouch for themselves."""
    graded, unused = read_labelled([validation], bank, columns)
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
