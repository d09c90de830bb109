"""How much of the next class a person will have to read."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from grader.arrays import Floats
from grader.inference.bundle import evidence_key
from grader.inference.calibration import Calibration, known_thresholds, probabilities
from grader.inference.manifest import Repeats
from grader.networks.training_state import TrainingState
from grader.questions.bank import QuestionBank
from grader.questions.plain import key_under
from grader.responses.labelled import LabelledAnswers
from grader.text import answer_key

AGREEMENTS = (0.8, 0.9, 0.95)


def _labels_by_text(answers: LabelledAnswers) -> dict[tuple[str, str], Counter[int]]:
    labels: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    for text, label in zip(answers.text_keys(), answers.labels, strict=True):
        labels[text][label] += 1
    return labels


def count_repeats(
    questions: QuestionBank, graded: LabelledAnswers, ungraded: Iterable[tuple[str, str]]
) -> Repeats:
    """Estimated by leaving each of this class's answers out in turn. `ungraded` is (question id, text)."""
    labels, trained = _labels_by_text(graded), set(graded.question_ids)
    references = {(key, key_under(q, r.text)) for key, q in questions.items() for r in q.references}
    unread = Counter((key, answer_key(text, keep_tags=True)) for key, text in ungraded if key in trained)
    # Had a text's one graded copy not been there, another would have been graded about this often.
    coverage = len(labels) / len(labels.keys() | unread.keys())
    # The answers, by how many different scores people gave to the other copies of their text.
    scores_given: dict[int, float] = defaultdict(float)
    for text, counts in labels.items():
        if counts.total() == 1 and text not in references:
            scores_given[1] += (repeat := coverage * (text in unread))
            scores_given[0] += 1 - repeat
        else:
            for count in counts.values():
                scores_given[max(len(counts) - (count == 1), 1)] += count
    for text, count in unread.items():
        scores_given[len(labels.get(text, ())) or int(text in references)] += count
    total = sum(scores_given.values())
    return Repeats(scores_given[1] / total, (total - scores_given[0] - scores_given[1]) / total)


def forecast(state: TrainingState, calibration: Calibration, logits: Floats) -> dict[str, float]:
    """The share to read at each of AGREEMENTS: disputed repeats, and new texts below the threshold."""
    if state.repeats is None:
        return {}
    held_out, labels = state.held_out, _labels_by_text(state.grades.both)
    unique = np.array([labels[text].total() <= 1 for text in held_out.text_keys()]) & state.fair
    confidence = probabilities(logits, calibration.temperature).max(1)
    keys = [evidence_key(state.questions[question_id]) for question_id in held_out.question_ids]
    new = 1 - state.repeats.agreed - state.repeats.disputed
    shares = {}
    for agreement in AGREEMENTS:
        thresholds = known_thresholds(calibration, agreement)
        review = confidence < [thresholds.get(key, math.inf) for key in keys]
        share = state.repeats.disputed + new * (review[unique] if unique.any() else review).mean()
        shares[f"{agreement:.2f}"] = round(float(share), 4)
    return shares
