"""The one place that decides a row's status, from what people and the model made of it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, Ints
from grader.grades.standing import Verdicts
from grader.outcomes import Basis, Reason, Status
from grader.responses.platforms.markup import cannot_be_seen
from grader.responses.schema import GRADE_SCHEMA
from grader.scoring.asked import NONE
from grader.scoring.decisions import GIVEN, MATCH_CONFIDENCE, REASONS, Authority
from grader.tables.sheet import is_filled

_STATUSES = list(Status)
_MERE_DOUBTS = [NONE, *map(REASONS.index, (Reason.LOW_CONFIDENCE, Reason.NO_EVIDENCE, Reason.CHECK_VALUE))]


class Answers(NamedTuple):
    """What a status depends on, beside the verdicts and decisions."""

    texts: pa.Array
    asked: Flags
    lowest_scores: Floats
    """The bottom of each row's scale, or NaN where its question is unknown."""


class _Rule(NamedTuple):
    applies: Flags
    basis: Basis
    status: Status
    score: Floats | float
    confidence: Floats | float
    reason: Ints | int = NONE


def given_scores(verdicts: Verdicts) -> np.ndarray:
    """The GIVEN score of each row."""
    people = verdicts.rows
    by_person = np.where(np.isnan(people["human"]), people["repeat"], people["human"])
    given = np.empty(len(people), GIVEN)
    given["score"] = np.where(np.isnan(by_person), people["settled"], by_person)
    given["authority"] = np.select(
        [~np.isnan(by_person), people["agreement"] > 0], [Authority.PERSON, Authority.AUDIT]
    )
    return given


def finish(answers: Answers, verdicts: Verdicts, decided: np.ndarray, matches: pa.Table) -> pa.Table:
    """The columns of GRADE_SCHEMA, then `human_score`, `novelty` and `basis`.

    `matches` has the `reference_id` and `feedback` of the reference in each DECISION.
    """
    rules = _rules(answers, verdicts.rows, decided)
    applies = [rule.applies for rule in rules]
    score, confidence, reason, basis, status = (
        np.select(applies, choices)
        for choices in zip(
            *((r.score, r.confidence, r.reason, r.basis, _STATUSES.index(r.status)) for r in rules),
            strict=True,
        )
    )
    unmatched = (score != decided["score"]) | ((basis == Basis.SITTING) & (confidence < MATCH_CONFIDENCE))
    reference_ids, feedback = (
        pc.if_else(unmatched, None, matches[name]) for name in ("reference_id", "feedback")
    )
    if verdicts.comments:
        texts = dict(enumerate(feedback.to_pylist())) | verdicts.comments
        feedback = pa.array([text or None for text in texts.values()], pa.string())
    columns = [
        _nullable(score),
        _nullable(confidence),
        reference_ids,
        _nullable(np.where(unmatched, np.nan, decided["similarity"])),
        pa.array(_STATUSES, pa.string()).take(status),
        pa.array(REASONS, pa.string()).take(pa.array(reason, mask=reason == NONE)),
        feedback,
    ]
    extra = {"human_score": _nullable(verdicts.rows["human"]), "novelty": _nullable(decided["novelty"])}
    return pa.table(dict(zip(GRADE_SCHEMA.names, columns, strict=True)) | extra | {"basis": basis})


def _rules(answers: Answers, people: np.ndarray, model: np.ndarray) -> list[_Rule]:
    """The first rule that applies to a row decides it."""

    def review(applies: Flags, reason: Reason | Ints, basis: Basis = Basis.MODEL) -> _Rule:
        code = REASONS.index(reason) if isinstance(reason, Reason) else reason
        return _Rule(applies, basis, Status.REVIEW, model["score"], model["confidence"], code)

    def auto(score: Floats, basis: Basis, confidence: Floats | float = 1) -> _Rule:
        return _Rule(~np.isnan(score), basis, Status.AUTO, score, confidence)

    graded, repeats = ~np.isnan(people["human"]), ~np.isnan(people["repeat"])
    contradicted = repeats & (model["disputed"] | (abs(people["repeat"] - model["precedent"]) > 0))
    # Two students' pictures are not the same answer, so nothing carries over from one to the other.
    unseen = np.asarray(cannot_be_seen(answers.texts))
    unseen_reason = np.where(
        np.isin(model["reason"], _MERE_DOUBTS), REASONS.index(Reason.UNREADABLE), model["reason"]
    )
    suggested = ~np.isnan(people["settled"]) & (model["reason"] != NONE)
    suggested_reason = np.where(
        np.isnan(model["score"]) | (model["reason"] == NONE),
        REASONS.index(Reason.NO_EVIDENCE),
        model["reason"],
    )
    return [
        _Rule(graded & people["stored"], Basis.STORE, Status.HUMAN, people["human"], 1),
        _Rule(graded, Basis.INPUT, Status.HUMAN, people["human"], 1),
        review(people["conflict"], Reason.CONFLICT, Basis.CONFLICT),
        _Rule(~answers.asked, Basis.MODEL, Status.NOT_ASKED, np.nan, np.nan),
        review(people["waiting"], Reason.QUESTION_CHANGED, Basis.REPEAT),
        review(np.isnan(answers.lowest_scores), Reason.UNKNOWN_QUESTION),
        _Rule(~is_filled(answers.texts), Basis.MODEL, Status.BLANK, answers.lowest_scores, 1),
        review(unseen, unseen_reason),
        auto(np.where(people["for_text"], people["repeat"], np.nan), Basis.REPEAT),
        review(people["disputed"] | contradicted, Reason.DISPUTED, Basis.REPEAT),
        auto(model["precedent"], Basis.PRECEDENT),
        auto(people["repeat"], Basis.REPEAT),
        review(model["disputed"], Reason.DISPUTED),
        auto(
            np.where(people["agreement"] > 0, people["settled"], np.nan), Basis.SITTING, people["confidence"]
        ),
        _Rule(
            suggested, Basis.SITTING, Status.REVIEW, people["settled"], people["confidence"], suggested_reason
        ),
        review(model["reason"] != NONE, model["reason"]),
        auto(model["score"], Basis.MODEL, model["confidence"]),
    ]


def _nullable(values: Floats) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=np.isnan(values))
