"""A bundle's calibration: held-out logits to a temperature and the evidence for `auto`. Needs no torch."""

from collections.abc import Mapping

import numpy as np

from grader.arrays import Floats
from grader.inference.bundle import evidence_key
from grader.inference.calibration import Calibration, Evidence, fit_temperature, is_one_sided, probabilities
from grader.inference.manifest import Calibrations
from grader.inference.network import Network
from grader.inference.prediction import Predictor
from grader.networks.training_state import TrainingState
from grader.responses.labelled import LabelledAnswers
from grader.text import digest

_FEWEST_FOR_EVIDENCE = 3


def predictor_for(state: TrainingState, network: Network) -> Predictor:
    return Predictor(network, {**state.questions, **state.trial_questions}, state.heads)


def held_out_logits(state: TrainingState, network: Network) -> Floats:
    """For each held-out answer, the logits of a model that was not trained on it: a fold's, else this one."""
    out_of_fold = state.out_of_fold_logits
    not_trained_on = np.isnan(out_of_fold[:, 0])
    own = predictor_for(state, network).logits(state.held_out[not_trained_on])
    logits = np.full((len(out_of_fold), own.shape[1]), -np.inf)
    logits[:, : out_of_fold.shape[1]] = out_of_fold
    logits[not_trained_on] = own
    return logits


def calibrate(state: TrainingState, logits: Floats) -> Calibrations:
    heads = {
        key: state.heads[q.fingerprint] for key, q in state.questions.items() if q.fingerprint in state.heads
    }
    known = {
        key: evidence_key(state.questions[key])
        for key, head in heads.items()
        if not is_one_sided(head.graded_levels)
    }
    counted = state.counted
    answers, logits = state.held_out[counted], logits[counted]
    # The starter tries each question with two sets of references, which count as one question.
    trials = {key: digest(question.question) for key, question in state.trial_questions.items()}
    return Calibrations(
        known_questions=_calibration(answers, logits, known) or Calibration(1.0, {}),
        new_questions=_calibration(answers, logits, trials) or state.new_questions,
    )


def _calibration(answers: LabelledAnswers, logits: Floats, keys: Mapping[str, str]) -> Calibration | None:
    """On the answers to the questions in `keys`, which says what each one's evidence is stored under."""
    rows = np.array([question_id in keys for question_id in answers.question_ids], bool)
    if not rows.any():
        return None
    answers, logits = answers[rows].with_ids(keys), logits[rows]
    temperature = fit_temperature(logits, answers.labels)
    confidence = probabilities(logits, temperature).max(1).round(4)
    right = logits.argmax(1) == answers.labels
    evidence = {
        key: Evidence(*(sorted(confidence[own[right[own] == agreed]].tolist()) for agreed in (True, False)))
        for key, own in answers.by_question().items()
        if len(own) >= _FEWEST_FOR_EVIDENCE
    }
    return Calibration(temperature, evidence)
