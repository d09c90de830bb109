"""Whether a newly trained model is better than the one that it replaces."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from grader.bundle import starter_path
from grader.errors import GraderError
from grader.graded import Graded
from grader.manifest import CHECKPOINT_FOLDER, MANIFEST
from grader.questions import QuestionBank, digest, plain
from grader.scorer import Scorer
from grader.tokens import Flags
from grader.training.checkpoint import load_seen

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


def answer_hashes(graded: Graded) -> list[str]:
    return [
        digest([question, plain(text)])
        for question, text in zip(graded.question_ids, graded.texts, strict=True)
    ]


def compare(output: Path, questions: QuestionBank, held_out: Graded, right: Flags) -> Comparison | None:
    """Compare with the model now in `output`, else the starter. None where no fair comparison can be made."""
    replaces = (output / MANIFEST).exists()
    try:
        predictor = Scorer(output if replaces else starter_path(), questions, device="cpu").predictor
        seen = load_seen(output / CHECKPOINT_FOLDER) if replaces else frozenset()
    except (GraderError, OSError, ValueError):  # A damaged model is a good reason to train a new one.
        return None
    gradable = {q.id for q in predictor.questions if q.references}
    pairs = zip(answer_hashes(held_out), held_out.question_ids, strict=True)
    fair = np.array([key not in seen and question in gradable for key, question in pairs])
    if not fair.any():
        return None
    before, now = predictor.logits(held_out[fair]).argmax(1) == held_out.levels[fair], right[fair]
    gained, lost = int((now & ~before).sum()), int((before & ~now).sum())
    clear = gained != lost and binomtest(gained, gained + lost).pvalue <= _SIGNIFICANCE
    return Comparison(
        earlier="the model that it replaces" if replaces else "the starter",
        answers=int(fair.sum()),
        earlier_accuracy=float(before.mean()),
        accuracy=float(now.mean()),
        verdict=("better" if gained > lost else "worse") if clear else "not clearly different",
    )
