"""Turns any export into one row per answer. An export holds one class, so it is read whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from grader.arrays import rows_by_value
from grader.errors import GraderError
from grader.questions.bank import Question
from grader.questions.matching import Matcher, split_header, split_points
from grader.responses.batches import Prompt
from grader.responses.columns import STUDENT_NAMES, SUMMARY_LABEL, ReadOptions, free_names, locate, named_like
from grader.responses.platforms.catalogue import Platform, Slot, columns_of
from grader.responses.platforms.items import Item, absent_rows, find_items, identify
from grader.responses.platforms.written import is_written, stray_answers, takes_text
from grader.tables.delimited import unguard
from grader.tables.sheet import Chunk, Sheet, as_text, flags, is_filled
from grader.text import digest, fold_case, fold_typography, quote_name

ASKED = "\0asked"
"""A column for the reader alone. No file has one of this name."""
QUESTION_POINTS, OTHER_POINTS, SUBMISSION = "question_points", "other_points", "submission"
_MADE = ("student_id", "attempt", "question_id", "response", "human_score")


@dataclass(frozen=True)
class Export:
    sheet: Sheet
    prompts: dict[str, Prompt]
    passed_over: list[str]
    """Columns or questions that might have been graded, and are not."""


def reshape(
    sheet: Sheet, platform: Platform, matcher: Matcher, options: ReadOptions, chunk_rows: int
) -> Export:
    table, numbers, slots = _read_whole(sheet, platform)
    # Where a cell says which question of the quiz this is, one attempt takes several rows.
    row_per_answer = not platform.stable_ids and any(isinstance(slot.get("key"), int) for slot in slots)
    if not (platform.form or row_per_answer):
        slots += stray_answers(table, columns_of(slots))
    graded, others, skipped = _sort_items(list(find_items(table, platform, slots)), matcher, options)
    # A column with no header and no cells is not worth a mention.
    unnamed = [item for item in others if not sheet.header[int(item.slot["response"])].strip()]
    listed = [item for item in others + skipped if item not in unnamed or is_filled(item.responses).any()]
    passed_over = list(dict.fromkeys(item.text or item.key for item in listed))
    if not graded:
        return Export(replace(sheet, chunks=iter(())), {}, passed_over)
    _check_distinct(graded, sheet.name)

    # A form's other columns may be names or groups, so they pass through. A quiz's are questions.
    owners = [item.slot for item, _ in graded] if platform.form else slots
    people = _people(table, sheet, platform, options, columns_of(owners))
    if row_per_answer:
        submissions = _attempts(people)
    else:
        submissions = np.arange(table.num_rows)
        people = _tell_attempts_apart(people, table, slots)
    if any("earned" in item.slot for item in others + skipped):
        points = (_points(others, submissions) + _points(skipped, submissions, wait=False)).round(6)
        people = people.append_column(OTHER_POINTS, pa.array(points, from_pandas=True))
    answers, source = _stack(graded, submissions, matcher, options)
    order = np.argsort(source, kind="stable")
    present = ~absent_rows(table, platform)
    header = people.column_names + answers.column_names

    def long() -> Iterator[Chunk]:
        for start in range(0, len(order), chunk_rows):
            picked = order[start : start + chunk_rows]
            left, right = people.take(source[picked]), answers.take(picked)
            asked = flags(right[ASKED]) & present[source[picked]] | is_filled(as_text(right["response"]))
            columns = [*left.columns, *right.drop_columns(ASKED).columns, pa.array(asked)]
            yield Chunk(pa.table(columns, names=header), numbers[source[picked]], len(order))
        if not len(order):
            yield Chunk(pa.table([*people.columns, *answers.columns], names=header), numbers, 0)

    prompts = {question_id: _prompt(item) for item, question_id in graded}
    return Export(replace(sheet, header=header, chunks=long()), prompts, passed_over)


def _read_whole(sheet: Sheet, platform: Platform) -> tuple[pa.Table, NDArray[np.int64], list[Slot]]:
    """The students' rows, their numbers in the file, and where the questions are."""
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
    if (summaries := _summary_rows(table)).any():
        table, numbers = table.filter(~summaries), numbers[~summaries]
    return table, numbers, slots


def _summary_rows(table: pa.Table) -> NDArray[np.bool_]:
    """Rows with a label such as `Average` where a student would be named, and no other word."""
    found = np.zeros(table.num_rows, bool)
    for at in named_like(table.column_names, [*STUDENT_NAMES, "id", "lastname", "surname", "timestamp"]):
        found |= flags(pc.match_substring_regex(as_text(table.column(at)), SUMMARY_LABEL))
    if found.any():
        cells = (as_text(column.filter(found)) for column in table.columns)
        found[found] = sum(flags(pc.match_substring_regex(texts, r"\pL")).astype(int) for texts in cells) == 1
    return found


