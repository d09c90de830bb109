"""What a run did, in counts. It holds no answer."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.grades.standing import Verdicts
from grader.outcomes import Basis
from grader.questions.bank import QuestionBank
from grader.text import number_text

UNKNOWN = "(unknown)"
DRIFT_SIZE = 0.5
DRIFT_Z = 3.0
DRIFT_ANSWERS = 10


@dataclass(frozen=True)
class Summary:
    """The result of scoring a file, or the totals of a folder with a summary for each of its `files`."""

    input: str
    output: str
    layout: str
    model: str
    model_identity: str
    questions: str
    questions_fingerprint: str
    device: str
    agreement: float
    rows: int = 0
    statuses: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    scores: dict[str, int] = field(default_factory=dict)
    by_question: dict[str, dict[str, int]] = field(default_factory=dict)
    novelty: dict[str, list[float]] = field(default_factory=dict)
    """For each question: the count, the sum and the sum of squares of its answers' novelty."""
    unknown_questions: list[str] = field(default_factory=list)
    starter_questions: list[str] = field(default_factory=list)
    """Those that the starter graded, because the model was fine-tuned on others."""
    starter_identity: str = ""
    passed_over: list[str] = field(default_factory=list)
    sampled_grades: int = 0
    kept_grades: int = 0
    overruled_grades: int = 0
    unmatched_grades: int = 0
    unmatched_file: str | None = None
    edited_copy: str | None = None
    """Where the earlier output was copied, if it held edits that the store does not take in."""
    settled: dict[str, int] = field(default_factory=dict)
    """The `auto` rows that a sitting settled, by the agreement that its audit showed."""
    waiting_questions: list[str] = field(default_factory=list)
    """Those with grades from before their text or scale changed."""
    notes: list[str] = field(default_factory=list)
    """What was taken in from edited files, and what was not."""
    seconds: dict[str, float] = field(default_factory=dict)
    up_to_date: bool = False
    """Whether the output of an earlier run was left as it is."""
    files: list["Summary"] = field(default_factory=list)

    @property
    def drifted(self) -> dict[str, float]:
        """Questions whose answers lie far from the training answers, and how far in standard deviations.

        The mean must be large enough to matter, and too large for chance by a one-sided z-test.
        """
        drifted = {}
        for question, (count, total, squares) in self.novelty.items():
            mean = total / count
            spread = math.sqrt(max(squares / count - mean**2, 1))
            if count >= DRIFT_ANSWERS and mean > DRIFT_SIZE and mean * math.sqrt(count) / spread > DRIFT_Z:
                drifted[question] = round(mean, 2)
        return drifted

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"drifted": self.drifted, "files": [file.as_json() for file in self.files]}


def combine(files: Sequence[Summary], folder: str, output: str, notes: list[str], seconds: float) -> Summary:
    tally = Tally({})
    for file in files:
        tally.reasons.update(file.reasons)
        tally.scores.update(file.scores)
        tally.settled.update(file.settled)
        tally.waiting.update(file.waiting_questions)
        for question, counts in file.by_question.items():
            tally.by_question[question].update(counts)
        for question, moments in file.novelty.items():
            tally.novelty[question] += moments

    def each(name: str) -> str:
        return ", ".join(dict.fromkeys(getattr(file, name) for file in files))

    return replace(
        tally.fill(files[0]),
        input=folder,
        output=output,
        layout=each("layout"),
        questions=each("questions"),
        questions_fingerprint=each("questions_fingerprint"),
        device=each("device"),
        unknown_questions=sorted({name for file in files for name in file.unknown_questions}),
        starter_questions=sorted({name for file in files for name in file.starter_questions}),
        starter_identity=max(file.starter_identity for file in files),
        passed_over=sorted({name for file in files for name in file.passed_over}),
        sampled_grades=sum(file.sampled_grades for file in files),
        kept_grades=sum(file.kept_grades for file in files),
        overruled_grades=sum(file.overruled_grades for file in files),
        unmatched_grades=sum(file.unmatched_grades for file in files),
        unmatched_file=", ".join(dict.fromkeys(file.unmatched_file for file in files if file.unmatched_file))
        or None,
        edited_copy=", ".join(file.edited_copy for file in files if file.edited_copy) or None,
        notes=list(dict.fromkeys([*notes, *(note for file in files for note in file.notes)])),
        seconds={"total": round(seconds, 3)},
        up_to_date=all(file.up_to_date for file in files),
        files=list(files),
    )


