"""The class's rows, grouped by text, each with the status that the scored file would give it now."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints, rows_by_value
from grader.grades.rows import text_keys, trimmed, with_question
from grader.grades.standing import Standing, Verdicts
from grader.grades.store import GradeStore
from grader.outcomes import Basis, Reason, Status
from grader.questions.plain import plain_answers
from grader.responses.columns import named_like
from grader.responses.platforms.markup import cannot_be_seen
from grader.scoring.decisions import REASONS, nothing_given, undecided
from grader.scoring.scorer import Scorer
from grader.tables.sheet import as_text, flags, is_filled

BY_PEOPLE = [Basis.INPUT, Basis.STORE, Basis.REPEAT]
_FOR_PEOPLE_TO_SETTLE = [Reason.CONFLICT.value, Reason.DISPUTED.value, Reason.QUESTION_CHANGED.value]
_NAME_COLUMNS = ["name", "student", "studentname", "fullname", "firstname", "lastname", "surname"]


class Roll:
    """`table` holds the rows of known questions. Rows with one text form a group, named by its first row.

    A blank or a picture is a group of its own: nothing carries over from one student's to another's.
    """

    def __init__(self, table: pa.Table, scorer: Scorer, store: GradeStore) -> None:
        self.table, self._scorer, self._store = table.combine_chunks(), scorer, store
        self._ids, self._texts = as_text(table["question_id"]), as_text(table["response"])
        self.question_ids: list[str] = self._ids.to_pylist()
        self.texts: list[str] = self._texts.to_pylist()
        plain = plain_answers(scorer.questions, self._ids, self._texts)
        self.is_unseen: Flags = flags(cannot_be_seen(plain))
        self.is_text: Flags = is_filled(plain) & ~self.is_unseen
        self.question_index = pc.index_in(self._ids, pa.array(list(scorer.questions))).to_numpy()
        self._text_keys = text_keys(scorer.questions, self._ids, self._texts)
        keys = with_question(self._text_keys, self._ids)
        distinct, first, group = np.unique(keys, return_index=True, return_inverse=True)
        self._group_of_key = dict(zip(distinct.tolist(), first.tolist(), strict=True))
        self.group: Ints = np.where(self.is_text, first[group], np.arange(len(table)))
        self.members: dict[int, Ints] = dict(rows_by_value(self.group))
        self.students = _students(table)
        self._lowered = pc.utf8_lower(self._texts), pc.utf8_lower(self.students)

        self.verdicts = Verdicts.of(np.full(len(table), np.nan))
        self.score, self.confidence = np.full((2, len(table)), np.nan)
        self.basis: Ints = np.zeros(len(table), int)
        self.in_review, self.contested, self.is_blank = np.zeros((3, len(table)), bool)
        self.reasons = np.full(len(table), None, object)
        self.last_decision: Ints = np.zeros(len(table), int)
        self.revision = 0
        self._decided = undecided(len(table))
        self._decided["reason"] = REASONS.index(Reason.NO_EVIDENCE)  # Until the model has had its say.
        self.look_up()

    def decide(self, scorer: Scorer, question_ids: Collection[str]) -> tuple[Ints, np.ndarray]:
        """The rows of these questions, and the model's DECISION for each. This changes nothing."""
        rows = np.flatnonzero(flags(pc.is_in(self._ids, pa.array(list(question_ids), pa.string()))))
        return rows, scorer.decide(self._ids.take(rows), self._texts.take(rows), nothing_given(len(rows)))

    def use(self, scorer: Scorer, rows: Ints, decided: np.ndarray) -> None:
        """Take a scorer that decides these rows otherwise than before."""
        self._scorer, self._decided[rows] = scorer, decided
        self.look_up(rows)

    def rows_of(self, question_id: str) -> Flags:
        return self.question_index == self._scorer.predictor.question_indices[question_id]

    def groups_of(self, question_id: str, texts: list[str]) -> list[int]:
        ids = pa.repeat(question_id, len(texts))
        keys = with_question(text_keys(self._scorer.questions, ids, pa.array(texts, pa.string())), ids)
        return [self._group_of_key[key] for key in keys.tolist()]

    def catch_up(self) -> list[int]:
        """Take in the store's new decisions, whoever made them. Returns the groups that they touch."""
        sql = "SELECT text_key, max(id) FROM decisions WHERE id > ? GROUP BY text_key"
        latest = dict(self._store.query(sql, self.revision))
        if not latest:
            return []
        self.revision = max(latest.values())
        rows = np.flatnonzero(np.isin(self._text_keys, list(latest)))
        self.last_decision[rows] = [latest[key] for key in self._text_keys[rows].tolist()]
        self.look_up(rows)
        return np.unique(self.group[rows]).tolist()

    def start_over(self) -> None:
        """Forget decisions that the store has rolled back."""
        if self.revision:
            self.look_up()
        self.revision = 0
        self.catch_up()

    def look_up(self, rows: Ints | None = None) -> None:
        """Bring all rows up to date, or some that include every repeat of their texts."""
        rows = np.arange(len(self.texts)) if rows is None else rows
        if not len(rows):
            return
        table, scorer = self.table.take(rows), self._scorer
        standing = Standing(self._store, scorer.questions, scorer.bundle.identity)
        standing.learn_file(lambda: [table])
        verdicts = standing.about(table)
        asked = np.ones(len(rows), bool)
        grades = scorer.finish(table["question_id"], table["response"], asked, verdicts, self._decided[rows])
        self.verdicts.rows[rows] = verdicts.rows
        for at, row in enumerate(rows.tolist()):
            if at in verdicts.comments:
                self.verdicts.comments[row] = verdicts.comments[at]
            else:
                self.verdicts.comments.pop(row, None)
        self.score[rows], self.confidence[rows] = grades["score"].to_numpy(), grades["confidence"].to_numpy()
        self.basis[rows], self.reasons[rows] = grades["basis"].to_numpy(), grades["reason"].to_pylist()
        self.in_review[rows] = flags(pc.equal(grades["status"], Status.REVIEW.value))
        self.is_blank[rows] = flags(pc.equal(grades["status"], Status.BLANK.value))
        self.contested[rows] = flags(pc.is_in(grades["reason"], pa.array(_FOR_PEOPLE_TO_SETTLE)))

    @property
    def by_people(self) -> Flags:
        """The rows whose score a person gave, to them or to the same text."""
        return np.isin(self.basis, BY_PEOPLE) & ~self.in_review

    def grade_of(self, group: int) -> float | None:
        """The score that people gave a text: the commonest, if they made exceptions for some students."""
        rows = self.members[group]
        scores = [
            s for s, basis in zip(self.score[rows], self.basis[rows], strict=True) if basis in BY_PEOPLE
        ]
        return (
            float(Counter(scores).most_common(1)[0][0]) if scores and not self.in_review[rows].any() else None
        )

    def has_own_decisions(self) -> bool:
        rows = self.verdicts.rows
        return bool((rows["stored"] | rows["conflict"] | rows["waiting"]).any())

    def has_comment(self, group: int) -> bool:
        return any(self.verdicts.comments.get(row) for row in self.members[group].tolist())

    def comments_on(self, question_id: str) -> list[str]:
        """People's comments, by how many different answers got them, and then the latest first."""
        comments = self.verdicts.comments
        rows = np.fromiter(comments, int, len(comments))
        rows = rows[self.rows_of(question_id)[rows] & (self.group[rows] == rows)]
        counts = Counter(comments[row] for row in rows[np.argsort(-self.last_decision[rows])].tolist())
        return [comment for comment, _ in counts.most_common() if comment]

    def search(self, words: str) -> tuple[Flags, Flags]:
        """The rows with all these words in their answer, and those with them in their student's name."""
        in_text, in_student = np.ones((2, len(self.texts)), bool)
        for word in pc.utf8_lower(words).as_py().split():
            in_text &= flags(pc.match_substring(self._lowered[0], word))
            in_student &= flags(pc.match_substring(self._lowered[1], word))
        return in_text, in_student & bool(words.strip())


def _students(table: pa.Table) -> pa.Array:
    """Each row's student as a teacher knows them: the name, where the export has one, and the id."""
    columns = [table.column_names[at] for at in sorted(named_like(table.column_names, _NAME_COLUMNS))]
    parts = zip(*(trimmed(table, name).to_pylist() for name in [*columns, "student_id"]), strict=True)
    return pa.array([" ".join(filter(None, dict.fromkeys(own))) for own in parts], pa.string())
