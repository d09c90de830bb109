"""Checking a model's CUDA graphs on this machine: agreement with the CPU, where they run, and how fast."""

import random
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

from grader.arrays import Floats
from grader.inference.bundle import Bundle
from grader.inference.calibration import probabilities
from grader.inference.devices import TRIAL_QUESTION
from grader.inference.prediction import Predictor
from grader.inference.runtime import Graphs
from grader.outcomes import DEFAULT_AGREEMENT
from grader.responses.labelled import LabelledAnswers
from grader.scoring.decisions import CUDA_TOLERANCE

_COMPARED, _GRADED_ALONE = 200, 20
_MOST_QUESTIONS = 20
_MOST_TIMED = 1 << 17
_MEAN_TOLERANCE = 0.03
"""Between int8 and fp16. An export allows each as much against the checkpoint."""


@dataclass(frozen=True)
class Comparison:
    """Of each answer's largest difference in a probability, the largest or the mean."""

    against: str
    measure: str
    difference: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.limit


@dataclass(frozen=True)
class DeviceCheck:
    comparisons: list[Comparison]
    placement: dict[str, dict[str, Counter[str]]]
    """For each graph, the operators that each execution provider was given."""
    answers_a_second: dict[str, float]
    """By the device that the graphs were made for. It is the network's rate, without files and checks."""


def check_cuda_graphs(bundle: Bundle, gpu: int | None, seconds: float = 1) -> DeviceCheck:
    """On a GPU, or with None on the CPU. Each rate is taken over at least `seconds`."""
    trained = [(key, q) for key, q in bundle.questions.items() if q.fingerprint in bundle.heads]
    questions = dict(trained[:_MOST_QUESTIONS]) or {TRIAL_QUESTION.id: TRIAL_QUESTION}
    temperatures = {key: p.temperature for key, p in bundle.policies(questions, DEFAULT_AGREEMENT).items()}
    graphs = Graphs.of(bundle, "cuda", gpu=gpu, records_placement=True)
    checked, on_cpu, for_cpu = (
        Predictor(one, questions, bundle.heads)
        for one in (graphs, Graphs.of(bundle, "cuda"), Graphs.of(bundle, "cpu"))
    )
    answers = _invented_answers(checked, _COMPARED)

    def predicted(predictor: Predictor, some: LabelledAnswers) -> Floats:
        own: Floats = np.array([[temperatures[key]] for key in some.question_ids])
        return probabilities(predictor.logits(some) / own, 1)

    together = predicted(checked, answers)

    def apart(other: Floats) -> Floats:
        return np.abs(together[: len(other)] - other).max(1)

    alone = np.concatenate([predicted(checked, answers[row : row + 1]) for row in range(_GRADED_ALONE)])
    comparisons = [
        Comparison("each answer graded alone", "largest", apart(alone).max(), CUDA_TOLERANCE),
        Comparison(
            "the CPU's own graphs", "mean", apart(predicted(for_cpu, answers)).mean(), _MEAN_TOLERANCE
        ),
    ]
    if gpu is not None:
        largest = apart(predicted(on_cpu, answers)).max()
        comparisons.append(Comparison("the same graphs on the CPU", "largest", largest, CUDA_TOLERANCE))
    placement = {name: session.placement() for name, session in graphs.sessions.items()}
    return DeviceCheck(
        comparisons, placement, {"cuda": _rate(checked, seconds), "cpu": _rate(for_cpu, seconds)}
    )


def _invented_answers(predictor: Predictor, count: int) -> LabelledAnswers:
    """Blends of two references, which give confidences all along the scale."""
    rng = random.Random(0)
    asked, texts = rng.choices(predictor.questions, k=count), []
    for question in asked:
        sources = rng.choices(question.references or TRIAL_QUESTION.references, k=2)
        texts.append(" ".join(word for one in sources for word in one.text.split()[: rng.randint(2, 20)]))
    return LabelledAnswers.of([question.id for question in asked], texts, [0] * count)


def _rate(predictor: Predictor, seconds: float) -> float:
    """Of the first run that is long enough. The shorter ones before it warm the device up."""
    count = _COMPARED
    while True:
        answers, started = _invented_answers(predictor, count), time.perf_counter()
        predictor.logits(answers)
        taken = time.perf_counter() - started
        if taken >= seconds or count >= _MOST_TIMED:
            return count / taken
        count *= 2
