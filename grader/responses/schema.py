"""The columns of the scored output."""

import pyarrow as pa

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
