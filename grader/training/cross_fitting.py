"""Learning from few grades: a head for each question, and out-of-fold logits. Needs no torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from grader.arrays import Floats, Ints, rows_by_value
from grader.inference.heads import QuestionHead
from grader.inference.network import BatchDone, HeadOfEachText, Network
from grader.inference.nodes import QuestionNodes, credits, question_nodes
from grader.inference.prediction import Predictor
from grader.inference.tokens import Tokens
from grader.questions.bank import Question, QuestionBank
from grader.responses.labelled import LabelledAnswers
from grader.training.folds import out_of_fold_logits
from grader.training.heads import Prior, fit_head, with_spread
from grader.training.options import StageProgress
from grader.training.references import pick_for_all, with_picked

_FOLDS = 5
_TUNED_ANSWERS = 800
"""Where each fold tunes the network anew: folds = this / number of grades, from 2 to 5."""

_FIXED_NETWORK = Prior(vector=1, wording=0.5, trust_in_graph=1)
# A graph that was tuned on these very answers looks better on them than it is.
_TUNED_NETWORK = Prior(vector=1.7, wording=2, trust_in_graph=0.3)

Tune = Callable[[QuestionBank, LabelledAnswers], Network]
"""Gives the network after tuning on these answers, starting from the same weights at each call."""


class CachedNetwork:
    """A network whose weights do not change, so that each text is encoded once for all folds."""

    def __init__(
        self, network: Network, precision: Callable[[], AbstractContextManager[object]] = nullcontext
    ) -> None:
        self.tokenizer, self.to_device, self.relate = network.tokenizer, network.to_device, network.relate
        self.runner, self._network, self._precision = network.runner, network, precision
        self.cross_encoder = network.cross_encoder
        self._vectors: dict[bytes, Floats] = {}

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        keys = [ids.tobytes() for ids in np.split(tokens.ids, tokens.offsets[1:-1])]
        if new := {key: row for row, key in enumerate(keys) if key not in self._vectors}:
            with self._precision():
                vectors = self._network.encode(tokens.take(np.array(list(new.values()))))
            self._vectors.update(zip(new, vectors, strict=True))
        return np.array([self._vectors[key] for key in keys])


def cross_fit(
    network: Network,
    questions: QuestionBank,
    training: LabelledAnswers,
    *,
    tune: Tune | None = None,
    seed: int,
    progress: StageProgress,
) -> tuple[dict[str, QuestionHead], Floats]:
    """The heads that all the answers give, and the answers' out-of-fold logits.

    Picking references, any tuning and fitting the heads are all repeated in each fold, so that none leaks.
    """
    tokens = network.tokenizer.tokenise(list(training.texts))
    untuned_vectors = network.encode(tokens)

    def fit(rows: Ints) -> tuple[Network, dict[str, QuestionHead]]:
        answers = training[rows]
        picked = pick_for_all(questions, answers, untuned_vectors[rows])
        complete = with_picked(questions, picked)
        fitted = tune(complete, answers) if tune else network
        predictor = Predictor(fitted, complete, {})
        all_nodes = question_nodes([complete[key] for key in picked], predictor.encode_texts)
        vectors, heads = fitted.encode(tokens.take(rows)), {}
        for (key, own), nodes in zip(answers.by_question().items(), all_nodes, strict=True):
            question, prior = complete[key], _TUNED_NETWORK if tune else _FIXED_NETWORK
            logits = _graph_logits(fitted, question, nodes, answers[own], vectors[own])
            head = fit_head(
                vectors[own], tokens.take(rows[own]), answers.labels[own], logits, credits(question), prior
            )
            heads[question.fingerprint] = with_spread(replace(head, picked=picked[key]), vectors[own])
        return fitted, heads

    count = int(np.clip(round(_TUNED_ANSWERS / len(training)), 2, _FOLDS)) if tune else _FOLDS

    def predict(fold: int, train_rows: Ints, test_rows: Ints) -> Floats:
        progress("Learning", (fold + 0.5) / (count + 1))
        fitted, heads = fit(train_rows) if len(train_rows) else (network, {})
        return Predictor(fitted, questions, heads).logits(training[test_rows])

    out_of_fold = out_of_fold_logits(training, count, np.random.default_rng(seed), predict)
    progress("Learning", count / (count + 1))
    return fit(np.arange(len(training)))[1], out_of_fold


def _graph_logits(
    network: Network, question: Question, nodes: QuestionNodes, answers: LabelledAnswers, vectors: Floats
) -> Floats:
    """An answer that is itself a reference is graded without that reference, as a new answer would be."""
    indices = {reference.text: index for index, reference in enumerate(question.references)}
    logits = np.empty((len(answers), len(question.scores)), np.float32)
    for own, rows in rows_by_value(np.array([indices.get(text.strip(), -1) for text in answers.texts])):
        others = np.arange(nodes.membership.shape[1]) != own
        masked = nodes._replace(membership=nodes.membership * others[:, None])
        logits[rows] = network.relate(vectors[rows], network.to_device(masked))[0]
    return logits
