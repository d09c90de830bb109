"""The two ways to learn a course: fine-tuning on many grades, and cross-fitting on few."""

from dataclasses import dataclass, replace

import numpy as np

from grader.calibration import fitted_loss
from grader.export.quantisation import measure_ranges
from grader.graded import RANDOM, VARIED, Graded
from grader.learnt import Learnt
from grader.nodes import credits, question_nodes
from grader.prediction import Predictor
from grader.questions import Question, QuestionBank, Reference
from grader.tokens import Flags, Floats, Ints
from grader.training.fine_tuning import BATCH, FineTuning
from grader.training.folds import folds
from grader.training.heads import Prior, fit_head, with_spread
from grader.training.loop import Progress, Schedule, fit
from grader.training.model import Model
from grader.training.references import pick_references, were_picked

_FOLDS = 5
_FEW_GRADES = Prior(vector=1, wording=0.5)
_WORDING_ALONE = Prior(vector=0, wording=2)
_WORDING_WEIGHTS = (0, 0.25, 0.5, 0.75, 1, 1.5)


@dataclass(frozen=True)
class Lessons:
    """What was learnt about each question, and the answers that can vouch for it. See `Checkpoint`."""

    learnt: dict[str, Learnt]
    held_out: Graded
    corrections: Floats


def _pick(questions: QuestionBank, graded: Graded, vectors: Floats) -> dict[str, tuple[Reference, ...]]:
    return {
        key: pick_references(questions[key], list(graded.texts[rows]), graded.levels[rows], vectors[rows])
        for key, rows in graded.by_question().items()
    }


def _completed(questions: QuestionBank, picked: dict[str, tuple[Reference, ...]]) -> QuestionBank:
    return {key: replace(q, references=q.references + picked.get(key, ())) for key, q in questions.items()}


def fine_tune(
    model: Model,
    questions: QuestionBank,
    training: Graded,
    validation: Graded,
    *,
    epochs: int | None,
    seed: int,
    progress: Progress,
) -> Lessons:
    """Train every weight, then add each question's n-grams with the weight that validation supports."""
    tokens = model.vocabulary.tokenise(list(training.texts))
    progress("Picking references", 0)
    with model.mixed_precision():
        lacking = {q.id for q in questions.values() if set(q.scores) - {r.score for r in q.references}}
        rows: Ints = np.flatnonzero([question_id in lacking for question_id in training.question_ids])
        picked = _pick(questions, training[rows], model.encode(tokens.take(rows))) if len(rows) else {}
    complete = _completed(questions, picked)

    task = FineTuning(model, complete, training, validation, seed)
    schedule = Schedule(epochs or int(np.clip(round(1300 * BATCH / len(training)), 3, 8)))
    fit(model, task, schedule, progress)

    progress("Fitting n-grams", 0)
    measure_ranges(model, tokens)
    with model.mixed_precision():
        vectors, validation_vectors = model.encode(tokens), model.encode_texts(list(validation.texts))
    network, wording = task.learnt(), {}
    for key, rows in training.by_question().items():
        question = questions[key]
        nothing = np.zeros((len(rows), len(question.scores)))
        head = fit_head(
            vectors[rows, :1],
            tokens.take(rows),
            training.levels[rows],
            nothing,
            credits(question),
            _WORDING_ALONE,
        )
        whole = replace(
            network[question.fingerprint], ngrams=head.ngrams, idf=head.idf, picked=picked.get(key, ())
        )
        wording[question.fingerprint] = with_spread(whole, vectors[rows]), head

    def blended(weight: float) -> dict[str, Learnt]:
        return {
            key: replace(
                whole, bias=whole.bias + weight * head.bias, ngram_weights=weight * head.ngram_weights
            )
            for key, (whole, head) in wording.items()
        }

    alone, both = (
        Predictor(model, complete, blended(w)).logits(validation, validation_vectors) for w in (0, 1)
    )
    added = _difference(both, alone)
    weight = min(_WORDING_WEIGHTS, key=lambda w: fitted_loss(alone + w * added, validation.levels))
    fair = ~were_picked(questions, validation)
    return Lessons(blended(weight), validation[fair], np.zeros_like(alone[fair]))


