"""Notices work in a scored file that the next run cannot carry over, and keeps a copy of it."""

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from grader.files import drafting, file_hash
from grader.responses.reading import open_responses
from grader.tables.sheet import as_text, is_filled
from grader.text import normalise_header, number_text, parse_number

EDITED_MARK = ".edited-"


def keep_stray_edits(output: Path, record: dict[str, Any]) -> Path | None:
    """Copy the output aside if someone has added a column to it, or typed over `score`."""
    if "columns" not in record or not output.exists() or not output.stat().st_size:
        return None
    content = file_hash(output)
    if content == record["output_sha256"] or not _has_stray_edits(output, record):
        return None
    copy = output.with_name(f"{output.name}{EDITED_MARK}{content[:8]}{output.suffix}")
    with drafting(copy) as draft:
        shutil.copy(output, draft)
    return copy


def _has_stray_edits(output: Path, record: dict[str, Any]) -> bool:
    """Scores are compared by their counts, which sorting and deleting rows cannot raise."""
    written = {normalise_header(name) for name in record["columns"]}
    scores: Counter[str] = Counter()
    with open_responses(output) as responses:
        for batch in responses.batches:
            added = (name for name in batch.table.column_names if normalise_header(name) not in written)
            if batch.earlier is None or any(is_filled(as_text(batch.table[name])).any() for name in added):
                return True
            typed = as_text(batch.earlier["score"])
            for cell in typed.filter(is_filled(typed)).value_counts().to_pylist():
                number = parse_number(cell["values"])
                scores["" if number is None else number_text(number)] += cell["counts"]
    return bool(scores - Counter(record["summary"]["scores"]))
