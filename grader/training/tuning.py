"""The trainings that change the network's weights. These need torch."""

import numpy as np
import torch

from grader.errors import GraderError
from grader.inference.bundle import Bundle
from grader.inference.calibration import Calibration
from grader.inference.word_order import WordOrder
from grader.networks.checkpoint import Checkpoint
from grader.networks.model import Model
from grader.responses.labelled import Grades
from grader.scoring.legibility import fragmentation_limit, token_kinds
from grader.training.course import Course
from grader.training.cross_encoding import blend, tune_cross_encoder
from grader.training.folds import held_out_part
from grader.training.methods import fine_tune, tune_briefly
from grader.training.options import Options
from grader.training.regression import regress
from grader.training.run import Run
from grader.training.starting_point import starting_point
from grader.training.state import credited_tokens, describe, training_state
from grader.training.word_order import fit_tables

_FIT = {"brief": tune_briefly, "full": fine_tune, "regression": regress}
_FEWEST_TO_SPLIT = 30
_UNTESTED = Calibration(temperature=2.0, evidence={})
"""Fine-tuning leaves no evidence on new questions, and makes the graph overconfident on them.
After fine-tuning on istudio, the best temperature for the starter's held-out questions is 1.7."""


def tune(course: Course, method: str, options: Options, run: Run) -> Checkpoint:
    device = _torch_device(options.device)
    grades = course.grades if method == "brief" or options.folds else _with_validation(course.grades)
    cross, new_questions = None, _UNTESTED
    if options.has_cross_encoder:  # First, so that a failed download costs no training.
        cross = tune_cross_encoder(course.questions, grades, options, run, device, brief=method == "brief")
    torch.manual_seed(options.seed)
    run.progress("Loading the encoder", 0)
    start = starting_point(options.encoder, options.steps, options.architecture)
    model = start.model.to(device)
    fitted = _FIT[method](model, course.questions, grades, options, run)
    if cross:
        run.progress("Blending the two networks", 0)
        fitted = blend(model, cross, course.questions, fitted, options.seed)
        new_questions = Calibration(_UNTESTED.temperature * (1 + cross.model.config.weight), evidence={})
    if start.starter and method == "brief":
        known = start.starter.word_order
        word_order = WordOrder.calibrated(
            known.tables, credited_tokens(model.tokenizer, grades.both), known.limit
        )
    else:
        word_order = _fit_word_order(model.cpu(), start.starter, _with_validation(grades), options.seed)
    tokens = model.tokenizer.tokenise(list(grades.training.texts))
    state = training_state(
        course,
        fitted,
        describe(start.origin, method, grades.training, options.seed),
        new_questions=new_questions,
        fragmentation_limit=fragmentation_limit(tokens, token_kinds(model.tokenizer)),
        word_order=word_order,
    )
    return Checkpoint(**vars(state), model=model.cpu())


def _with_validation(grades: Grades) -> Grades:
    """With a tenth of the training answers held out, for the questions that have no validation answers."""
    training, validated = grades.training, set(grades.validation.question_ids)
    rows = np.flatnonzero([question_id not in validated for question_id in training.question_ids])
    if validated and len(rows) < _FEWEST_TO_SPLIT:
        return grades
    spared = np.zeros(len(training), bool)
    spared[rows] = held_out_part(training[rows])
    if not validated and not spared.any():
        raise GraderError(
            "These answers are too few or too alike to hold any out. Grade more, or give --validation."
        )
    return Grades(training[~spared], grades.validation + training[spared])


def _fit_word_order(model: Model, starter: Bundle | None, grades: Grades, seed: int) -> WordOrder:
    start = starter.word_order.tables if starter else None
    texts = list(grades.training.texts)
    tables = fit_tables(model.encoder.embeddings.weight, model.tokenizer, texts, seed, start)
    return WordOrder.calibrated(tables, credited_tokens(model.tokenizer, grades.validation))


def _torch_device(device: str) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        lacking = (
            "no GPU with a working driver was found" if torch.version.cuda else "this torch is a CPU build"
        )
        raise GraderError(f"Cannot use --device cuda: {lacking}. Use --device cpu to train without a GPU.")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
