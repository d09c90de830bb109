"""A model, its questions and a device, ready to grade."""

from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, Ints
from grader.errors import GraderError
from grader.inference import runtime
from grader.inference.bundle import open_bundle
from grader.inference.prediction import Predictor
from grader.outcomes import DEFAULT_AGREEMENT, GRADE_SCHEMA, Reason, Status
from grader.questions.bank import QuestionBank
from grader.questions.question_file import read_questions
from grader.scoring.copies import NONE
from grader.scoring.decisions import REASONS, decide, policies, undecided
from grader.scoring.legibility import unreadable
from grader.scoring.suspicion import suspicions

_CHUNK_ROWS = {"cpu": 16_384, "cuda": 32_768}
_REMEMBERED_CHUNKS = 4
_STATUSES = list(Status)


def check_agreement(agreement: float) -> None:
    if not 0.5 <= agreement < 1:
        raise GraderError(f"--agreement is {agreement:g}. Give a share from 0.5 to below 1, such as 0.9.")


class Scorer:
    """Loads a model once and grades any number of answers. Safe to use from several threads.

    `model` defaults to $GRADER_MODEL and then the starter, and `questions` to the model's own. `agreement`
    is how often `auto` scores must equal a person's. `threads` is for the CPU, and defaults to all cores.
    """

    def __init__(
        self,
        model: Path | str | None = None,
        questions: Path | str | QuestionBank | None = None,
        *,
        device: str = "auto",
        agreement: float = DEFAULT_AGREEMENT,
        threads: int | None = None,
        gpu: int = 0,
    ) -> None:
        check_agreement(agreement)
        self.agreement = agreement
        self.bundle = bundle = open_bundle(model)
        if questions is None:
            questions = bundle.questions
        self.questions: QuestionBank = (
            questions if isinstance(questions, Mapping) else read_questions(Path(questions))
        )
        graphs, self.device = runtime.start(bundle, device, threads=threads, gpu=gpu)
        self.chunk_rows = _CHUNK_ROWS[self.device.name]
        self.predictor = Predictor(graphs, self.questions, bundle.heads)
        self._policy = policies(bundle, agreement, self.device.name)
        self._recent: deque[tuple[pa.Array, np.ndarray]] = deque(maxlen=_REMEMBERED_CHUNKS)

        # Tables by question number. An unknown question has the number -1, and so the last entry.
        bank = self.predictor.questions
        self._ids = pa.array([q.id for q in bank], pa.string())
        self._lowest = np.array([*(q.scores[0] for q in bank), np.nan])
        self._gradable = np.array(
            [
                *(
                    q.id in self.predictor.heads or bool(q.references and bundle.grades_new_questions)
                    for q in bank
                ),
                False,
            ]
        )
        self._ungradable = Reason.NO_REFERENCES if bundle.grades_new_questions else Reason.NOT_TRAINED
        self._first_reference = np.cumsum([0, *(len(q.references) for q in bank)])
        self._reference_ids = pa.array([r.id for q in bank for r in q.references], pa.string())
        self._feedback = pa.array([r.feedback or None for q in bank for r in q.references], pa.string())

    def grade(
        self,
        question_ids: pa.Array,
        responses: pa.Array,
        human_scores: pa.Array | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> pa.Table:
        """The columns of GRADE_SCHEMA, and `novelty`, for checked rows. `progress` hears of finished rows."""
        question_ids, responses = (_contiguous(column, pa.string()) for column in (question_ids, responses))
        human = np.full(len(responses), np.nan)
        if human_scores is not None:
            human = _contiguous(human_scores, pa.float64()).to_numpy(zero_copy_only=False)
        numbers = pc.index_in(question_ids, self._ids).fill_null(-1).to_numpy()
        blank = pc.equal(pc.utf8_trim_whitespace(responses), "").to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(self._gradable[numbers] & ~blank)
        report = progress or (lambda count: None)
        report(len(responses) - len(rows))

        decided = undecided(len(responses))
        for start in range(0, len(rows), 2 * self.chunk_rows):
            part = rows[start : start + 2 * self.chunk_rows]
            decided[part] = self._decide_distinct(numbers[part], responses.take(part), human[part], report)
        return self._table(decided, numbers, blank, human)

    def _decide_distinct(
        self, numbers: Ints, texts: pa.Array, human: Floats, report: Callable[[int], None]
    ) -> np.ndarray:
        """Compute equal rows once, within this chunk and the last few."""
        parts = [pa.array(part).cast(pa.string()) for part in (numbers, human)]
        distinct = pc.binary_join_element_wise(*parts, texts, " ").dictionary_encode()
        keys, places = distinct.dictionary, distinct.indices.to_numpy()
        _, first, repeats = np.unique(places, return_index=True, return_counts=True)

        decided = undecided(len(keys))
        new = np.arange(len(keys))
        for earlier_keys, earlier in self._recent.copy():
            found = pc.index_in(earlier_keys, keys).fill_null(-1).to_numpy()
            decided[found[found >= 0]] = earlier[found >= 0]
            new = np.setdiff1d(new, found, assume_unique=True)
        report(len(places) - int(repeats[new].sum()))
        if len(new):
            rows = first[new]
            decided[new] = self._decide(
                numbers[rows],
                texts.take(rows),
                human[rows],
                lambda done: report(int(repeats[new[done]].sum())),
            )
            self._recent.append((keys.take(new), decided[new]))
        return decided[places]

    def _decide(
        self, numbers: Ints, texts: pa.Array, human: Floats, done: Callable[[Ints], None]
    ) -> np.ndarray:
        bundle = self.bundle
        tokens = bundle.tokenizer.tokenise(texts)
        limit = bundle.fragmentation_limit
        vectors = self.predictor.encode(numbers, tokens, done)
        decided = undecided(len(texts))
        for prediction in self.predictor.predict(numbers, tokens, vectors):
            rows, question = prediction.rows, prediction.question
            answers, own, learnt = texts.take(rows), tokens.take(rows), self.predictor.heads.get(question.id)
            decided[rows] = decide(
                prediction,
                self._policy(question),
                human[rows],
                answers.to_pylist(),
                learnt,
                suspicions(answers, own, question, bundle.tokenizer, bundle.word_order),
                {
                    Reason.TOO_LONG: bundle.tokenizer.overflows(own),
                    Reason.UNREADABLE: unreadable(answers, own, bundle.token_kinds, limit, learnt),
                },
            )
        return decided

    def _table(self, decided: np.ndarray, numbers: Ints, blank: Flags, human: Floats) -> pa.Table:
        """Add the rows that need no model, and turn codes into text."""
        by_person, blank = ~np.isnan(human), blank & (numbers >= 0)
        reason = np.select(
            [by_person | blank, numbers < 0, ~self._gradable[numbers]],
            [NONE, REASONS.index(Reason.UNKNOWN_QUESTION), REASONS.index(self._ungradable)],
            decided["reason"],
        )
        status = np.select(
            [by_person, blank, reason != NONE],
            [_STATUSES.index(status) for status in (Status.HUMAN, Status.BLANK, Status.REVIEW)],
            _STATUSES.index(Status.AUTO),
        )
        reference = pa.array(
            self._first_reference[numbers] + decided["reference"], mask=decided["reference"] == NONE
        )
        columns = [
            _nullable(np.select([by_person, blank], [human, self._lowest[numbers]], decided["score"])),
            _nullable(np.where(by_person | blank, 1.0, decided["confidence"])),
            self._reference_ids.take(reference),
            _nullable(decided["similarity"]),
            pa.array(_STATUSES, pa.string()).take(status),
            pa.array(REASONS, pa.string()).take(pa.array(reason, mask=reason == NONE)),
            self._feedback.take(reference),
        ]
        return pa.table(columns, GRADE_SCHEMA).append_column("novelty", _nullable(decided["novelty"]))


def _contiguous(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    return (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).cast(kind)


def _nullable(values: Floats) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=np.isnan(values))
