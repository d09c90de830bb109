"""What can become of a row: the columns that scoring adds, and their fixed values."""

from enum import StrEnum

import pyarrow as pa


class Status(StrEnum):
    AUTO = "auto"
    REVIEW = "review"
    HUMAN = "human"
    BLANK = "blank"
    NOT_ASKED = "not_asked"


class Reason(StrEnum):
    """Why a row needs review."""

    LOW_CONFIDENCE = "low_confidence"
    NO_EVIDENCE = "no_evidence"
    TOO_LONG = "too_long"
    UNREADABLE = "unreadable"
    JUMBLED = "jumbled"
    REPETITIVE = "repetitive"
    REPEATS_QUESTION = "repeats_question"
    ODD_CHARACTERS = "odd_characters"
    ADDRESSES_GRADER = "addresses_grader"
    NO_REFERENCES = "no_references"
    NOT_TRAINED = "not_trained"
    UNKNOWN_QUESTION = "unknown_question"


SUSPECT = frozenset(
    {
        Reason.UNREADABLE,
        Reason.JUMBLED,
        Reason.REPETITIVE,
        Reason.REPEATS_QUESTION,
        Reason.ODD_CHARACTERS,
        Reason.ADDRESSES_GRADER,
    }
)
"""The reasons that point to an answer made to fool the model."""

GRADE_SCHEMA = pa.schema(
    [
        ("score", pa.float64()),
        ("confidence", pa.float64()),
        ("reference_id", pa.string()),
        ("similarity", pa.float64()),
        ("status", pa.string()),
        ("reason", pa.string()),
        ("feedback", pa.string()),
    ]
)
"""The columns that scoring adds to a row, before `human_score`. An empty cell is a null."""
