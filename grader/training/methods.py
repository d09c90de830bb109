"""Tuning AsRRN: fully, against validation answers, with many grades, and briefly, cross-fitted, with few."""

import copy
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import nn

from grader.arrays import Floats
from grader.inference.head_graph import head_logits
from grader.inference.heads import QuestionHead
from grader.inference.nodes import credits
from grader.inference.prediction import Predictor
from grader.networks.encoder import Encoder, with_silu
from grader.networks.model import Model
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import QuestionBank, Reference
from grader.responses.labelled import Grades, LabelledAnswers
from grader.training.augmentation import augmentations
from grader.training.cross_fitting import CachedNetwork, cross_fit
from grader.training.distillation import distil
from grader.training.fine_tuning import FineTuning
from grader.training.fit_result import FitResult, cross_fitted, validated
from grader.training.heads import Prior, fit_head, with_spread
from grader.training.loop import Schedule, Validation, fit
from grader.training.options import Options
from grader.training.presets import Size, find_preset
from grader.training.pruning import prune
from grader.training.references import pick_for_all, with_picked
from grader.training.run import Run
from grader.training.teacher import Teacher

_CONTRASTIVE_WITH_MANY_GRADES = 0.01
"""Many grades say more about a score than its few references do."""

_BRIEFLY = Schedule(epochs=2, encoder_rate=1.5e-4)
_BRIEF_BATCH = 16
_NGRAMS_ALONE = Prior(vector=0, wording=2)
_NGRAM_WEIGHTS = (0, 0.25, 0.5, 0.75, 1, 1.5)


@dataclass(frozen=True)
class Tuned:
    """What tuning gave beside the network: linear terms, and their best blend with the n-gram models."""

    heads: Mapping[str, QuestionHead]
    ngram_weight: float
    logits: Floats
    figures: Validation


def fine_tune(model: Model, questions: QuestionBank, grades: Grades, options: Options, run: Run) -> FitResult:
    """Train every weight, then add each question's n-gram model with the weight that validation supports."""
    training, validation = grades.training, grades.validation
    preset = find_preset(options.preset, own_encoder=bool(options.encoder))
    tokens = model.tokenizer.tokenise(list(training.texts))
    run.progress("Reading the answers", 0)
    teacher = Teacher.of(model, questions, grades, options.seed, run) if preset.sizes else None
    picked = teacher.picked if teacher else _pick(model, questions, training)
    complete = with_picked(questions, picked)

    ngram_heads = _ngram_heads(model, questions, training, options.seed)
    ngram_logits = np.zeros((len(validation), max(len(question.scores) for question in questions.values())))
    for key, rows in validation.by_question().items():
        if head := ngram_heads.get(key):
            zeros = np.zeros((len(rows), 1))
            own = model.tokenizer.tokenise(list(validation.texts[rows]))
            ngram_logits[rows, : len(head.bias)] = head_logits(head, zeros, own)

    def tune(stage: str) -> Tuned:
        task = FineTuning(
            model,
            complete,
            training,
            options.seed,
            batch=preset.batch,
            augment=True,
            contrastive_weight=_CONTRASTIVE_WITH_MANY_GRADES,
            teacher=teacher,
        )

        def best_blend() -> Tuned:
            heads = task.heads()
            with model.mixed_precision():
                own = Predictor(model, complete, heads).logits(validation)
            blends = ((weight, own + weight * ngram_logits) for weight in _NGRAM_WEIGHTS)
            found = (
                Tuned(heads, w, logits, Validation.of(logits, validation.labels)) for w, logits in blends
            )
            return min(found, key=lambda tuned: tuned.figures.loss)

        schedule = Schedule(options.epochs or preset.epochs(len(training)), preset.encoder_rate)
        fit(model, task, schedule, run, lambda: best_blend().figures, stage=stage)
        return best_blend()

    if teacher:
        tuned = tune_smallest(model, preset.sizes, teacher, tune, options.seed, run)
    else:
        tuned = tune("Training")

    run.progress("Fitting the heads", 0)
    calibrate_activations(model, tokens)
    with model.mixed_precision():
        vectors = model.encode(tokens)
    heads, weight = dict(tuned.heads), tuned.ngram_weight
    for key, rows in training.by_question().items():
        name, ngram_head = questions[key].fingerprint, ngram_heads[key]
        blend = replace(
            ngram_head,
            weights=heads[name].weights,
            bias=heads[name].bias + weight * ngram_head.bias,
            ngram_weights=weight * ngram_head.ngram_weights,
            picked=picked.get(key, ()),
        )
        heads[name] = with_spread(blend, vectors[rows])
    return validated(heads, questions, grades)


