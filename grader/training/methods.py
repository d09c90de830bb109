"""Tuning AsRRN: fully, against validation answers, with many grades, and briefly, cross-fitted, with few."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from grader.arrays import Floats
from grader.inference.prediction import Predictor
from grader.networks.encoder import with_silu
from grader.networks.model import Model
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import QuestionBank, Reference
from grader.responses.labelled import Grades, LabelledAnswers
from grader.training.blending import ConvexHeads, Term, best_blend
from grader.training.cross_fitting import CachedNetwork, cross_fit
from grader.training.distillation import distil
from grader.training.fine_tuning import FineTuning
from grader.training.fit_result import FitResult, cross_fitted, validated
from grader.training.heads import with_spread
from grader.training.loop import Schedule, Validation, fit
from grader.training.options import Options
from grader.training.presets import Size, find_preset
from grader.training.pruning import prune
from grader.training.references import pick_for_all, with_picked
from grader.training.run import Run
from grader.training.teacher import Teacher

_CONTRASTIVE_WITH_MANY_GRADES = 0.01
"""Many grades say more about a score than its few references do."""

_ORDINAL_WEIGHT = 4

_BRIEFLY = Schedule(epochs=2, encoder_rate=1.5e-4)
_BRIEF_BATCH = 16


@dataclass(frozen=True)
class Tuned:
    """What tuning gave beside the network: the heads, and the training answers' vectors."""

    blend: Term
    vectors: Floats


def fine_tune(model: Model, questions: QuestionBank, grades: Grades, options: Options, run: Run) -> FitResult:
    """Train every weight, then blend in each question's convex heads."""
    training, validation = grades.training, grades.validation
    preset = find_preset(options.preset, own_encoder=bool(options.encoder))
    run.progress("Reading the answers", 0)
    teacher = Teacher.of(model, questions, grades, options.seed, run) if preset.sizes else None
    picked = (
        {key: teacher.heads[questions[key].fingerprint].picked for key in training.by_question()}
        if teacher
        else _pick(model, questions, training)
    )
    complete = with_picked(questions, picked)

    convex = ConvexHeads(model, questions, grades, options.seed)
    ngrams = convex.over_ngrams()

    def tune(stage: str) -> Tuned:
        task = FineTuning(
            model,
            complete,
            training,
            options.seed,
            batch=preset.batch,
            augment=True,
            contrastive_weight=_CONTRASTIVE_WITH_MANY_GRADES,
            ordinal_weight=_ORDINAL_WEIGHT,
            teacher=teacher,
        )

        def blend(*terms: Term) -> Term:
            heads = task.heads()
            with model.mixed_precision():
                own = Term(heads, Predictor(model, complete, heads).logits(validation))
            return best_blend(own, terms, validation.labels)

        schedule = Schedule(options.epochs or preset.epochs(len(training)), preset.encoder_rate)
        fit(
            model,
            task,
            schedule,
            run,
            lambda: Validation.of(blend(ngrams).logits, validation.labels),
            stage=stage,
        )
        run.progress("Fitting the heads", 0)
        refitted, vectors = convex.over_vectors(model)
        return Tuned(blend(ngrams, refitted), vectors)

    if teacher:
        tuned = tune_smallest(model, preset.sizes, teacher, tune, options.seed, run)
    else:
        tuned = tune("Training")

    calibrate_activations(model, model.tokenizer.tokenise(list(training.texts)))
    heads = dict(tuned.blend.heads)
    for key, rows in training.by_question().items():
        name = questions[key].fingerprint
        heads[name] = with_spread(replace(heads[name], picked=picked.get(key, ())), tuned.vectors[rows])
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
    """Cut and tune the model at each size in turn until one keeps up with the teacher.

    If none does, the grades support no cut, and the teacher itself is the model.
    """
    whole = model.encoder, model.graph
    for size in sizes:
        model.encoder, model.graph = copy.deepcopy(whole)
        prune(model, teacher.tokens, *size)
        model.encoder = with_silu(model.encoder).to(model.device)
        name = f"{len(size.layers)} layers"
        distil(model, teacher, seed, run, f"Distilling into {name}")
        tuned = tune("Training" if size == sizes[0] else f"Training {name}")
        if not teacher.clearly_beats(tuned.blend.logits):
            return tuned
        run.progress(f"With {name} it does worse than the uncut starter with heads", 0)
    model.encoder, model.graph = whole
    return Tuned(Term(teacher.heads, teacher.validation_logits), teacher.vectors)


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
