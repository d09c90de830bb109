"""The two ways to learn a course: against validation answers with many grades, and cross-fitted with few."""

import random
from dataclasses import replace

import numpy as np

from grader.arrays import Floats, Ints
from grader.inference.calibration import fitted_loss
from grader.inference.heads import QuestionHead
from grader.inference.nodes import credits, question_nodes
from grader.inference.prediction import Predictor
from grader.networks.model import Model
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import QuestionBank, Reference
from grader.responses.labelled import LabelledAnswers
from grader.training.augmentation import decoys
from grader.training.fine_tuning import FineTuning
from grader.training.fit_result import FitResult, cross_fitted, validated
from grader.training.folds import folds
from grader.training.heads import Prior, fit_head, with_spread
from grader.training.loop import Progress, Schedule, fit
from grader.training.presets import Preset
from grader.training.pruning import prune
from grader.training.references import pick_for_all

_CROSS_FITTED_ANSWERS = 800
"""Each fold trains anew, so there are about as many folds as this is times the number of grades."""

_CONTRASTIVE_WITH_MANY_GRADES = 0.01
"""Many grades say more about a score than its few references do."""

_BRIEFLY = Schedule(epochs=2, encoder_rate=1.5e-4)
_BRIEF_BATCH = 16
_FIXED_NETWORK = Prior(vector=1, wording=0.5, trust_in_graph=1)
# A graph that was tuned on these very answers looks better on them than it is.
_TUNED_NETWORK = Prior(vector=1.7, wording=2, trust_in_graph=0.3)
_WORDING_ALONE = Prior(vector=0, wording=2)
_WORDING_WEIGHTS = (0, 0.25, 0.5, 0.75, 1, 1.5)


def _completed(questions: QuestionBank, picked: dict[str, tuple[Reference, ...]]) -> QuestionBank:
    return {key: replace(q, references=q.references + picked.get(key, ())) for key, q in questions.items()}


def fine_tune(
    model: Model,
    questions: QuestionBank,
    training: LabelledAnswers,
    validation: LabelledAnswers,
    *,
    preset: Preset,
    epochs: int | None,
    seed: int,
    progress: Progress,
) -> FitResult:
    """Train every weight, then add each question's n-grams with the weight that validation supports."""
    tokens = model.tokenizer.tokenise(list(training.texts))
    progress("Picking references", 0)
    with model.mixed_precision():
        lacking = {q.id for q in questions.values() if set(q.scores) - {r.score for r in q.references}}
        rows: Ints = np.flatnonzero([question_id in lacking for question_id in training.question_ids])
        picked = pick_for_all(questions, training[rows], model.encode(tokens.take(rows))) if len(rows) else {}
    complete = _completed(questions, picked)

    wording = _wording_heads(model, questions, training, seed)
    added = np.zeros((len(validation), max(len(question.scores) for question in questions.values())))
    for key, rows in validation.by_question().items():
        if head := wording.get(key):
            nothing = np.zeros((len(rows), 1))
            own = model.tokenizer.tokenise(list(validation.texts[rows]))
            added[rows, : len(head.bias)] = head.logits(nothing, nothing, own)

    if preset.cut_to:
        prune(model, tokens, *preset.cut_to)
    task = FineTuning(
        model,
        complete,
        training,
        seed,
        batch=preset.batch,
        wary=True,
        contrastive_weight=_CONTRASTIVE_WITH_MANY_GRADES,
    )

    def best_blend() -> tuple[float, float]:
        """The least validation loss, and the weight of the n-grams that gives it."""
        with model.mixed_precision():
            alone = Predictor(model, complete, task.heads()).logits(validation)
        return min((fitted_loss(alone + w * added, validation.labels), w) for w in _WORDING_WEIGHTS)

    schedule = Schedule(epochs or preset.epochs(len(training)), preset.encoder_rate)
    fit(model, task, schedule, progress, lambda: best_blend()[0])

    progress("Fitting the heads", 0)
    calibrate_activations(model, tokens)
    with model.mixed_precision():
        vectors = model.encode(tokens)
    learnt, weight = dict(task.heads()), best_blend()[1]
    for key, rows in training.by_question().items():
        name, head = questions[key].fingerprint, wording[key]
        whole = replace(
            head,
            weights=learnt[name].weights,
            bias=learnt[name].bias + weight * head.bias,
            ngram_weights=weight * head.ngram_weights,
            picked=picked.get(key, ()),
        )
        learnt[name] = with_spread(whole, vectors[rows])
    return validated(learnt, questions, validation)


