"""The columns that scoring adds: finding them in a file, and putting them in a table."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from grader.outcomes import GRADE_SCHEMA, Status
from grader.questions.bank import QuestionBank
from grader.responses.batches import ResponseBatch
from grader.responses.columns import named_like
from grader.responses.human_scores import on_scale, parse_scores, score_array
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


def with_typed_grades(batch: ResponseBatch, name: str, questions: QuestionBank) -> pa.Table:
    """A scored file's rows, where a `human_score` typed since has become the `score`."""

    def place(at: int) -> str:
        return f"{name}, row {batch.rows[at]}"

    assert batch.earlier is not None
    human = batch.table["human_score"].combine_chunks()
    columns = {}
    for column in GRADE_SCHEMA:
        cells = (
            batch.earlier[column.name] if column.name in batch.earlier.column_names else pa.nulls(len(human))
        )
        if column.type == pa.float64():
            columns[column.name] = score_array(parse_scores(cells, place, column.name))
        else:
            cells = statuses(cells) if column.name == "status" else as_text(cells)
            columns[column.name] = pc.if_else(pc.equal(cells, ""), None, cells)
    changed = pc.and_(human.is_valid(), pc.not_equal(human, columns["score"]).fill_null(True))
    for stale in ("confidence", "reference_id", "similarity", "feedback"):
        columns[stale] = pc.if_else(changed, None, columns[stale])
    # A grade that was rubbed out leaves a row that nobody stands behind.
    status = pc.if_else(
        pc.equal(columns["status"], Status.HUMAN.value), Status.REVIEW.value, columns["status"]
    )
    columns["status"] = pc.if_else(
        human.is_valid(), Status.HUMAN.value, status.fill_null(Status.REVIEW.value)
    )
    columns["reason"] = pc.if_else(human.is_valid(), None, columns["reason"])
    scores = pc.coalesce(human, columns["score"]).to_numpy(zero_copy_only=False)
    columns["score"] = score_array(on_scale(scores, as_text(batch.table["question_id"]), questions, place))
    return with_grades(batch.table, pa.table(columns))


def with_grades(answers: pa.Table, grades: pa.Table) -> pa.Table:
    """A batch's table in the shape of the scored output."""
    for column in GRADE_SCHEMA:
        answers = answers.add_column(answers.num_columns - 1, column, grades[column.name])
    return answers