def cross_fit(
    model: Model,
    questions: QuestionBank,
    training: Graded,
    validation: Graded,
    *,
    seed: int,
    progress: Progress,
) -> Lessons:
    """Leave the network as it is, and fit each question's head on all its grades.

    Every grade is also predicted by a head that was fitted without it, references picked anew.
    """
    progress("Reading the answers", 0)
    tokens = model.vocabulary.tokenise(list(training.texts))
    vectors = model.encode(tokens)
    network = _Remembering(model, dict(zip(training.texts, vectors, strict=True)))

    def learn(chosen: Ints) -> dict[str, Learnt]:
        graded = training[chosen]
        picked = _pick(questions, graded, vectors[chosen])
        complete = _completed(questions, picked)
        learnt = {}
        for key, places in graded.by_question().items():
            question, rows = complete[key], chosen[places]
            offsets = network.graph_logits(question, training[rows])
            head = fit_head(
                vectors[rows],
                tokens.take(rows),
                training.levels[rows],
                offsets,
                credits(question),
                _FEW_GRADES,
            )
            head = replace(head, picked=picked[key])
            learnt[question.fingerprint] = with_spread(head, vectors[rows])
        return learnt

    learnt = learn(np.arange(len(training)))
    final = Predictor(model, questions, learnt).logits(training, vectors)
    corrections = np.zeros((len(training) + len(validation), final.shape[1]))
    fold = folds(training, _FOLDS, np.random.default_rng(seed))
    for number in np.unique(fold):
        progress("Cross-fitting", number / _FOLDS)
        rows = np.flatnonzero(fold == number)
        unseen = Predictor(model, questions, learn(np.flatnonzero(fold != number))).logits(
            training[rows], vectors[rows]
        )
        corrections[rows] = _difference(unseen, final[rows])
    right = (final + corrections[: len(training)]).argmax(1) == training.levels
    fair = np.append(fair_share(training, right, np.random.default_rng(seed)), np.ones(len(validation), bool))
    fair &= ~were_picked(questions, training + validation)
    return Lessons(learnt, (training + validation)[fair], corrections[fair])


def fair_share(graded: Graded, right: Flags, random: np.random.Generator) -> Flags:
    """Which answers may serve as evidence, given which of them were scored right.

    The answers that `sample` picked for their variety may be easier than a class's answers are. Where the
    model did better on them than on the random ones, successes are set aside until it did not.
    """
    varied, by_chance = graded.sampled == VARIED, graded.sampled == RANDOM
    fair = np.ones(len(graded), bool)
    if misses := (by_chance & ~right).sum():
        odds = (by_chance & right).sum() / misses
        allowed = int(odds * (varied & ~right).sum())
        fair[random.permutation(np.flatnonzero(varied & right))[allowed:]] = False
    return fair


def _difference(logits: Floats, others: Floats) -> Floats:
    """`logits - others`, with zeros past the end of a short scale."""
    return np.subtract(logits, others, out=np.zeros_like(logits), where=np.isfinite(logits))


@dataclass(frozen=True)
class _Remembering:
    """The graph over a fixed encoder, which reads each text only once."""

    model: Model
    vectors: dict[str, Floats]

    def encode(self, texts: list[str]) -> Floats:
        if new := [text for text in dict.fromkeys(texts) if text not in self.vectors]:
            self.vectors.update(zip(new, self.model.encode_texts(new), strict=True))
        return np.stack([self.vectors[text] for text in texts])

    def graph_logits(self, question: Question, graded: Graded) -> Floats:
        """An answer that was picked as a reference is graded without that reference, as new answers are."""
        (nodes,) = question_nodes([question], self.encode)
        itself = np.array(
            [[text.strip() == r.text for r in question.references] or [False] for text in graded.texts]
        )
        nodes = nodes._replace(membership=nodes.membership * ~itself[..., None])
        return self.model.relate(self.encode(list(graded.texts)), self.model.hold(nodes))[0]
