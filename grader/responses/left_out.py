"""Which graded rows a model can learn from or be measured on, and why the others are left out."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags
from grader.questions.bank import QuestionBank
from grader.tables.sheet import as_text, flags, is_filled

UNGRADED = "without a human_score"


def usable_rows(table: pa.Table, questions: QuestionBank, left_out: Counter[str]) -> Flags:
    """The graded, written answers to known questions. Each other row is counted under its first cause."""
    known = pc.is_in(as_text(table["question_id"]), pa.array(questions.keys(), pa.string()))
    conditions = {
        UNGRADED: flags(table["human_score"].is_valid()),
        "to questions that are not in the question file": flags(known),
        "with a blank answer": is_filled(as_text(table["response"])),
    }
    usable = np.ones(len(table), bool)
    for cause, met in conditions.items():
        left_out[cause] += int((usable & ~met).sum())
        usable &= met
    return usable


def describe_causes(left_out: Counter[str]) -> str:
    """The counts, for the message that says that no row is usable."""
    return ", ".join(f"{rows:,} {cause}" for cause, rows in (+left_out).items()) or "there are no rows"
