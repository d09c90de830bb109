"""What stands for each row today: its own grade, a grade of the same text, or a sitting's score."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grader.arrays import Floats, Ints
from grader.grades.provenance import questions_in_use
from grader.grades.rows import are_anonymous, row_keys, text_keys, with_question
from grader.grades.store import Entry, GradeStore, stands
from grader.questions.bank import Question, QuestionBank
from grader.tables.sheet import as_text
from grader.text import fold_case

VERDICT = np.dtype(
    [
        ("human", np.float64),  # the row's own grade
        ("stored", np.bool_),  # that grade is the store's, and not the input's
        ("sampled", np.bool_),  # it was typed into a sample
        ("overrules", np.bool_),  # it stands against another in the input
        ("conflict", np.bool_),  # people gave this row different grades
        ("waiting", np.bool_),  # it was graded before its question's text or scale changed
        ("repeat", np.float64),  # the score that people gave to the same text
        ("for_text", np.bool_),  # that score was given to the text as a whole, which ends any dispute
        ("disputed", np.bool_),  # people gave the same text different scores
        ("settled", np.float64),  # a sitting's score
        ("confidence", np.float64),  # the sitting's confidence in it
        ("agreement", np.float64),  # what its audit showed, or 0 where the score is only a suggestion
    ]
)
_NO_VERDICT = np.array((np.nan, 0, 0, 0, 0, 0, np.nan, 0, 0, np.nan, np.nan, 0), VERDICT)
CARRIED = "carried over from"
"""Starts the origin of a decision that was taken from an earlier form of its question."""
_COMMON_TEXT = 20
"""A text with this many decisions is looked up once a run, and not once a batch."""


@dataclass(frozen=True)
class Verdicts:
    """What people have decided about some rows: a VERDICT for each, and their comments by row number."""

    rows: np.ndarray
    comments: dict[int, str]

    @classmethod
    def of(cls, human_scores: Floats) -> "Verdicts":
        """Nothing but the rows' own grades, which are NaN where there is none."""
        rows = np.full(len(human_scores), _NO_VERDICT)
        rows["human"] = human_scores
        return cls(rows, {})


class TextGrades(NamedTuple):
    """A summary of the standing grades of one text, either those `for_text` or the others."""

    question: int
    for_text: bool
    lowest: float
    highest: float
    latest: int
    grades: int
    anonymous: bool


def revises(today: Question, earlier: Question) -> bool:
    """Whether a question that is not the same as an `earlier` one may be an edit of it."""
    return today.id == earlier.id or fold_case(today.question) == fold_case(earlier.question)


def latest_comment(entries: Iterable[Entry]) -> str | None:
    said = [entry for entry in entries if entry.comment is not None]
    return _as_meant(said[-1].comment, said[-1].score, said[-1].saw) if said else None


def _as_meant(comment: str | None, score: float | None, saw: float | None) -> str | None:
    """An empty comment hides a reference's feedback too, unless it was withdrawn together with its grade."""
    return None if not comment and score is None and saw is not None else comment


