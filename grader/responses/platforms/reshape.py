"""Turns any export into one row per answer. An export holds one class, so it is read whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.errors import GraderError
from grader.questions.bank import Question
from grader.questions.matching import Matcher, split_header
from grader.responses.columns import ReadOptions, free_names, locate, named_like
from grader.responses.platforms.catalogue import Platform, Slot
from grader.responses.platforms.items import Item, find_items, identify, needs_a_reader
from grader.tables.delimited import unguard
from grader.tables.sheet import Chunk, Sheet, as_text, flags, is_filled
from grader.text import digest, fold_typography, quote_name

ASKED = "\0asked"
"""A column for the reader alone. No file has one of this name."""
QUESTION_POINTS, OTHER_POINTS, SUBMISSION = "question_points", "other_points", "submission"
_MADE = ("student_id", "attempt", "question_id", "response", "human_score")


@dataclass(frozen=True)
class Prompt:
    """What an export tells of a question."""

    text: str
    points: float | None = None


@dataclass(frozen=True)
class Export:
    sheet: Sheet
    prompts: dict[str, Prompt]
    passed_over: list[str]
    """Columns or questions that might have been graded, and are not."""


def reshape(
    sheet: Sheet, platform: Platform, matcher: Matcher, options: ReadOptions, chunk_rows: int
) -> Export:
    chunks = list(sheet.chunks)
    table = pa.concat_tables(chunk.table for chunk in chunks).combine_chunks()
    numbers = np.concatenate([chunk.rows for chunk in chunks])
    del chunks
    if platform.guarded:
        table = pa.table([unguard(as_text(column)) for column in table.columns], names=sheet.header)
    slots = platform.slots(sheet.header)
    if platform.label_rows:
        slots, skipped = _labelled(table, slots)
        table, numbers = table.slice(skipped), numbers[skipped:]

    graded: list[tuple[Item, str]] = []
    others: list[Item] = []
    skip = {fold_typography(name) for name in options.skip_questions}
    for item, question_id, known in identify(list(find_items(table, platform, slots)), matcher):
        skipped_by_name = not skip.isdisjoint(map(fold_typography, (question_id, item.key, item.text)))
        if not skipped_by_name and (known or needs_a_reader(item, drafting=not matcher.questions)):
            graded.append((item, question_id))
        else:
            others.append(item)
    if not graded:
        return Export(replace(sheet, chunks=iter(())), {}, [])
    _check_distinct(graded, sheet.name)

    # A form's other columns may be names or groups, so they pass through. A quiz's are questions.
    owners = [item.slot for item, _ in graded] if platform.form else slots
    owned = {place for slot in owners for place in slot.values() if isinstance(place, int)}
    people = _people(table, sheet, platform, options, owned)
    if platform.stable_ids or not isinstance(slots[0].get("key"), int):
        submissions = np.arange(table.num_rows)
        people = _tell_attempts_apart(people, table, slots)
    else:
        submissions = _groups(people, ["student_id", "attempt"])
    if any("earned" in item.slot for item in others):
        people = people.append_column(OTHER_POINTS, pa.array(_points(others, submissions)))

    answers = pa.concat_tables(
        _answers(item, question_id, matcher.questions.get(question_id), options)
        for item, question_id in graded
    )
    if answers[QUESTION_POINTS].null_count == answers.num_rows:
        answers = answers.drop_columns(QUESTION_POINTS)
    source = np.concatenate([item.rows for item, _ in graded])
    order = np.argsort(source, kind="stable")
    answers = answers.combine_chunks()
    present = ~_absent(table, platform)

    def long() -> Iterator[Chunk]:
        for start in range(0, len(order), chunk_rows):
            picked = order[start : start + chunk_rows]
            left, right = people.take(source[picked]), answers.take(picked)
            asked = flags(right[ASKED]) & present[source[picked]] | is_filled(as_text(right["response"]))
            columns = [*left.columns, *right.drop_columns(ASKED).columns, pa.array(asked)]
            yield Chunk(pa.table(columns, names=header), numbers[source[picked]], len(order))

    header = people.column_names + answers.column_names
    prompts = {question_id: _prompt(item) for item, question_id in graded}
    passed_over = list(dict.fromkeys(item.text or item.key for item in others))
    return Export(replace(sheet, header=header, chunks=long()), prompts, passed_over)


def _labelled(table: pa.Table, slots: list[Slot]) -> tuple[list[Slot], int]:
    """Qualtrics puts texts in a second header row and ids in a third. A real row starts with a date."""
    head = [as_text(column.slice(0, 2)).to_pylist() for column in table.columns]
    dates = head[named_like(table.column_names, ["startdate"])[0]]
    extra = [not any(map(str.isdigit, cell)) or "ImportId" in cell for cell in dates]
    if not extra or not extra[0]:
        return slots, 0
    return [slot | {"text": head[int(slot["response"])][0]} for slot in slots], sum(extra)


def _check_distinct(graded: Sequence[tuple[Item, str]], name: str) -> None:
    seen: dict[str, list[Item]] = {}
    for item, question_id in graded:
        for other in seen.setdefault(question_id, []):
            if np.intersect1d(item.rows[item.shown], other.rows[other.shown]).size:
                columns = " and ".join(str(int(each.slot["response"]) + 1) for each in (other, item))
                raise GraderError(
                    f"{name}: columns {columns} both match question {quote_name(question_id)}. Give "
                    "each its own id in the header and in the question file, or remove one."
                )
        seen[question_id].append(item)


def _people(
    table: pa.Table, sheet: Sheet, platform: Platform, options: ReadOptions, owned: set[int]
) -> pa.Table:
    """For each row of the export: the student, the attempt, and the columns that pass through."""
    header = sheet.header
    if options.student_column:
        places = [locate(header, "student_id", options, sheet.name) or 0]
    else:
        places = [
            at
            for key in platform.student
            for at in ([key] if isinstance(key, int) else named_like(header, [key]))
        ]
    ids = [pc.utf8_trim_whitespace(as_text(table.column(at))) for at in places if at not in owned]
    ids = [pc.if_else(pc.is_in(cells, pa.array(["", "anonymous"])), None, cells) for cells in ids]
    surnames, forenames = named_like(header, ["lastname", "surname"]), named_like(header, ["firstname"])
    if surnames and forenames:
        parts = (as_text(table.column(at[0])) for at in (forenames, surnames))
        ids.append(pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " ")))
    made = {"student_id": as_text(pc.coalesce(*ids))} if ids else {}
    moved = {at for at in places[:1] if at in named_like(header, ["studentid"])}
    for at in platform.attempt(header)[:1]:
        made["attempt"] = as_text(table.column(at))
        moved.add(at)
    kept = [at for at in range(len(header)) if at not in owned | moved]
    names = free_names([header[at] for at in kept], (*_MADE, QUESTION_POINTS, OTHER_POINTS, SUBMISSION))
    columns = made | {name: table.column(at) for name, at in zip(names, kept, strict=True)}
    return pa.table(columns).combine_chunks() if columns else table.select([])


def _groups(people: pa.Table, names: list[str]) -> NDArray[np.intp]:
    columns = [as_text(people[name]) for name in names if name in people.column_names]
    if not columns:
        return np.arange(people.num_rows)
    return pc.binary_join_element_wise(*columns, "\0").dictionary_encode().indices.to_numpy()


def _tell_attempts_apart(people: pa.Table, table: pa.Table, slots: Sequence[Slot]) -> pa.Table:
    """Where one student has several rows and no attempt numbers, name each row after its answers."""
    if "student_id" not in people.column_names:
        return people
    if len(np.unique(_groups(people, ["student_id", "attempt"]))) == people.num_rows:
        return people
    answers = (as_text(table.column(slot["response"])).to_pylist() for slot in slots)
    return people.append_column(
        SUBMISSION, pa.array([f"s{digest(row)[:8]}" for row in zip(*answers, strict=True)])
    )


def _points(items: Sequence[Item], submissions: NDArray[np.intp]) -> NDArray[np.float64]:
    """What each row's submission earned on these items. Multiple choice may take a row for each option."""
    totals = np.zeros(len(submissions))
    for item in items:
        distinct, places = np.unique(submissions[item.rows], return_inverse=True)
        best = np.full(len(distinct), np.nan)
        np.fmax.at(best, places, item.earned)
        totals[distinct] += np.nan_to_num(best)
    return totals[submissions].round(6)