def showable(ids: Sequence[str]) -> list[str]:
    """Those that look like ids. With two columns mixed up, the others would be answers."""
    return [name for name in ids if re.fullmatch(r"(?=.*[\d_-])[\w.-]{1,24}", name)]


class Tally:
    """Counts rows as they pass."""

    def __init__(self, questions: QuestionBank) -> None:
        self._known = pa.array(list(questions), pa.string())
        self.by_question: dict[str, Counter[str]] = defaultdict(Counter)
        self.reasons: Counter[str] = Counter()
        self.scores: Counter[str] = Counter()
        self.novelty: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
        self.unknown: list[str] = []
        self.settled: Counter[str] = Counter()
        self.waiting: set[str] = set()
        self.grades: Counter[str] = Counter()

    def add_verdicts(self, question_ids: pa.Array, grades: pa.Table, verdicts: Verdicts) -> None:
        rows = verdicts.rows
        self.grades.update(
            sampled=int(rows["sampled"].sum()),
            kept=int((rows["stored"] & ~rows["sampled"]).sum()),
            overruled=int(rows["overrules"].sum()),
        )
        self.waiting.update(question_ids.filter(rows["waiting"]).unique().to_pylist())
        audited = rows["agreement"][grades["basis"].to_numpy() == Basis.SITTING]
        for agreement, count in zip(*np.unique(audited[audited > 0], return_counts=True), strict=True):
            self.settled[number_text(agreement)] += int(count)

    def add(self, question_ids: pa.Array, grades: pa.Table) -> None:
        known = pc.is_in(question_ids, self._known)
        if known.false_count and len(self.unknown) < 20:
            others = showable(question_ids.filter(pc.invert(known)).unique().to_pylist())
            self.unknown = list(dict.fromkeys(self.unknown + others))[:20]
        for reason in grades["reason"].drop_null().value_counts().to_pylist():
            self.reasons[reason["values"]] += reason["counts"]
        for score in grades["score"].drop_null().value_counts().to_pylist():
            self.scores[number_text(score["values"])] += score["counts"]
        questions = pc.if_else(known, question_ids, UNKNOWN).dictionary_encode()
        names, places = questions.dictionary.to_pylist(), questions.indices.to_numpy()
        statuses = grades["status"].combine_chunks().dictionary_encode()
        for at, status in enumerate(statuses.dictionary.to_pylist()):
            counts = np.bincount(places[statuses.indices.to_numpy() == at])
            for place in np.flatnonzero(counts).tolist():
                self.by_question[names[place]][status] += int(counts[place])
        novelty = grades["novelty"].to_numpy().astype(np.float64)
        measured = np.isfinite(novelty)
        moments = np.stack(
            [np.bincount(places[measured], novelty[measured] ** power) for power in range(3)], 1
        )
        for place in np.flatnonzero(moments[:, 0]).tolist():
            self.novelty[names[place]] += moments[place]

    def fill(self, summary: Summary) -> Summary:
        statuses: Counter[str] = Counter()
        for counts in self.by_question.values():
            statuses.update(counts)
        return replace(
            summary,
            rows=statuses.total(),
            statuses=_sorted(statuses),
            reasons=_sorted(self.reasons),
            scores=_sorted(self.scores),
            by_question={name: _sorted(counts) for name, counts in sorted(self.by_question.items())},
            novelty={name: moments.round(4).tolist() for name, moments in sorted(self.novelty.items())},
            unknown_questions=self.unknown,
            sampled_grades=self.grades["sampled"],
            kept_grades=self.grades["kept"],
            overruled_grades=self.grades["overruled"],
            settled=_sorted(self.settled),
            waiting_questions=sorted(self.waiting),
        )


def _sorted(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items()))
