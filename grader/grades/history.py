"""The store as tables, and carrying grades over to a question that has changed."""

import json
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.fuzz import ratio

from grader.errors import GraderError
from grader.grades.standing import CARRIED, revises
from grader.grades.store import Decision, GradeStore, stands
from grader.questions.bank import Question, QuestionBank
from grader.text import number_text, quote_name

_TEXT, _NUMBER = pa.string(), pa.float64()
_HISTORY = {
    "decision": ("decisions.id", pa.int64()),
    "time": ("time", _TEXT),
    "who": ("who", _TEXT),
    "origin": ("origin", _TEXT),
    "question_id": ("name", _TEXT),
    "context": ("context", _TEXT),
    "question": ("text", _TEXT),
    "scale": ("scores", _TEXT),
    "response_id": ("response_id", _TEXT),
    "student_id": ("student_id", _TEXT),
    "attempt": ("attempt", _TEXT),
    "response": ("response", _TEXT),
    "action": ("iif(score IS NOT NULL, 'grade', iif(saw IS NULL, 'comment', 'withdrawal'))", _TEXT),
    "grade": ("score", _NUMBER),
    "earlier_grade": ("saw", _NUMBER),
    "comment": ("comment", _TEXT),
    "state": (
        f"""CASE WHEN score IS NULL THEN '' WHEN NOT {stands()} THEN 'replaced'
        WHEN decisions.id IN (SELECT value FROM json_each(?3)) THEN 'conflict' ELSE 'stands' END""",
        _TEXT,
    ),
}
_PAGE = 65_536


def history(store: GradeStore) -> list[pa.Table]:
    """Every decision, oldest first, in one or more tables."""
    schema = pa.schema({name: kind for name, (_, kind) in _HISTORY.items()})
    sql = f"""SELECT {",".join(expression for expression, _ in _HISTORY.values())}
        FROM decisions JOIN questions ON questions.id = question
        WHERE decisions.id > ?1 AND decisions.id <= ?2"""
    disputed = json.dumps([number for group in conflicts(store) for number in group])
    pages = (store.query(sql, start, start + _PAGE, disputed) for start in range(0, store.revision, _PAGE))
    return [pa.table(list(zip(*rows, strict=True)), schema) for rows in pages] or [schema.empty_table()]


def conflicts(store: GradeStore) -> list[list[int]]:
    """For each row whose standing grades differ, the ids of those decisions."""
    stored = store.stored_questions()
    # A question that was only renamed has several numbers.
    names = {number: (q.content_key, q.id if twin else "") for number, (q, twin) in stored.items()}
    groups: dict[object, dict[int, float]] = {}
    for number, question, key, score in store.query(
        f"""SELECT id, question, row_key, score FROM decisions WHERE {stands()} AND row_key IN
        (SELECT row_key FROM decisions WHERE {stands()} GROUP BY row_key HAVING min(score) < max(score))"""
    ):
        groups.setdefault((names[question], key), {})[number] = score
    return [list(group) for group in groups.values() if len(set(group.values())) > 1]


def describe_conflicts(store: GradeStore) -> list[str]:
    """A line for each, which quotes no answer."""
    lines = []
    for group in conflicts(store):
        rows = store.query(
            """SELECT name, response_id, student_id, score, who, origin FROM decisions
            JOIN questions ON questions.id = question
            WHERE decisions.id IN (SELECT value FROM json_each(?))""",
            json.dumps(group),
        )
        question, response_id, student = rows[0][:3]
        whose = (
            f"student {quote_name(student)}"
            if student
            else f"response {quote_name(response_id)}"
            if response_id
            else "an answer"
        )
        grades = ", ".join(f"{number_text(score)} from {origin} ({who})" for *_, score, who, origin in rows)
        lines.append(f"Question {quote_name(question)}, {whose}: {grades}")
    return lines


def read_standing(path: Path, questions: QuestionBank) -> pa.Table:
    """The grades that stand for these questions, a row for each answer, without those in conflict."""
    with GradeStore(path) as store:
        if not store.identity:
            raise GraderError(f"{path} holds no grades. Name the grades.sqlite beside a scored file.")
        today = store.find_questions(questions)
        found: dict[tuple[str, int], list[tuple[object, ...]]] = {}
        for question, key, *cells in store.query(
            f"""SELECT question, row_key, student_id, response_id, response, sampled, score
            FROM decisions WHERE {stands()} ORDER BY id"""
        ):
            if question in today:
                found.setdefault((today[question], key), []).append((today[question], *cells))
    rows = [grades[0] for grades in found.values() if len({grade[-1] for grade in grades}) == 1]
    names = ("question_id", "student_id", "response_id", "response", "sampled")
    schema = pa.schema({**dict.fromkeys(names, _TEXT), "human_score": _NUMBER})
    table = pa.table(list(zip(*rows, strict=True)), schema) if rows else schema.empty_table()
    return table.drop_columns(
        [name for name in names[1:3] if not pc.any(pc.not_equal(table[name], "")).as_py()]
    )


