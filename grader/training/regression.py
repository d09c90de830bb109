"""Training the sentence-LSTM as its paper does: RMSprop on the squared error, over a fixed encoder."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from grader.arrays import Floats, Ints, rows_by_value
from grader.inference.heads import QuestionHead
from grader.inference.nodes import credits
from grader.inference.prediction import Predictor
from grader.inference.sentences import pool_sentences, split_sentences
from grader.networks.model import Model
from grader.networks.quantisation import calibrate_activations
from grader.networks.sentence_lstm import SentenceModel
from grader.questions.bank import Question, QuestionBank
from grader.responses.labelled import Grades
from grader.training.fit_result import FitResult, cross_fitted, validated
from grader.training.folds import out_of_fold_logits
from grader.training.heads import with_spread
from grader.training.options import Options
from grader.training.references import pick_for_all
from grader.training.run import Epoch, Run

_BATCH = 32
_RATE = 0.001
_EPOCHS = 20
_LINE_SCALE = 3


def regress(model: Model, questions: QuestionBank, grades: Grades, options: Options, run: Run) -> FitResult:
    """With `options.folds`, the evidence is out-of-fold, and else the validation answers."""
    assert isinstance(model, SentenceModel)
    run.progress("Encoding sentences", 0)
    training, tokenizer = grades.training, model.tokenizer
    sentences, counts = split_sentences(tokenizer.tokenise(list(training.texts)), tokenizer.sep_id)
    calibrate_activations(model, sentences)
    with model.mixed_precision():
        encoded = model.run_encoder(sentences)
    answers = model.tensor(encoded).split(counts.tolist())
    shares = {key: credits(question) for key, question in questions.items()}
    targets = model.tensor(
        np.array([shares[q][k] for q, k in zip(training.question_ids, training.labels, strict=True)])
    )
    keys, question_indices = np.unique(training.question_ids, return_inverse=True)
    # One reader serves all questions, and each question has a slope and a shift on its estimate.
    lines = torch.zeros(len(keys), 2, device=model.device, requires_grad=True)
    reader, random = model.reader, np.random.default_rng(options.seed)
    initial_weights = copy.deepcopy(reader.state_dict())
    epochs = options.epochs or _EPOCHS

    def pooled(centres: Floats) -> Floats:
        return pool_sentences(encoded, counts, centres, model.run_pooler)

    uncentred = pooled(np.zeros((len(training), encoded.shape[1]), np.float32))
    centres = np.array([uncentred[rows].mean(0) for _, rows in rows_by_value(question_indices)])[
        question_indices
    ]

    def error(rows: Ints) -> Tensor:
        padded = pad_sequence([answers[row] for row in rows], batch_first=True)
        credit = reader.credit(padded, model.tensor(centres[rows, None]))
        last = credit.gather(1, model.tensor(counts[rows, None] - 1))[:, 0]
        slope, shift = _LINE_SCALE * lines.index_select(0, model.tensor(question_indices[rows])).T
        return (last + slope * last + shift - targets[rows]).square().sum()

    def batches(rows: Ints) -> list[Ints]:
        """Batches of answers with similar numbers of sentences, in random order."""
        rows = rows[np.argsort(counts[rows] * random.uniform(0.7, 1.3, len(rows)))]
        return [rows[start : start + _BATCH] for start in random.permutation(range(0, len(rows), _BATCH))]

    def learn(rows: Ints, stage: str) -> dict[str, QuestionHead]:
        """No early stopping: the epoch with the least validation error predicts too near the mean score."""
        reader.load_state_dict(initial_weights)
        torch.nn.init.zeros_(lines)
        optimiser = torch.optim.RMSprop([*reader.parameters(), lines], _RATE, alpha=0.9, foreach=True)
        rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs)
        reader.train()
        for epoch in range(epochs):
            total = 0.0
            for batch in batches(rows):
                loss = error(batch)
                (loss / _BATCH).backward()
                total += loss.item()
                optimiser.step()
                optimiser.zero_grad()
            rates.step()
            run.record(Epoch(stage, epoch + 1, total / max(len(rows), 1)), epochs)
        reader.eval()
        return {
            questions[key].fingerprint: _as_head(questions[key], slope, shift, encoded.shape[1])
            for key, (slope, shift) in zip(keys, lines.tolist(), strict=True)
        }

    def predict(fold: int, train_rows: Ints, test_rows: Ints) -> Floats:
        predictor = Predictor(model, questions, learn(train_rows, f"Fold {fold + 1}"))
        return predictor.logits(training[test_rows], pooled(centres)[test_rows])

    out_of_fold = out_of_fold_logits(training, options.folds, random, predict) if options.folds else None
    line_heads = learn(np.arange(len(training)), "Training")

    vectors = pooled(centres)
    picked, heads = pick_for_all(questions, training, vectors), {}
    for key, rows in training.by_question().items():
        name = questions[key].fingerprint
        heads[name] = with_spread(replace(line_heads[name], picked=picked[key]), vectors[rows])
    if out_of_fold is None:
        return validated(heads, questions, grades)
    return cross_fitted(heads, questions, grades, out_of_fold, options.seed)


def _as_head(question: Question, slope: float, shift: float, size: int) -> QuestionHead:
    """A slope and shift as a term in the logits of `Regression`. A vector's last entry is the estimate."""
    gradient = 2 * _LINE_SCALE * (len(question.scores) - 1) ** 2 * credits(question).astype(np.float32)
    weights = np.zeros((len(gradient), size), np.float32)
    weights[:, -1] = slope * gradient
    return QuestionHead.linear(weights, shift * gradient)