class Standing:
    """Looks rows up in a store as it is now, and among the grades of their own file.

    A sitting's scores count as audited where the audit showed `least_agreement`. Any others are suggestions,
    which lapse when the identity of the `model` changes.
    """

    def __init__(
        self, store: GradeStore | None, questions: QuestionBank, model: str = "", least_agreement: float = 0
    ) -> None:
        self._store, self._questions, self._model = store, questions, model
        self._least_agreement = least_agreement
        self.revision = store.revision if store else 0
        self._today = store.find_questions(questions) if store else {}
        stored = store.stored_questions() if store else {}
        self._outdated = {number: one.question for number, one in stored.items() if number not in self._today}
        self._used = np.zeros(self.revision + 1, bool)
        self._common: dict[int, list[TextGrades]] = {}
        self._file_texts: Ints = np.zeros(0, np.int64)
        self._file_scores: Floats = np.zeros(0)

    def learn_file(self, read: Callable[[], Iterable[pa.Table]]) -> None:
        """Let a file's own grades count for their repeats. `read` gives its rows, and is called twice."""
        graded = ungraded = False
        for table in read():
            graded |= table["human_score"].null_count < len(table)
            ungraded |= table["human_score"].null_count > 0
            if graded and ungraded:
                break
        else:
            return
        keys, scores = [], []
        for table in read():
            table = table.filter(table["human_score"].is_valid())
            own = self._own(table).rows
            texts = text_keys(self._questions, table["question_id"], table["response"])
            keys.append(with_question(texts, table["question_id"])[~own["stored"]])
            scores.append(table["human_score"].to_numpy()[~own["stored"]])
        all_keys, all_scores = np.concatenate(keys), np.concatenate(scores)
        order = np.lexsort((all_scores, all_keys))
        self._file_texts, self._file_scores = all_keys[order], all_scores[order]

    def about(self, table: pa.Table) -> Verdicts:
        """For rows as they are read from a file, with the input's own `human_score`."""
        verdicts = self._own(table)
        if not (self._today or len(self._file_texts)):
            return verdicts
        rows, texts = verdicts.rows, text_keys(self._questions, table["question_id"], table["response"])
        lowest, highest = np.full((2, len(rows)), np.nan)
        if len(self._file_texts):
            keys = with_question(texts, table["question_id"])
            first, end = (np.searchsorted(self._file_texts, keys, side) for side in ("left", "right"))
            found = first < end
            lowest[found], highest[found] = self._file_scores[first[found]], self._file_scores[end[found] - 1]
        if self._today:
            self._add_stored_texts(table, texts, verdicts, lowest, highest)
        rows["disputed"] = lowest < highest
        rows["repeat"] = np.where(rows["disputed"], np.nan, lowest)
        return verdicts

    def unused(self, origin: str) -> int:
        """How many of the standing grades from a file have belonged to no row that was looked up."""
        if not (self._store and self._today):
            return 0
        sql = f"SELECT id, question FROM decisions WHERE origin = ?1 AND id <= ?2 AND {stands('?2')}"
        found = self._store.query(sql, origin, self.revision)
        return sum(question in self._today and not self._used[number] for number, question in found)

    def _own(self, table: pa.Table) -> Verdicts:
        verdicts = Verdicts.of(table["human_score"].to_numpy())
        if not (self._store and self.revision):
            return verdicts
        keys = row_keys(table).tolist()
        histories = self._store.histories(keys, self.revision)
        ids = as_text(table["question_id"]).to_pylist() if histories else []
        given, used = verdicts.rows["human"].tolist(), []
        found: dict[int, tuple[object, ...]] = {}
        for row, (key, question_id) in enumerate(zip(keys, ids, strict=False)):
            if key not in histories or question_id not in self._questions:
                continue
            entries = [e for e in histories[key] if self._today.get(e.question) == question_id]
            if (comment := latest_comment(entries)) is not None:
                verdicts.comments[row] = comment
            own = given[row]
            grades = [e for e in entries if e.stands]
            if own == own:  # A grade that reached the input later than a stored one stands in its place.
                grades = [e for e in grades if own in (e.score, e.input_score)]
            used += [e.id for e in grades]
            if self._outdated and own != own and self._waits(histories[key], entries, question_id):
                found[row] = (np.nan, False, False, False, False, True)
            elif len({e.score for e in grades}) > 1:
                found[row] = (np.nan, False, False, False, True, False)
            elif grades:
                score = grades[-1].score
                found[row] = (
                    score,
                    True,
                    bool(grades[-1].sampled),
                    own == own and own != score,
                    False,
                    False,
                )
        self._used[used] = True
        for name, values in zip(VERDICT.names or (), zip(*found.values(), strict=True), strict=False):
            verdicts.rows[name][list(found)] = values
        return verdicts

    def _waits(self, history: list[Entry], entries: list[Entry], question_id: str) -> bool:
        """Whether the row has a grade under another form of its question, and none since under this one."""
        question = self._questions[question_id]
        decided = max((e.id for e in entries if e.score is not None or e.saw is not None), default=0)
        for entry in history:
            other = self._outdated.get(entry.question)
            if other and entry.stands and entry.id > decided and revises(question, other):
                # Next week's question under the same id has no bearing on a grade that this one has.
                same_text = other.question == question.question
                regraded = same_text and not entry.origin.startswith(CARRIED)
                if regraded or (not decided and (same_text or other.content_key not in self._other_quizzes)):
                    return True
        return False

    @cached_property
    def _other_quizzes(self) -> set[str]:
        return questions_in_use(self._store.path.parent) if self._store else set()

    def _add_stored_texts(
        self, table: pa.Table, texts: Ints, verdicts: Verdicts, lowest: Floats, highest: Floats
    ) -> None:
        """Widen the range of scores that each row's text has had, and add what was said of the text."""
        assert self._store
        rows, anonymous = verdicts.rows, are_anonymous(table)
        ids = as_text(table["question_id"]).to_pylist()
        wanted = np.isnan(rows["human"])
        grades = self._text_grades(set(texts[wanted].tolist()))
        comments = text_comments(self._store, self._today, texts.tolist(), self.revision)
        settled = self._settled(texts[wanted].tolist())
        for row, (question_id, text) in enumerate(zip(ids, texts.tolist(), strict=True)):
            if (question_id, text) in comments:
                verdicts.comments.setdefault(row, comments[question_id, text])
            if not wanted[row]:
                continue
            if (question_id, text) in settled:
                rows[["settled", "confidence", "agreement"]][row] = settled[question_id, text]
            if not (parts := [p for p in grades.get(text, ()) if self._today.get(p.question) == question_id]):
                continue
            if max(parts, key=lambda part: part.latest).for_text:
                parts, rows["for_text"][row] = [part for part in parts if part.for_text], True
                lowest[row] = highest[row] = np.nan
            lowest[row] = low = min(*(part.lowest for part in parts), lowest[row])
            highest[row] = high = max(*(part.highest for part in parts), highest[row])
            # Without an id, a row is known by its question and text, so this grade is its own.
            if low == high and anonymous[row] and any(part.anonymous for part in parts):
                rows["human"][row], rows["stored"][row] = low, True

    def _text_grades(self, texts: set[int]) -> dict[int, list[TextGrades]]:
        assert self._store
        found = defaultdict(list)
        for text, *summary in self._store.query(
            f"""SELECT text_key, question, for_text, min(score), max(score), max(id), count(*),
                max(student_id = '' AND response_id = '')
            FROM decisions WHERE text_key IN (SELECT value FROM json_each(?1)) AND id <= ?2 AND {stands("?2")}
            GROUP BY text_key, question, for_text""",
            json.dumps(list(texts - self._common.keys())),
            self.revision,
        ):
            found[text].append(TextGrades(*summary))
        self._common |= {
            t: parts for t, parts in found.items() if sum(p.grades for p in parts) >= _COMMON_TEXT
        }
        return self._common | found

    def _settled(self, texts: list[int]) -> dict[tuple[str, int], tuple[float, float, float]]:
        assert self._store
        found = {}
        for question, text, score, confidence, agreement, model in self._store.query(
            """SELECT question, text_key, score, confidence, agreement, model FROM settled
            WHERE text_key IN (SELECT value FROM json_each(?)) ORDER BY id""",
            json.dumps(texts),
        ):
            shown = agreement if agreement >= self._least_agreement else 0
            if question in self._today and (shown or model == self._model):
                found[self._today[question], text] = score, confidence, shown
        return found


def text_comments(
    store: GradeStore, today: dict[int, str], texts: list[int], revision: int
) -> dict[tuple[str, int], str]:
    """The comments that were meant for every answer with a text, by question id and text key."""
    rows = store.query(
        """SELECT question, text_key, comment, score, saw FROM decisions
        WHERE text_key IN (SELECT value FROM json_each(?)) AND for_text AND comment IS NOT NULL AND id <= ?
        ORDER BY id""",
        json.dumps(texts),
        revision,
    )
    latest = {
        (today[question], text): _as_meant(*said) for question, text, *said in rows if question in today
    }
    return {key: comment for key, comment in latest.items() if comment is not None}