class Waiting(NamedTuple):
    """The decisions that an earlier form of a question has, and today's lacks."""

    earlier: Question
    decisions: list[Decision]

    @property
    def grades(self) -> list[float]:
        return [one.score for one in self.decisions if one.score is not None]


def waiting_grades(
    store: GradeStore, questions: QuestionBank, in_use: Collection[str] = (), *, again: bool = False
) -> dict[str, Waiting]:
    """By question. Of several earlier forms, the one with the most similar text counts, then the latest.

    A form whose content key is `in_use` belongs to another quiz. `again` ignores an earlier carrying over.
    """
    today, stored = store.find_questions(questions), store.stored_questions()
    outdated = {n: q for n, (q, _) in stored.items() if n not in today and q.content_key not in in_use}
    found = {}
    for key, question in questions.items():
        forms: dict[str, list[int]] = {}
        for number, earlier in outdated.items():
            if revises(question, earlier):
                forms.setdefault(earlier.content_key, []).append(number)
        current = [number for number, name in today.items() if name == key] if forms else []
        ranked = [
            (ratio(question.question, outdated[numbers[0]].question), rows[-1][0], numbers[0], rows)
            for numbers in forms.values()
            if (rows := _waiting(store, numbers, current, again))
        ]
        if ranked:
            *_, number, rows = max(ranked)
            decisions = [Decision._make([*row[1:-1], json.loads(row[-1])]) for row in rows]
            found[key] = Waiting(outdated[number], decisions)
    return found


def _waiting(store: GradeStore, earlier: list[int], current: list[int], again: bool) -> list[Any]:
    """The standing grades and comments under `earlier` that nothing under `current` has come after.

    Each is its id and the fields of a Decision, which would replace the row's grades under `current`.
    """
    under_current = "row_key = old.row_key AND question IN (SELECT value FROM json_each(?2))"
    return store.query(
        f"""SELECT id, question, row_key, text_key, response_id, student_id, attempt, response,
            iif(stands, score, NULL), comment, NULL, input_score, for_text, sampled,
            (SELECT json_group_array(id) FROM decisions WHERE old.stands AND {under_current} AND {stands()})
        FROM (SELECT *, {stands()} AS stands FROM decisions) AS old
        WHERE question IN (SELECT value FROM json_each(?1)) AND (stands OR comment IS NOT NULL)
        AND NOT EXISTS (SELECT 1 FROM decisions WHERE {under_current} AND CASE
            WHEN ?3 AND origin LIKE '{CARRIED}%' THEN 0
            WHEN id < old.id THEN old.origin LIKE '{CARRIED}%'
            WHEN old.stands THEN score IS NOT NULL OR saw IS NOT NULL ELSE comment IS NOT NULL END)
        ORDER BY id""",
        *(json.dumps(earlier), json.dumps(current), again),
    )


def carry_over(
    store: GradeStore,
    questions: QuestionBank,
    question_id: str,
    mapping: Mapping[float, float] | None,
    *,
    who: str,
    in_use: Collection[str] = (),
) -> int:
    """Give a changed question the grades of its earlier form, and return how many.

    `mapping` turns old scores into new ones. It is needed where the scale has changed, and can be
    corrected by carrying over again.
    """
    name = quote_name(question_id)
    if question_id not in questions:
        raise GraderError(f"There is no question {name}. Use its id in the question file.")
    question = questions[question_id]
    with store.transaction() if store.revision else nullcontext():
        waiting = waiting_grades(store, questions, in_use).get(question_id)
        if mapping and not waiting:
            waiting = waiting_grades(store, questions, in_use, again=True).get(question_id)
        if not waiting:
            raise GraderError(f"No grades wait for question {name}. 'grader grades' lists those that do.")
        earlier, used = waiting.earlier, set(waiting.grades)
        if mapping is None:
            mapping = {score: score for score in used if earlier.scores == question.scores}
        if any(mapping.get(score) not in question.scores for score in used):
            raise GraderError(
                f"Question {name} has grades of {_listed(used)}, and its scale is now "
                f"{_listed(question.scores)}. Say what each becomes, as in "
                f"--map {example_mapping(earlier, question)}"
            )
        number = store.add_questions(questions, [question_id])[question_id]
        carried = [
            one._replace(question=number, score=None if one.score is None else mapping[one.score])
            for one in waiting.decisions
        ]
        store.append(carried, who=who, origin=f"{CARRIED} question {earlier.id} ({_listed(earlier.scores)})")
    return len(waiting.grades)


def example_mapping(earlier: Question, question: Question) -> str:
    """Each old score with the new one that is nearest to the same share of the credit."""
    old, new = earlier.scores or question.scores, question.scores

    def nearest(score: float) -> float:
        share = (score - old[0]) / ((old[-1] - old[0]) or 1)
        return min(new, key=lambda level: abs(level - new[0] - share * (new[-1] - new[0])))

    return ",".join(f"{number_text(score)}={number_text(nearest(score))}" for score in old)


def _listed(scores: set[float] | tuple[float, ...]) -> str:
    return ", ".join(map(number_text, sorted(scores)))