def _sort_items(
    items: Sequence[Item], matcher: Matcher, options: ReadOptions
) -> tuple[list[tuple[Item, str]], list[Item], list[Item]]:
    """The items to grade, with their ids; those that need no grading; and those that the user skips."""
    skip = {fold_typography(name) for name in options.skip_questions}
    graded: list[tuple[Item, str]] = []
    others: list[tuple[Item, str]] = []
    skipped: list[Item] = []
    for item, question_id, known in identify(items, matcher):
        if not skip.isdisjoint(map(fold_typography, (question_id, item.key, item.text))):
            skipped.append(item)
        elif known or is_written(item, drafting=not matcher.questions):
            graded.append((item, question_id))
        else:
            others.append((item, question_id))
    # Whoever brings a quiz with no essay wants its blanks graded, although the platform has had a go.
    graded = graded or [(item, question_id) for item, question_id in others if takes_text(item)]
    chosen = {item for item, _ in graded}
    return graded, [item for item, _ in others if item not in chosen], skipped


def _stack(
    graded: Sequence[tuple[Item, str]], submissions: NDArray[np.intp], matcher: Matcher, options: ReadOptions
) -> tuple[pa.Table, NDArray[np.intp]]:
    """A row for each answer, and the row of the export that each comes from."""
    tables, sources = [], []
    for item, question_id in graded:
        answers, rows = _answers(item, question_id, matcher.questions.get(question_id), options), item.rows
        if takes_text(item):
            answers, rows = _join_blanks(answers, rows, submissions[rows])
        tables.append(answers)
        sources.append(rows)
    # A student who was given none of these questions still gets a row, so that nobody goes missing.
    attempts, first_rows = np.unique(submissions, return_index=True)
    missing = first_rows[~np.isin(attempts, submissions[np.concatenate(sources)])]
    not_asked = {"question_id": graded[0][1], "response": "", ASKED: False}
    tables.append(pa.Table.from_pylist([not_asked] * len(missing), tables[0].schema))
    answers = pa.concat_tables(tables).combine_chunks()
    if answers[QUESTION_POINTS].null_count == answers.num_rows:
        answers = answers.drop_columns(QUESTION_POINTS)
    return answers, np.concatenate([*sources, missing])


def _join_blanks(
    answers: pa.Table, rows: NDArray[np.intp], submissions: NDArray[np.intp]
) -> tuple[pa.Table, NDArray[np.intp]]:
    """A question with several blanks takes a row for each. Together they are one answer."""
    texts = answers["response"].to_pylist()
    groups = [places for _, places in rows_by_value(submissions)]
    joined = ["\n".join(texts[at] for at in places).rstrip("\n") for places in groups]
    first = np.array([places[0] for places in groups], np.intp)
    at = answers.column_names.index("response")
    return answers.take(first).set_column(at, "response", pa.array(joined, pa.string())), rows[first]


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


def _attempts(people: pa.Table) -> NDArray[np.intp]:
    """A number for each row, shared by the rows that have the same student and attempt."""
    columns = [as_text(people[name]) for name in ("student_id", "attempt") if name in people.column_names]
    if not columns:
        return np.arange(people.num_rows)
    keys = map(fold_case, pc.binary_join_element_wise(*columns, "\0").to_pylist())
    return pa.array(keys, pa.string()).dictionary_encode().indices.to_numpy()


def _tell_attempts_apart(people: pa.Table, table: pa.Table, slots: Sequence[Slot]) -> pa.Table:
    """Where one id or name has several rows and no attempt numbers, name each row after its answers."""
    attempts = _attempts(people)
    if "student_id" not in people.column_names or len(np.unique(attempts)) == people.num_rows:
        return people
    answers = (as_text(table.column(slot["response"])).to_pylist() for slot in slots)
    seen: Counter[tuple[int, str]] = Counter()
    names = []
    for attempt, row in zip(attempts.tolist(), zip(*answers, strict=True), strict=True):
        name = f"s{digest(row)[:8]}"
        seen[attempt, name] += 1
        # Two students with one name may also have given the same answers.
        names.append(name if seen[attempt, name] == 1 else f"{name}-{seen[attempt, name]}")
    return people.append_column(SUBMISSION, pa.array(names))


def _points(
    items: Sequence[Item], submissions: NDArray[np.intp], *, wait: bool = True
) -> NDArray[np.float64]:
    """What each row's submission earned on these items. Multiple choice may take a row for each option.

    With `wait`, it is NaN while the platform still owes points for one of them.
    """
    totals = np.zeros(len(submissions))
    for item in items:
        distinct, places = np.unique(submissions[item.rows], return_inverse=True)
        best = np.full(len(distinct), np.nan)
        np.fmax.at(best, places, item.earned)
        owed = np.bincount(places, item.ungraded, len(distinct)).astype(bool) & wait
        totals[distinct] += np.where(owed, best, np.nan_to_num(best))
    return totals[submissions]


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
            ASKED: pa.array(item.shown, pa.bool_()),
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
    numbered = item.key == item.text and split_header(split_points(item.text)[0])[1]
    text = (split_header(item.text)[1] or item.text) if numbered else item.text
    points = np.unique(item.possible[~np.isnan(item.possible)])
    return Prompt(text, float(points[0]) if len(points) == 1 else None)