def _pick(
    model: Model, questions: QuestionBank, training: LabelledAnswers
) -> Mapping[str, tuple[Reference, ...]]:
    lacking = {q.id for q in questions.values() if set(q.scores) - {r.score for r in q.references}}
    answers = training[np.array([question_id in lacking for question_id in training.question_ids])]
    with model.mixed_precision():
        return (
            pick_for_all(questions, answers, model.encode_texts(list(answers.texts))) if len(answers) else {}
        )


def tune_smallest(
    model: Model, sizes: Sequence[Size], teacher: Teacher, tune: Callable[[str], Tuned], seed: int, run: Run
) -> Tuned:
    """Cut and tune the model at each size in turn until one keeps up with the teacher, and keep the best."""
    whole = model.encoder, model.graph
    tried: list[tuple[Tuned, Encoder, nn.Module]] = []
    for size in sizes:
        model.encoder, model.graph = copy.deepcopy(whole)
        prune(model, teacher.tokens, *size)
        model.encoder = with_silu(model.encoder).to(model.device)
        name = f"{len(size.layers)} layers"
        distil(model, teacher, seed, run, f"Distilling into {name}")
        tuned = tune(f"Training {name}" if tried else "Training")
        tried.append((tuned, model.encoder, model.graph))
        if not teacher.clearly_beats(tuned.logits):
            break
        run.progress(f"With {name} it does worse than the uncut starter with heads", 0)
    tuned, model.encoder, model.graph = min(tried, key=lambda one: one[0].figures.loss)
    return tuned


def _ngram_heads(
    model: Model, questions: QuestionBank, training: LabelledAnswers, seed: int
) -> dict[str, QuestionHead]:
    """Heads over the n-grams alone. Without augmentation, they would credit a negated answer."""
    augmented, heads = training + augmentations(questions, training, random.Random(seed)), {}
    for key, rows in augmented.by_question().items():
        zeros = np.zeros((len(rows), len(questions[key].scores)))
        heads[key] = fit_head(
            zeros[:, :1],
            model.tokenizer.tokenise(list(augmented.texts[rows])),
            augmented.labels[rows],
            zeros,
            credits(questions[key]),
            _NGRAMS_ALONE,
            int((rows >= len(training)).sum()),
        )
    return heads


def tune_briefly(
    model: Model, questions: QuestionBank, grades: Grades, options: Options, run: Run
) -> FitResult:
    """Two epochs and then the heads, once for each fold and last on all the grades."""
    # Few grades teach the lower layers nothing, and leaving them as they are saves a third of the time.
    encoder = model.encoder
    for part in (encoder.positions, encoder.norm, encoder.layers[: len(encoder.layers) // 2]):
        part.requires_grad_(False)
    initial_weights = {name: weight.clone() for name, weight in model.state_dict().items()}

    def tune(complete: QuestionBank, answers: LabelledAnswers) -> CachedNetwork:
        model.load_state_dict(initial_weights)
        task = FineTuning(model, complete, answers, options.seed, batch=_BRIEF_BATCH, augment=False)
        fit(model, task, _BRIEFLY, Run())
        return CachedNetwork(model, model.mixed_precision)

    untuned = CachedNetwork(model, model.mixed_precision)
    heads, out_of_fold = cross_fit(
        untuned, questions, grades.training, tune=tune, seed=options.seed, progress=run.progress
    )
    calibrate_activations(model, model.tokenizer.tokenise(list(grades.training.texts)))
    return cross_fitted(heads, questions, grades, out_of_fold, options.seed)
