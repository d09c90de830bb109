"""People's grades, set beside the ones that the model gives without seeing them."""

import re
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.errors import GraderError
from grader.outcomes import Status
from grader.responses.columns import DEFAULTS, ReadOptions, listing, named_like
from grader.responses.human_scores import on_scale, parse_scores
from grader.responses.left_out import describe_causes, usable_rows
from grader.responses.reading import ResponseBatch, open_responses, table_responses
from grader.responses.sources import Source, name_of
from grader.scoring.pipeline import Progress, grade_batches
from grader.scoring.scorer import Scorer
from grader.tables.sheet import as_text, flags
from grader.text import normalise_header, quote_name

MOST_GROUPS = 100


@dataclass(frozen=True)
class Compared:
    """One entry per answer that both a person and the model graded."""

    question_indices: Ints  # into `scorer.predictor.questions`
    texts: NDArray[Any]
    groups: NDArray[Any]
    human: Floats  # scores, not class labels
    raters: Floats  # [N, R], NaN where a rater gave no grade
    model: Floats
    confidence: Floats
    auto: Flags
    seen: Flags  # whether the model was trained on this very answer

    def __getitem__(self, rows: Ints | Flags) -> "Compared":
        return Compared(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class InputFacts:
    """How many rows a file had, and how many were left out for each cause."""

    rows: int
    left_out: dict[str, int]
    raters: list[str]  # the names of the columns of `Compared.raters`
    scored: bool  # whether the file is an output of `grader score`


def grade_blind(
    source: Source, scorer: Scorer, group: str | None, columns: ReadOptions, progress: Progress | None
) -> tuple[Compared, InputFacts]:
    """Grade the answers that have a `human_score` with the model alone, which sees no person's grade."""
    left_out: Counter[str] = Counter()
    with (
        open_responses(Path(source), scorer.questions, columns)
        if isinstance(source, Path | str)
        else nullcontext(table_responses(source, scorer.questions, columns))
    ) as responses:
        batches = [_comparable_rows(batch, scorer, left_out) for batch in responses.batches]
    table = pa.concat_tables(batch.table for batch in batches)
    rows = np.concatenate([batch.rows for batch in batches])
    name, total = name_of(source), len(rows) + left_out.total()
    _require_rows(len(rows), name, left_out)
    ids, texts = as_text(table["question_id"]), as_text(table["response"])
    groups = _read_groups(table, group, name)
    rater_names, raters = _read_raters(table, rows, name, scorer)

    # Nothing but the question and the answer is passed on, so no grade can reach the model.
    blind = table_responses(
        pa.table({"question_id": ids, "response": texts}), scorer.questions, DEFAULTS, scorer.chunk_rows
    )
    grades = pa.concat_tables(grades for _, grades in grade_batches(blind.batches, scorer, progress))

    predictor = scorer.predictor
    question_indices = pc.index_in(ids, pa.array(predictor.question_indices, pa.string())).to_numpy()
    answers, seen = texts.to_numpy(zero_copy_only=False), np.zeros(len(rows), bool)
    for index, own in rows_by_value(question_indices):
        seen[own] = predictor.seen(predictor.questions[index].id, answers[own].tolist())
    compared = Compared(
        question_indices=question_indices,
        texts=answers,
        groups=groups,
        human=table["human_score"].to_numpy(),
        raters=raters,
        model=grades["score"].to_numpy(),
        confidence=grades["confidence"].to_numpy(),
        auto=flags(pc.equal(grades["status"], Status.AUTO.value)),
        seen=seen,
    )
    unscored = np.isnan(compared.model)
    left_out["to questions with no reference and no training"] = int(unscored.sum())
    _require_rows(int((~unscored).sum()), name, left_out)
    return compared[~unscored], InputFacts(total, dict(+left_out), rater_names, responses.scored)


def _comparable_rows(batch: ResponseBatch, scorer: Scorer, left_out: Counter[str]) -> ResponseBatch:
    """The rows to compare. Each other row is counted once, under the first cause that applies."""
    left_out["for questions that the student was not asked"] += int((~batch.asked).sum())
    asked = batch.only(batch.asked)
    return asked.only(usable_rows(asked.table, scorer.questions, left_out))


def _require_rows(count: int, name: str, left_out: Counter[str]) -> None:
    if not count:
        causes = describe_causes(left_out)
        raise GraderError(
            f"No row of {name} can be compared: {causes}. Give people's grades in human_score (or name their "
            "column with --human-score-column), and the questions and their references with --questions."
        )


def _read_groups(table: pa.Table, group: str | None, name: str) -> NDArray[Any]:
    if group is None:
        return np.full(len(table), "", object)
    header = table.column_names
    # A column whose name clashes with one of ours was given a prefix as it was read.
    indices = [header.index(group)] if group in header else []
    indices += named_like(header, [normalise_header(group), normalise_header(f"input_{group}")])
    if not indices:
        raise GraderError(f"{name} has no column {quote_name(group)} for --group. {listing(header)}")
    values = pc.utf8_trim_whitespace(as_text(table.column(indices[0])))
    if header[indices[0]] == "response" or len(values.unique()) > MOST_GROUPS:
        raise GraderError(
            f"{name}: column {quote_name(group)} does not sort students into groups. Give --group a "
            f"column with at most {MOST_GROUPS} different values, such as a section or a first language."
        )
    return values.to_numpy(zero_copy_only=False)


def _read_raters(table: pa.Table, rows: Ints, name: str, scorer: Scorer) -> tuple[list[str], Floats]:
    """The single raters' grades. A lone rater's column is a second opinion on human_score."""
    ids = as_text(table["question_id"])

    def grades(column: str) -> Floats:
        scores = parse_scores(table[column], lambda at: f"{name}, row {rows[at]}", column)
        return on_scale(scores, ids, scorer.questions, lambda at: f"{name}, row {rows[at]}, {column}")

    found = {c: grades(c) for c in table.column_names if re.fullmatch(r"rater\d+", normalise_header(c))}
    found = {column: scores for column, scores in found.items() if not np.isnan(scores).all()}
    if len(found) == 1:
        found = {"human_score": table["human_score"].to_numpy()} | found
    return list(found), np.array(list(found.values())).reshape(len(found), len(table)).T
