"""What can become of a row: its status, and the reason for a review."""

from enum import IntEnum, StrEnum

DEFAULT_AGREEMENT = 0.9


class Status(StrEnum):
    AUTO = "auto"
    REVIEW = "review"
    HUMAN = "human"
    BLANK = "blank"
    NOT_ASKED = "not_asked"


class Basis(IntEnum):
    """What a row's status rests on. Run records keep these numbers."""

    MODEL = 0
    PRECEDENT = 1  # a reference, or a grade from training
    INPUT = 2  # the input's own human_score
    STORE = 3  # the row's grade in the store
    CONFLICT = 4  # its grades there, which differ
    REPEAT = 5  # grades of the same text, or of the question as it was
    SITTING = 6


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
    CONFLICT = "conflict"
    DISPUTED = "disputed"
    QUESTION_CHANGED = "question_changed"
    ALTERED = "altered"
    CHECK_VALUE = "check_value"
    REVERSED = "reversed"
    TAKEN_BACK = "taken_back"


WHY = {
    Reason.LOW_CONFIDENCE: "the model is unsure",
    Reason.NO_EVIDENCE: "the model is not proven on this question",
    Reason.TOO_LONG: "too long for the model to read in full",
    Reason.UNREADABLE: "the model could not read it",
    Reason.JUMBLED: "it reads like a list of words",
    Reason.REPETITIVE: "it repeats itself",
    Reason.REPEATS_QUESTION: "it repeats the question",
    Reason.ODD_CHARACTERS: "it has hidden characters or look-alike letters",
    Reason.ADDRESSES_GRADER: "it tells the grader what to do",
    Reason.NO_REFERENCES: "the question has no reference",
    Reason.NOT_TRAINED: "the model was not trained on this question",
    Reason.UNKNOWN_QUESTION: "the question is unknown",
    Reason.CONFLICT: "people gave it different grades",
    Reason.DISPUTED: "people gave this text different scores",
    Reason.QUESTION_CHANGED: "it was graded before the question changed",
    Reason.ALTERED: "its row was deleted or typed over in the scored file",
    Reason.CHECK_VALUE: "its score turns on a number, unit, formula, symbol or a 'not'",
    Reason.REVERSED: "it may say the opposite of the answers that earn credit",
    Reason.TAKEN_BACK: "it seems to take back, deny or hedge what it says",
}
"""Each reason in a teacher's words."""


SUSPECT = frozenset(
    {
        Reason.UNREADABLE,
        Reason.JUMBLED,
        Reason.REPETITIVE,
        Reason.REPEATS_QUESTION,
        Reason.ODD_CHARACTERS,
        Reason.ADDRESSES_GRADER,
        Reason.REVERSED,
        Reason.TAKEN_BACK,
    }
)
"""The reasons that point to an answer made to fool the model."""
