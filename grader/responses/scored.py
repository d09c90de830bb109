"""The columns that scoring adds: finding them in a file, and putting them in a table."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from grader.outcomes import Status
from grader.responses.columns import named_like
from grader.responses.schema import GRADE_SCHEMA
from grader.tables.sheet import as_text, flags
from grader.text import normalise_header


def statuses(column: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(as_text(column)))


def scoring_columns(header: Sequence[str], head: pa.Table) -> dict[str, int]:
    """The columns that scoring added, if this is a scored file and not one with some of the same names."""
    found = {name: at for name in GRADE_SCHEMA.names for at in named_like(header, [normalise_header(name)])}
    if len(found) < 4 or not {"score", "status"} <= found.keys() or not named_like(header, ["humanscore"]):
        return {}
    ours = flags(pc.is_in(statuses(head.column(found["status"])), pa.array([s.value for s in Status])))
    return found if ours.any() or not len(ours) else {}


def with_grades(answers: pa.Table, grades: pa.Table) -> pa.Table:
    """A batch's table in the shape of the scored output."""
    for column in GRADE_SCHEMA:
        answers = answers.add_column(answers.num_columns - 1, column, grades[column.name])
    return answers
