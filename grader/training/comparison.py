"""Whether a newly trained model is better than the one that it replaces."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from grader.arrays import Flags
from grader.errors import GraderError
from grader.inference.bundle import starter_path
from grader.inference.manifest import MANIFEST
from grader.questions.bank import QuestionBank
from grader.responses.labelled import LabelledAnswers
from grader.scoring.scorer import Scorer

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
    output: Path, questions: QuestionBank, held_out: LabelledAnswers, right: Flags
) -> Comparison | None:
    """Compare with the model now in `output`, else the starter. None where no fair comparison can be made."""
    replaces = (output / MANIFEST).exists()
    try:
        predictor = Scorer(output if replaces else starter_path(), questions, device="cpu").predictor
    except GraderError:  # A damaged model is a good reason to train a new one.
        return None
    fair = np.zeros(len(held_out), bool)
    for key, rows in held_out.by_question().items():
        if predictor.questions[predictor.question_indices[key]].references:
            fair[rows] = ~predictor.seen(key, list(held_out.texts[rows]))
    if not fair.any():
        return None
    before, now = predictor.logits(held_out[fair]).argmax(1) == held_out.labels[fair], right[fair]
    gained, lost = int((now & ~before).sum()), int((before & ~now).sum())
    clear = gained != lost and binomtest(gained, gained + lost).pvalue <= _SIGNIFICANCE
    return Comparison(
        earlier="the model that it replaces" if replaces else "the starter",
        answers=int(fair.sum()),
        earlier_accuracy=float(before.mean()),
        accuracy=float(now.mean()),
        verdict=("better" if gained > lost else "worse") if clear else "not clearly different",
    )
