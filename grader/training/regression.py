"""Training the sentence-LSTM as its paper does: RMSprop on the squared error, over a fixed encoder."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from grader.arrays import Ints, rows_by_value
from grader.inference.heads import QuestionHead
from grader.inference.nodes import credits
from grader.inference.prediction import Predictor
from grader.networks.model import SentenceModel
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import Question, QuestionBank
from grader.responses.labelled import LabelledAnswers
from grader.training.fit_result import FitResult, cross_fitted, validated
from grader.training.folds import folds
from grader.training.heads import with_spread
from grader.training.loop import Progress
from grader.training.references import pick_for_all

_BATCH = 32
_RATE = 0.001
_EPOCHS = 20
_LINE_SCALE = 3


def regress(
    model: SentenceModel,
    questions: QuestionBank,
    training: LabelledAnswers,
    validation: LabelledAnswers,
    *,
    fold_count: int | None,
    epochs: int | None,
    seed: int,
    progress: Progress,
) -> FitResult:
    """With `fold_count`, each training answer is also graded by a reader that has not seen it."""
    progress("Encoding sentences", 0)
    sentences, counts = model.tokenizer.split(model.tokenizer.tokenise(list(training.texts)))
    calibrate_activations(model, sentences)
    with model.mixed_precision():
        encoded = model.encode_whole(sentences)
    answers = model.tensor(encoded).split(counts.tolist())
    shares = {key: credits(question) for key, question in questions.items()}
    truth = model.tensor(
        np.array([shares[q][k] for q, k in zip(training.question_ids, training.labels, strict=True)])
    )
    keys, numbers = np.unique(training.question_ids, return_inverse=True)
    # One reader serves all questions, and each has a straight line that adjusts the estimate.
    lines = torch.zeros(len(keys), 2, device=model.device, requires_grad=True)
    reader, random = model.reader, np.random.default_rng(seed)
    first_weights = copy.deepcopy(reader.state_dict())
    joint = model.read(encoded, counts, None)
    centres = np.array([joint[rows].mean(0) for _, rows in rows_by_value(numbers)])[numbers]
    own, epochs = np.arange(len(training)), epochs or _EPOCHS

    def error(rows: Ints) -> Tensor:
        padded = pad_sequence([answers[row] for row in rows], batch_first=True)
        credit = reader.credit(padded, model.tensor(centres[rows, None]))
        last = credit.gather(1, model.tensor(counts[rows, None] - 1))[:, 0]
        slope, shift = _LINE_SCALE * lines.index_select(0, model.tensor(numbers[rows])).T
        return (last + slope * last + shift - truth[rows]).square().sum()

    def batches(rows: Ints) -> list[Ints]:
        """Of answers with about as many sentences, in random order."""
        rows = rows[np.argsort(counts[rows] * random.uniform(0.7, 1.3, len(rows)))]
        return [rows[start : start + _BATCH] for start in random.permutation(range(0, len(rows), _BATCH))]

    def learn(rows: Ints, stage: str) -> dict[str, QuestionHead]:
        """The last epoch is kept. That of the least validation error keeps too close to the mean score."""
        reader.load_state_dict(first_weights)
        torch.nn.init.zeros_(lines)
        optimiser = torch.optim.RMSprop([*reader.parameters(), lines], _RATE, alpha=0.9, foreach=True)
        rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs)
        reader.train()
        for epoch in range(epochs):
            for batch in batches(rows):
                (error(batch) / _BATCH).backward()
                optimiser.step()
                optimiser.zero_grad()
            rates.step()
            progress(stage, (epoch + 1) / epochs)
        reader.eval()
        return {
            questions[key].fingerprint: _as_head(questions[key], slope, shift, encoded.shape[1])
            for key, (slope, shift) in zip(keys, lines.tolist(), strict=True)
        }

    unseen = np.zeros((len(training), max(len(question.scores) for question in questions.values())))
    if fold_count:
        fold = folds(training, fold_count, random)
        for number in np.unique(fold):
            predictor = Predictor(model, questions, learn(own[fold != number], f"Fold {number + 1}"))
            unseen[fold == number] = predictor.logits(
                training[fold == number], model.read(encoded, counts, centres)[fold == number]
            )
    heads = learn(own, "Training")

    vectors = model.read(encoded, counts, centres)
    picked, learnt = pick_for_all(questions, training, vectors), {}
    for key, rows in training.by_question().items():
        name = questions[key].fingerprint
        learnt[name] = with_spread(replace(heads[name], picked=picked[key]), vectors[rows])
    if not fold_count:
        return validated(learnt, questions, validation)
    final = Predictor(model, questions, learnt).logits(training, vectors)
    return cross_fitted(learnt, questions, training, validation, unseen, final, seed)


def _as_head(question: Question, slope: float, shift: float, size: int) -> QuestionHead:
    """What a question's line adds to the logits of `Regression`. The estimate is a vector's last entry."""
    pull = 2 * _LINE_SCALE * (len(question.scores) - 1) ** 2 * credits(question).astype(np.float32)
    weights = np.zeros((len(pull), size), np.float32)
    weights[:, -1] = slope * pull
    return QuestionHead.linear(weights, shift * pull)
