"""From what a method fitted to the state that is calibrated, exported and saved. Needs no torch."""

import msgspec

from grader.inference.calibration import Calibration
from grader.inference.manifest import Origin
from grader.inference.tokens import TextTokenizer, Tokens
from grader.inference.word_order import WordOrder
from grader.networks.training_state import TrainingState
from grader.responses.labelled import LabelledAnswers
from grader.training.accumulation import completed
from grader.training.course import Course
from grader.training.fit_result import FitResult
from grader.training.options import METHODS


def describe(base: Origin, method: str, training: LabelledAnswers, seed: int) -> Origin:
    """The origin of a model that was trained from one with the origin `base`."""
    questions = len(training.by_question())
    return msgspec.structs.replace(
        base, limits="", method=METHODS[method], answers=len(training), questions=questions, seed=seed
    )


def credited_tokens(tokenizer: TextTokenizer, answers: LabelledAnswers) -> Tokens:
    """The word-order check is calibrated on these, since it only stops answers that would earn credit."""
    return tokenizer.tokenise(list(answers.texts[answers.labels > 0]))


def training_state(
    course: Course,
    fitted: FitResult,
    origin: Origin,
    *,
    new_questions: Calibration,
    fragmentation_limit: float,
    word_order: WordOrder,
) -> TrainingState:
    heads, graded = dict(fitted.heads), course.grades.both
    for key, rows in graded.by_question().items():
        if (name := course.questions[key].fingerprint) in heads:
            heads[name] = heads[name].remembering(graded.texts[rows], graded.labels[rows])
    return TrainingState(
        questions=completed(course.questions, heads),
        heads=heads,
        held_out=fitted.held_out,
        fair=fitted.fair,
        out_of_fold_logits=fitted.out_of_fold_logits,
        trial_questions={},
        new_questions=new_questions,
        fragmentation_limit=fragmentation_limit,
        word_order=word_order,
        origin=origin,
        grades=course.grades,
        repeats=course.repeats,
    )