def _wording_heads(
    model: Model, questions: QuestionBank, training: LabelledAnswers, seed: int
) -> dict[str, QuestionHead]:
    """A head over the n-grams alone. Without the decoys, it would give a negated answer its credit back."""
    mixed, heads = training + decoys(questions, training, random.Random(seed)), {}
    for key, rows in mixed.by_question().items():
        nothing = np.zeros((len(rows), len(questions[key].scores)))
        heads[key] = fit_head(
            nothing[:, :1],
            model.tokenizer.tokenise(list(mixed.texts[rows])),
            mixed.labels[rows],
            nothing,
            credits(questions[key]),
            _WORDING_ALONE,
            made_up=int((rows >= len(training)).sum()),
        )
    return heads


def cross_fit(
    model: Model,
    questions: QuestionBank,
    training: LabelledAnswers,
    validation: LabelledAnswers,
    *,
    tune: bool,
    seed: int,
    progress: Progress,
) -> FitResult:
    """Tune the network briefly, if at all, and fit each question's head, on all the grades.

    Before that, the same is done without each fold in turn, to see how its answers would have been graded.
    """
    tokens = model.tokenizer.tokenise(list(training.texts))
    with model.mixed_precision():
        first_vectors = model.encode(tokens)
    first_weights = {name: weight.clone() for name, weight in model.state_dict().items()}

    def learn(chosen: Ints) -> tuple[dict[str, QuestionHead], Floats]:
        """The heads, and the vectors of all the answers."""
        graded, vectors = training[chosen], first_vectors
        picked = pick_for_all(questions, graded, vectors[chosen])
        complete = _completed(questions, picked)
        if tune:
            model.load_state_dict(first_weights)
            task = FineTuning(model, complete, graded, seed, batch=_BRIEF_BATCH, wary=False)
            fit(model, task, _BRIEFLY, lambda stage, share: None)
        with model.mixed_precision():
            vectors = model.encode(tokens) if tune else vectors
            nodes = question_nodes([complete[key] for key in picked], model.encode_texts)
        learnt = {}
        for (key, places), own in zip(graded.by_question().items(), nodes, strict=True):
            question, rows = complete[key], chosen[places]
            # An answer that was picked as a reference is graded without that reference, as new ones are.
            itself = np.array(
                [[t.strip() == r.text for r in question.references] or [False] for t in training.texts[rows]]
            )
            own = own._replace(membership=own.membership * ~itself[..., None])
            logits = model.relate(vectors[rows], model.to_device(own))[0]
            prior = _TUNED_NETWORK if tune else _FIXED_NETWORK
            head = fit_head(
                vectors[rows], tokens.take(rows), training.labels[rows], logits, credits(question), prior
            )
            learnt[question.fingerprint] = with_spread(replace(head, picked=picked[key]), vectors[rows])
        return learnt, vectors

    count = int(np.clip(round(_CROSS_FITTED_ANSWERS / len(training)), 2, 5)) if tune else 5
    fold = folds(training, count, np.random.default_rng(seed))
    unseen = np.zeros((len(training), max(len(question.scores) for question in questions.values())))
    for number in np.unique(fold):
        progress("Learning", (number + 0.5) / (count + 1))
        rows, others = np.flatnonzero(fold == number), np.flatnonzero(fold != number)
        learnt, vectors = learn(others) if len(others) else ({}, first_vectors)
        with model.mixed_precision():
            unseen[rows] = Predictor(model, questions, learnt).logits(training[rows], vectors[rows])
    progress("Learning", count / (count + 1))
    learnt, _ = learn(np.arange(len(training)))
    if tune:
        calibrate_activations(model, tokens)

    final = Predictor(model, questions, learnt).logits(training)
    return cross_fitted(learnt, questions, training, validation, unseen, final, seed)
