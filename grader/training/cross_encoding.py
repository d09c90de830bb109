"""Tuning the accurate preset's cross-encoder, and blending it with AsRRN."""

import os
import random
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from grader.arrays import Floats, Ints
from grader.inference.calibration import fitted_loss
from grader.inference.pairs import indices_in, level_weights, pairs, read, top_references
from grader.inference.prediction import Predictor
from grader.inference.tokens import Tokens
from grader.networks.cross_encoder import CrossModel
from grader.networks.model import Model
from grader.networks.nli import NLI_MODEL, load_nli
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import QuestionBank
from grader.responses.labelled import Grades, LabelledAnswers
from grader.training.augmentation import augmentations
from grader.training.fine_tuning import batches_by_length
from grader.training.fit_result import FitResult, fair_share
from grader.training.folds import out_of_fold_logits
from grader.training.loop import Schedule, Validation, fit
from grader.training.options import Options
from grader.training.run import Run

_STAGE = "Cross-encoder"
_RATE = 1.2e-4
_BATCH = 24
_FOLDS = 3
_MANY_GRADES = 200
_REFERENCE_TOKENS, _WITH_MANY_GRADES = 48, 30
"""A question with many grades is learnt from them, and a long second text only costs time."""

_KERNEL_CACHES = {"LRU_CACHE_CAPACITY": "32", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64"}
"""On CPU, torch and oneDNN each keep the kernels of 1,024 shapes. Attention's shapes seldom recur, and their
kernels would hold gigabytes. The limits are read at the process's first bf16 product."""

_CALIBRATION_PAIRS = 400
_WEIGHTS = (0.125, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4)


def _epochs(answers: int) -> int:
    """Enough passes to see about 14,000 answers."""
    return min(max(round(14_000 / answers), 2), 5)


class _Batch(NamedTuple):
    pairs: Tokens
    question_indices: Ints
    labels: Ints


class PairTuning:
    """The task of `loop.fit` for the cross-encoder."""

    def __init__(
        self, model: CrossModel, questions: QuestionBank, training: LabelledAnswers, seed: int
    ) -> None:
        self.model, self.questions, self.training = model, questions, training
        self.random = np.random.default_rng(seed)
        weights = [torch.from_numpy(level_weights(question)).T for question in questions.values()]
        self.level_weights = nn.utils.rnn.pad_sequence(weights, batch_first=True).to(model.device)

    def parameters(self) -> list[nn.Parameter]:
        return []

    def epoch(self) -> list[_Batch]:
        graded = self.training
        graded += augmentations(self.questions, graded, random.Random(self.random.random()))
        indices = indices_in(self.questions, graded)
        tokens = pairs(self.model, list(self.questions.values()), indices, list(graded.texts))
        parts = batches_by_length(tokens.lengths, _BATCH, self.random)
        return [_Batch(tokens.take(rows), indices[rows], graded.labels[rows]) for rows in parts]

    def loss(self, batch: _Batch, *, warmed_up: bool) -> Tensor:
        model = self.model
        with model.mixed_precision():
            outputs = model.vectors(batch.pairs, padding=0.35)
        weights = self.level_weights[model.tensor(batch.question_indices)]
        logits = (weights * outputs[:, None]).sum(-1).masked_fill(~weights.any(-1), -torch.inf)
        return nn.functional.cross_entropy(logits, model.tensor(batch.labels))


@dataclass(frozen=True)
class TunedCrossEncoder:
    model: CrossModel
    out_of_fold: dict[tuple[str, str], Floats]
    """If it was cross-fitted, each training answer's logits from its fold, by question id and text."""


def tune_cross_encoder(
    questions: QuestionBank, grades: Grades, options: Options, run: Run, device: torch.device, *, brief: bool
) -> TunedCrossEncoder:
    """Tune against the validation answers, or else, if `brief`, once for each fold and last on all grades."""
    for name, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(name, capacity)
    run.progress("Loading the cross-encoder", 0)
    model, training = load_nli(options.cross_encoder or NLI_MODEL).to(device), grades.training
    graded = [questions[key] for key in training.by_question()]
    model.config = msgspec.structs.replace(
        model.config,
        reference_tokens=_WITH_MANY_GRADES
        if len(training) >= _MANY_GRADES * len(graded)
        else _REFERENCE_TOKENS,
        learnt_without_references=tuple(sorted({q.content_key for q in graded if not top_references(q)})),
    )
    schedule, out_of_fold = Schedule(options.epochs or _epochs(len(training)), _RATE), {}
    if brief:
        out_of_fold = _cross_fit(model, questions, training, schedule, options.seed, run)

    def validate() -> Validation:
        return Validation.of(_logits(model, questions, grades.validation), grades.validation.labels)

    task = PairTuning(model, questions, training, options.seed)
    fit(model, task, schedule, run, None if brief else validate, stage=_STAGE)
    sample = training[np.random.default_rng(0).permutation(len(training))[:_CALIBRATION_PAIRS]]
    sample_pairs = pairs(model, list(questions.values()), indices_in(questions, sample), list(sample.texts))
    calibrate_activations(model, sample_pairs)
    return TunedCrossEncoder(model, out_of_fold)


def _cross_fit(
    model: CrossModel,
    questions: QuestionBank,
    graded: LabelledAnswers,
    schedule: Schedule,
    seed: int,
    run: Run,
) -> dict[tuple[str, str], Floats]:
    """Leaves the model's weights as they were."""
    initial = {
        name: weight.detach().clone() for name, weight in model.named_parameters() if weight.requires_grad
    }

    def predict(fold: int, train_rows: Ints, test_rows: Ints) -> Floats:
        if len(train_rows):
            task = PairTuning(model, questions, graded[train_rows], seed)
            fit(model, task, schedule, run, stage=f"{_STAGE}, fold {fold + 1}")
        logits = _logits(model, questions, graded[test_rows])
        model.load_state_dict(initial, strict=False)
        return logits

    logits = out_of_fold_logits(graded, _FOLDS, np.random.default_rng(seed), predict)
    return dict(zip(zip(graded.question_ids, graded.texts, strict=True), logits, strict=True))


def _logits(model: CrossModel, questions: QuestionBank, answers: LabelledAnswers) -> Floats:
    """[N, K] for the longest scale, with -inf past the end of a shorter one."""
    bank, indices = list(questions.values()), indices_in(questions, answers)
    levels = np.array([len(question.scores) for question in bank])
    with model.mixed_precision():
        own = read(model, bank, indices, pa.array(answers.texts, pa.string())).logits
    assert own is not None
    own = np.pad(own, ((0, 0), (0, levels.max() - own.shape[1])))
    return np.where(np.arange(levels.max()) < levels[indices, None], own, -np.inf)


def blend(
    model: Model, tuned: TunedCrossEncoder, questions: QuestionBank, fitted: FitResult, seed: int
) -> FitResult:
    """Give `model` the cross-encoder, at the weight that the held-out answers support."""
    answers, in_fold = fitted.held_out, ~np.isnan(fitted.out_of_fold_logits[:, 0])
    asrrn, cross = np.zeros((2, len(answers), max(len(question.scores) for question in questions.values())))
    if in_fold.any():
        keys = zip(answers.question_ids[in_fold], answers.texts[in_fold], strict=True)
        asrrn[in_fold], cross[in_fold] = (
            fitted.out_of_fold_logits[in_fold],
            [tuned.out_of_fold[k] for k in keys],
        )
    if not in_fold.all():
        with model.mixed_precision():
            asrrn[~in_fold] = Predictor(model, questions, fitted.heads).logits(answers[~in_fold])
        cross[~in_fold] = _logits(tuned.model, questions, answers[~in_fold])
    # Dividing keeps the logits within the range of the temperatures that are tried.
    weight = min(_WEIGHTS, key=lambda w: fitted_loss((asrrn + w * cross) / (1 + w), answers.labels))
    tuned.model.config = msgspec.structs.replace(tuned.model.config, weight=weight)
    model.cross_encoder = tuned.model
    if not in_fold.any():
        return fitted
    blended, fair = asrrn + weight * cross, fitted.fair.copy()
    right = blended.argmax(1) == answers.labels
    fair[in_fold] = fair_share(answers[in_fold], right[in_fold], np.random.default_rng(seed))
    return replace(fitted, fair=fair, out_of_fold_logits=np.where(in_fold[:, None], blended, np.nan))