def _absent(table: pa.Table, platform: Platform) -> NDArray[np.bool_]:
    for at in named_like(table.column_names, ["status", "state"])[:1]:
        status = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(table.column(at))))
        return flags(pc.is_in(status, pa.array(platform.absent, pa.string())))
    return np.zeros(table.num_rows, bool)


def _answers(item: Item, question_id: str, question: Question | None, options: ReadOptions) -> pa.Table:
    human = np.full(len(item.rows), np.nan)
    if options.platform_scores:
        human = _as_levels(item, question) if question else item.earned
    return pa.table(
        {
            "question_id": pa.repeat(question_id, len(item.rows)),
            "response": item.responses,
            QUESTION_POINTS: pa.array(item.possible, from_pandas=True),
            "human_score": pa.array(human, from_pandas=True),
            ASKED: item.shown,
        }
    )


def _as_levels(item: Item, question: Question) -> NDArray[np.float64]:
    """The platform's points on the question's scale. Platforms round points to two decimals."""
    scale, top = np.array(question.scores), question.scores[-1]
    worth = np.where(item.possible > 0, item.possible, question.points or top or 1)
    scores = item.earned * top / worth
    nearest = scale[np.abs(scores[:, None] - scale).argmin(axis=1)]
    return np.where(np.abs(scores - nearest) <= 0.0051 * top / worth, nearest, scores)


def _prompt(item: Item) -> Prompt:
    text = (split_header(item.text)[1] or item.text) if item.key == item.text else item.text
    points = np.unique(item.possible[~np.isnan(item.possible)])
    return Prompt(text, float(points[0]) if len(points) == 1 else None)
