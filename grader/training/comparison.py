"""Whether a newly trained model is better than the one that it replaces."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from grader.arrays import Flags
from grader.inference.bundle import Bundle
from grader.inference.network import Network
from grader.inference.prediction import Predictor
from grader.questions.bank import QuestionBank
from grader.responses.labelled import LabelledAnswers

_SIGNIFICANCE = 0.1


@dataclass(frozen=True)
class Comparison:
    """Both models' accuracy on the answers that neither had learnt from when it graded them."""

    earlier: str
    answers: int
    earlier_accuracy: float
    accuracy: float
    verdict: str
    """'better', 'worse' or 'not clearly different', by McNemar's exact test at 10%."""


def compare(
    name: str,
    earlier: Bundle,
    network: Network,
    questions: QuestionBank,
    held_out: LabelledAnswers,
    right: Flags,
    earlier_validation: LabelledAnswers,
) -> Comparison | None:
    """Compare with `earlier`, whose graphs are `network`. None where no fair comparison can be made.

    `held_out` must not have been chosen by what either model got `right`, as the evidence for `auto` is.
    """
    predictor = Predictor(network, questions, earlier.heads_for(questions))
    fair = np.zeros(len(held_out), bool)
    for key, rows in held_out.by_question().items():
        if key in predictor.heads or (questions[key].references and earlier.grades_new_questions):
            fair[rows] = ~predictor.seen(key, list(held_out.texts[rows]))
    # The earlier model has seen its validation answers only as the new one has seen its own.
    validated = set(earlier_validation.hashes())
    fair |= np.array([key in validated for key in held_out.hashes()]) & np.isin(
        held_out.question_ids, list(predictor.heads)
    )
    fair &= held_out.first_copies()
    if not fair.any():
        return None
    before, now = predictor.logits(held_out[fair]).argmax(1) == held_out.labels[fair], right[fair]
    gained, lost = int((now & ~before).sum()), int((before & ~now).sum())
    clear = gained != lost and binomtest(gained, gained + lost).pvalue <= _SIGNIFICANCE
    return Comparison(
        earlier=name,
        answers=int(fair.sum()),
        earlier_accuracy=float(before.mean()),
        accuracy=float(now.mean()),
        verdict=("better" if gained > lost else "worse") if clear else "not clearly different",
    )
